"""Layers with a memory. State goes in and comes out as tensors; `Network.state` keeps it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from tosa_lower.armnn_graph.descriptor import (
    MultiOutputDescriptor,
    Trait,
    parameters,
    require,
    require_rank,
    require_real,
    require_same_type,
)
from tosa_lower.armnn_graph.layers.activation import Activation, ActivationFunction
from tosa_lower.armnn_graph.tensor_info import Shape, TensorInfo

T = TypeVar("T")

GATES = ("input", "forget", "cell", "output")
TANH = Activation(ActivationFunction.TANH)


def _check(role: str, info: TensorInfo, shape: Shape, x: TensorInfo, *integers: str) -> None:
    """An operand has `shape`, and the type of a float `x` or else one of `integers`."""
    require(info.shape == shape, f"{role} must have the shape {list(shape)}, but is {info}")
    types = (x.dtype.numpy.name,) if x.dtype.is_float else integers
    require(info.dtype.numpy.name in types, f"{role} must be {' or '.join(types)}, but is {info}")
    if info.dtype.is_narrow:
        require(info.is_quantized and info.axis is None, f"{role} must have one scale")


@parameters
class Lstm(MultiOutputDescriptor):
    """One step of an LSTM, in floats or integers.

    The inputs are x [batch, depth], the output state [batch, outputs], the cell state
    [batch, units], and then those that `parameters` names. The outputs are the next output state,
    the next cell state, and the result.

    `activation` acts on the cell gate and the cell state. A clip of 0 is none. With `cifg`, the
    input gate is one minus the forget gate. Integer cells have int8 weights and an int16 cell
    state; `gate_scales` are those of each gate's sum before layer normalization, and
    `hidden_scale` and `hidden_offset` quantize the input of the projection.
    """

    activation: Activation | None = TANH
    cell_clip: float = 0
    projection_clip: float = 0
    cifg: bool = False
    peephole: bool = False
    projection: bool = False
    projection_bias: bool = False
    layer_norm: bool = False
    gate_scales: tuple[float, ...] = (2**-12,) * 4
    hidden_scale: float | None = None
    hidden_offset: int = 0
    traits = Trait.HAS_WEIGHTS

    @property
    def gates(self) -> tuple[str, ...]:
        return GATES[1:] if self.cifg else GATES

    @property
    def parameters(self) -> list[str]:
        """The names of the weights and biases that this cell takes, in order."""
        return [
            *(f"input_to_{gate}" for gate in self.gates),
            *(f"recurrent_to_{gate}" for gate in self.gates),
            *(f"cell_to_{gate}" for gate in self.gates if self.peephole and gate != "cell"),
            *(f"{gate}_bias" for gate in self.gates),
            *(["projection"] if self.projection else []),
            *(["projection_bias"] if self.projection and self.projection_bias else []),
            *(f"{gate}_layer_norm" for gate in self.gates if self.layer_norm),
        ]

    def named(self, parameters: Sequence[T]) -> dict[str, T]:
        names = self.parameters
        require(len(parameters) == len(names), f"the states must be followed by {', '.join(names)}")
        return dict(zip(names, parameters, strict=True))

    def infer(
        self, x: TensorInfo, state: TensorInfo, cell: TensorInfo, *parameters: TensorInfo
    ) -> list[TensorInfo]:
        batch = self._batch(x)
        require_real(x)
        require_same_type(x, state)
        require_rank(state, 2, "the output state")
        require_rank(cell, 2, "the cell state")
        require(x.size and state.size and cell.size, "the input and the states must not be empty")
        depth, units = x.shape[-1], cell.shape[1]
        outputs = state.shape[1] if self.projection else units
        _check("the input", x, x.shape, x, "int8", "int16")
        _check("the output state", state, (batch, outputs), x, "int8", "int16")
        _check("the cell state", cell, (batch, units), x, "int16")
        for name, info in self.named(parameters).items():
            if name.endswith("bias"):
                size = outputs if name == "projection_bias" else units
                _check(name, info, (size,), x, "int32", "int64")
            elif name.startswith("cell_to") or name.endswith("layer_norm"):
                _check(name, info, (units,), x, "int16")
            elif name == "projection":
                _check(name, info, (outputs, units), x, "int8")
            else:
                _check(
                    name, info, (units, depth if name.startswith("input") else outputs), x, "int8"
                )
        require(self.cell_clip >= 0 and self.projection_clip >= 0, "a clip cannot be negative")
        require(len(self.gate_scales) == len(GATES), "gate_scales needs a scale for all four gates")
        for scale in (*self.gate_scales, 1 if self.hidden_scale is None else self.hidden_scale):
            require(0 < scale < math.inf, f"a scale must be positive and finite, not {scale:g}")
        require(-128 <= self.hidden_offset < 128, "hidden_offset must be from -128 to 127")
        return [state, cell, state.with_shape((*x.shape[:-1], outputs))]

    def _batch(self, x: TensorInfo) -> int:
        require_rank(x, 2)
        return x.shape[0]


@parameters
class UnidirectionalSequenceLstm(Lstm):
    """An Lstm over x [batch, time, depth], or with `time_major` [time, batch, depth].

    The result has the output state of every step.
    """

    time_major: bool = False

    def _batch(self, x: TensorInfo) -> int:
        require_rank(x, 3)
        return x.shape[self.time_major]


@parameters
class QLstm(MultiOutputDescriptor):
    """One step of an LSTM with int8 activations and weights, and an int16 cell state.

    Its inputs and outputs are those of an Lstm, and `parameters` names the weights and biases.
    The projection's bias may be left out.

    The intermediate scales are those of each gate's sum before layer normalization, and matter
    only with it. The hidden state is what is projected; with a scale of 0, or with no projection,
    it is quantized as the output state is.
    """

    cell_clip: float = 0
    projection_clip: float = 0
    cifg_enabled: bool = True
    peephole_enabled: bool = False
    projection_enabled: bool = False
    layer_norm_enabled: bool = False
    input_intermediate_scale: float = 0
    forget_intermediate_scale: float = 0
    cell_intermediate_scale: float = 0
    output_intermediate_scale: float = 0
    hidden_state_zero_point: int = 0
    hidden_state_scale: float = 0

    @property
    def parameters(self) -> list[str]:
        """The names of the weights and biases that this cell takes, in order."""
        return self._with_every_bias().parameters

    def as_lstm(self, parameter_count: int) -> Lstm:
        """The same cell as an Lstm, when it is given this many weights and biases."""
        cell = self._with_every_bias()
        return replace(cell, projection_bias=parameter_count != len(cell.parameters) - 1)

    def infer(
        self, x: TensorInfo, state: TensorInfo, cell: TensorInfo, *parameters: TensorInfo
    ) -> list[TensorInfo]:
        require(x.dtype.numpy.name == "int8", f"the input must be int8, but is {x}")
        outputs = self.as_lstm(len(parameters)).infer(x, state, cell, *parameters)
        if self.hidden_state_scale and not self.projection_enabled:
            hidden = TensorInfo(
                state.shape, state.dtype, self.hidden_state_scale, self.hidden_state_zero_point
            )
            require(
                hidden.same_quantization(state),
                f"with no projection, the output state must be {hidden}, but is {state}",
            )
        return outputs

    def _with_every_bias(self) -> Lstm:
        cell = Lstm(
            cell_clip=self.cell_clip,
            projection_clip=self.projection_clip,
            cifg=self.cifg_enabled,
            peephole=self.peephole_enabled,
            projection=self.projection_enabled,
            projection_bias=True,
            layer_norm=self.layer_norm_enabled,
            hidden_scale=self.hidden_state_scale or None,
            hidden_offset=self.hidden_state_zero_point,
        )
        if not self.layer_norm_enabled:
            return cell
        scales = (
            1.0 if self.cifg_enabled else self.input_intermediate_scale,
            self.forget_intermediate_scale,
            self.cell_intermediate_scale,
            self.output_intermediate_scale,
        )
        return replace(cell, gate_scales=scales)


@parameters
class QuantizedLstm(MultiOutputDescriptor):
    """One step of the earliest quantized LSTM, whose scales are fixed.

    x [batch, depth] is the input joined to the last result, and like the result has 128 codes to
    a unit. The cell state is Q4.11. The rows of the weights are the input, cell, forget and output
    gates. The outputs are the result, the next cell state, and the gates' sums in Q3.12.
    """

    def infer(
        self, x: TensorInfo, cell: TensorInfo, weights: TensorInfo, bias: TensorInfo
    ) -> list[TensorInfo]:
        require_rank(x, 2)
        require_rank(cell, 2, "the cell state")
        require(x.size and cell.size, "the input and the state must not be empty")
        (batch, depth), units = x.shape, cell.shape[1]
        require((x.scale, x.offset) == (2**-7, 128), "the input needs scale 1/128 and offset 128")
        _check("the input", x, x.shape, x, "uint8")
        _check("the cell state", cell, (batch, units), x, "int16")
        _check("the weights", weights, (4 * units, depth), x, "uint8")
        _check("the bias", bias, (4 * units,), x, "int32")
        require((cell.scale, cell.offset) == (2**-11, 0), "the cell state needs scale 1/2048")
        return [x.with_shape(cell.shape), cell, TensorInfo((batch, 4 * units), cell.dtype, 2**-12)]


@parameters
class Svdf(MultiOutputDescriptor):
    """One step of a filter over time whose weights have a low rank.

    x [batch, depth] times `feature` [filters, depth] becomes the newest entry of the state
    [batch, filters, memory]. Each filter weighs its memory by `time` [filters, memory], and each
    `rank` neighbouring filters add up to one unit. The outputs are the next state and the result.
    """

    rank: int = 1
    output_type = "integer"
    traits = Trait.HAS_WEIGHTS

    def infer(
        self,
        x: TensorInfo,
        state: TensorInfo,
        feature: TensorInfo,
        time: TensorInfo,
        bias: TensorInfo | None = None,
    ) -> list[TensorInfo]:
        require_real(x)
        require_rank(x, 2)
        require_rank(time, 2, "the time weights")
        require(x.size and time.size, "the input and the weights must not be empty")
        (batch, depth), (filters, memory) = x.shape, time.shape
        require(
            self.rank > 0 and filters % self.rank == 0,
            f"the rank {self.rank} does not divide the {filters} filters",
        )
        _check("the input", x, x.shape, x, "int8")
        _check("the state", state, (batch, filters, memory), x, "int8", "int16")
        _check("the feature weights", feature, (filters, depth), x, "int8")
        _check("the time weights", time, time.shape, x, "int8", "int16")
        if bias is not None:
            _check("the bias", bias, (filters // self.rank,), x, "int32")
        return [state, TensorInfo((batch, filters // self.rank), x.dtype)]
