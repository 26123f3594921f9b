"""Operators that warp an image, pool its regions, or put windows back into it."""

from math import prod

import numpy as np

from testkit.onnx_cases.sketch import case

_UNIT = {"least": -1, "most": 1}


@case("GridSample")
def grid_sample(d):
    mode = d.choice(["nearest", "linear", "cubic"])
    count = 2 if mode == "cubic" or d.opset < 20 else d.randint(2, 3)
    d.node(
        d.data([2, 3, *d.numbers(count, 2, 5)], **_UNIT),
        d.data([2, *d.numbers(count, 1, 4), count]),
        mode=f"bi{mode}" if d.opset < 20 and mode != "nearest" else mode,
        padding_mode=d.choice(["zeros", "border", "reflection"]),
        align_corners=d.randint(0, 1),
    )


@case("AffineGrid")
def affine_grid(d):
    """An axis of one point has no corners to align: the standard divides by zero."""
    count, is_aligned = d.randint(2, 3), d.randint(0, 1)
    size = d.constant([2, 3, *d.numbers(count, 1 + is_aligned, 4)])
    d.node(d.data([2, count, count + 1], **_UNIT), size, align_corners=is_aligned)


def _windows(d, count, most_dilation=2):
    """An image's sizes, a kernel, the numbers of windows, and the attributes."""
    kernel, strides, dilations = (d.numbers(count, 1, most) for most in (3, 2, most_dilation))
    pads, image = d.numbers(2 * count, 0, 2), d.numbers(count, 5, 7)
    spans = zip(image, kernel, strides, dilations, pads, pads[count:], strict=False)
    counts = [(n + a + b - (k - 1) * gap - 1) // step + 1 for n, k, step, gap, a, b in spans]
    return image, kernel, counts, {"strides": strides, "dilations": dilations, "pads": pads}


@case("DeformConv")
def deformable_convolution(d):
    image, kernel, counts, settings = _windows(d, 2)
    groups, offset_groups = d.randint(1, 2), d.choice([1, 2, 4])
    places = offset_groups * prod(kernel)
    d.node(
        d.data([2, 4, *image], **_UNIT),
        d.either(d.values([6, 4 // groups, *kernel], **_UNIT)),
        d.data([2, 2 * places, *counts]),
        d.data([6]) if d.chance() else "",
        d.data([2, places, *counts], **_UNIT) if d.chance() else "",
        group=groups,
        offset_group=offset_groups,
        **settings,
    )


@case("Col2Im")
def columns_to_image(d):
    """ONNX Runtime dilates rightly only with two axes, so the others have a test of their own."""
    count = d.randint(1, 3)
    image, kernel, counts, settings = _windows(d, count, 2 if count == 2 else 1)
    x = d.data([2, 2 * prod(kernel), prod(counts)], **_UNIT)
    d.node(x, d.constant(image), d.constant(kernel), **settings)


def _regions(d):
    """Six. Some reach outside an image of 9 x 9, by far or a little, and one has no extent."""
    corners = np.sort(d.values([6, 2, 2], least=-3, most=12), 1).reshape(6, 4)
    corners[:2] = (2, 3, 2, 3), (-40, -30, 50, 60)
    return corners


@case("RoiAlign")
def roi_align(d):
    d.node(
        d.data([2, 2, *d.numbers(2, 7, 9)], **_UNIT),
        d.either(_regions(d)),
        d.either(d.numbers(6, 0, 1)),
        mode=d.choice(["avg", "max"]),
        sampling_ratio=d.choice([0, 0, 1, 3]),
        **d.sometimes(
            output_height=d.randint(1, 3),
            output_width=d.randint(1, 3),
            spatial_scale=0.5,
            coordinate_transformation_mode=d.choice(["half_pixel", "output_half_pixel"]),
        ),
    )


@case("MaxRoiPool")
def max_roi_pool(d):
    regions = d.either(np.column_stack([d.numbers(6, 0, 1), _regions(d)]).astype(d.dtype))
    settings = d.sometimes(spatial_scale=0.5)
    d.node(d.data([2, 2, 9, 8]), regions, pooled_shape=d.numbers(2, 1, 7), **settings)


@case("MaxUnpool")
def max_unpool(d):
    """With many channels it is imported in another way."""
    count = d.randint(1, 3)
    kernel, strides, pads = (
        d.numbers(count, 2, 3),
        d.numbers(count, 1, 2),
        d.numbers(2 * count, 0, 1),
    )
    sizes = 2 * np.array(strides) + kernel - pads[:count] - pads[count:]
    shape = [2, d.choice([2, 4200 // 3**count]), *sizes.tolist()]
    settings = {"kernel_shape": kernel, "strides": strides, "pads": pads}
    d.add("MaxPool", d.data(shape), outputs=2, **settings)
    d.node(*d.nodes[-1].output, d.constant(shape) if d.chance() else "", **settings)
