"""Subgraphs as networks of their own, for the layers If and While."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import onnx_ir as ir

from tosa_lower import provenance
from tosa_lower.armnn_graph import Network, Tensor, layers
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.builder import LayerBuilder
from tosa_lower.importers.onnx.node import Node
from tosa_lower.importers.onnx.scope import Held, TensorSequence

Part = Tensor | Array


def parts_of(values: Iterable[Held]) -> list[Part]:
    """The tensors among `values`, with each sequence spelled out."""
    return [
        part
        for value in values
        for part in (value.items if isinstance(value, TensorSequence) else [value])
    ]


def regrouped(like: Iterable[Held], parts: Iterable[Part]) -> list[Held]:
    """The inverse of `parts_of`."""
    rest = iter(parts)
    return [
        value._replace(items=tuple(next(rest) for _ in value.items))
        if isinstance(value, TensorSequence)
        else next(rest)
        for value in like
    ]


def data_of(part: Part) -> Array | None:
    """The elements, if they are known while converting. Those of an empty tensor always are."""
    if isinstance(part, np.ndarray):
        return part
    return part.data if part.info.size else np.zeros(part.shape, part.info.dtype.numpy)


def form(value: Held) -> object:
    """What must agree for one value to take the place of another in TOSA."""
    if isinstance(value, TensorSequence):
        return type(value), list(map(form, value.items))
    return value.shape, value.info.dtype.numpy if isinstance(value, Tensor) else value.dtype


class InnerNetwork(LayerBuilder):
    """The network into which one of an operator's subgraphs is imported."""

    def __init__(self, op: Node, graph: ir.Graph) -> None:
        self.network = Network()
        super().__init__(op.session, self.network, op.origin)
        self.scope = op.inner_scope(graph, self.network)

    def stand_for(self, outer: Tensor) -> Tensor:
        """A new input, which is given `outer` or a later value of its type."""
        return self.network.input(f"input{len(self.network.inputs)}", outer.info)

    def finish(self, inputs: Sequence[Tensor], outputs: Iterable[Tensor]) -> Network:
        """The network, with its inputs in this order."""
        self.network.inputs = {x.name: x for x in inputs}
        for position, result in enumerate(outputs):
            self.network.output(f"output{position}", result)
        return self.network

    def check_imported(self, results: Iterable[Held]) -> None:
        """Refuse the operator if a result depends on something that could not be imported."""
        stand_ins = list(_stand_ins(x for x in parts_of(results) if isinstance(x, Tensor)))
        for origin, reason in stand_ins:
            if reason:
                raise UnsupportedError(f"{provenance.relative_to(origin, self.origin)}: {reason}")
        if stand_ins:
            raise UnsupportedError("")  # the cause lies outside the subgraph


def _stand_ins(results: Iterable[Tensor]) -> Iterator[tuple[str, str]]:
    pending, seen = list(results), set()
    while pending:
        layer = pending.pop().producer
        if layer and layer not in seen:
            seen.add(layer)
            pending += layer.inputs
            if isinstance(layer.descriptor, layers.StandIn):
                yield layer.origin, layer.descriptor.reason
