"""What the verifier needs to know of a model, whatever its format.

Tensors and operators go by their indices. A format subclasses `Source`, and describes each
operator by its traits, so that nothing outside the format's folder names an operator.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from enum import Flag, auto
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

from tosa_lower import provenance
from tosa_lower.api.conversion import convert
from tosa_lower.arithmetic import Match
from tosa_lower.armnn_graph import Layer, Network, TensorInfo
from tosa_lower.armnn_graph.layers import StandIn, Transpose
from tosa_lower.errors import UnsupportedError, printable
from tosa_lower.files import StrPath
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.results import Known
from tosa_lower.verifier.sources.sums import Summing

Tensors = dict[int, Array]


class OperatorTrait(Flag):
    """What an operator is like."""

    NONE = 0
    #: Each element of the result depends only on the operands' elements in the same place.
    ELEMENTWISE = auto()
    #: The result is its first operand in another shape.
    RESHAPES = auto()
    #: The result is its first operand with the axes in another order.
    TRANSPOSES = auto()
    #: It copies or resamples elements, so with some shapes it gives its first operand back.
    MOVES = auto()
    #: It treats each row along the last axis on its own, and keeps the shape.
    ALONG_ROWS = auto()
    #: It adds many terms, so a float result near zero keeps their rounding error.
    SUMS = auto()
    #: A curve whose float result near zero is only as precise as one near 1.
    CURVE = auto()
    #: It blends neighbouring pixels, with weights that are rounded.
    INTERPOLATES = auto()
    #: It turns floats into quantized values, or one quantization into another.
    QUANTIZES = auto()
    #: It turns quantized values into floats.
    DEQUANTIZES = auto()
    #: With constant parameters, each element of the result is one of an operand, or a constant.
    COPIES = auto()
    #: An integer that reaches it may be an index, a count or an exponent.
    NEEDS_SMALL_INTEGERS = auto()
    #: It gives a variable's value, and leaves that unchanged.
    READS_STATE = auto()
    #: It gives a variable a value that owes nothing to the old one.
    OVERWRITES_STATE = auto()
    #: It is no part of the format, so no oracle runs it.
    CUSTOM = auto()
    #: Each element of the result is one of its first operand's, chosen by value.
    PICKS = auto()
    #: A Fourier transform, whose every element has the rounding error of the largest.
    SPECTRAL = auto()


def traits_in_tables(
    name: str,
    by_name: Mapping[OperatorTrait, Collection[str]],
    by_word: Mapping[OperatorTrait, Collection[str]],
) -> OperatorTrait:
    """The traits that list an operator's whole name, or a word in it."""
    traits = OperatorTrait.NONE
    for trait, names in by_name.items():
        if name in names:
            traits |= trait
    for trait, words in by_word.items():
        if any(word in name for word in words):
            traits |= trait
    return traits


class ModelTensor(NamedTuple):
    name: str
    #: The file has its elements.
    is_stored: bool
    #: It is one array of real numbers, not a handle, a list, text, packed or complex.
    is_plain: bool


class ModelOperator(NamedTuple):
    type: str
    #: Optional operands that are left out are not listed.
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    traits: OperatorTrait = OperatorTrait.NONE
    #: A key for each variable that it reads or writes.
    variables: frozenset[Hashable] = frozenset()


class Part(NamedTuple):
    """Some operators, the tensors that they must be given, and whether they keep state."""

    operators: list[int]
    inputs: list[int]
    outputs: list[int]
    is_stateful: bool


class OracleInfo(NamedTuple):
    title: str
    #: The conversion that it is compared with, unless the user chooses another.
    match: Match
    #: Its kernels round in their own ways for speed, and no conversion follows them.
    is_optimized: bool = False
    #: It may run what another oracle of its format refuses.
    stands_in: bool = True


class LoadedPart(Protocol):
    """Part of a model in an oracle. Its state carries over from one `run` to the next."""

    def run(self, inputs: Sequence[Array]) -> list[Array]: ...


class ModelFile(NamedTuple):
    """A model as the user gave it, with the keywords of `convert` that go with it."""

    given: StrPath | bytes
    name: str
    data: bytes | memoryview
    options: Mapping[str, Any]


class Source(ABC):
    """A model as `convert` sees it under `options`. `network` is what the importer made of it."""

    #: How its files' names end.
    suffix: ClassVar[str]
    oracles: ClassVar[Mapping[str, OracleInfo]]
    #: The oracle to trust first. Without it installed, no other stands in.
    main_oracle: ClassVar[str]
    #: The conversions that apply to it, the default first, each with the oracle that it follows.
    matches: ClassVar[Mapping[Match, str]]
    #: The conversion that quantizes a float on a tie as the oracles do.
    match_for_ties: ClassVar[Match]
    #: What is said of a layer for which `summing` gives nothing.
    why_unprovable = "it is not elementwise, a copy, or one sum with constant weights"

    def __init__(
        self,
        file: ModelFile,
        network: Network,
        tensors: Sequence[ModelTensor],
        operators: Sequence[ModelOperator],
    ) -> None:
        self.given, self.name, self.options = file.given, file.name, file.options
        self.network, self.tensors, self.operators = network, tensors, operators
        self.index_of = {tensor.name: index for index, tensor in enumerate(tensors)}
        self.producers = {t: index for index, op in enumerate(operators) for t in op.outputs}
        self.inputs = [self.index_of[name] for name in network.inputs]
        self.outputs = [self._output_index(name) for name in network.outputs]
        made = [tensor for layer in network.layers for tensor in layer.outputs]
        self._imported = {t.name: t for t in (*made, *network.inputs.values())}
        self.whole = self.part(self.outputs, self.inputs)
        #: Floats at the boundary that a graph holds as codes. Only the oracles see them as floats.
        self.coded: dict[int, TensorInfo] = {}

    # What each format provides.

    @classmethod
    @abstractmethod
    def recognizes(cls, file: ModelFile) -> bool:
        """Whether a file is meant to be of this format."""

    @classmethod
    @abstractmethod
    def open(cls, file: ModelFile) -> "Source":
        """Import and read a file."""

    @abstractmethod
    def declared_info(self, tensor: int) -> TensorInfo:
        """The type that the file gives a tensor."""

    @abstractmethod
    def constant(self, tensor: int) -> Array | None:
        """A tensor's elements, if the file stores them plainly."""

    @abstractmethod
    def excerpt(self, part: Part) -> bytes:
        """A model of its own from `part.inputs` to `part.outputs`, with the operators unchanged.

        Operators read an input even where the part also computes that tensor, so that each can
        be fed on its own.
        """

    @abstractmethod
    def load(
        self, part: Part, oracle: str, shapes: Mapping[int, Shape], *, unchanged: bool
    ) -> LoadedPart:
        """An excerpt in an oracle, with other `shapes` for some tensors. Raises OracleError.

        Unless it is to be `unchanged`, it has float weights where `has_float_weights` says so.
        """

    # What a format may refine.

    @property
    def has_float_weights(self) -> bool:
        """Whether a conversion computes in floats where the oracles quantize as they run."""
        return False

    def notes(self) -> Iterable[str]:
        """What a reader must know of how the oracles were set up."""
        return ()

    def warnings(self) -> Iterable[str]:
        """What weakens the evidence of the runs so far."""
        return ()

    def index_limit(self, operator: int, tensor: int) -> int | None:
        """How many rows there are to choose from, if an operator uses a tensor as indices."""
        return None

    def only_copies(self, operator: int) -> bool:
        """Whether each element of its results is one of its computed operands', or a constant."""
        op = self.operators[operator]
        return OperatorTrait.COPIES in op.traits and self.operands(operator) == [op.inputs[0]]

    def summing(self, operator: int, constant: Callable[[int], Array]) -> Summing | None:
        """How an operator sums codes, if it does. `constant` gives a tensor that it needs."""
        return None

    def why_unverifiable(self) -> str:
        """Why no oracle at all can run this model, where that is known without trying."""
        return ""

    def foreseen_refusal(self, oracle: str, part: Part) -> str:
        """Why an oracle cannot judge a part, where that is known without trying."""
        return ""

    def refusal_cause(self, message: str) -> str:
        """The part of an oracle's error that tells a user something."""
        return message

    def known_match_difference(self, part: Part) -> tuple[str, str]:
        """The kind and the explanation, for a part whose result depends on `--match`."""
        return "kernel-rounding", "The conversions round this operator differently."

    def known_oracle_fault(
        self, tensor: int, operands: Mapping[int, Array], expected: Array, actual: Array
    ) -> Known | None:
        """The explanation, if the oracle's `expected` is plainly wrong and `actual` is right."""
        return None

    def is_packed(self, tensor: int) -> bool:
        """Whether computed codes have fewer bits than the type that holds them."""
        return False

    def may_tie(self, tensor: int) -> bool:
        """Whether these are rounded codes, of which one right at a tie may fall either way."""
        return False

    def tie_neighbours(
        self, part: Part, oracle: str, operands: list[Array]
    ) -> tuple[Array, Array] | None:
        """A part's codes with every tie rounded down, and up. None if `oracle` must be equalled."""
        return None

    # What is the same for every format.

    @cached_property
    def has_ties(self) -> bool:
        return bool(self.roundings(self.whole))

    def roundings(self, part: Part) -> list[int]:
        """The tensors that a part computes and that `may_tie`, in order."""
        results = (t for index in part.operators for t in self.operators[index].outputs)
        return [tensor for tensor in results if self.may_tie(tensor)]

    def info(self, tensor: int) -> TensorInfo:
        """A tensor's type, with the shape that follows from the shapes of the inputs."""
        if tensor in self.coded:
            return self.coded[tensor]
        if imported := self._imported.get(self.tensors[tensor].name):
            return imported.info
        declared = self.declared_info(tensor)
        is_resized = self.options.get("shapes") and tensor in self.producers
        operands = self.operands(self.producers[tensor]) if is_resized else []
        # An operator that only passes its operand on leaves no tensor of this name in the network,
        # so a new input shape reaches it through that operand.
        return declared.with_shape(self.info(operands[0]).shape) if operands else declared

    def traits(self, tensor: int) -> OperatorTrait:
        """Those of the operator that produces a tensor."""
        producer = self.producers.get(tensor)
        return OperatorTrait.NONE if producer is None else self.operators[producer].traits

    def is_folded(self, tensor: int) -> bool:
        """Whether the file stores a tensor, or the importer has worked it out."""
        imported = self._imported.get(self.tensors[tensor].name)
        is_worked_out = imported is not None and imported.data is not None
        return self.tensors[tensor].is_stored or is_worked_out

    def is_constant(self, tensor: int) -> bool:
        """Whether a tensor depends on no input and no state, so that a conversion may fold it."""
        return tensor in self._constants

    def is_needed(self, tensor: int) -> bool:
        """Whether an output depends on a tensor's elements, and not only on its shape."""
        return self.tensors[tensor].name in self._needed_names

    def is_plain(self, tensor: int) -> bool:
        """One that a layer only stands in for, as a slice of varying length, has no one shape."""
        imported = self._imported.get(self.tensors[tensor].name)
        layer = imported and imported.producer
        return self.tensors[tensor].is_plain and not (
            layer and isinstance(layer.descriptor, StandIn)
        )

    def is_transposed_back(self, tensor: int) -> bool:
        """Whether the importer computes a tensor in another layout, which a graph may keep."""
        imported = self._imported.get(self.tensors[tensor].name)
        layer = imported and imported.producer
        if not layer or OperatorTrait.TRANSPOSES in self.traits(tensor):
            return False
        return isinstance(layer.descriptor, Transpose) or layer.origin in self._channels_first

    def operands(self, operator: int) -> list[int]:
        """The inputs of an operator that are computed from the model's."""
        inputs = self.operators[operator].inputs
        return [t for t in inputs if self.is_plain(t) and not self.is_constant(t)]

    @cached_property
    def computed_tensors(self) -> frozenset[int]:
        """The plain tensors that depend on an input or on state."""
        tensors = (*self.inputs, *self.producers)
        return frozenset(t for t in tensors if self.is_plain(t) and not self.is_constant(t))

    def is_elementwise(self, part: Part) -> bool:
        """Whether each element of the result depends only on the inputs' elements in its place."""
        operators = [self.operators[index] for index in self.computing(part)]
        # An input of the part is not among these if only its shape is used.
        read = {tensor for op in operators for tensor in op.inputs}
        return read >= {*part.inputs} and all(
            OperatorTrait.ELEMENTWISE in op.traits for op in operators
        )

    def computing(self, part: Part) -> list[int]:
        """The operators of a part that do more than prepare its constants."""
        return [
            index
            for index in part.operators
            if not all(map(self.is_constant, self.operators[index].outputs))
        ]

    def origin(self, operator: int) -> str:
        """How messages and TOSA locations name an operator."""
        op = self.operators[operator]
        name = self.tensors[op.outputs[0]].name if op.outputs else None
        return provenance.of_operator(operator, op.type, name)

    def part(self, outputs: Iterable[int], given: Collection[int]) -> Part:
        """What computes `outputs` from those of `given` that it needs, with what sets its state."""
        outputs = list(outputs)
        pending = [self.producers[t] for t in outputs if t in self.producers]
        pending = [op for op in pending if not set(self.operators[op].outputs) <= {*self.inputs}]
        operators: set[int] = set()
        inputs = {t for t in outputs if t in self.inputs}
        is_stateful = False
        while pending:
            if (index := pending.pop()) in operators:
                continue
            operators.add(index)
            for variable in self.operators[index].variables:
                pending += self._writers.get(variable, ())
                is_stateful = True
            for tensor in self.operators[index].inputs:
                if tensor in given:
                    inputs.add(tensor)
                elif tensor in self.producers:
                    pending.append(self.producers[tensor])
        return Part(sorted(operators), sorted(inputs), outputs, is_stateful)

    def _output_index(self, name: str) -> int:
        while name not in self.index_of and name.endswith(":output"):
            name = name.removesuffix(":output")
        if name not in self.index_of:  # it stands for an operator that has no mapping
            convert(self.given, **self.options)  # raises, with the reason
            raise UnsupportedError(f"{printable(name)} cannot be verified")
        return self.index_of[name]

    @cached_property
    def _constants(self) -> set[int]:
        found = set(filter(self.is_folded, range(len(self.tensors))))
        for op in self.operators:
            if op.inputs and not op.variables and found.issuperset(op.inputs):
                found.update(tensor for tensor in op.outputs if tensor not in self.inputs)
        return found

    @cached_property
    def _channels_first(self) -> set[str]:
        """The origins of the layers that take images with their channels first."""
        descriptors: dict[Layer, Any] = {layer: layer.descriptor for layer in self.network.layers}
        return {
            layer.origin
            for layer, descriptor in descriptors.items()
            if descriptor.image_inputs and descriptor.data_layout.channels_first
        }

    @cached_property
    def _needed_names(self) -> set[str]:
        return {tensor.name for tensor in self.network.needed()}

    @cached_property
    def _writers(self) -> dict[Hashable, list[int]]:
        writers: dict[Hashable, list[int]] = {}
        for index, op in enumerate(self.operators):
            if OperatorTrait.READS_STATE not in op.traits:
                for variable in op.variables:
                    writers.setdefault(variable, []).append(index)
        return writers
