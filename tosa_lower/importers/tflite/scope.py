"""One subgraph being imported: what its tensors, variables and lists hold so far."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from math import prod

import numpy as np

from tosa_lower import provenance
from tosa_lower.armnn_graph import Network, Tensor, TensorInfo
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import (
    LimitError,
    ModelFileError,
    UnsupportedError,
    printable,
)
from tosa_lower.importers.budget import MAX_NESTING, check_size
from tosa_lower.importers.builder import add_constant
from tosa_lower.importers.formats import Converter
from tosa_lower.importers.session import Session
from tosa_lower.importers.tflite.model import ABSENT, Model
from tosa_lower.importers.tflite.tensor_list import TensorList
from tosa_lower.importers.tflite.tensors import Declared, declare


class ModelSession(Session):
    """What all the scopes of one .tflite share."""

    def __init__(self, model: Model, converters: Mapping[str, Converter], is_cut: bool) -> None:
        super().__init__(len(model.data), is_cut=is_cut)
        self.model, self.converters = model, converters
        #: What CALL_ONCE stores in each resource variable.
        self.initial: dict[str, tuple[TensorInfo, Array]] = {}
        #: The network state of each variable tensor (by index) and resource variable.
        self.states: dict[int | str, Tensor] = {}
        self.declared: dict[tuple[int, int], Declared] = {}


class SubgraphScope:
    """One subgraph being imported into `network`.

    `callers` are the subgraphs that lead to it, and `caller` is the operator's origin in the last.
    """

    def __init__(
        self,
        session: ModelSession,
        index: int,
        network: Network,
        callers: tuple[int, ...] = (),
        caller: str = "",
    ) -> None:
        self.session, self.model, self.network = session, session.model, network
        self.index, self.subgraph = index, self.model.subgraph(index)
        self.path, self.caller = (*callers, index), caller
        if index in self.path[:-1]:
            raise ModelFileError(f"subgraph {index} calls itself")
        if len(self.path) > MAX_NESTING:
            raise LimitError(f"subgraphs are nested past the limit of {MAX_NESTING}")
        #: By tensor index. The imaginary part of a complex tensor is at the inverted index.
        self.values: dict[int, Tensor] = {}
        #: The variable that each RESOURCE tensor names, and what each variable now holds.
        self.handles: dict[int, str] = {}
        self.variables: dict[str, Tensor] = {}
        #: What each VARIANT tensor holds.
        self.lists: dict[int, TensorList] = {}
        #: Tensors at which the network is cut, so that their producers are ignored.
        self.given: set[int] = set()
        #: While this is set, complex tensors are read and written in their imaginary part.
        self.imaginary = False

    def inner(self, index: int, network: Network, caller: str) -> "SubgraphScope":
        """The scope of a subgraph that the operator of origin `caller` calls."""
        return SubgraphScope(self.session, index, network, self.path, caller)

    def note(self, text: str) -> None:
        self.session.note(text)

    def declared(self, index: int) -> Declared:
        known = self.session.declared
        if (self.index, index) not in known:
            source = self.subgraph.tensors[index]
            if source.buffer is not None and prod(source.shape) > source.buffer.size:
                self.session.budget.reserve(4 * prod(source.shape))  # it is sparse or packed
            known[self.index, index] = declare(self.subgraph, index)
        return known[self.index, index]

    def sizes(self, index: int) -> list[int | None]:
        """The dimensions that the file states for a tensor, with None for each dynamic one."""
        source = self.subgraph.tensors[index]
        signature = source.table.shape_signature
        if len(signature) != len(source.shape):
            signature = source.shape
        return [
            None if -1 in pair else pair[0] for pair in zip(source.shape, signature, strict=True)
        ]

    @cached_property
    def readers(self) -> Mapping[int, set[str]]:
        """The types of the operators that read each tensor; "" if the subgraph returns it."""
        found = defaultdict(set, {index: {""} for index in self.subgraph.outputs})
        for source in self.subgraph.operators:
            for index in source.inputs:
                found[index].add(source.type)
        return found

    def constant(self, data: Array, info: TensorInfo, origin: str) -> Tensor:
        return add_constant(self.network, data, info, origin)

    def state(
        self, key: int | str, name: str, info: TensorInfo, initial: Array | None = None
    ) -> Tensor:
        """A new state of the network, named as near to `name` as is free."""
        if self.network is not self.session.root:
            raise UnsupportedError("IF and WHILE can only use variables that already have a value")
        if not info.size:
            raise UnsupportedError(f'the variable "{printable(name)}" has no elements')
        taken = {self.subgraph.tensors[i].name for i in self.subgraph.outputs}
        while not name or any(name in d for d in (taken, self.network.inputs, self.network.states)):
            name += ":state"
        check_size(info)
        self.session.budget.reserve(info.size * info.dtype.numpy.itemsize)
        self.session.states[key] = self.network.state(name, info, initial)
        return self.session.states[key]

    def final_states(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Each state, with the value that it has once every operator has run."""
        for key, state in self.session.states.items():
            yield state, self.variables[key] if isinstance(key, str) else self.values[key]

    def read(self, index: int) -> Tensor:
        """The current value of a source tensor."""
        source = self.subgraph.tensors[index]
        key = self._key(index)
        if key not in self.values:
            declared = self.declared(index)
            info, label = declared.info, provenance.of_tensor("tensor", source.name)
            if source.is_variable and len(self.path) > 1:
                raise UnsupportedError(f"{label} is a variable of an inner subgraph")
            if source.is_variable:
                self.values[key] = self.state(index, source.name, info)
            elif declared.data is not None:
                self.values[key] = self.constant(declared.data, info, label)
            elif not info.size:
                check_size(info, computed=False)
                self.values[key] = self.constant(
                    np.empty(info.shape, info.dtype.numpy), info, label
                )
            else:
                raise ModelFileError(
                    f"{label} is read before anything writes it: the operators form a cycle or"
                    " are out of order, or its data is missing"
                )
            if declared.is_blockwise:
                self.note(
                    "blockwise weights became float constants; LiteRT also quantizes the"
                    " activations that meet them, so its results differ slightly"
                )
        return self.values[key]

    def write(self, index: int, tensor: Tensor) -> None:
        if index in self.given:
            return
        self.values[self._key(index)] = tensor
        if len(self.path) == 1 and not tensor.name and not self.is_complex(index):
            tensor.name = self.subgraph.tensors[index].name

    def held(self, indices: Sequence[int]) -> Iterator[Tensor]:
        """The network's tensors that hold these source tensors or lists, where any does."""
        for index in indices:
            tensor = self.lists[index].items if index in self.lists else self.values.get(index)
            if tensor:
                yield tensor

    def is_complex(self, index: int) -> bool:
        return index != ABSENT and self.subgraph.tensors[index].type == "COMPLEX64"

    def _key(self, index: int) -> int:
        return ~index if self.imaginary and self.is_complex(index) else index
