"""Keras's unfused recurrent layers. No oracle runs Flex, so LiteRT runs a twin of builtins."""

import numpy as np
import pytest

import tosa_lower
from testkit.arm import run_on_arm
from testkit.differential import difference, oracle_stream, runner_stream
from testkit.keras_loops import BUILTIN_FORMS, UNITS, flex, loop, recurrent, scalar, varying
from testkit.tflite_builder import Model
from tosa_lower.errors import LimitError, UnsupportedError
from tosa_lower.tosa_ir import Op

MAY_GROW = b"\n\x1dresize_if_index_out_of_bounds\x12\x02(\x01"


def sequence(steps=5, batch=2, dtype="float32"):
    values = np.random.default_rng(1).normal(0, 1, (steps, batch, UNITS))
    return [[(values * (30 if dtype == "int8" else 1)).astype(dtype)]]


def operators(converted):
    return [op.op for block in converted.graph.blocks.values() for op in block.operators]


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("form", [*BUILTIN_FORMS, "flex"])
def test_each_form_of_list_agrees_with_litert(form, dtype):
    stream = sequence(dtype=dtype)
    twin = recurrent(form if form == "strided slices" else "slices", dtype=dtype)
    want = oracle_stream("litert", twin, stream)
    graph = tosa_lower.convert(recurrent(form, dtype=dtype), match="litert").to_bytes()
    assert not difference(runner_stream(graph, stream), want)
    assert not difference([run_on_arm(graph, stream[0])], want)


@pytest.mark.parametrize("state_batch", [None, 1])
def test_a_list_follows_another_batch_size(state_batch):
    stream = sequence(batch=3)
    model = recurrent("flex", batch=1, state_batch=state_batch)
    converted = tosa_lower.convert(model, shapes={"x": (5, 3, UNITS)})
    twin = recurrent("slices", batch=3, state_batch=state_batch and 3)
    assert not difference(runner_stream(converted, stream), oracle_stream("litert", twin, stream))
    assert Op.WHILE_LOOP in operators(converted)


@pytest.mark.parametrize("form", ["slices", "strided slices", "flex"])
def test_a_long_sequence_needs_no_more_operators(form):
    short, long = (len(operators(tosa_lower.convert(recurrent(form, n)))) for n in (100, 5000))
    assert short == long


def growing(limit):
    m = Model()
    x = m.input("float32", [1])

    def step(body, i, x):
        return [body.op("PAD", [x, body.constant([[0, 1]])], varying(body, x))]

    return m.output(*loop(m, [x], limit, step))


def test_unrolling_has_a_limit():
    with pytest.raises(LimitError, match="4,000 steps"):
        tosa_lower.convert(growing(10**9).to_bytes())


def test_a_growing_loop_of_unknown_length_is_refused():
    m = growing(3)
    m.raw.operators[0].inputs[0] = m.input("int32", ()).index
    with pytest.raises(UnsupportedError, match="number of steps is not known"):
        tosa_lower.convert(m.to_bytes())


def test_an_unknown_operator_in_a_loop_is_named_once():
    m = Model()
    x = m.input("float32", [2])
    m.output(*loop(m, [x], 50, lambda body, i, x: [body.custom("Mystery", [x], body.like(x))]))
    with pytest.raises(UnsupportedError) as refusal:
        tosa_lower.convert(m.to_bytes())
    assert str(refusal.value).count("Mystery") == 1


def run(m, *inputs):
    return tosa_lower.Runner(tosa_lower.convert(m.to_bytes())).run(list(inputs))


@pytest.mark.parametrize("writer", ["TensorListPushBack", "TensorListSetItem"])
def test_a_list_that_grows_is_as_pythons(writer):
    m = Model()
    x, unknown = m.input("int32", ()), m.constant(-1)

    def step(body, i, rows, x):
        item = scalar(body, "MUL", x, i)
        if writer == "TensorListPushBack":
            return flex(body, writer, [rows, item]), x
        return flex(body, writer, [rows, i, item], options=MAY_GROW), x

    rows, _ = loop(m, [flex(m, "EmptyTensorList", [unknown, unknown]), x], 4, step)
    m.output(flex(m, "TensorListStack", [rows, unknown], m.like(x, [4])))
    assert run(m, np.int32(7))[0].tolist() == [7 * i for i in range(4)]


def test_the_other_list_operators_are_as_numpys():
    m, x = Model(), np.arange(12, dtype=np.float32).reshape(3, 2, 2)
    given, element = m.input("float32", x.shape), m.constant([2, 2])

    def floats(*shape):
        return m.tensor("float32", shape)

    def stacked(rows, count):
        return flex(m, "TensorListStack", [rows, element], floats(count, 2, 2))

    rows = flex(m, "TensorListFromTensor", [given, element])
    rest, last = flex(m, "TensorListPopBack", [rows, element], [m.like(rows), floats(2, 2)])
    places = m.constant([3, 0, 1])
    spread = flex(m, "TensorListScatterV2", [given, places, element, m.constant(5)])
    blank = flex(m, "TensorListReserve", [element, m.constant(4)])
    into = flex(m, "TensorListScatterIntoExistingList", [blank, given, places])
    joined = flex(m, "TensorListConcatV2", [rows], [floats(6, 2), m.tensor("int64", [3])])
    scattered = np.zeros((5, 2, 2))
    scattered[[3, 0, 1]] = x
    pairs = [
        (stacked(rest, 2), x[:2]),
        (last, x[2]),
        (flex(m, "TensorListLength", [rest], m.tensor("int32", ())), 2),
        (flex(m, "TensorListElementShape", [rows], m.tensor("int32", [2])), [2, 2]),
        (flex(m, "TensorListGather", [rows, m.constant([2, 0])], floats(2, 2, 2)), x[[2, 0]]),
        (stacked(flex(m, "TensorListResize", [rows, m.constant(4)]), 4), [*x, 0 * x[0]]),
        (stacked(spread, 5), scattered),
        (stacked(into, 4), scattered[:4]),
        (stacked(blank, 4), np.zeros((4, 2, 2))),
        (joined[0], x.reshape(6, 2)),
        (joined[1], [2, 2, 2]),
    ]
    m.output(*(tensor for tensor, _ in pairs))
    for got, (_, expected) in zip(run(m, x), pairs, strict=True):
        assert np.array_equal(got, expected)


def test_a_plugin_takes_a_flex_operator_without_override():
    plugin, m = tosa_lower.Plugin("lengths"), Model()
    plugin.imports("FlexTensorListLength")(lambda op: op.constant(op.input(0).shape[0]))
    m.output(flex(m, "TensorListLength", [m.input("float32", [6])], m.tensor("int32", ())))
    converted = tosa_lower.convert(m.to_bytes(), plugins=[plugin])
    assert runner_stream(converted, [[np.zeros(6, np.float32)]])[0][0] == 6
