"""Layers that run other networks."""

from collections.abc import Iterable, Sequence

from tosa_lower.armnn_graph.descriptor import MultiOutputDescriptor, parameters, require
from tosa_lower.armnn_graph.network import Network, Tensor
from tosa_lower.armnn_graph.tensor_info import DataType, TensorInfo


def _check_fit(role: str, tensors: Iterable[Tensor], expected: Sequence[TensorInfo]) -> None:
    found = [tensor.info for tensor in tensors]
    require(
        [(x.shape, x.dtype.numpy) for x in found] == [(x.shape, x.dtype.numpy) for x in expected],
        f"{role} are {', '.join(map(str, found))}, not {', '.join(map(str, expected))}",
    )


def _check_condition(infos: Sequence[TensorInfo]) -> None:
    require(
        [(info.dtype, info.size) for info in infos] == [(DataType.BOOLEAN, 1)],
        "the condition must be one BOOLEAN element",
    )


@parameters
class If(MultiOutputDescriptor):
    """Runs `then` or `otherwise`, as the first input says, on the other inputs."""

    then: Network
    otherwise: Network

    def infer(self, condition: TensorInfo, *inputs: TensorInfo) -> list[TensorInfo]:
        _check_condition([condition])
        for branch in (self.then, self.otherwise):
            _check_fit("a branch's inputs", branch.inputs.values(), inputs)
        outputs = [tensor.info for tensor in self.then.outputs.values()]
        _check_fit("the second branch's outputs", self.otherwise.outputs.values(), outputs)
        return outputs


@parameters
class While(MultiOutputDescriptor):
    """Replaces the inputs by the outputs of `body` for as long as `condition` holds of them."""

    condition: Network
    body: Network

    def infer(self, *inputs: TensorInfo) -> Sequence[TensorInfo]:
        _check_condition([tensor.info for tensor in self.condition.outputs.values()])
        _check_fit("the condition's inputs", self.condition.inputs.values(), inputs)
        _check_fit("the body's inputs", self.body.inputs.values(), inputs)
        _check_fit("the body's outputs", self.body.outputs.values(), inputs)
        return inputs
