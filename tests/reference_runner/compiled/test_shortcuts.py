"""Cheaper forms that the planner chooses. The oracle is the NumPy engine, on every code."""

from functools import partial

import numpy as np
import pytest

from testkit.evaluation import codes, evaluate, graph_of, i32, unpredictable
from tosa_lower import Runner
from tosa_lower.reference_runner.compiled.fusion import Compiler
from tosa_lower.reference_runner.schedule import schedule
from tosa_lower.tosa_ir import DType, NanMode, Op, RoundingMode

CODES = np.arange(-128, 128, dtype=np.int8)
PAIRS = [x.copy() for x in np.meshgrid(CODES, CODES)]
TWICE = {"rounding_mode": RoundingMode.DOUBLE_ROUND}


def planned_ops(build, *arrays):
    main = graph_of(build, *arrays).main
    ((segment, _),) = schedule(main, main.outputs, Compiler(threads=1)).steps
    return [op.op for one_pass in segment.passes for op in one_pass.operators]


def silu(b, x):
    gate = b.table(x, codes(np.random.default_rng(0), 256))
    wide = (b.rescale(v, DType.INT32, 1 << 30, 30, input_zp=9) for v in (x, gate))
    return b.rescale(b.mul(*wide), DType.INT8, 1_300_000_000, 38, output_zp=-7, **TWICE)


def test_a_costly_function_of_one_tensor_is_a_table():
    assert planned_ops(silu, CODES) == [Op.TABLE]
    assert len(np.unique(evaluate(silu, CODES)[0])) > 50


def test_a_function_that_fails_on_one_code_is_not_a_table():
    def build(b, x):
        return b.intdiv(b.const(i32(1000)), b.cast(silu(b, x), DType.INT32))

    results = evaluate(silu, CODES)[0]
    assert evaluate(build, CODES[results != 0])[0].any()
    assert "INTDIV" in unpredictable(build, CODES)


def test_a_costly_function_of_a_difference_is_a_table():
    def build(b, x, y):
        left, right = (
            b.rescale(v, DType.INT32, 1 << 30, 30, input_zp=zp) for v, zp in ((x, 0), (y, 127))
        )
        position = b.rescale(b.sub(left, right), DType.INT16, 1 << 30, 23)
        return b.table(position, codes(np.random.default_rng(0), 513, np.int16) // 2)

    assert planned_ops(build, *PAIRS)[-1] is Op.GATHER
    assert len(np.unique(evaluate(build, *PAIRS)[0])) > 300


def quantized_sum(case, b, x, y):
    rng = np.random.default_rng(case)
    (first, last), zps = rng.integers(1 << 30, 1 << 31, 2), rng.integers(-128, 128, 3)
    coarse = 16 if case % 4 == 3 else 0  # then each term's own rounding shows
    left = b.rescale(x, DType.INT32, first, 13 + coarse, input_zp=zps[0])
    right = b.rescale(y, DType.INT32, 1 << 30, 11 + coarse, input_zp=zps[1])
    total = (b.sub if case % 2 else b.add)(left, right)
    return b.rescale(total, DType.INT8, last, 50 - coarse, output_zp=zps[2], **TWICE)


def test_quantized_sums_are_exact_whether_or_not_one_shift_does_them():
    builds = [partial(quantized_sum, case) for case in range(12)]
    for build in builds:
        evaluate(build, *PAIRS)
    assert {Op.RESCALE in planned_ops(build, *PAIRS) for build in builds} == {False, True}


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_matrices_of_awkward_sizes_are_transposed(dtype):
    rng = np.random.default_rng(0)
    arrays = [codes(rng, shape, dtype) for shape in ((2, 3, 37), (2, 37, 3), (3, 21, 13))]
    results = evaluate(lambda b, *xs: [b.transpose(x, (0, 2, 1)) for x in xs], *arrays)
    assert all(np.array_equal(y, x.swapaxes(1, 2)) for x, y in zip(arrays, results, strict=True))


def test_rows_are_gathered_and_their_indices_checked():
    def build(b, values, indices):
        return b.gather(values, indices)

    values, indices = codes(np.random.default_rng(0), (2, 5, 19)), i32([4, 0, 4], [1, 2, 3])
    assert planned_ops(build, values, indices) == [Op.GATHER]
    assert np.array_equal(evaluate(build, values, indices)[0][1], values[1, 1:4])
    assert all("index" in unpredictable(build, values, indices + by) for by in (1, -1))


def test_nan_is_ignored_on_request():
    def build(b, x, y):
        ignore = NanMode.IGNORE
        return b.clamp(x, -1, 1, ignore), b.maximum(x, y, ignore), b.minimum(x, y, ignore)

    x, y = np.float32([np.nan, 3, np.nan]), np.float32([2, np.nan, np.nan])
    assert planned_ops(build, x, y) == [Op.CLAMP, Op.MAXIMUM, Op.MINIMUM]
    np.testing.assert_array_equal(evaluate(build, x, y), [[-1, 1, -1], *[[2, 3, np.nan]] * 2])


def test_later_runs_keep_the_order_of_inputs_and_outputs_and_give_new_arrays():
    def build(b, x, unused, y):
        difference = b.sub(y, x)
        return b.abs(difference), difference

    runner = Runner(graph_of(build, i32(0), i32(0), i32(0)), engine="compiled")
    results = [runner.run([i32(n), i32(7), i32(1)]) for n in (2, 3, 4)]
    assert np.array_equal(results, [[[n], [-n]] for n in (1, 2, 3)])
