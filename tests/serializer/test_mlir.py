"""MLIR text. The oracle is Arm's tosa-translate, which must read it back as the same graph."""

import numpy as np
import pytest

from testkit.mlir import round_trip_fault, through_tosa_translate
from testkit.tosa_graphs import make_case, recipe_names, small_network
from testkit.verifying import running_sum
from tosa_lower import Runner, convert, serializer
from tosa_lower.cli import main
from tosa_lower.errors import InvalidGraphError, LimitError
from tosa_lower.tosa_ir import Block, Builder, DType, Graph, Op, Operator, Value
from tosa_lower.tosa_ir.table import OPERATORS

FIRST_OF_EACH = {name.split("/")[1]: name for name in reversed(recipe_names("operator/"))}


@pytest.mark.parametrize("generic", [False, True])
def test_every_operator_with_a_syntax_of_its_own_comes_back(generic):
    """tools/check_mlir.py tries the whole suite."""
    ops = [op for op, row in OPERATORS.items() if row.attributes or op in (Op.RESHAPE, Op.MUL)]
    names = [FIRST_OF_EACH[op.name.lower()] for op in ops if op is not Op.CUSTOM]
    faults = {name: round_trip_fault(make_case(name), generic) for name in names}
    assert {name: fault for name, fault in faults.items() if fault} == {}


@pytest.mark.parametrize("count", [6, 100])
@pytest.mark.parametrize("dtype", [dtype for dtype in DType if dtype is not DType.SHAPE])
def test_constants_keep_every_bit(dtype, count):
    if dtype.is_float:
        data = np.resize([np.nan, -0.0, 2.0**-9, -np.inf, 1 / 3, 100], count).astype(dtype.numpy)
    else:
        data = np.resize([*((0, 1) if dtype is DType.BOOL else dtype.limits), 1], count)
    b = Builder()
    graph = b.graph(b.identity(b.const(data.reshape(2, -1), dtype)))
    (back,) = Runner(through_tosa_translate(serializer.to_mlir(graph))).run()
    assert back.tobytes() == Runner(graph).run()[0].tobytes()


@pytest.mark.parametrize("generic", [False, True])
def test_state_lasts_from_run_to_run(generic):
    converted, x = convert(running_sum()), [np.float32([[1, 2, 3, 4]])]
    back = Runner(through_tosa_translate(serializer.to_mlir(converted, generic=generic)))
    original = Runner(converted)
    for _ in range(3):
        np.testing.assert_array_equal(back.run(x), original.run(x))


def test_names_and_locations_stay_text():
    name = 'a"} \\22 \n// é'
    graph = small_network(location=name)
    graph.main.inputs[0].name = name
    text = serializer.to_mlir(graph)
    assert text.isascii()
    assert text.count('loc("a\\22} \\5C22 \\0A// \\C3\\A9")') == len(graph.main.operators)
    assert len(through_tosa_translate(text).main.inputs) == 1


def test_an_invalid_graph_has_no_mlir():
    graph = small_network()
    graph.main.operators[4].attributes["stride"] = (0, 1)
    with pytest.raises(InvalidGraphError, match="stride"):
        serializer.to_mlir(graph)


def test_the_command_writes_mlir_from_a_model_or_a_graph(tmp_path):
    model, graph = "examples/digits_int8.tflite", str(tmp_path / "g.tosa")
    assert main(["convert", model, "-o", graph]) == 0
    assert main(["convert", model, "-o", str(tmp_path / "a.mlir")]) == 0
    assert main(["convert", graph, "-o", str(tmp_path / "b.mlir")]) == 0
    assert main(["convert", graph, "-o", str(tmp_path), "--format", "mlir-generic"]) == 0
    assert (tmp_path / "a.mlir").read_text() == (tmp_path / "b.mlir").read_text()
    assert (tmp_path / "a.mlir").read_text() == serializer.to_mlir(convert(model))
    assert (tmp_path / "g.mlir").read_text().startswith('"builtin.module"')
    assert main(["convert", graph, "-o", str(tmp_path / "c.mlir"), "--match", "litert"]) == 2


@pytest.mark.parametrize("generic", [False, True])
def test_an_input_that_is_a_variable_is_written_to_it(generic):
    b = Builder()
    variable = b.variable("v", np.int8([1, 2]))
    graph = b.graph(b.bitwise_not(b.read(variable)))
    graph.main.inputs.append(variable)
    back = through_tosa_translate(serializer.to_mlir(graph, generic=generic))
    assert [Runner(x).run([np.int8([5, 6])])[0].tolist() for x in (graph, back)] == [[-6, -7]] * 2


def test_shared_blocks_that_would_be_copied_without_end_are_refused():
    names, blocks = ["main", *map(str, range(40))], {}
    for name, called in zip(names, [*names[1:], None], strict=True):
        x, y = Value("", DType.BOOL, ()), Value("", DType.BOOL, ())
        branch = Operator(Op.COND_IF, [x, x], [y], {"then_graph": called, "else_graph": called})
        operator = branch if called else Operator(Op.LOGICAL_NOT, [x], [y])
        blocks[name] = Block(name, [x], [y], [operator])
    with pytest.raises(LimitError, match="copies of the block"):
        serializer.to_mlir(Graph(blocks))
