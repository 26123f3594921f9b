"""Operators that work element by element, RESCALE among them."""

from tosa_lower.tosa_ir.graph import Value
from tosa_lower.tosa_ir.rules.inspection import Inspection
from tosa_lower.tosa_ir.types import DType, RoundingMode, Shape

_ROUNDING_EXTENSIONS = {
    RoundingMode.DOUBLE_ROUND: "EXT-DOUBLEROUND",
    RoundingMode.INEXACT_ROUND: "EXT-INEXACTROUND",
}


def same_shape(check: Inspection, x: Value) -> Shape:
    return x.shape


def broadcast(check: Inspection, *operands: Value) -> Shape | None:
    shapes = [operand.shape for operand in operands]
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    if len(set(map(len, shapes))) > 1:
        check.error("the operands must have one rank", shapes=shapes)
        return None
    if any(len(set(sizes) - {1}) > 1 for sizes in zip(*shapes, strict=True)):
        check.error("each dimension must be equal in the operands, or 1", shapes=shapes)
        return None
    return tuple(map(max, *shapes))


def mul(check: Inspection, x: Value, y: Value, shift: Value) -> Shape | None:
    check.scalar("shift", shift)
    return broadcast(check, x, y)


def negate(check: Inspection, x: Value, input_zp: Value, output_zp: Value) -> Shape:
    check.zero_point("input1_zp", input_zp)
    check.zero_point("output_zp", output_zp)
    return x.shape


def clamp(check: Inspection, x: Value) -> Shape:
    low, high = check.attributes["min_val"], check.attributes["max_val"]
    if not low <= high:
        check.error("the bounds must be in order, and not NaN", min_val=low, max_val=high)
    elif x.dtype.is_integer:
        least, greatest = x.dtype.limits
        if low < least or high > greatest or low % 1 or high % 1:
            check.error(f"the bounds must be {x.dtype} values", min_val=low, max_val=high)
    return x.shape


def table(check: Inspection, x: Value, entries: Value) -> Shape:
    size = {DType.INT8: 256, DType.INT16: 513}.get(x.dtype)
    if size and entries.size != size:
        check.error(f"an {x.dtype} table must have {size} entries", entries=entries.size)
    return x.shape


def _rescale_zero_point(check: Inspection, name: str, operand: Value, unsigned: bool) -> None:
    if not (unsigned and operand.dtype is DType.INT16):
        check.zero_point(name, operand)
    elif (value := check.scalar(name, operand)) and value % 65536 != 32768:
        check.error(f"{name} must be 0 or 32768 for unsigned int16", value=value % 65536)


def rescale(
    check: Inspection, x: Value, multiplier: Value, shift: Value, input_zp: Value, output_zp: Value
) -> Shape:
    attributes = check.attributes
    scale32, rounding = attributes["scale32"], attributes["rounding_mode"]
    input_unsigned, output_unsigned = attributes["input_unsigned"], attributes["output_unsigned"]
    _rescale_zero_point(check, "input_zp", input_zp, input_unsigned)
    _rescale_zero_point(check, "output_zp", output_zp, output_unsigned)
    if multiplier.dtype is not (DType.INT32 if scale32 else DType.INT16):
        rule = "multiplier must be int32 with scale32, and int16 without"
        check.error(rule, type=multiplier.dtype, scale32=scale32)
    if scale32 and x.dtype is DType.INT48:
        check.error("an int48 input cannot use scale32")
    if not scale32 and rounding == RoundingMode.DOUBLE_ROUND:
        check.error("DOUBLE_ROUND needs scale32")
    if rounding in _ROUNDING_EXTENSIONS:
        check.needs.add(_ROUNDING_EXTENSIONS[rounding])
    if input_unsigned and output_unsigned:
        check.error("input and output cannot both be unsigned")
    if (input_unsigned or output_unsigned) and max(x.dtype.bits, output_zp.dtype.bits) > 16:
        rule = "unsigned data can be rescaled only between 8 and 16 bits"
        check.error(rule, input=x.dtype, output=output_zp.dtype)
    if attributes["per_channel"] and not x.shape:
        check.error("per_channel needs an input of rank 1 or more")
        return x.shape
    channels = x.shape[-1] if attributes["per_channel"] else 1
    if multiplier.shape != (channels,) or shift.shape != (channels,):
        rule = f"multiplier and shift must have shape [{channels}]"
        check.error(rule, multiplier=multiplier.shape, shift=shift.shape)
    return x.shape
