"""int64 constants beyond int32, such as the 2^63 - 1 with which exporters say "no bound"."""

from typing import Any

import numpy as np

from tosa_lower.armnn_graph import DataType, Layer, layers
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.transforms.settings import Settings, pattern


@pattern(layers.ElementwiseBinary, layers.Comparison)
def narrow_bounds(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """Bring such a constant of a minimum, maximum or comparison into int32.

    The other operand is computed, and so fits int32. A constant above int32 is therefore never
    the minimum, and compares with every such operand as it does with zero.
    """
    descriptor: Any = layer.descriptor
    if layer.inputs[0].info.dtype is not DataType.SIGNED64:
        return
    least, most = DataType.SIGNED32.limits
    for position, constant in enumerate(layer.inputs):
        if constant.data is None or layer.inputs[1 - position].data is not None:
            continue
        above, below = constant.data > most, constant.data < least
        beyond = np.asarray(above | below)
        is_comparison = isinstance(descriptor, layers.Comparison)
        never_chosen = {"minimum": above, "maximum": below}.get(descriptor.operation, False)
        if not beyond.any() or not (is_comparison or np.array_equal(beyond, never_chosen)):
            return
        operands, narrow = list(layer.inputs), np.asarray(np.clip(constant.data, least, most))
        operands[position] = editor.constant(narrow, constant.info, before=layer)
        if not is_comparison:
            editor.rewrite(layer, descriptor, *operands)
            return
        zeros = np.zeros_like(narrow)
        answers = descriptor.evaluate(*(constant.data if i == position else zeros for i in (0, 1)))
        mask, fixed = (
            editor.constant(array, layer.outputs[0].info, before=layer)
            for array in (beyond, answers)
        )
        compared = editor.add(descriptor, *operands, before=layer)
        editor.rewrite(layer, layers.Select(), mask, fixed, compared)
        return
