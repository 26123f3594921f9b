"""One ONNX operator, as the function that imports it sees it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from tosa_lower import provenance
from tosa_lower.armnn_graph import Network, Tensor
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import Array, Shape
from tosa_lower.errors import InvalidNetworkError, UnsupportedError, printable
from tosa_lower.families import import_families
from tosa_lower.importers.builder import LayerBuilder
from tosa_lower.importers.onnx.coded_constants import value_from_constants
from tosa_lower.importers.onnx.model import domain_of, type_of
from tosa_lower.importers.onnx.scope import Held, Scope, TensorSequence

#: Adds layers for an operator and returns its output, or a list of them. An output that is known
#: may be an array. Those after the last that the node asks for may be left out.
NodeConverter = Callable[["Node"], Held | Sequence[Held]]

_converters: dict[str, NodeConverter] = {}  # importing a family adds to it
_MOST_INTEGERS = 1 << 16


@cache
def converters() -> dict[str, NodeConverter]:
    import_families(f"{__package__}.ops")
    return _converters


def reads(*names: str) -> Callable[[NodeConverter], NodeConverter]:
    """Register the function that imports these operators, such as "com.microsoft.QGemm"."""

    def register(converter: NodeConverter) -> NodeConverter:
        _converters.update(dict.fromkeys(names, converter))
        return converter

    return register


@cache
def schema_of(name: str, opset: int, domain: str) -> Any:
    is_named = name.isidentifier() and domain.isprintable() and 0 < opset < 1 << 31
    is_known = is_named and onnx.defs.has(name, opset, domain)
    return onnx.defs.get_schema(name, opset, domain) if is_known else None


class Node(LayerBuilder):
    """An ONNX operator being imported: its operands and attributes, and the means to add layers."""

    def __init__(self, scope: Scope, source: ir.Node, origin: str) -> None:
        super().__init__(scope.session, scope.network, origin)
        self.scope, self.source, domain = scope, source, domain_of(source.domain)
        #: Such as "Conv" or "com.microsoft.QGemm".
        self.type = type_of(source)
        #: The version of its domain that the model uses.
        self.opset = scope.opsets.get(domain, 0)
        self.schema = schema_of(source.op_type, self.opset, domain)
        bound = (
            (name, scope.bindings.get(given.ref_attr_name or "") if given.is_ref() else given)
            for name, given in source.attributes.items()
        )
        self.given = {name: given for name, given in bound if given is not None}
        #: The attributes and the positions of the inputs that have been looked at.
        self.seen: set[str | int] = set()

    # Operands

    def held(self, position: int) -> Held | None:
        """The input at `position` as it is held, or None if it is left out."""
        self.seen.add(position)
        value = self.source.inputs[position] if position < len(self.source.inputs) else None
        return None if value is None else self.scope.read(value)

    def required(self, position: int) -> Held:
        held = self.held(position)
        if held is None:
            raise InvalidNetworkError(f"input {position} is missing")
        return held

    def input(self, position: int) -> Tensor:
        """The input at `position`."""
        held, value = self.required(position), self.source.inputs[position]
        return self.scope.tensor(held, provenance.of_tensor("tensor", (value and value.name) or ""))

    def optional(self, position: int) -> Tensor | None:
        """The input at `position`, or None if it is left out."""
        return None if self.held(position) is None else self.input(position)

    def inputs(self) -> list[Tensor]:
        """Every input."""
        return [self.input(position) for position in range(len(self.source.inputs))]

    def known(self, position: int) -> Array | None:
        """An input's elements in its own type, or None if it is computed or left out."""
        held = self.held(position)
        require(not isinstance(held, TensorSequence), f"input {position} must be a tensor")
        return held.data if isinstance(held, Tensor) else None if held is None else np.asarray(held)

    def array(self, position: int, role: str) -> Array:
        """The elements of an input that must be known while converting."""
        self.required(position)
        data = self.known(position)
        data = value_from_constants(self.input(position)) if data is None else data
        if data is None:
            raise UnsupportedError(
                f"the {role} must be constant, but is computed at run time, and TOSA's shapes are"
                " static; export the model with a fixed value, or cut it before this operator"
            )
        return data

    def integers(self, position: int, role: str) -> Shape:
        """`array`, for a short list of whole numbers."""
        data = self.array(position, role)
        require(data.dtype.kind in "iu", f"the {role} must be integers, not {data.dtype}")
        require(data.size <= _MOST_INTEGERS, f"the {role} cannot have {data.size} entries")
        return tuple(data.ravel().tolist())

    def wants(self, position: int) -> bool:
        """Whether the node asks for its output at `position`."""
        return position < len(self.source.outputs) and bool(self.source.outputs[position].name)

    # Attributes

    def attribute(self, name: str, default: Any = None) -> Any:
        """An attribute, or else its default in the model's opset, or else `default`.

        A list is a tuple, and a tensor is an array.
        """
        self.seen.add(name)
        declared = self.schema.attributes.get(name) if self.schema else None
        given = self.given.get(name)
        if given is None:
            require(not (declared and declared.required), f"the attribute {name} is missing")
            if declared is None or not declared.default_value.name:
                return default
            given = ir.serde.deserialize_attribute(declared.default_value)
        value = self._value_of(given)
        is_expected = int(declared.type) == given.type if declared else _is_like(value, default)
        require(is_expected, f"the attribute {name} cannot be {given.type.name}")
        return value

    def listed_integers(self, name: str, position: int) -> Shape | None:
        """A list that older opsets have as the attribute `name`, and newer ones as an input."""
        if name in self.schema.attributes:
            values: Shape | None = self.attribute(name)
            return values
        return None if self.held(position) is None else self.integers(position, name)

    def ignore(self, *parts: str | int) -> None:
        """Say that these attributes or inputs change no result. Any other must be looked at."""
        self.seen.update(parts)

    def _value_of(self, given: ir.Attr) -> Any:
        if given.type is ir.AttributeType.TENSOR:
            return self.scope.session.elements_of(given.value)
        if isinstance(given.value, bytes) and self.schema:
            raise InvalidNetworkError(f"the attribute {printable(given.name)} is not UTF-8 text")
        return tuple(given.value) if given.type.name.endswith("S") else given.value

    # Subgraphs

    def inner_scope(self, graph: ir.Graph, network: Network | None = None) -> Scope:
        """A scope for one of its subgraphs, in this network or in another."""
        outer = self.scope
        return Scope(outer.session, graph, network or outer.network, outer, self.origin)

    def run(self, scope: Scope, arguments: Sequence[Held | None]) -> list[Held]:
        """Import a scope's graph on these inputs, and return its outputs."""
        inputs = scope.graph.inputs
        require(len(arguments) == len(inputs), f"a subgraph needs {len(inputs)} inputs")
        scope.values.update(zip(inputs, arguments, strict=True))
        scope.session.walk(scope)
        results = [scope.read(value) for value in scope.graph.outputs]
        require(all(result is not None for result in results), "a subgraph's output is missing")
        return [result for result in results if result is not None]


def _is_like(value: object, default: object) -> bool:
    return default is None or type(value) is type(default)
