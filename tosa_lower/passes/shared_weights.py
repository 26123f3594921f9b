"""Storing weights once when two operators want them in different shapes."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from tosa_lower.passes.constants import digest, sample
from tosa_lower.tosa_ir import Block, Op, Operator, Target, Value
from tosa_lower.tosa_ir.edit import BlockEditor
from tosa_lower.tosa_ir.types import Array

_LEAST_SIZE = 4096  # elements; a smaller constant is not worth an operator
_CONVOLUTIONS = frozenset({Op.CONV2D, Op.CONV3D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D})


def share_weights(block: Block, target: Target) -> bool:
    """Make a large constant that is another one rearranged a RESHAPE or TRANSPOSE of that one.

    A convolution's weights stay constants, because backends encode those in advance.
    """
    by_size: dict[Hashable, list[Operator]] = defaultdict(list)
    for operator in block.operators:
        if operator.op is Op.CONST and (value := operator.outputs[0]).size >= _LEAST_SIZE:
            by_size[value.dtype, value.size].append(operator)
    with BlockEditor(block) as editor:
        for operators in by_size.values():
            if len(operators) > 1:
                _share_among(editor, operators, target)
    return editor.changed


def _share_among(editor: BlockEditor, operators: list[Operator], target: Target) -> None:
    by_sample: dict[bytes, list[Operator]] = defaultdict(list)
    for operator in operators:
        by_sample[sample(_as_stored(operator.outputs[0]))].append(operator)
    for alike in by_sample.values():
        kept = min(alike, key=lambda x: (not _must_stay(editor, x), not _is_in_order(x)))
        for other in alike:
            if other is not kept and not _must_stay(editor, other):
                _derive(editor, other, kept, target)


def _derive(editor: BlockEditor, constant: Operator, kept: Operator, target: Target) -> None:
    (old,), (source,) = constant.outputs, kept.outputs
    needs_transpose = not (_is_in_order(constant) and _is_in_order(kept))
    if needs_transpose and not (target.has("pro-fp") and target.allows(Op.TRANSPOSE, old.dtype)):
        return  # an NPU would transpose the weights in every run
    stored = _as_stored(old), _as_stored(source)
    if not target.allows(Op.RESHAPE, old.dtype) or digest(stored[0]) != digest(stored[1]):
        return
    editor.move(kept, before=editor.in_order([kept, constant])[0])
    with editor.building(constant) as tosa:
        value = source
        if not _is_in_order(kept):
            value = tosa.transpose(value, _storage_order(source))
        value = tosa.reshape(value, stored[0].shape)
        if not _is_in_order(constant):
            value = tosa.transpose(value, np.argsort(_storage_order(old)).tolist())
        value = tosa.reshape(value, old.shape)
    editor.forward(constant, value)


def _must_stay(editor: BlockEditor, constant: Operator) -> bool:
    (value,) = constant.outputs
    return editor.is_output(value) or any(x.op in _CONVOLUTIONS for x in editor.users(value))


def _is_in_order(constant: Operator) -> bool:
    return bool(np.asarray(constant.outputs[0].data).flags.c_contiguous)


def _storage_order(value: Value) -> list[int]:
    """A mapping that transposes a constant makes a view, whose strides tell how."""
    data = np.asarray(value.data)
    if data.flags.c_contiguous:
        return list(range(data.ndim))
    return sorted(range(data.ndim), key=lambda axis: -data.strides[axis])


def _as_stored(value: Value) -> Array:
    return np.asarray(value.data).transpose(_storage_order(value))
