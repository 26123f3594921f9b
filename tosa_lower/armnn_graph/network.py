"""Layers joined by tensors."""

from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from tosa_lower import provenance
from tosa_lower.armnn_graph.constant import Constant, checked_array
from tosa_lower.armnn_graph.descriptor import Descriptor, MultiOutputDescriptor, require
from tosa_lower.armnn_graph.scale_rules import check_scales
from tosa_lower.armnn_graph.tensor_info import Array, TensorInfo, data_type_of
from tosa_lower.errors import InvalidNetworkError, printable


class Tensor:
    """An edge of a network: an input, a state, or an output of the layer `producer`."""

    __slots__ = ("info", "name", "network", "producer")

    def __init__(
        self, network: "Network", info: TensorInfo, name: str, producer: "Layer | None" = None
    ) -> None:
        self.network, self.info, self.name, self.producer = network, info, name, producer

    def __repr__(self) -> str:
        return f"Tensor({self.name!r}, {self.info})"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.info.shape

    @property
    def data(self) -> Array | None:
        """The elements, if this is a constant."""
        if self.producer and isinstance(self.producer.descriptor, Constant):
            return self.producer.descriptor.data
        return None


class Layer:
    """A descriptor applied to tensors. `origin` is how messages and TOSA operators name it."""

    __slots__ = ("descriptor", "inputs", "origin", "outputs")

    def __init__(self, descriptor: Descriptor, inputs: Sequence[Tensor], origin: str) -> None:
        self.descriptor, self.inputs, self.origin = descriptor, tuple(inputs), origin
        self.outputs: tuple[Tensor, ...] = ()

    def __repr__(self) -> str:
        return f"Layer({self.origin!r})"


class State:
    """A tensor that lasts from one run to the next: `current` now, and `next` afterwards."""

    __slots__ = ("current", "initial", "next")

    def __init__(self, current: Tensor, initial: Array) -> None:
        self.current, self.initial, self.next = current, initial, current


class Network:
    """A graph of layers, in the order in which they were added. Each is checked as it is added."""

    def __init__(self) -> None:
        self.inputs: dict[str, Tensor] = {}
        self.outputs: dict[str, Tensor] = {}
        self.states: dict[str, State] = {}
        self.layers: list[Layer] = []
        #: What a user should know about how the source was read.
        self.notes: list[str] = []
        #: What the source's signature calls inputs and outputs, by their own names.
        self.signature_names: dict[str, str] = {}

    def input(self, name: str, info: TensorInfo) -> Tensor:
        """Declare the next input."""
        self._check_new_name(name)
        self.inputs[name] = Tensor(self, _checked_info(info), name)
        return self.inputs[name]

    def output(self, name: str, tensor: Tensor) -> None:
        """Declare the next output."""
        self._check_new_name(name)
        self._check_owned(tensor)
        self.outputs[name] = tensor

    def constant(self, data: ArrayLike, info: TensorInfo | None = None, name: str = "") -> Tensor:
        """Add a Constant layer. The array is not copied when it already has the type."""
        if info is None:
            array = np.asarray(data)
            array = array.astype(np.float32) if array.dtype == np.float64 else array
            data, info = array, TensorInfo(array.shape, data_type_of(array))
        return self.add(Constant(checked_array(data, info)), output=info, name=name)

    def state(self, name: str, info: TensorInfo, initial: ArrayLike | None = None) -> Tensor:
        """Declare a tensor that is kept between runs. It starts as `initial`, or as real zeros."""
        self._check_new_name(name)
        if initial is None:
            zero = info.along_axis(info.offset).astype(info.dtype.numpy)
            initial = np.broadcast_to(zero, info.shape)
        self.states[name] = State(Tensor(self, info, name), checked_array(initial, info))
        return self.states[name].current

    def update(self, state: Tensor, value: Tensor) -> None:
        """Say what `state` holds in the next run."""
        self._check_owned(value)
        kept = self.states.get(state.name)
        if kept is None or kept.current is not state:
            raise InvalidNetworkError(f"{state} is not a state of this network")
        require(
            (value.shape, value.info.dtype.numpy) == (state.shape, state.info.dtype.numpy),
            f'the state "{printable(state.name)}" is {state.info}, but is given {value.info}',
        )
        kept.next = value

    @overload
    def add(  # type: ignore[overload-overlap]
        self,
        descriptor: MultiOutputDescriptor,
        *inputs: Tensor,
        output: Sequence[TensorInfo] | None = None,
        name: str = "",
        origin: str = "",
    ) -> tuple[Tensor, ...]: ...

    @overload
    def add(
        self,
        descriptor: Descriptor,
        *inputs: Tensor,
        output: TensorInfo | None = None,
        name: str = "",
        origin: str = "",
    ) -> Tensor: ...

    def add(
        self,
        descriptor: Descriptor,
        *inputs: Tensor,
        output: TensorInfo | Sequence[TensorInfo] | None = None,
        name: str = "",
        origin: str = "",
    ) -> Tensor | tuple[Tensor, ...]:
        """Add a layer and return its output, or a tuple if it is of a kind that has several.

        `output` describes the result; leave it out where the layer can infer it. `name` names
        the result. `origin` replaces the way that messages refer to the layer.
        """
        origin = origin or provenance.of_layer(len(self.layers), type(descriptor).__name__, name)
        try:
            for tensor in inputs:
                self._check_owned(tensor)
            infos = output_infos(descriptor, [tensor.info for tensor in inputs], output)
            check_scales(descriptor, [tensor.info for tensor in inputs], infos)
        except InvalidNetworkError as problem:
            raise InvalidNetworkError(f"{origin}: {problem}") from None
        outputs = self.append(descriptor, inputs, infos, origin).outputs
        for i, tensor in enumerate(outputs):
            tensor.name = f"{name}:{i}" if name and i else name
        return outputs if isinstance(descriptor, MultiOutputDescriptor) else outputs[0]

    def append(
        self,
        descriptor: Descriptor,
        inputs: Sequence[Tensor],
        outputs: Sequence[TensorInfo],
        origin: str,
    ) -> Layer:
        """Add a layer whose outputs have already been inferred and checked."""
        layer = Layer(descriptor, inputs, origin)
        layer.outputs = tuple(Tensor(self, info, "", layer) for info in outputs)
        self.layers.append(layer)
        return layer

    def needed(self) -> set[Tensor]:
        """The tensors that an output depends on, in this run or, through a state, in later ones."""
        successors = {state.current: state.next for state in self.states.values()}
        found: set[Tensor] = set()
        pending = list(self.outputs.values())
        expanded: set[Layer] = set()
        while pending:
            tensor = pending.pop()
            if tensor.producer and tensor.producer not in expanded:
                expanded.add(tensor.producer)
                pending += tensor.producer.inputs
            elif tensor in successors and tensor not in found:
                pending.append(successors[tensor])
            found.add(tensor)
        return found

    def _check_new_name(self, name: str) -> None:
        require(isinstance(name, str) and name, "an input, output or state needs a name")
        taken = name in self.inputs or name in self.outputs or name in self.states
        require(not taken, f'the name "{printable(name)}" is already taken')

    def _check_owned(self, tensor: object) -> None:
        if not isinstance(tensor, Tensor):
            raise InvalidNetworkError(
                f"expected a Tensor, not {type(tensor).__name__}; Network.constant makes one"
            )
        require(tensor.network is self, "a tensor belongs to another network")


def _checked_info(info: object) -> TensorInfo:
    if not isinstance(info, TensorInfo):
        raise InvalidNetworkError(f"expected a TensorInfo, not {type(info).__name__}")
    return info


def infer(descriptor: Descriptor, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
    """What the descriptor says of its outputs."""
    if not isinstance(descriptor, Descriptor) or not hasattr(descriptor, "infer"):
        raise InvalidNetworkError(f"expected a descriptor such as Addition(), not {descriptor!r}")
    try:
        inferred: Any = descriptor.infer(*inputs)
    except TypeError:
        import inspect

        signature = inspect.signature(descriptor.infer)
        try:
            signature.bind(*inputs)
        except TypeError:
            expected = ", ".join(signature.parameters) or "none"
            raise InvalidNetworkError(f"got {len(inputs)} inputs; expected: {expected}") from None
        raise
    return list(inferred) if isinstance(descriptor, MultiOutputDescriptor) else [inferred]


def output_infos(
    descriptor: Descriptor,
    inputs: Sequence[TensorInfo],
    declared: TensorInfo | Sequence[TensorInfo] | None,
) -> list[TensorInfo]:
    """A layer's outputs: the declared ones if they agree with inference, else the inferred ones."""
    inferred = infer(descriptor, inputs)
    if declared is None:
        require(descriptor.output_type != "any", "give output=, as its type cannot be inferred")
        infos = inferred
    else:
        infos = list(declared) if isinstance(declared, Sequence) else [declared]
        require(len(infos) == len(inferred), f"it has {len(inferred)} outputs, not {len(infos)}")
    for info, expected in zip(infos, inferred, strict=True):
        check_output(descriptor, inputs, _checked_info(info), expected)
    return infos


def check_output(
    descriptor: Descriptor, inputs: Sequence[TensorInfo], info: TensorInfo, inferred: TensorInfo
) -> None:
    ours, theirs = inferred.dtype, info.dtype
    integers = ours.is_integer and theirs.is_integer
    type_fits = (
        ours.numpy == theirs.numpy
        or descriptor.output_type in ("any", "optional")
        or (theirs.is_float and descriptor.output_type == "float")
        or (integers and not ours.is_narrow and not theirs.is_narrow)
        or (integers and ours.is_narrow and descriptor.output_type == "integer")
    )
    if info.shape != inferred.shape or not type_fits:
        raise InvalidNetworkError(f"the output is declared as {info}, but is {inferred}")
    requantizes = descriptor.output_type == "integer" and theirs.is_narrow
    if requantizes and inputs and inputs[0].is_quantized and not info.is_quantized:
        raise InvalidNetworkError("the input is quantized, so give output= with a scale")
