"""A quantized MUL whose scaled product leaves 32 bits, against LiteRT's reference kernels."""

import numpy as np
import pytest

from testkit.differential import oracle_stream
from testkit.tflite_builder import Model
from tosa_lower import Runner, convert


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
@pytest.mark.parametrize("scale", [3e-5, 1e-9, 1e-12, 2.3e-14, 1e-14, 1e-20, 1.2e-35])
def test_it_wraps_as_in_litert_and_saturates_by_default(dtype, scale):
    limits, zero_point = np.iinfo(dtype), {"uint8": 124, "int8": -3, "int16": 0}[dtype]
    codes = np.linspace(limits.min, limits.max, 256).astype(dtype)
    inputs = [codes.repeat(256), np.tile(codes, 256)]
    m = Model()
    operands = [m.input(dtype, (65_536,), s, zero_point) for s in (1 / 256, 0.0235)]
    m.output(m.op("MUL", operands, m.tensor(dtype, (65_536,), scale, zero_point)))
    model, signed = m.to_bytes(), [x.view(f"i{x.itemsize}") for x in inputs]
    [[expected]] = oracle_stream("litert", model, [inputs])
    [wrapped], [saturated] = (
        Runner(convert(model, match=match)).run(signed) for match in ("litert", "micro")
    )
    np.testing.assert_array_equal(wrapped.view(dtype), expected)
    x, y = (codes.astype(np.int64) - zero_point for codes in inputs)
    assert (saturated.view(dtype)[x * y > 12_000] == limits.max).all()
