"""Questions about one layer, with no network."""

from collections.abc import Sequence
from typing import NamedTuple

from tosa_lower.api.conversion import Plugins, convert
from tosa_lower.api.refusals import UnsupportedLayersError
from tosa_lower.arithmetic import Arithmetic, Match
from tosa_lower.armnn_graph import Descriptor, Network, Tensor, TensorInfo
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import InputError, InvalidNetworkError, LimitError, UnsupportedError
from tosa_lower.tosa_ir import Block, Target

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
    match: Match | Arithmetic = "micro",
    target: Target | str = "all",
    plugins: Plugins = (),
    allow_error: int = 0,
) -> Block:
    """One layer's basic block. `Graph({"main": block})` can be checked, saved and run.

    Its inputs are the layer's inputs that are not constant. uint8 is as at a graph's boundary.
    """
    network = Network()
    tensors = [_tensor(network, f"input{i}", given) for i, given in enumerate(inputs)]
    network.add(descriptor, *tensors, output=output, origin=type(descriptor).__name__)  # type: ignore[arg-type]
    for i, tensor in enumerate(network.layers[-1].outputs):
        network.output(f"output{i}", tensor)
    return convert(
        network, match=match, target=target, plugins=plugins, allow_error=allow_error
    ).graph.main


def _tensor(network: Network, name: str, given: LayerInput) -> Tensor:
    match given:
        case TensorInfo():
            return network.input(name, given)
        case (TensorInfo() as info, data):
            return network.constant(data, info)
    raise InputError(
        f"an input is a TensorInfo, or a pair (TensorInfo, array), not {type(given).__name__}"
    )


def supports(
    descriptor: Descriptor,
    *inputs: LayerInput,
    output: TensorInfo | Sequence[TensorInfo] | None = None,
    match: Match | Arithmetic = "micro",
    target: Target | str = "all",
    plugins: Plugins = (),
    allow_error: int = 0,
) -> Support:
    """Whether a layer converts for the target, and if not, why. It runs the mapping to see."""
    try:
        layer_block(
            descriptor,
            *inputs,
            output=output,
            match=match,
            target=target,
            plugins=plugins,
            allow_error=allow_error,
        )
    except UnsupportedLayersError as refused:
        return Support(False, "; ".join(refusal.reason for refusal in refused.refusals))
    except (UnsupportedError, InvalidNetworkError, LimitError) as problem:
        return Support(False, str(problem).removeprefix(f"{type(descriptor).__name__}: "))
    return Support(True)
