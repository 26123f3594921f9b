"""A model and a TOSA graph side by side: their boundaries, and the tensors to compare."""

from collections.abc import Iterable, Sequence

import numpy as np

from tosa_lower.api.describing import boundary_tensor
from tosa_lower.errors import TosaLowerError, printable
from tosa_lower.reference_runner.boundary import describe, fits
from tosa_lower.reference_runner.evaluator import ANY_LEVEL
from tosa_lower.tosa_ir import (
    BoundaryTensor,
    Graph,
    Limits,
    Op,
    Operator,
    Value,
    check,
    resolve_shapes,
)
from tosa_lower.tosa_ir.edit import BlockEditor
from tosa_lower.tosa_ir.types import Array
from tosa_lower.tosa_mappings.operand import TensorType
from tosa_lower.verifier.arrays import at_boundary
from tosa_lower.verifier.compare.locations import Locations
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.compare.tap_search import TapSearch
from tosa_lower.verifier.sources.base import Part, Source


class MismatchError(TosaLowerError):
    """A graph whose inputs and outputs are not those of the model."""


class Pairing:
    """A model and a graph, side by side. Raises MismatchError if their boundaries disagree."""

    def __init__(self, source: Source, graph: Graph, limits: Limits) -> None:
        if "main" not in graph.blocks:
            check(graph).raise_if_invalid()
        self.source = source
        self.states = _extra_states(source, graph)
        _check_boundary(source, "input", source.inputs, graph.main.inputs, len(self.states))
        shapes = [source.info(tensor).shape for tensor in source.inputs]
        #: Whether the file leaves a size open, so that it is compared at the model's shapes alone.
        self.has_open_shapes = any(size < 0 for x in graph.main.inputs for size in x.shape)
        self.graph = resolve_shapes(graph, shapes + [x.shape for x in self.states])
        check(self.graph, ANY_LEVEL).raise_if_invalid()
        limits.enforce(self.graph)
        main = self.graph.main
        _check_boundary(source, "output", source.outputs, main.outputs, len(self.states))
        _check_names("input", list(source.network.inputs), main.inputs)
        _check_names("output", list(source.network.outputs), main.outputs)
        self.inputs = self._boundary(source.inputs, main.inputs)
        self.outputs = self._boundary(source.outputs, main.outputs)
        self._description = graph.current_description()
        self.editor, self.locations = BlockEditor(main), Locations(source, main)
        search = TapSearch(source, self.editor, self.locations, self.inputs, self.outputs)
        #: By source tensor, the taps at which the graph can be taken apart.
        self.cuts = search.cuts
        #: Every tap to compare, in the order of the source's operators.
        self.taps = self._with_outputs(search)
        self._named = {value.name: value for op in main.operators for value in op.outputs}
        self._holders = {(tap.tensor, tap.value) for tap in (*self.taps, *self.outputs)}
        #: The cuts of the graph itself, of which a dump may have only some.
        self.all_cuts = list(self.cuts.values())

    def check_description(self) -> None:
        """Raise MismatchError if the file describes its boundary otherwise than the model does."""
        if self._description:
            _check_meanings(self.source, "input", self.inputs, self._description.inputs)
            _check_meanings(self.source, "output", self.outputs, self._description.outputs)

    @property
    def is_reduced(self) -> bool:
        return len(self.cuts) < len(self.all_cuts)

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

    def cuts_before(self, tap: Tap) -> dict[Value, Tap]:
        """The values at which a walk back from a tap ends."""
        cuts = {cut.value: cut for cut in self.cuts.values()}
        if self.is_result(tap):
            cuts.pop(tap.value, None)
        return cuts

    def cuts_read(self, tap: Tap) -> list[Tap]:
        """The cuts from which the graph computes a tap."""
        cuts = self.cuts_before(tap)
        operators = self.editor.upstream([tap.value], cuts)
        read = [tap.value, *(value for operator in operators for value in operator.inputs)]
        return [cuts[value] for value in dict.fromkeys(read) if value in cuts]

    def is_result(self, tap: Tap) -> bool:
        """Whether a tap's layer computes its value, as opposed to passing an operand on."""
        return self.is_cut(tap) or tap.is_shared

    def fused_with(self, tap: Tap) -> set[int]:
        """The source operators that share a location with a tap's operator or its value."""
        groups = self.locations.groups_with.get(self.source.producers.get(tap.tensor, -1), set())
        return set(self.locations.group(self.editor.producer(tap.value))).union(*groups)

    def unread_operators(self) -> list[Operator]:
        """Those that lead to no tap, output or variable, so that no comparison sees them."""
        main = self.graph.main
        wanted = [*(tap.value for tap in self.taps), *main.outputs, *self.graph.variables()]
        read = set(self.editor.upstream(wanted))
        return [op for op in main.operators if op.inputs and op.outputs and op not in read]

    def is_namesake(self, name: str, tap: Tap) -> bool:
        """Whether the graph uses a name for something other than a tap's tensor."""
        if (value := self._named.get(name)) is None:
            return False
        while (tap.tensor, value) not in self._holders:
            producer = self.editor.producer(value)
            if not producer or producer.op is not Op.RESHAPE:
                return True
            value = producer.inputs[0]
        return False

    def _boundary(self, tensors: Sequence[int], values: Sequence[Value]) -> list[Tap]:
        return [Tap(t, self.source.info(t), v) for t, v in zip(tensors, values, strict=False)]

    def _with_outputs(self, search: TapSearch) -> list[Tap]:
        """The inner taps, and one for each output that is more than a reshape of one of them."""
        source, taps = self.source, list(search.found)
        tapped = {tap.tensor for tap in (*self.inputs, *taps)}
        plain = {
            (tap.tensor, tap.value)
            for tap in (*self.inputs, *taps)
            if not (tap.is_transposed or tap.is_shifted)
        }
        for output in self.outputs:
            if (output.tensor, search.root(output.value)) not in plain:
                taps.append(output)
            is_free = all(cut.value is not output.value for cut in self.cuts.values())
            if output.tensor not in tapped and is_free and not source.is_folded(output.tensor):
                self.cuts.setdefault(output.tensor, output)
        return sorted(taps, key=lambda tap: source.producers.get(tap.tensor, -1))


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


def _check_names(role: str, names: Sequence[str], values: Sequence[Value]) -> None:
    """Callers go by position or by name, so the two must agree. A new name misleads nobody."""
    for position, (name, value) in enumerate(zip(names, values, strict=False)):
        if value.name != name and value.name in names:
            raise MismatchError(
                printable(
                    f"the graph's {role} {position} is named \"{value.name}\", but the model's is"
                    f' "{name}": its {role}s are swapped or misnamed; convert the model again'
                )
            )


def _check_meanings(
    source: Source, role: str, taps: Sequence[Tap], described: Sequence[BoundaryTensor]
) -> None:
    """`run` goes by the scales and the signature's names that the file describes."""
    for tap, found in zip(taps, described, strict=False):
        right = boundary_tensor(found.name, tap.info, source.network.signature_names)
        for field in ("source_type", "scale", "zero_point", "axis", "signature_name"):
            if (ours := getattr(found, field)) != (theirs := getattr(right, field)):
                raise MismatchError(
                    printable(
                        f'the graph describes its {role} "{found.name}" with the'
                        f" {field.replace('_', ' ')} {ours}, but the model's is {theirs}:"
                        " it belongs to another model"
                    )
                )
