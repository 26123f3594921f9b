"""Dividing a large network into runs of layers, so that few tensors are held at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tosa_lower.tosa_ir import Graph, Limits
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.sources.base import Part

#: A window's tensors take at most this much, unless one layer's are larger.
WINDOW_BYTES = 16 << 20
# Of each tapped tensor: three between the oracle and us, and our results in the network and alone.
_COPIES_HELD = 5


class Window(NamedTuple):
    """Consecutive taps, and what computes them from earlier ones on each side."""

    taps: list[Tap]
    #: The cuts that `graph` takes, in order.
    inputs: list[Tap]
    graph: Graph
    part: Part
    #: The tensors that are still needed after it.
    kept: frozenset[int] = frozenset()


def whole_network(pairing: Pairing) -> Window:
    source = pairing.source
    part = source.part([tap.tensor for tap in pairing.taps], source.inputs)
    kept = frozenset((*source.inputs, *source.outputs))
    return Window(pairing.taps, pairing.inputs, pairing.graph, part, kept)


def windows_of(pairing: Pairing, limits: Limits) -> list[Window]:
    """A network with state is one window: any layer may read what a later one wrote."""
    is_stateful = pairing.source.whole.is_stateful or pairing.states or pairing.graph.variables()
    is_whole = is_stateful or _bytes(pairing.taps) <= WINDOW_BYTES
    windows = [whole_network(pairing)] if is_whole else _divided(pairing)
    held = _COPIES_HELD * max(_bytes(window.taps) for window in windows)
    limits.require("memory_bytes", held, "the bytes of the tensors to compare")
    return windows


def _bytes(taps: Sequence[Tap]) -> int:
    return sum(tap.value.nbytes for tap in taps)


def _divided(pairing: Pairing) -> list[Window]:
    source, windows = pairing.source, []
    earlier = {tap.value: tap for tap in pairing.inputs}
    given = set(source.inputs)
    for taps in _groups(pairing):
        values = [tap.value for tap in taps]
        operators = pairing.editor.upstream(values, earlier)
        read = {value for operator in operators for value in operator.inputs}.union(values)
        inputs = [tap for value, tap in earlier.items() if value in read]
        block = replace(
            pairing.graph.main,
            inputs=[tap.value for tap in inputs],
            outputs=values,
            operators=operators,
        )
        part = source.part([tap.tensor for tap in taps], given)
        windows.append(Window(taps, inputs, Graph({**pairing.graph.blocks, "main": block}), part))
        earlier |= {tap.value: tap for tap in taps if pairing.is_cut(tap)}
        given |= {tap.tensor for tap in taps if not source.is_constant(tap.tensor)}
    needed = {*source.inputs, *source.outputs}
    for position, window in reversed(list(enumerate(windows))):
        windows[position] = window._replace(kept=frozenset(needed))
        needed.update(window.part.inputs, (tap.tensor for tap in window.inputs))
        needed.update(tensor for tap in window.taps for tensor in pairing.part(tap).inputs)
    return windows


def _groups(pairing: Pairing) -> Iterator[list[Tap]]:
    """A group never ends inside an operator, or before a tap that one of its layers reads."""
    producers = pairing.source.producers
    group: list[Tap] = []
    size, reach = 0, -1
    for tap in pairing.taps:
        operator = producers.get(tap.tensor, -1)
        if group and operator > reach and size + tap.value.nbytes > WINDOW_BYTES:
            yield group
            group, size = [], 0
        group.append(tap)
        size += tap.value.nbytes
        read = [producers.get(cut.tensor, -1) for cut in pairing.cuts_read(tap)]
        reach = max(reach, operator, *read)
    yield group
