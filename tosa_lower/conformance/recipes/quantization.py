"""Tests of RESCALE and CAST, on inputs solved to meet their ties and saturation edges."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft, Recipe, row_recipe
from tosa_lower.conformance.rounding import Scale, critical_values, pick_scale
from tosa_lower.tosa_ir import DType, Op, RoundingMode, Value
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array

# The shifts that follow the convolutions of published int8 networks, and a little on each side.
NETWORK_SHIFTS = range(32, 44)
_CHANNELS = 37


class _Setting(NamedTuple):
    """`turn` picks the zero points and the style of multiplier. No `shift` means several."""

    rounding: RoundingMode
    scale32: bool
    per_channel: bool
    turn: int
    shift: int | None = None
    unsigned: str = ""
    dynamic: bool = False

    def __str__(self) -> str:
        words = [
            self.rounding.name.removesuffix("_ROUND").lower(),
            "scale32" if self.scale32 else "scale16",
            "per_channel" if self.per_channel else "",
            f"shift{self.shift}" if self.shift is not None else "",
            f"unsigned_{self.unsigned}" if self.unsigned else "",
            "dynamic" if self.dynamic else "",
            str(self.turn),
        ]
        return "_".join(filter(None, words))


def _side(d: Draft, dtype: DType, unsigned: bool, turn: int) -> tuple[int, tuple[int, int]]:
    """A zero point, and the range of the values less that zero point."""
    low, high = dtype.limits
    zero_point = samples.zero_point(d.rng, dtype, turn)
    if unsigned and dtype is DType.INT16 and turn % 4 in (1, 2):
        zero_point = low
    return zero_point - low * unsigned, (low - zero_point, high - zero_point)


def _shift(d: Draft, row: Row, setting: _Setting) -> int:
    """A shift at which results are neither all zero nor all saturated."""
    if setting.shift is not None:
        return setting.shift
    narrowing = min(row.input.bits, row.output.bits + 8) - row.output.bits
    if row.output.bits > row.input.bits and d.rng.integers(2):
        narrowing = 0
    bits = 31 if setting.scale32 else 15
    return max(2, bits + narrowing + int(d.rng.integers(-1, 5)))


def _defined(values: tuple[int, int], scale: Scale, scale32: bool) -> tuple[int, int]:
    """The part of a range on which scaling is predictable."""
    if scale32:
        bound = 1 << (scale.shift - 1)
    else:
        bound = (((1 << 31) - (1 << 17)) << scale.shift) // max(scale.multiplier, 1)
    return max(values[0], -bound), min(values[1], bound - 1)


def _rescale(d: Draft, op: Op, row: Row, setting: _Setting) -> Value:
    input_unsigned, output_unsigned = setting.unsigned == "input", setting.unsigned == "output"
    input_zp, values = _side(d, row.input, input_unsigned, setting.turn)
    output_zp, results = _side(d, row.output, output_unsigned, setting.turn // 2 + setting.turn + 2)
    bits, reach = 31 if setting.scale32 else 15, (max(map(abs, values)), max(map(abs, results)))
    scales = [
        pick_scale(d.rng, _shift(d, row, setting), bits, setting.turn + channel, reach)
        for channel in range(_CHANNELS if setting.per_channel else 1)
    ]
    if setting.per_channel:  # a pruned channel, an unnormalized multiplier, and the greatest
        for channel, multiplier in ((5, 0), (18, 12345), (31, (1 << bits) - 1)):
            scales[channel] = scales[channel]._replace(multiplier=multiplier)
    columns = []
    for scale in scales:
        low, high = _defined(values, scale, setting.scale32)
        count = 258 if setting.per_channel else 1290
        if row.input is DType.INT8:
            columns.append(d.rng.permutation(np.resize(np.arange(low, high + 1), count)))
        else:
            columns.append(critical_values(d.rng, scale, (low, high), results, count))
    codes = (np.stack(columns, axis=-1) + input_zp).astype(row.input.numpy)
    x = d.feed(codes.reshape(2, 3, 43, -1), row.input)
    multipliers, shifts = zip(*scales, strict=True)
    return d.rescale(
        x,
        row.output,
        d.parameter(multipliers, DType.INT32 if setting.scale32 else DType.INT16, setting.dynamic),
        d.parameter(shifts, DType.INT8, setting.dynamic),
        input_zp=d.parameter(input_zp, row.input, setting.dynamic),
        output_zp=d.parameter(output_zp, row.output, setting.dynamic),
        scale32=setting.scale32,
        rounding_mode=setting.rounding,
        input_unsigned=input_unsigned,
        output_unsigned=output_unsigned,
    )


def _settings(row: Row) -> Iterator[_Setting]:
    single, double = RoundingMode.SINGLE_ROUND, RoundingMode.DOUBLE_ROUND
    for rounding, scale32 in product(RoundingMode, (True, False)):
        if (scale32 and row.input is DType.INT48) or (rounding is double and not scale32):
            continue
        turns = range(1 if rounding is RoundingMode.INEXACT_ROUND else 4)
        for per_channel, turn in product((False, True), turns):
            yield _Setting(rounding, scale32, per_channel, turn)
        if rounding is RoundingMode.INEXACT_ROUND:
            continue
        yield _Setting(rounding, scale32, True, 3, dynamic=True)
        for shift in (2, 30, 31, 32, 62) if scale32 else (2, 31, 47):
            yield _Setting(rounding, scale32, False, shift % 4, shift)
        if max(row.input.bits, row.output.bits) <= 16:
            for side, turn in product(("input", "output"), range(4)):
                yield _Setting(rounding, scale32, turn == 3, turn, unsigned=side)
    if (row.input, row.output) == (DType.INT32, DType.INT8):
        for rounding, shift in product((single, double), NETWORK_SHIFTS[1:]):
            yield _Setting(rounding, True, True, shift % 4, shift)
            for turn in (0, 1 + shift % 2):
                yield _Setting(rounding, True, False, turn, shift)


def _cast_inputs(d: Draft, source: DType, result: DType) -> Array:
    parts = [samples.edges(source, True), samples.anything(d.rng, source, (1000,))]
    if source is not DType.BOOL and source.bits <= 16:
        parts = [samples.every_code(source)]
    elif source.is_float and result.is_integer:
        whole = np.concatenate([np.arange(-130, 130), samples.edges(result)])
        ties = np.concatenate([whole, whole + 0.5, whole - 0.5]).astype(np.float32)
        parts += [ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)]
    elif result.is_float:  # halfway between neighbouring results, and just either side
        fraction = samples.float_format(result)[0]
        odd = (2 * d.rng.integers(1 << fraction, 2 << fraction, 300) + 1) * d.rng.choice(
            [-1, 1], 300
        )
        if source.is_float:
            ties = (odd * 2.0 ** (d.rng.integers(-4, 7, 300) - fraction)).astype(np.float32)
            parts += [ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)]
        else:
            parts += [(odd << d.rng.integers(0, 29 - fraction, 300)) + step for step in (-1, 0, 1)]
    x = np.concatenate(parts)
    if source.is_float:
        x = samples.representable(x, source)
    elif result is DType.BF16:  # Arm's reference model would round these twice, through float32
        x = x[x.astype(np.float32) == x]
    return x[x == x] if result.is_integer else x


def _cast(d: Draft, op: Op, row: Row, scalar: bool) -> Value:
    x = _cast_inputs(d, row.input, row.output)
    return d.cast(d.feed(d.rng.choice(x) if scalar else x, row.input), row.output)


def recipes() -> Iterator[Recipe]:
    for row in OPERATORS[Op.RESCALE].rows:
        for setting in _settings(row):
            yield row_recipe(Op.RESCALE, row, str(setting), _rescale, setting)
    for row in OPERATORS[Op.CAST].rows:
        yield row_recipe(Op.CAST, row, "edges", _cast, False)
        yield row_recipe(Op.CAST, row, "rank0", _cast, True)
