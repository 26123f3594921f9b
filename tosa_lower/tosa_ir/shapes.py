"""Filling in the dimensions that a file leaves at -1."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tosa_lower.errors import InputError, printable
from tosa_lower.tosa_ir.features import LEVELS
from tosa_lower.tosa_ir.graph import Block, Graph, Operator, Value
from tosa_lower.tosa_ir.nesting import block_depths
from tosa_lower.tosa_ir.operator_check import infer
from tosa_lower.tosa_ir.rules.inspection import Inspection
from tosa_lower.tosa_ir.rules.layout import fill_unknown_size
from tosa_lower.tosa_ir.types import DType, Op, Shape

InputShapes = Mapping[str, Sequence[int]] | Sequence[Sequence[int]]


def _fits(declared: Shape, shape: Sequence[int]) -> bool:
    return len(declared) == len(shape) and all(
        known in (-1, size) for known, size in zip(declared, shape, strict=True)
    )


def has_unknown_shapes(graph: Graph) -> bool:
    """Whether any dimension is -1."""
    return any(
        -1 in value.shape
        for block in graph.blocks.values()
        for values in (block.inputs, *(operator.outputs for operator in block.operators))
        for value in values
    )


def _explicit_sizes(operator: Operator) -> Value | None:
    """A new last operand for a RESHAPE or SLICE that writes -1 for "the rest"."""
    if (operator.op, len(operator.inputs)) not in ((Op.RESHAPE, 2), (Op.SLICE, 3)):
        return None
    x, *operands = operator.inputs
    lists = [v.data.tolist() for v in operands if v.dtype is DType.SHAPE and v.data is not None]
    if len(lists) != len(operands) or -1 not in lists[-1]:
        return None
    if operator.op is Op.RESHAPE:
        sizes = fill_unknown_size(lists[0], x.size)
    else:
        axes = zip(x.shape, *lists, strict=False)
        sizes = [end - start if size == -1 else size for end, start, size in axes]
    if any(abs(size) >= 2**63 for size in sizes):
        return None
    return Value("", DType.SHAPE, (len(sizes),), np.array(sizes, np.int64))


class _Resolver:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.blocks: dict[str, Block] = {}
        depths = block_depths(graph)
        # The checker refuses cycles and deeper nesting than any level's.
        self.can_descend = depths is not None and max(depths.values()) <= LEVELS["none"].nesting

    def block(self, name: str, shapes: Sequence[Shape]) -> Block:
        if name in self.blocks:
            return self.blocks[name]
        source = self.graph.blocks[name]
        sized: dict[Value, Value] = {}

        def give(values: Sequence[Value], shapes: Sequence[Shape]) -> list[Value]:
            for value, shape in zip(values, shapes, strict=False):
                if -1 in value.shape and _fits(value.shape, shape):
                    sized[value] = replace(value, shape=shape)
            return [sized.get(value, value) for value in values]

        block = self.blocks[name] = Block(source.name, give(source.inputs, shapes))
        for original in source.operators:
            operator = replace(original, inputs=give(original.inputs, ()))
            if sizes := _explicit_sizes(operator):
                block.operators.append(Operator(Op.CONST_SHAPE, [], [sizes], {}, operator.location))
                operator.inputs[-1] = sizes
            operator.outputs = give(operator.outputs, self._result_shapes(operator))
            block.operators.append(operator)
        block.outputs = give(source.outputs, ())
        return block

    def _result_shapes(self, operator: Operator) -> list[Shape]:
        if not operator.called_blocks:
            _, shape = infer(Inspection(operator, LEVELS["none"], {}))
            return [] if shape is None else [shape] * len(operator.outputs)
        passed = [value.shape for value in operator.inputs[operator.op is Op.COND_IF :]]
        results: list[Value] = []
        for name in operator.called_blocks:
            if self.can_descend and name in self.graph.blocks:
                results = self.block(name, passed).outputs
        return [value.shape for value in results[: len(operator.outputs)]]


def _input_shapes(inputs: Sequence[Value], given: InputShapes) -> list[Shape]:
    names = [value.name for value in inputs]
    if not isinstance(given, Mapping):
        if len(given) != len(inputs):
            raise InputError(f"the graph has {len(inputs)} inputs, but {len(given)} were given")
        shapes = [tuple(shape) for shape in given]
    elif unknown := [name for name in given if name not in names]:
        raise InputError(f"the graph has no input {unknown[0]!r}; its inputs are {names}")
    else:
        shapes = [tuple(given.get(value.name, value.shape)) for value in inputs]
    for value, shape in zip(inputs, shapes, strict=True):
        described = f'input "{printable(value.name)}" has shape {list(value.shape)}'
        if -1 in shape:
            raise InputError(f"{described}: give its full shape, as with --shape NAME=1,8,8,3")
        if not _fits(value.shape, shape):
            raise InputError(f"{described}, which {list(shape)} does not fit")
    return shapes


def resolve_shapes(graph: Graph, input_shapes: InputShapes | None = None) -> Graph:
    """A graph whose dimensions of -1 follow from the inputs' shapes, given by name or in order.

    `graph` is left as it is. What cannot be inferred stays -1, for `check` to report.
    """
    shapes = _input_shapes(graph.main.inputs, {} if input_shapes is None else input_shapes)
    if not has_unknown_shapes(graph):
        return graph
    resolver = _Resolver(graph)
    resolver.block("main", shapes)
    return Graph(graph.blocks | resolver.blocks, graph.version, graph.description)
