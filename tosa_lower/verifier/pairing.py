"""Finding the tensor of a TOSA graph that holds each tensor of the source."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.errors import TosaLowerError, printable
from tosa_lower.reference_runner.boundary import describe, fits
from tosa_lower.reference_runner.evaluator import ANY_LEVEL
from tosa_lower.tosa_ir import Graph, Limits, Op, Operator, Value, check, resolve_shapes
from tosa_lower.tosa_ir.types import Array
from tosa_lower.tosa_mappings.boundary import SIGNED_SUFFIX
from tosa_lower.tosa_mappings.operand import TensorType
from tosa_lower.verifier.source import Part, Source

LOCATION = re.compile(r"operator (\d{1,9}) ")
_COPIES_HELD = 5  # the oracle's three, and ours in the network and alone
_ONLY_RESHAPE = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
_MAY_MOVE_NOTHING = (
    *_ONLY_RESHAPE,
    *("PACK", "UNPACK", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "TILE", "BROADCAST_TO"),
    *("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
)


class MismatchError(TosaLowerError):
    """A graph whose inputs and outputs are not those of the model."""


@dataclass(frozen=True, eq=False)
class Tap:
    """A TOSA value with the elements of a source tensor, though perhaps in another shape."""

    tensor: int
    info: TensorInfo
    value: Value
    #: Inside a graph, uint8 codes are held 128 lower. At its boundary they keep their bytes.
    is_lowered: bool = False

    def to_source(self, array: Array) -> Array:
        array = from_boundary(np.asarray(array).reshape(self.info.shape), self.info.dtype.numpy)
        return np.asarray(array ^ 128) if self.is_lowered else array

    def to_graph(self, array: Array) -> Array:
        codes = np.asarray(array ^ 128) if self.is_lowered else array
        return at_boundary(codes).reshape(self.value.shape)


def at_boundary(array: Array) -> Array:
    """A source array as a graph takes it: uint8 as the same bytes, and int64 as int32."""
    if array.dtype == np.int64:
        return array.astype(np.int32)
    return array.view(np.int8) if array.dtype == np.uint8 else array


def from_boundary(array: Array, dtype: np.dtype[Any]) -> Array:
    return array.view(dtype) if dtype == np.uint8 else array.astype(dtype, copy=False)


class Pairing:
    """A model and a graph, side by side. Raises MismatchError if their boundaries disagree."""

    def __init__(self, source: Source, graph: Graph, limits: Limits) -> None:
        if "main" not in graph.blocks:
            check(graph).raise_if_invalid()
        self.source = source
        self.states = _extra_states(source, graph)
        _check_boundary(source, "input", source.inputs, graph.main.inputs, len(self.states))
        shapes = [source.info(tensor).shape for tensor in source.inputs]
        self.graph = resolve_shapes(graph, shapes + [x.shape for x in self.states])
        check(self.graph, ANY_LEVEL).raise_if_invalid()
        limits.enforce(self.graph)
        main = self.graph.main
        _check_boundary(source, "output", source.outputs, main.outputs, len(self.states))
        self.inputs = self._boundary(source.inputs, main.inputs)
        self.outputs = self._boundary(source.outputs, main.outputs)
        self.makers = {value: op for op in main.operators for value in op.outputs}
        self._named = {value.name: value for value in self.makers}
        self.foreign_location = ""  # one that names an operator which the model does not have
        self._owners = dict(self._find_owners(main.operators))
        self._working = {owner for op, owner in self._owners.items() if op.inputs}
        self.has_locations = bool(self._owners)
        #: By source tensor, the taps at which the graph can be taken apart.
        self.cuts = {tap.tensor: tap for tap in self.inputs}
        #: Every tap to compare, in the order of the source's operators.
        self.taps = self._find_taps()
        held = _COPIES_HELD * sum(tap.value.nbytes for tap in self.taps)
        limits.require("memory_bytes", held, "the bytes of the tensors to compare")

    def keep_only(self, tensors: Iterable[int]) -> None:
        """Compare only these tensors, with one tap for each."""
        kept = set(tensors) - set(self.source.inputs)
        self.taps = list({t.tensor: t for t in reversed(self.taps) if t.tensor in kept}.values())
        self.taps.reverse()
        self.cuts = {t: tap for t, tap in self.cuts.items() if t in kept or tap in self.inputs}

    def is_cut(self, tap: Tap) -> bool:
        return self.cuts.get(tap.tensor) is tap

    def part(self, tap: Tap) -> Part:
        """The source operators that lead to a tap from the cuts before it."""
        return self.source.part([tap.tensor], self.cuts)

    def is_namesake(self, name: str, tap: Tap) -> bool:
        """Whether the graph uses a name for something other than a tap's tensor."""
        value = self._named.get(name)
        is_output = any(out.value is value and out.tensor == tap.tensor for out in self.outputs)
        if value is None or is_output:
            return False
        while value is not tap.value and (maker := self.makers.get(value)):
            if maker.op is not Op.RESHAPE:
                break
            value = maker.inputs[0]
        return value is not tap.value

    def owner(self, operator: Operator) -> int | None:
        """The source operator that a TOSA operator came from."""
        return self._owners.get(operator)

    def _boundary(self, tensors: Sequence[int], values: Sequence[Value]) -> list[Tap]:
        return [Tap(t, self.source.info(t), v) for t, v in zip(tensors, values, strict=False)]

    def _find_owners(self, operators: Sequence[Operator]) -> Iterator[tuple[Operator, int]]:
        origins = {index: self.source.origin(index) for index in range(len(self.source.operators))}
        for operator in operators:
            if found := LOCATION.match(operator.location):
                origin = origins.get(int(found[1]))
                if origin and f"{operator.location},".startswith(f"{origin},"):
                    yield operator, int(found[1])
                else:
                    self.foreign_location = self.foreign_location or operator.location

    def _find_taps(self) -> list[Tap]:
        source, taps = self.source, {tap.tensor: tap for tap in self.inputs}
        exits = self._exits()
        for index in source.whole.operators if not self.foreign_location else ():
            for tap in self._taps_of(index, exits.get(index, [])):
                taps[tap.tensor] = self.cuts[tap.tensor] = tap
            if alias := self._alias(index, taps):
                taps[alias.tensor] = alias
        found = [tap for tap in taps.values() if tap not in self.inputs]
        for output in self.outputs:
            inner = taps.get(output.tensor)
            if inner is None or self._root(output.value) is not inner.value:
                found.append(output)
            is_free = all(cut.value is not output.value for cut in self.cuts.values())
            if inner is None and is_free and not source.is_folded(output.tensor):
                self.cuts.setdefault(output.tensor, output)
        return sorted(found, key=lambda tap: source.producers.get(tap.tensor, -1))

    def _taps_of(self, index: int, exits: list[Value]) -> Iterator[Tap]:
        """By name. A reshape that was merged away took the name along, but left its input."""
        source, nameless = self.source, []
        for tensor in source.operators[index].outputs:
            if not source.is_plain(tensor) or source.is_folded(tensor) or tensor in source.inputs:
                continue
            info = source.info(tensor)
            is_lowered = TensorType(info).is_unsigned
            value = self._named.get(source.tensors[tensor].name + SIGNED_SUFFIX * is_lowered)
            if value and self._holds(value, info, index):
                exits = [other for other in exits if other is not self._root(value)]
                yield Tap(tensor, info, self._root(value), is_lowered)
            elif source.is_needed(tensor):
                nameless.append((tensor, info, is_lowered))
        for (tensor, info, is_lowered), value in zip(nameless, exits, strict=False):
            if len(nameless) == len(exits) and self._holds(value, info, index):
                yield Tap(tensor, info, value, is_lowered)

    def _alias(self, index: int, taps: dict[int, Tap]) -> Tap | None:
        """An operator that moves no element leaves nothing in a graph but its operand."""
        source, op = self.source, self.source.operators[index]
        if op.type not in _MAY_MOVE_NOTHING or len(op.outputs) != 1 or op.outputs[0] in taps:
            return None
        shared, tensor = taps.get(op.inputs[0]), op.outputs[0]
        if not shared or source.is_folded(tensor) or not source.is_plain(tensor):
            return None
        before, after = ([n for n in i.shape if n != 1] for i in (shared.info, source.info(tensor)))
        is_idle = self.has_locations and index not in self._working and before == after
        is_idle &= op.type != "TRANSPOSE" or len(set(after)) == len(after)
        if source.is_needed(tensor) and (is_idle or op.type in _ONLY_RESHAPE):
            return Tap(tensor, source.info(tensor), shared.value, shared.is_lowered)
        return None

    def _holds(self, value: Value, info: TensorInfo, operator: int) -> bool:
        if value.dtype is not TensorType(info).dtype or value.data is not None or value.variable:
            return False
        if not self.has_locations:
            return value.shape == info.shape
        maker, is_read = self.makers[value], self.source.operators[operator].type == "READ_VARIABLE"
        is_own = self.owner(maker) == operator or (is_read and maker.location.startswith("state "))
        return value.size == info.size and is_own

    def _exits(self) -> dict[int, list[Value]]:
        """For each source operator, the values that it computes for others."""
        used = set(self.graph.main.outputs[: len(self.outputs)])
        for op in self.graph.main.operators:
            if not op.location.startswith("state "):
                made = [value for value in op.inputs if value in self.makers]
                used.update(v for v in made if self.owner(self.makers[v]) != self.owner(op))
        roots = {self._root(value) for value in used if value.data is None}
        exits: dict[int, list[Value]] = {}
        for value, maker in self.makers.items():
            if value in roots and (owner := self.owner(maker)) is not None:
                exits.setdefault(owner, []).append(value)
        return exits

    def _root(self, value: Value) -> Value:
        """What a layer computed before it reshaped it. Later layers may read either."""
        while (maker := self.makers.get(value)) and maker.op is Op.RESHAPE:
            earlier = self.makers.get(maker.inputs[0])
            if not earlier or self.owner(maker) is None or self.owner(earlier) != self.owner(maker):
                break
            if not earlier.inputs:  # a constant, which other layers may share
                break
            value = maker.inputs[0]
        return value


def _extra_states(source: Source, graph: Graph) -> list[Array]:
    """The first values of the states that the graph takes as its last inputs."""
    extra, states = graph.main.inputs[len(source.inputs) :], source.network.states
    if not all(value.name in states for value in extra):
        return []
    initial = [at_boundary(np.asarray(states[value.name].initial, order="C")) for value in extra]
    agree = all(
        v.shape == x.shape and v.dtype.numpy == x.dtype for v, x in zip(extra, initial, strict=True)
    )
    return initial if agree else []


def _check_boundary(
    source: Source, role: str, tensors: Sequence[int], values: Sequence[Value], extra: int
) -> None:
    infos = [source.info(tensor) for tensor in tensors]
    if len(values) == len(infos) + extra and all(
        value.dtype is TensorType(info).dtype and fits(value, info.shape)
        for value, info in zip(values, infos, strict=False)
    ):
        return
    names = [source.tensors[tensor].name for tensor in tensors]
    ours = ", ".join(
        f'"{printable(name)}" {info.dtype.numpy}{list(info.shape)}'
        for name, info in zip(names, infos, strict=True)
    )
    flag = "--signature"
    if [value.name for value in values[: len(names)]] == names:
        flag = "--shape"
    elif values and values[0].name in source.index_of:
        flag = f"--{role}s"
    advice = f"it belongs to another model, or was converted with {flag}, which verify needs too"
    raise MismatchError(
        f"the graph's {role}s are {', '.join(map(describe, values)) or 'none'},"
        f" but the model's are {ours or 'none'}: {advice}"
    )
