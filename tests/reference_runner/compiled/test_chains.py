"""Random integer chains, whose tests of REQUIREs the planner drops by their bounds.

The oracle is the NumPy engine, for the results and for the messages.
"""

import os

import numpy as np
import pytest

from testkit.evaluation import ENGINES, assert_same, codes, graph_of
from tosa_lower import Runner
from tosa_lower.errors import UnpredictableError
from tosa_lower.tosa_ir import DType, RoundingMode

SEEDS = 12 * int(os.environ.get("TOSA_LOWER_TEST_SEEDS", "1"))


def random_chain(b, rng, inputs):
    def number(low, high):
        return int(rng.choice([low, high, *rng.integers(low, high, 3, endpoint=True)]))

    def constant(low, high):
        return b.const(np.full((1, 1, 1), number(low, high), np.int32))

    def rescale(x, dtype):
        count, bits = rng.choice([1, 1, x.shape[-1]]), 31 if rng.random() < 0.8 else 15
        least = min(x.dtype.bits, 22)
        multipliers = [
            1 << (bits - 1) if rng.random() < 0.3 else number(0, (1 << bits) - 1)
            for _ in range(count)
        ]
        twice = bits == 31 and rng.random() < 0.6
        return b.rescale(
            *(
                x,
                dtype,
                multipliers,
                (number(least, bits + 8) + rng.integers(0, 3, count)).tolist(),
            ),
            input_zp=number(-128, 127) if x.dtype is DType.INT8 else 0,
            output_zp=number(-128, 127) if dtype is DType.INT8 else 0,
            scale32=bits == 31,
            rounding_mode=RoundingMode.DOUBLE_ROUND if twice else RoundingMode.SINGLE_ROUND,
        )

    def widen(x):
        return rescale(x, DType.INT32) if rng.random() < 0.5 else b.cast(x, DType.INT32)

    steps = [
        b.add,
        b.sub,
        b.maximum,
        b.minimum,
        lambda x, y: b.mul(x, y, int(rng.choice([0, 1, 14, 31, 32, 40]))),
        lambda x, y: b.add(x, constant(*DType.INT32.limits)),
        lambda x, y: b.mul(x, constant(-(1 << 23), 1 << 23)),
        lambda x, y: b.abs(x),
        lambda x, y: b.negate(x),
        lambda x, y: b.arithmetic_right_shift(x, constant(0, 31), round=bool(rng.integers(2))),
        lambda x, y: b.logical_left_shift(x, constant(0, 12)),
        lambda x, y: b.logical_right_shift(x, b.clz(b.bitwise_or(y, constant(1, 9)))),
        lambda x, y: b.select(b.greater(x, y), x, constant(-9, 9)),
        lambda x, y: b.sub(x, b.reduce_sum(y, int(rng.integers(3)))),
        lambda x, y: b.reverse(x, int(rng.integers(3))),
        lambda x, y: rescale(x, DType.INT32),
        lambda x, y: widen(b.cast(x, DType.INT16)),
        lambda x, y: widen(b.clamp(rescale(x, DType.INT8), -128, number(0, 127))),
        lambda x, y: widen(b.table(rescale(x, DType.INT8), codes(rng, 256))),
        lambda x, y: b.table(rescale(x, DType.INT16), codes(rng, 513, np.int16) // 2),
    ]
    values = [widen(x) for x in inputs]
    for _ in range(8):
        x, y = (values[-min(len(values), rng.geometric(0.5))] for _ in range(2))
        values.append(steps[rng.integers(len(steps))](x, y))
    return [values[-1], *(value for value in values[:-1] if rng.random() < 0.2)]


def outcome(graph, engine, inputs):
    try:
        return Runner(graph, engine=engine).run(inputs)
    except UnpredictableError as problem:
        return [np.array(str(problem))]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_engines_agree_on_random_chains(seed):
    rng = np.random.default_rng(seed)
    shape = [(3, 17, 5), (2, 9, 24), (4, 33, 35)][seed % 3]
    other = [n if rng.random() < 0.7 else 1 for n in shape]
    inputs = [codes(rng, shape), codes(rng, other, rng.choice(["i1", "i1", "i2"]))]
    graph = graph_of(lambda b, *xs: random_chain(b, rng, xs), *inputs)
    assert_same(*(outcome(graph, engine, inputs) for engine in ENGINES))
