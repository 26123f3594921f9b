"""Damage an .onnx in many ways, and judge how `convert` takes it."""

from contextlib import suppress

import numpy as np
import onnx
from onnx import helper, numpy_helper

from testkit import findings
from testkit.findings import FLOATS, INTEGERS
from testkit.onnx_cases import CASES, drawn
from testkit.onnx_node_tests import node_tests, prepared
from tosa_lower.importers.onnx.node import converters

_WIDE_INTEGERS = (*INTEGERS, 1 << 40, (1 << 63) - 1, -(1 << 63))
_MOST_BYTES = 1 << 14


def sound_model(rng):
    """One of the random cases, or one of ONNX's node tests."""
    if rng.random() < 0.5:
        return drawn(rng.choice(sorted(CASES)), rng.randrange(1000)).to_bytes()
    data = prepared(rng.choice(node_tests()))[0].SerializeToString()
    return data if len(data) < _MOST_BYTES else sound_model(rng)


def damaged(data, rng):
    """`data` with a few wrong fields or bytes. `rng` is a `random.Random`."""
    if rng.random() < 0.1:
        raw = bytearray(data)
        for _ in range(rng.randint(1, 3)):
            raw[rng.randrange(2, len(raw))] ^= 1 << rng.randrange(8)
        return bytes(raw)
    model = onnx.ModelProto.FromString(data)
    for _ in range(rng.choice((1, 1, 2, 3))):
        # A model may lack the part to damage, and a field may refuse the value.
        with suppress(
            IndexError, ValueError, TypeError, OverflowError, KeyError, NotImplementedError
        ):
            rng.choice(_DAMAGES)(model, rng)
    return model.SerializeToString()


def finding(data):
    """What went wrong as (place, message), or None if it converted or gave a clear error."""
    return findings.finding(data, layout=("source", "nhwc")[len(data) & 1])


def _changed(value, rng):
    if isinstance(value, float):
        return rng.choice(FLOATS)
    if isinstance(value, int):
        return rng.choice((value + 1, value - 1, -value, rng.choice(_WIDE_INTEGERS)))
    return rng.choice((b"", b"SAME_LOWER", b"linear", b"../\x1b[2J\xff"))


def _changed_list(items, rng):
    items, kind = list(items), rng.random()
    if not items or kind < 0.1:
        return [] if items else [rng.choice(INTEGERS)]
    at = rng.randrange(len(items))
    items[at : at + 1] = (
        [_changed(items[at], rng)] if kind < 0.8 else [items[at]] * rng.choice((0, 2))
    )
    return items


def _graph(model, rng):
    nested = [a.g for node in model.graph.node for a in node.attribute if a.HasField("g")]
    return rng.choice([model.graph, *nested])


def _node(model, rng):
    return rng.choice(_graph(model, rng).node)


def _operator(model, rng):
    node = _node(model, rng)
    node.domain, _, node.op_type = rng.choice(sorted(converters())).rpartition(".")
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    del node.attribute[:]
    for _ in range(3):
        _new_attribute(model, rng, node)


def _opset(model, rng):
    model.opset_import[0].version = rng.randrange(30)


def _attribute(model, rng):
    attribute = rng.choice(_node(model, rng).attribute)
    for field in ("i", "f", "s"):
        if attribute.HasField(field):
            setattr(attribute, field, _changed(getattr(attribute, field), rng))
    for items in filter(None, (attribute.ints, attribute.floats, attribute.strings)):
        items[:] = _changed_list(items, rng)
    if attribute.HasField("t"):
        _damage_tensor(attribute.t, rng)


def _new_attribute(model, rng, node=None):
    node = node or _node(model, rng)
    if onnx.defs.has(node.op_type):
        name, declared = rng.choice(sorted(onnx.defs.get_schema(node.op_type).attributes.items()))
        number = rng.choice(_WIDE_INTEGERS)
        values = {
            "INT": number,
            "INTS": [1, number][-rng.randint(1, 2) :],
            "FLOAT": rng.choice(FLOATS),
        }
        node.attribute.append(helper.make_attribute(name, values.get(declared.type.name, "x")))


def _operands(model, rng):
    graph = _graph(model, rng)
    node = rng.choice(graph.node)
    names = rng.choice((node.input, node.input, node.output))
    others = ["", *(name for other in graph.node for name in (*other.input, *other.output))]
    at = rng.randint(0, len(names))
    names[at : at + 1] = [rng.choice(others)] * rng.choice((0, 1, 1, 2))


def _damage_tensor(tensor, rng):
    array, kind = numpy_helper.to_array(tensor), rng.randrange(8)
    if kind == 0:
        tensor.dims[:] = _changed_list(tensor.dims, rng)
    elif kind == 1:
        tensor.data_type = rng.randrange(27)
    else:
        if kind == 2:
            array = array.astype(helper.tensor_dtype_to_np_dtype(rng.randrange(1, 27)))
        elif kind == 3:
            array = rng.choice((array.ravel(), array[None], array[..., :0], array[..., :1]))
        else:
            items = np.array(_changed_list(array.ravel().tolist(), rng)).astype(array.dtype)
            array = items.reshape(array.shape) if items.size == array.size else items
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def _constant(model, rng):
    with np.errstate(all="ignore"):
        _damage_tensor(rng.choice(model.graph.initializer), rng)


def _input_shape(model, rng):
    shape = rng.choice(model.graph.input).type.tensor_type.shape
    sizes = _changed_list([dim.dim_value for dim in shape.dim], rng)
    del shape.dim[:]
    for size in sizes:
        shape.dim.add(dim_value=size)


def _size_everywhere(model, rng):
    """The shapes of the inputs then still agree."""
    dims = [dim for x in model.graph.input for dim in x.type.tensor_type.shape.dim]
    old, new = rng.choice(dims).dim_value, rng.choice(INTEGERS)
    for dim in dims:
        dim.dim_value = new if dim.dim_value == old else dim.dim_value


def _types(model, rng):
    code = rng.choice((1, 2, 3, 4, 5, 6, 7, 9, 10, 16, rng.randrange(28)))
    for x in rng.choice((model.graph.input, [rng.choice(model.graph.input)])):
        x.type.tensor_type.elem_type = code
    for y in model.graph.output:
        y.ClearField("type")


def _constant_input(model, rng):
    """An input becomes a constant, which may be empty, or a constant becomes an input."""
    graph = model.graph
    if rng.random() < 0.3:
        x = graph.initializer.pop(rng.randrange(len(graph.initializer)))
        graph.input.append(helper.make_tensor_value_info(x.name, x.data_type, x.dims))
        return
    for x in rng.choice((graph.input, [rng.choice(graph.input)])):
        kind = x.type.tensor_type
        shape = [
            min(max(dim.dim_value, 0), 9) if rng.random() < 0.9 else 0 for dim in kind.shape.dim
        ]
        ones = np.ones(shape, helper.tensor_dtype_to_np_dtype(kind.elem_type))
        graph.initializer.append(numpy_helper.from_array(ones, x.name))


_DAMAGES = (
    *(_operator, _opset, _attribute, _attribute, _new_attribute, _operands, _constant, _constant),
    *(_input_shape, _size_everywhere, _types, _constant_input),
)
