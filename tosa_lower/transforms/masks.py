"""Islands that begin with an int32, such as an attention mask that is cast and then quantized."""

from bisect import bisect_left

import numpy as np

from tosa_lower.armnn_graph import DataType, Layer, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.transforms.elementwise import Island, island_before, look_up, look_up_in_rows
from tosa_lower.transforms.settings import Settings, pattern

_FURTHEST = 1 << 30  # of an input that has an entry of its own, so that its index fits int32


@pattern(layers.Quantize)
def tabulate_mask(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """An island that saturates on both sides equals a clamp and a table of what lies between."""
    island = island_before(layer, settings)
    if island is None or len(island.sources) != 1:
        return
    (x,) = island.sources
    if not x.info.dtype.is_integer or x.info.dtype.is_narrow:
        return
    first, last = _unsaturated(island)
    fitting = (t for t in (DataType.QASYMM_S8, DataType.QSYMM_S16) if last - first < _count(t))
    narrow = next(fitting, None)
    if narrow is None or abs(first) > _FURTHEST:
        return

    def combined(operation: layers.ElementwiseBinary, value: Tensor, number: int) -> Tensor:
        constant = editor.constant(np.asarray(number, x.info.dtype.numpy), x.info, before=layer)
        return editor.add(operation, value, constant, before=layer, like=x.info)

    def clamped() -> Tensor:
        return combined(layers.Minimum(), combined(layers.Maximum(), x, first), last)

    if island.varying_constants:
        if rows := island.rows(first, last):
            look_up_in_rows(editor, island, rows, clamped())
    elif x.shape == island.shape:
        table = island.evaluate({x: np.minimum(first + np.arange(_count(narrow)), last)})
        shift = first - narrow.limits[0]
        index = combined(layers.Subtraction(), clamped(), shift) if shift else clamped()
        index = editor.add(layers.Cast(), index, before=layer, like=TensorInfo((), narrow))
        look_up(editor, island, table, index)


def _count(dtype: DataType) -> int:
    return 1 << (8 * dtype.numpy.itemsize)


def _unsaturated(island: Island) -> tuple[int, int]:
    """The inputs below and above which the result is proved to change no more."""
    least, most = DataType.SIGNED32.limits
    if _is_constant(island, least, most):
        return 0, 0
    steps = range(1, most - least + 1)
    below = bisect_left(steps, True, key=lambda n: not _is_constant(island, least, least + n))
    above = bisect_left(steps, True, key=lambda n: not _is_constant(island, most - n, most))
    return least + below, max(most - above, least + below)


def _is_constant(island: Island, low: int, high: int) -> bool:
    """Whether every input from `low` to `high` is sure to give the same result.

    A tensor that never turns back between them, and is the same at both, is constant.
    """
    (source,) = island.sources
    start, end = (island.arrays({source: np.asarray(value)}) for value in (low, high))
    changing = {source}
    for layer in (*island.members, island.last):
        (result,), places = layer.outputs, [i for i, x in enumerate(layer.inputs) if x in changing]
        if not places:
            continue
        ends = [[arrays[x] for x in layer.inputs] for arrays in (start, end)]
        has_nan = np.isnan(start[result]).any() or np.isnan(end[result]).any()
        if has_nan or len(places) > 1 or not _never_turns_back(layer, places[0], *ends):
            return False
        if start[result].tobytes() != end[result].tobytes():
            changing.add(result)
    return island.last.outputs[0] not in changing


def _never_turns_back(layer: Layer, place: int, start: list[Array], end: list[Array]) -> bool:
    """Whether a layer is monotone while its operand at `place` goes from `start` to `end`."""
    descriptor = layer.descriptor
    if layer.outputs[0].info.dtype is DataType.BOOLEAN:
        if not isinstance(descriptor, layers.Comparison | layers.Cast):
            return False
        edge = start[1 - place] if isinstance(descriptor, layers.Comparison) else 0
        sides = [np.stack([x[place] < edge, x[place] > edge]) for x in (start, end)]
        return np.array_equal(sides[0], sides[1])  # or else "equal" may hold only in between
    if isinstance(descriptor, layers.Select):
        return place > 0
    if isinstance(descriptor, layers.Activation):
        return descriptor.bounds is not None
    operation = getattr(descriptor, "operation", None)
    if operation == "mul":
        return bool(np.isfinite(start[1 - place]).all())
    if operation == "div":
        return place == 0 and bool(start[1].all())
    is_conversion = isinstance(descriptor, layers.Cast | layers.Dequantize | layers.Quantize)
    return is_conversion or operation in ("add", "sub", "maximum", "minimum", "neg")
