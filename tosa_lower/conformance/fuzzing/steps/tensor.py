"""Steps for convolutions, pooling, matrix products, transforms and reductions."""

from typing import Any, NamedTuple

from tosa_lower.conformance.fuzzing.growth import Growth
from tosa_lower.tosa_ir import Op, Value
from tosa_lower.tosa_ir.rules import tensor as rules
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS


class _Sliding(NamedTuple):
    kernel: list[int]
    stride: list[int]
    dilation: list[int]
    pad: list[int]


def _sliding(graph: Growth, x: Value, *, dilated: bool) -> _Sliding:
    """A window that ends where the padded input does. A neutral one is a single element."""
    sliding, is_neutral = _Sliding([], [], [], []), graph.goes_neutral() and graph.chance(0.5)
    for size in x.shape[1:-1]:
        kernel = 1 if is_neutral else graph.one_of([1, 2, 2, 3, 3, 3, 5, min(size, 9)])
        dilation = graph.one_of([1, 1, 1, 2, 3]) if dilated else 1
        window = (kernel - 1) * dilation + 1
        before, after = (graph.one_of([0, graph.integer(0, window - 1)]) for _ in range(2))
        after = max(after, window - size - before)
        travel = size + before + after - window
        strides = [1] if is_neutral else [n for n in (1, 1, 2, 2, 3, 4) if travel % n == 0]
        sliding.kernel.append(kernel)
        sliding.stride.append(graph.one_of(strides))
        sliding.dilation.append(dilation)
        sliding.pad.extend([before, after])
    return sliding


def _input_zero_point(graph: Growth, x: Value) -> int:
    """After a PAD it is often the padding's value, which lets a compiler merge the two."""
    pads = [o.inputs[2].data for o in graph.block.operators if o.op is Op.PAD and x in o.outputs]
    if pads and pads[0] is not None and x.dtype.bits == 8 and x.dtype.is_integer:
        return graph.one_of([pads[0].item(), graph.zero_point(x.dtype)])
    return graph.zero_point(x.dtype)


def convolution(graph: Growth, op: Op, row: Row, x: Value) -> Any:
    kernel, stride, dilation, pad = _sliding(graph, x, dilated=True)
    geometry = {"pad": pad, "stride": stride, "dilation": dilation}
    channels = graph.extent()
    shape = (channels, *kernel, x.shape[-1])
    if op is Op.DEPTHWISE_CONV2D:
        shape = (*kernel, x.shape[-1], graph.one_of([1, 1, 2, 3]))
        channels = shape[2] * shape[3]
    elif op is Op.TRANSPOSE_CONV2D:
        out_pad = [graph.one_of([0, graph.integer(1 - n, 2)]) for n in kernel for _ in range(2)]
        geometry = {"out_pad": out_pad, "stride": [graph.integer(1, 3) for _ in kernel]}
    weight_type = row.weight or row.input
    return graph.apply(
        op,
        x,
        graph.weights(weight_type, shape),
        graph.weights(row.output, (channels if graph.chance(0.85) else 1,)),
        input_zp=_input_zero_point(graph, x),
        weight_zp=graph.zero_point(weight_type) if graph.chance(0.3) else 0,
        acc_type=row.accumulator,
        local_bound=x.dtype.is_float and graph.chance(0.5),
        **geometry,
    )


def pool(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    kernel, stride, _, pad = _sliding(graph, x, dilated=False)
    if op is Op.MAX_POOL2D:
        mode = graph.nan_mode(x.dtype)
        return graph.max_pool2d(x, kernel=kernel, stride=stride, pad=pad, nan_mode=mode)
    return graph.avg_pool2d(
        x,
        kernel=kernel,
        stride=stride,
        pad=pad,
        input_zp=_input_zero_point(graph, x),
        output_zp=graph.zero_point(x.dtype),
        acc_type=row.accumulator,
    )


def matmul(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    batches, rows, columns = x.shape
    if graph.chance(0.7):
        a, b = x, graph.operand(x.dtype, (batches, columns, graph.extent()), summed=True)
    else:
        a, b = graph.operand(x.dtype, (batches, graph.extent(), rows), summed=True), x
    a_zp, b_zp = graph.zero_point(x.dtype), graph.zero_point(x.dtype)
    return graph.matmul(a, b, a_zp=a_zp, b_zp=b_zp, dtype=row.output)


def transform(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    sizes = [x.shape[0], *(1 << (size.bit_length() - 1) for size in x.shape[1:])]
    if tuple(sizes) != x.shape:
        x = graph.slice(x, [0, 0, 0], sizes)
    if op is Op.RFFT2D:
        return graph.one_of(graph.rfft2d(x, local_bound=graph.chance(0.5)))
    imaginary = graph.operand(x.dtype, x.shape, summed=True)
    return graph.one_of(graph.fft2d(x, imaginary, inverse=graph.chance(0.5)))


def reduction(graph: Growth, op: Op, row: Row, x: Value) -> Any:
    mode = {"nan_mode": graph.nan_mode(x.dtype)} if "nan_mode" in OPERATORS[op].attributes else {}
    return graph.apply(op, x, graph.axis(x), **mode)


STEPS = {
    **dict.fromkeys((Op.CONV2D, Op.CONV3D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D), convolution),
    **dict.fromkeys((Op.AVG_POOL2D, Op.MAX_POOL2D), pool),
    **dict.fromkeys((Op.FFT2D, Op.RFFT2D), transform),
    **{op: reduction for op in Op if OPERATORS[op].rule in (rules.reduction, rules.argmax)},
    Op.MATMUL: matmul,
}
