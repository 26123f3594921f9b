"""A network's inputs and outputs: the shapes that a user gives, and the tensors to cut at.

A `Key` is whatever a format refers to its tensors by, such as an index or a name.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from tosa_lower.armnn_graph import Network, Tensor, TensorInfo
from tosa_lower.errors import InputError, printable
from tosa_lower.importers.budget import check_size

Key = TypeVar("Key", bound=Hashable)


def listed(names: Iterable[str]) -> str:
    return ", ".join(f'"{printable(name)}"' for name in names) or "none"


def find_tensors(names: Sequence[str], known: Mapping[str, Key]) -> list[Key]:
    """The tensors of these names. An entry that is no name may be a list with commas."""
    found = []
    for entry in [names] if isinstance(names, str) else names:
        for name in [entry] if entry in known else entry.split(","):
            if name not in known:
                from difflib import get_close_matches

                near = get_close_matches(name, known)
                advice = f"; did you mean {listed(near)}?" if near else ""
                raise InputError(f"there is no tensor {listed([name])}{advice}")
            found.append(known[name])
    return found


def given_shapes(
    shapes: Mapping[str, Sequence[int]],
    inputs: Mapping[Key, str],
    known: Mapping[str, Key],
    cuts: Collection[Key] = (),
) -> dict[Key, Sequence[int]]:
    """The user's `shapes`, by input. The name "" means the only cut, or else the only input."""
    sole = cuts if len(cuts) == 1 else inputs
    found = {}
    for name, shape in shapes.items():
        key = next(iter(sole)) if not name and len(sole) == 1 else known.get(name)
        if key is None or key not in inputs:
            raise InputError(
                f"a shape is given for {listed([name])}, but the inputs are"
                f" {listed(inputs.values())}"
            )
        found[key] = shape
    return found


def add_input(network: Network, name: str, info: TensorInfo, shape: Sequence[int] | None) -> Tensor:
    """Declare an input, with the user's `shape` if there is one."""
    if shape is not None:
        if min(shape, default=1) < 1 or 0 < info.rank != len(shape):
            raise InputError(
                f"input {listed([name])} needs {info.rank} positive dimensions, not {list(shape)}"
            )
        info = info.with_shape(tuple(shape))
    check_size(info)
    return network.input(name, info)


def add_output(network: Network, name: str, tensor: Tensor) -> str:
    """Declare an output, and give its name: as near to `name` as is free."""
    while name in network.inputs or name in network.outputs or name in network.states:
        name += ":output"
    network.output(name, tensor)
    return name


def drop_unused_inputs(network: Network, cuts: Iterable[Tensor]) -> None:
    """Of a cut network's inputs, keep the `cuts` and those that its outputs still need."""
    needed = network.needed().union(cuts)
    network.inputs = {name: tensor for name, tensor in network.inputs.items() if tensor in needed}
