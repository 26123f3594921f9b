"""Sharing constants that hold the same bits."""

from collections.abc import Hashable

from tosa_lower.tosa_ir import Block, Op, Operator, Value
from tosa_lower.tosa_ir.edit import BlockEditor
from tosa_lower.tosa_ir.types import Array

_SAMPLE = 256
_ELEMENTS_PER_CHUNK = 1 << 20


def sample(data: Array) -> bytes:
    """All of a small constant, and a spread of a large one's elements."""
    if data.size <= _SAMPLE:
        return data.tobytes()
    return data.flat[:: (data.size // _SAMPLE) | 1].tobytes()


def digest(data: Array) -> bytes:
    from hashlib import sha256  # slow to import, and most models never get here

    hashed = sha256()
    flat = data.reshape(-1) if data.flags.c_contiguous else data.flat
    for start in range(0, data.size, _ELEMENTS_PER_CHUNK):
        hashed.update(flat[start : start + _ELEMENTS_PER_CHUNK].tobytes())
    return hashed.digest()


def merge_duplicate_constants(block: Block) -> bool:
    """Keep the first of equal constants. A large one is read whole only if its sample recurs."""
    by_sample: dict[Hashable, Value] = {}
    by_digest: dict[Hashable, dict[bytes, Value]] = {}

    def earlier_twin(operator: Operator) -> Value | None:
        if operator.op is not Op.CONST and operator.op is not Op.CONST_SHAPE:
            return None
        value = operator.outputs[0]
        if value.data is None:
            return None
        key = value.dtype, value.shape, sample(value.data)
        twin = by_sample.setdefault(key, value)
        if twin is not value and twin.data is not None and value.size > _SAMPLE:
            if key not in by_digest:
                by_digest[key] = {digest(twin.data): twin}
            twin = by_digest[key].setdefault(digest(value.data), value)
        return None if twin is value else twin

    with BlockEditor(block) as editor:
        for operator in editor.nodes():
            if twin := earlier_twin(operator):
                editor.forward(operator, twin)
    return editor.changed
