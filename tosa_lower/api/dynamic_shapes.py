"""Advice for a model that fails because a dynamic dimension took its default size."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from tosa_lower.armnn_graph import Network, layers
from tosa_lower.errors import InvalidNetworkError, TosaLowerError, printable
from tosa_lower.importers.formats import DynamicInput

Shapes = dict[str, tuple[int, ...]]

_USUAL_SIZES = (224, 256, 32, 8)  # the first that the model takes is suggested


def advise(
    error: TosaLowerError,
    network: Network | None,
    inputs: Sequence[DynamicInput],
    imported_with: Callable[[Shapes], Network],
) -> None:
    """Add to `error` if other shapes may help. Its attribute `shapes` then has some to try.

    `network` is the model at its default shapes, if it could be imported.
    """
    if not inputs:
        return
    is_impossible = isinstance(error, InvalidNetworkError)
    faults = 0 if network is None else _faults(network)
    guesses = list(_guesses(inputs)) if is_impossible or faults else []
    shapes = guesses[0] if is_impossible else None
    for guess in guesses:
        with suppress(TosaLowerError):
            if _faults(imported_with(guess)) < max(faults, 1):
                shapes = guess
                break
    if shapes is not None:
        error.args = ("\n".join([str(error), *(_advice(x, shapes[x.name]) for x in inputs)]),)
        vars(error)["shapes"] = shapes


def _faults(network: Network) -> int:
    """The number of operators that could not be imported, or whose results are empty."""
    return sum(
        isinstance(tensor.producer.descriptor, layers.StandIn) or not tensor.info.size
        for tensor in network.needed()
        if tensor.producer
    )


def _guesses(inputs: Sequence[DynamicInput]) -> Iterator[Shapes]:
    """The first axis is usually the batch, which is seldom at fault, so it is changed last."""
    for first_changed in sorted({min(axis, 1) for x in inputs for axis in x.axes}, reverse=True):
        for size in _USUAL_SIZES:
            yield {
                x.name: tuple(
                    size if axis in x.axes and axis >= first_changed else default
                    for axis, default in enumerate(x.default)
                )
                for x in inputs
            }


def _advice(x: DynamicInput, shape: Sequence[int]) -> str:
    name = printable(x.name)
    example = shlex.quote(f"{name}={','.join(map(str, shape))}")
    axes = f"{'axis' if len(x.axes) == 1 else 'axes'} {', '.join(map(str, x.axes))}"
    return (
        f'input "{name}" is dynamic in {axes}, and took the default shape {list(x.default)};'
        f" give the real one with --shape, as in --shape {example}"
    )
