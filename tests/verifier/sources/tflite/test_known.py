"""Faults of LiteRT that `verify` must not put down to the conversion."""

import numpy as np

from testkit.tflite_builder import Model
from tosa_lower import convert
from tosa_lower.verifier import verify


def prelu(alpha):
    m = Model()
    x = m.input("int16", (3, 4), 0.01)
    return m.output(m.op("PRELU", [x, m.constant(alpha, "int16", 2**-15)], m.like(x))).to_bytes()


def test_an_int16_alpha_is_named_only_where_the_graph_is_right():
    model, data = prelu([32767, 16000, -9000, 300]), [[np.full((3, 4), -3000, np.int16)]]
    found = verify(model, match="litert", data=data).first_divergence
    assert found.known.kind == "oracle-misreads"
    wrong = convert(prelu([32767, 16000, -9000, 900]), match="litert")
    assert verify(model, wrong, match="litert", data=data).first_divergence.known is None
