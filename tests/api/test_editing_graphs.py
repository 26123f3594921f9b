"""The public way to walk and edit a graph. Edited graphs run on Arm's reference model."""

import json
import re

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.tosa_graphs import small_network
from testkit.verifying import running_sum
from tosa_lower import Runner, convert, passes, serializer
from tosa_lower.armnn_graph import layers
from tosa_lower.cli import main
from tosa_lower.errors import InputError, InvalidGraphError, MappingError
from tosa_lower.tosa_ir import BlockEditor, Builder, DType, Op, check
from tosa_lower.transforms import pattern

MODEL = "examples/digits_int8.tflite"


def first(graph, op):
    return next(operator for operator in graph.main.operators if operator.op is op)


def random_input(graph):
    return [np.random.default_rng(0).integers(-128, 128, graph.main.inputs[0].shape, np.int8)]


def test_operands_by_name():
    convolution = first(small_network(), Op.CONV2D)
    assert convolution.operand("input_zp").data.tolist() == [-3]
    with pytest.raises(InputError, match="it has input, weight, bias, input_zp, weight_zp"):
        convolution.operand("weights")


def test_chains():
    b = Builder()
    x = b.input("x", DType.INT8, (4,))
    plain = b.bitwise_not(b.clamp(x, 0, 9))
    longer = b.reverse(b.bitwise_not(b.clamp(x, 1, 9)), 0)
    shared = b.clamp(x, 2, 9)
    editor = BlockEditor(b.graph(plain, longer, shared, b.bitwise_not(shared)).main)
    found = editor.chains(Op.CLAMP, {Op.ABS, Op.BITWISE_NOT}, optional=[Op.TABLE, Op.REVERSE])
    assert [chain[-1].outputs[0] for chain in found] == [plain, longer]


def test_a_chain_may_be_given_by_names():
    editor = BlockEditor(small_network().main)
    (chain,) = editor.chains("conv2d", ["rescale", "add"])
    assert [operator.op for operator in chain] == [Op.CONV2D, Op.RESCALE]
    with pytest.raises(InputError, match='did you mean "conv2d"'):
        next(editor.chains(["conv_2d"]))


def test_a_misused_editor_says_how_it_is_used():
    graph = small_network()
    with pytest.raises(InputError, match=r"such as `graph\.main`"):
        BlockEditor(graph)
    editor, clamp = BlockEditor(graph.main), first(graph, Op.CLAMP)
    for question in (editor.users, editor.only_user, editor.is_used):
        with pytest.raises(InputError, match="give one of its `outputs`"):
            question(clamp)
    with pytest.raises(InputError, match="inside `with BlockEditor"), editor.building() as tosa:
        tosa.identity(clamp.outputs[0])
    with editor:
        editor.replace(clamp.outputs[0], clamp.inputs[0])
    with pytest.raises(InputError, match="inside `with BlockEditor"):
        editor.erase(clamp)


def test_an_array_as_an_attribute_is_a_violation():
    graph = small_network()
    first(graph, Op.CONV2D).attributes["stride"] = np.array([1, 1])
    assert "stride must be a tuple, not an array" in str(check(graph).violations[0])


def test_chains_do_not_overlap():
    b = Builder()
    y = b.input("x", DType.INT8, (4,))
    for _ in range(5):
        y = b.bitwise_not(y)
    assert len(list(BlockEditor(b.graph(y).main).chains(Op.BITWISE_NOT, Op.BITWISE_NOT))) == 2


def test_an_output_that_is_replaced_keeps_its_name_and_meaning():
    converted = convert(MODEL)
    block, x = converted.graph.main, random_input(converted.graph)
    (expected,), (old,) = run_on_arm(converted.to_bytes(), x), block.outputs
    with BlockEditor(block) as editor:
        with editor.building() as tosa:
            new = tosa.bitwise_not(old)
        with pytest.raises(InvalidGraphError, match="cannot be replaced"):
            editor.replace(old, block.inputs[0])
        editor.replace(old, new)
    np.testing.assert_array_equal(run_on_arm(converted.to_bytes(), x)[0], ~expected)
    assert serializer.from_bytes(converted.to_bytes()).main.outputs[0].name == new.name == old.name


@pytest.mark.parametrize(
    ("op", "name", "value", "message"),
    [
        (Op.CONV2D, "strides", (1, 1), "no attribute 'strides'; it has pad, stride"),
        (Op.CONV2D, "stride", (1.5, 1), "tuple of integers"),
        (Op.CONV2D, "stride", "11", "tuple of integers"),
        (Op.RESCALE, "rounding_mode", "SINGLE_ROUND", "must be a RoundingMode"),
        (Op.RESCALE, "scale32", "no", "True or False"),
        (Op.CLAMP, "max_val", 219, "int8"),
        (Op.CLAMP, "max_val", 1.5, "int8"),
    ],
)
def test_a_wrong_attribute_is_neither_passed_nor_written(op, name, value, message):
    graph = small_network()
    first(graph, op).attributes[name] = value
    assert message in str(check(graph).violations[0])
    with pytest.raises(InvalidGraphError, match=message):
        serializer.to_bytes(graph)


@pytest.mark.parametrize("data", [np.uint8([219]), np.float32([0.5]), np.int8([[1]]), [1]])
def test_data_that_would_change_is_not_written(data):
    graph = small_network()
    first(graph, Op.CONV2D).operand("input_zp").data = data
    assert check(graph).violations
    with pytest.raises(InvalidGraphError, match="cannot be written"):
        serializer.to_bytes(graph)


@pytest.mark.parametrize(("dtype", "value"), [(DType.INT4, 9), (DType.INT48, 1 << 47)])
def test_a_value_past_a_packed_type_is_not_written(dtype, value):
    b = Builder()
    graph = b.graph(b.const([1], dtype))
    graph.main.outputs[0].data = np.array([value], dtype.numpy)
    assert check(graph).violations
    with pytest.raises(InvalidGraphError, match="cannot hold"):
        serializer.to_bytes(graph)


def test_a_converted_graph_is_checked_again_when_it_is_saved(tmp_path):
    converted, path = convert(MODEL), tmp_path / "g.tosa"
    assert passes.optimize(converted) is converted.graph
    serializer.write(converted, path)
    saved = path.read_bytes()
    first(converted.graph, Op.CONV2D).attributes["stride"] = (0, 1)
    assert check(converted).violations
    for write in (converted.save, lambda path: serializer.write(converted, path)):
        with pytest.raises(InvalidGraphError, match="stride"):
            write(path)
    assert path.read_bytes() == saved


def test_own_transforms_and_passes_run_in_convert():
    @pattern(layers.Softmax)
    def sharpen(editor, layer, settings):
        if layer.descriptor.beta == 1:
            editor.rewrite(layer, layers.Softmax(beta=2), *layer.inputs)

    def mark(block, target):
        for operator in block.operators:
            operator.location = target.name

    graph = convert(MODEL, target="pro-int", transforms=[sharpen], passes=[mark]).graph
    assert {operator.location for operator in graph.main.operators} == {"pro-int"}
    x = random_input(graph)
    assert Runner(graph).run(x)[0].max() > Runner(convert(MODEL)).run(x)[0].max()


def test_a_pass_that_breaks_the_graph_or_never_ends_is_stopped():
    def endless(block):
        return True

    def restless(editor, settings):
        editor.changed = True

    with pytest.raises(InvalidGraphError, match="before it is defined"):
        convert(MODEL, passes=[lambda block: block.operators.reverse()])
    with pytest.raises(MappingError, match="endless still changes"):
        convert(MODEL, passes=[endless])
    with pytest.raises(MappingError, match="restless still changes"):
        convert(MODEL, transforms=[restless])


@pytest.mark.parametrize("engine", ["numpy", "compiled"])
def test_every_tensor_has_the_name_that_is_printed(engine):
    graph = convert(MODEL).graph
    tensors = Runner(graph, engine=engine).run_tensors(random_input(graph))
    printed = re.findall(r"%(\S+): \w+\[[\d, ]*\] = (?!CONST)(\w+)", str(graph))
    assert {name for name, _ in printed} == tensors.keys() - {graph.main.inputs[0].name}
    assert {tensors[name].dtype.name for name, op in printed if op == "CONV2D"} == {"int32"}


def inspected(graph, tmp_path, capsys, *flags):
    serializer.write(graph, tmp_path / "g.tosa")
    assert main(["inspect", str(tmp_path / "g.tosa"), *flags]) == 0
    return capsys.readouterr().out


def test_operators_as_json(tmp_path, capsys):
    graph = small_network()
    entry = json.loads(inspected(graph, tmp_path, capsys, "--json", "--operators"))["operators"][4]
    assert (entry["type"], entry["attributes"]["stride"]) == ("CONV2D", [1, 1])
    assert {x["operand"]: x.get("values") for x in entry["inputs"]}["input_zp"] == [-3]


def test_a_drawing_has_a_box_for_each_layer(tmp_path, capsys):
    graph = convert(running_sum()).graph
    graph.main.inputs[0].name = '"] x -> y [\\N&lt;'
    dot = inspected(graph, tmp_path, capsys, "--dot")
    assert dot.count("subgraph cluster") == len({x.location for x in graph.main.operators})
    assert r'label="\"] x -> y [\\N&amp;lt;"' in dot
