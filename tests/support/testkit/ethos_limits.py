"""Small TOSA graphs on both sides of each limit of the Ethos-U presets, and of suspected ones."""

from functools import partial
from itertools import permutations, product

import numpy as np

from tosa_lower.tosa_ir import Builder, DType, ResizeMode

BOOL, I8, I16, I32, I48 = DType.BOOL, DType.INT8, DType.INT16, DType.INT32, DType.INT48
LONG = 1 << 16  # the most that an axis of the hardware holds
_MATMUL_AXES = ("batch", "rows", "depth", "columns")


def unary(b, method, dtype, shape, **options):
    return getattr(b, method)(b.input("x", dtype, shape), **options)


def binary(b, method, dtype, shape, other=None, **options):
    x, y = b.input("x", dtype, shape), b.input("y", dtype, shape if other is None else other)
    return getattr(b, method)(x, y, **options)


def shift(b, method, dtype, **options):
    return getattr(b, method)(b.input("x", dtype, (2, 3)), b.input("i", dtype, (2, 3)), **options)


def cast(b, source, result):
    return b.cast(b.input("x", source, (2, 3)), result)


def concat(b, dtype, shape, axis):
    return b.concat([b.input(name, dtype, shape) for name in "xy"], axis)


def rescale(b, source, result, shape, channels=1):
    shifts = 31 + np.arange(channels) % 3
    return b.rescale(b.input("x", source, shape), result, [(1 << 30) + 12345] * channels, shifts)


def convolution(
    b, method, shape, kernel, dtype=I8, *, weight=None, bias=3, computed=(), ends=I8, **options
):
    """`weight` fills the kernel, `computed` names the inputs, and `ends` is what RESCALE gives."""
    random = np.random.default_rng(0).integers(-9, 10, kernel)
    channels = kernel[2] * kernel[3] if method == "depthwise_conv2d" else kernel[0]
    x, wide = b.input("x", dtype, shape), I48 if dtype is I16 else I32
    weights, biases = (
        b.input(name, kind, data.shape) if name in computed else b.const(data, kind)
        for name, kind, data in (
            ("weights", I8, random if weight is None else np.full(kernel, weight)),
            ("bias", wide, np.full(channels, bias)),
        )
    )
    sums = getattr(b, method)(x, weights, biases, **options)
    return b.rescale(sums, ends, [12345], [24], scale32=False) if ends else sums


def matmul(b, dtype, batch, rows, depth, columns):
    x, y = b.input("x", dtype, (batch, rows, depth)), b.input("y", dtype, (batch, depth, columns))
    return b.rescale(b.matmul(x, y), dtype, [12345], [24], scale32=False)


def resize(b, dtype, shape, mode, scale, offset, border):
    y = b.resize(b.input("x", dtype, shape), scale=scale, offset=offset, border=border, mode=mode)
    if mode is ResizeMode.NEAREST:
        return y
    shift = (scale[0] * scale[2]).bit_length() - 1
    return b.rescale(y, dtype, [1 << 14], [14 + shift], scale32=False)


def gather(b, dtype, rows, width, count):
    return b.gather(b.input("x", dtype, (1, rows, width)), b.input("i", I32, (1, count)))


def _long_shapes(rank, size=2):
    """A small shape, and those with one axis at the limit or just past it."""
    yield (size,) * rank
    for axis, length in product(range(rank), (LONG, LONG + 1)):
        yield tuple(length if i == axis else size for i in range(rank))


def _long_images():
    return [(1, *shape) for shape in _long_shapes(3)] + [(3, 2, 2, 2)]


def _elementwise():
    for method, dtype in (("add", I32), ("maximum", I32), ("mul", I8), ("mul", I16), ("mul", I32)):
        yield partial(binary, method=method, dtype=dtype, shape=(2, 3))
    for dtype in (I8, I16, I32):
        yield partial(shift, method="logical_left_shift", dtype=dtype)
        yield partial(unary, method="bitwise_not", dtype=dtype, shape=(2, 3))
    for shape in [(), (5,), *_long_shapes(3), (2,) * 6]:
        yield partial(binary, method="add", dtype=I32, shape=shape)
        yield partial(unary, method="clamp", dtype=I8, shape=shape, lo=-3, hi=5)
        yield partial(unary, method="table", dtype=I8, shape=shape, array=range(127, -129, -1))
        yield partial(unary, method="table", dtype=I16, shape=shape, array=range(513))
        yield partial(unary, method="clz", dtype=I32, shape=shape)
        yield partial(unary, method="negate", dtype=I8, shape=shape)
        for source, result in product((I8, I32), repeat=2):
            yield partial(rescale, source=source, result=result, shape=shape)
    for shape, other in (((3, 1), (1, 4)), ((2, 1, 3, 1), (1, 4, 1, 5)), ((2,) * 6, (1, 2) * 3)):
        yield partial(binary, method="sub", dtype=I32, shape=shape, other=other)
    for dtype, rounds in product((I8, I16, I32), (False, True)):
        yield partial(shift, method="arithmetic_right_shift", dtype=dtype, round=rounds)
    for source, result in permutations((BOOL, I8, I16, I32), 2):
        yield partial(cast, source=source, result=result)
    for source, result in product((I8, I16, I32), repeat=2):
        yield partial(rescale, source=source, result=result, shape=(2, 5), channels=5)
    yield partial(unary, method="identity", dtype=I48, shape=(2, 3))
    options = {"multiplier": [1 << 14], "shift": [20], "scale32": False}
    yield lambda b: b.rescale(b.input("x", I48, (2, 3)), I16, **options)


def _layout():
    for dtype, shape in product((BOOL, I8, I16, I32), [*_long_shapes(3), (2,) * 5]):
        rank, one = len(shape), partial(unary, dtype=dtype, shape=shape)
        yield partial(one, method="identity")
        yield partial(one, method="slice", start=[0] * (rank - 1) + [1], size=(*shape[:-1], 1))
        yield partial(one, method="pad", padding=[(1, 0)] * rank)
        yield partial(one, method="tile", multiples=[2] * rank)
        for axis in (0, rank - 2, rank - 1):
            yield partial(concat, dtype=dtype, shape=shape, axis=axis)
            yield partial(one, method="reverse", axis=axis)
    for shape in ((5,), (3, 5), (1, 3, 4, 5), (2, 3, 4, 5)):
        for axis in range(len(shape)):
            yield partial(unary, method="reverse", dtype=I8, shape=shape, axis=axis)
    shapes = [(1, 3, 4, 5), (2, 3, 4, 5), (2, 257, 256, 2), (1, 257, 256, 2)]
    shapes += [*_long_shapes(2), *_long_shapes(3), (2, 3, 1 << 14), (2, 3, (1 << 14) + 1)]
    for dtype, shape in product((I8, I32), shapes):
        for perms in list(permutations(range(len(shape))))[1:]:
            yield partial(unary, method="transpose", dtype=dtype, shape=shape, perms=perms)
    for dtype in (BOOL, I8, I16, I32):
        shape, perms = (2, 3, 2, 3, 2), (4, 2, 0, 3, 1)
        yield partial(unary, method="transpose", dtype=dtype, shape=shape, perms=perms)
    for dtype, sizes in product((I8, I32), _long_shapes(3)):
        yield partial(gather, dtype=dtype, rows=sizes[0], width=sizes[1], count=sizes[2])


def _reductions():
    shapes = [(5,), (3, 127), (3, 128), (2, 3, 4, 5), (2,) * 5, (1, 256, 256, 2), (1, 257, 256, 2)]
    kinds = [
        ("argmax", I8),
        ("argmax", I16),
        ("reduce_sum", I32),
        ("reduce_min", I8),
        ("reduce_min", I32),
    ]
    kinds += [("reduce_max", dtype) for dtype in (I8, I16, I32)]
    for (method, dtype), shape in product(kinds, [*shapes, *_long_shapes(3)]):
        for axis in range(len(shape)):
            yield partial(unary, method=method, dtype=dtype, shape=shape, axis=axis)


def _window(kernel, stride=(1, 1), pad=0, dilation=(1, 1)):
    """An image that has room for two windows each way."""
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True)]
    return (1, *(span + step - 2 * pad for span, step in zip(spans, stride, strict=True)), 2)


def _pools():
    kernels = [(8, 8), (9, 3), (3, 9), (256, 3), (257, 3), (3, 257), (256, 256), (256, 257)]
    strides = [(3, 3), (4, 1), (1, 4), (5, 5)]
    geometries = [*product(kernels, [(1, 1)]), *product([(3, 3), (9, 9)], strides)]
    for method, dtype in product(("avg_pool2d", "max_pool2d"), (I8, I16)):
        pool = partial(unary, method=method, dtype=dtype)
        for (kernel, stride), pad in product(geometries, (0, 1)):
            shape = _window(kernel, stride, pad)
            yield partial(pool, shape=shape, kernel=kernel, stride=stride, pad=[pad] * 4)
        for shape in _long_images():
            yield partial(pool, shape=shape, kernel=(2, 2))


def _convolutions():
    kernels = [(64, 3), (65, 3), (3, 65), (64, 64), (64, 65), (3, 1365), (3, 1366)]
    geometries = [(kernel, (1, 1), (1, 1)) for kernel in kernels]
    geometries += [((3, 3), stride, (1, 1)) for stride in ((3, 3), (4, 1), (1, 4), (5, 5))]
    geometries += [((3, 3), (s, s), (d, d)) for s in (1, 2, 4) for d in (2, 3, 31, 32, 40)]
    geometries += [((32, 3), (1, 1), (2, 2)), ((33, 3), (1, 1), (2, 2))]
    for method, dtype in product(("conv2d", "depthwise_conv2d"), (I8, I16)):

        def weights(kernel, depth, method=method):
            return (2, *kernel, depth) if method == "conv2d" else (*kernel, depth, 1)

        convolve = partial(convolution, method=method, dtype=dtype)
        for (kernel, stride, dilation), pad in product(geometries, (0, 1)):
            options = {"stride": stride, "dilation": dilation, "pad": [pad] * 4}
            shape = _window(kernel, stride, pad, dilation)
            yield partial(convolve, shape=shape, kernel=weights(kernel, 2), **options)
        for shape in _long_images():
            yield partial(convolve, shape=shape, kernel=weights((1, 1), shape[3]))
        small = partial(convolve, shape=(1, 5, 5, 2), kernel=weights((3, 3), 2))
        yield from (partial(small, pad=[pad] * 4) for pad in (3, 40, 130))
        yield from (partial(small, ends=ends) for ends in (None, I16, I32))
        yield from (partial(small, computed=[name]) for name in ("weights", "bias"))
        yield partial(small, computed=["weights"], stride=(4, 4), pad=[1] * 4)
        yield partial(convolve, shape=(2, 5, 5, 2), kernel=(3, 3, 2, 2))
    wide = partial(convolution, method="conv2d", shape=(1, 1, 1, LONG), kernel=(2, 1, 1, LONG))
    yield from (partial(wide, weight=weight) for weight in (127, -128))
    yield partial(wide, shape=(1, 1, 1, 2), kernel=(LONG + 1, 1, 1, 2))
    tiny = partial(wide, dtype=I16, shape=(1, 1, 1, 2), kernel=(2, 1, 1, 2))
    yield from (partial(tiny, bias=bias) for bias in ((1 << 39) - 1, 1 << 39, -(1 << 39) - 1))
    for dtype, depth, stride in product((I8, I16), (1, 2), ((1, 1, 1), (4, 3, 3), (1, 4, 4))):
        shape = (2, *(size + step for size, step in zip((depth, 2, 2), stride, strict=True)), 2)
        volume = partial(convolution, method="conv3d", dtype=dtype, shape=shape, stride=stride)
        yield partial(volume, kernel=(2, depth, 2, 2, 2))
        yield partial(volume, kernel=(2, depth, 2, 2, 2), computed=["weights"])
        yield partial(volume, kernel=(2, depth, 2, 2, 2), pad=(stride[0], 0, 0, 0, 0, 0))
    for dtype, sizes in product((I8, I16), [(3, 4, 5, 6), (1, LONG + 1, 2, 2), (1, 2, LONG, 2)]):
        yield partial(matmul, dtype=dtype, **dict(zip(_MATMUL_AXES, sizes, strict=True)))
    yield partial(matmul, dtype=I8, batch=1, rows=2, depth=LONG + 1, columns=2)


def _transposed_convolutions():
    spread = partial(convolution, method="transpose_conv2d")
    strides = [(1, 1), (2, 2), (1, 2), (2, 1), (3, 3), (4, 4)]
    sizes = [((3, 4), (3, 3)), ((1, 4), (1, 3)), ((4, 1), (3, 1)), ((3, 3), (1, 1))]
    for dtype, stride, (image, kernel) in product((I8, I16), strides, sizes):
        shapes = {"shape": (1, *image, 2), "kernel": (2, *kernel, 2)}
        yield partial(spread, dtype=dtype, stride=stride, **shapes)
    small = partial(spread, shape=(2, 4, 4, 2), kernel=(2, 3, 3, 2))
    for dtype, stride, before, after in product((I8, I16), (1, 2), (-2, 0, 1), (-2, -1, 0, 2)):
        yield partial(small, dtype=dtype, stride=[stride] * 2, out_pad=(before, after) * 2)
    yield from (partial(small, kernel=(2, *size, 2)) for size in ((64, 2), (65, 2), (64, 65)))
    yield from (partial(small, computed=[name]) for name in ("weights", "bias"))
    yield from (partial(small, dtype=dtype, ends=None) for dtype in (I8, I16))
    yield from (partial(small, shape=shape, kernel=(2, 1, 1, shape[3])) for shape in _long_images())


def _resizes():
    for dtype, mode, factor in product((I8, I16), ResizeMode, (1, 2, 3, 4, 8, 16)):
        grids = [(2 * factor, 2, 1 - factor, factor - 1), (factor, 1, 0, 0)]
        grids += [(factor, 1, 0, factor - 1), (2, 2 * min(factor, 2), 0, 0)]
        for (unit, step, offset, border), shape in product(grids, ((1, 3, 5, 2), (2, 3, 5, 2))):
            geometry = {"scale": (unit, step) * 2, "offset": [offset] * 2, "border": [border] * 2}
            yield partial(resize, dtype=dtype, shape=shape, mode=mode, **geometry)
    nearest = partial(resize, dtype=I8, mode=ResizeMode.NEAREST, offset=(-1, -1), border=(1, 1))
    for shape in ((1, 1, 1, 2), (1, 1, 4, 2), (1, 4, 1, 2), (1, 2, 2, LONG + 1)):
        yield partial(nearest, shape=shape, scale=(4, 2, 4, 2))
    yield partial(nearest, shape=(1, 3, 3, 2), scale=(4, 2, 8, 2), offset=(-1, -3), border=(1, 3))


def makers():
    """Functions that each add one case to a Builder, and return its result."""
    families = (_elementwise, _layout, _reductions, _pools, _convolutions)
    for family in (*families, _transposed_convolutions, _resizes):
        yield from family()


def name_of(maker):
    words = [f"{key}={value}" for key, value in getattr(maker, "keywords", {}).items()]
    return " ".join([getattr(maker, "func", maker).__name__, *words])


def graph_of(maker):
    b = Builder()
    result = maker(b)
    result.name = "result"
    return b.graph(result)
