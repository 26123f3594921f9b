"""Refusing scales that a layer would ignore, which would silently change real values.

Importers skip these checks, because their source's kernels decide which scales count.
"""

from collections.abc import Sequence

from tosa_lower.armnn_graph.descriptor import Descriptor, Trait, require
from tosa_lower.armnn_graph.tensor_info import TensorInfo


def check_scales(
    descriptor: Descriptor, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]
) -> None:
    if not inputs:
        return
    traits = descriptor.traits
    only_moves = Trait.MOVES_DATA in traits or Trait.KEEPS_SCALE in traits
    if only_moves and Trait.CARRIES_AXIS not in traits:
        require(
            all(x.axis is None for x in (*inputs, *outputs)),
            "per-axis scales can pass only through Reshape, Transpose and Permute",
        )
    if Trait.RECONCILES_SCALES in traits:
        data = [x for i, x in enumerate(inputs) if i not in descriptor.index_inputs]
        _check_reconciled([x for x in (*data, *outputs) if x.dtype.is_integer])
    elif Trait.KEEPS_SCALE in traits:
        require(
            all(_meaning(y) == _meaning(inputs[0]) for y in outputs),
            "the output must have the input's scale and offset; add a Quantize to change them",
        )
    elif Trait.TAKES_SCALES in traits and inputs[0].dtype.is_integer:
        _check_computed(inputs, outputs[0])


def _meaning(x: TensorInfo) -> tuple[object, object]:
    return x.scale, x.offset


def _is_rescaled(x: TensorInfo) -> bool:
    return x.is_quantized and x.dtype.is_narrow


def _check_reconciled(tensors: Sequence[TensorInfo]) -> None:
    require(
        all(map(_is_rescaled, tensors)) or len(set(map(_meaning, tensors))) == 1,
        "scales may differ only among 8- and 16-bit tensors that all have one",
    )


def _check_computed(inputs: Sequence[TensorInfo], y: TensorInfo) -> None:
    x = inputs[0]
    if _is_rescaled(x):
        require(y.dtype.is_narrow, f"the output must have 8 or 16 bits, but is {y}")
        return
    require(
        not any(given.is_quantized for given in inputs),
        f"arithmetic on {x.dtype} takes no scale; add a Quantize or Dequantize before it",
    )
    require(not y.is_quantized, "the input has no scale, so the output cannot have one")
    same_type = y.dtype.numpy == x.dtype.numpy or not x.dtype.is_narrow
    require(same_type, f"plain {x.dtype} cannot give {y.dtype}; add a Cast")
