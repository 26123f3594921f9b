"""Islands that begin with an int32, such as an attention mask that is cast and then quantized."""

from bisect import bisect_left

import numpy as np

from tosa_lower.armnn_graph import DataType, Layer, TensorInfo, layers
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.transforms.elementwise import Island, island_before, look_up
from tosa_lower.transforms.settings import Settings, pattern


@pattern(layers.Quantize)
def tabulate_mask(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """A monotone island saturates on both sides, so a clamp and a table of the rest equal it."""
    island = island_before(layer, settings)
    if island is None or len(island.sources) != 1 or island.varying_constants:
        return
    (x,) = island.sources
    is_wide = x.info.dtype.is_integer and not x.info.dtype.is_narrow
    if not (is_wide and x.shape == island.shape and all(map(_is_monotone, island.members))):
        return
    first, last = _unsaturated(island)
    fitting = (t for t in (DataType.QASYMM_S8, DataType.QSYMM_S16) if last - first < _count(t))
    narrow = next(fitting, None)
    if narrow is None:
        return
    shift = first - narrow.limits[0]
    table = island.evaluate({x: np.minimum(first + np.arange(_count(narrow)), last)})
    index = x
    for step, operand in (
        (layers.Maximum(), first),
        (layers.Minimum(), last),
        (layers.Subtraction(), shift),
    ):
        if operand or not isinstance(step, layers.Subtraction):
            constant = editor.constant(
                np.asarray(operand, x.info.dtype.numpy), x.info, before=layer
            )
            index = editor.add(step, index, constant, before=layer, like=x.info)
    index = editor.add(layers.Cast(), index, before=layer, like=TensorInfo((), narrow))
    look_up(editor, island, table, index)


def _count(dtype: DataType) -> int:
    return 1 << (8 * dtype.numpy.itemsize)


def _unsaturated(island: Island) -> tuple[int, int]:
    """The inputs below and above which the result changes no more."""
    least, most = DataType.SIGNED32.limits

    def result(value: int) -> int:
        return int(island.evaluate({island.sources[0]: np.asarray(value)}))

    inputs, lowest, highest = range(least, most + 1), result(least), result(most)
    if lowest == highest:
        return 0, 0
    first = bisect_left(inputs, True, key=lambda value: result(value) != lowest) - 1
    last = bisect_left(inputs, True, key=lambda value: result(value) == highest)
    return inputs[first], inputs[last]


def _is_monotone(layer: Layer) -> bool:
    """Whether it never turns back, and makes no NaN of a number or of an infinity."""
    descriptor = layer.descriptor
    constants = [x.data for x in layer.inputs if x.data is not None]
    if len(layer.inputs) - len(constants) != 1 or not layer.outputs[0].info.dtype.is_float:
        return False
    if isinstance(descriptor, layers.Activation):
        return descriptor.bounds is not None
    operation = getattr(descriptor, "operation", None)
    if operation in ("mul", "div"):
        is_scaling = operation == "mul" or layer.inputs[1].data is not None
        return is_scaling and bool(np.isfinite(constants[0]).all() and constants[0].all())
    if operation in ("add", "sub", "maximum", "minimum", "neg"):
        return all(np.isfinite(constant).all() for constant in constants)
    return isinstance(descriptor, layers.Cast | layers.Dequantize)
