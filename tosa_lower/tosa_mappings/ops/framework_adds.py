"""TensorFlow's and MXNet's quantized additions."""

import numpy as np

from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.layers.framework_adds import Range, levels, magnitude
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import InvalidNetworkError
from tosa_lower.rescale.scaling import round_half_away
from tosa_lower.tosa_ir import DType, Op, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.tables import lookup, lookup_indices
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.ops.float_sum import Term, rounded_sum
from tosa_lower.tosa_mappings.registry import standard


def _tensorflow_terms(bounds: Range, reach: float) -> Array:
    """Each uint8 code in the output's steps, rounded to float32 wherever TensorFlow does so."""
    least, most = np.array(bounds, np.float32)
    step = float(most - least) * (256 / 255) / 256
    base = round_half_away(least / np.float32(step)) * np.float32(step)
    real = (float(base) + np.arange(256) * step).astype(np.float32).astype(np.float64)
    gain = 2**32 / (2 * reach * (2**32 / (2**32 - 1)))
    terms: Array = round_half_away(real * gain) - round_half_away(-reach * gain) - 2**31
    return terms.astype(np.int64)


@standard.maps(layers.TensorFlowQuantizedAdd)
def tensorflow_add(
    b: Context, layer: layers.TensorFlowQuantizedAdd, x: Operand, y: Operand
) -> Value:
    """TensorFlow's core/kernels/quantized_add_op.cc: t(x) + t(y), where t requantizes a code.

    An operand with one element goes through t itself. For any other, TensorFlow uses the line t(0)
    + code * (t(1) - t(0)), which can differ.
    """
    lone = next((i for i, operand in enumerate((x, y)) if operand.info.size == 1), None)
    parts, constant = [], 0
    for i, (operand, bounds) in enumerate(((x, layer.x_range), (y, layer.y_range))):
        terms = _tensorflow_terms(bounds, layer.output_range[1])
        if i != lone:
            slope = int(terms[1] - terms[0])
            parts.append(b.mul(b.cast(operand.value, DType.INT32), slope))
            constant += int(terms[0]) + 128 * slope  # the stored code is 128 lower
        elif b.target.allows(Op.GATHER):
            index = b.add(b.cast(operand.value, DType.INT32), 128)
            parts.append(lookup_indices(b, index, terms, DType.INT32))
        else:
            parts.append(lookup(b, operand.value, terms, DType.INT32))
    return b.add(b.add(*parts), constant)


@standard.maps(layers.MXNetQuantizedAdd)
def mxnet_add(b: Context, layer: layers.MXNetQuantizedAdd, x: Operand, y: Operand) -> Value:
    """MXNet's mkldnn_quantized_elemwise_add.cc: round(gain_a * a + gain_b * b), in float32.

    Each gain is the ratio of an operand's step to the output's. Ties go to even.
    """
    reach, terms = magnitude(layer.output_range), []
    for operand, bounds in ((x, layer.a_range), (y, layer.b_range)):
        size, count = magnitude(bounds), levels(operand.info.dtype)
        if layer.calibrated_range is None:
            gain = size * np.float32(2**31) / (reach * count)
        else:
            gain = (levels(b.out.info.dtype) / reach) / (count / size)
        term = Term(operand.value, -128 * operand.is_unsigned, gain)
        if not np.isfinite(term.products()).all():
            raise InvalidNetworkError("the ranges are too far apart for float32")
        # With mixed types, MXNet first converts the uint8 operand to int8. Without calibration
        # that loses the operand, so it is reproduced only with calibration.
        if layer.calibrated_range and operand.is_unsigned and not b.out.is_unsigned:
            codes = np.minimum(np.rint(term.products()), 127).astype(np.int64)
            term = Term(b.tosa.table(operand.value, codes), 0, np.float32(1))
        terms.append(term)
    return rounded_sum(b, terms, b.out.dtype, -128 * b.out.is_unsigned)
