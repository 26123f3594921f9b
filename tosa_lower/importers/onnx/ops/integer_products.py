"""Convolutions and matrix products of codes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require, require_rank
from tosa_lower.armnn_graph.tensor_info import Array, Shape
from tosa_lower.importers.builder import add_constant
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.ops.convolution import convolved, multiplied
from tosa_lower.importers.onnx.ops.quantization import dynamically_quantized
from tosa_lower.importers.onnx.quantizers import (
    Quantizer,
    codes_at,
    dequantized,
    quantized,
    rounded,
    type_name,
)
from tosa_lower.importers.onnx.steps import add, cast, div, filled, mul, sub, transposed

_INT32 = TensorInfo((), DataType.SIGNED32)


class _ProductKind(NamedTuple):
    """What differs between a convolution and a matrix product."""

    #: Adds the layers, given the two factors, a bias by channel and the type of the result.
    apply: Callable[[Tensor, Tensor, Tensor | None, TensorInfo | None], Tensor]
    #: The axis of the weights that lists the output's channels.
    axis: int
    #: The shape in which a list of one value for each channel broadcasts against the result.
    by_channel: Shape
    #: For each factor, the least shape of ones that can take its place.
    ones: tuple[Shape, Shape]


def _convolution(op: Node, x: Tensor, weights: Tensor) -> _ProductKind:
    by_channel = (-1,) + (1,) * (x.info.rank - 2)
    ones = (1, *x.shape[1:]), weights.shape
    return _ProductKind(partial(convolved, op), 0, by_channel, ones)


def _matrix_product(op: Node, x: Tensor, y: Tensor) -> _ProductKind:
    row = x.shape[-1:] if x.info.rank == 1 else (1, *x.shape[-1:])
    column = x.shape[-1:] if y.info.rank == 1 else (*x.shape[-1:], 1)

    def apply(left: Tensor, right: Tensor, bias: Tensor | None, like: TensorInfo | None) -> Tensor:
        product = multiplied(op, left, right, like)
        return add(op, product, bias) if bias else product

    return _ProductKind(apply, -1, (-1,), (row, column))


def _shaped(op: Node, parameter: Tensor, shape: Shape) -> Tensor:
    """A scale or zero point that broadcasts against the result. A list gets `shape`."""
    if parameter.info.size == 1:
        return op.reshaped(parameter, ())
    return op.reshaped(parameter, shape) if parameter.info.rank == 1 else parameter


def _factor(op: Node, x: Tensor, zero: Tensor | None, shape: Shape) -> tuple[Tensor, Tensor | None]:
    """Codes with the zero point that TOSA can subtract, and as int32 any that it cannot."""
    require(x.info.dtype.is_narrow, f"the factors must have 8 bits, but one is {x.info}")
    require(not zero or zero.info.dtype is x.info.dtype, f"a zero point does not fit {x.info}")
    known = np.zeros(1, int) if zero is None else zero.data
    distinct = [] if known is None else np.unique(known).tolist()
    is_one = len(distinct) == 1
    info = TensorInfo(x.shape, x.info.dtype, 1.0, distinct if is_one else 0)
    codes = (
        op.relabelled(x, info)
        if x.data is None
        else add_constant(x.network, x.data, info, op.origin)
    )
    rest = None if is_one or zero is None else cast(op, _shaped(op, zero, shape), _INT32.dtype)
    return codes, rest


def _sums(
    op: Node,
    kind: _ProductKind,
    x: Tensor,
    weights: Tensor,
    zeros: tuple[Tensor | None, Tensor | None],
) -> Tensor:
    """The int32 sums of (x - a) * (w - b), as those of x * w - b * x - a * (w - b)."""
    x, x_zero = _factor(op, x, zeros[0], (-1, 1))
    weights, weight_zero = _factor(op, weights, zeros[1], kind.by_channel)

    def ones(shape: Shape) -> Tensor:
        return _factor(op, filled(op, shape, 1, DataType.QASYMM_S8), None, ())[0]

    def times_weights(left: Tensor) -> Tensor:
        total = kind.apply(left, weights, None, _INT32)
        if weight_zero is None:
            return total
        return sub(
            op, total, mul(op, kind.apply(left, ones(kind.ones[1]), None, _INT32), weight_zero)
        )

    total = times_weights(x)
    return sub(op, total, mul(op, times_weights(ones(kind.ones[0])), x_zero)) if x_zero else total


@reads("ConvInteger", "MatMulInteger")
def integer_product(op: Node) -> Tensor:
    x, weights = codes_at(op, 0), codes_at(op, 1)
    kind = (_convolution if op.type == "ConvInteger" else _matrix_product)(op, x, weights)
    return _sums(op, kind, x, weights, (op.optional(2), op.optional(3)))


@reads("QLinearConv", "com.microsoft.QLinearConv")
def quantized_convolution(op: Node) -> Tensor:
    x, weights, rank = codes_at(op, 0), codes_at(op, 3), op.input(0).info.rank
    is_last = op.attribute("channels_last", 0)
    x = transposed(op, x, (0, rank - 1, *range(1, rank - 1))) if is_last else x
    result = _requantized(
        op, _convolution(op, x, weights), x, Quantizer.at(op, 1), weights, op.optional(8), 6
    )
    return transposed(op, result, (0, *range(2, rank), 1)) if is_last else result


@reads("QLinearMatMul")
def quantized_matrix_product(op: Node) -> Tensor:
    x, y = codes_at(op, 0), codes_at(op, 3)
    return _requantized(op, _matrix_product(op, x, y), x, Quantizer.at(op, 1), y, None, 6)


@reads("com.microsoft.QGemm")
def quantized_general_product(op: Node) -> Tensor:
    """alpha * (A * B + C), where C is int32. Without an output scale the result is float."""
    x, y, by = codes_at(op, 0), codes_at(op, 3), Quantizer.at(op, 1)
    require_rank(x.info, 2)
    require_rank(y.info, 2, "the second factor")
    x = transposed(op, x, (1, 0)) if op.attribute("transA", 0) else x
    y = transposed(op, y, (1, 0)) if op.attribute("transB", 0) else y
    by = Quantizer(mul(op, by.scale, op.attribute("alpha", 1.0)), by.zero_point)
    return _requantized(op, _matrix_product(op, x, y), x, by, y, op.optional(6), 7)


def _requantized(
    op: Node,
    kind: _ProductKind,
    x: Tensor,
    of_x: Quantizer,
    weights: Tensor,
    bias: Tensor | None,
    result_at: int,
) -> Tensor:
    """rint((float)(sums + bias) * (sx * sw / sy)) + zy, as ONNX Runtime has it.

    With constant parameters this is written as a group, which fuses into one quantized layer.
    """
    require(x.info.rank and weights.info.rank, "a factor cannot be a scalar")
    of_weights = Quantizer.at(op, 4, kind.axis)
    of_result = None if op.held(result_at) is None else Quantizer.at(op, result_at)
    require(not of_result or of_result.scale.info.size == 1, "the result must have one scale")
    require(not bias or bias.info.dtype is _INT32.dtype, "the bias must be int32")
    if bias and bias.info.rank == 1:
        channels = weights.shape[kind.axis]
        require(bias.shape[0] in (1, channels), f"the bias does not fit {channels} channels")
    codes = type_name(op, result_at + 1) if of_result and of_result.zero_point else "uint8"
    scale, weight_scale = (cast(op, by.scale, DataType.FLOAT32) for by in (of_x, of_weights))
    unit = mul(op, _shaped(op, scale, (-1, 1)), _shaped(op, weight_scale, kind.by_channel))
    if _is_group(of_x, x, of_weights, weights, bias, unit):
        factors = dequantized(op, x, of_x), dequantized(op, weights, of_weights)
        real = kind.apply(*factors, bias and _real_bias(op, bias, unit), None)
        return quantized(op, real, of_result, codes) if of_result else real
    sums = _sums(op, kind, x, weights, (of_x.zero_point, of_weights.zero_point))
    real = cast(
        op, add(op, sums, _shaped(op, bias, kind.by_channel)) if bias else sums, DataType.FLOAT32
    )
    if of_result is None:
        return mul(op, real, unit)
    step = cast(op, op.reshaped(of_result.scale, ()), DataType.FLOAT32)
    return rounded(op, mul(op, real, div(op, unit, step)), of_result, codes)


def _is_group(
    of_x: Quantizer,
    x: Tensor,
    of_weights: Quantizer,
    weights: Tensor,
    bias: Tensor | None,
    unit: Tensor,
) -> bool:
    if of_x.scale.info.size != 1 or unit.data is None or not (unit.data > 2.0**-126).all():
        return False
    label = of_weights.label(weights.shape, weights.info.dtype)
    if label is None or of_x.label(x.shape, x.info.dtype) is None:
        return False
    is_by_channel = bias is None or (bias.data is not None and bias.info.rank == 1)
    return is_by_channel and (weights.data is not None or label.axis is None)


def _real_bias(op: Node, bias: Tensor, unit: Tensor) -> Tensor:
    """A Dequantize, which unlike a float32 constant keeps every bit."""
    codes, units = np.broadcast_arrays(np.asarray(bias.data), np.ravel(np.asarray(unit.data)))
    by = Quantizer(op.constant(units, DataType.FLOAT32), None, 0)
    return dequantized(op, op.constant(codes), by)


@reads("com.microsoft.MatMulIntegerToFloat", "com.microsoft.DynamicQuantizeMatMul")
def product_to_float(op: Node) -> Tensor:
    """The fused forms of dynamic quantization: (float)sums * (sx * sw) + bias."""
    x, y = op.input(0), codes_at(op, 1)
    x_zero: Tensor | None
    if op.type.endswith("ToFloat"):
        x_scale, y_scale, x_zero, y_zero, bias = (
            op.input(2),
            op.input(3),
            *map(op.optional, (4, 5, 6)),
        )
    else:
        (x, x_scale, x_zero), y_scale = dynamically_quantized(op, x), op.input(2)
        y_zero, bias = op.optional(3), op.optional(4)
    real = real_product(op, x, Quantizer(x_scale, x_zero), y, Quantizer(y_scale, y_zero))
    return add(op, real, bias) if bias else real


def real_product(op: Node, x: Tensor, of_x: Quantizer, y: Tensor, of_y: Quantizer) -> Tensor:
    """The matrix product of codes, summed in integers and then scaled."""
    sums = _sums(op, _matrix_product(op, x, y), x, y, (of_x.zero_point, of_y.zero_point))
    unit = cast(op, mul(op, _shaped(op, of_x.scale, (-1, 1)), of_y.scale), DataType.FLOAT32)
    return cast(op, mul(op, cast(op, sums, DataType.FLOAT32), unit), of_y.scale.info.dtype)


@reads("com.microsoft.MatMulNBits")
def product_with_packed_weights(op: Node) -> Tensor:
    """Floats times [N, K] weights of a few bits, which have a scale for each block along K."""
    x, dtype = op.input(0), op.input(0).info.dtype
    depth, width, block = (op.attribute(name, 0) for name in ("K", "N", "block_size"))
    bits = op.attribute("bits", 4)
    op.ignore("accuracy_level")  # it only allows less precision
    require(bits in (2, 4, 8), f"bits must be 2, 4 or 8, not {bits}")
    require(min(depth, width, block) > 0, "K, N and block_size must be positive")
    blocks = -(-depth // block)

    def by_row(position: int, role: str, count: int, *, is_packed: bool) -> Array:
        data = op.array(position, role)
        require(data.size and data.size % width == 0, f"the {role} do not fit N")
        rows = data.reshape(width, -1)
        if is_packed and data.dtype == np.uint8:  # the first of a byte is in its lowest bits
            shifts = np.arange(0, 8, bits, dtype=np.uint8)
            rows = ((rows[..., None] >> shifts) & ((1 << bits) - 1)).reshape(width, -1)
        require(count <= rows.shape[1] < count + 8, f"the {role} do not fit K and block_size")
        return rows[:, :count].reshape(width, blocks, -1).astype(np.float32)

    weights = by_row(1, "weights", blocks * block, is_packed=True)
    has_zeros = op.held(3) is not None
    weights -= by_row(3, "zero points", blocks, is_packed=True) if has_zeros else 1 << (bits - 1)
    weights *= by_row(2, "scales", blocks, is_packed=False)
    matrix = op.constant(weights.reshape(width, -1)[:, :depth], dtype)
    return op.layer(
        layers.FullyConnected(keep_dims=True), x, matrix, *filter(None, [op.optional(5)])
    )
