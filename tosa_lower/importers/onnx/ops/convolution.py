"""Convolutions and matrix products."""

from math import prod

from tosa_lower.armnn_graph import DataType, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require, require_rank
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import add, filled, joined, mul, reduced, sliced, transposed
from tosa_lower.importers.onnx.windows import Windows, as_given, as_image, geometry_of

_MOST_GROUPS = 1024  # that are computed one by one


@reads("Conv")
def convolution(op: Node) -> Tensor:
    return convolved(op, op.input(0), op.input(1), op.optional(2))


def convolved(
    op: Node, x: Tensor, weights: Tensor, bias: Tensor | None, like: TensorInfo | None = None
) -> Tensor:
    """A convolution with the attributes of Conv, whose result has the type of `like`."""
    window = geometry_of(op, x.shape[2:], kernel_of(op, x, weights))
    return grouped_convolution(op, x, weights, bias, window, like)


def kernel_of(op: Node, x: Tensor, weights: Tensor) -> Shape:
    fits = x.info.rank == weights.info.rank >= 3
    require(fits, f"weights {list(weights.shape)} do not fit {x.info}")
    kernel = weights.shape[2:]
    require(op.attribute("kernel_shape", kernel) == kernel, "kernel_shape is not the weights'")
    return kernel


def grouped_convolution(
    op: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    window: Windows,
    like: TensorInfo | None,
) -> Tensor:
    """Convolution3d has no groups, so there each group is a layer."""
    rank, groups, window = x.info.rank, op.attribute("group", 1), window.as_image()
    fits = groups > 0 and weights.shape[1] * groups == x.shape[1] and not weights.shape[0] % groups
    require(fits, f"weights {list(weights.shape)} in {groups} groups do not fit {x.info}")
    geometry = window.stride, window.padding, window.dilation, window.layout
    if rank < 5:
        operands = filter(None, (as_image(op, x), as_image(op, weights), bias))
        return as_given(op, op.layer(layers.Convolution2d(*geometry), *operands, like=like), rank)
    if groups > _MOST_GROUPS:
        raise UnsupportedError(f"{groups} groups are past the limit of {_MOST_GROUPS}")
    require(not bias or bias.shape == weights.shape[:1], "the bias does not fit the weights")
    outputs, inputs, parts = weights.shape[0] // groups, weights.shape[1], []
    for group in range(groups):
        image = sliced(op, x, 1, group * inputs, inputs)
        kernel = transposed(op, sliced(op, weights, 0, group * outputs, outputs), (2, 3, 4, 1, 0))
        offset = [sliced(op, bias, 0, group * outputs, outputs)] if bias else []
        parts.append(op.layer(layers.Convolution3d(*geometry), image, kernel, *offset, like=like))
    return joined(op, parts, 1)


@reads("MatMul")
def matrix_product(op: Node) -> Tensor:
    return multiplied(op, op.input(0), op.input(1))


def multiplied(op: Node, x: Tensor, y: Tensor, like: TensorInfo | None = None) -> Tensor:
    """NumPy's matmul. With constant weights it is a fully connected layer, as NPUs prefer."""
    require(x.info.rank and y.info.rank, "a matrix product takes no scalar")
    rows = op.reshaped(x, (1, *x.shape)) if x.info.rank == 1 else x
    columns = op.reshaped(y, (*y.shape, 1)) if y.info.rank == 1 else y
    if x.info.dtype.is_float and not x.shape[-1]:  # sums of no terms
        shape = layers.BatchMatMul().infer(rows.info, columns.info).shape
        product = filled(op, shape, 0, x.info.dtype)
    elif not (x.info.dtype.is_float or x.info.is_quantized):
        product = _integer_product(op, rows, columns)
    elif columns.data is not None and columns.info.rank == 2:
        layer = layers.FullyConnected(transpose_weight_matrix=False, keep_dims=True)
        product = op.layer(layer, rows, columns, like=like)
    else:
        product = op.layer(layers.BatchMatMul(), rows, columns, like=like)
    *batches, height, width = product.shape
    kept = [size for size, operand in ((height, x), (width, y)) if operand.info.rank > 1]
    return op.reshaped(product, (*batches, *kept))


def _integer_product(op: Node, x: Tensor, y: Tensor) -> Tensor:
    """TOSA multiplies no matrices of int32, so each product is formed and then summed."""
    require(x.info.dtype in (DataType.SIGNED32, DataType.SIGNED64), f"{x.info} has no product")
    require(x.shape[-1] == y.shape[-2], f"{x.info} and {y.info} differ in the length of the sum")
    columns = op.reshaped(y, (*y.shape[:-2], 1, *y.shape[-2:]))
    terms = mul(op, op.reshaped(x, (*x.shape, 1)), columns)
    return reduced(op, "sum", terms, [-2], keep_dims=False)


@reads("Gemm")
def general_product(op: Node) -> Tensor:
    return scaled_product(op)


def scaled_product(op: Node) -> Tensor:
    """alpha * A * B + beta * C, with the attributes of Gemm."""
    x, weights, bias = op.input(0), op.input(1), op.optional(2)
    alpha, beta = op.attribute("alpha", 1.0), op.attribute("beta", 1.0)
    by_output = op.attribute("transB", 0)
    require_rank(x.info, 2)
    require_rank(weights.info, 2, "the second input")
    x = transposed(op, x, (1, 0)) if op.attribute("transA") else x
    if bias and beta != 1:
        bias = mul(op, bias, beta) if beta else None
    if weights.data is not None and x.info.dtype.is_float and x.info.size:
        layer = layers.FullyConnected(transpose_weight_matrix=bool(by_output), keep_dims=True)
        width = layer.infer(x.info, weights.info).shape[1]
        if bias and alpha == 1 and bias.shape[-1:] == (width,) and prod(bias.shape[:-1]) == 1:
            return op.layer(layer, x, weights, op.reshaped(bias, (width,)))
        product = op.layer(layer, x, weights)
    else:
        product = multiplied(op, x, transposed(op, weights, (1, 0)) if by_output else weights)
    product = product if alpha == 1 else mul(op, product, alpha)
    return add(op, product, bias) if bias else product
