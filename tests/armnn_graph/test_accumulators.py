"""The warning of a sum that can overflow. The evaluator, which reports one, is the judge."""

import numpy as np
import pytest

import tosa_lower
from tosa_lower.armnn_graph import DataType, Network, TensorInfo, layers
from tosa_lower.errors import UnpredictableError, UnsupportedError

INT8, INT16 = DataType.QASYMM_S8, DataType.QSYMM_S16

# The layer, the shapes of its input and weights, and how many products meet in one sum.
LAYERS = [
    (layers.Convolution2d(), (1, 2, 2, 2), (3, 2, 2, 2), 8),
    (layers.DepthwiseConvolution2d(), (1, 2, 2, 3), (1, 2, 2, 3), 4),
    (layers.Convolution3d(), (1, 2, 1, 2, 2), (2, 1, 2, 2, 3), 8),
    (layers.FullyConnected(), (1, 5), (3, 5), 5),
    (layers.FullyConnected(transpose_weight_matrix=False), (1, 5), (5, 3), 5),
    (layers.TransposeConvolution2d((2, 2)), (1, 3, 3, 2), (3, 3, 3, 2), 8),
]


def network_of(layer, x_info, weights, bias=None):
    network = Network()
    constants = [network.constant(weights, TensorInfo(weights.shape, INT8, 1.0))]
    constants += [] if bias is None else [network.constant(bias)]
    x = network.input("x", x_info)
    shape = layer.infer(x.info, *(constant.info for constant in constants)).shape
    result = TensorInfo(shape, x_info.dtype, 2.0**24)
    network.output("y", network.add(layer, x, *constants, output=result, origin="the layer"))
    return network


def overflows(converted, *inputs):
    try:
        tosa_lower.Runner(converted, engine="numpy").run(list(inputs))
    except UnpredictableError:
        return True
    return False


@pytest.mark.parametrize(("layer", "shape", "weights_shape", "terms"), LAYERS)
@pytest.mark.parametrize("excess", [0, 1])
@pytest.mark.parametrize(("code", "end"), [(-128, -(2**31)), (127, 2**31 - 1)])
def test_it_warns_just_when_a_sum_can_overflow(
    layer, shape, weights_shape, terms, excess, code, end
):
    bias = np.int32([0, end - 100 * (code - 3) * terms + excess * np.sign(end), 0])
    weights = np.full(weights_shape, 100, np.int8)
    network = network_of(layer, TensorInfo(shape, INT8, 1.0, 3), weights, bias)
    converted = tosa_lower.convert(network)
    assert overflows(converted, np.full(shape, code, np.int8)) == bool(excess)
    assert len(converted.notes) == excess
    for note in converted.notes:
        assert note.startswith("the layer: the sum of channel 1 can overflow int32")
    assert not network.notes


def with_int16_input(bias):
    x, weights = TensorInfo((1, 1, 1, 1), INT16, 1.0), np.ones((1, 1, 1, 1), np.int8)
    return tosa_lower.convert(network_of(layers.Convolution2d(), x, weights, bias))


def test_the_bias_sets_the_width_of_an_int16_sum():
    assert not with_int16_input(np.int32([2**31 - 2**15])).notes
    assert "can overflow int32" in with_int16_input(np.int32([2**31 - 2**15 + 1])).notes[0]
    assert not with_int16_input(np.int64([2**46])).notes
    with pytest.raises(UnsupportedError, match="channel 0 can overflow int48"):
        with_int16_input(np.int64([-(2**47)]))


@pytest.mark.parametrize(("depth", "is_too_deep"), [(2**17 - 1, False), (2**17, True)])
def test_a_long_matrix_product(depth, is_too_deep):
    weights = np.zeros((2, depth, 2), np.int8)
    weights[:, :, 1] = -128
    x = TensorInfo((2, 1, depth), INT8, 1.0)
    converted = tosa_lower.convert(network_of(layers.BatchMatMul(), x, weights))
    assert overflows(converted, np.full(x.shape, -128, np.int8)) == is_too_deep
    assert any("channel 1 can overflow int32" in note for note in converted.notes) == is_too_deep


def test_a_layer_in_a_branch_is_checked():
    x = TensorInfo((1, 1), INT8, 1.0)
    then, otherwise = (
        network_of(layers.FullyConnected(), x, np.int8([[1]]), np.int32([bias]))
        for bias in (0, -(2**31))
    )
    network = Network()
    inputs = network.input("c", TensorInfo((), DataType.BOOLEAN)), network.input("x", x)
    network.output("y", network.add(layers.If(then, otherwise), *inputs)[0])
    [note] = tosa_lower.convert(network).notes
    assert "with its bias of -2,147,483,648" in note


@pytest.mark.parametrize("excess", [0, 1])
@pytest.mark.parametrize("kind", [layers.Lstm, layers.QLstm])
def test_the_gates_of_an_lstm_are_checked(kind, excess):
    layer, network = kind(), Network()
    infos = [TensorInfo((1, 2), INT8, 2**-7)] * 2 + [TensorInfo((1, 2), INT16, 2**-12)]
    operands = [network.input(f"x{i}", info) for i, info in enumerate(infos)]
    for name in layer.parameters:
        if name.endswith("bias"):
            lowest = -(2**31) + 2 * 128 - excess if name == "forget_bias" else 0
            operands.append(network.constant(np.int32([0, lowest])))
        else:
            ones = np.ones((2, 2), np.int8)
            operands.append(network.constant(ones, TensorInfo((2, 2), INT8, 2**-20)))
    network.output("y", network.add(layer, *operands)[2])
    converted = tosa_lower.convert(network)
    assert ["channel 1 of input_to_forget" in note for note in converted.notes] == [True] * excess
    inputs = [np.full(info.shape, -128, info.dtype.numpy) for info in infos]
    assert overflows(converted, *inputs) == bool(excess)


@pytest.mark.parametrize("excess", [0, 1])
def test_a_long_mean_is_checked(excess):
    network, info = Network(), TensorInfo((1, 2**16 + excess), INT16, 1.0)
    network.output("y", network.add(layers.Mean((1,)), network.input("x", info)))
    converted = tosa_lower.convert(network)
    assert ["65,537 codes" in note for note in converted.notes] == [True] * excess
    assert overflows(converted, np.full(info.shape, -(2**15), np.int16)) == bool(excess)
