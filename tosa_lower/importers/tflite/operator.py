"""One source operator, as the function that imports it sees it."""

from collections.abc import Callable, Sequence
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from tosa_lower.armnn_graph import DataType, Descriptor, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import Movement, require
from tosa_lower.armnn_graph.network import check_output, infer
from tosa_lower.armnn_graph.tensor_info import Array, Shape
from tosa_lower.errors import InvalidNetworkError, UnsupportedError
from tosa_lower.families import search_families
from tosa_lower.importers.tflite import extremes
from tosa_lower.importers.tflite.model import ABSENT, SourceOperator, readable, union, vector
from tosa_lower.importers.tflite.schema import enum_names
from tosa_lower.importers.tflite.tensors import check_size

if TYPE_CHECKING:
    from tosa_lower.importers.tflite.scope import Scope

#: Adds layers for an operator, and returns the tensor or tensors that are its outputs.
Converter = Callable[["Operator"], Tensor | Sequence[Tensor]]

_FAMILIES = (
    "convolution",
    "layout",
    "quantization",
    "elementwise",
    "normalization",
    "reduction",
    "pooling",
    "activation",
    "resize",
    "shapes",
    "indexing",
    "slices",
    "control",
    "loops",
    "lists",
    "recurrent",
    "spectral",
    "stablehlo",
    "suppression",
)
_builtins: dict[str, Converter] = {}  # importing a family adds to it
_CUSTOM = "CUSTOM:"  # keeps the codes of custom operators apart from the names of builtins

_FOLDED_GROWTH = 1 << 16  # elements; a larger result of small constants is computed at run time
_FUSED = {
    "RELU": layers.Activation(layers.ActivationFunction.RELU),
    "RELU_N1_TO_1": layers.Activation(layers.ActivationFunction.BOUNDED_RELU, 1, -1),
    "RELU6": layers.Activation(layers.ActivationFunction.BOUNDED_RELU, 6, 0),
    "TANH": layers.Activation(layers.ActivationFunction.TANH),
}


@cache
def builtin(name: str) -> Converter | None:
    """The function that imports a builtin operator, if there is one."""

    def own(family: ModuleType) -> Converter | None:
        found = _builtins.get(name)
        return found if found and found.__module__ == family.__name__ else None

    return search_families(__package__, _FAMILIES, own)


def custom(code: str) -> Converter | None:
    """The function that imports a custom operator when no plug-in does, if there is one."""
    return builtin(_CUSTOM + code)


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
    """An options table, read by the schema's field names, such as `options.stride_w`."""

    def __init__(self, table: Any) -> None:
        self._table = table

    def __getattr__(self, field: str) -> Any:
        accessor = field.title().replace("_", "")
        with readable():
            if hasattr(self._table, f"{accessor}AsNumpy"):
                return tuple(vector(self._table, accessor).tolist())
            return getattr(self._table, accessor)()


class Operator:
    """A TFLite operator being imported: its operands, and the means to add layers for it."""

    def __init__(self, scope: "Scope", source: SourceOperator, origin: str) -> None:
        self.scope, self.source, self.origin = scope, source, origin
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
        with readable():
            table = self.scope.subgraph.tensors[self.source.outputs[0]].table
            if -1 in vector(table, "ShapeSignature"):
                raise UnsupportedError("the result's shape is computed at run time")
        return shape

    def options(self, table: str) -> Options:
        """The options, which are of the schema's `table`; its defaults if there are none."""
        entry = self.source.table
        with readable():
            if enum_names("BuiltinOptions").get(entry.BuiltinOptionsType()) == table:
                return Options(union(entry.BuiltinOptions(), table))
            if enum_names("BuiltinOptions2").get(entry.BuiltinOptions2Type()) == table:
                return Options(union(entry.BuiltinOptions2(), table))
        return Options(union(None, table))

    @property
    def custom_options(self) -> bytes:
        """A custom operator's options, in its own format."""
        entry = self.source.table
        with readable():
            if (offset := entry.LargeCustomOptionsOffset()) > 1:
                return self.scope.model.outside(offset, entry.LargeCustomOptionsSize()).tobytes()
            return vector(entry, "CustomOptions").tobytes()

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

    def constant(self, data: ArrayLike, like: TensorInfo | DataType = DataType.SIGNED32) -> Tensor:
        """A constant with the type and quantization of `like`."""
        info = TensorInfo((), like) if isinstance(like, DataType) else like
        array = np.asarray(data, info.dtype.numpy)
        self.scope.session.reserve(array.nbytes)
        return self.scope.constant(array, info.with_shape(array.shape), self.origin)

    def layers(
        self, descriptor: Descriptor, *inputs: Tensor, like: Sequence[TensorInfo] | None = None
    ) -> Sequence[Tensor]:
        """Add a layer. `like` gives each output's type and quantization, but not its shape."""
        infos = [tensor.info for tensor in inputs]
        outputs = inferred = infer(descriptor, infos)
        if like is not None:
            require(len(like) == len(inferred), f"it has {len(inferred)} outputs, not {len(like)}")
            outputs = [a.with_shape(b.shape) for a, b in zip(like, inferred, strict=True)]
        for info, expected in zip(outputs, inferred, strict=True):
            check_output(descriptor, infos, info, expected)
        if len(outputs) == 1 and (folded := _folded(descriptor, inputs, outputs[0])) is not None:
            return [self.constant(folded, outputs[0])]
        for info in outputs:
            check_size(info)
        return self.scope.network.append(descriptor, inputs, outputs, self.origin).outputs

    def layer(
        self, descriptor: Descriptor, *inputs: Tensor, like: TensorInfo | None = None
    ) -> Tensor:
        """Add a layer with one output, or a constant if its result is already known."""
        return self.layers(descriptor, *inputs, like=None if like is None else [like])[0]

    def result(self, descriptor: Descriptor, *inputs: Tensor | None, activation: int = 0) -> Tensor:
        """Add the layer that computes the first output, and the fused activation after it."""
        self.check_scales()
        present = [tensor for tensor in inputs if tensor is not None]
        return self.activated(self.layer(descriptor, *present, like=self.declared()), activation)

    def activated(self, x: Tensor, activation: int) -> Tensor:
        """`x` after a fused activation, which is given by its code in the schema."""
        descriptor = fused_activation(activation)
        if self.type in extremes.CLAMPING_KERNELS:
            descriptor = extremes.finite_clamp(self, x, descriptor)
        if descriptor is None:
            return x
        if not (descriptor.bounds or x.info.dtype.is_float):
            raise UnsupportedError(f"a fused TANH of {x.info.dtype} is not supported")
        return self.layer(descriptor, x, like=x.info)

    def reshaped(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x if x.shape == tuple(shape) else self.layer(layers.Reshape(tuple(shape)), x)

    def relabelled(self, x: Tensor, like: TensorInfo) -> Tensor:
        """The same codes under the quantization of `like`, for kernels that ignore scales."""
        if x.info.same_quantization(like):
            return x
        return self.layer(layers.Reshape(x.shape), x, like=like)

    def codes(self, x: Tensor) -> Tensor:
        """The stored codes as plain integers."""
        return self.relabelled(x, TensorInfo(x.shape, x.info.dtype))

    def dequantized(self, x: Tensor, dtype: DataType) -> Tensor:
        plain = TensorInfo(x.shape, dtype)
        if x.data is None:
            return self.layer(layers.Dequantize(), x, like=plain)
        infer(layers.Dequantize(), [x.info])
        require(dtype.is_float, f"the output must be float, not {dtype}")
        check_size(plain, computed=False)
        return self.constant(x.info.dequantize(x.data), plain)


def _folded(descriptor: Descriptor, inputs: Sequence[Tensor], output: TensorInfo) -> Array | None:
    arrays = [data for tensor in inputs if (data := tensor.data) is not None]
    if len(arrays) < len(inputs) or output.size > sum(a.size for a in arrays) + _FOLDED_GROWTH:
        return None
    quantized = [t.info for t in inputs if t.info.is_quantized and t.info.dtype.is_narrow]
    if quantized:
        keeps_codes = len(inputs) == 1 or all(map(output.same_quantization, quantized))
        if not (isinstance(descriptor, Movement) and keeps_codes):
            return None
    result = descriptor.evaluate(*arrays)
    return None if result is None else result.astype(output.dtype.numpy, copy=False)
