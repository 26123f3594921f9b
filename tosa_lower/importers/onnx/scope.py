"""What each of a graph's values is, while the graph is imported."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from tosa_lower import provenance
from tosa_lower.armnn_graph import Network, Tensor, TensorInfo
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import InvalidNetworkError, LimitError
from tosa_lower.importers.budget import MAX_NESTING
from tosa_lower.importers.builder import add_constant
from tosa_lower.importers.cuts import listed
from tosa_lower.importers.formats import Converter
from tosa_lower.importers.onnx.model import OnnxModel
from tosa_lower.importers.onnx.tensors import data_type, elements, weight_file
from tosa_lower.importers.session import Session


class TensorSequence(NamedTuple):
    """One of ONNX's sequences. Its length is known while converting."""

    items: tuple["Tensor | Array", ...]


class EmptyOptional(TensorSequence):
    """One of ONNX's optionals, with no value. Like an empty sequence, it holds no tensor."""


#: A constant is held as an array, in its own type, until a layer needs it.
Held = Tensor | Array | TensorSequence


class OnnxSession(Session):
    def __init__(
        self,
        model: OnnxModel,
        converters: Mapping[str, Converter],
        walk: Callable[["Scope"], None],
    ) -> None:
        super().__init__(model.size)
        self.model, self.converters = model, converters
        #: Imports the nodes of a scope's graph. Operators that have subgraphs need it.
        self.walk = walk
        self.initializers: dict[ir.Value, Array] = {}
        #: The Constant layer of each array in each network, with the array, so that its id lasts.
        self.constants: dict[tuple[Network, int], tuple[Array, Tensor]] = {}
        #: Results whose number of rows depends on the data: each one's name, and its rows in use.
        self.padded: dict[Tensor, tuple[str, Tensor]] = {}
        self._weight_files: set[Path] = set()

    def elements_of(self, tensor: ir.TensorProtocol) -> Array:
        """Weights in another file count against the budget, as many may name the same bytes."""
        array = elements(tensor, self.model.path)
        if isinstance(tensor, ir.ExternalTensor):
            if (path := weight_file(tensor, self.model.path)) not in self._weight_files:
                self._weight_files.add(path)
                self.budget.allow_for(path.stat().st_size)
            self.budget.reserve(array.nbytes)
        return array


class Scope:
    """One run of a graph: the main one, a branch, a step of a loop, or a function's body.

    A subgraph sees the values of its `outer` scope. One with a network of its own takes those
    that are computed as further inputs, which `captured` lists.
    """

    def __init__(
        self,
        session: OnnxSession,
        graph: ir.Graph,
        network: Network,
        outer: "Scope | None" = None,
        caller: str = "",
    ) -> None:
        self.session, self.graph, self.network = session, graph, network
        self.outer, self.caller = outer, caller
        self.depth: int = outer.depth + 1 if outer else 0
        if self.depth > MAX_NESTING:
            raise LimitError(f"subgraphs and functions nest past the limit of {MAX_NESTING}")
        self.opsets: Mapping[str, int] = outer.opsets if outer else session.model.opsets
        #: In a function's body, the attributes of the call.
        self.bindings: Mapping[str, ir.Attr] = outer.bindings if outer else {}
        #: None stands for an optional input of a function that the call leaves out.
        self.values: dict[ir.Value, Held | None] = {}
        self.captured: dict[Tensor, Tensor] = {}

    def read(self, value: ir.Value) -> Held | None:
        if value in self.values:
            return self.values[value]
        if value.const_value is not None:
            return self._initializer(value, value.const_value)
        if self.outer is None:
            raise InvalidNetworkError(f"nothing computes {listed([value.name or ''])}")
        found = self.outer.read(value)
        return None if found is None else self._inside(found)

    def tensor(self, held: Held, origin: str = "") -> Tensor:
        """What is held, as a tensor of this network."""
        if isinstance(held, TensorSequence):
            raise InvalidNetworkError("a sequence is given where a tensor is needed")
        if isinstance(held, Tensor):
            return held
        key = self.network, id(held)
        if key not in self.session.constants:
            info = TensorInfo(held.shape, data_type(held.dtype))
            origin = origin or provenance.of_tensor("tensor", "")
            self.session.constants[key] = held, add_constant(self.network, held, info, origin)
        return self.session.constants[key][1]

    def capture(self, x: Tensor) -> Tensor:
        """A tensor of the outer scope, as one of this network."""
        if x.network is self.network:
            return x
        if x not in self.captured:
            self.captured[x] = self.network.input(f"captured{len(self.captured)}", x.info)
        return self.captured[x]

    def _initializer(self, value: ir.Value, tensor: ir.TensorProtocol) -> Array:
        known = self.session.initializers
        if value not in known:
            known[value] = self.session.elements_of(tensor)
        return known[value]

    def _inside(self, held: Held) -> Held:
        if isinstance(held, TensorSequence):
            return held._replace(items=tuple(map(self._tensor_inside, held.items)))
        return self._tensor_inside(held)

    def _tensor_inside(self, x: Tensor | Array) -> Tensor | Array:
        if isinstance(x, np.ndarray) or x.network is self.network:
            return x
        return self.capture(x) if x.data is None else x.data
