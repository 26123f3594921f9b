"""Control flow, dynamic operands and CUSTOM."""

import gc
import weakref

import numpy as np
import pytest

from testkit.evaluation import ENGINES, assert_equals_arm, evaluate, graph_of, i32, unpredictable
from tosa_lower import Limits, Runner
from tosa_lower.errors import InputError, InvalidGraphError, LimitError, UnsupportedError
from tosa_lower.tosa_ir import DType


def block(b, name, body, *like):
    inner = b.nested(name)
    inputs = [inner.input(f"{name}{i}", v.dtype, v.shape) for i, v in enumerate(like)]
    inner.block.outputs += body(inner, *inputs)
    return inner.block


def doubling(b, count, x):
    """x * 2^count, by a loop."""
    test = block(b, "test", lambda b, n, x: [b.greater(n, b.const(i32(0)))], count, x)
    step = block(b, "step", lambda b, n, x: [b.sub(n, b.const(i32(1))), b.add(x, x)], count, x)
    return b.while_loop([count, x], test, step)


@pytest.mark.parametrize("count", [0, 1, 5])
def test_a_loop_equals_arm(count):
    assert_equals_arm(doubling, i32(count), i32(3, -4))


@pytest.mark.parametrize(("condition", "expected"), [(True, 6), (False, 9)])
def test_a_condition_picks_a_branch(condition, expected):
    def build(b, condition, x):
        twice = block(b, "twice", lambda b, x: [b.add(x, x)], x)
        return b.cond_if(condition, [x], twice, block(b, "square", lambda b, x: [b.mul(x, x)], x))

    assert evaluate(build, np.array(condition), i32(3))[0].item() == expected


def test_a_failure_in_a_loop_names_its_block():
    assert unpredictable(doubling, i32(40), i32(1)).startswith('block "step" operator 2 ADD')


def test_iterations_are_limited_for_each_run():
    runner = Runner(graph_of(doubling, i32(0), i32(0)), limits=Limits(loop_iterations=3))
    for _ in range(2):
        assert runner.run([i32(3), i32(1)])[1].item() == 8
    with pytest.raises(LimitError, match=r"WHILE_LOOP.*--max-loop-iterations"):
        runner.run([i32(4), i32(1)])


def nested_branches(b, x, depth, calls):
    inner = block(b, "leaf", lambda b, x: [b.identity(x)], x)

    def body(b, x):
        for _ in range(calls):
            (x,) = b.cond_if(x, [x], inner, inner)
        return [x]

    for level in range(depth):
        inner = block(b, f"level{level}", body, x)
    return body(b, x)


def test_nested_branches_cannot_run_for_ever(monkeypatch):
    monkeypatch.setattr(Limits, "loop_iterations", 100)  # the default, which takes seconds to reach
    graph = graph_of(lambda b, x: nested_branches(b, x, 50, 2), np.array(True))
    with pytest.raises(LimitError, match="branches taken"):
        Runner(graph, limits=Limits(loop_iterations=100)).run([np.array(True)])


def test_nesting_past_the_stack_is_a_clear_error():
    graph = graph_of(lambda b, x: nested_branches(b, x, 250, 1), np.array(True))
    with pytest.raises(LimitError, match="recursion limit"):
        Runner(graph, limits=Limits(nesting=256)).run([np.array(True)])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("computed_from_a_constant", [False, True])
def test_dynamic_operands_are_checked_when_known(engine, computed_from_a_constant):
    """Only int8 may have a zero point."""

    def run(zero_point):
        def build(b, x, given):
            operand = b.identity(b.const(zero_point)) if computed_from_a_constant else given
            return b.negate(x, input_zp=operand)

        return Runner(graph_of(build, i32(5), zero_point), engine=engine).run([i32(5), zero_point])

    assert run(i32(0))[0].item() == -5
    with pytest.raises(
        InvalidGraphError, match=r"operator \d NEGATE \(from the test\): .*input1_zp"
    ):
        run(i32(1))


def custom_graph():
    options = {"domain_name": "lab", "implementation_attrs": b"\x03"}
    return graph_of(
        lambda b, x: b.custom("scale", [x], [(DType.INT32, (2,))], **options), i32(0, 0)
    )


@pytest.mark.parametrize("key", ["scale", ("lab", "scale")])
def test_custom_calls_the_registered_function_on_copies(key):
    def scale(inputs, attributes):
        inputs[0] *= attributes[0]
        return inputs

    x = i32(1, 2)
    assert Runner(custom_graph(), custom={key: scale}).run([x])[0].tolist() == [3, 6]
    assert x.tolist() == [1, 2]


def test_custom_needs_a_function_with_the_declared_results():
    with pytest.raises(UnsupportedError, match=r"custom=\{\('lab', 'scale'\)"):
        Runner(custom_graph(), custom={("other", "scale"): print})
    runner = Runner(custom_graph(), custom={"scale": lambda inputs, _: [inputs[0] / 2]})
    with pytest.raises(InputError, match=r"returned \(float64\[2\]\).*declares \(int32\[2\]\)"):
        runner.run([i32(1, 2)])


@pytest.mark.parametrize("engine", ENGINES)
def test_a_run_leaves_no_tensor_for_the_garbage_collector(engine):
    x = np.ones((1, 4, 4), np.float32)
    runner = Runner(graph_of(lambda b, x: b.matmul(x, x), x), engine=engine)
    gc.disable()
    try:
        runner.run([x])
        given = weakref.ref(x)
        del x
        assert given() is None
    finally:
        gc.enable()
