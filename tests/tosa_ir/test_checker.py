from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from testkit.tosa_graphs import make_case, recipe_names, small_network
from tosa_lower.errors import InputError, InvalidGraphError, LimitError, UnsupportedError
from tosa_lower.tosa_ir import (
    Builder,
    DType,
    Limits,
    Op,
    Operator,
    ResizeMode,
    Value,
    check,
    check_operator,
    resolve_shapes,
)

INT8, INT32, FP32 = DType.INT8, DType.INT32, DType.FP32


def test_every_broken_rule_is_reported_with_its_values():
    graph = small_network()
    graph.main.operators[4].attributes["stride"] = (0, 1)
    graph.main.operators[9].attributes.update(scale32=False)
    report = check(graph)
    assert [(v.operator, v.op, v.kind) for v in report.violations] == [
        (4, Op.CONV2D, "invalid"),
        *[(9, Op.RESCALE, "invalid")] * 2,
    ]
    assert str(report.violations[0]) == (
        'operator 4 CONV2D (from operator 0 CONV_2D "stem"): '
        "stride must be at least 1 (stride=[0, 1])"
    )
    with pytest.raises(InvalidGraphError, match="DOUBLE_ROUND needs scale32"):
        report.raise_if_invalid()


def test_each_invalid_conformance_graph_is_refused():
    names = recipe_names("invalid/")
    assert len(names) > 200
    assert [name for name in names if not check(make_case(name).graph).violations] == []


@pytest.mark.parametrize(
    ("name", "needs"),
    [
        ("add/add_int32_pairs", "PRO-INT"),
        ("cast/cast_int8_to_fp32_edges", "PRO-FP"),
        ("cast/cast_bf16_to_fp8e4m3_rank0", "PRO-FP EXT-BF16 EXT-FP8E4M3"),
        ("table/table_int16_to_int32_dynamic", "PRO-INT EXT-INT16 EXT-DYNAMIC"),
        ("conv2d/conv2d_int8_by_int4_to_int32_deep", "PRO-INT EXT-INT4"),
        ("rescale/rescale_int8_inexact_scale16_0", "PRO-INT EXT-INEXACTROUND"),
        ("variable/variable_fp16_once", "PRO-FP EXT-VARIABLE"),
        ("while_loop/while_loop_nested", "PRO-INT EXT-CONTROLFLOW"),
        ("rfft2d/rfft2d_fp32_3x4x8", "PRO-FP EXT-FFT"),
    ],
)
def test_the_fewest_needs_are_reported(name, needs):
    report = check(make_case(f"operator/{name}").graph)
    assert " ".join(report.profiles + report.extensions) == needs


def test_what_only_the_target_lacks_is_unsupported():
    report = check(small_network(), "pro-int")
    assert [(v.kind, v.op) for v in report.violations] == [("target", Op.RESCALE)]
    with pytest.raises(UnsupportedError, match="needs EXT-DOUBLEROUND, which target pro-int lacks"):
        report.raise_if_invalid()


def test_a_target_can_ask_for_constant_weights():
    b = Builder()
    x, weights = b.input("x", INT8, (1, 2, 2, 1)), b.input("w", INT8, (1, 1, 1, 1))
    graph = b.graph(b.conv2d(x, weights, b.const([0])))
    assert not check(graph, "ethos-u85").violations
    assert "needs constant weights" in str(check(graph, "ethos-u55").violations[0])


def nested(depth):
    b = Builder()
    builders = [b] + [b.nested(f"level{level}") for level in range(depth)]
    for builder, inner in reversed(list(pairwise(builders))):
        builder.cond_if(builder.const(True), [], inner.block, inner.block)
    return b.graph()


def one(shape, call):
    b = Builder()
    return b.graph(call(b, b.input("x", INT8, shape)))


PAST_LEVEL = {
    "rank": lambda more: one((1,), lambda b, x: b.reshape(x, (1,) * (6 + more))),
    "bytes": lambda more: one((1,), lambda b, x: b.reshape(b.tile(x, (2**31 - 1 + more,)), (-1,))),
    "kernel": lambda more: one(
        (1, 8192 + more, 1, 1), lambda b, x: b.max_pool2d(x, kernel=x.shape[1:3])
    ),
    "stride": lambda more: one(
        (1,) * 4, lambda b, x: b.max_pool2d(x, kernel=(1, 1), stride=(8192 + more, 1))
    ),
    "scale": lambda more: one(
        (1, 2, 2, 1), lambda b, x: b.resize(x, scale=(256 + more, 1, 1, 1), mode=ResizeMode.NEAREST)
    ),
    "list": lambda more: one((1,), lambda b, x: b.concat([x] * (64 + more), 0)),
    "nesting": lambda more: nested(6 + more),
}


@pytest.mark.parametrize("limit", PAST_LEVEL)
def test_level_8k_ends_exactly_at_its_limits(limit):
    assert not check(PAST_LEVEL[limit](0)).violations
    violations = check(PAST_LEVEL[limit](1)).violations
    assert {violation.kind for violation in violations} == {"level"}
    assert limit in violations[0].rule
    assert not check(PAST_LEVEL[limit](1), "all+level=none").violations


def test_wiring_faults():
    graph = small_network()
    operators = graph.main.operators
    operators[9], operators[10] = operators[10], operators[9]
    operators.append(operators[0])
    graph.main.outputs.append(Value("lost", INT8, (1,)))
    assert [violation.rule for violation in check(graph).violations] == [
        "an operand is used before it is defined",
        "a tensor is defined twice",
        "an output is never defined",
    ]


def test_blocks_may_not_call_each_other_in_a_cycle():
    graph = nested(2)
    graph.blocks["level1"].operators += graph.main.operators
    assert [v.rule for v in check(graph).violations] == ["blocks call each other in a cycle"]


def test_a_variable_must_be_of_a_variable_type():
    b = Builder()
    state = Value("", INT32, (1,), np.zeros(1, np.int32), variable="count")
    assert "int8, fp16 or fp32" in check(b.graph(b.read(state))).violations[0].rule


def test_a_dynamic_operand_is_checked_once_its_data_is_known():
    b = Builder()
    b.negate(b.input("x", INT32, (3,)), input_zp=b.input("zp", INT32, (1,)))
    operator = b.block.operators[-1]
    assert check_operator(operator) == ([], ("PRO-INT",), ("EXT-DYNAMIC",))
    operator.inputs[1] = replace(operator.inputs[1], data=np.array([5], np.int32))
    assert check_operator(operator).violations[0].values == {"value": 5, "type": "int32"}


def test_missing_attributes_and_operands_are_violations():
    x = Value("x", FP32, (1,))
    assert (
        check_operator(Operator(Op.MAXIMUM, [x, x], [x])).violations[0].rule
        == "nan_mode must be set"
    )
    assert check_operator(Operator(Op.ADD, [x], [x])).violations[0].values["inputs"] == 1


def unsized(graph):
    for block in graph.blocks.values():
        for value in [*block.inputs, *(v for o in block.operators if o.inputs for v in o.outputs)]:
            value.shape = (-1, *value.shape[1:])
    return graph


def test_unknown_dimensions_follow_from_the_inputs():
    graph = unsized(small_network())
    graph.main.operators[-1].inputs[1].data = np.array([-1, 64])
    assert ["--shape" in violation.rule for violation in check(graph).violations] == [True]
    resolved = resolve_shapes(graph, {"x": (3, 6, 6, 32)})
    assert resolved.main.outputs[0].shape == (3, 64)
    assert not check(resolved).violations
    assert graph.main.outputs[0].shape == (-1, 64)


def test_unknown_dimensions_pass_through_control_flow():
    graph, inputs = make_case("operator/while_loop/while_loop_nested")
    resolved = resolve_shapes(unsized(graph), [x.shape for x in inputs])
    assert not check(resolved).violations


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({}, "give its full shape"),
        ({"x": (1, 6, 6, 3)}, "does not fit"),
        ({"z": (1,)}, "no input 'z'"),
    ],
)
def test_wrong_input_shapes(shapes, message):
    with pytest.raises(InputError, match=message):
        resolve_shapes(unsized(small_network()), shapes)


def test_limits_count_only_the_tensors_held_at_once():
    b = Builder()
    x = b.input("x", INT8, (1000,))
    for _ in range(50):
        x = b.bitwise_not(x)
    graph = b.graph(x)
    Limits(tensor_bytes=1000, memory_bytes=4000).enforce(graph)
    with pytest.raises(LimitError, match="--max-memory-bytes"):
        Limits(memory_bytes=2999).enforce(graph)
    with pytest.raises(LimitError, match=r'"x" int8\[1000\]: 1,000 is past the limit of 999'):
        Limits(tensor_bytes=999).enforce(graph)
    with pytest.raises(LimitError, match="nesting"):
        Limits(nesting=2).enforce(nested(3))
