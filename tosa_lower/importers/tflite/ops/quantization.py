"""QUANTIZE, DEQUANTIZE, CAST and their like."""

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.importers.tflite.operator import Operator, reads
from tosa_lower.importers.tflite.tensors import declare


@reads("QUANTIZE")
def quantize(op: Operator) -> Tensor:
    op.check_scales()
    problem = op.scope.declared(op.source.outputs[0]).problem if op.source.outputs else ""
    require(op.declared().is_quantized, problem or "the output has no scale")
    x = op.input(0)
    if x.data is not None and x.info.dtype is DataType.SIGNED32:
        x = op.relabelled(
            x, declare(op.scope.subgraph, op.source.inputs[0], may_be_bias=False).info
        )
    return op.result(layers.Quantize(), x)


@reads("DEQUANTIZE")
def dequantize(op: Operator) -> Tensor:
    op.check_scales()
    return op.dequantized(op.input(0), op.declared().dtype)


@reads("DENSIFY")
def densify(op: Operator) -> Tensor:
    return op.input(0)  # sparse constants are made dense as they are read


@reads("CAST")
def cast(op: Operator) -> Tensor:
    x, output = op.input(0), op.declared()
    if x.data is None:
        return op.layer(layers.Cast(), x, like=output)
    if x.info.dtype.is_float and output.dtype.is_integer:
        return op.constant(np.clip(x.data.astype(np.float64), *output.dtype.limits), output)
    return op.constant(x.data.astype(output.dtype.numpy), output)


@reads("BITCAST")
def bitcast(op: Operator) -> Tensor:
    return op.layer(layers.Bitcast(op.declared().dtype), op.input(0))


@reads("FAKE_QUANT")
def fake_quant(op: Operator) -> Tensor:
    options = op.options("FakeQuantOptions")
    require(not options.narrow_range, "TFLite does not run narrow_range")
    return op.result(
        layers.FakeQuantization(options.min, options.max, options.num_bits), op.input(0)
    )
