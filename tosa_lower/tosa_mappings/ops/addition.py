"""Sums and differences of quantized tensors."""

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale import apply_scaling, scale32
from tosa_lower.rescale.search import fitted_scaling, saturating_to
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.ops.addition_search import PlainAddition, short_addition


def with_headroom(b: Context, x: Operand, headroom: int, ratio: float) -> Value:
    """(x - zero point) * 2**headroom, rescaled by `ratio`.

    One RESCALE does both steps if that gives the same result for every code. It may not, because
    the merged shift is below 32, where DOUBLE_ROUND rounds only once.
    """
    values, merged = x.codes() - x.zero_point, scale32(ratio * 2**headroom)
    apart = apply_scaling(values << headroom, scale32(ratio))
    if np.array_equal(apart, apply_scaling(values, merged)):
        return b.rescale(x.value, merged, input_zp=x.zero_point)
    return b.rescale(b.widen(x, headroom), ratio, bound=int(np.abs(values).max() + 1) << headroom)


def add_codes(b: Context, x: Operand, y: Operand, *, subtract: bool) -> Value:
    """reference/integer_ops/add.h: M(M(x * 2**h, sx / u) + M(y * 2**h, sy / u), u / (2**h * so)).

    M rescales, rounding twice. u is twice the larger scale, and h is 20, or 15 for int16.
    """
    headroom = 15 if x.dtype is DType.INT16 else 20
    unit = 2 * max(x.scale, y.scale)
    scale = unit / (2**headroom * b.out.scale)
    if b.optimize and x.dtype is y.dtype and b.out.is_quantized:
        for form in (_added_as_they_are, _rescaled_once):
            if result := form(b, x, y, headroom, scale, subtract):
                return result
    lhs, rhs = (with_headroom(b, t, headroom, t.scale / unit) for t in (x, y))
    exact = b.requantize(b.sub(lhs, rhs) if subtract else b.add(lhs, rhs), scale, b.out)
    return _or_nearly(b, exact, x, y, headroom, scale, subtract) if b.allowed_error else exact


def _or_nearly(
    b: Context, exact: Value, x: Operand, y: Operand, headroom: int, scale: float, subtract: bool
) -> Value:
    """Offer one RESCALE for each operand, although that changes some of their last bits."""
    terms, gap = [], 0
    for operand in (x, y):
        values, ratio = _values(operand), operand.scale / (2 * max(x.scale, y.scale))
        merged = scale32(ratio * 2**headroom)
        apart = apply_scaling(values << headroom, scale32(ratio))
        gap += int(np.abs(apart - apply_scaling(values, merged, double_round=False)).max())
        terms.append(
            b.rescale(operand.value, merged, input_zp=operand.zero_point, double_round=False)
        )
    if not gap:
        return exact
    cheaper = b.requantize((b.sub if subtract else b.add)(terms[0], terms[1]), scale, b.out)
    # Sums `gap` apart have products this far apart, or 2**31 more if DOUBLE_ROUND sees two signs.
    multiplier, shift = map(int, scale32(scale))
    distance = gap * multiplier + (1 << 31 if shift > 31 else 0)
    return b.trade(exact, cheaper, max(-(-distance >> shift), 1))


def _added_as_they_are(
    b: Context, x: Operand, y: Operand, headroom: int, scale: float, subtract: bool
) -> Value | None:
    """8-bit operands of one scale are added without headroom, which lets Vela fuse them on U55."""
    if x.dtype is not DType.INT8 or x.scale != y.scale:
        return None
    lhs, rhs = _values(x), _values(y) * (-1 if subtract else 1)
    sums = np.arange(lhs.min() + rhs.min(), lhs.max() + rhs.max() + 1)
    wanted = saturating_to(apply_scaling(sums << (headroom - 1), scale32(scale)), _limits(b))
    scaling = fitted_scaling(sums, *wanted, scale32(x.scale / b.out.scale))
    if scaling is None:
        return None
    total = (b.sub if subtract else b.add)(b.widen(x), b.widen(y))
    return b.rescale(
        total, scaling, b.out.dtype, output_zp=b.out.zero_point, bound=512, double_round=False
    )


def _rescaled_once(
    b: Context, x: Operand, y: Operand, headroom: int, scale: float, subtract: bool
) -> Value | None:
    """One RESCALE for each operand, which an NPU does as part of the addition."""
    is_y_fine = y.scale <= x.scale
    coarse, fine = (x, y) if is_y_fine else (y, x)
    plain = PlainAddition(
        headroom=headroom,
        values=_values(fine),
        ratio=fine.scale / (2 * coarse.scale),
        sign=-1 if subtract and is_y_fine else 1,
        reach=(1 << (coarse.dtype.bits - 1)) + abs(coarse.zero_point),
        output=scale32(scale),
        limits=_limits(b),
    )
    short = short_addition(plain, double_round=b.target.has("doubleround"))
    if short is None:
        return None
    whole = 2.0 ** (headroom - 1)
    lhs, rhs = (
        b.rescale(
            t.value, short.fine if is_fine else whole, input_zp=t.zero_point, double_round=False
        )
        for t, is_fine in ((x, not is_y_fine), (y, is_y_fine))
    )
    total = b.sub(lhs, rhs) if subtract else b.add(lhs, rhs)
    return b.rescale(
        total,
        short.output,
        b.out.dtype,
        output_zp=b.out.zero_point,
        double_round=short.double_round,
    )


def _values(x: Operand) -> Array:
    """Each value that `x` can have, less its zero point."""
    codes = x.codes()
    if x.data is not None:
        is_held = np.zeros(codes.size, bool)
        is_held[x.data.ravel()] = True  # a negative code counts from the end
        codes = codes[is_held[codes]]
    return np.asarray(codes - x.zero_point)


def _limits(b: Context) -> tuple[int, int]:
    least, most = b.out.dtype.limits
    return least - b.out.zero_point, most - b.out.zero_point
