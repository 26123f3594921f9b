"""A misread weight must fail. The oracle is LiteRT's reference kernels, on the unchanged file.

A misreading is played by converting a twin of the model that differs in one stored number.
"""

import numpy as np
import pytest

from testkit.tflite_builder import Model
from tosa_lower import convert
from tosa_lower.verifier import verify
from tosa_lower.verifier.sources.tflite import source
from tosa_lower.verifier.sources.tflite import weights as weights_module

ROWS, DEPTH = 8, 64
CODES = np.random.default_rng(0).integers(-7, 8, (ROWS, DEPTH), np.int8)


def scales(shape, is_off):
    """One of them is 1% too large in the twin."""
    values = np.random.default_rng(1).uniform(0.05, 0.1, shape).astype(np.float32)
    values.flat[-1] *= 1.01 if is_off else 1
    return values


def dense(make_weights, activation="RELU"):
    m = Model()
    x = m.input("float32", (1, DEPTH), name="x")
    y = m.tensor("float32", (1, ROWS), name="y")
    inputs = [x, make_weights(m), m.constant(np.ones(ROWS, np.float32))]
    return m.output(
        m.op("FULLY_CONNECTED", inputs, y, fused_activation_function=activation)
    ).to_bytes()


def through(m, operator, stored):
    return m.op(operator, [stored], m.tensor("float32", stored.shape))


def per_channel(is_off, dtype="int8"):
    return dense(lambda m: m.constant(CODES, dtype, scale=scales(ROWS, is_off)))


def packed(is_off):
    return per_channel(is_off, "int4")


def blockwise(is_off):
    return dense(lambda m: m.blockwise_constant(CODES, scales((ROWS, 2), is_off)))


def dequantized(is_off):
    zero_points = [0] * (ROWS - 1) + [2 if is_off else 1]
    quantization = {"scale": scales(ROWS, False), "zero_point": zero_points}
    return dense(lambda m: through(m, "DEQUANTIZE", m.constant(CODES, "int4", **quantization)))


def half(is_off):
    values = (CODES * scales((ROWS, 1), is_off)).astype(np.float16)
    return dense(lambda m: through(m, "DEQUANTIZE", m.constant(values)))


def sparse(is_off):
    values = np.where(CODES > 2, CODES * scales((ROWS, 1), is_off), 0).astype(np.float32)
    return dense(lambda m: through(m, "DENSIFY", m.sparse_constant(values)))


def convolution(is_off):
    m = Model()
    x = m.input("float32", (1, 5, 5, 16), name="x")
    weights = m.constant(CODES.reshape(ROWS, 2, 2, 16), scale=scales(ROWS, is_off))
    inputs = [x, weights, m.constant(np.zeros(ROWS, np.float32))]
    y = m.tensor("float32", (1, 5, 5, ROWS), name="y")
    return m.output(m.op("CONV_2D", inputs, y, stride_w=1, stride_h=1)).to_bytes()


@pytest.mark.parametrize(
    "build", [per_channel, packed, blockwise, dequantized, half, sparse, convolution]
)
def test_one_wrong_scale_or_zero_point_fails(build):
    model = build(False)
    sound = verify(model, convert(model), oracle="litert")
    assert (sound.ok, sound.warnings) == (True, [])
    assert verify(model, convert(build(True)), oracle="litert").first_divergence.name == "y"


def test_an_importer_that_misreads_is_not_believed(monkeypatch):
    """The verifier's own import of the model has the same fault as the conversion."""
    real, twin = source.import_model, blockwise(True)
    monkeypatch.setattr(source, "import_model", lambda _, *rest, **more: real(twin, *rest, **more))
    assert not verify(blockwise(False), convert(twin), oracle="litert").ok


def test_where_dequantize_disagrees_with_the_kernel_the_kernel_decides(monkeypatch):
    monkeypatch.setattr(weights_module, "_UNIT_VECTORS_PER_RUN", 24)  # 64 is no multiple
    real = weights_module.WeightReader._dequantized
    monkeypatch.setattr(weights_module.WeightReader, "_dequantized", lambda *a: real(*a) + 0.001)
    report = verify(per_channel(False), oracle="litert")
    assert (report.ok, report.warnings) == (True, [])
    assert "does not confirm" in verify(convolution(False), oracle="litert").warnings[0]
