"""Small models for the tests of `verify`, and ways to damage their graphs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from testkit.tflite_builder import Model
from tosa_lower import convert, serializer
from tosa_lower.tosa_ir import Builder, DType, Graph, Op, Operator

DIGITS = Path(__file__).parents[3] / "examples" / "digits_int8.tflite"
#: The operators of DIGITS that have weights.
WEIGHTED = (0, 1, 2, 6)


def find(graph, layer, op):
    """The last `op` of a source operator."""
    own = [o for o in graph.main.operators if o.location.startswith(f"operator {layer} ")]
    return [o for o in own if o.op is op][-1]


def change_constant(graph, operator, position, change):
    """Give one operator a constant of its own, since layers share equal ones."""
    old = operator.inputs[position]
    new = replace(old, name="", data=np.asarray(change(old.data.copy())).astype(old.data.dtype))
    operator.inputs[position] = new
    graph.main.operators.insert(0, Operator(Op.CONST, [], [new]))


def damaged(model, layer, op, position, change, **options):
    """The bytes of a conversion with one constant operand changed."""
    graph = convert(model, **options).graph
    change_constant(graph, find(graph, layer, op), position, change)
    return serializer.to_bytes(graph)


def graph_with(dtype, shape, build):
    """The bytes of a graph from another producer, with one input and one output."""
    b = Builder()
    b.block.outputs.append(build(b, b.input("x", DType[dtype.upper()], shape)))
    return serializer.to_bytes(Graph({"main": b.block}))


def dense(m, x, units, name=None, seed=0):
    """Its scale of 1/4 makes many ties, at which the oracles round differently."""
    weights = np.random.default_rng(seed).integers(-1, 2, (units, x.shape[-1]), np.int8)
    y = m.tensor("int8", (x.shape[0], units), scale=x.scale * 4, name=name)
    bias = m.constant(np.zeros(units, np.int32), scale=x.scale)
    inputs = [x, m.constant(weights, scale=1.0), bias]
    return m.op("FULLY_CONNECTED", inputs, y, fused_activation_function="NONE")


def two_dense_layers(names=("x", "hidden", "y")):
    m = Model()
    x = m.input("int8", (1, 8), scale=0.5, name=names[0])
    return m.output(dense(m, dense(m, x, 32, names[1]), 16, names[2], seed=1)).to_bytes()


def adder(dtype="int8", shapes=((1, 16), (1, 16))):
    """y = RELU(a + b)."""
    m, zero = Model(), 128 * (dtype == "uint8")
    a = m.input(dtype, shapes[0], scale=0.03, zero_point=zero, name="a")
    b = m.input(dtype, shapes[1], scale=0.05, zero_point=zero, name="b")
    total = m.tensor(dtype, np.broadcast_shapes(*shapes), 0.07, zero, name="sum")
    m.op("ADD", [a, b], total, fused_activation_function="NONE")
    return m.output(
        m.op("RELU", [total], m.tensor(dtype, total.shape, 0.06, zero, name="y"))
    ).to_bytes()


def running_sum():
    """y = -state, where state = state * 0.5 + x."""
    m = Model()
    start = m.subgraph()
    start.op(
        "ASSIGN_VARIABLE", [start.handle("s"), start.constant(np.ones((1, 4), np.float32))], []
    )
    m.op("CALL_ONCE", [], [], init_subgraph_index=start)
    x, handle = m.input("float32", (1, 4), name="x"), m.handle("s")
    old = m.op("READ_VARIABLE", [handle], m.like(x, name="old"))
    half = m.op("MUL", [old, m.constant([0.5])], m.like(x, name="half"))
    new = m.op("ADD", [half, x], m.like(x, name="new"))
    m.op("ASSIGN_VARIABLE", [handle, new], [])
    return m.output(m.op("NEG", [new], m.like(x, name="y"))).to_bytes()


def statuses(report):
    return [layer.status for layer in report.layers]
