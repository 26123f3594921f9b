"""Convolutions, pooling, matrix products, transforms and reductions."""

from collections.abc import Sequence

from tosa_lower.tosa_ir.graph import Value
from tosa_lower.tosa_ir.rules.inspection import Inspection
from tosa_lower.tosa_ir.types import Shape


def _stride(check: Inspection, axes: int) -> Sequence[int] | None:
    stride: Sequence[int] = check.attributes["stride"]
    if not (check.has_length("stride", stride, axes) and check.at_least("stride", stride, 1)):
        return None
    check.within_level("stride", stride, check.level.stride)
    return stride


def _slide(check: Inspection, x: Value, window: Sequence[int]) -> list[int] | None:
    """The positions of a window, along each spatial axis of the padded input."""
    pad, stride = check.attributes["pad"], _stride(check, len(window))
    check.within_level("kernel", window, check.level.kernel)
    if not (check.has_length("pad", pad, 2 * len(window)) and check.at_least("pad", pad, 0)):
        return None
    check.within_level("pad", pad, check.level.kernel)
    if stride is None:
        return None
    positions = []
    for axis, (size, step) in enumerate(zip(window, stride, strict=True)):
        padded = x.shape[axis + 1] + pad[2 * axis] + pad[2 * axis + 1]
        if padded < size or (padded - size) % step:
            rule = "the padded input less the window must be a whole number of strides"
            check.error(rule, axis=axis + 1, padded=padded, window=size, stride=step)
        else:
            positions.append((padded - size) // step + 1)
    return positions if len(positions) == len(window) else None


def _dilated_slide(check: Inspection, x: Value, kernel: Shape) -> list[int] | None:
    dilation = check.attributes["dilation"]
    if not (
        check.has_length("dilation", dilation, len(kernel))
        and check.at_least("dilation", dilation, 1)
    ):
        return None
    pairs = list(zip(kernel, dilation, strict=True))
    window = [(size - 1) * step + 1 for size, step in pairs]
    if max(window) <= check.level.kernel:  # else the window is reported
        check.within_level("kernel * dilation", [k * d for k, d in pairs], check.level.kernel)
    return _slide(check, x, window)


def _channels(check: Inspection, weight_inputs: int, outputs: int) -> None:
    """What every convolution asks of its channels, bias and zero points."""
    x, _, bias, input_zp, weight_zp = check.operator.inputs
    check.agree("the input channels", input=x.shape[-1], weight=weight_inputs)
    if bias.shape[0] not in (1, outputs):
        rule = "bias must have one element, or one for each output channel"
        check.error(rule, bias=bias.shape[0], channels=outputs)
    check.zero_point("input_zp", input_zp)
    check.zero_point("weight_zp", weight_zp)


def convolution(check: Inspection, x: Value, weight: Value, *_: Value) -> Shape | None:
    _channels(check, weight.shape[-1], weight.shape[0])
    sizes = _dilated_slide(check, x, weight.shape[1:-1])
    return None if sizes is None else (x.shape[0], *sizes, weight.shape[0])


def depthwise_convolution(check: Inspection, x: Value, weight: Value, *_: Value) -> Shape | None:
    channels = weight.shape[2] * weight.shape[3]
    _channels(check, weight.shape[2], channels)
    sizes = _dilated_slide(check, x, weight.shape[:2])
    return None if sizes is None else (x.shape[0], *sizes, channels)


def transpose_convolution(check: Inspection, x: Value, weight: Value, *_: Value) -> Shape | None:
    _channels(check, weight.shape[3], weight.shape[0])
    kernel, pad, stride = weight.shape[1:3], check.attributes["out_pad"], _stride(check, 2)
    check.within_level("kernel", kernel, check.level.kernel)
    if not check.has_length("out_pad", pad, 4):
        return None
    check.within_level("out_pad", pad, check.level.kernel)
    if any(amount <= -kernel[side // 2] for side, amount in enumerate(pad)):
        check.error("out_pad must remove less than the kernel", out_pad=pad, kernel=kernel)
    if stride is None:
        return None
    height, width = (
        (x.shape[1 + i] - 1) * stride[i] + pad[2 * i] + pad[2 * i + 1] + kernel[i] for i in (0, 1)
    )
    return x.shape[0], height, width, weight.shape[0]


def pool(check: Inspection, x: Value, *zero_points: Value) -> Shape | None:
    for name, operand in zip(("input_zp", "output_zp"), zero_points, strict=False):
        check.zero_point(name, operand)
    kernel, pad = check.attributes["kernel"], check.attributes["pad"]
    if not (check.has_length("kernel", kernel, 2) and check.at_least("kernel", kernel, 1)):
        return None
    if any(amount >= kernel[side // 2] for side, amount in enumerate(pad[:4])):
        check.error("pad must be smaller than the kernel", pad=pad, kernel=kernel)
    sizes = _slide(check, x, kernel)
    return None if sizes is None else (x.shape[0], *sizes, x.shape[3])


def matmul(check: Inspection, a: Value, b: Value, a_zp: Value, b_zp: Value) -> Shape:
    check.zero_point("A_zp", a_zp)
    check.zero_point("B_zp", b_zp)
    check.agree("the batch sizes", A=a.shape[0], B=b.shape[0])
    check.agree("the inner dimensions", A=a.shape[2], B=b.shape[1])
    return a.shape[0], a.shape[1], b.shape[2]


def _transform_size(check: Inspection, x: Value) -> None:
    if any(size & (size - 1) for size in x.shape[1:]):
        check.error("height and width must be powers of two", shape=x.shape)
    check.within_level("height or width", x.shape[1:], check.level.kernel)


def fft(check: Inspection, real: Value, imaginary: Value) -> Shape:
    _transform_size(check, real)
    check.agree("the shapes", input_real=real.shape, input_imag=imaginary.shape)
    return real.shape


def real_fft(check: Inspection, real: Value) -> Shape:
    _transform_size(check, real)
    return *real.shape[:2], real.shape[2] // 2 + 1


def argmax(check: Inspection, x: Value) -> Shape | None:
    axis = check.axis(x)
    return None if axis is None else x.shape[:axis] + x.shape[axis + 1 :]


def reduction(check: Inspection, x: Value) -> Shape | None:
    axis = check.axis(x)
    return None if axis is None else (*x.shape[:axis], 1, *x.shape[axis + 1 :])
