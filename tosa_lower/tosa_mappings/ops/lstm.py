"""One step of an LSTM, whatever its arithmetic, and that arithmetic for floats."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from tosa_lower.armnn_graph import layers
from tosa_lower.errors import UnsupportedError
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.operand import Operand, TensorType

_SUM_TYPES = {DType.INT8: DType.INT32, DType.INT16: DType.INT48}
_LAYER_NORM_EPSILON = 1e-8


class Matrix:
    """Weights [outputs, depth] and biases for rows of the type `x`, several stacked as one."""

    def __init__(
        self, b: Context, x: TensorType, weights: Sequence[Operand], biases: Sequence[Operand] = ()
    ) -> None:
        if any(part.zero_point for part in weights if not part.is_unsigned):
            raise UnsupportedError("recurrent int8 weights with a zero point are not supported")
        self._b, depth = b, weights[0].shape[1]
        self._zero_points = x.zero_point, weights[0].zero_point
        self._kernel = b.reshape(self._stacked(weights, weights[0].dtype), (-1, 1, 1, depth))
        dtype = _SUM_TYPES.get(x.dtype, x.dtype)
        zeros = np.zeros(self._kernel.shape[0], dtype.numpy)
        self._bias = self._stacked(biases, dtype) if biases else b.const(zeros, dtype)
        #: A bound on the magnitude of the integer sums, if one is known.
        self.bound: int | None = None
        if x.dtype is DType.INT8 and self._bias.data is not None:
            self.bound = 256 * 256 * depth + int(np.abs(self._bias.data.astype(np.int64)).max())

    def _stacked(self, parts: Sequence[Operand], dtype: DType) -> Value:
        arrays = [part.data for part in parts if part.data is not None]
        if len(arrays) < len(parts):
            if dtype is DType.INT48:
                raise UnsupportedError("with int16 activations, the biases must be constant")
            return self._b.concat([part.value for part in parts], 0)
        data = np.concatenate(arrays)
        if dtype.is_integer and not dtype.limits[0] <= data.min() <= data.max() <= dtype.limits[1]:
            raise UnsupportedError(f"a bias does not fit {dtype}")
        return self._b.const(data, dtype)

    def times(self, rows: Value) -> Value:
        b, (count, depth) = self._b, rows.shape
        image = b.reshape(rows, (1, count, 1, depth))
        input_zp, weight_zp = self._zero_points
        sums = b.tosa.conv2d(
            image, self._kernel, self._bias, input_zp=input_zp, weight_zp=weight_zp
        )
        shape = (count, self._kernel.shape[0])
        return sums if sums.dtype is DType.INT48 else b.reshape(sums, shape)


class Cell(ABC):
    """An LSTM's step. One product gives all the gates side by side, with the cell gate last."""

    def __init__(
        self,
        b: Context,
        layer: layers.Lstm,
        x: Operand,
        state: Operand,
        memory: Operand,
        parameters: Mapping[str, Operand],
    ) -> None:
        self.b, self.layer, self.parameters = b, layer, parameters
        self.x, self.state, self.memory, self.units = x, state, memory, memory.shape[1]
        self.gates = sorted(layer.gates, key=lambda gate: gate == "cell")
        # Layer normalization would cancel a bias, so there it is added afterwards.
        biases = [] if layer.layer_norm else self.of_gates("{}_bias")
        self.input_weights = Matrix(b, x, self.of_gates("input_to_{}"), biases)
        self.recurrent_weights = Matrix(b, state, self.of_gates("recurrent_to_{}"))

    def of_gates(self, pattern: str) -> list[Operand]:
        return [self.parameters[pattern.format(gate)] for gate in self.gates]

    def projection(self, hidden: TensorType) -> Matrix:
        biases = [self.parameters["projection_bias"]] if self.layer.projection_bias else []
        return Matrix(self.b, hidden, [self.parameters["projection"]], biases)

    def step(self, drive: Value, output: Value, memory: Value) -> tuple[Value, Value]:
        """The next output state and cell state. `drive` is a step's rows of `from_input`."""
        b, layer, sums = self.b, self.layer, self.with_state(drive, output)
        together = None if layer.peephole or layer.layer_norm else self.activated(sums)

        def gate(name: str, seen: Value) -> Value:
            start = self.gates.index(name) * self.units
            if together is not None:
                opened, candidate = together
                return candidate if name == "cell" else b.slice_axis(opened, 1, start, self.units)
            total = b.slice_axis(sums, 1, start, self.units)
            if layer.peephole and name != "cell":
                total = self.with_peephole(name, total, seen)
            if layer.layer_norm:
                total = self.normalized(name, total)
            return self.candidate(total) if name == "cell" else self.logistic(total)

        forget = gate("forget", memory)
        admit = b.sub(self.one, forget) if layer.cifg else gate("input", memory)
        memory = self.next_memory(memory, forget, admit, gate("cell", memory))
        return self.next_output(gate("output", memory), memory), memory

    def activated(self, sums: Value) -> tuple[Value, Value]:
        """The logistic of every gate but the last, and the cell gate's activation."""
        others, cell = self.cell_gate_apart(sums)
        return self.logistic(others), self.candidate(cell)

    def cell_gate_apart(self, rows: Value) -> tuple[Value, Value]:
        b, start = self.b, rows.shape[1] - self.units
        return b.slice_axis(rows, 1, 0, start), b.slice_axis(rows, 1, start, self.units)

    #: The value of an open gate.
    one: float

    @abstractmethod
    def from_input(self, rows: Value) -> Value:
        """The input's share of the gates' sums."""

    @abstractmethod
    def with_state(self, drive: Value, output: Value) -> Value:
        """The gates' sums."""

    def with_peephole(self, gate: str, total: Value, memory: Value) -> Value:
        raise UnsupportedError("this kind of LSTM has no peepholes")

    def normalized(self, gate: str, total: Value) -> Value:
        raise UnsupportedError("this kind of LSTM has no layer normalization")

    @abstractmethod
    def logistic(self, total: Value) -> Value: ...

    @abstractmethod
    def candidate(self, total: Value) -> Value:
        """The cell gate's activation."""

    @abstractmethod
    def next_memory(
        self, memory: Value, forget: Value, admit: Value, candidate: Value
    ) -> Value: ...

    @abstractmethod
    def next_output(self, gate: Value, memory: Value) -> Value: ...


class FloatCell(Cell):
    one = 1.0

    def from_input(self, rows: Value) -> Value:
        return self.input_weights.times(rows)

    def with_state(self, drive: Value, output: Value) -> Value:
        return self.b.add(drive, self.recurrent_weights.times(output))

    def with_peephole(self, gate: str, total: Value, memory: Value) -> Value:
        return self.b.add(total, self.b.mul(memory, self.parameters[f"cell_to_{gate}"].value))

    def normalized(self, gate: str, total: Value) -> Value:
        b = self.b

        def mean(values: Value) -> Value:
            return b.mul(b.tosa.reduce_sum(values, 1), 1 / self.units)

        centred = b.sub(total, mean(total))
        gain = b.tosa.rsqrt(b.add(mean(b.mul(centred, centred)), _LAYER_NORM_EPSILON))
        scaled = b.mul(b.mul(centred, gain), self.parameters[f"{gate}_layer_norm"].value)
        return b.add(scaled, self.parameters[f"{gate}_bias"].value)

    def logistic(self, total: Value) -> Value:
        return self.b.tosa.sigmoid(total)

    def candidate(self, total: Value) -> Value:
        if self.layer.activation is None:
            return total
        return self.b.lower(self.layer.activation, self.b.operand(total, self.memory.info)).value

    def next_memory(self, memory: Value, forget: Value, admit: Value, candidate: Value) -> Value:
        total = self.b.add(self.b.mul(forget, memory), self.b.mul(admit, candidate))
        return self._clipped(total, self.layer.cell_clip)

    def next_output(self, gate: Value, memory: Value) -> Value:
        hidden = self.b.mul(gate, self.candidate(memory))
        if not self.layer.projection:
            return hidden
        return self._clipped(self._projection.times(hidden), self.layer.projection_clip)

    @cached_property
    def _projection(self) -> Matrix:
        return self.projection(self.state)

    def _clipped(self, x: Value, clip: float) -> Value:
        return self.b.clamp(x, -clip, clip) if clip else x
