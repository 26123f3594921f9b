import math

import numpy as np

from testkit.cases import narrowings
from testkit.cases.draw import reach
from testkit.cases.table import HYBRID, QUANTIZED, Known, case, micro_is_wrong

TYPES = f"float32 {QUANTIZED} int8/int4 int16/int4 float32/int8"


def image(d, largest=9):
    shape = (d.choice(1, 1, 2), *d.ints(2, 1, largest), d.int(1, 6))
    return d.main(4, 4, shape=shape)


def window(d, sizes, axes="hw", dilate=True):
    """A kernel that fits `sizes`: its size, the output's size, and the options."""
    padding = d.choice("SAME", "VALID")
    kernel, output, options = [], [], {"padding": padding}
    for axis, size in zip(axes, sizes, strict=True):
        stride, dilation = d.choice(1, 1, 2, 2, 3), d.choice(1, 1, 1, 2, 3) if dilate else 1
        taps = d.choice(1, 2, 3, 3, 4, 5) if size < 20 else d.int(1, size)
        if padding == "VALID":
            taps = min(taps, (size - 1) // dilation + 1)
            size -= (taps - 1) * dilation
        kernel.append(taps)
        output.append(math.ceil(size / stride))
        options[f"stride_{axis}"] = stride
        if dilate:
            options[f"dilation_{axis}_factor"] = dilation
    return kernel, output, options


def kernel_weights(d, shape, fan_in, axis=None):
    """A convolution's weights. Float ones have zeros and tiny values strewn among them."""
    weights = d.weights(shape, fan_in, axis)
    if d.type == "float32" and not d.chain:
        usual = d.strewn(lambda *_: weights.values)(d.rng, weights)
        if d.avoids(narrowings.NONFINITE_WEIGHTS):
            usual = np.where(np.isfinite(usual), usual, weights.values)
        return d.constant(usual, "float32")
    takes_offset = d.type == "int8" and d.operator != "TRANSPOSE_CONV"
    if takes_offset and not d.avoids(narrowings.WEIGHTS_ZERO_POINT):
        return d.constant(weights.values, "int8", np.max(weights.scale), d.int(-40, 40))
    return weights


def bias_type(d, bias):
    return {"quantized_bias_type": bias.dtype} if d.dtype == "int16" and bias and d.chance() else {}


@case("CONV_2D", f"{TYPES} float32/int4", known=(HYBRID,))
def conv_2d(d):
    d.prepare_sums()
    x = image(d)
    batch, *sizes, depth = x.shape
    groups = d.choice(1, d.choice(*(n for n in range(1, depth + 1) if depth % n == 0)))
    if d.hybrid and d.avoids(narrowings.HYBRID_OPTIONS):
        groups = 1
    kernel, output, options = window(d, sizes)
    shape = (groups * d.int(1, 4), *kernel, depth // groups)
    weights = kernel_weights(d, shape, math.prod(shape[1:]), axis=0)
    if d.type in ("float32", "int8") and d.chance(0.1) and not np.ndim(weights.scale):
        weights = d.x(shape, **weights.quantization)
    bias, y = d.bias(shape[0], x, weights), d.result((batch, *output, shape[0]), reach(x))
    d.emit([x, weights, bias], y, **options, **d.activation(y), **bias_type(d, bias))


@case(
    "DEPTHWISE_CONV_2D",
    TYPES.replace(" int16/int4", ""),
    note="int16/int4 converts too, but no oracle unpacks its weights.",
    known=(HYBRID,),
)
def depthwise_conv_2d(d):
    d.prepare_sums()
    x, multiplier = image(d), d.choice(1, 1, 2, 3)
    kernel, output, options = window(d, x.shape[1:3])
    channels = x.shape[3] * multiplier
    weights = kernel_weights(d, (1, *kernel, channels), math.prod(kernel), axis=3)
    is_wide = d.dtype == "int16" and d.avoids(narrowings.NARROW_BIAS)
    bias = [d.bias(channels, x, weights, "int64" if is_wide else "int32")] if d.chance(0.9) else []
    y = d.result((x.shape[0], *output, channels), reach(x))
    d.emit([x, weights, *bias], y, depth_multiplier=multiplier, **options, **d.activation(y))


@case(
    "TRANSPOSE_CONV",
    f"float32 {QUANTIZED} float32/int8",
    known=(
        HYBRID,
        micro_is_wrong(
            "With int16 activations, TFLite Micro reads an int32 bias as int64.",
            lambda d: d.dtype == "int16" and d.operands[-1].dtype == "int32",
        ),
    ),
)
def transpose_conv(d):
    d.prepare_sums()
    shape = d.batched((d.choice(1, 1, 2), *d.ints(2, 1, 10), d.int(1, 4)))
    kernel, sizes, options = window(d, shape[1:3], dilate=False)
    x = d.x((shape[0], *sizes, d.int(1, 4)))
    weights = kernel_weights(
        d, (shape[3], *kernel, x.shape[3]), math.prod(kernel) * x.shape[3], axis=0
    )
    bias = [d.bias(shape[3], x, weights)] if d.chance(0.7) else []
    y = d.result(shape, reach(x))
    d.emit([d.constant(shape), weights, x, *bias], y, **options, **d.activation(y))


@case("CONV_3D CONV_3D_TRANSPOSE", "float32")
def conv_3d(d):
    d.prepare_sums()
    large = (d.choice(1, 1, 2), *d.ints(3, 1, 6), d.int(1, 3))
    kernel, sizes, options = window(d, large[1:4], "dhw")
    small = (large[0], *sizes, d.int(1, 3))
    weights = kernel_weights(d, (*kernel, large[4], small[4]), math.prod(kernel) * 2)
    if d.operator == "CONV_3D":
        x, y = d.x(large), d.result(small)
        operands = [x, weights]
    else:
        x, y = d.x(small), d.result(large)
        operands = [d.constant(large), weights, x]
    bias = [d.bias(y.shape[4], x, weights)] if d.chance(0.7) else []
    d.emit([*operands, *bias], y, **options, **d.activation(y))


ROUNDS_TWICE = Known(
    "Where TFLite Micro has no kernel, the default still rounds twice, and LiteRT once.",
    lambda d: d.dtype != "float32",
    bound=1,
    modes=("micro",),
    oracle="litert",
)


@case(
    "FULLY_CONNECTED",
    f"{TYPES} int8/int2 int16/int16 float32/int4 float32/int4-blockwise",
    known=(HYBRID, ROUNDS_TWICE),
    only={"float32/int4-blockwise": "litert-optimized"},
)
def fully_connected(d):
    d.prepare_sums()
    depth = 32 * d.int(1, 3) if "blockwise" in d.type else d.choice(d.int(1, 40), 64, 300)
    x = d.main(1, 4, shape=(1, 16) if d.large else (*d.ints(d.int(0, 3), 1, 3), depth))
    fewest = 4 if "blockwise" in d.type and d.avoids(narrowings.FEW_BLOCKWISE_UNITS) else 1
    depth, units, keep = x.shape[-1], d.int(fewest, 12), d.chance(0.4)
    if not keep and len(x.shape) > 1 and d.chance(0.3):
        depth *= x.shape[-2]  # the input is flattened to the weights' depth
    weights = (
        d.blockwise(units, depth)
        if "blockwise" in d.type
        else d.weights((units, depth), depth, axis=0)
    )
    if d.type in ("float32", "int8") and d.chance(0.1) and not np.ndim(weights.scale):
        weights = d.x(weights.shape, scale=weights.scale)
    elif d.type == "int8" and d.chance(0.2) and not np.ndim(weights.scale):
        weights = d.constant(weights.values, "int8", weights.scale, d.int(-40, 40))
    bias = d.bias(units, x, weights) if d.chance(0.8) else None
    shape = (*x.shape[:-1], units) if keep else (math.prod(x.shape) // depth, units)
    y, hybrid = d.result(shape, reach(x)), {"asymmetric_quantize_inputs": d.chance() and d.hybrid}
    options = {**d.activation(y), **bias_type(d, bias), **(hybrid if d.hybrid else {})}
    d.emit([x, weights, bias], y, keep_num_dims=keep, **options)


@case("BATCH_MATMUL", "float32 int8 int16 int8>int32 int16/int8 float32/int8", known=(HYBRID,))
def batch_matmul(d):
    d.prepare_sums()
    rows, depth, columns = d.int(1, 5) * (4000 if d.large else 1), d.int(1, 12), d.int(1, 5)
    batches = [d.ints(d.int(0, 3), 1, 3)]
    batches.insert(d.int(0, 1), d.broadcastable(batches[0]))
    if d.hybrid and d.avoids(narrowings.HYBRID_OPTIONS):
        batches = [[1] * len(sizes) for sizes in batches]
    adj_x, adj_y = d.chance(0.3), d.chance(0.3)
    x = d.x((*batches[0], *((depth, rows) if adj_x else (rows, depth))))
    shape = (*batches[1], *((columns, depth) if adj_y else (depth, columns)))
    if "/" in d.type:
        is_per_tensor = not d.hybrid and d.avoids(narrowings.COLUMN_SCALES)
        y = d.weights(shape, depth, None if is_per_tensor else len(shape) - 1 - adj_y)
    else:
        y = d.operand(shape, reach=1.7 * depth**-0.5)
    out = d.result(
        (*np.broadcast_shapes(*batches), rows, columns), reach(x) * reach(y) * depth**0.5
    )
    out = d.tensor("int32", out.shape) if ">" in d.type else out
    d.emit([x, y], out, adj_x=adj_x, adj_y=adj_y)
