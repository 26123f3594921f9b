"""Merged operators against the unmerged graph on Arm's reference model."""

from itertools import permutations, product

import numpy as np
import pytest

from testkit.arm import run_on_arm
from tosa_lower import Runner, serializer
from tosa_lower.passes import optimize
from tosa_lower.tosa_ir import Builder, DType, NanMode

BOUNDS = [(-9, -3), (-5, 5), (0, 0), (4, 100)]


def merged(b, results, x):
    graph = b.graph(*results)
    expected = run_on_arm(serializer.to_bytes(graph), [x])
    for got, wanted in zip(Runner(optimize(graph)).run([x]), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
    return [operator.op.name for operator in graph.main.operators]


def test_two_clamps_are_one_even_if_their_ranges_do_not_meet():
    b, codes = Builder(), np.arange(-128, 128, dtype=np.int8)
    x = b.input("x", DType.INT8, codes.shape)
    results = [b.clamp(b.clamp(x, *first), *second) for first, second in product(BOUNDS, BOUNDS)]
    assert merged(b, results, codes) == ["CLAMP"] * len(results)


@pytest.mark.parametrize(("first", "second"), list(product(NanMode, NanMode))[-4:])
def test_float_clamps_merge_only_if_they_treat_nan_alike(first, second):
    b, values = Builder(), np.float32([np.nan, -np.inf, -1, 3, 9])
    y = b.clamp(b.clamp(b.input("x", DType.FP32, values.shape), 2, 8, first), 0, 6, second)
    assert len(merged(b, [y], values)) == (1 if first == second else 2)


def test_two_transposes_are_at_most_one():
    b, values = Builder(), np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    x = b.input("x", DType.INT32, values.shape)
    orders = list(product(permutations(range(3)), repeat=2))
    results = [b.bitwise_not(b.transpose(b.transpose(x, one), other)) for one, other in orders]
    assert merged(b, results, values).count("TRANSPOSE") == len(orders) - 6


@pytest.mark.parametrize(("multiplier", "zero_point", "left"), [(0, 5, 0), (0, 6, 1), (1, 5, 1)])
def test_a_rescale_that_keeps_every_code_goes(multiplier, zero_point, left):
    b, codes = Builder(), np.arange(-128, 128, dtype=np.int8)
    x = b.input("x", DType.INT8, codes.shape)
    y = b.rescale(x, DType.INT8, (1 << 30) + multiplier, 30, input_zp=5, output_zp=zero_point)
    assert merged(b, [b.bitwise_not(y)], codes).count("RESCALE") == left
