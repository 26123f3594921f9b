"""Models, each with a network that is rewritten as an optimizer might, for testing `verify`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from testkit.tflite_builder import Model
from testkit.verifying import dense
from tosa_lower import convert, provenance
from tosa_lower.armnn_graph import Network, layers
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.importers.tflite import import_model

# Every axis has one size, so that no shape gives a wrong layout away. No order is its own inverse.
CUBE, ORDER, INVERSE = (1, 4, 4, 4), (0, 3, 1, 2), (0, 2, 3, 1)


class Rewritten(NamedTuple):
    model: bytes
    network: Network

    def graph(self, optimize=False):
        return convert(self.network, match="litert", optimize=optimize).graph

    def layer(self, name):
        """The layer whose result has this name."""
        return next(layer for layer in self.network.layers if layer.outputs[0].name == name)


def _imported(m, *outputs):
    model = m.output(*outputs).to_bytes()
    return Rewritten(model, import_model(model))


def _start(dtype="int8"):
    m = Model()
    return m, m.input(dtype, CUBE, scale=0.05, zero_point=128 if dtype == "uint8" else 3, name="x")


def _scaled(m, x, scale, name, shape=None):
    return m.tensor(x.dtype, shape or x.shape, scale, x.zero_point, name=name)


def _unary(m, operator, x, scale, name, **options):
    return m.op(operator, [x], _scaled(m, x, scale, name), **options)


def _leaky(m, x, name, scale=0.04):
    return _unary(m, "LEAKY_RELU", x, scale, name, alpha=0.4)


def _transpose(m, x, order, name):
    return m.op("TRANSPOSE", [x, m.constant(list(order))], m.like(x, name=name))


def _convolution(m, x, name, size=1):
    codes = np.random.default_rng(size).integers(-20, 21, (4, size, size, 4))
    offset = 128 if x.dtype == "uint8" else 0
    weights = m.constant((codes + offset).astype(x.dtype), scale=0.02, zero_point=offset)
    bias = m.constant(np.int32([5, -9, 0, 40]), scale=x.scale * 0.02)
    y = _scaled(m, x, 0.05 * size, name, CUBE)
    return m.op("CONV_2D", [x, weights, bias], y, stride_w=1, stride_h=1, padding="VALID")


def padding_folded():
    """0 PAD is folded into 1 CONV_2D, before 2 LEAKY_RELU."""
    m, x = _start()
    amounts = m.constant([[0, 0], [1, 1], [1, 1], [0, 0]])
    padded = m.op("PAD", [x, amounts], m.like(x, (1, 6, 6, 4), name="padded"))
    made = _imported(m, _leaky(m, _convolution(m, padded, "conv", 3), "y"))
    pad, conv = made.layer("padded"), made.layer("conv")
    with NetworkEditor(made.network) as editor:
        fused = replace(conv.descriptor, padding=((1, 1), (1, 1)))
        editor.rewrite(conv, fused, pad.inputs[0], *conv.inputs[1:], absorbing=[pad])
    return made


def island_tabulated():
    """0 DEQUANTIZE, 1 SQUARE and 2 QUANTIZE become one table, before 3 CONV_2D."""
    m, x = _start()
    real = m.op("DEQUANTIZE", [x], m.tensor("float32", CUBE, name="real"))
    square = m.op("SQUARE", [real], m.like(real, name="square"))
    made = _imported(m, _convolution(m, m.op("QUANTIZE", [square], _scaled(m, x, 0.3, "q")), "y"))
    members = [made.layer(name) for name in ("real", "square", "q")]
    members[-1].origin = provenance.merged(*(member.origin for member in members))
    return made  # the conversion for LiteRT makes the table


def transpose_sunk(dtype="int8"):
    """1 TRANSPOSE goes below 2 LEAKY_RELU and 3 RELU, which lie between 0 and 4 CONV_2D."""
    m, x = _start(dtype)
    turned = _transpose(m, _convolution(m, x, "conv"), ORDER, "turned")
    relu = _unary(m, "RELU", _leaky(m, turned, "leaky"), 0.03, "relu")
    made = _imported(m, _convolution(m, relu, "y"))
    transpose, leaky, last = (made.layer(name) for name in ("turned", "leaky", "relu"))
    with NetworkEditor(made.network) as editor:
        (reader,), held = editor.users(last.outputs[0]), last.outputs[0]
        sunk = editor.add(layers.Transpose(ORDER), held, before=reader, origin=transpose.origin)
        editor.replace(held, sunk)
        editor.rewrite(leaky, leaky.descriptor, *transpose.inputs)
    sunk.name = held.name
    for tensor in (*leaky.outputs, held):
        tensor.name = provenance.transposed(tensor.name, INVERSE)
    return made


def transposes_cancelled(between=False):
    """After 0 CONV_2D two TRANSPOSEs cancel, perhaps around a LEAKY_RELU, before a CONV_2D."""
    m, x = _start()
    there = _transpose(m, _convolution(m, x, "conv"), ORDER, "there")
    back = _transpose(m, _leaky(m, there, "leaky") if between else there, INVERSE, "back")
    made = _imported(m, _convolution(m, back, "y"))
    first, second = made.layer("there"), made.layer("back")
    if between:
        second.inputs[0].name = ""  # so it takes the name "back"
    with NetworkEditor(made.network) as editor:
        editor.replace(first.outputs[0], first.inputs[0])
        editor.erase(first)
        editor.forward(second, second.inputs[0])
    return made


def result_shared(merges_origins=True):
    """0 and 1 CONV_2D are equal, so 2 LEAKY_RELU and 3 RELU read one result."""
    m, x = _start()
    left, right = _convolution(m, x, "left"), _convolution(m, x, "right")
    made = _imported(m, _leaky(m, left, "y"), _unary(m, "RELU", right, 0.03, "z"))
    kept, twin = made.layer("left"), made.layer("right")
    if merges_origins:
        kept.origin = provenance.merged(kept.origin, twin.origin)
    with NetworkEditor(made.network) as editor:
        editor.forward(twin, kept.outputs[0])
    return made


def constant_folded():
    """0 RELU of a constant is folded, and 1 ADD and 2 MUL share the result."""
    m, x = _start()
    codes = np.arange(-32, 32, dtype=np.int8).reshape(CUBE)
    stored = m.constant(codes, scale=0.05, zero_point=3)
    offset = m.op("RELU", [stored], m.like(x, name="offset"))
    total = m.op("ADD", [x, offset], _scaled(m, x, 0.07, "total"))
    made = _imported(m, m.op("MUL", [total, offset], _scaled(m, x, 0.09, "y")))
    relu = made.layer("offset")
    with NetworkEditor(made.network) as editor:
        folded = editor.constant(np.maximum(codes, 3), relu.outputs[0].info, before=relu)
        editor.forward(relu, folded)
    return made


def transpose_after_dense():
    """0 FULLY_CONNECTED gives its result transposed and flat, and the next one restores it."""
    m = Model()
    x = m.input("int8", (4, 4), scale=0.5, name="x")
    made = _imported(m, dense(m, dense(m, x, 4, "hidden"), 4, "y", seed=1))
    first, second = made.layer("hidden"), made.layer("y")
    with NetworkEditor(made.network) as editor:
        swap, hidden = layers.Transpose((1, 0)), first.outputs[0]
        turned = editor.add(swap, hidden, before=second, origin=first.origin)
        held = editor.add(layers.Reshape((16,)), turned, before=second, origin=first.origin)
        square = editor.add(layers.Reshape((4, 4)), held, before=second)
        restored = editor.add(swap, square, before=second)
        editor.set_inputs(second, [restored, *second.inputs[1:]])
    held.name = provenance.reshaped(provenance.transposed(hidden.name, (1, 0)), (16,))
    hidden.name = ""
    return made
