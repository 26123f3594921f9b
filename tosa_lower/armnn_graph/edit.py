"""Walking, editing, copying and cutting networks."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cached_property

from tosa_lower import provenance
from tosa_lower.armnn_graph.constant import Constant
from tosa_lower.armnn_graph.descriptor import Descriptor
from tosa_lower.armnn_graph.layers.layout import Reshape
from tosa_lower.armnn_graph.network import Layer, Network, State, Tensor, check_output, infer
from tosa_lower.armnn_graph.tensor_info import Array, TensorInfo
from tosa_lower.editing import Editor


class NetworkEditor(Editor[Layer, Tensor]):
    """The editor of a network. What a state holds next counts as an output."""

    def __init__(self, network: Network) -> None:
        super().__init__(network.layers)
        self.network = network

    def producer(self, edge: Tensor) -> Layer | None:
        return edge.producer

    def is_output(self, edge: Tensor) -> bool:
        return edge in self._outputs

    def add_layer(
        self,
        descriptor: Descriptor,
        inputs: Sequence[Tensor],
        likes: Sequence[TensorInfo] | None,
        *,
        before: Layer,
        origin: str = "",
    ) -> tuple[Tensor, ...]:
        """Insert a layer whose outputs have the types and quantization of `likes`.

        It has the origin of `before`, unless another is given.
        """
        infos = infer(descriptor, [tensor.info for tensor in inputs])
        if likes is not None:
            pairs = zip(likes, infos, strict=True)
            infos = [a if a.shape == b.shape else a.with_shape(b.shape) for a, b in pairs]
        layer = Layer(descriptor, inputs, origin or before.origin)
        layer.outputs = tuple(Tensor(self.network, info, "", layer) for info in infos)
        self.insert(layer, before)
        return layer.outputs

    def add(
        self,
        descriptor: Descriptor,
        *inputs: Tensor,
        before: Layer,
        like: TensorInfo | None = None,
        origin: str = "",
    ) -> Tensor:
        """`add_layer` for a layer of one output."""
        likes = None if like is None else [like]
        return self.add_layer(descriptor, inputs, likes, before=before, origin=origin)[0]

    def constant(self, data: Array, like: TensorInfo, *, before: Layer) -> Tensor:
        return self.add(Constant(data), before=before, like=like)

    def reshaped(
        self, x: Tensor, shape: Sequence[int], *, before: Layer, like: TensorInfo | None = None
    ) -> Tensor:
        """The same codes in this shape, and with the quantization of `like` if that is given."""
        like = like or x.info
        if x.shape == tuple(shape) and x.info.same_quantization(like):
            return x
        if x.data is not None:
            return self.constant(x.data.reshape(shape), like, before=before)
        return self.add(Reshape(tuple(shape)), x, before=before, like=like)

    def rewrite(
        self,
        layer: Layer,
        descriptor: Descriptor,
        *inputs: Tensor,
        absorbing: Sequence[Layer] = (),
    ) -> None:
        """Compute a layer's results in another way, and erase what that leaves unused.

        The origins of the earlier layers whose work it is `absorbing` join its own.
        """
        infos = [tensor.info for tensor in inputs]
        for tensor, inferred in zip(layer.outputs, infer(descriptor, infos), strict=True):
            check_output(descriptor, infos, tensor.info, inferred)
        producers = [tensor.producer for tensor in layer.inputs if tensor.producer]
        layer.descriptor = descriptor
        if absorbing:
            layer.origin = joint_origin(*absorbing, layer)
        self.set_inputs(layer, inputs)
        self.erase_unused(*producers)

    def forward(self, layer: Layer, *equal: Tensor) -> None:
        """Erase a layer in favour of earlier tensors that equal its results.

        A name passes to an unnamed replacement, so that the source tensor can still be found.
        """
        for old, new in zip(layer.outputs, equal, strict=True):
            new.name = new.name or old.name
            self.replace(old, new)
        self.erase_unused(layer)

    def set_output(self, name: str, tensor: Tensor) -> None:
        """Make `tensor` the output `name`, and erase what only the old one needed."""
        producer = self.network.outputs[name].producer
        self.network.outputs[name] = tensor
        self.__dict__.pop("_outputs", None)
        self.erase_unused(*filter(None, [producer]))
        self.changed = True

    def extract(self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> Network:
        """A copy of what computes `outputs` from `inputs`, as a network with those names.

        It keeps the states that it needs. Other inputs that it needs are added after `inputs`.
        """
        source, cuts = self.network, set(inputs.values())
        wanted, states = list(outputs.values()), dict[str, State]()
        while True:  # a state that is read needs its next value, which may read another state
            layers = self.upstream(wanted, cuts)
            read = {tensor for layer in layers for tensor in layer.inputs}.union(wanted) - cuts
            needed = {name: state for name, state in source.states.items() if state.current in read}
            if len(needed) == len(states):
                break
            states = needed
            wanted += [state.next for state in states.values()]
        others = {name: tensor for name, tensor in source.inputs.items() if tensor in read}
        return _assembled({**inputs, **others}, states, layers, outputs, source.notes)

    @cached_property
    def _outputs(self) -> set[Tensor]:
        return {*self.network.outputs.values(), *(s.next for s in self.network.states.values())}

    def _replace_output(self, old: Tensor, new: Tensor) -> None:
        outputs = self.network.outputs
        outputs.update({name: new for name, tensor in outputs.items() if tensor is old})
        for state in self.network.states.values():
            state.next = new if state.next is old else state.next
        self._outputs.remove(old)
        self._outputs.add(new)


def joint_origin(*layers: Layer) -> str:
    """The origin of a layer that does the work of all these."""
    return provenance.merged(*(layer.origin for layer in layers))


def called_networks(descriptor: Descriptor) -> dict[str, Network]:
    """The networks that a layer such as If or While runs, by the name of its parameter."""
    values = {field.name: getattr(descriptor, field.name) for field in fields(descriptor)}
    return {name: value for name, value in values.items() if isinstance(value, Network)}


def trimmed_copy(network: Network) -> Network:
    """A copy to edit, with every input, but only the layers and states that outputs need."""
    return NetworkEditor(network).extract(network.inputs, network.outputs)


def _assembled(
    inputs: Mapping[str, Tensor],
    states: Mapping[str, State],
    layers: Sequence[Layer],
    outputs: Mapping[str, Tensor],
    notes: Sequence[str],
) -> Network:
    network = Network()
    copies = {tensor: network.input(name, tensor.info) for name, tensor in inputs.items()}
    for name, state in states.items():
        copies[state.current] = network.state(name, state.current.info, state.initial)
    for layer in layers:
        operands, infos = [copies[t] for t in layer.inputs], [t.info for t in layer.outputs]
        made = network.append(layer.descriptor, operands, infos, layer.origin)
        for tensor, copy in zip(layer.outputs, made.outputs, strict=True):
            if copies.setdefault(tensor, copy) is copy:  # else it is one of the inputs
                copy.name = tensor.name
    for name, state in states.items():
        network.states[name].next = copies[state.next]
    network.outputs.update({name: copies[tensor] for name, tensor in outputs.items()})
    network.notes += notes
    return network
