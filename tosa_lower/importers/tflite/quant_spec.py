"""A FULLY_CONNECTED whose `quant_spec` option says how its operands are quantized.

LiteRT's kernels/fully_connected.cc knows one specification. Its 2-bit weights stand for
(code + 0.5) * scale. Each run of 32 activations is rounded to 4 bits, ties to even, with the scale
2 ** ceil(log2(largest magnitude / (7 + act_dilation))).
"""

import math

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import InvalidNetworkError, UnsupportedError, printable
from tosa_lower.importers.tflite.flexbuffer import read_map
from tosa_lower.importers.tflite.operator import Operator

_KNOWN_SPEC = "cint2_fp32_int4_e8m0_drq"
_BLOCK, _LEAST_CODE, _GREATEST_CODE = 32, -8, 7
_EXPONENTS = np.arange(-126, 127)  # of the scales that are normal, and have a normal reciprocal
_NEIGHBOURS = np.arange(-4, 128, dtype=np.int32)  # more floats than share a rounded logarithm


def real_operands(op: Operator, spec: bytes) -> tuple[Tensor, Tensor]:
    """The activations and the weights, as the float32 values that the kernel multiplies."""
    settings = read_map(spec, "quant_spec")
    name, dilation = settings.pop("spec", None), settings.pop("act_dilation", None)
    if name != _KNOWN_SPEC:
        raise UnsupportedError(f'the quant_spec "{printable(str(name))}" is not supported')
    if settings:
        entry = printable(min(settings))
        raise UnsupportedError(f'the quant_spec entry "{entry}" is not supported')
    if not (isinstance(dilation, int | float) and 0 <= dilation < math.inf):
        raise InvalidNetworkError("its quant_spec needs a finite act_dilation that is not negative")
    op.check_scales()
    x, weights = op.input(0), op.input(1)
    info, codes = weights.info, op.array(1, "weights")
    is_int2 = op.scope.subgraph.tensors[op.source.inputs[1]].type == "INT2" and info.is_quantized
    require(
        x.info.dtype is DataType.FLOAT32 and is_int2 and info.rank == 2,
        "its quant_spec needs a float32 input, and a matrix of INT2 weights with scales",
    )
    require(
        x.info.size % _BLOCK == 0 and info.shape[1] % _BLOCK == 0,
        f"its quant_spec needs rows of a multiple of {_BLOCK} elements",
    )
    real = (codes + np.float32(0.5)) * info.along_axis(info.scale).astype(np.float32)
    reach = np.float32(_GREATEST_CODE) + np.float32(dilation)
    return _rounded(op, x, reach), op.constant(real, DataType.FLOAT32)


def _rounded(op: Operator, x: Tensor, reach: np.float32) -> Tensor:
    def real(values: Array) -> Tensor:
        return op.constant(values, DataType.FLOAT32)

    blocks = op.reshaped(x, (-1, _BLOCK))
    sizes = op.layer(layers.ElementwiseUnary(layers.UnaryOperation.ABS), blocks)
    largest = op.layer(layers.Reduce(layers.ReduceOperation.MAX, (1,), True), sizes)
    # TOSA's LOG is not exact, so count the scales that are too small for a block.
    greater = layers.Comparison(layers.ComparisonOperation.GREATER)
    is_past = op.layer(greater, largest, real(_largest_magnitudes(reach)))
    ones = op.layer(layers.Select(), is_past, op.constant(1), op.constant(0))
    index = op.layer(layers.Reduce(layers.ReduceOperation.SUM, (1,), True), ones)
    scale, reciprocal = (
        op.layer(layers.Gather(), real(np.exp2(sign * _EXPONENTS)), index) for sign in (1, -1)
    )
    codes = op.layer(layers.Multiplication(), blocks, reciprocal)
    clamp = layers.Activation(layers.ActivationFunction.BOUNDED_RELU, _GREATEST_CODE, _LEAST_CODE)
    codes = op.layer(layers.ElementwiseUnary(layers.UnaryOperation.ROUND), op.layer(clamp, codes))
    return op.reshaped(op.layer(layers.Multiplication(), codes, scale), x.shape)


def _largest_magnitudes(reach: np.float32) -> Array:
    """For each scale but the last, the largest magnitude that gets it.

    That is a little over scale * reach, since the kernel rounds the logarithm to float32.
    """
    exponents = _EXPONENTS[:-1, None]
    nominal = np.minimum(reach * np.exp2(exponents), np.finfo(np.float32).max).astype(np.float32)
    candidates = (nominal.view(np.int32) + _NEIGHBOURS).view(np.float32)
    fits = np.log2(candidates / reach, dtype=np.float64).astype(np.float32) <= exponents
    largest: Array = np.where(fits, candidates, 0).max(axis=1)
    return largest
