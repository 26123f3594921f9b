"""LSTMs, plain recurrent layers and SVDF. Each updates the variable tensors among its inputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.armnn_graph.descriptor import require, require_rank
from tosa_lower.armnn_graph.layers.recurrent import GATES, TANH
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.budget import check_size
from tosa_lower.importers.tflite.operator import Operator, Options, fused_activation, reads

# The operands of one LSTM cell, in the file's order. Its states and layer norms come later.
_LSTM_OPERANDS = (
    *(f"input_to_{gate}" for gate in GATES),
    *(f"recurrent_to_{gate}" for gate in GATES),
    *(f"cell_to_{gate}" for gate in GATES if gate != "cell"),
    *(f"{gate}_bias" for gate in GATES),
    "projection",
    "projection_bias",
)
_LAYER_NORMS = tuple(f"{gate}_layer_norm" for gate in GATES)
_INPUT_WEIGHTS = _LSTM_OPERANDS[:4]
_SIGMOID = layers.Activation(layers.ActivationFunction.SIGMOID)


def _present(op: Operator, x: Tensor, names: Sequence[str], first: int) -> dict[str, Tensor]:
    """The weights from position `first` on, without those that are left out or empty."""
    return {
        name: op.weights(position, x)
        for position, name in enumerate(names, first)
        if (tensor := op.optional(position)) is not None and tensor.info.size
    }


def _is_variable(op: Operator, position: int) -> bool:
    return op.scope.subgraph.tensors[op.source.inputs[position]].is_variable


def _state(op: Operator, position: int, *leading: int) -> Tensor:
    """A variable tensor, whose elements the kernels take in this shape whatever it declares."""
    state = op.input(position)
    require(_is_variable(op, position), f"input {position} must be a variable tensor")
    rows = prod(leading)
    require(rows and state.info.size % rows == 0, f"the state {state.info} does not fit the input")
    return op.reshaped(state, (*leading, state.info.size // rows))


def _dense(op: Operator, diagonal: Tensor) -> Tensor:
    if diagonal.data is None:
        raise UnsupportedError("diagonal recurrent weights must be constant")
    check_size(diagonal.info.with_shape(diagonal.shape * 2))
    return op.constant(np.diag(diagonal.data), diagonal.info)


def _with_intermediates(op: Operator, cell: layers.Lstm) -> layers.Lstm:
    """An integer cell keeps the scales of its inner values on tensors that hold no data."""
    indices = op.source.table.intermediates
    if len(indices) == 12:
        raise UnsupportedError("the LSTM with 8-bit gates is not supported")
    if not indices and not (cell.layer_norm or cell.projection):
        return cell
    valid = range(len(op.scope.subgraph.tensors))
    require(len(indices) == 5 and all(i in valid for i in indices), "it needs 5 intermediates")
    *gates, hidden = (op.scope.declared(index).info for index in indices)
    if cell.layer_norm:
        scales = [
            info.scale if gate in cell.gates else 1.0
            for gate, info in zip(GATES, gates, strict=True)
        ]
        usable = tuple(scale for scale in scales if isinstance(scale, float))
        require(len(usable) == len(GATES), "each gate's intermediate needs one scale")
        cell = replace(cell, gate_scales=usable)
    if isinstance(hidden.scale, float) and isinstance(hidden.offset, int):
        return replace(cell, hidden_scale=hidden.scale, hidden_offset=hidden.offset)
    require(not cell.projection, "the last intermediate needs one scale")
    return cell


def _lstm(
    op: Operator,
    options: Options,
    x: Tensor,
    given: dict[str, Tensor],
    states_at: int,
    time_major: bool = True,
) -> Tensor:
    op.check_scales()
    require(x.info.rank in (2, 3), f"the input must have rank 2 or 3, but is {x.info}")
    is_float = x.info.dtype.is_float
    kind = partial(layers.UnidirectionalSequenceLstm, time_major=time_major)
    cell = (kind if x.info.rank == 3 else layers.Lstm)(
        # The integer kernels use TANH whatever the options say.
        fused_activation(options.fused_activation_function) if is_float else TANH,
        options.cell_clip,
        options.proj_clip,
        cifg="input_to_input" not in given,
        peephole="cell_to_output" in given,
        projection="projection" in given,
        projection_bias="projection_bias" in given,
        layer_norm="forget_layer_norm" in given,
    )
    if not is_float:
        cell = _with_intermediates(op, cell)
    parameters = []
    for name in cell.parameters:
        require(name in given, f"the operand {name} is missing")
        is_diagonal = name.startswith("recurrent") and given[name].info.rank == 1
        parameters.append(_dense(op, given[name]) if is_diagonal else given[name])
    if x.info.rank == 3:
        op.session.budget.count_steps(x.shape[not time_major])
    batch = x.shape[x.info.rank == 3 and time_major]
    states = [_state(op, states_at + i, batch) for i in range(2)]
    *states, result = op.layers(cell, x, *states, *parameters)
    for position, state in enumerate(states, states_at):
        op.keep(position, state)
    return result


def _one_lstm(op: Operator, options: Options, time_major: bool) -> Tensor:
    x = op.input(0)
    given = _present(op, x, _LSTM_OPERANDS, 1) | _present(op, x, _LAYER_NORMS, 20)
    return _lstm(op, options, x, given, 18, time_major)


@reads("LSTM")
def lstm(op: Operator) -> Tensor | Sequence[Tensor]:
    options = op.options("LSTMOptions")
    return _basic_lstm(op) if options.kernel_type else _one_lstm(op, options, time_major=True)


def _basic_lstm(op: Operator) -> Sequence[Tensor]:
    """The first kind: one matrix for all gates, and its two working buffers as further outputs."""
    op.check_scales()
    x, output, weights, bias, cell = map(op.input, range(5))
    joined = op.layer(layers.Concat(-1), x, output)
    if x.info.dtype.is_float:
        sums = op.layer(layers.FullyConnected(keep_dims=True), joined, weights, bias)
        admit, candidate, forget, emit = op.layers(layers.Splitter(4, -1), sums)

        def gated(gate: Tensor, value: Tensor) -> Tensor:
            return op.layer(layers.Multiplication(), op.layer(_SIGMOID, gate), value)

        added = gated(admit, op.layer(TANH, candidate))
        cell = op.layer(layers.Addition(), added, gated(forget, cell))
        output = gated(emit, op.layer(TANH, cell))
    else:
        output, cell, sums = op.layers(layers.QuantizedLstm(), joined, cell, weights, bias)
    for position, value in ((1, output), (4, cell)):
        if _is_variable(op, position):
            op.keep(position, value)
    return [output, cell, joined, sums]


@reads("UNIDIRECTIONAL_SEQUENCE_LSTM")
def sequence_lstm(op: Operator) -> Tensor:
    options = op.options("UnidirectionalSequenceLSTMOptions")
    return _one_lstm(op, options, options.time_major)


def _both_ways(
    op: Operator,
    options: Options,
    second: Tensor | None,
    is_joined: bool,
    run: Callable[[Tensor, int], Tensor],
) -> Sequence[Tensor]:
    """`run(x, direction)` forwards and backwards in time.

    A `second` input is joined to the first, or else is the backward direction's own.
    """
    x, reverse = op.input(0), layers.ReverseV2((int(not options.time_major),))
    require_rank(x.info, 3)
    require(x.info.dtype.is_float, f"the input must be float, but is {x.info}")
    if second is not None and is_joined:
        x = second = op.layer(layers.Concat(2), x, second)
    results = [run(x, 0), op.layer(reverse, run(op.layer(reverse, second or x), 1))]
    return [op.layer(layers.Concat(2), *results)] if options.merge_outputs else results


@reads("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(op: Operator) -> Sequence[Tensor]:
    options = op.options("BidirectionalSequenceLSTMOptions")

    def run(x: Tensor, direction: int) -> Tensor:
        given = _present(op, x, _LSTM_OPERANDS, 1 + 17 * direction)
        for name, more in _present(op, x, _INPUT_WEIGHTS, 40 + 4 * direction).items():
            if name in given:
                given[name] = op.layer(layers.Concat(1), given[name], more)
        return _lstm(op, options, x, given, 35 + 2 * direction, options.time_major)

    is_joined = bool(_present(op, op.input(0), _INPUT_WEIGHTS, 40))
    return _both_ways(op, options, op.optional(39), is_joined, run)


def _rnn(
    op: Operator,
    options: Options,
    x: Tensor,
    first: int,
    time_axis: int,
    more: Tensor | None = None,
) -> Tensor:
    """Unrolled. The weights, recurrent weights, bias and state start at position `first`."""
    require_rank(x.info, 3)
    require(x.info.dtype.is_float and x.info.size, f"the input must hold floats, but is {x.info}")
    op.session.budget.count_steps(x.shape[time_axis])
    weights, recurrent = op.weights(first, x), op.weights(first + 1, x)
    if more is not None:
        weights = op.layer(layers.Concat(1), weights, more)
    driven = op.layer(layers.FullyConnected(keep_dims=True), x, weights, op.input(first + 2))
    state, steps = _state(op, first + 3, x.shape[1 - time_axis]), []
    for step in range(x.shape[time_axis]):
        start, size = ((step, 0, 0), (1, -1, -1)) if time_axis == 0 else ((0, step, 0), (-1, 1, -1))
        drive = op.reshaped(op.layer(layers.Slice(start, size), driven), state.shape)
        total = op.layer(
            layers.Addition(), drive, op.layer(layers.FullyConnected(), state, recurrent)
        )
        state = op.activated(total, options.fused_activation_function)
        steps.append(state)
    op.keep(first + 3, state)
    return op.layer(layers.Stack(time_axis), *steps)


@reads("RNN")
def rnn(op: Operator) -> Tensor:
    x = op.input(0)
    require_rank(x.info, 2)
    result = _rnn(op, op.options("RNNOptions"), op.reshaped(x, (1, *x.shape)), 1, time_axis=0)
    return op.reshaped(result, result.shape[1:])


@reads("UNIDIRECTIONAL_SEQUENCE_RNN")
def sequence_rnn(op: Operator) -> Tensor:
    options = op.options("SequenceRNNOptions")
    return _rnn(op, options, op.input(0), 1, int(not options.time_major))


@reads("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(op: Operator) -> Sequence[Tensor]:
    options, is_joined = op.options("BidirectionalSequenceRNNOptions"), op.optional(10) is not None

    def run(x: Tensor, direction: int) -> Tensor:
        more = op.weights(10 + direction, x) if is_joined else None
        return _rnn(op, options, x, 1 + 4 * direction, int(not options.time_major), more)

    return _both_ways(op, options, op.optional(9), is_joined, run)


@reads("SVDF")
def svdf(op: Operator) -> Tensor:
    options, x = op.options("SVDFOptions"), op.input(0)
    op.check_scales()
    feature, time = op.weights(1, x), op.weights(2, x)
    require_rank(x.info, 2)
    require_rank(time.info, 2, "the time weights")
    state, bias = _state(op, 4, x.shape[0], time.shape[0]), _present(op, x, ["bias"], 3).values()
    state, result = op.layers(
        layers.Svdf(options.rank), x, state, feature, time, *bias, like=[state.info, op.declared()]
    )
    op.keep(4, state)
    # The integer kernels ignore the activation.
    return op.activated(result, options.fused_activation_function if x.info.dtype.is_float else 0)
