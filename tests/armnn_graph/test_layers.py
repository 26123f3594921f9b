import pytest

from testkit.layer_check import BOOL, F16, F32, I32, S8, SYMM8
from tosa_lower.armnn_graph import Descriptor, Network, TensorInfo, layers
from tosa_lower.errors import InvalidNetworkError
from tosa_lower.tosa_mappings.registry import standard_entry

# Arm NN's layer types, less those that compute nothing: Input, Output, Debug, Fused, Map, Unmap,
# MemCopy, MemImport, Merge, Switch, PreCompiled.
ARM_NN = """
    Activation Addition ArgMinMax BatchMatMul BatchNormalization BatchToSpaceNd BroadcastTo Cast
    ChannelShuffle Comparison Concat Constant ConvertFp16ToFp32 ConvertFp32ToFp16 Convolution2d
    Convolution3d DepthToSpace DepthwiseConvolution2d Dequantize Division ElementwiseBinary
    ElementwiseUnary FakeQuantization Fill Floor FullyConnected Gather GatherNd
    InstanceNormalization L2Normalization LogicalBinary LogSoftmax Maximum Mean Minimum
    Multiplication Normalization Pad Permute Pooling2d Pooling3d Prelu Quantize Rank Reduce Reshape
    Resize ReverseV2 ScatterNd Shape Slice Softmax SpaceToBatchNd SpaceToDepth Splitter Stack
    StridedSlice Subtraction Tile Transpose TransposeConvolution2d
    DetectionPostProcess Lstm QLstm QuantizedLstm UnidirectionalSequenceLstm
"""


def real(*shape):
    return TensorInfo(shape, F32)


IMAGE, CODES = real(1, 4, 4, 3), TensorInfo((1, 4, 4, 3), S8, 0.5)
PLAIN, INDICES = TensorInfo((1, 4, 4, 3), S8), TensorInfo((2, 2), I32)
NO_PADDING = ((0, 0), (0, 0))


def test_arm_nns_layers_are_here_under_its_names():
    assert set(ARM_NN.split()) <= set(layers.__all__)


def test_every_layer_has_a_mapping():
    public = [getattr(layers, name) for name in layers.__all__]
    unmapped = [x for x in public if issubclass(x, Descriptor) and not standard_entry(x)]
    assert unmapped == [layers.StandIn]


def test_options_may_be_spelt_as_in_arm_nn_and_lists_become_tuples():
    written = layers.Pooling2d(
        "Average", [2, 2], padding=[[0, 1], [1, 0]], padding_method="IgnoreValue"
    )
    method, padding = layers.PaddingMethod.IGNORE_VALUE, ((0, 1), (1, 0))
    assert {written} == {
        layers.Pooling2d(layers.PoolingAlgorithm.AVERAGE, (2, 2), (1, 1), padding, method)
    }
    with pytest.raises(InvalidNetworkError, match="'mean' is no PoolingAlgorithm; choose from max"):
        layers.Pooling2d("mean", (2, 2))


@pytest.mark.parametrize(
    ("layer", "inputs", "message"),
    [
        (layers.Activation("sigmoid"), [PLAIN], "must be float or have a scale"),
        (layers.Activation("bounded_relu", 0, 1), [IMAGE], "upper bound a is below"),
        (layers.Addition(), [real(2), real(3)], r"\[2\] and \[3\] do not broadcast"),
        (layers.Addition(), [CODES, PLAIN], "only one of the inputs has a scale"),
        (layers.Addition(), [TensorInfo((), BOOL)] * 2, "must be numeric"),
        (layers.ArgMinMax(axis=4), [IMAGE], "axis 4 is outside a tensor of rank 4"),
        (layers.BatchMatMul(), [real(2, 3), real(2, 3)], "differ in the length of the sum"),
        (layers.BatchNormalization(), [IMAGE, *[real(4)] * 4], "does not fit 3 channels"),
        (layers.BatchToSpaceNd((2, 2), NO_PADDING), [IMAGE], "the batch .* does not divide"),
        (layers.BatchToSpaceNd((1, 1), ((3, 2), (0, 0))), [IMAGE], "crops .* more than"),
        (layers.BroadcastTo((3,)), [real(2, 3)], "does not broadcast to"),
        (layers.ChannelShuffle(2), [IMAGE], "3 channels make no 2 equal groups"),
        (layers.Concat(), [real(2, 3), real(2, 4)], "cannot be joined along axis 0"),
        (layers.ConvertFp16ToFp32(), [IMAGE], "must be FLOAT16"),
        (layers.Convolution2d(), [IMAGE, real(2, 1, 1, 2)], "do not fit an input with 3 channels"),
        (layers.Convolution2d(), [IMAGE, real(2, 5, 1, 3)], r"a window of \[5, 1\] does not fit"),
        (layers.Convolution2d(), [IMAGE, real(2, 1, 1, 3), real(3)], "3 values for 2 channels"),
        (layers.Convolution2d(), [IMAGE, TensorInfo((2, 1, 1, 3), F16)], "weights are FLOAT16"),
        (layers.Convolution2d((0, 1)), [IMAGE, real(2, 1, 1, 3)], "stride must be 2 positive"),
        (layers.Convolution2d(2), [IMAGE, real(2, 1, 1, 3)], "stride must be 2 positive"),
        (layers.Convolution2d(padding=(1, 1)), [IMAGE, real(2, 1, 1, 3)], "must be 2 pairs"),
        (
            layers.Convolution2d(),
            [CODES, TensorInfo((3, 1, 1, 3), SYMM8, [1, 2, 3], axis=3)],
            "scales lie along axis 3, not output axis 0",
        ),
        (layers.DepthToSpace(2), [IMAGE], "does not divide into blocks of 2"),
        (layers.Dequantize(), [PLAIN], "has no scale"),
        (layers.FullyConnected(), [real(2, 3), real(4, 4)], "do not fit"),
        (layers.Gather(), [IMAGE, real(2)], "indices must be integers"),
        (layers.GatherNd(), [real(4), INDICES], "cannot index"),
        (layers.InstanceNormalization(), [real(2, 3)], "must be NHWC"),
        (layers.LogicalBinary("LogicalAnd"), [IMAGE, IMAGE], "must both be BOOLEAN"),
        (layers.Normalization(0), [IMAGE], "norm_size must be positive"),
        (layers.Pad(((2, 0),), mode="reflect"), [real(2)], "does not fit"),
        (layers.Permute((0, 0)), [real(2, 3)], "is no order of the axes"),
        (layers.Pooling2d("max", (2, 2), (0, 0)), [IMAGE], "stride must be 2 positive"),
        (layers.Pooling2d("max", (5, 2)), [IMAGE], "does not fit"),
        (layers.Pooling3d("max", (2, 2, 2)), [IMAGE], "must be NDHWC"),
        (layers.Reduce("any"), [IMAGE], "FLOAT32 has no ANY"),
        (layers.Reshape((-1, 5)), [IMAGE], "cannot be reshaped"),
        (layers.Resize((2, 2), "bilinear", True, True), [IMAGE], "exclude each other"),
        (layers.ReverseV2((0, -4)), [IMAGE], "name one axis twice"),
        (layers.ScatterNd(), [real(3, 3), INDICES, real(3)], r"the updates are .*, not \[2\]"),
        (layers.Slice((1,), (2,)), [real(2)], "do not fit"),
        (layers.SpaceToBatchNd((3, 1), NO_PADDING), [IMAGE], "axis 1 .* blocks of 3"),
        (layers.SpaceToDepth(0), [IMAGE], "blocks of 0"),
        (layers.Splitter((1, 1), axis=1), [IMAGE], "cannot be split"),
        (layers.Stack(), [real(2), real(3)], "differ in shape"),
        (layers.StridedSlice((0,), (1,), (0,)), [IMAGE], "a stride is zero"),
        (layers.Tile((2,)), [IMAGE], "do not fit"),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, Descriptor) else "",
)
def test_a_layer_with_no_meaning_is_refused_as_it_is_added(layer, inputs, message):
    net = Network()
    tensors = [net.input(f"x{i}", info) for i, info in enumerate(inputs)]
    with pytest.raises(InvalidNetworkError, match=f"layer 0 {type(layer).__name__}: .*{message}"):
        net.add(layer, *tensors)


def test_walking_the_module_finds_only_layers_and_options():
    assert {name for name, x in vars(layers).items() if isinstance(x, type)} == set(layers.__all__)
