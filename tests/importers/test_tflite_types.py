"""Inner tensors of types that the case table does not draw."""

import ml_dtypes
import numpy as np

from testkit.tflite_builder import Model
from tosa_lower import Runner, convert
from tosa_lower.verifier.oracles import Oracle


def test_a_bfloat16_sum_is_clamped_to_its_finite_numbers():
    """As LiteRT's other float sums are. It has no kernel for this one: ml_dtypes gives the end."""
    m = Model()
    x = m.input("float32", (3,))
    half = m.op("CAST", [x], m.tensor("bfloat16", (3,)))
    m.output(m.op("CAST", [m.op("ADD", [half, half], m.like(half))], m.like(x)))
    (sums,) = Runner(convert(m.to_bytes())).run([np.float32([3e38, -np.inf, 1.5])])
    largest = float(ml_dtypes.finfo(ml_dtypes.bfloat16).max)
    assert sums.tolist() == [largest, -largest, 3]


def test_int4_tensors_are_joined_whatever_their_scales():
    """The oracle is LiteRT's reference kernel, which copies the codes."""
    m = Model()
    x = m.input("float32", (40,))
    parts = [m.op("QUANTIZE", [x], m.tensor("int4", (40,), scale)) for scale in (0.5, 0.25)]
    joined = m.op("CONCATENATION", parts, m.like(parts[0], (80,)), axis=0)
    data = m.output(m.op("DEQUANTIZE", [joined], m.tensor("float32", (80,)))).to_bytes()
    inputs = [np.arange(-20, 20, dtype=np.float32) / 4]
    ours = Runner(convert(data, match="litert")).run(inputs)
    np.testing.assert_array_equal(ours, Oracle("litert", data).run(inputs))
