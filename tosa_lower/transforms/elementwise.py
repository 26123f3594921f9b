"""The elementwise float layers before a Quantize or a comparison, as a function to evaluate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tosa_lower.arithmetic import Arithmetic
from tosa_lower.armnn_graph import DataType, Layer, Tensor, TensorInfo, Trait, layers
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.armnn_graph.tensor_info import Array, Shape
from tosa_lower.transforms.folding import can_evaluate, quantized
from tosa_lower.transforms.reshapes import as_scalar, is_scalar
from tosa_lower.transforms.settings import Settings

_MOST_LAYERS = 32
_MOST_ENTRIES = 1 << 20  # of a table that has a row for each combination of constants


class RowTable(NamedTuple):
    """At each position, the result for the input x is `table.flat[starts + x]`."""

    table: Array
    starts: Array


@dataclass
class Island:
    """`last` makes codes or booleans of what `members` compute from `sources` and constants."""

    members: list[Layer]
    last: Layer
    sources: list[Tensor]
    arithmetic: Arithmetic

    @property
    def shape(self) -> Shape:
        return self.last.outputs[0].shape

    @property
    def varying_constants(self) -> list[Tensor]:
        operands = (x for layer in (*self.members, self.last) for x in layer.inputs)
        return list(dict.fromkeys(x for x in operands if x.data is not None and x.info.size != 1))

    def arrays(self, given: Mapping[Tensor, Array]) -> dict[Tensor, Array]:
        """Each tensor as the source's kernels have it, if the sources had these values."""
        arrays = dict(given)
        for layer in (*self.members, self.last):
            arrays |= {x: _elements(x) for x in layer.inputs if x not in arrays}
            operands = [arrays[x] for x in layer.inputs]
            arrays[layer.outputs[0]] = _evaluated(layer, operands, self.arithmetic)
        return arrays

    def evaluate(self, given: Mapping[Tensor, Array]) -> Array:
        """The result, if the sources had these values."""
        result = self.arrays(given)[self.last.outputs[0]]
        return result if given else result.reshape(self.shape)

    def rows(self, least: int, most: int) -> RowTable | None:
        """Its one source's results from `least` to `most`, with each set of constants in use."""
        (source,), constants, length = self.sources, self.varying_constants, most - least + 1
        arrays = np.broadcast_arrays(*(np.asarray(x.data, np.float32) for x in constants))
        patterns = np.stack([array.ravel() for array in arrays], axis=1).view(np.int32)
        rows, row_numbers = np.unique(patterns, axis=0, return_inverse=True)
        if len(rows) * length > _MOST_ENTRIES:
            return None
        given = {
            x: column.astype(x.info.dtype.numpy)[:, None]
            for x, column in zip(constants, rows.view(np.float32).T, strict=True)
        }
        given[source] = np.arange(least, most + 1).astype(source.info.dtype.numpy)
        starts = row_numbers.reshape(arrays[0].shape) * length - least
        return RowTable(self.evaluate(given), np.asarray(starts, np.int32))

    def applied_to(self, editor: NetworkEditor, x: Tensor) -> Tensor:
        """A copy of its layers with `x` as the only source. All its constants must be scalars."""
        copies = {self.sources[0]: x}
        for layer in (*self.members, self.last):
            operands = [copies.get(t) or as_scalar(editor, t, self.last) for t in layer.inputs]
            like, origin = layer.outputs[0].info, layer.origin
            copies[layer.outputs[0]] = editor.add(
                layer.descriptor, *operands, before=self.last, like=like, origin=origin
            )
        return copies[self.last.outputs[0]]


def island_before(last: Layer, settings: Settings, *, from_floats: bool = False) -> Island | None:
    """The island that ends in `last`, if any. Its sources are integers or booleans.

    With `from_floats` the sources are instead the float results of the nearest layers that are
    not elementwise, such as a Transpose.
    """
    if not _ends_island(last):
        return None
    island = Island([], last, [], settings.arithmetic)

    def collect(x: Tensor, depth: int) -> bool:
        layer = x.producer
        if x.data is not None or x in island.sources or layer in island.members:
            return True
        is_float = x.info.dtype is DataType.FLOAT32
        if layer and _can_join(layer, settings, from_floats):
            has_room = depth + len(island.members) < _MOST_LAYERS
            fits = has_room and all(collect(operand, depth + 1) for operand in layer.inputs)
            island.members.append(layer)
            return fits
        island.sources.append(x)
        return is_float if from_floats else not x.info.dtype.is_float and x.info.axis is None

    return island if all(collect(x, 0) for x in last.inputs) else None


def look_up(editor: NetworkEditor, island: Island, table: Array, *sources: Tensor) -> None:
    """Put a table in the island's place."""
    last = island.last
    if table.dtype != bool:
        editor.rewrite(last, layers.Lookup(table), *sources, absorbing=island.members)
        return
    like = TensorInfo((), DataType.QASYMM_S8)
    found = editor.add(layers.Lookup(table.astype(np.int8)), *sources, before=last, like=like)
    editor.rewrite(last, layers.Cast(), found, absorbing=island.members)


def look_up_in_rows(editor: NetworkEditor, island: Island, rows: RowTable, x: Tensor) -> None:
    """Put a gather in the place of an island whose constants vary by position."""
    last, plain = island.last, TensorInfo((), DataType.SIGNED32)
    index = editor.add(layers.Cast(), x, before=last, like=plain)
    starts = editor.constant(rows.starts, plain, before=last)
    index = editor.add(layers.Addition(), index, starts, before=last)
    entries = editor.constant(rows.table.ravel(), last.outputs[0].info, before=last)
    editor.rewrite(last, layers.Gather(), entries, index, absorbing=island.members)


def _ends_island(layer: Layer) -> bool:
    result = layer.outputs[0].info
    if layer.inputs[0].info.dtype is not DataType.FLOAT32 or not result.size:
        return False
    if type(layer.descriptor) is layers.Quantize:
        return result.dtype.is_narrow and result.is_quantized and result.axis is None
    return type(layer.descriptor) is layers.Comparison


def _can_join(layer: Layer, settings: Settings, from_floats: bool) -> bool:
    descriptor, inputs = layer.descriptor, layer.inputs
    if layer.outputs[0].info.dtype not in (DataType.FLOAT32, DataType.BOOLEAN):
        return False
    if Trait.ELEMENTWISE not in descriptor.traits or not settings.is_standard(descriptor):
        return False
    if from_floats and Trait.MOVES_DATA in descriptor.traits:
        return False
    if isinstance(descriptor, layers.Dequantize | layers.Cast):
        return inputs[0].info.axis is None
    takes_floats = all(x.info.dtype in (DataType.FLOAT32, DataType.BOOLEAN) for x in inputs)
    return takes_floats and can_evaluate(descriptor)


def _elements(constant: Tensor) -> Array:
    data = np.asarray(constant.data)
    return data.reshape(()) if is_scalar(constant) else data


def _evaluated(layer: Layer, operands: list[Array], arithmetic: Arithmetic) -> Array:
    descriptor, result = layer.descriptor, layer.outputs[0].info
    if isinstance(descriptor, layers.Dequantize):
        return layer.inputs[0].info.dequantize(operands[0])
    if isinstance(descriptor, layers.Quantize):
        return quantized(operands[0], result, arithmetic)
    values = operands[0] if isinstance(descriptor, layers.Cast) else descriptor.evaluate(*operands)
    return np.asarray(values).astype(result.dtype.numpy)
