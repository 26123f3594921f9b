"""Convolutions, matrix products, pools and resizing."""

import numpy as np

from testkit.onnx_cases.sketch import case


def _window(d):
    """The spatial sizes of an input, a kernel that fits them, and the attributes."""
    count = d.choice([1, 2, 2, 3])
    kernel, dilations = d.numbers(count, 1, 3), d.numbers(count, 1, 2)
    settings = d.sometimes(strides=d.numbers(count, 1, 3))
    if d.chance(0.3):
        settings["auto_pad"] = d.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    else:
        pads = [d.randrange(size) for size in kernel * 2]
        settings |= d.sometimes(pads=pads, dilations=dilations, ceil_mode=d.randint(0, 1))
    return [2 * size - 1 + d.randint(0, 4) for size in kernel], kernel, settings


@case("Conv ConvTranspose")
def convolution(d):
    (sizes, kernel, settings), groups = _window(d), d.choice([1, 1, 2, 3])
    inputs, outputs = d.numbers(2, 1, 3)
    channels = [groups * outputs, inputs]
    if d.operator == "ConvTranspose":
        channels, strides = [groups * inputs, outputs], settings.get("strides", [1] * len(sizes))
        settings |= d.sometimes(output_padding=[d.randrange(step) for step in strides])
        if d.chance(0.2):
            settings.pop("pads", None)
            settings["output_shape"] = [
                max(1, n * step + d.randint(-2, 0)) for n, step in zip(sizes, strides, strict=True)
            ]
    x = d.data([d.randint(1, 2), groups * inputs, *sizes], least=-1, most=1)
    weights = d.either(d.values([*channels, *kernel], least=-1, most=1))
    bias = d.either(d.values([groups * outputs])) if d.chance() else ""
    d.node(x, weights, bias, group=groups, **settings, **d.sometimes(kernel_shape=kernel))


@case("MaxPool AveragePool LpPool")
def pool(d):
    sizes, kernel, settings = _window(d)
    flags = {name: d.randint(0, 1) for name in ("count_include_pad", "storage_order")}
    settings |= d.sometimes(p=d.randint(1, 3), **flags)
    outputs = d.randint(1, len(d.schema.outputs))
    d.node(d.data([*d.numbers(2, 1, 3), *sizes]), kernel_shape=kernel, outputs=outputs, **settings)


@case("MatMul")
def matrix_product(d):
    batches, (rows, depth, columns) = d.shape(0, 2), d.numbers(3, 1, 5)
    x = [*d.broadcasting_to(batches), rows, depth] if d.chance(0.8) else [depth]
    y = [*d.broadcasting_to(batches), depth, columns] if d.chance(0.8) else [depth]
    d.node(d.data(x), d.either(d.values(y)))


@case("Gemm")
def general_product(d):
    (rows, depth, columns), flips = d.numbers(3, 1, 5), d.numbers(2, 0, 1)
    x, y = ([rows, depth][:: -1 if flips[0] else 1], [depth, columns][:: -1 if flips[1] else 1])
    has_bias = d.opset < 11 or d.chance(0.7)
    bias = d.either(d.values(d.broadcasting_to([rows, columns]))) if has_bias else ""
    factors = d.sometimes(alpha=d.choice([1.0, 0.5]), beta=d.choice([0.0, 1.0, -0.5]))
    d.node(d.data(x), d.either(d.values(y)), bias, transA=flips[0], transB=flips[1], **factors)


@case("Resize Upsample")
def resize(d):
    is_modern, is_float = d.opset > 10, d.dtype.kind == "f"
    mode = d.choice(["nearest", "linear", *(["cubic"] if is_modern and is_float else [])])
    rank = d.choice([4, 4, 2, 3, 5]) if is_float or mode == "nearest" else 4
    shape = d.numbers(rank, 1, 7)
    axes = {2: [0, 1], 3: [1, 2], 4: d.choice([[2, 3], [2, 3], [1, 2]]), 5: [2, 3, 4]}[rank]
    factors = [1, 1.5, 2, 2, 2.3, 3, *([0.4, 0.5, 0.75] if d.operator == "Resize" else [])]
    scales = [d.choice(factors) if axis in axes else 1 for axis in range(rank)]
    x = d.data(shape, least=-3 if is_float else -100, most=3 if is_float else 100)
    if d.has("scales"):
        d.node(x, mode=mode, scales=list(map(float, scales)))
    elif not is_modern:
        d.node(x, d.constant(scales, np.float32), mode=mode)
    else:
        _modern_resize(d, x, mode, shape, axes, scales)


def _modern_resize(d, x, mode, shape, axes, scales):
    coordinates = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    coordinates += ["half_pixel_symmetric"] if d.opset >= 19 else []
    coordinates += ["tf_half_pixel_for_nn"] if d.opset < 13 else []
    settings = d.sometimes(
        coordinate_transformation_mode=d.choice([*coordinates, "tf_crop_and_resize"]),
        nearest_mode=d.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
        cubic_coeff_a=-0.5,
        extrapolation_value=7.0,
        axes=axes,
    )
    # With antialias, ONNX Runtime extrapolates at the wrong places of a channels-last image.
    is_crop = settings.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    if mode != "nearest" and d.dtype.kind == "f" and not (is_crop and axes == [1, 2]):
        settings |= d.sometimes(antialias=d.randint(0, 1))
    if mode == "cubic" or settings.get("antialias"):
        settings |= d.sometimes(exclude_outside=1)
    listed, region = settings.get("axes", range(len(shape))), []
    sizes = [max(1, int(shape[axis] * scales[axis])) for axis in listed]
    if is_crop:
        # ONNX Runtime does not crop an axis that keeps its size.
        changes = [size != shape[axis] for axis, size in zip(listed, sizes, strict=True)]
        region = [d.uniform(-0.2, 0.4) if change else 0 for change in changes]
        region += [d.uniform(0.6, 1.2) if change else 1 for change in changes]
    roi = d.constant(region, np.float32)
    if d.chance():
        d.node(x, roi, d.constant([scales[i] for i in listed], np.float32), mode=mode, **settings)
        return
    if "axes" in settings and not region:
        settings |= d.sometimes(keep_aspect_ratio_policy=d.choice(["not_larger", "not_smaller"]))
    no_scales = d.constant([], np.float32) if d.opset < 13 else ""
    d.node(x, roi, no_scales, d.constant(sizes, np.int64), mode=mode, **settings)
