"""Questions about one layer, with no network."""

from collections.abc import Sequence
from typing import NamedTuple

from tosa_lower.api.conversion import Plugins, convert
from tosa_lower.api.refusals import UnsupportedLayersError
from tosa_lower.armnn_graph import Descriptor, Network, TensorInfo
from tosa_lower.armnn_graph.network import output_infos
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import InvalidNetworkError, LimitError, UnsupportedError
from tosa_lower.tosa_ir import Block, Target
from tosa_lower.tosa_mappings.context import Match

#: A TensorInfo, or a constant: a TensorInfo with its elements.
LayerInput = TensorInfo | tuple[TensorInfo, Array]


class Support(NamedTuple):
    """The answer of `supports`. It is true or false as `supported` is."""

    supported: bool
    reason: str = ""

    def __bool__(self) -> bool:
        return self.supported


def layer_block(
    descriptor: Descriptor,
    *inputs: LayerInput,
    output: TensorInfo | Sequence[TensorInfo] | None = None,
    match: Match = "micro",
    target: Target | str = "all",
    plugins: Plugins = (),
) -> Block:
    """One layer's basic block. `Graph({"main": block})` can be checked, saved and run.

    Its inputs are the layer's inputs that are not constant. uint8 is as at a graph's boundary.
    """
    network = Network()
    tensors = [
        network.input(f"input{i}", given)
        if isinstance(given, TensorInfo)
        else network.constant(given[1], given[0])
        for i, given in enumerate(inputs)
    ]
    infos = output_infos(descriptor, [tensor.info for tensor in tensors], output)
    layer = network.append(descriptor, tensors, infos, type(descriptor).__name__)
    for i, tensor in enumerate(layer.outputs):
        network.output(f"output{i}", tensor)
    return convert(network, match=match, target=target, plugins=plugins).graph.main


def supports(
    descriptor: Descriptor,
    *inputs: LayerInput,
    output: TensorInfo | Sequence[TensorInfo] | None = None,
    match: Match = "micro",
    target: Target | str = "all",
    plugins: Plugins = (),
) -> Support:
    """Whether a layer converts for the target, and if not, why. It runs the mapping to see."""
    try:
        layer_block(descriptor, *inputs, output=output, match=match, target=target, plugins=plugins)
    except UnsupportedLayersError as refused:
        return Support(False, "; ".join(refusal.reason for refusal in refused.refusals))
    except (UnsupportedError, InvalidNetworkError, LimitError) as problem:
        return Support(False, str(problem))
    return Support(True)
