"""Methods for the operators that work element by element."""

import numpy as np

from tosa_lower.errors import InvalidGraphError
from tosa_lower.tosa_ir.builder.core import BuilderCore, Parameter, as_elements
from tosa_lower.tosa_ir.graph import Value
from tosa_lower.tosa_ir.types import DType, NanMode, Op, RoundingMode


class ElementwiseMethods(BuilderCore):
    def abs(self, x: Value) -> Value:
        return self._one(Op.ABS, x)

    def bitwise_not(self, x: Value) -> Value:
        return self._one(Op.BITWISE_NOT, x)

    def ceil(self, x: Value) -> Value:
        return self._one(Op.CEIL, x)

    def clz(self, x: Value) -> Value:
        return self._one(Op.CLZ, x)

    def cos(self, x: Value) -> Value:
        return self._one(Op.COS, x)

    def erf(self, x: Value) -> Value:
        return self._one(Op.ERF, x)

    def exp(self, x: Value) -> Value:
        return self._one(Op.EXP, x)

    def floor(self, x: Value) -> Value:
        return self._one(Op.FLOOR, x)

    def identity(self, x: Value) -> Value:
        return self._one(Op.IDENTITY, x)

    def log(self, x: Value) -> Value:
        return self._one(Op.LOG, x)

    def logical_not(self, x: Value) -> Value:
        return self._one(Op.LOGICAL_NOT, x)

    def reciprocal(self, x: Value) -> Value:
        return self._one(Op.RECIPROCAL, x)

    def rsqrt(self, x: Value) -> Value:
        return self._one(Op.RSQRT, x)

    def sigmoid(self, x: Value) -> Value:
        return self._one(Op.SIGMOID, x)

    def sin(self, x: Value) -> Value:
        return self._one(Op.SIN, x)

    def tanh(self, x: Value) -> Value:
        return self._one(Op.TANH, x)

    def add(self, x: Value, y: Value) -> Value:
        return self._one(Op.ADD, x, y)

    def sub(self, x: Value, y: Value) -> Value:
        return self._one(Op.SUB, x, y)

    def intdiv(self, x: Value, y: Value) -> Value:
        return self._one(Op.INTDIV, x, y)

    def pow(self, x: Value, y: Value) -> Value:
        return self._one(Op.POW, x, y)

    def bitwise_and(self, x: Value, y: Value) -> Value:
        return self._one(Op.BITWISE_AND, x, y)

    def bitwise_or(self, x: Value, y: Value) -> Value:
        return self._one(Op.BITWISE_OR, x, y)

    def bitwise_xor(self, x: Value, y: Value) -> Value:
        return self._one(Op.BITWISE_XOR, x, y)

    def logical_and(self, x: Value, y: Value) -> Value:
        return self._one(Op.LOGICAL_AND, x, y)

    def logical_or(self, x: Value, y: Value) -> Value:
        return self._one(Op.LOGICAL_OR, x, y)

    def logical_xor(self, x: Value, y: Value) -> Value:
        return self._one(Op.LOGICAL_XOR, x, y)

    def logical_left_shift(self, x: Value, y: Value) -> Value:
        return self._one(Op.LOGICAL_LEFT_SHIFT, x, y)

    def logical_right_shift(self, x: Value, y: Value) -> Value:
        return self._one(Op.LOGICAL_RIGHT_SHIFT, x, y)

    def equal(self, x: Value, y: Value) -> Value:
        return self._one(Op.EQUAL, x, y)

    def greater(self, x: Value, y: Value) -> Value:
        return self._one(Op.GREATER, x, y)

    def greater_equal(self, x: Value, y: Value) -> Value:
        return self._one(Op.GREATER_EQUAL, x, y)

    def maximum(self, x: Value, y: Value, nan_mode: NanMode = NanMode.PROPAGATE) -> Value:
        return self._one(Op.MAXIMUM, x, y, nan_mode=nan_mode)

    def minimum(self, x: Value, y: Value, nan_mode: NanMode = NanMode.PROPAGATE) -> Value:
        return self._one(Op.MINIMUM, x, y, nan_mode=nan_mode)

    def arithmetic_right_shift(self, x: Value, y: Value, round: bool = False) -> Value:
        return self._one(Op.ARITHMETIC_RIGHT_SHIFT, x, y, round=bool(round))

    def mul(self, x: Value, y: Value, shift: Parameter = 0) -> Value:
        return self._one(Op.MUL, x, y, self._parameter(shift, DType.INT8))

    def negate(self, x: Value, *, input_zp: Parameter = 0, output_zp: Parameter = 0) -> Value:
        zero_points = [self._parameter(zp, x.dtype) for zp in (input_zp, output_zp)]
        return self._one(Op.NEGATE, x, *zero_points)

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        return self._one(Op.SELECT, condition, if_true, if_false)

    def clamp(self, x: Value, lo: float, hi: float, nan_mode: NanMode = NanMode.PROPAGATE) -> Value:
        """Float bounds are rounded to the type of `x`, and may be infinite."""
        lo, hi = as_elements([lo, hi], x.dtype).tolist()
        return self._one(Op.CLAMP, x, min_val=lo, max_val=hi, nan_mode=nan_mode)

    def table(self, x: Value, array: Parameter) -> Value:
        """Look up int8 in 256 entries, or interpolate int16 in 513, which gives int32."""
        return self._one(Op.TABLE, x, self._parameter(array, x.dtype))

    def cast(self, x: Value, dtype: DType) -> Value:
        return self._one(Op.CAST, x, dtype=dtype)

    def rescale(
        self,
        x: Value,
        dtype: DType,
        multiplier: Parameter,
        shift: Parameter,
        *,
        input_zp: Parameter = 0,
        output_zp: Parameter = 0,
        scale32: bool = True,
        rounding_mode: RoundingMode = RoundingMode.SINGLE_ROUND,
        input_unsigned: bool = False,
        output_unsigned: bool = False,
    ) -> Value:
        """Per channel when given several multipliers. An unsigned zero point is given unsigned."""
        multiplier = self._parameter(multiplier, DType.INT32 if scale32 else DType.INT16)
        return self._one(
            Op.RESCALE,
            x,
            multiplier,
            self._parameter(shift, DType.INT8),
            self._zero_point(input_zp, x.dtype, input_unsigned),
            self._zero_point(output_zp, dtype, output_unsigned),
            dtype=dtype,
            scale32=bool(scale32),
            rounding_mode=rounding_mode,
            per_channel=multiplier.size > 1,
            input_unsigned=bool(input_unsigned),
            output_unsigned=bool(output_unsigned),
        )

    def _zero_point(self, zero_point: Parameter, dtype: DType, unsigned: bool) -> Value:
        if unsigned and not isinstance(zero_point, Value):
            number, codes = np.asarray(zero_point).item(), 1 << dtype.bits
            if not 0 <= number < codes:
                raise InvalidGraphError(f"the zero point {number} does not fit unsigned {dtype}")
            zero_point = number - codes if number >= codes // 2 else number
        return self._parameter(zero_point, dtype)
