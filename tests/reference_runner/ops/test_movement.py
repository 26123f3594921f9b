import numpy as np
import pytest

from testkit.evaluation import assert_equals_arm, codes, i32, unpredictable
from tosa_lower.reference_runner.ops import KERNELS
from tosa_lower.tosa_ir import Op


def test_every_operator_is_evaluated():
    by_the_evaluator = {Op.CONST, Op.CONST_SHAPE, Op.VARIABLE, Op.COND_IF, Op.WHILE_LOOP, Op.CUSTOM}
    assert set(KERNELS) == set(Op) - by_the_evaluator


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int16, np.int32, np.float32])
@pytest.mark.parametrize("shape", [(3, 41, 29), (2, 3, 1)])
def test_layout_operators_equal_arm(shape, dtype):
    x = codes(np.random.default_rng(0), shape, np.int32)
    x = x > 0 if dtype is bool else x.astype(dtype)

    def build(b, x):
        flipped = [b.reverse(x, axis) for axis in range(3)]
        return [
            *(b.concat([x, flipped[axis], x], axis) for axis in range(3)),
            b.transpose(flipped[1], (2, 0, 1)),
            b.slice(x, (1, 1, 0), (1, shape[1] - 2, shape[2])),
            b.tile(x, (2, 1, 3)),
            b.pad(x, [(0, 1), (2, 0), (1, 3)], 1),
            b.reverse(b.reshape(flipped[0], (-1,)), 0),
        ]

    assert_equals_arm(build, x)


def test_gather_and_scatter_equal_arm():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(1, 9, 1)).astype(np.float32)

    def build(b, values, indices, updates):
        lookup = b.gather(b.const(table), b.reshape(indices, (1, -1)))
        return [b.gather(values, indices), b.scatter(values, indices, updates), lookup]

    indices = np.stack([i32(8, 0, 3), i32(3, 8, 1)])
    assert_equals_arm(build, codes(rng, (2, 9, 4)), indices, codes(rng, (2, 3, 4)))


@pytest.mark.parametrize("index", [-1, 3, 2**31 - 1])
def test_an_index_out_of_range_is_unpredictable(index):
    table = np.zeros((1, 3, 1), np.int8)
    message = unpredictable(lambda b, i: b.gather(b.const(table), i), i32(2, index)[None])
    assert f"element [0, 1]: index {index} is outside 0 to 2" in message


def test_scatter_may_not_repeat_an_index():
    values = np.zeros((1, 3, 1), np.int8)
    message = unpredictable(lambda b, v, i: b.scatter(v, i, v), values, i32(1, 0, 1)[None])
    assert "element [0, 2]: index 1 is written twice" in message
