"""Resizing: by RESIZE where it samples the very positions that TFLite does, else by gathering."""

from fractions import Fraction
from math import lcm
from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale import Scaling
from tosa_lower.rescale.scaling import round_half_away
from tosa_lower.tosa_ir import DType, Op, ResizeMode, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.windows import channels_last, restore_layout
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.registry import standard

_BITS = 10  # of a position's fraction in TFLite's integer kernel
_UNIT = 1 << _BITS
_MOST_UNITS = 2048  # to a pixel, in RESIZE
_MOST_FACTOR = 32  # for which a sliding window is still the cheaper way


class _Grid(NamedTuple):
    """Output i samples the input at (i * step + offset) / unit: RESIZE's parameters for an axis."""

    unit: int
    step: int
    offset: int
    length: int
    outputs: int

    @classmethod
    def of(cls, start: Fraction, step: Fraction, length: int, count: int) -> "_Grid":
        if length == 1:  # every position gives the one element
            start, step = Fraction(0), Fraction(1, 1 << count.bit_length())
        elif count == 1:
            step = Fraction(1)
        unit = lcm(start.denominator, step.denominator)
        return cls(unit, int(step * unit), int(start * unit), length, count)

    @classmethod
    def centred(cls, length: int, factor: int) -> "_Grid":
        """Each pixel becomes `factor` pixels around its centre."""
        return cls(2 * factor, 2, 1 - factor, length, length * factor)

    def in_units(self, unit: int) -> "_Grid":
        """The same positions, with `unit` to a pixel."""
        step, offset = (number * unit // self.unit for number in (self.step, self.offset))
        return self._replace(unit=unit, step=step, offset=offset)

    @property
    def factor(self) -> int:
        """The number of outputs to a pixel, rounded down."""
        return self.unit // self.step

    def window(self) -> list[int]:
        """Weights that interpolate pixels which are repeated `factor` times, or [] if none do."""
        if self.outputs > self.length * self.factor or self.factor > _MOST_FACTOR:
            return []
        if (self.step, self.offset) == (1, 0):
            return [1] * self.factor
        is_centred = self[:3] == _Grid.centred(self.length, self.factor)[:3]
        return [1, *[2] * (self.factor - 1), 1] if is_centred and self.factor % 2 == 0 else []

    @property
    def border(self) -> int:
        return (self.outputs - 1) * self.step + self.offset - (self.length - 1) * self.unit

    def positions(self) -> Array:
        return np.clip(
            (np.arange(self.outputs) * self.step + self.offset) / self.unit, 0, self.length - 1
        )

    def is_allowed(self, b: Context) -> bool:
        unit = self.unit
        return (
            max(self.length, self.outputs) < 16384
            and unit <= min(_MOST_UNITS, self.step * b.target.bounds.scale)
            and self.step < 16 * unit
            and -unit <= self.offset < 16 * unit
            and -16 * unit <= self.border < unit
        )


def _resized(b: Context, x: Value, grids: list[_Grid], mode: ResizeMode) -> Value | None:
    factor = grids[0].factor
    is_upscale = all(grid == _Grid.centred(grid.length, factor) for grid in grids)
    images, *_, channels = x.shape
    quantities = {"batch": images, "channels": channels, "upscale": factor if is_upscale else 0}
    if not (
        b.target.allows(Op.RESIZE, x.dtype)
        and b.target.accepts(Op.RESIZE, mode=mode, **quantities)
        and all(grid.is_allowed(b) for grid in grids)
    ):
        return None
    scale = [number for grid in grids for number in (grid.unit, grid.step)]
    offset, border = [grid.offset for grid in grids], [grid.border for grid in grids]
    return b.tosa.resize(x, scale=scale, offset=offset, border=border, mode=mode)


def _repeated(b: Context, x: Value, factors: list[int]) -> Value:
    """Each pixel so many times down and across."""
    images, height, width, channels = x.shape
    x = b.reshape(x, (1, images * height, width, channels))
    grids = [_Grid.centred(*axis) for axis in zip(x.shape[1:3], factors, strict=True)]
    result = _resized(b, x, grids, ResizeMode.NEAREST)
    if result is None:
        result = b.broadcast_to(
            b.reshape(x, (-1, 1, channels)), (x.size // channels, factors[1], channels)
        )
        rows = b.reshape(result, (images * height, 1, -1))
        result = b.broadcast_to(rows, (images * height, factors[0], rows.shape[2]))
    return b.reshape(result, (images, height * factors[0], width * factors[1], channels))


def _bilinear_sums(b: Context, x: Value, grids: list[_Grid]) -> Value | None:
    """What a bilinear RESIZE of integers gives. An enlargement can do without that operator.

    Each pixel is then repeated, and a window as long as the factor slides over the copies. It
    covers as many copies of each neighbour as that neighbour's weight.
    """
    if sums := _resized(b, x, grids, ResizeMode.BILINEAR):
        return sums
    windows = [grid.window() for grid in grids]
    if not all(windows) or (x.dtype is DType.INT16 and not b.target.has("int16")):
        return None
    starts, sizes = [], []
    for axis, (grid, window) in enumerate(zip(grids, windows, strict=True), start=1):
        first, last = (b.slice_axis(x, axis, edge, 1) for edge in (0, grid.length - 1))
        x = b.concat([first, x, last] if grid.offset else [x, last], axis)
        starts.append(grid.factor // 2 if grid.offset else 0)
        sizes.append(grid.outputs + len(window) - 1)
    x = _repeated(b, x, [grid.factor for grid in grids])
    x = b.slice(x, (0, *starts, 0), (x.shape[0], *sizes, x.shape[3]))
    weights = np.repeat(np.outer(windows[0], windows[1])[:, :, None, None], x.shape[3], 2)
    no_bias = b.const([0], DType.INT48 if x.dtype is DType.INT16 else DType.INT32)
    return b.tosa.depthwise_conv2d(x, b.const(weights, DType.INT8), no_bias)


def _rounded_by_shifting(b: Context, x: Value, grids: list[_Grid], bits: int) -> Value | None:
    """Bilinear int8 with ties away from zero, by a RESCALE that only shifts. An NPU fuses that.

    DOUBLE_ROUND moves a product 2**30 away from zero. With a multiplier of 2**16, which is what
    Ethos-U85 applies, and grids 2**15 times as fine, that is half of the step between two sums.
    """
    if not (b.optimize and b.target.has("doubleround") and x.dtype is DType.INT8 and 0 < bits <= 7):
        return None
    finer = [grids[0].in_units(_MOST_UNITS), grids[1].in_units((1 << (bits + 15)) // _MOST_UNITS)]
    sums = _resized(b, x, finer, ResizeMode.BILINEAR)
    return sums and b.rescale(sums, Scaling.of(1 << 16, 31 + bits), x.dtype)


def _ratio(layer: layers.Resize, length: int, count: int) -> tuple[int, int]:
    return (length - 1, count - 1) if layer.align_corners and count > 1 else (length, count)


def _float_positions(layer: layers.Resize, length: int, count: int) -> Array:
    """Pixel positions as TFLite works them out, in float32."""
    scale = np.divide(*np.array(_ratio(layer, length, count), np.float32))
    return np.asarray((np.arange(count, dtype=np.float32) + 0.5 * layer.half_pixel_centers) * scale)


def _ideal_grid(layer: layers.Resize, length: int, count: int, shift: Fraction) -> _Grid:
    step = Fraction(*_ratio(layer, length, count))
    return _Grid.of(step / 2 * layer.half_pixel_centers - shift, step, length, count)


@standard.maps(layers.Resize)
def resize(b: Context, layer: layers.Resize, x: Operand) -> Value:
    """reference/resize_nearest_neighbor.h and resize_bilinear.h.

    Output i samples the input at i * ratio, or with half-pixel centres at (i + 0.5) * ratio - 0.5.
    The kernels work that out in float32, or for signed bilinear codes with ten binary places.
    """
    if x.shape == b.out.shape and not (layer.align_corners and layer.half_pixel_centers):
        return x.value
    image = channels_last(b, x.value, layer.data_layout)
    axes = list(zip(image.shape[1:3], layer.size, strict=True))
    if image.shape[1:3] == (1, 1):
        image = b.broadcast_to(image, (image.shape[0], *layer.size, image.shape[3]))
    elif layer.method is layers.ResizeMethod.NEAREST_NEIGHBOR:
        image = _nearest(b, layer, image, axes)
    elif x.is_float or x.is_unsigned:
        image = _bilinear_in_float(b, layer, image, axes)
    else:
        image = _bilinear_in_fixed_point(b, layer, image, axes)
    return restore_layout(b, image, layer.data_layout)


def _nearest(b: Context, layer: layers.Resize, x: Value, axes: list[tuple[int, int]]) -> Value:
    rounded = round_half_away if layer.align_corners else np.floor
    wanted = [np.minimum(rounded(_float_positions(layer, *axis)), axis[0] - 1) for axis in axes]
    grids = [_ideal_grid(layer, *axis, Fraction(not layer.align_corners, 2)) for axis in axes]
    sampled = [np.floor(grid.positions() + 0.5) for grid in grids]
    if all(map(np.array_equal, wanted, sampled)) and (
        result := _resized(b, x, grids, ResizeMode.NEAREST)
    ):
        return result
    factors = [max(count // length, 1) for length, count in axes]
    repeats = [
        np.arange(n * factor) // factor for (n, _), factor in zip(axes, factors, strict=True)
    ]
    if all(map(np.array_equal, wanted, repeats)):
        return _repeated(b, x, factors)
    for axis, indices in enumerate(wanted, start=1):
        x = b.take(x, axis, indices)
    return x


def _around(b: Context, x: Value, axis: int, positions: Array) -> tuple[Value, Value, Array]:
    """The pixels before and after each position, and its distance from the first."""
    lower, upper = (np.clip(f(positions), 0, x.shape[axis] - 1) for f in (np.floor, np.ceil))
    distance = (positions - lower).reshape([-1] + [1] * (3 - axis))
    return b.take(x, axis, lower), b.take(x, axis, upper), distance


def _blended(b: Context, x: Value, axis: int, grid: _Grid) -> Value:
    """An int32 image interpolated along one axis, times the grid's unit."""
    lower, upper, distance = _around(b, x, axis, grid.positions())
    share = np.rint(distance * grid.unit)
    return b.add(b.mul(lower, grid.unit - share), b.mul(upper, share))


def _bilinear_in_float(
    b: Context, layer: layers.Resize, x: Value, axes: list[tuple[int, int]]
) -> Value:
    """TFLite's float kernel, which it uses for uint8 too."""
    half = Fraction(layer.half_pixel_centers, 2)
    grids = [_ideal_grid(layer, *axis, half) for axis in axes]
    units = grids[0].unit * grids[1].unit
    # If the weights have few binary places, no float operation rounds, so integers give the same.
    # The kernel has weights for a lone pixel too, although its grid does not show them.
    has_short_weights = all(length > 1 or count.bit_count() == 1 for length, count in axes)
    is_exact = units.bit_count() == 1 and units <= 1 << 15 and has_short_weights
    if x.dtype.is_float and (result := _resized(b, x, grids, ResizeMode.BILINEAR)):
        return result
    if x.dtype.is_integer and is_exact:
        sums = _bilinear_sums(b, x, grids)
        if sums is None and not b.target.has("pro-fp"):
            sums = _blended(b, _blended(b, b.cast(x, DType.INT32), 1, grids[0]), 2, grids[1])
        if sums is not None:
            return b.rescale(sums, 1 / units, x.dtype, bound=units << 8, double_round=False)
    real = x if x.dtype.is_float else b.add(b.cast(x, DType.FP32), 128.0)
    rows, columns = (_float_positions(layer, *axis) - float(half) for axis in axes)
    top, bottom, dy = _around(b, real, 1, rows)
    (top_left, top_right, dx), (bottom_left, bottom_right, _) = (
        _around(b, row, 2, columns) for row in (top, bottom)
    )
    total = b.mul(b.mul(top_left, 1 - dy), 1 - dx)
    for corner, y_share, x_share in (
        (bottom_left, dy, 1 - dx),
        (top_right, 1 - dy, dx),
        (bottom_right, dy, dx),
    ):
        total = b.add(total, b.mul(b.mul(corner, y_share), x_share))
    return (
        total
        if x.dtype.is_float
        else b.cast(b.sub(b.tosa.floor(b.add(total, 0.5)), 128.0), x.dtype)
    )


def _bilinear_in_fixed_point(
    b: Context, layer: layers.Resize, x: Value, axes: list[tuple[int, int]]
) -> Value:
    """TFLite's signed kernel: positions have ten binary places, and ties go away from zero."""
    grids = []
    for length, count in axes:
        pixels, outputs = _ratio(layer, length, count)
        step = (_UNIT * pixels + outputs // 2) // outputs
        start = (step // 2 - _UNIT // 2) * layer.half_pixel_centers
        grids.append(_Grid.of(Fraction(start, _UNIT), Fraction(step, _UNIT), length, count))
    bits = (grids[0].unit * grids[1].unit).bit_length() - 1
    if result := _rounded_by_shifting(b, x, grids, bits):
        return result
    if bits + x.dtype.bits <= 29:
        sums = _bilinear_sums(b, x, grids)
        if sums is None:
            sums = _blended(b, _blended(b, b.cast(x, DType.INT32), 1, grids[0]), 2, grids[1])
        away = Scaling.of((1 << 30) + 1, 30 + bits)  # just over 2**-bits: ties go away from zero
        return b.rescale(b.narrow_sums(sums), away, x.dtype, bound=1 << 29, double_round=False)
    # An int16 image's sum needs 36 bits, so the low ten bits of `rows` are blended separately.
    down, across = (grid.in_units(_UNIT) for grid in grids)
    rows = _blended(b, b.cast(x, DType.INT32), 1, down)
    high, low = (
        _blended(b, part, 2, across)
        for part in (b.shift_right(rows, _BITS), b.low_bits(rows, _BITS))
    )
    sign = b.shift_right(b.add(high, b.shift_right(low, _BITS)), 31)
    total = b.add(high, b.shift_right(b.add(low, sign), _BITS))
    return b.narrow(b.shift_right(total, _BITS, round=True), x.dtype)
