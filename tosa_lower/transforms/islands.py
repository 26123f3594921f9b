"""Float islands: the float layers that quantizers leave between quantized tensors.

Layers that only move data are done on the codes instead. What remains is elementwise, and becomes
a table. That is worked out with the source's own float arithmetic, which TOSA's cannot match: it
has no division, and its other functions may be off by a few units in the last place.
"""

from dataclasses import replace

import numpy as np

from tosa_lower.armnn_graph import DataType, Descriptor, Layer, Tensor, TensorInfo, Trait, layers
from tosa_lower.armnn_graph.descriptor import broadcast
from tosa_lower.armnn_graph.edit import NetworkEditor, joint_origin
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.transforms.elementwise import Island, island_before, look_up
from tosa_lower.transforms.folding import fold
from tosa_lower.transforms.settings import Settings, made_by, pattern

_MOST_ROWS = 4096  # of a table that has one for each combination of constants


@pattern(Descriptor)
def tabulate_island(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """A Quantize becomes a table, if its input is an elementwise function of at most 16 bits.

    For a target without floats, or where groups are fused, so does a comparison. The function may
    then be of constants alone, or of 8 bits and constants that vary by position.
    """
    island = island_before(layer, settings)
    if island is None:
        return
    sources, varying = island.sources, island.varying_constants
    width = sum(x.info.dtype.numpy.itemsize for x in sources)
    is_quantize = isinstance(layer.descriptor, layers.Quantize)
    if _may_stay_float(settings):
        is_usual = is_quantize and sources and all(x.info.dtype.is_narrow for x in sources)
        if varying or not is_usual:
            return
    if not sources:
        fold(editor, layer, island.evaluate({}))
    elif varying and width == 1:
        _tabulate_by_position(editor, island)
    elif not varying and width <= 2 and broadcast(*(x.info for x in sources)) == island.shape:
        grids = np.meshgrid(*map(_every_code, sources), indexing="ij")
        table = island.evaluate(dict(zip(sources, grids, strict=True)))
        look_up(editor, island, table, *(_as_codes(editor, x, layer) for x in sources))


def _may_stay_float(settings: Settings) -> bool:
    return settings.target.has("pro-fp") and not settings.arithmetic.fuses_groups


def _every_code(source: Tensor) -> Array:
    dtype = source.info.dtype
    least, most = (DataType.QASYMM_S8 if dtype is DataType.BOOLEAN else dtype).limits
    return np.arange(least, most + 1).astype(dtype.numpy)


def _as_codes(editor: NetworkEditor, source: Tensor, before: Layer) -> Tensor:
    if source.info.dtype is not DataType.BOOLEAN:
        return source
    like = TensorInfo(source.shape, DataType.QASYMM_S8)
    return editor.add(layers.Cast(), source, before=before, like=like)


def _tabulate_by_position(editor: NetworkEditor, island: Island) -> None:
    """The table has a row for each combination of the constants that occurs."""
    layer, (source,), constants = island.last, island.sources, island.varying_constants
    arrays = np.broadcast_arrays(*(np.asarray(x.data, np.float32) for x in constants))
    patterns = np.stack([array.ravel() for array in arrays], axis=1).view(np.int32)
    rows, row_numbers = np.unique(patterns, axis=0, return_inverse=True)
    if len(rows) > _MOST_ROWS:
        return
    values = {
        x: column.astype(x.info.dtype.numpy)[:, None]
        for x, column in zip(constants, rows.view(np.float32).T, strict=True)
    }
    codes, result = _every_code(source), layer.outputs[0].info
    table = island.evaluate({source: codes, **values})
    least = -128 if source.info.dtype is DataType.BOOLEAN else int(codes[0])
    starts = (row_numbers.reshape(arrays[0].shape) * 256 - least).astype(np.int32)
    plain = TensorInfo((), DataType.SIGNED32)
    index = editor.add(layers.Cast(), source, before=layer, like=plain)
    start = editor.constant(np.asarray(starts), plain, before=layer)
    index = editor.add(layers.Addition(), index, start, before=layer)
    entries = editor.constant(table.ravel(), result, before=layer)
    editor.rewrite(layer, layers.Gather(), entries, index, absorbing=island.members)


@pattern(Descriptor)
def dequantize_late(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """Data is moved as codes, and dequantized afterwards."""
    floats = _moved_floats(layer, may_pick=settings.arithmetic.fuses_groups)
    dequantizing = [made_by(x, layers.Dequantize, settings) for x in floats]
    codes = [first.inputs[0] for first in dequantizing if first]
    if not codes or len(codes) < len(floats) or len(layer.outputs) != 1:
        return
    info = codes[0].info
    if not (info.dtype.is_narrow and info.axis is None):
        return
    if not all(x.info.same_quantization(info) for x in codes) or _fills_with(layer) != 0:
        return
    if _may_stay_float(settings) and not _is_cheaper_as_codes(editor, layer, floats):
        return
    replacements = dict(zip(floats, codes, strict=True))
    operands = [replacements.get(x, x) for x in layer.inputs]
    moved = editor.add(layer.descriptor, *operands, before=layer, like=info)
    editor.rewrite(layer, layers.Dequantize(), moved, absorbing=list(filter(None, dequantizing)))


def _is_cheaper_as_codes(editor: NetworkEditor, layer: Layer, floats: list[Tensor]) -> bool:
    grows = layer.outputs[0].info.size > sum(x.info.size for x in floats)
    return not grows and all(editor.only_user(x) for x in floats)


@pattern(layers.Quantize, backward=True)
def quantize_early(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """Data is quantized first, with any elementwise layers in between, and moved as codes."""
    island = island_before(layer, settings, from_floats=True)
    if island is None or len(island.sources) != 1 or island.varying_constants:
        return
    (x,), result = island.sources, layer.outputs[0].info
    mover = x.producer
    if not (mover and x.shape == island.shape and settings.is_standard(mover.descriptor)):
        return
    may_pick = settings.arithmetic.fuses_groups and not island.members  # those may change the order
    floats, descriptor = _moved_floats(mover, may_pick=may_pick), mover.descriptor
    if not floats or not all(t.info.size for t in floats):
        return
    if _pads(mover):
        code = island.evaluate({x: np.asarray(_fills_with(mover), x.info.dtype.numpy)})
        if isinstance(descriptor, layers.Pad):
            descriptor = replace(descriptor, value=float(result.dequantize(code)))
        elif code != result.offset:
            return
    codes = {t: island.applied_to(editor, t) for t in floats}
    operands = [codes.get(t, t) for t in mover.inputs]
    likes, origin = [result] * len(mover.outputs), joint_origin(mover, layer)
    moved = editor.add_layer(descriptor, operands, likes, before=layer, origin=origin)
    editor.forward(layer, moved[mover.outputs.index(x)])


def picks_elements(layer: Layer) -> bool:
    """Whether each result is one of the elements given, chosen by its place or by its size."""
    match layer.descriptor:
        case (
            layers.Pooling2d(algorithm=layers.PoolingAlgorithm.MAX)
            | layers.Reduce(operation=layers.ReduceOperation.MAX | layers.ReduceOperation.MIN)
            | layers.Resize(method=layers.ResizeMethod.NEAREST_NEIGHBOR)
        ):
            return True
        case descriptor:
            return Trait.MOVES_DATA in descriptor.traits


def _moved_floats(layer: Layer, *, may_pick: bool) -> list[Tensor]:
    """The float inputs of a layer that only moves them, or that `may_pick` among them."""
    if not (picks_elements(layer) if may_pick else Trait.MOVES_DATA in layer.descriptor.traits):
        return []
    return list(dict.fromkeys(x for x in layer.inputs if x.info.dtype.is_float))


def _pads(layer: Layer) -> bool:
    is_pool = isinstance(layer.descriptor, layers.Pooling2d)  # whose padding has no value
    return bool(np.any(getattr(layer.descriptor, "padding", 0))) and not is_pool


def _fills_with(layer: Layer) -> float:
    return layer.descriptor.value if isinstance(layer.descriptor, layers.Pad) else 0.0
