"""What a transform is, and what it may ask about the conversion."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Protocol

from tosa_lower.arithmetic import Arithmetic
from tosa_lower.armnn_graph import Descriptor, Layer, Network, Tensor, TensorInfo
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.tosa_ir import Target


class Settings(Protocol):
    target: Target
    arithmetic: Arithmetic

    def is_standard(self, descriptor: Descriptor) -> bool:
        """Whether a layer has its built-in mapping. One that a plug-in maps may mean anything."""

    def accepts(
        self, descriptor: Descriptor, inputs: Sequence[Tensor | TensorInfo], output: TensorInfo
    ) -> bool:
        """Whether the target takes such a layer."""

    def evaluate(self, network: Network) -> list[Array] | None:
        """The outputs of a network without inputs, exactly as its plain lowering gives them.

        None if it cannot be lowered, or if a result is unpredictable.
        """


Transform = Callable[[NetworkEditor, Settings], None]
Rewrite = Callable[[NetworkEditor, Layer, Settings], None]


def pattern(*kinds: type[Descriptor], backward: bool = False) -> Callable[[Rewrite], Transform]:
    """Make a transform of a function that rewrites one pattern, given one layer of it.

    It is called for each layer of these `kinds`, first to last or `backward`, unless a plug-in
    maps that layer.
    """

    def decorate(rewrite: Rewrite) -> Transform:
        @wraps(rewrite)
        def sweep(editor: NetworkEditor, settings: Settings) -> None:
            found = [x for x in editor.nodes() if x.inputs and isinstance(x.descriptor, kinds)]
            for layer in reversed(found) if backward else found:
                is_still_there = layer in editor and isinstance(layer.descriptor, kinds)
                if is_still_there and settings.is_standard(layer.descriptor):
                    rewrite(editor, layer, settings)

        return sweep

    return decorate


def made_by(tensor: Tensor, kind: type[Descriptor], settings: Settings) -> Layer | None:
    """The producer of `tensor`, if it is a layer of this kind with its built-in mapping."""
    layer = tensor.producer
    is_kind = layer is not None and isinstance(layer.descriptor, kind)
    return layer if layer and is_kind and settings.is_standard(layer.descriptor) else None
