"""The integer LSTM, in TFLite Micro's arithmetic and in LiteRT's.

Values between the steps of a cell fit int16: gate sums in Q3.12, and gates in Q0.15. They are held
as int32, except in `_NarrowMicroCell`.
"""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from tosa_lower.arithmetic import LstmKernel
from tosa_lower.armnn_graph import DataType, TensorInfo, layers
from tosa_lower.armnn_graph.layers.recurrent import GATES, TANH
from tosa_lower.errors import UnsupportedError
from tosa_lower.rescale import narrow_to_16, scale32
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels import fixed_point
from tosa_lower.tosa_mappings.kernels.fitted_tables import approximate_gate
from tosa_lower.tosa_mappings.operand import Operand, TensorType, f32
from tosa_lower.tosa_mappings.ops import sigmoid
from tosa_lower.tosa_mappings.ops.lstm import Cell, Matrix
from tosa_lower.tosa_mappings.ops.sigmoid_results import Gain, gate_results

_GATE_EXPONENT = -12
_GATE_GAIN = Gain.of_exponent(_GATE_EXPONENT)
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
    cell = _NarrowMicroCell if sigmoid.has_short_form(b) else _MicroCell
    return cell(b, layer, x, state, memory, parameters)


def _one_table(b: Context, x: Value, kernel: str, function: str, exponent: int) -> Value | None:
    """An activation of the int16 `x` as one TABLE, if the user allows its error."""
    if not b.allowed_error:
        return None
    gate = kernel, function, exponent
    return approximate_gate(b, x, gate_results(*gate), gate)


class Tables:
    """gemmlowp's 16-bit activations of x * 2**exponent, each a constant with all 65,536 results."""

    def __init__(self, b: Context) -> None:
        self._b = b
        self._made: dict[tuple[str, int], Value] = {}

    def logistic(self, x: Value) -> Value:
        return self._look_up("logistic", x, _GATE_EXPONENT)

    def tanh(self, x: Value, exponent: int = _GATE_EXPONENT) -> Value:
        return self._look_up("tanh", x, exponent)

    def _look_up(self, function: str, x: Value, exponent: int) -> Value:
        b, key = self._b, (function, exponent)
        if b.allowed_error:
            narrow = b.rescale(x, 1.0, DType.INT16, bound=1 << 15, double_round=False)
            if cheaper := _one_table(b, narrow, "gemmlowp", *key):
                return b.cast(cheaper, DType.INT32)
        if key not in self._made:
            self._made[key] = b.const(gate_results("gemmlowp", *key).reshape(1, -1, 1), DType.INT16)
        found = b.gather(self._made[key], b.reshape(b.add(x, 1 << 15), (1, x.size)))
        return b.cast(b.reshape(found, x.shape), DType.INT32)


class _IntegerCell(Cell):
    """What the two kernels share."""

    one = (1 << 15) - 1
    #: The type in which values go from one step of the cell to the next.
    held = DType.INT32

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
        return b.cast(sums, self.held)

    def saturated(self, x: Value) -> Value:
        return self.b.clamp(x, *DType.INT16.limits)

    def from_input(self, rows: Value) -> Value:
        return self.shares(self.input_weights, rows, "input", DType.INT16)

    def clipped_memory(self, total: Value) -> Value:
        clip = int(min(self.layer.cell_clip / self.memory.scale, self.one))
        total = self.b.clamp(total, -clip, clip) if clip else self.saturated(total)
        return self.b.narrow(total, DType.INT16)


class _MicroCell(_IntegerCell):
    """TFLite Micro's cell: it saturates each term of a gate, and interpolates activations."""

    def with_state(self, drive: Value, output: Value) -> Value:
        share = self.shares(self.recurrent_weights, output, "recurrent", DType.INT16)
        return self.saturated(self.plus(drive, share))

    def logistic(self, total: Value) -> Value:
        return sigmoid.step_by_step(self.b, total, _GATE_GAIN, tanh=False)

    def candidate(self, total: Value) -> Value:
        return sigmoid.step_by_step(self.b, total, _GATE_GAIN, tanh=True)

    def next_memory(self, memory: Value, forget: Value, admit: Value, candidate: Value) -> Value:
        b = self.b

        def product(x: Value, y: Value, scale: float) -> Value:
            narrow = b.rescale(b.mul(x, y), scale, DType.INT16, bound=_PRODUCT_BOUND)
            return b.cast(narrow, self.held)

        kept = product(forget, b.cast(memory, self.held), 2.0**-15)
        added = product(admit, candidate, 2.0**-30 / self.memory.scale)
        return self.clipped_memory(self.plus(kept, added))

    def next_output(self, gate: Value, memory: Value) -> Value:
        product, scale = self.b.mul(gate, self.squashed(memory)), 2.0**-30 / self.state.scale
        return self.b.requantize(product, scale, self.state, bound=_PRODUCT_BOUND)

    def plus(self, x: Value, y: Value) -> Value:
        return self.b.add(x, y)

    def squashed(self, memory: Value) -> Value:
        return sigmoid.step_by_step(self.b, memory, Gain.of_exponent(self.exponent), tanh=True)


class _NarrowMicroCell(_MicroCell):
    """The same bits from int16 values, whose sums and products an NPU rescales in one pass."""

    held = DType.INT16

    def plus(self, x: Value, y: Value) -> Value:
        b = self.b
        lhs, rhs = (b.rescale(term, 1.0, double_round=False) for term in (x, y))
        return b.rescale(b.add(lhs, rhs), 1.0, DType.INT16, bound=1 << 16, double_round=False)

    def activated(self, sums: Value) -> tuple[Value, Value]:
        b = self.b
        if b.allowed_error:
            others, cell = self.cell_gate_apart(sums)
            opened = _one_table(b, others, "interpolated", "logistic", _GATE_EXPONENT)
            candidate = _one_table(b, cell, "interpolated", "tanh", _GATE_EXPONENT)
            if opened and candidate:
                return opened, candidate
        # With twice the argument, tanh reads the same lines as logistic: all gates go together.
        gains = [_GATE_GAIN.multiplier * (2 if gate == "cell" else 1) for gate in self.gates]
        heights = sigmoid.heights_at(b, b.mul(sums, np.repeat(gains, self.units)), 9)
        others, cell = self.cell_gate_apart(heights)
        return sigmoid.logistic_of_heights(b, others), sigmoid.tanh_of_heights(b, cell, 9)

    def squashed(self, memory: Value) -> Value:
        b = self.b
        if cheaper := _one_table(b, memory, "interpolated", "tanh", self.exponent):
            return cheaper
        arguments = sigmoid.argument_of(b, memory, Gain.of_exponent(self.exponent))
        return sigmoid.by_lines(b, arguments, tanh=True)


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
