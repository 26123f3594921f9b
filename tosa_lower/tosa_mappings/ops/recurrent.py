"""LSTMs, unrolled over time, and SVDF."""

import numpy as np

from tosa_lower.armnn_graph import layers
from tosa_lower.rescale import power_of_two, scale32
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.fixed_point import high_multiply, round_shift
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.ops.lstm import Cell, FloatCell, Matrix
from tosa_lower.tosa_mappings.ops.lstm_integer import Tables, integer_cell
from tosa_lower.tosa_mappings.registry import standard


@standard.maps(layers.Lstm)
@standard.maps(layers.UnidirectionalSequenceLstm)
def lstm(
    b: Context,
    layer: layers.Lstm,
    x: Operand,
    state: Operand,
    memory: Operand,
    *parameters: Operand,
) -> list[Value]:
    """lstm_eval.cc, unrolled over time. Each step, with h the output and c the cell state:

    gate = logistic(W x + R h + bias), for the input, forget and output gates
    c = forget * c + input * tanh(W x + R h + bias)
    h = output * tanh(c)

    lstm.py has the options, and lstm_integer.py the roundings of LiteRT and of micro/lstm_eval.cc.
    """
    make = FloatCell if x.is_float else integer_cell
    cell: Cell = make(b, layer, x, state, memory, layer.named(parameters))
    is_time_major = not isinstance(layer, layers.UnidirectionalSequenceLstm) or layer.time_major
    batch, axis = state.shape[0], int(not is_time_major)
    # The input's share of every gate does not depend on the state, so one product does all steps.
    driven = cell.from_input(b.reshape(x.value, (-1, x.shape[-1])))
    driven = b.reshape(driven, (*(x.shape[:2] if x.rank == 3 else (1, batch)), driven.shape[1]))
    output, kept, outputs = state.value, memory.value, []
    for step in range(driven.shape[axis]):
        drive = b.reshape(b.slice_axis(driven, axis, step, 1), (batch, driven.shape[2]))
        output, kept = cell.step(drive, output, kept)
        outputs.append(output)
    return [output, kept, b.reshape(b.concat(outputs, axis), b.outs[2].shape)]


@standard.maps(layers.QLstm)
def q_lstm(b: Context, layer: layers.QLstm, *inputs: Operand) -> list[Value]:
    """LiteRT's integer LSTM with 16-bit gates, from lstm_eval.cc; lstm_integer.py has its steps."""
    return lstm(b, layer.as_lstm(len(inputs) - 3), *inputs)


@standard.maps(layers.QuantizedLstm)
def quantized_lstm(
    b: Context,
    layer: layers.QuantizedLstm,
    x: Operand,
    cell: Operand,
    weights: Operand,
    bias: Operand,
) -> list[Value]:
    """The uint8 LstmCell of reference/lstm_cell.h, with gemmlowp's 16-bit activations.

    One product gives the sums of all four gates in Q3.12. Then
    c = logistic(forget) * c + logistic(input) * tanh(cell), and h = logistic(output) * tanh(c).
    """
    matrix, tables, units = Matrix(b, x, [weights], [bias]), Tables(b), cell.shape[1]
    sums, scaling = matrix.times(x.value), scale32(x.scale * weights.scale / b.outs[2].scale)
    if scaling.shift > 31:  # this kernel rounds twice, but with ties up both times
        sums, scaling = high_multiply(b, sums, scaling.multiplier), power_of_two(31 - scaling.shift)
    sums = b.rescale(sums, scaling, DType.INT16, bound=matrix.bound, double_round=False)
    wide = b.cast(sums, DType.INT32)
    admit, candidate, forget, emit = (b.slice_axis(wide, 1, i * units, units) for i in range(4))

    def gated(gate: Value, value: Value) -> Value:
        return b.mul(tables.logistic(gate), value, shift=15)

    added = round_shift(b, gated(admit, tables.tanh(candidate)), 4)
    kept = b.clamp(b.add(added, gated(forget, b.widen(cell))), *DType.INT16.limits)
    squashed = tables.tanh(b.clamp(b.add(kept, kept), *DType.INT16.limits))
    output = b.saturate(round_shift(b, gated(emit, squashed), 8), b.outs[0], bound=256)
    return [output, b.narrow(kept, DType.INT16), sums]


@standard.maps(layers.Svdf)
def svdf(
    b: Context,
    layer: layers.Svdf,
    x: Operand,
    state: Operand,
    feature: Operand,
    time: Operand,
    bias: Operand | None = None,
) -> list[Value]:
    """micro/svdf_common.cc. The state drops its oldest entry and gains a new one:

    newest = M(sum(x * feature), sx * s_feature / s_state)
    result = M(sum(state * time) + bias, s_state * s_time / so)
    """
    (batch, filters, memory), out = state.shape, b.outs[1]
    features = Matrix(b, x, [feature])
    newest = features.times(x.value)
    if not x.is_float:
        scale = x.scale * feature.scale / state.scale
        newest = b.rescale(newest, scale, state.dtype, bound=features.bound)
        if state.zero_point:  # TFLite Micro adds it after saturating, so the sum may wrap
            newest = b.cast(b.add(b.cast(newest, DType.INT32), state.zero_point), state.dtype)
    older = [b.slice_axis(state.value, 2, 1, memory - 1)] if memory > 1 else []
    kept = b.concat([*older, b.reshape(newest, (batch, filters, 1))], 2)
    terms = (batch, filters // layer.rank, layer.rank * memory)
    if x.is_float:
        total = b.reshape(
            b.tosa.reduce_sum(b.reshape(b.mul(kept, time.value), terms), 2), out.shape
        )
        return [kept, total if bias is None else b.add(total, bias.value)]
    weights = b.cast(time.value, DType.INT32) if time.data is None else time.data
    products = b.reshape(b.mul(b.widen(b.operand(kept, state.info)), weights), terms)
    if bias is not None:
        first = b.broadcast_to(b.reshape(bias.value, (1, terms[1], 1)), (*terms[:2], 1))
        products = b.concat([first, products], 2)
    bound = _largest_total(state, time, bias, terms[1])
    total = b.tosa.reduce_sum(products, 2) if bound < 1 << 31 else _wrapping_sum(b, products)
    scale = state.scale * time.scale / out.scale
    return [kept, b.requantize(b.reshape(total, out.shape), scale, out, bound=bound + 1)]


def _largest_total(state: Operand, time: Operand, bias: Operand | None, units: int) -> int:
    offsets = np.zeros(1) if bias is None else bias.data
    if time.data is None or offsets is None:
        return 1 << 31
    weight = np.abs(time.data.astype(np.int64)).reshape(units, -1).sum(1)
    reach = (1 << (state.dtype.bits - 1)) + abs(state.zero_point)
    return int((weight * reach + np.abs(offsets.astype(np.int64))).max())


def _wrapping_sum(b: Context, terms: Value) -> Value:
    """The sum of the last axis modulo 2**32, as in the kernels. REDUCE_SUM must not overflow."""

    def halves(x: Value) -> tuple[Value, Value]:
        high = b.shift_right(x, 16)
        return high, b.sub(x, b.shift_left(high, 16))

    high, low = (b.tosa.reduce_sum(half, 2) for half in halves(terms))
    carry, low = halves(low)
    return b.add(b.shift_left(b.add(high, carry), 16), low)
