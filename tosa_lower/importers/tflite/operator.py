"""One source operator, as the function that imports it sees it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from tosa_lower.armnn_graph import DataType, Descriptor, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import Array, Shape
from tosa_lower.errors import InvalidNetworkError, UnsupportedError
from tosa_lower.families import import_families
from tosa_lower.flatbuffer import Table
from tosa_lower.importers.builder import LayerBuilder
from tosa_lower.importers.tflite import extremes
from tosa_lower.importers.tflite.model import ABSENT, SourceOperator, enum_names
from tosa_lower.importers.tflite.schema import SCHEMA
from tosa_lower.importers.tflite.scope import SubgraphScope

#: Adds layers for an operator, and returns the tensor or tensors that are its outputs.
Converter = Callable[["Operator"], Tensor | Sequence[Tensor]]

_builtins: dict[str, Converter] = {}  # importing a family adds to it
_CUSTOM = "CUSTOM:"  # keeps the codes of custom operators apart from the names of builtins

_FUSED = {
    "RELU": layers.Activation(layers.ActivationFunction.RELU),
    "RELU_N1_TO_1": layers.Activation(layers.ActivationFunction.BOUNDED_RELU, 1, -1),
    "RELU6": layers.Activation(layers.ActivationFunction.BOUNDED_RELU, 6, 0),
    "TANH": layers.Activation(layers.ActivationFunction.TANH),
}


@cache
def _registered() -> dict[str, Converter]:
    import_families(f"{__package__}.ops")
    return _builtins


def builtin(name: str) -> Converter | None:
    """The function that imports a builtin operator, if there is one."""
    return _registered().get(name)


def own_converter(source: SourceOperator) -> Converter | None:
    """The function that imports a builtin or custom operator when no plug-in does, if any."""
    return builtin(_CUSTOM + source.type if source.is_custom else source.type)


def fused_activation(code: int) -> layers.Activation | None:
    """The layer for a member of the schema's ActivationFunctionType."""
    name = enum_names("ActivationFunctionType").get(code, str(code))
    if code and name not in _FUSED:
        raise UnsupportedError(f"the fused activation {name} is not supported")
    return _FUSED.get(name)


def reads(*names: str) -> Callable[[Converter], Converter]:
    """Register the function that imports these builtin operators."""

    def register(converter: Converter) -> Converter:
        _builtins.update(dict.fromkeys(names, converter))
        return converter

    return register


def reads_custom(*codes: str) -> Callable[[Converter], Converter]:
    """As `reads`, for custom operators. A plug-in may import them too, without `override`."""
    return reads(*(_CUSTOM + code for code in codes))


class Options:
    """An options table, read by the schema's field names, such as `options.stride_w`.

    A vector is a tuple, and a string is its bytes, or None if it is absent.
    """

    def __init__(self, table: Table) -> None:
        self._table = table

    def __getattr__(self, field: str) -> Any:
        value = getattr(self._table, field)
        if isinstance(value, str):
            return self._table.raw(field)
        return tuple(value.tolist()) if isinstance(value, np.ndarray) else value


class Operator(LayerBuilder):
    """A TFLite operator being imported: its operands, and the means to add layers for it."""

    def __init__(self, scope: SubgraphScope, source: SourceOperator, origin: str) -> None:
        super().__init__(scope.session, scope.network, origin)
        self.scope, self.source = scope, source
        self.type = source.type

    # Operands

    def optional(self, position: int) -> Tensor | None:
        """The input at `position`, or None if it is left out."""
        indices = self.source.inputs
        if position >= len(indices) or indices[position] == ABSENT:
            return None
        return self.scope.read(indices[position])

    def input(self, position: int) -> Tensor:
        tensor = self.optional(position)
        if tensor is None:
            raise InvalidNetworkError(f"input {position} is missing")
        return tensor

    def inputs(self) -> list[Tensor]:
        return [self.input(i) for i in range(len(self.source.inputs))]

    def array(self, position: int, role: str) -> Array:
        """The elements of an input that must be known while converting."""
        data = self.input(position).data
        if data is None:
            raise UnsupportedError(f"the {role} must be constant, but is computed at run time")
        return data

    def integers(self, position: int, role: str) -> Shape:
        data = self.array(position, role)
        require(data.dtype.kind in "iu", f"the {role} must be integers, not {data.dtype}")
        require(data.size <= 1 << 16, f"the {role} cannot have {data.size} entries")
        return tuple(data.ravel().tolist())

    def integer(self, position: int, role: str) -> int:
        values = self.integers(position, role)
        require(len(values) == 1, f"the {role} must be one number, not {len(values)}")
        return values[0]

    def pairs(self, position: int, role: str) -> tuple[tuple[int, int], ...]:
        values = self.integers(position, role)
        require(len(values) % 2 == 0, f"the {role} must be pairs")
        return tuple(zip(values[::2], values[1::2], strict=True))

    def weights(self, position: int, x: Tensor) -> Tensor:
        """An input that multiplies `x`; dynamic-range weights become floats."""
        weights = self.input(position)
        if self.scope.declared(self.source.inputs[position]).is_blockwise:
            if not x.info.dtype.is_float:
                raise UnsupportedError(f"blockwise weights need a float input, not {x.info.dtype}")
            if x.info.dtype is not weights.info.dtype:
                return self.constant(self.array(position, "weights"), x.info.dtype)
        if not (x.info.dtype.is_float and weights.info.dtype.is_integer):
            return weights
        self.check_scales()
        self.scope.note(
            "dynamic-range weights became float constants; LiteRT also quantizes the activations"
            " that meet them, so its results differ slightly"
        )
        if weights.info.dtype is DataType.QASYMM_U8 and weights.data is not None:
            # The earliest such models store symmetric int8 weights under the type UINT8.
            old = weights.info
            signed = TensorInfo(old.shape, DataType.QASYMM_S8, old.scale, axis=old.axis)
            weights = self.constant(weights.data.view(np.int8), signed)
        return self.dequantized(weights, x.info.dtype)

    def declared(self, position: int = 0) -> TensorInfo:
        """An output as the file describes it. Its shape is only a hint: inference decides."""
        require(position < len(self.source.outputs), f"output {position} is missing")
        return self.scope.declared(self.source.outputs[position]).info

    def output_shape(self, position: int, axes: slice = slice(None)) -> Shape:
        """An input that lists the sizes of the output's `axes`; the declared ones if it varies."""
        given = self.input(position)
        if given.data is not None:
            return self.integers(position, "output's shape")
        shape = self.fixed_shape()[axes]
        if given.info.size != len(shape):
            raise UnsupportedError("the result's shape is computed at run time")
        self.scope.note(f"{self.origin} keeps its declared shape, whatever input {position} holds")
        return shape

    def fixed_shape(self) -> Shape:
        """The output's declared shape, for when operands computed at run time would decide it."""
        shape = self.declared().shape
        if -1 in self.scope.subgraph.tensors[self.source.outputs[0]].table.shape_signature:
            raise UnsupportedError("the result's shape is computed at run time")
        return shape

    def options(self, table: str) -> Options:
        """The options, which are of the schema's `table`; its defaults if there are none."""
        given = self.source.options()
        return Options(given if given and given.kind == table else SCHEMA.defaults(table))

    @property
    def custom_options(self) -> bytes:
        """A custom operator's options, in its own format."""
        entry = self.source.table
        if (offset := entry.large_custom_options_offset) > 1:
            return self.scope.model.outside(offset, entry.large_custom_options_size).tobytes()
        return bytes(entry.custom_options)

    def keep(self, position: int, value: Tensor) -> None:
        """Store `value` in the variable tensor that is the input at `position`."""
        old = self.input(position)
        self.scope.values[self.source.inputs[position]] = self.reshaped(value, old.shape)

    def check_scales(self) -> None:
        """Refuse an operator that computes with a tensor whose scale is not usable."""
        for index in self.source.inputs + self.source.outputs:
            if index != ABSENT and self.scope.subgraph.tensors[index].type != "RESOURCE":
                declared = self.scope.declared(index)
                require(not (declared.problem and declared.info.dtype.is_narrow), declared.problem)

    # Layers

    def result(self, descriptor: Descriptor, *inputs: Tensor | None, activation: int = 0) -> Tensor:
        """Add the layer that computes the first output, and the fused activation after it."""
        self.check_scales()
        present = [tensor for tensor in inputs if tensor is not None]
        return self.activated(self.layer(descriptor, *present, like=self.declared()), activation)

    def activated(self, x: Tensor, activation: int) -> Tensor:
        """`x` after a fused activation, which is given by its code in the schema."""
        descriptor = fused_activation(activation)
        if self.type in extremes.CLAMPING_KERNELS:
            descriptor = extremes.finite_clamp(self.session, self.origin, x, descriptor)
        if descriptor is None:
            return x
        if not (descriptor.bounds or x.info.dtype.is_float):
            raise UnsupportedError(f"a fused TANH of {x.info.dtype} is not supported")
        return self.layer(descriptor, x, like=x.info)
