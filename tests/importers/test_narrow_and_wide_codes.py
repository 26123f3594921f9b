"""Inner tensors of 2 and 4 bits, and scaled int32 constants, against LiteRT."""

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.differential import difference, oracle_stream, runner_stream
from testkit.tflite_builder import Model
from tosa_lower import convert
from tosa_lower.errors import UnsupportedError
from tosa_lower.verifier import verify

QUARTERS = np.float32([*np.arange(-80, 80) / 4, 300, -300, 1e6, -1e6]).reshape(-1, 4)


def assert_as_litert(m, *inputs):
    model, stream = m.to_bytes(), [list(inputs)]
    graph, want = convert(model, match="litert").to_bytes(), oracle_stream("litert", model, stream)
    assert not difference(runner_stream(graph, stream), want, exact=True)
    assert not difference([run_on_arm(graph, stream[0])], want, exact=True)


def quantized(m, dtype="int4", zero_point=0):
    x = m.input("float32", QUARTERS.shape)
    return m.op("QUANTIZE", [x], m.tensor(dtype, x.shape, 0.5, zero_point))


def ending_in_floats(m, codes, operator="DEQUANTIZE"):
    return m.output(m.op(operator, [codes], m.tensor("float32", codes.shape)))


@pytest.mark.parametrize(("dtype", "zero_point"), [("int4", 0), ("int4", -3), ("uint4", 9)])
def test_quantize_saturates_at_four_bits(dtype, zero_point):
    m = Model()
    assert_as_litert(ending_in_floats(m, quantized(m, dtype, zero_point)), QUARTERS)
    assert verify(m.to_bytes(), match="litert", data=[[QUARTERS]]).verdict == "exact"


@pytest.mark.parametrize("dtype", ["int4", "uint4", "int2"])
def test_cast_saturates_too(dtype):
    m = Model()
    x = m.input("float32", QUARTERS.shape)
    codes = m.op("CAST", [x], m.tensor(dtype, x.shape))
    assert_as_litert(ending_in_floats(m, codes, "CAST"), QUARTERS)


def test_int4_codes_move():
    m = Model()
    x = quantized(m)
    x = m.op("CONCATENATION", [x, x], m.like(x, (82, 4)), axis=0)
    x = m.op("SLICE", [x, m.constant([12, 0]), m.constant([50, 4])], m.like(x, (50, 4)))
    x = m.op("GATHER", [x, m.constant([7, 8, 49, 0])], m.like(x, (4, 4)), axis=0)
    assert_as_litert(ending_in_floats(m, x), QUARTERS)


def test_int4_is_refused_as_an_output_and_in_arithmetic():
    m = Model()
    with pytest.raises(UnsupportedError, match="INT4, which can only be an inner tensor"):
        convert(m.output(quantized(m)).to_bytes())
    m = Model()
    x = quantized(m)
    with pytest.raises(UnsupportedError, match=r"ADD.*only QUANTIZE and CAST"):
        convert(ending_in_floats(m, m.op("ADD", [x, x], m.like(x))).to_bytes())


@pytest.mark.parametrize("is_reshaped", [False, True])
@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", 0), ("int8", 40), ("int16", 0)])
def test_an_int32_constant_is_quantized_by_its_scale(dtype, zero_point, is_reshaped):
    m = Model()
    sums = m.constant(np.arange(-20_000, 20_000, 50), "int32", 0.01, zero_point)
    if is_reshaped:
        sums = m.op("RESHAPE", [sums, m.constant([2, -1])], m.like(sums, (2, 400)))
    x = m.input(dtype, sums.shape, 1.0)
    codes = m.op("QUANTIZE", [sums], m.like(x))
    m.output(m.op("ADD", [x, codes], m.like(x), pot_scale_int16=False))
    assert_as_litert(m, np.ones(x.shape, dtype))
