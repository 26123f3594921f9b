"""Float arithmetic between DEQUANTIZE and QUANTIZE is exact under `match="litert"`."""

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.tflite_builder import Model
from tosa_lower import Runner, convert
from tosa_lower.verifier.oracles import Oracle


def island(shapes, build, scale):
    m = Model()
    codes = [m.input("int8", shape, 0.1 * (i + 1), -128) for i, shape in enumerate(shapes)]
    reals = [m.op("DEQUANTIZE", [x], m.tensor("float32", x.shape)) for x in codes]

    def apply(operator, *operands):
        shape = np.broadcast_shapes(*(x.shape for x in operands))
        return m.op(operator, operands, m.tensor("float32", shape))

    result = build(m, apply, *reals)
    m.output(m.op("QUANTIZE", [result], m.tensor("int8", result.shape, scale, -128)))
    inputs = [np.arange(-127, -127 + np.prod(s)).astype(np.int8).reshape(s) for s in shapes]
    converted = convert(m.to_bytes(), match="litert")
    (expected,) = Oracle("litert", m.to_bytes()).run(inputs)
    assert len(np.unique(expected)) > 20
    np.testing.assert_array_equal(Runner(converted).run(inputs)[0], expected)
    np.testing.assert_array_equal(run_on_arm(converted.to_bytes(), inputs)[0], expected)
    return converted


@pytest.mark.parametrize("operator", ["SQRT", "LOG", "SIN", "RSQRT", "SQUARE"])
def test_one_input_becomes_a_table(operator):
    converted = island([(255,)], lambda m, apply, x: apply(operator, x), 0.02)
    assert converted.profiles == ("PRO-INT",)


def test_two_inputs_and_a_constant_become_a_table():
    def build(m, apply, x, y):
        return apply("DIV", apply("ADD", x, m.constant(0.5)), apply("SQRT", y))

    assert island([(255, 1), (1, 255)], build, 1 / 16).profiles == ("PRO-INT",)


def test_three_inputs_stay_float_and_round_as_ieee_does():
    def build(m, apply, x, y, z):
        return apply("DIV", apply("SQRT", apply("MUL", x, z)), y)

    assert "PRO-FP" in island([(60, 1, 1), (1, 60, 1), (1, 1, 60)], build, 1 / 16).profiles
