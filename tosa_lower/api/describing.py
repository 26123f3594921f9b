"""Describing a converted graph's boundary, and the options that made it."""

from collections.abc import Mapping
from typing import Any

from tosa_lower.arithmetic import PRESETS
from tosa_lower.armnn_graph import Network, TensorInfo
from tosa_lower.errors import InputError
from tosa_lower.tosa_ir import Block, Target
from tosa_lower.tosa_ir.description import BoundaryTensor, Description
from tosa_lower.tosa_ir.spelling import split_off_file
from tosa_lower.tosa_mappings.driver import NEXT_SUFFIX, Lowering


def recorded_options(lowering: Lowering, **others: Any) -> dict[str, Any]:
    """`convert`'s arguments as JSON. An Arithmetic or Target that has no spelling is left out."""
    options: dict[str, Any] = {}
    if lowering.arithmetic in PRESETS.values():
        options["match"] = lowering.arithmetic.name
    if is_spelled_by_name(lowering.target) and not lowering.has_host:
        options["target"] = lowering.target.name
    return {**options, "optimize": bool(lowering.optimize), **others}


def is_spelled_by_name(target: Target) -> bool:
    """Whether its name alone gives the same target on any machine, which a file's does not."""
    try:
        return not split_off_file(target.name)[0] and Target.parse(target.name) == target
    except InputError:
        return False


def description_of(
    network: Network, main: Block, signature_names: Mapping[str, str], options: Mapping[str, Any]
) -> Description:
    """`network` is the one that was lowered to `main`, after every transform."""
    infos = {name: state.current.info for name, state in network.states.items()}
    infos |= {name + NEXT_SUFFIX: info for name, info in infos.items()}
    infos |= {name: tensor.info for name, tensor in (network.inputs | network.outputs).items()}
    inputs, outputs = (
        tuple(boundary_tensor(value.name, infos[value.name], signature_names) for value in values)
        for values in (main.inputs, main.outputs)
    )
    return Description(inputs, outputs, options)


def boundary_tensor(
    name: str, info: TensorInfo, signature_names: Mapping[str, str]
) -> BoundaryTensor:
    source_type, alias = info.dtype.numpy.name, signature_names.get(name)
    return BoundaryTensor(name, source_type, info.shape, info.scale, info.offset, info.axis, alias)
