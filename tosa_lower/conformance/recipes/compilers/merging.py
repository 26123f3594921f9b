"""The pairs that compilers merge most often, in each case that the merged form must tell apart."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft, Recipe, drafted
from tosa_lower.conformance.recipes.compilers.identities import every_value
from tosa_lower.conformance.rounding import Scale, pick_scale
from tosa_lower.tosa_ir import DType, NanMode, Op, Value
from tosa_lower.tosa_ir.table import OPERATORS

_RANGES = {
    "narrower": ((-90, 100), (-20, 6)),
    "wider": ((-20, 6), (-90, 100)),
    "overlapping": ((-90, 6), (-20, 100)),
    "touching": ((-90, 6), (6, 100)),
    "above": ((-90, -20), (6, 100)),
    "below": ((6, 100), (-90, -20)),
}
_UNIT, _UP, _DOWN = Scale(1 << 30, 30), Scale(1 << 30, 27), Scale(1 << 30, 33)
# The two scales (None is any), then the zero points of the input, of the middle as written and as
# read, and of the output.
_RESCALES = {
    "down_and_up": (_DOWN, _UP, 0, 0, 0, 0),
    "up_and_down": (_UP, _DOWN, 0, 0, 0, 0),
    "halved_twice": (Scale(1 << 30, 31), Scale(1 << 30, 31), 0, 0, 0, 0),
    "moved_and_back": (_UNIT, _UNIT, -20, 30, 30, -20),
    "middle_read_otherwise": (None, None, 5, 30, -11, 2),
    "unit_first": (_UNIT, None, 5, -60, -60, 2),
    "unit_second": (None, _UNIT, 5, -60, -60, 2),
    "any": (None, None, -128, -7, -7, 127),
}
_CAST_TYPES = (DType.BOOL, DType.INT8, DType.INT16, DType.INT32, DType.FP16, DType.FP32)
_ZERO_POINT = -19
# What PAD adds to each axis, and the window's own padding and stride.
_PADDINGS = {
    "uneven": ([(0, 0), (2, 0), (0, 1), (0, 0)], (0, 0, 0, 0), (1, 1)),
    "padded_again": ([(0, 0), (1, 0), (1, 2), (0, 0)], (1, 2, 0, 1), (1, 1)),
    "strided": ([(0, 0), (0, 1), (2, 1), (0, 0)], (0, 0, 0, 0), (2, 2)),
    "past_the_kernel": ([(0, 0), (4, 3), (3, 0), (0, 0)], (0, 0, 0, 0), (1, 1)),
    "every_axis": ([(1, 0), (1, 1), (1, 1), (1, 2)], (0, 0, 0, 0), (1, 1)),
}


def _clamps(d: Draft, dtype: DType, name: str, modes: tuple[NanMode, NanMode]) -> Value:
    x = every_value(d, dtype)
    for bounds, mode in zip(_RANGES[name], modes, strict=True):
        x = d.clamp(x, *bounds, mode)
    return x


def _rescales(d: Draft, types: tuple[DType, DType, DType], name: str, per_channel: bool) -> Value:
    first, second, *zero_points = _RESCALES[name]
    narrow = samples.spanning(d.rng, -128, 127, (1, 8, 8, 8))
    x = d.feed(
        narrow if types[0] is DType.INT8 else narrow * 8 + d.rng.integers(0, 8, narrow.shape),
        types[0],
    )
    for scale, dtype, input_zp, output_zp in zip(
        (first, second), types[1:], zero_points[::2], zero_points[1::2], strict=True
    ):
        scales = [
            scale or pick_scale(d.rng, int(d.rng.integers(30, 33)), 31, style, (127, 127))
            for style in range(x.shape[-1] if per_channel else 1)
        ]
        x = d.rescale(
            x,
            dtype,
            *zip(*scales, strict=True),
            input_zp=input_zp if x.dtype is DType.INT8 else 0,
            output_zp=output_zp if dtype is DType.INT8 else 0,
        )
    return x


def _through_unsigned(d: Draft, written: bool, read: bool) -> Value:
    x = d.rescale(
        every_value(d, DType.INT8), DType.INT8, *_UNIT, output_zp=100, output_unsigned=written
    )
    return d.rescale(x, DType.INT8, *_UNIT, input_zp=100, input_unsigned=read)


def _casts(d: Draft, source: DType, middle: DType, result: DType) -> Value:
    """A float in the middle may keep more precision than its type has, so it must not decide."""
    shape = (401,)
    if source.is_float and middle.is_float:
        x = samples.representable(
            d.rng.integers(-200, 200, shape) + d.rng.choice([0.25, 0.75], shape), source
        )
    elif source.is_float:
        scales = 2.0 ** d.rng.integers(
            -2, 14 if result is DType.FP16 or source is DType.FP16 else 20, shape
        )
        x = samples.representable(d.rng.integers(-8, 8, shape) / 4 * scales, source)
    else:
        x = samples.anything(d.rng, source, shape)
        if source is not DType.BOOL and (middle.is_float or result is DType.FP16):
            x = x >> max(
                0, source.bits - (24 if middle is DType.FP32 and result.is_integer else 11)
            )
    return d.cast(d.cast(d.feed(x, source), middle), result)


def _padded(d: Draft, op: Op, dtype: DType, name: str, value: float) -> Value:
    padding, pad, stride = _PADDINGS[name]
    image = samples.moderate(d.rng, dtype, (1, 6, 6, 3))
    if op is Op.MAX_POOL2D:  # mostly below zero, so that the padding can win
        image = np.minimum(image, d.rng.permuted(image, axis=1))
    x = d.pad(d.feed(image, dtype), padding, value)
    zero_point, channels = _ZERO_POINT if dtype is DType.INT8 else 0, x.shape[-1]
    attributes: dict[str, Any] = {
        "out_pad" if op is Op.TRANSPOSE_CONV2D else "pad": pad,
        "stride": stride,
    }
    if op is Op.MAX_POOL2D:
        return d.max_pool2d(x, kernel=(3, 3), **attributes)
    if op is Op.AVG_POOL2D:
        return d.avg_pool2d(
            x, kernel=(3, 3), input_zp=zero_point, output_zp=zero_point, **attributes
        )
    shape = (3, 3, channels, 1) if op is Op.DEPTHWISE_CONV2D else (4, 3, 3, channels)
    weights = d.const(samples.moderate(d.rng, dtype, shape), dtype)
    bias = d.const([5], dtype if dtype.is_float else DType.INT32)
    result: Value = d.apply(op, x, weights, bias, input_zp=zero_point, **attributes)
    return result


def _padding_recipes() -> Iterator[Recipe]:
    windows = Op.CONV2D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D, Op.AVG_POOL2D, Op.MAX_POOL2D
    for op, dtype in product(windows, (DType.INT8, DType.FP32)):
        values: dict[str, float] = {"zero": 0, "one": 1}
        if dtype is DType.INT8:
            values = {"zero_point": _ZERO_POINT, "zero": 0}
        if op is Op.MAX_POOL2D:
            values = {"least": -128 if dtype is DType.INT8 else -np.inf, **values}
        for (rank, (word, value)), name in product(enumerate(values.items()), _PADDINGS):
            if rank == 0 or name == "uneven":  # the first value is the one that invites a merge
                variant = f"{dtype}_{name}_with_{word}"
                yield drafted(
                    "compiler", f"PAD_{op.name}", variant, _padded, op, dtype, name, value
                )


def recipes() -> Iterator[Recipe]:
    propagate = NanMode.PROPAGATE, NanMode.PROPAGATE
    for dtype, name in product((DType.INT8, DType.INT16, DType.FP32), _RANGES):
        yield drafted("compiler", "CLAMP_CLAMP", f"{dtype}_{name}", _clamps, dtype, name, propagate)
    for first, second in product(NanMode, repeat=2):
        variant = f"fp32_{first.name}_then_{second.name}".lower()
        yield drafted(
            "compiler", "CLAMP_CLAMP", variant, _clamps, DType.FP32, "narrower", (first, second)
        )
    int8, int16, int32 = DType.INT8, DType.INT16, DType.INT32
    chains = (
        (int8, int8, int8),
        (int8, int16, int8),
        (int8, int32, int8),
        (int32, int8, int32),
        (int32, int32, int8),
    )
    for types, name in product(chains, _RESCALES):
        for per_channel in (False, True) if name == "any" else (False,):
            variant = "_".join([*map(str, types), name]) + ("_per_channel" if per_channel else "")
            yield drafted(
                "compiler", "RESCALE_RESCALE", variant, _rescales, types, name, per_channel
            )
    for name, sides in {
        "written": (True, False),
        "read": (False, True),
        "both": (True, True),
    }.items():
        yield drafted("compiler", "RESCALE_RESCALE", f"unsigned_{name}", _through_unsigned, *sides)
    casts = {(row.input, row.output) for row in OPERATORS[Op.CAST].rows}
    for source, middle, result in product(_CAST_TYPES, repeat=3):
        if (source, middle) in casts and (middle, result) in casts:
            variant = f"{source}_{middle}_{result}"
            yield drafted("compiler", "CAST_CAST", variant, _casts, source, middle, result)
    yield from _padding_recipes()
