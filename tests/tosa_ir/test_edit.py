"""The editor of TOSA blocks. Edited graphs run on Arm's reference model, against NumPy."""

import numpy as np
import pytest

from testkit.arm import run_on_arm
from tosa_lower import serializer
from tosa_lower.tosa_ir import Builder, DType, Op, check
from tosa_lower.tosa_ir.edit import BlockEditor

X = np.int32([-2, 1, 5])


def results(graph, *inputs):
    assert not check(graph).violations
    return [y.tolist() for y in run_on_arm(serializer.to_bytes(graph), list(inputs))]


@pytest.fixture
def diamond():
    """y = ~x + abs(~x), and its values."""
    b = Builder()
    x = b.input("x", DType.INT32, (3,))
    inverted = b.bitwise_not(x)
    size = b.abs(inverted)
    y = b.add(inverted, size)
    return b.graph(y), x, inverted, size, y


def test_operators_are_built_in_place_with_the_location_of_their_successor(diamond):
    graph, x, _, size, _ = diamond
    with BlockEditor(graph.main) as editor:
        old = editor.producer(size)
        old.location = 'layer 1 "size"'
        with editor.building(old) as b:
            tripled = b.add(b.add(x, x), x)
        assert editor.forward(old, tripled)
    assert [op.location for op in graph.main.operators[1:3]] == [old.location] * 2
    assert results(graph, X) == [(~X + 3 * X).tolist()]


@pytest.mark.parametrize("seed", range(5))
def test_random_edits_keep_the_order_and_the_indexes_right(diamond, seed):
    """After each edit, the editor's answers equal those of a plain search."""
    graph, x, *_ = diamond
    rng = np.random.default_rng(seed)
    with BlockEditor(graph.main) as editor:
        for _ in range(60):
            operators = editor.nodes()
            position = rng.integers(len(operators))
            chosen, earlier = (
                operators[position],
                [x, *(o.outputs[0] for o in operators[:position])],
            )
            with editor.building(chosen) as b:
                new = b.bitwise_xor(chosen.inputs[0], earlier[rng.integers(len(earlier))])
            if rng.random() < 0.7:
                editor.set_inputs(chosen, [new, *chosen.inputs[1:]])
            else:
                editor.replace(chosen.outputs[0], new)
                editor.erase_unused(chosen)
            operators, known = editor.nodes(), {x}
            for operator in operators:
                (value,) = operator.outputs
                assert known.issuperset(operator.inputs)
                assert editor.producer(value) is operator
                assert set(editor.users(value)) == {op for op in operators if value in op.inputs}
                assert editor.is_used(value)
                known.add(value)
    assert graph.main.operators == operators
    assert not check(graph).violations


def test_an_output_is_not_forwarded_to_an_input(diamond):
    graph, x, *_, y = diamond
    with BlockEditor(graph.main) as editor:
        assert not editor.forward(editor.producer(y), x)
    assert not editor.changed
    assert graph.main.outputs == [y]


def test_a_part_gains_the_inputs_that_it_needs_and_leaves_the_whole_alone(diamond):
    graph, x, _, size, y = diamond
    before = serializer.to_bytes(graph)
    part, copies = BlockEditor(graph.main).extract([size], [y], graph.blocks)
    assert part.main.inputs == [copies[size], copies[x]]
    assert results(part, 10 * X, X) == [(~X + 10 * X).tolist()]
    assert serializer.to_bytes(graph) == before


def test_a_variable_keeps_its_writer():
    b = Builder()
    x = b.input("x", DType.INT8, (3,))
    variable = b.variable("last", np.zeros(3, np.int8))
    last = b.read(variable)
    b.write(variable, b.bitwise_not(x))
    graph = b.graph(last)
    count = len(graph.main.operators)
    with BlockEditor(graph.main) as editor:
        editor.erase_unused(*editor.nodes())
        part = editor.extract([], [last], graph.blocks).graph
    assert len(graph.main.operators) == count
    assert Op.BITWISE_NOT in [operator.op for operator in part.main.operators]
