"""Float arithmetic whose last bit matters, because integers are made of its result."""

import numpy as np

from tosa_lower.armnn_graph import DataType, Layer, Network, Tensor, layers
from tosa_lower.armnn_graph.descriptor import Movement, broadcast
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.tosa_mappings.kernels.quantize import quantized_codes
from tosa_lower.tosa_mappings.registry import Registry, standard

_MOST_LAYERS = 32
_ELEMENTWISE = (
    layers.Activation,
    layers.AddN,
    layers.Comparison,
    layers.ElementwiseBinary,
    layers.ElementwiseUnary,
    layers.LogicalBinary,
    layers.Prelu,
    layers.Select,
)
_MOVING = (Movement, layers.Cast, layers.Pad, layers.Splitter)
_ROUNDINGS = {layers.UnaryOperation.FLOOR, layers.UnaryOperation.CEIL, layers.UnaryOperation.ROUND}


def rounded_tensors(network: Network) -> set[Tensor]:
    """The float tensors from which something is quantized, rounded, compared or ranked."""
    found: set[Tensor] = set()
    for layer in reversed(network.layers):
        rounds = getattr(layer.descriptor, "operation", None) in _ROUNDINGS
        rounds = rounds or any(not tensor.info.dtype.is_float for tensor in layer.outputs)
        # Any other layer blurs the last bit by itself.
        is_exact = isinstance(layer.descriptor, (*_ELEMENTWISE, *_MOVING))
        if rounds or (is_exact and not found.isdisjoint(layer.outputs)):
            found.update(tensor for tensor in layer.inputs if tensor.info.dtype.is_float)
    return found


def as_lookup(layer: Layer, registry: Registry) -> tuple[layers.Lookup, tuple[Tensor, ...]] | None:
    """A Quantize as a table, if its input is an elementwise function of at most 16 bits.

    The table is worked out with the source's own float arithmetic, which TOSA's cannot match:
    it has no division, and its other functions may be off by a few units in the last place.
    """
    if type(layer.descriptor) is not layers.Quantize:
        return None
    result = layer.outputs[0].info
    if layer.inputs[0].info.dtype is not DataType.FLOAT32 or not result.dtype.is_narrow:
        return None
    members: list[Layer] = []
    if result.axis is not None or not result.is_quantized or not _collect(layer.inputs[0], members):
        return None
    entries = [member for member in members if not isinstance(member.descriptor, _ELEMENTWISE)]
    sources = tuple(dict.fromkeys(entry.inputs[0] for entry in entries))
    if (
        not 0 < sum(source.info.dtype.numpy.itemsize for source in sources) <= 2
        or broadcast(*(source.info for source in sources)) != result.shape
        or any(registry.find(m.descriptor).owner is not standard for m in [layer, *members])
    ):
        return None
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
    return layers.Lookup(np.clip(table, *result.dtype.limits).astype(result.dtype.numpy)), sources


def _evaluated(layer: Layer, operands: list[Array]) -> Array:
    if isinstance(layer.descriptor, layers.Dequantize):
        return layer.inputs[0].info.dequantize(operands[0])
    result = (
        layer.descriptor.evaluate(*operands)
        if isinstance(layer.descriptor, _ELEMENTWISE)
        else operands[0]
    )
    return np.asarray(result).astype(layer.outputs[0].info.dtype.numpy)


def _collect(tensor: Tensor, members: list[Layer], depth: int = 0) -> bool:
    """Add the layers that compute `tensor`, in order; say whether a table can stand for them."""
    layer = tensor.producer
    if layer is None or tensor.info.dtype not in (DataType.FLOAT32, DataType.BOOLEAN):
        return False
    if tensor.data is not None or layer in members:
        return tensor.data is None or tensor.info.size == 1
    if isinstance(layer.descriptor, layers.Dequantize | layers.Cast):
        source = layer.inputs[0]
        fits = source.info.dtype.is_narrow and source.info.axis is None and source.data is None
    else:
        fits = (
            isinstance(layer.descriptor, _ELEMENTWISE)
            and depth + len(members) < _MOST_LAYERS
            and all(_collect(operand, members, depth + 1) for operand in layer.inputs)
        )
    members.append(layer)
    return fits
