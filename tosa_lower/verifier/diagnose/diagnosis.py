"""Why a layer differs. Each explanation is tried on the layer's own operands before it is given."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from tosa_lower.api.conversion import convert
from tosa_lower.arithmetic import Match
from tosa_lower.errors import TosaLowerError
from tosa_lower.tosa_ir import Graph, Op, Operator, RoundingMode
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.arrays import at_boundary, from_boundary, gaps
from tosa_lower.verifier.compare.layer_graph import LayerGraph, run_stream
from tosa_lower.verifier.compare.locations import has_role
from tosa_lower.verifier.compare.probe import Reading
from tosa_lower.verifier.compare.tally import Fault
from tosa_lower.verifier.compare.tie_rule import TieRule
from tosa_lower.verifier.compare.trial import Bench
from tosa_lower.verifier.diagnose.element_trace import trace_element, worst_element
from tosa_lower.verifier.diagnose.known import float_drift, match_difference, oracle_difference
from tosa_lower.verifier.inputs.dumps import Dump
from tosa_lower.verifier.report.listing import Listing
from tosa_lower.verifier.results import Divergence, Element, Known
from tosa_lower.verifier.sources.panel import Panel
from tosa_lower.verifier.sources.reference import Reference

_OTHER_ROUNDING = {
    RoundingMode.DOUBLE_ROUND: RoundingMode.SINGLE_ROUND,
    RoundingMode.SINGLE_ROUND: RoundingMode.DOUBLE_ROUND,
}


class Diagnosis:
    """`dump` is the folder that the wrong result came from, if our evaluator did not make it."""

    def __init__(self, bench: Bench, fault: Fault, dump: Dump | None = None) -> None:
        pairing, panel, judge, settings = bench
        oracle = panel.judges.get(pairing.source.producers.get(fault.tap.tensor, -1), panel.leader)
        self._pairing, self._source, self._fault = pairing, pairing.source, fault
        self._oracle, self._judge, self._settings, self._dump = oracle, judge, settings, dump
        self._part, self._layer = pairing.part(fault.tap), LayerGraph(pairing, fault.tap)
        self._tie_rule = TieRule(panel)

    def divergence(self, listing: Listing) -> Divergence:
        fault, source = self._fault, self._source
        index = source.producers.get(fault.tap.tensor)
        known = float_drift() if fault.is_drift else self._known()
        findings = [fault.finding] if fault.finding else []
        if self._dump or not known:
            findings += self._findings(known is None)
        return Divergence(
            operator=index,
            type="output" if index is None else source.operators[index].type,
            name=source.tensors[fault.tap.tensor].name,
            sample=fault.sample,
            step=fault.step,
            difference=fault.difference,
            covers=self._part.operators,
            tosa=listing.lines(self._layer.operators),
            element=self._element(),
            known=known,
            findings=findings,
        )

    @cached_property
    def _reading(self) -> Reading:
        return self._layer.run(self._fault.steps, self._settings)

    def _element(self) -> Element:
        element = worst_element(self._fault)
        expected, index = self._fault.expected, tuple(element.index)
        if not self._fault.undefined:
            inputs = zip(self._layer.graph.main.inputs, self._layer.inputs, strict=False)
            unsigned = {value for value, tap in inputs if tap.info.dtype.numpy == np.uint8}
            trace_element(element, self._layer.graph, self._reading.values, unsigned)
        if self._source.is_elementwise(self._part):  # the trace loses its inputs at a table
            for tensor in self._part.inputs:
                operand = np.broadcast_to(self._fault.steps[-1][tensor], expected.shape)
                element.inputs.setdefault(
                    self._source.tensors[tensor].name, [operand[index].item()]
                )
        return element

    def _same(self, result: Array, wanted: Array) -> bool:
        tensor = self._fault.tap.tensor
        result = from_boundary(result, wanted.dtype)
        result, allowed = result.reshape(wanted.shape), self._fault.allowed
        if wanted is self._fault.expected:
            wanted = self._tie_rule.settled(tensor, self._fault.steps[-1], wanted, result)
        right = {**self._fault.steps[-1], tensor: wanted}
        return not self._judge.compare(tensor, result, right, allowed).differing

    @cached_property
    def _fresh(self) -> dict[Match, tuple[Graph, Array]]:
        """The layer as each mode converts it today, and its result."""
        source, found = self._source, {}
        options = {
            key: source.options[key] for key in ("target", "plugins") if key in source.options
        }
        if not source.coded.keys().isdisjoint((*self._part.inputs, *self._part.outputs)):
            options["io"] = "integer"
        steps = [[at_boundary(step[t]) for t in self._part.inputs] for step in self._fault.steps]
        for match in source.matches:
            with suppress(TosaLowerError):
                graph = convert(source.excerpt(self._part), match=match, **options).graph
                values = run_stream(graph, [], steps, self._settings).values
                found[match] = graph, values[graph.main.outputs[0]]
        return found

    def _modes_giving(self, wanted: Array) -> list[Match]:
        return [match for match, (_, result) in self._fresh.items() if self._same(result, wanted)]

    def _agreeing_oracle(self) -> str | None:
        """Another oracle that gives just what we found."""
        source = self._source
        for name in dict.fromkeys([source.main_oracle, *source.oracles]):
            with suppress(TosaLowerError):
                if name != self._oracle:
                    tensors = Reference(Panel(source, [name]), self._part).replay(self._fault.steps)
                    if self._same(tensors[self._fault.tap.tensor], self._fault.actual):
                        return name
        return None

    def _known(self) -> Known | None:
        fault = self._fault
        if fault.undefined:
            return None
        made_by, cured_by = self._modes_giving(fault.actual), self._modes_giving(fault.expected)
        if made_by and cured_by:
            return match_difference(self._source, self._part, self._oracle, cured_by[0])
        if made_by and (plain_fault := fault.of_the_oracle(self._source)):
            return plain_fault
        # A damaged graph may equal another oracle by chance, so ask only for a result that a
        # new conversion, or a device, gives.
        other = self._agreeing_oracle() if made_by or self._dump else None
        if not other and made_by and self._source.oracles[self._oracle].is_optimized:
            other = self._source.matches[made_by[0]]
        if other:
            return oracle_difference(self._source, self._oracle, other, self._dump is not None)
        return None

    def _findings(self, is_unexplained: bool) -> Iterator[str]:
        fault = self._fault
        if fault.undefined:
            yield f"TOSA does not define the result: {fault.undefined}"
        ours = self._reading.values[self._layer.graph.main.outputs[0]]
        if self._dump and not self._same(ours, fault.actual):
            yield from self._backend_findings(self._dump, ours)
        elif is_unexplained:
            yield from self._graph_findings()

    def _graph_findings(self) -> Iterator[str]:
        fault = self._fault
        if cured_by := self._modes_giving(fault.expected):
            usual = self._source.oracles[self._oracle].match
            match = usual if usual in cured_by else cured_by[-1]
            yield f"a new conversion with --match {match} gives the right result"
            yield from self._changes(self._fresh[match][0])
        elif self._modes_giving(fault.actual):
            yield (
                "a new conversion gives the same result: please report it, with the"
                " folder that --reproducer writes"
            )

    def _backend_findings(self, dump: Dump, ours: Array) -> Iterator[str]:
        if self._same(ours, self._fault.expected):
            yield "the graph itself gives the right result, so the backend is at fault"
        else:
            yield "the graph itself gives a third result; verify it without --against"
        graph, steps = self._layer.graph, self._layer.arguments(self._fault.steps)
        for op in graph.main.operators:
            result = op.outputs[0]
            dumped = dump.value(result) if has_role(op, "operator") and op.inputs else None
            if dumped is not None and gaps(dumped, self._reading.values[result]).any():
                yield f"the first dumped tensor that differs is %{result.name}, from {op.op.name}"
                break
        for old, new in _OTHER_ROUNDING.items():
            changed = _rounded_otherwise(graph, old, new)
            with suppress(TosaLowerError):
                values = run_stream(changed, self._layer.first_states, steps, self._settings).values
                if self._same(values[changed.main.outputs[0]], self._fault.actual):
                    yield f"the dump is what RESCALE gives with {new.name} in place of {old.name}"

    def _changes(self, fresh: Graph) -> Iterator[str]:
        """How the graph's operators differ from those of a new conversion, if they line up."""
        ours, theirs = (_arithmetic(graph) for graph in (self._layer.graph, fresh))
        if [op.op for op in ours] != [op.op for op in theirs]:
            return
        for found, right in zip(ours, theirs, strict=True):
            for name, value in found.attributes.items():
                if name in right.attributes and value != right.attributes[name]:
                    shown = [getattr(v, "name", v) for v in (value, right.attributes[name])]
                    yield f"{found.op.name} has {name} {shown[0]}, where the new one has {shown[1]}"
            declared = OPERATORS[found.op].operands(len(found.inputs)) or ()
            for operand, a, b in zip(declared, found.inputs, right.inputs, strict=False):
                if a.data is not None and b.data is not None and a.type == b.type:
                    yield from _changed_constant(
                        f"{found.op.name}'s {operand.name}", a.data, b.data
                    )


def _arithmetic(graph: Graph) -> list[Operator]:
    operators = [op for op in graph.main.operators if op.inputs and has_role(op, "operator")]
    return [op for op in operators if op.op not in (Op.RESHAPE, Op.TRANSPOSE, Op.IDENTITY)]


def _changed_constant(label: str, found: Array, right: Array) -> Iterator[str]:
    places = np.argwhere(np.atleast_1d(gaps(found, right)))
    if len(places):
        first = tuple(places[0])[: found.ndim]
        yield (
            f"{label} differs from the new one's in {len(places):,} of {found.size:,} elements:"
            f" {places[0].tolist()} is {found[first]}, not {right[first]}"
        )


def _rounded_otherwise(graph: Graph, old: RoundingMode, new: RoundingMode) -> Graph:
    operators = [
        replace(op, attributes={**op.attributes, "rounding_mode": new})
        if op.attributes.get("rounding_mode") is old and op.attributes["scale32"]
        else op
        for op in graph.main.operators
    ]
    return Graph({**graph.blocks, "main": replace(graph.main, operators=operators)})
