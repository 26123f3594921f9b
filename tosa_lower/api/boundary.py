"""A graph's inputs and outputs as a user thinks of them: by any name, in codes or real values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.arithmetic import MICRO, PRESETS, Quantizing
from tosa_lower.errors import InputError, printable
from tosa_lower.reference_runner.boundary import describe
from tosa_lower.tosa_ir import BoundaryTensor, DType, Graph, Op, Value
from tosa_lower.tosa_ir.types import Array


class Port(NamedTuple):
    """An input or output of a graph, and what the graph's description says of it."""

    value: Value
    tensor: BoundaryTensor | None
    #: The type of its elements in the source model, as far as that is known.
    source_type: np.dtype[Any]
    #: Why `tensor` is None, as a clause.
    why_unknown: str = ""
    #: How the source's runtime quantizes a value midway between two codes: if not, away from zero.
    ties_to_even: bool = False

    def __str__(self) -> str:
        alias = self.signature_name
        if not alias or alias == self.value.name:
            return describe(self.value)
        return f'{describe(self.value)} (or "{printable(alias)}")'

    @property
    def signature_name(self) -> str | None:
        return self.tensor.signature_name if self.tensor else None

    @property
    def is_quantized(self) -> bool:
        return self.tensor is not None and self.tensor.scale is not None

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest code of an integer tensor."""
        if self.source_type.kind == "u":
            return 0, (1 << self.value.dtype.bits) - 1
        return self.value.dtype.limits

    def require_meaning(self) -> None:
        """Refuse an integer tensor of which it is unknown what real values it stands for."""
        if self.tensor is None and self.value.dtype.is_integer:
            raise InputError(
                f"the scale of {self} is unknown, as {self.why_unknown};"
                " convert the model again, or work with its codes"
            )

    def changes_meaning_of(self, array: Array) -> bool:
        """Whether `array` is unsigned, although this is known to be signed and of its width."""
        given, meant = array.dtype, self.source_type
        is_signed = self.tensor is not None and meant.kind == "i" and meant.itemsize <= 2
        return is_signed and given.kind == "u" and given.itemsize == meant.itemsize

    def from_real(self, values: Array) -> Array:
        """Real values as the graph takes them. Raises ValueError for those that it cannot.

        As TFLite's QUANTIZE and ONNX's QuantizeLinear do, this divides in float32, rounds, adds the
        zero point and saturates.
        """
        if not np.can_cast(values.dtype, np.float64, "same_kind"):
            raise ValueError(f"got {values.dtype}, which holds no real numbers")
        if not self.is_quantized:
            return self.from_numbers(values)
        scale, zero_point = self._quantization()
        with np.errstate(over="ignore"):
            steps = (values.astype(np.float32) / scale).astype(np.float64)
        if np.isnan(steps).any():
            raise ValueError("it holds NaN, which has no code")
        whole = np.rint(steps) if self.ties_to_even else np.trunc(steps + np.copysign(0.5, steps))
        return self.from_numbers(np.asarray(np.clip(whole + zero_point, *self.limits)))

    def from_numbers(self, numbers: Array) -> Array:
        """The same numbers in the graph's type. Floats may be rounded; nothing else may change."""
        dtype = self.value.dtype
        with np.errstate(all="ignore"):
            if dtype.is_float:
                held = numbers.astype(dtype.numpy)
                is_lost = np.isfinite(numbers) & ~np.isfinite(held)
            else:
                low, high = (0, 1) if dtype is DType.BOOL else self.limits
                exact = numbers.astype(np.float64)  # as every number within the limits is
                is_lost = (exact < low) | (exact > high) | (exact != np.floor(exact))
                held = exact.astype(np.int64).astype(dtype.numpy)
        if is_lost.any():
            name = self.source_type if self.source_type.kind == "u" else dtype
            raise ValueError(f"{numbers[is_lost].flat[0]} does not fit {name}")
        return held

    def to_real(self, held: Array) -> Array:
        """The float32 values that codes stand for. Any other tensor gets its source type."""
        codes = held.astype(self.source_type, copy=False)
        if not self.is_quantized:
            return codes
        scale, zero_point = self._quantization()
        return np.asarray((codes - zero_point) * scale.astype(np.float64), np.float32)

    def real_range(self) -> tuple[float, float]:
        """The least and greatest real value of a quantized tensor, in any channel."""
        (scale, zero_point), (low, high) = self._quantization(), self.limits
        return float(((low - zero_point) * scale).min()), float(((high - zero_point) * scale).max())

    def _quantization(self) -> tuple[Array, Array]:
        """The scales and zero points, shaped to broadcast against the tensor."""
        tensor = self.tensor
        assert tensor is not None
        shape = [-1 if axis == tensor.axis else 1 for axis in range(len(tensor.shape))]
        scale = np.array(tensor.scale, np.float32).reshape(shape)
        return scale, np.array(tensor.zero_point, np.int64).reshape(shape)


def described_port(value: Value, tensor: BoundaryTensor) -> Port:
    source_type = value.dtype.numpy if value.dtype.is_float else np.dtype(tensor.source_type)
    return Port(value, tensor, source_type)


def ports_of(graph: Graph) -> tuple[list[Port], list[Port]]:
    """The inputs and the outputs."""
    main, description = graph.main, graph.current_description()
    if description:
        preset = PRESETS.get(str(description.conversion.get("match")), MICRO)
        to_even = preset.quantize is Quantizing.DIVIDE_TIES_TO_EVEN
        inputs = map(described_port, main.inputs, description.inputs)
        return (
            [port._replace(ties_to_even=to_even) for port in inputs],
            list(map(described_port, main.outputs, description.outputs)),
        )
    why = "the graph has no description"
    if graph.description_fault:
        why = f"the graph's description cannot be used ({graph.description_fault})"
    unsigned = unsigned_values(graph)

    def port(value: Value) -> Port:
        dtype = np.dtype(f"u{value.dtype.itemsize}") if value in unsigned else value.dtype.numpy
        return Port(value, None, dtype, why)

    return list(map(port, main.inputs)), list(map(port, main.outputs))


def unsigned_values(graph: Graph) -> set[Value]:
    """Without a description, only a RESCALE shows that a tensor is unsigned."""
    found: set[Value] = set()
    for operator in graph.main.operators:
        if operator.op is Op.RESCALE and operator.attributes.get("input_unsigned"):
            found.update(operator.inputs[:1])
        if operator.op is Op.RESCALE and operator.attributes.get("output_unsigned"):
            found.update(operator.outputs)
    return found


def by_name(ports: Sequence[Port]) -> dict[str, Port]:
    """Each port under its name and its signature name. A tensor's own name wins."""
    aliases = {port.signature_name: port for port in ports if port.signature_name}
    return aliases | {port.value.name: port for port in ports}
