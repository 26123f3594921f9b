"""Exact forms of what Ethos-U refuses, against NumPy, Arm's model, LiteRT and TFLite Micro."""

from itertools import product

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.cases import CASES
from testkit.ethos_trials import fitted, try_model
from testkit.layer_check import I32, S8, S16, every_code, types
from testkit.probing import evaluated, spread
from testkit.vela import NPUS, compiled
from tosa_lower import Runner, Target, serializer
from tosa_lower.errors import UnsupportedError
from tosa_lower.tosa_ir import Builder, DType, check
from tosa_lower.tosa_ir.constraint import Constraint

U55, U85 = NPUS
ENDS = np.array([-(2**31), 1 - 2**31, -65537, -65536, -1, 0, 1, 65535, 65536, 2**31 - 2, 2**31 - 1])


def pairs():
    """Every pair of extreme int32s, and pairs of every magnitude, as two columns."""
    values = spread(I32, 1)[:, 0]
    return np.concatenate([list(product(ENDS, ENDS)), np.stack([values, values[::-1]], 1)])


def of_columns(emit):
    return lambda b, x: b.concat([emit(b, *(b.slice_axis(x, 1, i, 1) for i in (0, 1)))] * 2, 1)


@pytest.mark.parametrize(("source", "result"), [(S16, S8), (I32, S8), (I32, S16)], ids=str)
def test_a_narrowing_cast_wraps(source, result):
    x = every_code(S16) if source is S16 else spread(I32, 1)
    dtype = DType.INT8 if result is S8 else DType.INT16
    found = evaluated(lambda b, x: b.cast(x, dtype), x, source, result, U55)
    np.testing.assert_array_equal(found, x.astype(result.numpy))


@pytest.mark.parametrize("shift", [32, 33, 40, 47, 62, 63])
def test_a_product_with_a_long_shift(shift):
    ties = [
        (sign * (3 << (shift // 2 - 2)) + d, 1 << (shift - shift // 2 - 1))
        for sign in (-1, 1)
        for d in (-1, 0, 1)
    ]
    x = np.concatenate(
        [pairs(), np.clip(ties, -(2**31), 2**31 - 1), [[1 << 16, 1 << 15], [-(1 << 16), 1 << 15]]]
    )
    found = evaluated(of_columns(lambda b, x, y: b.mul(x, y, shift)), x, I32, I32, U85)
    wanted = [(p * q + (1 << (shift - 1))) >> shift for p, q in x.tolist()]
    np.testing.assert_array_equal(found[:, 0], wanted)


@pytest.mark.parametrize("name", ["greater", "greater_equal", "equal"])
def test_a_comparison_chooses_without_booleans(name):
    x = pairs()
    emit = of_columns(lambda b, x, y: b.select(getattr(b, name)(x, y), y, b.tosa.bitwise_not(x)))
    wanted = np.where(getattr(np, name)(*x.T), x[:, 1], ~x[:, 0])
    np.testing.assert_array_equal(evaluated(emit, x, I32, I32, U55)[:, 0], wanted)


def test_every_use_of_a_boolean_becomes_arithmetic():
    b = Builder()
    x = b.input("x", DType.INT8, (1, 4, 3))
    p, q = b.cast(x, DType.BOOL), b.const(np.arange(12).reshape(x.shape) % 3 == 0)
    moved = b.slice(
        b.pad(b.tile(b.reverse(p, 1), (1, 1, 2)), [(0, 0), (1, 0), (0, 0)], True),
        (0, 0, 1),
        x.shape,
    )
    masks = [
        *(logic(moved, q) for logic in (b.logical_and, b.logical_or, b.logical_xor)),
        b.select(q, p, b.logical_not(p)),
        b.reshape(b.transpose(p, (0, 2, 1)), x.shape),
        *(reduce(b.logical_or(p, q), 2) for reduce in (b.reduce_all, b.reduce_any)),
    ]
    graph = b.graph(b.cast(b.concat(masks, 2), DType.INT8), b.cast(p, DType.INT32))
    inputs = [np.array([0, 0, 0, -128, 1, 127, 0, 5, 0, 0, 0, -1], np.int8).reshape(x.shape)]
    wanted = run_on_arm(serializer.to_bytes(graph), inputs)
    assert not check(fitted(graph, U55), U55).violations
    np.testing.assert_equal(run_on_arm(serializer.to_bytes(graph), inputs), wanted)
    assert not compiled(serializer.to_bytes(graph), U55).problem


@types(S8, S16, I32)
@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("count", [90, 256, 300])
def test_a_gather_is_a_product(dtype, is_constant, count):
    x = spread(dtype, 3)[-count:]
    x[:, 0] = np.arange(count)[::-1] % min(count, dtype.limits[1])

    def emit(b, value):
        rows = b.const(x, value.dtype) if is_constant else value
        indices = b.reshape(b.cast(b.slice_axis(value, 1, 0, 1), DType.INT32), (-1,))
        return b.gather_axis(rows, 0, indices)

    np.testing.assert_array_equal(evaluated(emit, x, dtype, dtype, U55), x[x[:, 0]])


def test_a_gather_too_large_for_that_is_refused():
    x = np.zeros((3001, 1), np.int32)
    with pytest.raises(UnsupportedError, match="GATHER"):
        evaluated(lambda b, x: b.gather_axis(x, 0, b.reshape(x, (-1,))), x, I32, I32, U55)


@types(S8, S16)
def test_the_first_of_many_greatest_values_wins(dtype):
    x = np.random.default_rng(0).choice([*dtype.limits, 0], (4, 300), p=[0.9, 0.02, 0.08])
    x[0], x[1, :-1] = dtype.limits[0], dtype.limits[0]
    x[1, -1] = 0

    def emit(b, x):
        return b.broadcast_to(b.reshape(b.tosa.argmax(x, 1), (4, 1)), x.shape)

    np.testing.assert_array_equal(evaluated(emit, x, dtype, I32, U55)[:, 0], x.argmax(1))


def test_the_forms_serve_any_target():
    b = Builder()
    x = b.input("x", DType.INT8, (1, 7, 7, 2))
    graph = b.graph(b.avg_pool2d(x, kernel=(3, 3), stride=(2, 2), pad=[1] * 4, output_zp=3))
    limit = Constraint(["avg_pool2d"], "stride", most=1)
    inputs = [np.random.default_rng(0).integers(-128, 128, x.shape, np.int8)]
    wanted, target = run_on_arm(serializer.to_bytes(graph), inputs), Target(constraints=[limit])
    assert check(graph, target).violations
    assert not check(fitted(graph, target), target).violations
    np.testing.assert_equal(Runner(graph, engine="numpy").run(inputs), wanted)


@pytest.mark.parametrize(
    ("operator", "type_name"),
    [
        *product(["TRANSPOSE_CONV", "AVERAGE_POOL_2D", "BATCH_MATMUL"], ["int8", "int16"]),
        *product(["CONV_2D", "MAX_POOL_2D", "REDUCE_MIN"], ["uint8"]),
        ("CAST", "int32>uint8"),
        ("REDUCE_PROD", "int8"),
    ],
)
def test_random_layers_keep_their_results_and_compile(operator, type_name):
    for seed, npu in enumerate([U55, U85, U55]):
        assert try_model(CASES[operator], type_name, seed, npu) == ("taken", "")


@pytest.mark.parametrize(
    ("operator", "type_name", "mode"),
    [("UNIDIRECTIONAL_SEQUENCE_LSTM", "int8", mode) for mode in ("micro", "litert")]
    + [
        ("LOGISTIC", "int16", "micro"),
        ("TANH", "int16", "litert"),
        ("LOG_SOFTMAX", "int8", "micro"),
    ],
)
def test_layers_that_truncate_convert_for_the_u55(operator, type_name, mode):
    assert try_model(CASES[operator], type_name, 0, U55, mode) == ("taken", "")
