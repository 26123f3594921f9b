"""The elementwise float layers before a Quantize or a comparison, as a function to evaluate."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tosa_lower.arithmetic import Arithmetic, Quantizing
from tosa_lower.armnn_graph import DataType, Layer, Tensor, TensorInfo, Trait, layers
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.armnn_graph.tensor_info import Array, Shape
from tosa_lower.rescale.scaling import quantized_codes
from tosa_lower.transforms.folding import can_evaluate
from tosa_lower.transforms.reshapes import as_scalar, is_scalar
from tosa_lower.transforms.settings import Settings

_MOST_LAYERS = 32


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

    def evaluate(self, given: Mapping[Tensor, Array]) -> Array:
        """The result as the source's kernels have it, if the sources had these values."""
        arrays = dict(given)
        for layer in (*self.members, self.last):
            operands = [arrays[x] if x in arrays else _elements(x) for x in layer.inputs]
            arrays[layer.outputs[0]] = _evaluated(layer, operands, self.arithmetic)
        result = arrays[self.last.outputs[0]]
        return result if given else result.reshape(self.shape)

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


def quantized(real: Array, info: TensorInfo, arithmetic: Arithmetic) -> Array:
    """The codes of floats, as the source's kernel has them."""
    to_even = arithmetic.quantize is Quantizing.DIVIDE_TIES_TO_EVEN
    scale, offset = np.asarray(info.scale), np.asarray(info.offset)
    if info.axis is not None:
        scale, offset = info.along_axis(scale), info.along_axis(offset)
    codes = quantized_codes(real, scale, ties_to_even=to_even) + offset
    # NaN has no right code. LiteRT makes it the least int32, which a negative offset wraps around.
    codes = np.where(np.isnan(real) & (offset < 0) & (not to_even), np.inf, codes)
    return np.asarray(np.clip(codes, *info.dtype.limits)).astype(info.dtype.numpy)
