"""LSTM, GRU and RNN, unrolled over time."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.armnn_graph.descriptor import require, require_rank, require_same_type
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.errors import UnsupportedError, printable
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.ops.integer_products import real_product
from tosa_lower.importers.onnx.ops.quantization import dynamically_quantized
from tosa_lower.importers.onnx.quantizers import Quantizer, codes_at
from tosa_lower.importers.onnx.steps import (
    activation,
    add,
    compare,
    div,
    filled,
    moved,
    mul,
    select,
    sliced,
    stacked,
    sub,
    unary,
)

_Function = Callable[[Tensor], Tensor]

_QUANTIZED_LSTM = "com.microsoft.DynamicQuantizeLSTM"
_QUANTIZED_STEP_COST = 4  # in plain steps, which have far fewer operators
_GATE_COUNTS = {"RNN": 1, "GRU": 3, "LSTM": 4, _QUANTIZED_LSTM: 4}
_USUAL_FUNCTIONS = {
    "RNN": ("tanh",),
    "GRU": ("sigmoid", "tanh"),
    **dict.fromkeys(("LSTM", _QUANTIZED_LSTM), ("sigmoid", "tanh", "tanh")),
}
#: The defaults of alpha and beta, for each activation that takes them.
_PARAMETERS: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("relu", "sigmoid", "tanh", "softsign", "softplus"), ()),
    "affine": (1, 0),
    "elu": (1,),
    "hardsigmoid": (0.2, 0.5),
    "leakyrelu": (0.01,),
    "scaledtanh": (1, 1),
    "thresholdedrelu": (1,),
}
_LAYER_NAMES = {"affine": "linear", "scaledtanh": "tanh", "softplus": "soft_relu"}


def _activated(op: Node, name: str, parameters: Sequence[float], x: Tensor) -> Tensor:
    if name == "softsign":
        return div(op, x, add(op, unary(op, "abs", x), 1))
    if name == "thresholdedrelu":
        return select(op, compare(op, "greater", x, parameters[0]), x, 0)
    if name == "hardsigmoid":
        return activation(op, "bounded_relu", activation(op, "linear", x, *parameters), 1, 0)
    return activation(op, _LAYER_NAMES.get(name, name), x, *parameters)


def _function_names(op: Node, directions: int) -> tuple[str, ...]:
    usual = _USUAL_FUNCTIONS[op.type] * directions
    names = tuple(name.lower() for name in op.attribute("activations") or usual)
    for name in names:
        require(name in _PARAMETERS, f"there is no activation {printable(name)}")
    names = names[: len(usual)] if op.type == "RNN" else names  # its default always names two
    require(len(names) == len(usual), f"it needs {len(usual)} activations, not {len(names)}")
    return names


def _functions(op: Node, names: Sequence[str]) -> list[_Function]:
    """Each activation that has an alpha or a beta takes the next of its list."""
    lists = [iter(op.attribute(name, ())) for name in ("activation_alpha", "activation_beta")]
    return [
        partial(_activated, op, name, list(map(next, lists, _PARAMETERS[name]))) for name in names
    ]


class _SimpleCell:
    """One direction of a recurrent operator. x is [time, batch, depth]."""

    #: Whether W and R have a column for each unit of each gate, and not a row.
    has_columns = False

    def __init__(self, op: Node, x: Tensor, direction: int, directions: int) -> None:
        self.op, self.x, self.direction, self.directions = op, x, direction, directions
        require_rank(op.input(2).info, 3, "R")
        self.units = units = op.input(2).shape[1 if self.has_columns else 2]
        require(units and op.attribute("hidden_size", units) == units, "hidden_size is not R's")
        rows, count = _GATE_COUNTS[op.type] * units, len(_USUAL_FUNCTIONS[op.type])
        self.input_weights = self._weights(1, "W", (rows, x.shape[2]))
        self.recurrent_weights = self._weights(2, "R", (rows, units))
        bias = self._own(3, "B", (2 * rows,))
        self.input_bias, self.recurrent_bias = (sliced(op, bias, 0, at, rows) for at in (0, rows))
        names, own = _function_names(op, directions), slice(direction * count, None)
        self.names, self.functions = names[own][:count], _functions(op, names)[own][:count]
        self.clip = op.attribute("clip", np.inf)
        require(self.clip > 0, "clip must be positive")
        self.initial = [self._own(5, "initial_h", (x.shape[1], units))]

    def _weights(self, position: int, role: str, shape: Shape) -> Tensor:
        self.op.required(position)
        return self._own(position, role, shape)

    def _own(self, position: int, role: str, shape: Shape) -> Tensor:
        """This direction's part of an input, which is zero if it is left out."""
        op, given = self.op, self.op.optional(position)
        if given is None:
            return filled(op, shape, 0, self.x.info.dtype)
        if role.startswith("initial") and op.attribute("layout"):
            given = moved(op, given, 1, 0)
        require_same_type(self.x.info, given.info)
        return self._part(given, role, shape)

    def _part(self, given: Tensor, role: str, shape: Shape) -> Tensor:
        op, expected = self.op, (self.directions, *shape)
        require(given.shape == expected, f"{role} must be {list(expected)}, but is {given.info}")
        return op.reshaped(sliced(op, given, 0, self.direction, 1), shape)

    def gates(self, x: Tensor, axis: int) -> list[Tensor]:
        return [
            sliced(self.op, x, axis, at, self.units) for at in range(0, x.shape[axis], self.units)
        ]

    def product(self, x: Tensor, *weights_and_bias: Tensor) -> Tensor:
        return self.op.layer(layers.FullyConnected(keep_dims=True), x, *weights_and_bias)

    def gate(self, function: int, total: Tensor) -> Tensor:
        if self.clip < np.inf:
            total = activation(self.op, "bounded_relu", total, self.clip, -self.clip)
        return self.functions[function](total)

    def driven(self, x: Tensor) -> Tensor:
        """The input's share of every gate. It needs no state, so one product does all steps."""
        return self.product(
            x, self.input_weights, add(self.op, self.input_bias, self.recurrent_bias)
        )

    def step(self, drive: Tensor, state: list[Tensor]) -> list[Tensor]:
        """An RNN's: h = f(W x + R h + bias)."""
        return [self.gate(0, add(self.op, drive, self.product(state[0], self.recurrent_weights)))]

    def run(self, is_backward: bool, lengths: Tensor | None) -> list[Tensor]:
        """Every step's output, and then the last state. Steps past a length change nothing."""
        op, state, driven = self.op, self.initial, self.driven(self.x)
        times, outputs = range(self.x.shape[0]), {}
        for time in reversed(times) if is_backward else times:
            new = self.step(op.reshaped(sliced(op, driven, 0, time, 1), driven.shape[1:]), state)
            outputs[time] = new[0]
            if lengths is not None:
                is_on = compare(op, "greater", lengths, time)
                outputs[time] = select(op, is_on, new[0], 0)
                new = [select(op, is_on, *pair) for pair in zip(new, state, strict=True)]
            state = new
        if lengths is not None:  # as in ONNX Runtime, an empty sequence ends in zeros
            state = [select(op, compare(op, "greater", lengths, 0), x, 0) for x in state]
        return [stacked(op, [outputs[time] for time in times], 0), *state]


class _GruCell(_SimpleCell):
    """The gates are update, reset and candidate: h = (1 - update) * candidate + update * h."""

    def __init__(self, op: Node, x: Tensor, direction: int, directions: int) -> None:
        super().__init__(op, x, direction, directions)
        self.resets_last = op.attribute("linear_before_reset")
        both = self.recurrent_weights, self.recurrent_bias
        self.gate_parameters = [sliced(op, x, 0, 0, 2 * self.units) for x in both]
        self.candidate_parameters = [sliced(op, x, 0, 2 * self.units, self.units) for x in both]

    def driven(self, x: Tensor) -> Tensor:
        return self.product(x, self.input_weights, self.input_bias)

    def step(self, drive: Tensor, state: list[Tensor]) -> list[Tensor]:
        op, (output,), units = self.op, state, self.units
        totals = add(
            op, sliced(op, drive, 1, 0, 2 * units), self.product(output, *self.gate_parameters)
        )
        update, reset = self.gates(self.gate(0, totals), 1)
        if self.resets_last:
            recalled = mul(op, reset, self.product(output, *self.candidate_parameters))
        else:
            recalled = self.product(mul(op, reset, output), *self.candidate_parameters)
        candidate = self.gate(1, add(op, sliced(op, drive, 1, 2 * units, units), recalled))
        return [add(op, mul(op, sub(op, 1, update), candidate), mul(op, update, output))]


class _LstmCell(_SimpleCell):
    """The gates are input, output, forget and cell. Peepholes exist for the first three."""

    def __init__(self, op: Node, x: Tensor, direction: int, directions: int) -> None:
        super().__init__(op, x, direction, directions)
        self.initial.append(self._own(6, "initial_c", self.initial[0].shape))
        self.is_coupled = op.attribute("input_forget")
        has_peepholes = op.held(7) is not None
        self.peepholes = (
            self.gates(self._own(7, "P", (3 * self.units,)), 0) if has_peepholes else []
        )

    def step(self, drive: Tensor, state: list[Tensor]) -> list[Tensor]:
        op, (output, memory) = self.op, state
        totals = self.gates(add(op, drive, self.product(output, self.recurrent_weights)), 1)

        def opened(gate: int, memory: Tensor) -> Tensor:
            if not self.peepholes:
                return self.gate(0, totals[gate])
            return self.gate(0, add(op, totals[gate], mul(op, self.peepholes[gate], memory)))

        admit = opened(0, memory)
        forget = sub(op, 1, admit) if self.is_coupled else opened(2, memory)
        memory = add(op, mul(op, forget, memory), mul(op, admit, self.gate(1, totals[3])))
        return [mul(op, opened(1, memory), self.functions[2](memory)), memory]

    def run(self, is_backward: bool, lengths: Tensor | None) -> list[Tensor]:
        """The usual LSTM is one layer."""
        is_usual = self.names == _USUAL_FUNCTIONS["LSTM"] and self.clip == np.inf
        if not is_usual or self.is_coupled or lengths is not None:
            return super().run(is_backward, lengths)
        op = self.op

        def in_running_order(x: Tensor) -> Tensor:
            return op.layer(layers.ReverseV2((0,)), x) if is_backward else x

        def in_layer_order(gates: list[Tensor]) -> list[Tensor]:
            return [*gates[:1], *gates[2:], *gates[1:2]]

        output, memory, outputs = op.layers(
            layers.UnidirectionalSequenceLstm(peephole=bool(self.peepholes), time_major=True),
            in_running_order(self.x),
            *self.initial,
            *in_layer_order(self.gates(self.input_weights, 0)),
            *in_layer_order(self.gates(self.recurrent_weights, 0)),
            *in_layer_order(self.peepholes),
            *in_layer_order(self.gates(add(op, self.input_bias, self.recurrent_bias), 0)),
        )
        return [in_running_order(outputs), output, memory]


class _QuantizedLstmCell(_LstmCell):
    """Its weights are codes. It quantizes the whole input once, and its output at each step."""

    has_columns = True

    def __init__(self, op: Node, x: Tensor, direction: int, directions: int) -> None:
        self._quantizers: dict[Tensor, Quantizer] = {}
        super().__init__(op, x, direction, directions)

    def _weights(self, position: int, role: str, shape: Shape) -> Tensor:
        op, first = self.op, {"W": 8, "R": 10}[role]
        codes = self._part(codes_at(op, position), role, shape[::-1])
        scale, zero_point = (
            self._part(given, f"a parameter of {role}", shape[:1] if given.info.rank > 1 else ())
            for given in (op.input(first), codes_at(op, first + 1))
        )
        require_same_type(self.x.info, scale.info)
        self._quantizers[codes] = Quantizer(scale, zero_point)
        return codes

    def product(self, x: Tensor, *weights_and_bias: Tensor) -> Tensor:
        op, (weights, *bias) = self.op, weights_and_bias
        codes, scale, zero_point = dynamically_quantized(op, x)
        of_weights = self._quantizers[weights]
        real = real_product(op, codes, Quantizer(scale, zero_point), weights, of_weights)
        return add(op, real, *bias) if bias else real

    def run(self, is_backward: bool, lengths: Tensor | None) -> list[Tensor]:
        if lengths is not None:
            raise UnsupportedError("each sequence must be whole; leave LSTM out when you quantize")
        return _SimpleCell.run(self, is_backward, None)


_CELLS = {
    "RNN": _SimpleCell,
    "GRU": _GruCell,
    "LSTM": _LstmCell,
    _QUANTIZED_LSTM: _QuantizedLstmCell,
}
#: Whether each direction runs backward.
_DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


@reads(*_CELLS)
def recurrent(op: Node) -> list[Tensor]:
    x, is_batch_major = op.input(0), op.attribute("layout")
    direction = op.attribute("direction", "forward")
    require_rank(x.info, 3)
    require(x.info.size and x.info.dtype.is_float, f"{x.info} must be float, and not empty")
    require(direction in _DIRECTIONS, f"the direction must be one of {', '.join(_DIRECTIONS)}")
    x, directions = moved(op, x, 1, 0) if is_batch_major else x, _DIRECTIONS[direction]
    cost = _QUANTIZED_STEP_COST if op.type == _QUANTIZED_LSTM else 1
    op.session.budget.count_steps(x.shape[0] * len(directions) * cost)
    lengths = _lengths(op, *x.shape[:2])
    runs = [
        _CELLS[op.type](op, x, position, len(directions)).run(is_backward, lengths)
        for position, is_backward in enumerate(directions)
    ]
    outputs, *states = zip(*runs, strict=True)
    results = [stacked(op, outputs, 1), *(stacked(op, state, 0) for state in states)]
    return [moved(op, result, -2, 0) for result in results] if is_batch_major else results


def _lengths(op: Node, steps: int, batch: int) -> Tensor | None:
    """Each sequence's length as [batch, 1], or None if all are whole."""
    lengths = op.optional(4)
    if lengths is None:
        return None
    require(lengths.shape == (batch,), f"sequence_lens must have {batch} entries")
    is_whole = lengths.data is not None and (lengths.data == steps).all()
    return None if is_whole else op.reshaped(lengths, (batch, 1))
