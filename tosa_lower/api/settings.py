"""The answers that transforms get about a conversion. They come from trying the mappings."""

from collections.abc import Sequence

import numpy as np

from tosa_lower.armnn_graph import Descriptor, Network, Tensor, TensorInfo
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import TosaLowerError
from tosa_lower.tosa_ir import Limits, Target, check
from tosa_lower.tosa_mappings.driver import Lowering


class ConversionSettings:
    def __init__(self, lowering: Lowering) -> None:
        self.target, self.arithmetic = lowering.target, lowering.arithmetic
        self._registry, self._optimize = lowering.registry, lowering.optimize

    def is_standard(self, descriptor: Descriptor) -> bool:
        return self._registry.is_standard(descriptor)

    def accepts(
        self, descriptor: Descriptor, inputs: Sequence[Tensor | TensorInfo], output: TensorInfo
    ) -> bool:
        network = Network()
        operands = [_operand(network, f"input{i}", given) for i, given in enumerate(inputs)]
        network.output("output", network.append(descriptor, operands, [output], "").outputs[0])
        try:
            graph = Lowering(self.arithmetic, self.target, optimize=self._optimize).graph(network)
        except TosaLowerError:
            return False
        return not check(graph, self.target).violations

    def evaluate(self, network: Network) -> list[Array] | None:
        from tosa_lower.reference_runner.evaluator import Evaluator  # most models never get here

        try:
            graph = Lowering(self.arithmetic, Target(level="none"), optimize=False).graph(network)
            check(graph, Target(level="none")).raise_if_invalid()
            Limits().enforce(graph)
            results = Evaluator(graph, Limits(), {}).run([], {}, graph.main.outputs)
        except TosaLowerError:
            return None
        types = [tensor.info.dtype.numpy for tensor in network.outputs.values()]
        return [np.asarray(x).astype(dtype) for x, dtype in zip(results, types, strict=True)]


def _operand(network: Network, name: str, given: Tensor | TensorInfo) -> Tensor:
    if isinstance(given, TensorInfo):
        return network.input(name, given)
    data = given.data
    return network.input(name, given.info) if data is None else network.constant(data, given.info)
