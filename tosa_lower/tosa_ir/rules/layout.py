"""Operators that move elements: data layout, gather and scatter, and resize."""

from collections.abc import Sequence
from math import prod

from tosa_lower.tosa_ir.graph import Value
from tosa_lower.tosa_ir.rules.inspection import Inspection
from tosa_lower.tosa_ir.types import DType, ResizeMode, Shape

_RESIZE_SIZE_BOUND = 16384
_RESIZE_NUMERATOR_LIMIT = 2048


def concat(check: Inspection, first: Value, *others: Value) -> Shape | None:
    axis = check.axis(first)
    if axis is None:
        return None
    shapes = [first.shape, *(other.shape for other in others)]
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        check.error("the inputs may differ only along the axis", axis=axis, shapes=shapes)
        return None
    return *first.shape[:axis], sum(shape[axis] for shape in shapes), *first.shape[axis + 1 :]


def pad(check: Inspection, x: Value, padding: Value, pad_const: Value) -> Shape | None:
    check.scalar("pad_const", pad_const)
    amounts = check.numbers("padding", padding, 2 * x.rank)
    if amounts is None or not check.at_least("padding", amounts, 0):
        return None
    return tuple(map(sum, zip(amounts[::2], x.shape, amounts[1::2], strict=True)))


def fill_unknown_size(shape: Sequence[int], elements: int) -> list[int]:
    """Replace a lone -1 by the size that gives `elements`, where there is one."""
    known = -prod(shape)
    if list(shape).count(-1) != 1 or known < 1 or elements % known:
        return list(shape)
    return [elements // known if size == -1 else size for size in shape]


def reshape(check: Inspection, x: Value, shape: Value) -> Shape | None:
    sizes = check.numbers("shape", shape)
    if sizes is None or not check.at_least("shape", sizes, 1):
        return None
    if prod(sizes) != x.size:
        check.error("the number of elements must not change", input=x.shape, shape=sizes)
    return tuple(sizes)


def reverse(check: Inspection, x: Value) -> Shape:
    check.axis(x)
    return x.shape


def slice_(check: Inspection, x: Value, start: Value, size: Value) -> Shape | None:
    starts, sizes = check.numbers("start", start, x.rank), check.numbers("size", size, x.rank)
    if starts is not None:
        check.at_least("start", starts, 0)
    if sizes is None or not check.at_least("size", sizes, 1):
        return None
    if starts and any(a + n > end for a, n, end in zip(starts, sizes, x.shape, strict=True)):
        check.error("the slice must lie inside the input", start=starts, size=sizes, input=x.shape)
    return tuple(sizes)


def tile(check: Inspection, x: Value, multiples: Value) -> Shape | None:
    counts = check.numbers("multiples", multiples, x.rank)
    if counts is None or not check.at_least("multiples", counts, 1):
        return None
    return tuple(size * count for size, count in zip(x.shape, counts, strict=True))


def transpose(check: Inspection, x: Value) -> Shape | None:
    perms = check.attributes["perms"]
    if len(perms) != x.rank or sorted(perms) != list(range(x.rank)):
        check.error("perms must name each axis once", perms=perms, rank=x.rank)
        return None
    return tuple(x.shape[axis] for axis in perms)


def gather(check: Inspection, values: Value, indices: Value) -> Shape:
    check.agree("the batch sizes", values=values.shape[0], indices=indices.shape[0])
    return values.shape[0], indices.shape[1], values.shape[2]


def scatter(check: Inspection, values: Value, indices: Value, updates: Value) -> Shape:
    check.agree("the shapes", input=updates.shape, indexed=gather(check, values, indices))
    return values.shape


def _resized(
    check: Inspection, size: int, numerator: int, denominator: int, offset: int, border: int
) -> int | None:
    """The output's size along one axis."""
    scale = (numerator, denominator)
    if numerator > _RESIZE_NUMERATOR_LIMIT:
        check.error(f"a scale's numerator must be at most {_RESIZE_NUMERATOR_LIMIT}", scale=scale)
    if denominator >= 16 * numerator:
        check.error("a scale must be greater than 1/16", scale=scale)
    check.within_level("scale", [numerator // denominator], check.level.scale)
    if not -numerator <= offset < 16 * numerator:
        check.error("offset must be in [-1, 16) numerators", offset=offset, scale=scale)
    if not -16 * numerator <= border < numerator:
        check.error("border must be in [-16, 1) numerators", border=border, scale=scale)
    steps, remainder = divmod((size - 1) * numerator - offset + border, denominator)
    if remainder:
        rule = "the scaled size must be whole"
        check.error(rule, size=size, scale=scale, offset=offset, border=border)
        return None
    if max(size, steps + 1) >= _RESIZE_SIZE_BOUND:
        check.error(f"sizes must be below {_RESIZE_SIZE_BOUND}", input=size, output=steps + 1)
    return steps + 1


def resize_type(dtype: DType, mode: ResizeMode) -> DType:
    """Bilinear interpolation of integers leaves its result wide and unnormalized."""
    wide = {DType.INT8: DType.INT32, DType.INT16: DType.INT48}
    return wide.get(dtype, dtype) if mode == ResizeMode.BILINEAR else dtype


def resize(check: Inspection, x: Value, scale: Value, offset: Value, border: Value) -> Shape | None:
    mode = check.attributes["mode"]
    for output in check.operator.outputs:
        if output.dtype is not (expected := resize_type(x.dtype, mode)):
            check.error(f"this mode gives {expected}", mode=mode, output=output.dtype)
    scales = check.numbers("scale", scale, 4)
    offsets, borders = check.numbers("offset", offset, 2), check.numbers("border", border, 2)
    if not (scales and check.at_least("scale", scales, 1) and offsets and borders):
        return None
    height, width = (
        _resized(check, x.shape[1 + i], scales[2 * i], scales[2 * i + 1], offsets[i], borders[i])
        for i in (0, 1)
    )
    return None if height is None or width is None else (x.shape[0], height, width, x.shape[3])
