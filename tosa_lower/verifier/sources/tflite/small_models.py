"""Small models that show what an oracle's kernel makes of any sum.

Each has one operator of the real model, with its options, types and scales.
"""

from collections.abc import Callable
from copy import copy
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.sources.base import LoadedPart
from tosa_lower.verifier.sources.sums import Combine
from tosa_lower.verifier.sources.tflite.file import (
    ABSENT,
    FileOperator,
    FileSubgraph,
    FileTensor,
    schema,
)

#: The places of the input and of the bias. The weights are always second.
WEIGHTED = {
    "CONV_2D": (0, 2),
    "DEPTHWISE_CONV_2D": (0, 2),
    "FULLY_CONNECTED": (0, 2),
    "TRANSPOSE_CONV": (2, 3),
}
BITS = {"INT2": 2, "INT4": 4, "INT8": 8, "UINT8": 8, "INT16": 16}
_VALID = 1  # of Padding
_CHANNELS_PER_RUN = 1 << 15
_ELEMENTS_PER_RUN = 1 << 22
_DIGIT = 127

Load = Callable[[FileSubgraph, str], LoadedPart]


class SmallModels(NamedTuple):
    tensors: list[FileTensor]
    op: FileOperator
    load: Load

    @property
    def bias(self) -> int:
        place = WEIGHTED[self.op.type][1]
        return self.op.inputs[place] if place < len(self.op.inputs) else ABSENT

    @property
    def bias_type(self) -> str:
        """The kernels sum in this type."""
        if self.bias != ABSENT:
            return self.tensors[self.bias].type
        x = self.tensors[self.op.inputs[WEIGHTED[self.op.type][0]]]
        return "INT64" if x.type == "INT16" else "INT32"

    def by_bias(self, oracle: str, channels: Array, sums: Array) -> Array:
        """Each sum is the bias of a channel of its own, and the input is the zero point."""
        op = self.op
        x, weights = self.tensors[op.inputs[WEIGHTED[op.type][0]]], self.tensors[op.inputs[1]]
        channels = np.tile(channels, min(max(_CHANNELS_PER_RUN // len(channels), 2), len(sums)))
        count, depth = len(channels), 4  # whole bytes, even of packed weights
        shapes: tuple[Shape, ...] = (1, 1, 1, depth), (count, 1, 1, depth), (1, 1, 1, count)
        if op.type == "DEPTHWISE_CONV_2D":
            shapes = ((1, 1, 1, count),) * 3
        elif op.type == "FULLY_CONNECTED":
            shapes = (1, depth), (count, depth), (1, count)
        zeros = np.zeros(-(-prod(shapes[1]) * BITS[weights.type] // 8), np.uint8)
        small = _resized(weights, shapes[1], zeros, channels)
        bias = _resized(weights, (count,), None, channels)
        bias.table.type = getattr(schema().TensorType, self.bias_type)
        quantization = bias.table.quantization
        quantization.scale = np.asarray(quantization.scale, np.float32) * np.float32(x.scales[0])
        quantization.zeroPoint = np.zeros(len(quantization.scale), np.int64)
        tensors = [_resized(x, shapes[0]), small, bias, self._result(shapes[2]), _int32(shapes[2])]
        operands = (4, 1, 0, 2) if op.type == "TRANSPOSE_CONV" else (0, 1, 2)
        model = self._loaded(oracle, tensors, operands, (0, 2), 3)
        given = np.full(shapes[0], _zero_point(x), x.type.lower())
        biases = _in_runs(sums.ravel(), count).astype(self.bias_type.lower())
        return _gathered([model.run([given, run])[0] for run in biases], sums.shape)

    def by_products(self, oracle: str, sums: Array) -> Array:
        """Each sum is a row of codes times a column of weights that are 127, but for a last 1."""
        x, weights = (self.tensors[index] for index in self.op.inputs)
        most = np.iinfo(x.type.lower()).max - 1
        depth = int(np.abs(sums).max()) // (_DIGIT * most) + 1
        rows = min(max(_ELEMENTS_PER_RUN // depth, 1), len(sums))
        column = np.array([*[_DIGIT] * depth, 1], weights.type.lower())
        tensors = [_resized(x, (rows, depth + 1)), _resized(weights, (depth + 1, 1), column)]
        for tensor in tensors:
            tensor.table.quantization.zeroPoint = np.zeros(1, np.int64)
        model = self._loaded(oracle, [*tensors, self._result((rows, 1))], (0, 1), (0,), 2)
        runs = (
            np.vstack([_spread(r // _DIGIT, depth), r % _DIGIT]).T for r in _in_runs(sums, rows)
        )
        return _gathered([model.run([_as_type_of(x, run)])[0] for run in runs], sums.shape)

    def by_pooling(self, oracle: str, counts: Array, sums: Array) -> Array:
        """Each sum is spread over one window, in a channel of its own."""
        x, results = self.tensors[self.op.inputs[0]], np.zeros(sums.shape, np.int64)
        for count in np.unique(counts).tolist():
            asked = sums[:, counts == count]
            width = min(max(_ELEMENTS_PER_RUN // count, 1), asked.size)
            tensors = [_resized(x, (1, 1, count, width)), self._result((1, 1, 1, width))]
            model = self._loaded(oracle, tensors, (0,), (0,), 1, filterHeight=1, filterWidth=count)
            images = (_spread(run, count)[None, None] for run in _in_runs(asked.ravel(), width))
            found = [model.run([_as_type_of(x, image)])[0] for image in images]
            results[:, counts == count] = _gathered(found, asked.shape)
        return results

    def by_reducing(
        self, sizes: Shape, axes: list[int], combine: Combine, oracle: str, sums: Array
    ) -> Array:
        """The reduced axes stay as they are, since kernels choose their way by them."""
        x, count = self.tensors[self.op.inputs[0]], prod(sizes[axis] for axis in axes)
        if len(axes) == len(sizes):
            sizes, axes = (count, 1), [0]
        width = min(max(_ELEMENTS_PER_RUN // count, 1), len(sums))
        free = max(axis for axis in range(len(sizes)) if axis not in axes)
        kept = [width if axis == free else 1 for axis in range(len(sizes))]
        shape = tuple(sizes[axis] if axis in axes else size for axis, size in enumerate(kept))
        if not getattr(self.op.options, "keepDims", False):
            kept = [size for axis, size in enumerate(kept) if axis not in axes]
        tensors = [_resized(x, shape), _int32(tuple(axes)), self._result(tuple(kept))]
        model, results = self._loaded(oracle, tensors, (0, 1), (0,), 2), []
        for run in _in_runs(sums, width):
            terms = _spread(run, count) if combine == "sum" else np.tile(run, (count, 1))
            terms = terms.reshape(prod(shape[:free]), -1, width).swapaxes(1, 2).reshape(shape)
            results.append(model.run([_as_type_of(x, terms + _zero_point(x))])[0])
        return _gathered(results, sums.shape)

    def _result(self, shape: Shape) -> FileTensor:
        return _resized(self.tensors[self.op.outputs[0]], shape)

    def _loaded(
        self,
        oracle: str,
        tensors: list[FileTensor],
        operands: tuple[int, ...],
        inputs: tuple[int, ...],
        result: int,
        **changes: Any,
    ) -> LoadedPart:
        """The operator alone, with no strides, dilation or padding, on these tensors."""
        table = copy(self.op.table)
        table.builtinOptions = options = copy(table.builtinOptions)
        changes |= dict.fromkeys(("strideH", "strideW", "depthMultiplier"), 1)
        changes |= dict.fromkeys(("dilationHFactor", "dilationWFactor"), 1)
        changes |= {"padding": _VALID, "adjX": False, "adjY": False}
        for name, value in changes.items():
            if hasattr(options, name):
                setattr(options, name, value)
        op = self.op._replace(inputs=operands, outputs=(result,), table=table)
        return self.load(FileSubgraph(tensors, [op], inputs, (result,)), oracle)


def _resized(
    tensor: FileTensor, shape: Shape, data: Array | None = None, channels: Array | None = None
) -> FileTensor:
    """A tensor of the same type and scale, or with the scales of some `channels`."""
    table = copy(tensor.table)
    table.shape, table.shapeSignature = list(shape), None
    table.quantization = quantization = copy(table.quantization)
    if channels is not None and (count := len(tensor.scales)) > 1:
        quantization.scale = np.array(tensor.scales, np.float32)[channels]
        quantization.zeroPoint = np.resize(np.array(tensor.zero_points, np.int64), count)[channels]
    return FileTensor(tensor.name, None if data is None else data.view(np.uint8), table)


def _int32(values: tuple[int, ...]) -> FileTensor:
    table = schema().TensorT([len(values)], schema().TensorType.INT32)
    return FileTensor("parameters", np.array(values, np.int32).view(np.uint8), table)


def _zero_point(tensor: FileTensor) -> int:
    return next(iter(tensor.zero_points), 0)


def _as_type_of(tensor: FileTensor, codes: Array) -> Array:
    return np.array(codes, tensor.type.lower(), order="C")


def _spread(sums: Array, count: int) -> Array:
    """[count, n] terms, as equal as they can be, whose columns have these sums."""
    share, rest = np.divmod(sums, count)
    return np.asarray(share + (np.arange(count)[:, None] < rest))


def _in_runs(values: Array, length: int) -> Array:
    """Rows of this length. The last is filled up with values from the start."""
    return np.resize(values, (-(-len(values) // length), length))


def _gathered(results: list[Array], shape: Shape) -> Array:
    return np.resize(np.concatenate([x.ravel() for x in results]), shape)
