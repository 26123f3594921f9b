"""Float islands: elementwise float layers between quantized tensors, as one table."""

import numpy as np

from tosa_lower.armnn_graph import DataType, Descriptor, Layer, Tensor, Trait, layers
from tosa_lower.armnn_graph.descriptor import broadcast
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale.scaling import quantized_codes
from tosa_lower.transforms.settings import Settings

_MOST_LAYERS = 32


def tabulate_island(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """A Quantize becomes a table, if its input is an elementwise function of at most 16 bits.

    The table is worked out with the source's own float arithmetic, which TOSA's cannot match:
    it has no division, and its other functions may be off by a few units in the last place.
    """
    if type(layer.descriptor) is not layers.Quantize or not settings.arithmetic.tabulates_islands:
        return
    result = layer.outputs[0].info
    if layer.inputs[0].info.dtype is not DataType.FLOAT32 or not result.dtype.is_narrow:
        return
    members: list[Layer] = []
    if result.axis is not None or not result.is_quantized or not _collect(layer.inputs[0], members):
        return
    sources = tuple(dict.fromkeys(member.inputs[0] for member in members if _is_entry(member)))
    if (
        not 0 < sum(source.info.dtype.numpy.itemsize for source in sources) <= 2
        or broadcast(*(source.info for source in sources)) != result.shape
        or not all(settings.is_standard(member.descriptor) for member in members)
    ):
        return
    domains = [np.arange(s.info.dtype.limits[0], s.info.dtype.limits[1] + 1) for s in sources]
    arrays: dict[Tensor, Array] = dict(
        zip(sources, np.meshgrid(*domains, indexing="ij"), strict=True)
    )
    for member in members:
        operands = [arrays[t] if t.data is None else t.data.reshape(()) for t in member.inputs]
        arrays[member.outputs[0]] = _evaluated(member, operands)
    real = arrays[layer.inputs[0]]
    table = quantized_codes(real, np.asarray(result.scale)) + result.offset
    # NaN has no right code. LiteRT makes it the least int32, which a negative offset wraps around.
    table[np.isnan(real)] = np.inf if np.any(np.less(result.offset, 0)) else -np.inf
    codes = np.clip(table, *result.dtype.limits).astype(result.dtype.numpy)
    editor.rewrite(layer, layers.Lookup(codes), *sources)


def _is_entry(layer: Layer) -> bool:
    return isinstance(layer.descriptor, layers.Dequantize | layers.Cast)


def _is_computable(descriptor: Descriptor) -> bool:
    can_evaluate = type(descriptor).evaluate is not Descriptor.evaluate
    return Trait.ELEMENTWISE in descriptor.traits and can_evaluate


def _evaluated(layer: Layer, operands: list[Array]) -> Array:
    if isinstance(layer.descriptor, layers.Dequantize):
        return layer.inputs[0].info.dequantize(operands[0])
    result = operands[0] if _is_entry(layer) else layer.descriptor.evaluate(*operands)
    return np.asarray(result).astype(layer.outputs[0].info.dtype.numpy)


def _collect(tensor: Tensor, members: list[Layer], depth: int = 0) -> bool:
    """Add the layers that compute `tensor`, in order; say whether a table can stand for them."""
    layer = tensor.producer
    if layer is None or tensor.info.dtype not in (DataType.FLOAT32, DataType.BOOLEAN):
        return False
    if tensor.data is not None or layer in members:
        return tensor.data is None or tensor.info.size == 1
    if _is_entry(layer):
        source = layer.inputs[0]
        fits = source.info.dtype.is_narrow and source.info.axis is None and source.data is None
    else:
        fits = (
            _is_computable(layer.descriptor)
            and depth + len(members) < _MOST_LAYERS
            and all(_collect(operand, members, depth + 1) for operand in layer.inputs)
        )
    members.append(layer)
    return fits
