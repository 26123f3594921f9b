"""Quantizing and dequantizing."""

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.quantizers import (
    Quantizer,
    codes_at,
    dequantized,
    quantized,
    rounded,
    type_name,
)
from tosa_lower.importers.onnx.steps import binary, cast, compare, div, reduced, select, sub
from tosa_lower.importers.onnx.tensors import data_type, numpy_type


def _quantizer(op: Node) -> Quantizer:
    block = op.attribute("block_size", 0)
    require(block >= 0, f"block_size cannot be {block}")
    by = Quantizer.at(op, 1, op.attribute("axis", 1), block)
    is_listed = by.scale.info.rank <= 1 or by.scale.info.size == 1
    require(block or is_listed, f"a scale of the shape {list(by.scale.shape)} needs a block_size")
    return by


@reads("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(op: Node) -> Tensor:
    """As in ONNX Runtime, the division is in float32 unless `precision` asks for less."""
    op.ignore("saturate")  # it is for float8 alone
    x, by, wanted = op.input(0), _quantizer(op), op.attribute("output_dtype", 0)
    codes = numpy_type(wanted).name if wanted else "uint8"
    if by.zero_point:
        require(not wanted or codes == type_name(op, 2), "output_dtype is not the zero point's")
        codes = type_name(op, 2)
    precision = op.attribute("precision", 0)
    if not precision or (dtype := data_type(numpy_type(precision))) is DataType.FLOAT32:
        return quantized(op, x, by, codes)
    require(dtype.is_float, "precision must be a float type")
    scales = cast(op, by.spread(op, by.scale, x.shape), dtype)
    return rounded(op, div(op, cast(op, x, dtype), scales), by, codes)


@reads("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(op: Node) -> Tensor:
    x, by, wanted = codes_at(op, 0), _quantizer(op), op.attribute("output_dtype", 0)
    return dequantized(op, x, by, data_type(numpy_type(wanted)) if wanted else by.scale.info.dtype)


@reads("DynamicQuantizeLinear")
def dynamic_quantize_linear(op: Node) -> list[Tensor]:
    return list(dynamically_quantized(op, op.input(0)))


def dynamically_quantized(op: Node, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """uint8 codes, their scale and their zero point. As in ONNX Runtime, zeros get the scale 1."""
    require(x.info.dtype is DataType.FLOAT32, f"the input must be FLOAT32, not {x.info.dtype}")
    axes = range(x.info.rank)[::-1]
    least, most = (
        binary(op, f"{end}imum", reduced(op, end, x, axes, keep_dims=False), 0)
        for end in ("min", "max")
    )
    step = div(op, sub(op, most, least), np.asarray(255))
    scale = select(op, compare(op, "equal", most, least), 1, step)
    zero_point = rounded(op, sub(op, 0, div(op, least, scale)), Quantizer(scale, None), "uint8")
    codes = rounded(op, div(op, x, scale), Quantizer(scale, zero_point), "uint8")
    return codes, scale, zero_point
