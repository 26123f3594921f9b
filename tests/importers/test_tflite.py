"""What the importer does beyond single operators."""

import numpy as np
import pytest

from testkit.tflite_builder import Model, pack
from tosa_lower import Runner, convert
from tosa_lower.errors import (
    InputError,
    InvalidNetworkError,
    LimitError,
    ModelFileError,
    UnsupportedError,
)
from tosa_lower.importers.tflite import describe, import_model
from tosa_lower.verifier.oracles import Oracle

X = np.float32([[1, -2, 3]])


def run(model, *inputs, **options):
    return [y.tolist() for y in Runner(convert(model.to_bytes(), **options)).run(inputs)]


def chain(*operators, m=None):
    m = m or Model()
    x = m.input("float32", (1, 3), name="x", signature=(-1, 3))
    for operator in operators:
        add = m.op if operator.isupper() else m.custom
        x = add(operator, [x], m.like(x, name=operator.lower()))
    return m.output(x)


def adding(values, **keywords):
    m = Model()
    x = m.input("float32", (1, 3))
    return m.output(m.op("ADD", [x, m.constant(values, **keywords)], m.like(x)))


def test_weights_are_views_of_the_file():
    data = adding(X).to_bytes()
    (constant,) = [
        t.data for layer in import_model(data).layers for t in layer.outputs if t.data is not None
    ]
    assert np.shares_memory(constant, np.frombuffer(data, np.uint8))


@pytest.mark.parametrize("unset", ["deprecatedBuiltinCode", "builtinCode"])
def test_an_operator_that_sets_only_one_of_its_two_codes(unset):
    m = Model()
    x = m.input("float32", (1, 3))
    tree = m.output(m.op("MUL", [x, x], m.like(x))).to_object()
    setattr(tree.operatorCodes[0], unset, 0)  # which is also the code of ADD
    (expected,) = Oracle("litert", pack(tree)).run([X])
    assert Runner(convert(pack(tree))).run([X])[0].tolist() == expected.tolist() == [[1, 4, 9]]


def test_a_buffer_behind_the_flatbuffer():
    model = adding(X, outside=True)
    assert run(model, X) == [(2 * X).tolist()]
    with pytest.raises(ModelFileError, match="truncated"):
        convert(model.to_bytes()[:-1])


def test_a_new_shape_flows_through_shape_arithmetic():
    m = Model()
    x = m.input("float32", (1, 2, 3), name="x", signature=(-1, 2, 3))
    shape, one = m.op("SHAPE", [x], m.tensor("int32", (3,))), m.constant([1])
    batch = m.tensor("int32", ())
    m.op("STRIDED_SLICE", [shape, m.constant([0]), one, one], batch, shrink_axis_mask=1)
    twice = m.op("MUL", [batch, m.constant(2)], m.tensor("int32", ()))
    rows = m.op("PACK", [twice, m.constant(3)], m.tensor("int32", (2,)), values_count=2)
    ones = m.op("FILL", [rows, m.constant(1.0)], m.tensor("float32", (2, 3)))
    m.output(m.op("ADD", [m.op("RESHAPE", [x, rows], m.like(ones)), ones], m.like(ones)))
    values = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
    for name in ("x", ""):
        assert run(m, values, shapes={name: (4, 2, 3)}) == [(values.reshape(8, 3) + 1).tolist()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"y": (1, 3)}}, 'the inputs are "x"'),
        ({"shapes": {"x": (3,)}}, "needs 2 positive dimensions"),
        ({"shapes": {"x": (0, 3)}}, "needs 2 positive dimensions"),
        ({"outputs": ["nag"]}, 'did you mean "neg"'),
        ({"signature": "serve"}, 'no signature "serve"'),
        ({"match": "xnnpack"}, "match must be 'micro' or 'litert'"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(InputError, match=message):
        convert(chain("NEG").to_bytes(), **options)


def test_signatures():
    m = chain("NEG").signature("negate")
    other = chain("ABS", m=m.subgraph())
    other.signature("size", inputs={"value": other.inputs[0]})
    assert run(m, X) == [(-X).tolist()]
    assert "--signature" in convert(m.to_bytes()).notes[0]
    assert run(m, X[:, :2], signature="size", shapes={"value": (1, 2)}) == [[[1, 2]]]


def test_a_signatures_input_and_output_may_share_a_name():
    m = chain("NEG", "RELU")
    m.signature("step", inputs={"state": m.inputs[0]}, outputs={"state": m.outputs[0]})
    ends = {"inputs": ["state"], "outputs": ["state"]}
    assert run(m, X) == run(m, X, **ends) == [[[0, 2, 0]]]
    assert run(m, X[:, :2], shapes={"state": (1, 2)}) == [[[0, 2]]]


def test_cutting():
    m = chain("Head", "NEG", "RELU", "Tail")
    assert run(m, X, inputs=["head"], outputs=["relu,neg"]) == [[[0, 2, 0]], [[-1, 2, -3]]]


def test_inputs_and_outputs_keep_their_order_and_names():
    m = Model()
    unused, x = m.input("float32", (1,), name="unused"), m.input("float32", (1, 3), name="x")
    first = m.op("NEG", [x], m.like(x, name="same"))
    second = m.op("RELU", [first], m.like(x, name="same"))
    m.output(second, first, x, second, m.constant([7], name="seven"))
    runner = Runner(convert(m.to_bytes()))
    assert [value.name for value in runner.inputs] == [unused.name, x.name]
    names = [value.name for value in runner.outputs]
    assert names == ["same", "same_2", "x:output", "same:output", "seven"]
    results = [y.tolist() for y in runner.run([np.float32([0]), X])]
    assert results == [[[0, 2, 0]], (-X).tolist(), X.tolist(), [[0, 2, 0]], [7]]


def test_unsupported_operators_are_listed_together():
    with pytest.raises(UnsupportedError) as caught:
        convert(chain("NEG", "Mine", "RELU", "UNIQUE", "FlexErf").to_bytes())
    heading, *lines = str(caught.value).split("\n  ")
    assert heading == "3 operators cannot be converted:"
    assert [line.split(":")[0] for line in lines] == [
        'operator 1 Mine "mine"',
        'operator 3 UNIQUE "unique"',
        'operator 4 FlexErf "flexerf"',
    ]
    assert caught.value.outputs == ["neg"]


def test_a_model_compiled_for_an_npu_is_named_as_such():
    data = chain("ethos-u").to_bytes()
    with pytest.raises(UnsupportedError, match="already compiled for an Ethos-U NPU"):
        convert(data)
    assert describe(data)["unmapped_operators"] == ["ethos-u"]


@pytest.mark.parametrize("scale", [0.0, -0.5, np.nan, np.inf])
@pytest.mark.parametrize("operator", ["RELU", "QUANTIZE", "LOGISTIC"])
@pytest.mark.parametrize("side", ["x", "y"])
def test_a_bad_scale_where_one_is_needed(side, operator, scale):
    m, scales = Model(), {"x": 0.1, "y": 2**-8, side: scale}
    x = m.input("int8", (4,), scales["x"], name="x")
    m.output(m.op(operator, [x], m.tensor("int8", (4,), scales["y"], name="y")))
    message = f'operator 0 {operator} "y": tensor "{side}": a scale must be positive and finite'
    with pytest.raises(InvalidNetworkError, match=message):
        convert(m.to_bytes())


def test_a_bad_scale_that_nothing_needs():
    m = Model()
    x = m.input("int8", (1, 2), 0.0)
    m.output(m.op("RESHAPE", [x, m.constant([2])], m.like(x, (2,))))
    assert run(m, np.int8([[1, 2]])) == [[1, 2]]


def test_quirks_of_old_quantizers():
    """A channel of zeros with the scale 0, and a bias whose axis is that of its weights."""
    m, x = Model(), np.int8([[[[10, 20]]]])
    weights = m.constant([[[[0, 2]]]], "int8", [0.0, 0.5], axis=3)
    bias = m.constant([0, 4], "int32", [0.0, 0.5], axis=3)
    operands, window = [m.input("int8", x.shape, 1), weights, bias], {"stride_h": 1, "stride_w": 1}
    m.output(m.op("DEPTHWISE_CONV_2D", operands, m.tensor("int8", x.shape, 1, 3), **window))
    assert run(m, x) == [[[[[3, 25]]]]]


def damaged(change):
    tree = adding(X).to_object()
    change(tree.subgraphs[0], tree.subgraphs[0].operators[0])
    return pack(tree)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda g, op: op.inputs.append(99), ModelFileError, "operator 0 names tensor 99"),
        (lambda g, op: op.inputs.__setitem__(0, 2), ModelFileError, "form a cycle"),
        (lambda g, op: op.inputs.pop(), InvalidNetworkError, "input 1 is missing"),
        (lambda g, op: setattr(op, "opcodeIndex", 5), ModelFileError, "operator code 5"),
        (lambda g, op: setattr(g.tensors[1], "buffer", 9), ModelFileError, "missing buffer 9"),
        (lambda g, op: g.tensors[1].shape.append(2), ModelFileError, "needs 24 bytes, but .* 12"),
        (lambda g, op: g.tensors[0].shape.append(2), InvalidNetworkError, "do not broadcast"),
        (lambda g, op: g.tensors[0].shape.extend([2**20] * 2), LimitError, "limit of 2 GiB"),
        (lambda g, op: g.outputs.clear(), InvalidNetworkError, "no output"),
    ],
)
def test_damage_is_named(change, error, message):
    with pytest.raises(error, match=message):
        convert(damaged(change))


def test_a_subgraph_that_calls_itself():
    m = Model()
    x = m.input("float32", (1,))
    m.output(m.op("STABLEHLO_COMPOSITE", [x], m.like(x), name="f", decomposition_subgraph_index=0))
    with pytest.raises(ModelFileError, match="subgraph 0 calls itself"):
        convert(m.to_bytes())


def test_a_variable_that_a_loop_changes():
    m = Model()
    setup, test, body = m.subgraph(), m.subgraph(), m.subgraph()
    setup.op("ASSIGN_VARIABLE", [setup.handle("v"), setup.constant([1.0])], [])
    left = test.input("int32", ())
    test.output(test.op("GREATER", [left, test.constant(0)], test.tensor("bool", ())))
    left, handle = body.input("int32", ()), body.handle("v")
    value = body.op("READ_VARIABLE", [handle], body.tensor("float32", (1,)))
    body.op("ASSIGN_VARIABLE", [handle, body.op("ADD", [value, value], body.like(value))], [])
    body.output(body.op("SUB", [left, body.constant(1)], body.like(left)))
    m.op("CALL_ONCE", [], [], init_subgraph_index=setup)
    count = m.input("int32", ())
    m.op("WHILE", [count], m.like(count), cond_subgraph_index=test, body_subgraph_index=body)
    m.output(m.op("READ_VARIABLE", [m.handle("v")], m.tensor("float32", (1,))))
    runner, oracle = Runner(convert(m.to_bytes())), Oracle("litert", m.to_bytes())
    for doublings, expected in ((3, 8), (0, 8), (2, 32)):
        inputs = [np.array(doublings, np.int32)]
        assert runner.run(inputs)[0] == oracle.run(inputs)[0] == expected


def test_a_long_chain_needs_no_recursion():
    assert run(chain(*["NEG"] * 3001), X) == [(-X).tolist()]


def test_a_small_file_cannot_ask_for_huge_constants():
    m = Model()
    sparse = m.sparse_constant(np.float32([[0, 1]]))
    sparse.raw.shape = [1, 2**28 + 2**20]
    m.output(m.op("DENSIFY", [sparse], m.like(sparse)))
    with pytest.raises(LimitError, match="constants would pass the limit"):
        convert(m.to_bytes())


@pytest.mark.parametrize("signature", [None, (-1, 1)])
def test_a_shape_that_is_an_input(signature):
    m = Model()
    operands = [m.input("float32", (1, 3)), m.input("int32", (2,))]
    m.output(m.op("RESHAPE", operands, m.tensor("float32", (3, 1), signature=signature)))
    if signature:
        with pytest.raises(UnsupportedError, match="shape is computed at run time"):
            convert(m.to_bytes())
    else:
        assert run(m, X, np.int32([3, 1])) == [X.T.tolist()]
        assert "keeps its declared shape" in convert(m.to_bytes()).notes[0]
