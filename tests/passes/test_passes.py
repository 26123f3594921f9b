import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.tosa_graphs import make_case, recipe_names
from tosa_lower import Runner, serializer
from tosa_lower.passes import constants, merge_duplicate_constants, optimize
from tosa_lower.tosa_ir import Builder, DType, NanMode, Op, check

INT8, FP32 = DType.INT8, DType.FP32


def ops(graph):
    assert not check(graph).violations
    return [operator.op.name for operator in graph.main.operators]


def named(value, name):
    value.name = name
    return value


def test_clean_up_changes_no_result():
    b = Builder()
    x = b.input("x", INT8, (2, 6))
    b.bitwise_not(b.const([1, 2]))
    y = b.clamp(b.reshape(b.reshape(b.bitwise_not(x), (12,)), (2, 6)), -128, 127)
    y = b.bitwise_xor(b.bitwise_and(y, b.const([[85]], INT8)), b.const([[85]], INT8))
    graph = b.graph(named(b.transpose(b.clamp(y, -127, 127), (0, 1)), "y"))
    before = serializer.to_bytes(graph)
    assert ops(optimize(graph)) == ["BITWISE_NOT", "CONST", "BITWISE_AND", "BITWISE_XOR", "CLAMP"]
    assert graph.main.outputs[0].name == "y"
    array = np.arange(-120, 120, 20, dtype=np.int8).reshape(2, 6)
    np.testing.assert_array_equal(
        *(run_on_arm(data, [array]) for data in (before, serializer.to_bytes(graph)))
    )


def test_every_fused_and_layout_test_keeps_its_results():
    for name in [
        n
        for kind in (
            "layer/pad",
            "layer/rescale_r",
            "operator/concat",
            "operator/pad",
            "operator/while",
            "operator/variable",
        )
        for n in recipe_names(kind)
    ]:
        graph, inputs = make_case(name)
        before = Runner(graph, engine="numpy").run(inputs)
        after = Runner(optimize(graph), engine="numpy").run(inputs)
        assert [x.tobytes() for x in before] == [x.tobytes() for x in after], name


def test_a_name_passes_to_an_unnamed_replacement():
    b = Builder()
    inner = b.bitwise_not(b.input("x", INT8, (3,)))
    optimize(b.graph(b.bitwise_not(named(b.clamp(inner, -128, 127), "relu"))))
    assert inner.name == "relu"


def test_outputs_stay_distinct_tensors_with_their_names():
    b = Builder()
    x = b.input("x", INT8, (3,))
    b.input("unused", INT8, (1,))
    inner = b.bitwise_not(x)
    results = [b.identity(x), b.identity(inner), b.identity(inner), b.const([1]), b.const([1])]
    graph = optimize(b.graph(*map(named, results, "abcde")))
    assert [value.name for value in graph.main.outputs] == list("abcde")
    assert [value.name for value in graph.main.inputs] == ["x", "unused"]
    assert ops(graph) == ["BITWISE_NOT", "IDENTITY", "IDENTITY", "CONST", "CONST"]


def test_effects_are_never_dead():
    b = Builder()
    x, state = b.input("x", INT8, (3,)), b.variable("state", [0, 0, 0], INT8)
    old = b.read(state)
    b.write(state, b.bitwise_not(x))
    b.custom("log", [x], [(INT8, (1,))])
    graph = optimize(b.graph(b.bitwise_not(old)))
    assert ops(graph) == ["IDENTITY", "BITWISE_NOT", "IDENTITY", "CUSTOM", "BITWISE_NOT"]


@pytest.mark.parametrize(
    ("high", "mode", "stays"),
    [
        (np.inf, NanMode.PROPAGATE, False),
        (np.inf, NanMode.IGNORE, True),
        (3.4028235e38, NanMode.PROPAGATE, True),
    ],
)
def test_a_float_clamp_goes_only_if_it_passes_infinity_and_nan(high, mode, stays):
    b = Builder()
    graph = b.graph(b.abs(b.clamp(b.input("x", FP32, (1,)), -np.inf, high, mode)))
    assert ("CLAMP" in ops(optimize(graph))) == stays


def test_constants_merge_by_bits_type_and_shape():
    b, large = Builder(), np.zeros((300, 300), np.int32)
    almost = large.copy()
    almost[0, 1] = 1
    arrays = [[0.0], [-0.0], [0], [[0]], [np.nan], [np.nan], large, almost, large.T, almost.copy()]
    b.custom("use", [b.const(array) for array in arrays], [])
    merge_duplicate_constants(b.block)
    kept = [operator.outputs[0] for operator in b.block.operators[:-1]]
    assert [kept.index(v) for v in b.block.operators[-1].inputs] == [0, 1, 2, 3, 4, 4, 5, 6, 5, 6]


def test_distinct_large_constants_are_not_read_whole(monkeypatch):
    monkeypatch.setattr(constants, "digest", pytest.fail)
    b, rng = Builder(), np.random.default_rng(0)
    for _ in range(5):
        b.const(rng.integers(0, 99, (64, 64)))
    merge_duplicate_constants(b.block)
    assert len(b.block.operators) == 5


def test_a_long_chain_needs_no_recursion():
    b = Builder()
    x = b.input("x", INT8, (4,))
    for step in range(5000):
        x = b.reshape(x, [(2, 2), (4, 1), (1, 4)][step % 3])
    assert ops(optimize(b.graph(x))) == [Op.CONST_SHAPE.name, Op.RESHAPE.name]
