"""The walk over one subgraph's operators, and the tensors that they have produced so far."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from math import prod

import numpy as np

from tosa_lower import provenance
from tosa_lower.armnn_graph import DataType, Network, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.ranges import Ranges
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import (
    InvalidNetworkError,
    LimitError,
    MappingError,
    ModelFileError,
    TosaLowerError,
    UnsupportedError,
    printable,
)
from tosa_lower.importers.tflite.model import ABSENT, Model, SourceOperator, readable, vector
from tosa_lower.importers.tflite.operator import Converter, Operator, builtin, custom
from tosa_lower.importers.tflite.tensor_list import TensorList
from tosa_lower.importers.tflite.tensors import Declared, check_size, declare

MAX_NESTING = 16
MAX_MADE_BYTES, MAX_GROWTH = 1 << 30, 32  # the second is a multiple of the file's size
MAX_OPERATORS = 200_000  # counting a subgraph once for each time that it is called

# These move each part of a complex tensor on its own; the others here know of both parts.
_MOVE_COMPLEX = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE"}
_TAKE_COMPLEX = {"RFFT2D", "REAL", "IMAG", "COMPLEX_ABS", "SHAPE", "RANK"}

_CUSTOM_REASONS = {
    "ethos-u": "the model is already compiled for an Ethos-U NPU by Vela, and holds a command"
    " stream in place of its layers; convert the .tflite that Vela was given",
    "edgetpu-custom-op": "the model is already compiled for the Edge TPU, and holds a program in"
    " place of its layers; convert the .tflite that the compiler was given",
}
_SHAPED_BY_DATA = {"WHERE", "UNIQUE", "EMBEDDING_LOOKUP_SPARSE"}


class Session:
    """What all the scopes of one import share."""

    def __init__(self, model: Model, converters: Mapping[str, Converter], lenient: bool) -> None:
        self.model, self.converters = model, converters
        #: When a network is cut, a faulty operator matters only if it is needed.
        self.lenient = lenient
        self.root = Network()
        self.ranges = Ranges()
        #: What CALL_ONCE stores in each resource variable.
        self.initial: dict[str, tuple[TensorInfo, Array]] = {}
        #: Tensors that depend on an operator which could not be imported.
        self.doubtful: set[Tensor] = set()
        #: The network state of each variable tensor (by index) and resource variable.
        self.states: dict[int | str, Tensor] = {}
        self.operators_left = MAX_OPERATORS
        self.declared: dict[tuple[int, int], Declared] = {}
        self._bytes_left = self._most_bytes = MAX_MADE_BYTES + MAX_GROWTH * len(model.data)

    def reserve(self, size: int) -> None:
        """Count bytes of constants that are about to be made, which the file itself lacks."""
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise LimitError(f"its constants would pass the limit of {self._most_bytes:,} bytes")


class Scope:
    """One subgraph being imported into `network`."""

    def __init__(
        self, session: Session, index: int, network: Network, caller: Operator | None = None
    ) -> None:
        self.session, self.model, self.network = session, session.model, network
        self.index, self.subgraph = index, self.model.subgraph(index)
        self.path: tuple[int, ...] = (*caller.scope.path, index) if caller else (index,)
        if index in self.path[:-1]:
            raise ModelFileError(f"subgraph {index} calls itself")
        if len(self.path) > MAX_NESTING:
            raise LimitError(f"subgraphs are nested past the limit of {MAX_NESTING}")
        self._caller = caller.origin if caller else ""
        #: By tensor index. The imaginary part of a complex tensor is at the inverted index.
        self.values: dict[int, Tensor] = {}
        #: The variable that each RESOURCE tensor names, and what each variable now holds.
        self.handles: dict[int, str] = {}
        self.variables: dict[str, Tensor] = {}
        #: What each VARIANT tensor holds.
        self.lists: dict[int, TensorList] = {}
        #: Tensors at which the network is cut, so that their producers are ignored.
        self.given: set[int] = set()
        self._imaginary = False

    def note(self, text: str) -> None:
        if text not in self.session.root.notes:
            self.session.root.notes.append(text)

    def declared(self, index: int) -> Declared:
        known = self.session.declared
        if (self.index, index) not in known:
            source = self.subgraph.tensors[index]
            if source.buffer is not None and prod(source.shape) > source.buffer.size:
                self.session.reserve(4 * prod(source.shape))  # it is sparse or packed
            known[self.index, index] = declare(self.subgraph, index)
        return known[self.index, index]

    def sizes(self, index: int) -> list[int | None]:
        """The dimensions that the file states for a tensor, with None for each dynamic one."""
        source = self.subgraph.tensors[index]
        with readable():
            signature = vector(source.table, "ShapeSignature").tolist()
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
        return self.network.append(layers.Constant(data), (), [info], origin).outputs[0]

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
        self.session.reserve(info.size * info.dtype.numpy.itemsize)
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

    def run(self) -> None:
        """Import every operator. One that cannot be expressed becomes a StandIn."""
        self.session.operators_left -= len(self.subgraph.operators)
        if self.session.operators_left < 0:
            raise LimitError(f"the model is past the limit of {MAX_OPERATORS} operators")
        doubtful = self.session.doubtful
        for position, source in enumerate(self.subgraph.operators):
            op = Operator(self, source, self._origin(position, source))
            in_doubt = bool(doubtful) and not doubtful.isdisjoint(self._held(source.inputs))
            try:
                self._import(op)
            except UnsupportedError as problem:
                self._stand_in(op, str(problem))
                in_doubt = True
            except TosaLowerError as problem:
                excused = in_doubt or self.session.lenient
                if not excused or isinstance(problem, MappingError):
                    nested = str(problem).startswith(op.origin)
                    raise type(problem)(problem if nested else f"{op.origin}: {problem}") from None
                self._stand_in(op, "" if in_doubt else str(problem))
                in_doubt = True
            if in_doubt:
                doubtful.update(self._held(source.outputs))

    def _held(self, indices: Sequence[int]) -> Iterator[Tensor]:
        for index in indices:
            tensor = self.lists[index].items if index in self.lists else self.values.get(index)
            if tensor:
                yield tensor

    def _origin(self, position: int, source: SourceOperator) -> str:
        output = self.subgraph.tensors[source.outputs[0]].name if source.outputs else None
        return provenance.of_operator(
            position, source.type, output, caller=self._caller, subgraph=self.index
        )

    def _is_complex(self, index: int) -> bool:
        return index != ABSENT and self.subgraph.tensors[index].type == "COMPLEX64"

    def _key(self, index: int) -> int:
        return ~index if self._imaginary and self._is_complex(index) else index

    def _import(self, op: Operator) -> None:
        source = op.source
        converter = self.session.converters.get(source.type)
        if converter is None:
            converter = (custom if source.is_custom else builtin)(source.type)
        if converter is None:
            raise UnsupportedError(_why_not(source))
        is_complex = any(map(self._is_complex, source.inputs + source.outputs))
        if is_complex and source.type not in _MOVE_COMPLEX | _TAKE_COMPLEX:
            raise UnsupportedError("complex operands are not supported")
        self._bind(op, converter(op))
        if is_complex and source.type in _MOVE_COMPLEX:
            self._imaginary = True
            try:
                self._bind(op, converter(op))
            finally:
                self._imaginary = False

    def _bind(self, op: Operator, made: Tensor | Sequence[Tensor]) -> None:
        results = [made] if isinstance(made, Tensor) else made
        outputs = [i for i in op.source.outputs if self.subgraph.tensors[i].type != "RESOURCE"]
        outputs = [i for i in outputs if i not in self.lists]
        require(len(results) == len(outputs), f"it has {len(results)} outputs, not {len(outputs)}")
        for index, result in zip(outputs, results, strict=True):
            declared = self.declared(index).info
            if result.info.dtype.numpy == declared.dtype.numpy:
                result = op.relabelled(result, declared)
            elif {result.info.dtype, declared.dtype} == {DataType.SIGNED32, DataType.SIGNED64}:
                result = op.layer(layers.Reshape(result.shape), result, like=declared)
            else:
                raise InvalidNetworkError(f"an output is {declared.dtype}, not {result.info.dtype}")
            self._write(index, result)

    def _write(self, index: int, tensor: Tensor) -> None:
        if index in self.given:
            return
        self.values[self._key(index)] = tensor
        if len(self.path) == 1 and not tensor.name and not self._is_complex(index):
            tensor.name = self.subgraph.tensors[index].name

    def _stand_in(self, op: Operator, reason: str) -> None:
        known = [self.values[i] for i in op.source.inputs if i != ABSENT and i in self.values]
        infos = []
        for index in op.source.outputs:
            try:
                infos.append(self.declared(index).info)
            except TosaLowerError:
                infos.append(TensorInfo((), DataType.FLOAT32))
        if not infos:  # it acts on a variable, so nothing would lead back to it
            infos.append(TensorInfo((), DataType.FLOAT32))
        stand_in = layers.StandIn(reason, tuple(infos))
        outputs = self.network.append(stand_in, known, infos, op.origin).outputs
        if not op.source.outputs and not self.session.lenient:
            self.network.outputs[op.origin] = outputs[0]
        for index, tensor in zip(op.source.outputs, outputs, strict=False):
            self._write(index, tensor)
            self.values.setdefault(~index, tensor)


def _why_not(source: SourceOperator) -> str:
    if source.is_custom and source.type.startswith("Flex"):
        return "it is a TensorFlow operator, which only a plug-in can map (see --plugin)"
    if source.is_custom:
        general = "it is a custom operator, which only a plug-in can map (see --plugin)"
        return _CUSTOM_REASONS.get(source.type, general)
    if source.type in _SHAPED_BY_DATA:
        return "the size of its result depends on the data, and TOSA's shapes are static"
    return "this operator has no mapping to TOSA"
