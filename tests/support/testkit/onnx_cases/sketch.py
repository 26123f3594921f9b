"""A random ONNX model while it is drawn, and the table of functions that draw one."""

import random

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tosa_lower.importers.onnx.model import NEWEST_OPSET, OLDEST_OPSET

#: By operator: the function that draws a model of it.
CASES = {}
_TYPES = {"float": "float32"} | {
    name: name for name in ("float16", "int8", "uint8", "int16", "int32", "int64", "bool")
}


def case(operators):
    """Register `function(sketch)` for each of these names, which spaces separate."""

    def register(function):
        CASES.update(dict.fromkeys(operators.split(), function))
        return function

    return register


def opsets_of(operator):
    """The first opset of each of its meanings. A case that is no operator takes the usual ones."""
    opsets = range(OLDEST_OPSET, NEWEST_OPSET + 1)
    schemas = {n: onnx.defs.get_schema(operator, n) for n in opsets if onnx.defs.has(operator, n)}
    first = {s.since_version: n for n, s in reversed(schemas.items()) if not s.deprecated}
    return sorted(first.values()) or [13, 18, 21]


class Sketch(random.Random):
    """A seeded source of choices, which collects nodes, constants and inputs."""

    def __init__(self, operator, seed):
        super().__init__(f"{operator} {seed}")
        self.rng = np.random.default_rng(self.getrandbits(64))
        self.operator, self.opset = operator, self.choice(opsets_of(operator))
        self.nodes, self.constants, self.inputs = [], {}, {}
        is_operator = onnx.defs.has(operator, self.opset)
        self.schema = onnx.defs.get_schema(operator, self.opset) if is_operator else None
        self.dtype = self.type_of_input(0) if is_operator else np.dtype(np.float32)

    def type_of_input(self, position):
        """One that both the opset and TOSA have, and most often float32."""
        allowed = self.schema.inputs[position].types
        names = [name for key, name in _TYPES.items() if f"tensor({key})" in allowed]
        return np.dtype(
            "float32" if "float32" in names and self.chance(0.6) else self.choice(names)
        )

    # Choices

    def chance(self, probability=0.5):
        return self.random() < probability

    def numbers(self, count, least, most):
        return [self.randint(least, most) for _ in range(count)]

    def shape(self, least_rank=0, most_rank=4):
        return self.numbers(self.randint(least_rank, most_rank), 1, 5)

    def broadcasting_to(self, shape):
        return [1 if self.chance(0.3) else n for n in shape[self.randint(0, len(shape)) :]]

    def signed(self, axis, rank):
        """Since opset 11 an axis may count from the end."""
        return axis - rank if self.opset >= 11 and self.chance() else axis

    def axes(self, rank, least=1):
        chosen = self.sample(range(rank), self.randint(least, rank))
        return [self.signed(axis, rank) for axis in chosen]

    def sometimes(self, **attributes):
        """Some of those attributes that the operator has in this opset."""
        return {k: v for k, v in attributes.items() if self.has(k) and self.chance(0.7)}

    def has(self, attribute):
        return attribute in self.schema.attributes

    # Tensors, each of which is known by its name

    def values(self, shape, dtype=None, least=-3, most=3):
        """Some floats are halves, so that ties, zeros and equal elements are common."""
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype.kind in "iu":
            least = max(least, 0) if dtype.kind == "u" else least
            return np.asarray(self.rng.integers(int(least), int(most) + 1, shape), dtype)
        real = self.rng.uniform(least, most, shape)
        halves = np.clip(np.round(2 * real) / 2, least, most)
        return np.asarray(np.where(self.rng.random(shape) < 0.3, halves, real), dtype)

    def input(self, array):
        self.inputs[name := f"x{len(self.inputs)}"] = np.asarray(array)
        return name

    def constant(self, array, dtype=None):
        self.constants[name := f"c{len(self.constants)}"] = np.asarray(array, dtype)
        return name

    def either(self, array):
        return self.input(array) if self.chance() else self.constant(array)

    def data(self, shape, **limits):
        """Mostly an input. A constant makes the importer fold the operator."""
        array = self.values(shape, **limits)
        return self.input(array) if self.chance(0.85) else self.constant(array)

    def add(self, operator, *inputs, outputs=1, **attributes):
        """Add a node, and give its first output. Those of the last node are the model's."""
        names = [f"t{len(self.nodes)}_{position}" for position in range(outputs)]
        inputs = list(inputs)
        while inputs and not inputs[-1]:
            inputs.pop()
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names[0]

    def node(self, *inputs, **attributes):
        """Add the operator under test."""
        return self.add(self.operator, *inputs, **attributes)

    def node_with_lists(self, x, lists, **attributes):
        """Older opsets have these `lists` of integers as attributes, and newer ones as inputs."""
        if self.has(next(iter(lists))):
            return self.node(x, **{k: v for k, v in lists.items() if v}, **attributes)
        names = ["" if v is None else self.constant(v, np.int64) for v in lists.values()]
        return self.node(x, *names, **attributes)

    def to_bytes(self):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.nodes[-1].output]
        constants = [numpy_helper.from_array(x, name) for name, x in self.constants.items()]
        graph = helper.make_graph(self.nodes, "main", inputs, outputs, constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()

    def __str__(self):
        tensors = [
            f"{name}={x.tolist() if x.size < 9 and name in self.constants else list(x.shape)}"
            for name, x in (self.inputs | self.constants).items()
        ]
        nodes = "; ".join(map(helper.printable_node, self.nodes))
        return f"opset {self.opset} {self.dtype} {nodes} {' '.join(tensors)}"
