"""What ONNX Runtime's optimizer and quantizer write. The oracle is ONNX Runtime."""

import numpy as np
import pytest

from testkit.onnx_builder import assert_matches_onnxruntime, text_model
from tosa_lower import convert
from tosa_lower.errors import UnsupportedError
from tosa_lower.verifier import verify


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


CONV = 'FusedConv <pads = [1,1,1,1], activation = "{}"{}> (x, w, b{})'
IMAGE = {"x": (1, 2, 4, 4), "w": (3, 2, 3, 3), "b": (3,)}
MATRIX = {"x": (2, 4), "w": (3, 4), "b": (3,)}
BATCHES = {"x": (4, 2, 3), "w": (4, 2, 5)}


@pytest.mark.parametrize(
    ("node", "shapes"),
    [
        (CONV.format("Relu", "", ", z"), IMAGE | {"z": (1, 3, 4, 4)}),
        (CONV.format("Tanh", "", ""), IMAGE),
        (CONV.format("LeakyRelu", ", activation_params = [0.2]", ""), IMAGE),
        (CONV.format("Clip", ", activation_params = [-1.0, 2.0]", ""), IMAGE),
        (CONV.format("HardSigmoid", ", activation_params = [0.3, 0.4]", ""), IMAGE),
        ('FusedGemm <transB = 1, activation = "Sigmoid", beta = 2.0> (x, w, b)', MATRIX),
        ('FusedGemm <transB = 1, activation = "Elu", activation_alpha = 0.3> (x, w)', MATRIX),
        ("FusedMatMul <transB = 1, alpha = 0.25> (x, w)", MATRIX),
        ("FusedMatMul <transA = 1> (x, w)", BATCHES),
        ("FusedMatMul <transA = 1, transBatchA = 1, transBatchB = 1> (x, w)", BATCHES),
        ("QuickGelu (x)", MATRIX),
        ("QuickGelu <alpha = 1.0> (x)", MATRIX),
        ("BiasGelu (x, b)", {"x": (2, 3), "b": (3,)}),
        ("FastGelu (x, b)", {"x": (2, 3), "b": (3,)}),
    ],
)
def test_fused_operators(node, shapes):
    weights = {name: floats(*shape) for name, shape in shapes.items()}
    x = weights.pop("x")
    text = f"(float{list(x.shape)} x) => (float[] y) {{ y = com.microsoft.{node} }}"
    assert_matches_onnxruntime(text_model(text, weights=weights), x)


def test_another_of_its_operators_is_refused_with_the_remedy():
    text = "(float[2] x) => (float[2] y) { y = com.microsoft.BiasSoftmax (x, x) }"
    with pytest.raises(UnsupportedError, match="before ONNX Runtime optimized it"):
        convert(text_model(text))


def quantized_lstm(dtype, by_channel, lengths=""):
    rng, zero = np.random.default_rng(0), 0 if dtype is np.int8 else 120
    shape, limits = (2, 12) if by_channel else (2,), np.iinfo(dtype)
    weights = {
        "w": rng.integers(limits.min, limits.max, (2, 4, 12), dtype),
        "r": rng.integers(limits.min, limits.max, (2, 3, 12), dtype),
        "ws": np.float32(rng.uniform(0.002, 0.01, shape)),
        "rs": np.float32(rng.uniform(0.002, 0.01, shape)),
        "z": np.full(shape, zero, dtype),
        **{"b": floats(2, 24), "h": floats(2, 2, 3), "p": floats(2, 9), "n": np.int32([3, 2])},
    }
    text = f"""(float[3,2,4] x) => (float[] y, float[] last, float[] cell) {{
        y, last, cell = com.microsoft.DynamicQuantizeLSTM
            <direction = "bidirectional", hidden_size = 3>
            (x, w, r, b, {lengths}, h, h, p, ws, z, rs, z)
    }}"""
    return text_model(text, weights=weights)


@pytest.mark.parametrize("by_channel", [False, True])
def test_a_dynamically_quantized_lstm(by_channel):
    assert_matches_onnxruntime(quantized_lstm(np.uint8, by_channel), floats(3, 2, 4))


def test_its_int8_weights_do_not_saturate_in_the_oracle():
    assert verify(quantized_lstm(np.int8, True), samples=2).ok


def test_its_sequences_must_be_whole():
    with pytest.raises(UnsupportedError, match="must be whole"):
        convert(quantized_lstm(np.uint8, False, "n"))


@pytest.mark.parametrize("coordinates", ["half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize(
    ("shape", "sizes"),
    [((5, 4), (7, 9)), ((2, 3, 6), (2, 3, 13)), ((1, 2, 3, 4, 3), (1, 2, 5, 3, 7))],
)
def test_linear_resize_of_codes_in_other_ranks(coordinates, shape, sizes):
    settings = f'mode = "linear", coordinate_transformation_mode = "{coordinates}"'
    text = f"(uint8{list(shape)} x) => (uint8[] y) {{ y = Resize <{settings}> (x, , , sizes) }}"
    x = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert_matches_onnxruntime(text_model(text, weights={"sizes": np.int64(sizes)}), x, exact=True)
