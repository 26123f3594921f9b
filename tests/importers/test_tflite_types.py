"""Inner tensors of types that the case table does not draw."""

import ml_dtypes
import numpy as np

from testkit.tflite_builder import Model
from tosa_lower import Runner, convert


def test_a_bfloat16_sum_is_clamped_to_its_finite_numbers():
    """As LiteRT's other float sums are. It has no kernel for this one: ml_dtypes gives the end."""
    m = Model()
    x = m.input("float32", (3,))
    half = m.op("CAST", [x], m.tensor("bfloat16", (3,)))
    m.output(m.op("CAST", [m.op("ADD", [half, half], m.like(half))], m.like(x)))
    (sums,) = Runner(convert(m.to_bytes())).run([np.float32([3e38, -np.inf, 1.5])])
    largest = float(ml_dtypes.finfo(ml_dtypes.bfloat16).max)
    assert sums.tolist() == [largest, -largest, 3]
