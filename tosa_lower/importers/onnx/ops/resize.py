"""Resize and Upsample: a Resize layer where that samples alike, and else one axis at a time."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import product

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.layers import DataLayout, ResizeMethod
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.budget import check_size
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.ops.layout import distinct_axes
from tosa_lower.importers.onnx.resampling import Filter, ResizedAxis, nearest_pixels
from tosa_lower.importers.onnx.steps import add, along, cast, div, mul, select, taken

_CROP = "tf_crop_and_resize"
_IMAGE_AXES = {DataLayout.NCHW: (2, 3), DataLayout.NHWC: (1, 2)}
_FIXED_POINT_ONE = 1 << 10


@reads("Resize", "Upsample")
def resize(op: Node) -> Tensor:
    x, method = op.input(0), op.attribute("mode")
    require(method in ("nearest", "linear", "cubic"), "the mode must be nearest, linear or cubic")
    # Each of these matters only in some modes.
    op.ignore("nearest_mode", "cubic_coeff_a", "exclude_outside", "antialias")
    op.ignore("extrapolation_value", "keep_aspect_ratio_policy")
    axes = _resized_axes(op, x)
    shape = tuple(axis.outputs for axis in axes)
    check_size(x.info.with_shape(shape))
    if 0 in shape:
        return op.constant(np.empty(shape), x.info)
    if shape == x.shape and _coordinates(op) != _CROP:  # as in ONNX Runtime, whatever the scales
        return x
    if method == "nearest":
        y = _nearest(op, x, axes)
    elif x.info.dtype.is_float:
        y = _interpolated(op, x, axes)
    else:
        y = _interpolated_integers(op, x, axes)
    return _extrapolated(op, y, axes) if _coordinates(op) == _CROP else y


def _coordinates(op: Node) -> str:
    mode: str = op.attribute("coordinate_transformation_mode", "asymmetric")
    return mode


def _resized_axes(op: Node, x: Tensor) -> list[ResizedAxis]:
    require(x.info.size, f"{x.info} has no elements to sample")
    chosen = distinct_axes(op.attribute("axes") or range(x.info.rank), x.info.rank)
    lengths = np.array([x.shape[axis] for axis in chosen])
    sizes, scales = _sizes_and_scales(op, lengths)
    crops = [(0.0, 1.0)] * len(chosen)
    if _coordinates(op) == _CROP:
        region = op.array(1, "roi").astype(np.float32)
        require(region.size == 2 * len(chosen), f"the roi does not fit {len(chosen)} axes")
        require(np.isfinite(region).all(), "the roi must be finite")
        crops = list(zip(*region.reshape(2, -1).tolist(), strict=True))
    op.ignore(1)
    axes = [ResizedAxis(length, length, 1) for length in x.shape]
    for axis, size, scale, crop in zip(chosen, sizes, scales.tolist(), crops, strict=True):
        axes[axis] = ResizedAxis(x.shape[axis], size, scale, crop)
        is_fractional = not math.isclose(size, scale * x.shape[axis], rel_tol=1e-6)
        if is_fractional and _coordinates(op) == "align_corners":
            op.session.note(
                f"{op.origin} aligns the corners of the whole pixels that it gives, as ONNX Runtime"
                " and PyTorch do; onnx.reference takes the size before it is rounded down"
            )
    return axes


def _sizes_and_scales(op: Node, lengths: Array) -> tuple[Sequence[int], Array]:
    """The model gives one of the two, and the other follows from it."""
    sizes = () if op.held(3) is None else op.integers(3, "sizes")
    position = 2 if op.type == "Resize" and op.opset > 10 else 1
    if "scales" in op.schema.attributes:
        scales = np.array(op.attribute("scales"), np.float32)
    else:
        given = () if op.held(position) is None else op.array(position, "scales")
        scales = np.array(given, np.float32).ravel()
    counts = sorted([len(sizes), len(scales)])
    require(counts == [0, len(lengths)], f"it needs either {len(lengths)} sizes or as many scales")
    if not sizes:
        require(((scales > 0) & (scales < np.inf)).all(), "each scale must be positive and finite")
        return [int(size) for size in lengths * scales.astype(np.float64)], scales
    scales = np.array(sizes, np.float32) / lengths.astype(np.float32)
    policy = op.attribute("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return sizes, scales
    require(policy in ("not_larger", "not_smaller"), "keep_aspect_ratio_policy has no such value")
    scales[:] = scales.min() if policy == "not_larger" else scales.max()
    return [int(size + 0.5) for size in (scales * lengths.astype(np.float32)).tolist()], scales


def _image_layout(axes: Sequence[ResizedAxis]) -> DataLayout | None:
    """The layout in which only the height and width change, if there is one."""
    changed = {place for place, axis in enumerate(axes) if not axis.is_unchanged}
    fitting = (layout for layout, places in _IMAGE_AXES.items() if changed <= set(places))
    return next(fitting, None) if len(axes) == 4 else None


def _nearest(op: Node, x: Tensor, axes: Sequence[ResizedAxis]) -> Tensor:
    pixels, only_repeats = [], True
    for axis in axes:
        rounding = op.attribute("nearest_mode", "ceil" if axis.scale < 1 else "floor")
        pixels.append(nearest_pixels(axis.positions(_coordinates(op)), axis.length, rounding))
        repeated = np.arange(axis.length).repeat(axis.outputs // axis.length)
        only_repeats &= np.array_equal(pixels[-1], repeated)
    if only_repeats and (layout := _image_layout(axes)):
        size = tuple(axes[place].outputs for place in _IMAGE_AXES[layout])
        return op.layer(layers.Resize(size, half_pixel_centers=True, data_layout=layout), x)
    for place, indices in enumerate(pixels):
        x = taken(op, x, place, indices)
    return x


def _interpolated(op: Node, x: Tensor, axes: Sequence[ResizedAxis]) -> Tensor:
    is_linear, smooths = op.attribute("mode") == "linear", op.attribute("antialias", 0)
    if is_linear and not smooths and (layer := _bilinear_layer(axes, _coordinates(op))):
        return op.layer(layer, x)
    plain = Filter.linear() if is_linear else Filter.cubic(op.attribute("cubic_coeff_a", -0.75))
    only_inside, y = bool(op.attribute("exclude_outside", 0)), cast(op, x, DataType.FLOAT32)
    for place, axis in enumerate(axes):
        if axis.is_unchanged:
            continue
        kernel = plain.widened(1 / axis.scale) if smooths and axis.scale < 1 else plain
        op.session.budget.count_operators(kernel.tap_count)
        op.session.budget.reserve(64 * axis.outputs * kernel.tap_count)
        positions = axis.positions(_coordinates(op))
        pixels, weights = kernel.taps(positions, axis.length, only_inside=only_inside)
        terms = [
            mul(op, taken(op, y, place, indices), along(shares, place, len(axes)))
            for indices, shares in zip(pixels.T, weights.T, strict=True)
        ]
        y = reduce(partial(add, op), terms)
    return cast(op, y, x.info.dtype)


def _bilinear_layer(axes: Sequence[ResizedAxis], coordinates: str) -> layers.Resize | None:
    """The layer knows only the sizes, so each scale must be their ratio unless corners align."""
    layout, aligns = _image_layout(axes), coordinates == "align_corners"
    is_centred = coordinates in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
    if layout is None or not (aligns or is_centred or coordinates == "asymmetric"):
        return None
    image = [axes[place] for place in _IMAGE_AXES[layout]]
    if not aligns and any(axis.scale != np.float32(axis.outputs / axis.length) for axis in image):
        return None
    size = tuple(axis.outputs for axis in image)
    if coordinates == "pytorch_half_pixel" and 1 in size:
        return None
    return layers.Resize(size, ResizeMethod.BILINEAR, aligns, is_centred, layout)


def _interpolated_integers(op: Node, x: Tensor, axes: Sequence[ResizedAxis]) -> Tensor:
    """ONNX Runtime's linear kernels, which add the corners in this order and then truncate.

    They work in float32, but for 8-bit NHWC images in weights with ten binary places.
    """
    layout, places = _image_layout(axes), _spatial_axes(axes)
    if op.attribute("mode") != "linear" or op.attribute("antialias", 0) or not places:
        raise UnsupportedError(
            "integers have only nearest and plain linear resizing; cast them to float first"
        )
    is_fixed = layout is DataLayout.NHWC and x.info.dtype.numpy.itemsize == 1
    wide = cast(op, x, DataType.SIGNED32 if is_fixed else DataType.FLOAT32)
    sides = (_neighbours(axes[place], _coordinates(op), is_fixed) for place in places)
    corners = []
    for corner in product(*sides):
        values, shares = wide, list[Array]()
        for place, (pixels, weights) in zip(places, corner, strict=True):
            values = taken(op, values, place, pixels)
            shares.insert(0, along(weights, place, len(axes)))
        corners.append(mul(op, values, reduce(np.multiply, shares)))
    total = reduce(partial(add, op), corners)
    return cast(op, div(op, total, _FIXED_POINT_ONE**2) if is_fixed else total, x.info.dtype)


def _spatial_axes(axes: Sequence[ResizedAxis]) -> tuple[int, ...]:
    """The two or three axes along which ONNX Runtime interpolates, or none if it cannot."""
    if layout := _image_layout(axes):
        return _IMAGE_AXES[layout]
    is_volume = len(axes) == 5 and axes[0].is_unchanged and axes[1].is_unchanged
    return tuple(range(len(axes)))[-3:] if is_volume or len(axes) in (2, 3) else ()


def _neighbours(axis: ResizedAxis, coordinates: str, is_fixed: bool) -> list[tuple[Array, Array]]:
    """The pixels before and after each position, each with their weights."""
    positions = axis.positions(coordinates).clip(0, axis.length - 1)
    before, one = np.floor(positions), _FIXED_POINT_ONE if is_fixed else 1
    after = np.minimum(before + 1, axis.length - 1)
    scaled = np.floor(positions * one) if is_fixed else positions
    return [
        (pixels.astype(np.int64), np.where(before == after, one / 2, np.abs(scaled - other * one)))
        for pixels, other in ((before, after), (after, before))
    ]


def _extrapolated(op: Node, y: Tensor, axes: Sequence[ResizedAxis]) -> Tensor:
    """What a crop samples outside the input is the `extrapolation_value`."""
    fill = np.float32(op.attribute("extrapolation_value")).astype(y.info.dtype.numpy)
    for place, axis in enumerate(axes):
        positions = axis.positions(_CROP)
        inside = (positions >= 0) & (positions <= axis.length - 1)
        if not inside.all():
            mask = op.constant(along(inside, place, len(axes)), DataType.BOOLEAN)
            y = select(op, mask, y, np.asarray(fill))
    return y
