"""The integer LSTM, in TFLite Micro's arithmetic and in LiteRT's.

Values between the steps of a cell are int32 that fit int16: gate sums in Q3.12, gates in Q0.15.
"""

import math
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from tosa_lower.arithmetic import LstmKernel
from tosa_lower.armnn_graph import DataType, TensorInfo, layers
from tosa_lower.armnn_graph.layers.recurrent import GATES, TANH
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import UnsupportedError
from tosa_lower.rescale import narrow_to_16, scale32
from tosa_lower.rescale.fixed_point import logistic, tanh
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels import fixed_point
from tosa_lower.tosa_mappings.operand import Operand, TensorType, f32
from tosa_lower.tosa_mappings.ops.lstm import Cell, Matrix
from tosa_lower.tosa_mappings.ops.sigmoid import sigmoid16

_GATE_EXPONENT = -12
_PRODUCT_BOUND = (1 << 30) + 1  # bounds the product of two int16


def integer_cell(
    b: Context,
    layer: layers.Lstm,
    x: Operand,
    state: Operand,
    memory: Operand,
    parameters: Mapping[str, Operand],
) -> Cell:
    """The cell that `b.arithmetic` chooses, or the other one if only that supports the layer."""
    exponent = math.log2(memory.scale)
    if layer.activation != TANH:
        raise UnsupportedError("an integer LSTM's activation must be TANH")
    if abs(exponent - round(exponent)) > 1e-3 or not -20 <= exponent <= 0 or memory.zero_point:
        raise UnsupportedError("the cell state needs no offset, and a scale of 2**-n for n to 20")
    if x.dtype is DType.INT16 and (x.zero_point or state.zero_point):
        raise UnsupportedError("int16 activations with a zero point are not supported")
    is_plain = not (layer.cifg or layer.peephole or layer.projection or layer.layer_norm)
    in_litert = x.dtype is DType.INT8 and -15 <= round(exponent) <= -9
    in_micro = is_plain and isinstance(layer, layers.UnidirectionalSequenceLstm)
    if in_litert and (b.arithmetic.lstm is LstmKernel.GEMMLOWP or not in_micro):
        return _LiteRTCell(b, layer, x, state, memory, parameters)
    if not is_plain:
        raise UnsupportedError(
            "CIFG, peepholes, projection and layer normalization need int8 activations, and a"
            " cell state with a scale from 2**-15 to 2**-9"
        )
    return _MicroCell(b, layer, x, state, memory, parameters)


class Tables:
    """gemmlowp's 16-bit activations of x * 2**exponent, each a constant with all 65,536 results."""

    def __init__(self, b: Context) -> None:
        self._b = b
        self._made: dict[tuple[object, int], Value] = {}

    def logistic(self, x: Value) -> Value:
        return self._look_up(logistic, x, _GATE_EXPONENT)

    def tanh(self, x: Value, exponent: int = _GATE_EXPONENT) -> Value:
        return self._look_up(tanh, x, exponent)

    def _look_up(self, function: Callable[..., Array], x: Value, exponent: int) -> Value:
        b, key = self._b, (function, exponent)
        if key not in self._made:
            results = function(np.arange(-1 << 15, 1 << 15), 15 + exponent, bits=15)
            self._made[key] = b.const(results.reshape(1, -1, 1), DType.INT16)
        found = b.gather(self._made[key], b.reshape(b.add(x, 1 << 15), (1, x.size)))
        return b.cast(b.reshape(found, x.shape), DType.INT32)


class _IntegerCell(Cell):
    """What the two kernels share."""

    one = (1 << 15) - 1

    @cached_property
    def exponent(self) -> int:
        """The cell state's scale is 2**exponent."""
        return round(math.log2(self.memory.scale))

    def product_scale(self, x: float, weights: float, result: float) -> float:
        return x * weights / result

    def gate_scale(self, gate: str) -> float:
        if self.layer.layer_norm:
            return self.layer.gate_scales[GATES.index(gate)]
        return 2.0**_GATE_EXPONENT

    def shares(self, matrix: Matrix, rows: Value, source: str, dtype: DType) -> Value:
        """What the "input" or "recurrent" weights add to the gates, saturated to `dtype`."""
        b, x = self.b, self.x if source == "input" else self.state
        scales = [
            self.product_scale(x.scale, weights.scale, self.gate_scale(gate))
            for gate, weights in zip(self.gates, self.of_gates(source + "_to_{}"), strict=True)
        ]
        scaling, sums = scale32(np.repeat(scales, self.units)), matrix.times(rows)
        if sums.dtype is DType.INT48:
            sums = b.reshape(
                b.rescale_wide(sums, narrow_to_16(scaling), dtype), (rows.shape[0], -1)
            )
        else:
            sums = b.rescale(sums, scaling, dtype, bound=matrix.bound)
        return b.cast(sums, DType.INT32)

    def saturated(self, x: Value) -> Value:
        return self.b.clamp(x, *DType.INT16.limits)

    def from_input(self, rows: Value) -> Value:
        return self.shares(self.input_weights, rows, "input", DType.INT16)

    def clipped_memory(self, total: Value) -> Value:
        clip = int(min(self.layer.cell_clip / self.memory.scale, self.one))
        total = self.b.clamp(total, -clip, clip) if clip else self.saturated(total)
        return self.b.cast(total, DType.INT16)


class _MicroCell(_IntegerCell):
    """TFLite Micro's cell: it saturates each term of a gate, and interpolates activations."""

    def with_state(self, drive: Value, output: Value) -> Value:
        share = self.shares(self.recurrent_weights, output, "recurrent", DType.INT16)
        return self.saturated(self.b.add(drive, share))

    def logistic(self, total: Value) -> Value:
        return sigmoid16(self.b, total, (3, 0), tanh=False)

    def candidate(self, total: Value) -> Value:
        return sigmoid16(self.b, total, (3, 0), tanh=True)

    def next_memory(self, memory: Value, forget: Value, admit: Value, candidate: Value) -> Value:
        b = self.b

        def product(x: Value, y: Value, scale: float) -> Value:
            narrow = b.rescale(b.mul(x, y), scale, DType.INT16, bound=_PRODUCT_BOUND)
            return b.cast(narrow, DType.INT32)

        kept = product(forget, b.cast(memory, DType.INT32), 2.0**-15)
        return self.clipped_memory(
            b.add(kept, product(admit, candidate, 2.0**-30 / self.memory.scale))
        )

    def next_output(self, gate: Value, memory: Value) -> Value:
        b, shift = self.b, self.exponent - _GATE_EXPONENT
        squashed = sigmoid16(b, memory, (3 << max(shift, 0), max(-shift, 0)), tanh=True)
        scale = 2.0**-30 / self.state.scale
        return b.requantize(b.mul(gate, squashed), scale, self.state, bound=_PRODUCT_BOUND)


class _LiteRTCell(_IntegerCell):
    """LiteRT's cell: it saturates only whole sums, and rounds most products once."""

    def product_scale(self, x: float, weights: float, result: float) -> float:
        return f32(f32(x * weights) / result)

    def with_state(self, drive: Value, output: Value) -> Value:
        share = self.shares(self.recurrent_weights, output, "recurrent", DType.INT32)
        return self._accumulated(drive, share)

    def with_peephole(self, gate: str, total: Value, memory: Value) -> Value:
        b, weights = self.b, self.parameters[f"cell_to_{gate}"]
        product = b.mul(b.cast(memory, DType.INT32), b.cast(weights.value, DType.INT32))
        scale = f32(2.0**self.exponent * weights.scale / self.gate_scale(gate))
        return self._accumulated(total, b.rescale(product, scale, bound=_PRODUCT_BOUND))

    def normalized(self, gate: str, total: Value) -> Value:
        b, weights = self.b, self.parameters[f"{gate}_layer_norm"]
        mean, variance = _moments(b, total)
        floor = int(min(max(1, f32(10000 * weights.scale)), 1 << 30))
        multiplier, shift = fixed_point.inverse_sqrt(
            b, b.select(b.greater(variance, 0), variance, floor)
        )
        centred = b.sub(b.shift_left(total, 10), mean)
        standard = fixed_point.round_shift(
            b, fixed_point.high_multiply(b, centred, multiplier), shift
        )
        scaled = b.mul(standard, b.cast(weights.value, DType.INT32))
        shifted = fixed_point.round_shift(
            b, b.add(scaled, self.parameters[f"{gate}_bias"].value), 10
        )
        return b.cast(b.rescale(shifted, weights.scale * 2**12, DType.INT16), DType.INT32)

    def logistic(self, total: Value) -> Value:
        return self._tables.logistic(total)

    def candidate(self, total: Value) -> Value:
        return self._tables.tanh(total)

    def next_memory(self, memory: Value, forget: Value, admit: Value, candidate: Value) -> Value:
        b = self.b
        kept = fixed_point.round_shift(b, b.mul(forget, b.cast(memory, DType.INT32)), 15)
        added = fixed_point.round_shift(b, b.mul(admit, candidate), 30 + self.exponent)
        return self.clipped_memory(b.add(kept, added))

    def next_output(self, gate: Value, memory: Value) -> Value:
        b, (unit, offset) = self.b, self._hidden
        squashed = self._tables.tanh(b.cast(memory, DType.INT32), self.exponent)
        product, scale = b.mul(gate, squashed), f32(2.0**-30 / unit)
        if not self.layer.projection:
            return b.rescale(product, scale, DType.INT8, output_zp=offset, bound=_PRODUCT_BOUND)
        # The kernel negates this offset, so it may be 128, which no int8 zero point can be.
        steps = b.clamp(b.rescale(product, scale, bound=_PRODUCT_BOUND), offset - 128, offset + 127)
        sums = self._projection.times(b.cast(b.sub(steps, offset), DType.INT8))
        weights = self.parameters["projection"]
        if offset:
            if weights.data is None:
                raise UnsupportedError("the projection weights must be constant")
            sums = b.add(sums, offset * weights.data.sum(1, dtype=np.int64))
        scale = self.product_scale(unit, weights.scale, self.state.scale)
        output = b.requantize(sums, scale, self.state, bound=self._projection.bound)
        # The kernel clips the codes, whatever their zero point.
        clip = int(min(f32(self.layer.projection_clip / self.state.scale), 127))
        return b.clamp(output, -clip, clip) if clip else output

    @property
    def _hidden(self) -> tuple[float, int]:
        """The scale and offset of the gated cell state."""
        if self.layer.hidden_scale is None:
            return self.state.scale, self.state.zero_point
        return f32(self.layer.hidden_scale), self.layer.hidden_offset

    @cached_property
    def _projection(self) -> Matrix:
        return self.projection(TensorType(TensorInfo((), DataType.QASYMM_S8)))

    @cached_property
    def _tables(self) -> Tables:
        return Tables(self.b)

    def _accumulated(self, total: Value, share: Value) -> Value:
        return self.saturated(self.b.add(total, self.b.clamp(share, -1 << 16, 1 << 16)))


def _moments(b: Context, x: Value) -> tuple[Value, Value]:
    """Each row's mean in units of 2**-10, and its variance, truncated as LiteRT truncates them."""
    count = x.shape[1]
    if count >= 1 << 16:
        raise UnsupportedError("layer normalization of 65,536 units or more is not supported")

    def over_count(value: Value) -> Value:
        return b.tosa.intdiv(*b.align(value, count))

    total = b.tosa.reduce_sum(x, 1)
    whole = over_count(total)
    rest = b.sub(total, b.mul(whole, count))
    mean = b.add(b.mul(whole, 1024), over_count(b.mul(rest, 1024)))
    # (sum(x**2) * (2**20 // count) - mean**2) >> 20 needs 51 bits, so it is done in 10-bit digits.
    high, low, squares = b.shift_right(mean, 10), b.bitwise_and(mean, 1023), b.mul(x, x)
    digits = (
        (b.bitwise_and(squares, 1023), b.mul(low, low)),
        (b.bitwise_and(b.shift_right(squares, 10), 1023), b.mul(b.add(high, high), low)),
        (b.shift_right(squares, 20), b.mul(high, high)),
    )
    units, middle, top = (
        b.sub(b.mul(b.tosa.reduce_sum(of_squares, 1), (1 << 20) // count), of_mean)
        for of_squares, of_mean in digits
    )
    return mean, b.add(top, b.shift_right(b.add(middle, b.shift_right(units, 10)), 10))
