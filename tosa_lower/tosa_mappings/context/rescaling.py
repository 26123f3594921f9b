"""RESCALE for any scale, zero point and target, without breaking one of its REQUIREs."""

from functools import partial

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import UnsupportedError
from tosa_lower.rescale import Scaling, power_of_two, scale32
from tosa_lower.rescale.scaling import MAX_SHIFT, MIN_SHIFT
from tosa_lower.tosa_ir import DType, Op, RoundingMode, Value
from tosa_lower.tosa_mappings.context.trading import TradingHelpers
from tosa_lower.tosa_mappings.operand import Operand, TensorType

#: A real scale or its multiplier and shift: one, or one for each index of the last axis.
Scale = float | Array | Scaling

_INT32_MAX = (1 << 31) - 1


class RescalingHelpers(TradingHelpers):
    def widen(self, x: Operand, shift: int = 0) -> Value:
        """(x - zero point) * 2**shift, as int32."""
        if x.dtype is DType.INT8 and shift <= 21:
            return self._emit(x.value, power_of_two(shift), DType.INT32, x.zero_point, 0, False)
        wide = self.cast(x.value, DType.INT32)
        if x.info.dtype.is_narrow or x.dtype is DType.INT8:
            wide = self.sub(wide, x.zero_point)
        return self.shift_left(wide, shift)

    def less_offset(self, x: Value, offset: int | Array) -> Value:
        """x - offset as int32, saturating where an int32 `x` is too near the end of its range."""
        if x.dtype is DType.INT32 and np.any(offset):
            least, most = (np.clip(end + offset, *x.dtype.limits) for end in x.dtype.limits)
            x = self.minimum(self.maximum(x, least), most)
        return self.sub(self.cast(x, DType.INT32), offset)

    def requantize(
        self,
        x: Value,
        scale: Scale,
        to: TensorType,
        *,
        input_zp: int = 0,
        bound: int | None = None,
    ) -> Value:
        """`rescale` into the type and zero point of `to`."""
        return self.rescale(
            x, scale, to.dtype, input_zp=input_zp, output_zp=to.zero_point, bound=bound
        )

    def saturate(self, x: Value, to: TensorType, *, bound: int | None = None) -> Value:
        """An int32 plus the zero point of `to`, saturated to its type."""
        return self.rescale(
            x, 1.0, to.dtype, output_zp=to.zero_point, bound=bound, double_round=False
        )

    def narrow(self, x: Value, dtype: DType) -> Value:
        """Integers that are known to fit `dtype`. A CAST would wrap, which some targets cannot."""
        if dtype.bits >= x.dtype.bits or self.target.accepts(Op.CAST, narrows=True):
            return self.cast(x, dtype)
        return self._emit(x, power_of_two(0), dtype, 0, 0, False)

    def rescale(
        self,
        x: Value,
        scale: Scale,
        dtype: DType = DType.INT32,
        *,
        input_zp: int = 0,
        output_zp: int = 0,
        bound: int | None = None,
        double_round: bool = True,
    ) -> Value:
        """(x - input_zp) * scale + output_zp, saturated to `dtype`. It rounds as TFLite does.

        This is one RESCALE unless that could be unpredictable or the target lacks double rounding.
        `bound` promises that x - input_zp lies in [-bound, bound), which can save a guard.
        """
        scaling = scale if isinstance(scale, Scaling) else scale32(scale)
        if dtype is not DType.INT32:
            scaling = _capped(scaling, dtype)
        bound = min(bound or 1 << 31, (1 << (x.dtype.bits - 1)) + abs(input_zp))
        if double_round and not self.target.has("doubleround"):
            double_round = bool(((scaling.shift > 31) & (scaling.multiplier > 0)).any())
            # Where the other form would be refused too, the refusal should name the extension.
            has_arithmetic = all(self.target.allows(op, DType.INT32) for op in (Op.MUL, Op.ADD))
            if double_round and (has_arithmetic or self.allowed_error):
                return self._round_twice(x, scaling, dtype, input_zp, output_zp, bound)
        is_safe = bound <= 1 << (int(scaling.shift.min()) - 1)
        if not is_safe or (input_zp and x.dtype is not DType.INT8):
            x, input_zp = self.less_offset(x, input_zp), 0
        if not is_safe and dtype is DType.INT32:
            return self._multiply(x, scaling, output_zp, bound, double_round)
        if not is_safe:  # what this cuts off would saturate the result in any case
            reach = 1 << (np.minimum(scaling.shift, 32) - 1)
            x = self.maximum(self.minimum(x, reach - 1), -reach)
        if output_zp and dtype is not DType.INT8:
            wide = self.add(
                self._emit(x, scaling, DType.INT32, input_zp, 0, double_round), output_zp
            )
            return (
                wide
                if dtype is DType.INT32
                else self.narrow(self.clamp(wide, *dtype.limits), dtype)
            )
        return self._emit(x, scaling, dtype, input_zp, output_zp, double_round)

    def _round_twice(
        self, x: Value, scaling: Scaling, dtype: DType, input_zp: int, output_zp: int, bound: int
    ) -> Value:
        """DOUBLE_ROUND for a target that has only SINGLE_ROUND."""
        once = partial(self.rescale, dtype=dtype, output_zp=output_zp, double_round=False)
        high, rest = self._first_rounding(self.less_offset(x, input_zp), scaling)
        exact = once(high, rest, bound=bound + 1)
        if not self.allowed_error:
            return exact
        # The two modes' products differ by 2**30 before a shift of 32 or more: by a step at most.
        return self.trade(exact, once(x, scaling, input_zp=input_zp, bound=bound), 1)

    def _first_rounding(self, x: Value, scaling: Scaling) -> tuple[Value, Scaling]:
        """The high half of the product, and the scaling that rounds it as DOUBLE_ROUND would."""
        rounds_twice = scaling.shift > 31
        if rounds_twice.all():
            high = self.mul(x, scaling.multiplier, shift=31)
            return self.add(high, self.shift_right(high, 31)), power_of_two(31 - scaling.shift)
        # The other channels pass through unchanged, and keep their own scaling.
        high = self.mul(x, scaling.multiplier * rounds_twice, shift=31)
        high = self.add(self.add(high, self.shift_right(high, 31)), self.mul(x, 1 - rounds_twice))
        multiplier = np.where(rounds_twice, 1 << 30, scaling.multiplier)
        return high, Scaling.of(multiplier, scaling.shift - rounds_twice)

    def _multiply(
        self, x: Value, scaling: Scaling, output_zp: int, bound: int, double_round: bool
    ) -> Value:
        """An int32 result by MUL, which unlike RESCALE takes any input whose result fits."""
        if scaling.shift.size > 1:
            parts = [
                self.rescale(
                    self.slice_axis(x, -1, channel, 1),
                    Scaling.of(multiplier, shift),
                    output_zp=output_zp,
                    bound=bound,
                    double_round=double_round,
                )
                for channel, (multiplier, shift) in enumerate(zip(*scaling, strict=True))
            ]
            return self.concat(parts, -1)
        multiplier, shift = scaling.multiplier.item(), scaling.shift.item()
        if (multiplier, shift) == (_INT32_MAX, MIN_SHIFT):
            raise UnsupportedError("a scale of 2**29 or more into int32 is not supported")
        least, most = DType.INT32.limits
        half, divisor = 1 << (shift - 1), max(multiplier, 1)
        low = max(-((((-least + min(output_zp, 0)) << shift) + half) // divisor), least)
        high = min((((most - max(output_zp, 0)) << shift) + half - 1) // divisor, most)
        if low <= -bound and bound - 1 <= high:
            return self.add(self.mul(x, multiplier, shift), output_zp)
        result = self.add(self.mul(self.clamp(x, low, high), multiplier, shift), output_zp)
        result = self.select(self.greater(x, high), most, result)
        return self.select(self.greater(low, x), least, result)

    def _emit(
        self, x: Value, scaling: Scaling, dtype: DType, input_zp: int, output_zp: int, twice: bool
    ) -> Value:
        return self.tosa.rescale(
            x,
            dtype,
            *scaling,
            input_zp=input_zp,
            output_zp=output_zp,
            rounding_mode=RoundingMode.DOUBLE_ROUND if twice else RoundingMode.SINGLE_ROUND,
        )

    def rescale_wide(self, x: Value, scaling: Scaling, dtype: DType, output_zp: int = 0) -> Value:
        """RESCALE of an int48 by a 16-bit multiplier."""
        shift = np.clip(scaling.shift, MIN_SHIFT, MAX_SHIFT)
        if not output_zp or dtype is DType.INT8:
            return self.tosa.rescale(
                x, dtype, scaling.multiplier, shift, output_zp=output_zp, scale32=False
            )
        wide = self.rescale_wide(x, scaling, DType.INT32)
        return self.rescale(wide, 1.0, dtype, output_zp=output_zp, double_round=False)

    def narrow_sums(self, x: Value) -> Value:
        """An int48 that is known to fit, as int32."""
        if x.dtype is not DType.INT48:
            return x
        return self.rescale_wide(x, Scaling.of(1 << 14, 14), DType.INT32)


def _capped(scaling: Scaling, dtype: DType) -> Scaling:
    """Replace each scale that saturates `dtype` for all inputs but zero by a smaller such one."""
    exponent = dtype.bits + 1
    if scaling.shift.min() > 30 - exponent:
        return scaling
    huge, cap = scaling.real > 2.0**exponent, power_of_two(exponent)
    return Scaling(*(np.where(huge, new, old) for new, old in zip(cap, scaling, strict=True)))
