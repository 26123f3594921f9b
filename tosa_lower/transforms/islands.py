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
from tosa_lower.transforms.elementwise import Island, island_before, look_up, look_up_in_rows
from tosa_lower.transforms.folding import fold
from tosa_lower.transforms.settings import Settings, made_by, pattern


@pattern(Descriptor)
def tabulate_island(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """A Quantize becomes a table, if its input is an elementwise function of at most 16 bits.

    For a target without floats, or where groups are fused, so does a comparison. The function may
    then be of constants alone, or of one tensor and constants that vary by position.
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
    elif varying and len(sources) == 1 and width <= 2:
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
    (source,) = island.sources
    is_code = source.info.dtype.is_narrow
    rows = island.rows(*(source.info.dtype.limits if is_code else (0, 1)))
    if rows and is_code and len(rows.table) == 1 and source.shape == island.shape:
        look_up(editor, island, rows.table[0], source)  # each constant repeats one value
    elif rows:
        look_up_in_rows(editor, island, rows, source)


@pattern(Descriptor)
def dequantize_late(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """Data is moved as codes and dequantized afterwards: where floats may stay, only if cheaper."""
    is_optional = _may_stay_float(settings)
    floats = _moved_floats(layer, may_pick=not is_optional)
    if floats and (not is_optional or _is_cheaper_as_codes(editor, layer, floats)):
        _move_codes(editor, layer, floats, settings)


@pattern(Descriptor)
def dequantize_last(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """`dequantize_late` at any cost, for outputs whose Dequantize is then dropped."""
    if floats := _moved_floats(layer, may_pick=False):
        _move_codes(editor, layer, floats, settings)


@pattern(layers.ArgMinMax)
def rank_codes(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """Narrow codes are in the order of the float32 numbers that they stand for."""
    (x,) = layer.inputs
    first = made_by(x, layers.Dequantize, settings)
    if first and x.info.dtype is DataType.FLOAT32 and _has_one_scale(first.inputs[0].info):
        editor.rewrite(layer, layer.descriptor, *first.inputs, absorbing=[first])


def _move_codes(
    editor: NetworkEditor, layer: Layer, floats: list[Tensor], settings: Settings
) -> None:
    dequantizing = list(filter(None, (made_by(x, layers.Dequantize, settings) for x in floats)))
    codes = [first.inputs[0] for first in dequantizing]
    if len(codes) < len(floats) or _fills_with(layer) != 0:
        return
    info = codes[0].info
    if not (_has_one_scale(info) and all(x.info.same_quantization(info) for x in codes)):
        return
    replacements = dict(zip(floats, codes, strict=True))
    operands = [replacements.get(x, x) for x in layer.inputs]
    moved = editor.add_layer(layer.descriptor, operands, [info] * len(layer.outputs), before=layer)
    origin = joint_origin(*dequantizing, layer)
    results = [
        editor.add(layers.Dequantize(), new, before=layer, like=old.info, origin=origin)
        for new, old in zip(moved, layer.outputs, strict=True)
    ]
    editor.forward(layer, *results)


def _has_one_scale(info: TensorInfo) -> bool:
    return info.dtype.is_narrow and info.axis is None


def _is_cheaper_as_codes(editor: NetworkEditor, layer: Layer, floats: list[Tensor]) -> bool:
    grows = layer.outputs[0].info.size > sum(x.info.size for x in floats)
    return len(layer.outputs) == 1 and not grows and all(editor.only_user(x) for x in floats)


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
    may_pick = not (_may_stay_float(settings) or island.members)  # those may change the order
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
