"""How `optimize` runs the passes that it is given."""

import pytest

from tosa_lower import Target
from tosa_lower.passes import optimize, remove_dead_operators
from tosa_lower.tosa_ir import Builder, DType, Op
from tosa_lower.tosa_ir.edit import BlockEditor


def chain(*methods):
    b = Builder()
    value = b.input("x", DType.INT32, (3,))
    for method in methods:
        value = getattr(b, method)(value)
    return b.graph(b.clz(value))


def cancelling_one_pair(op):
    def run(block):
        with BlockEditor(block) as editor:
            for second in editor.nodes():
                first = editor.producer(second.inputs[0])
                if first and first.op is second.op is op:
                    return editor.forward(second, first.inputs[0])
        return False

    return run


@pytest.mark.parametrize("step", [1, -1])
def test_passes_run_until_none_opens_the_way_for_another(step):
    graph = chain(
        "bitwise_not", "identity", "bitwise_not", "bitwise_not", "identity", "bitwise_not"
    )
    passes = [*map(cancelling_one_pair, (Op.BITWISE_NOT, Op.IDENTITY)), remove_dead_operators]
    optimize(graph, passes[::step])
    assert [operator.op for operator in graph.main.operators] == [Op.CLZ]


def test_a_pass_that_gives_no_answer_runs_once():
    seen = []
    optimize(chain("identity", "identity"), [seen.append, cancelling_one_pair(Op.IDENTITY)])
    assert len(seen) == 1


def test_a_pass_that_asks_for_the_target_gets_it():
    seen = []
    optimize(chain(), [lambda block, target: seen.append(target)], "pro-int+int16")
    assert seen == [Target.parse("pro-int+int16")]
