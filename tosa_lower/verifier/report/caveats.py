"""What a reader must know to trust a report: what was left out, and what proved little."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.tally import Tally
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.compare.tie_rule import hides_ties
from tosa_lower.verifier.graph_file import GraphFile
from tosa_lower.verifier.inputs.sampling import quantized_as
from tosa_lower.verifier.results import Difference, LayerResult, VerifyResults
from tosa_lower.verifier.sources.panel import Panel

REASON_CHARACTERS = 240
_MOST_NAMED = 5
# The options that change which part of a model a graph stands for.
_FLAGS = {
    "signature": "--signature",
    "shapes": "--shape",
    "inputs": "--inputs",
    "outputs": "--outputs",
    "io": "--io integer",
}


def why_not_compared(pairing: Pairing, layer: LayerResult, tally: Tally, is_dumped: bool) -> str:
    source = pairing.source
    outputs = [t for t in source.operators[layer.operator].outputs if source.is_plain(t)]
    if not outputs:
        return "its result is a variable, a list, packed or complex; checked through what reads it"
    if all(map(source.is_constant, outputs)):
        return "folded into a constant; checked through what reads it"
    if not tally.blind.isdisjoint(outputs):
        return "the oracle's result never had a finite element"
    if is_dumped:
        return "not in the dump"
    return "the graph has no tensor for it; checked through what reads it"


def add_ties(report: VerifyResults, pairing: Pairing, at_ties: Mapping[Tap, Difference]) -> None:
    """Say that sampling avoided the ties of Quantize, unless the graph proved exact there."""
    source = pairing.source
    quantized = sum(quantized_as(source, tensor) is not None for tensor in source.inputs)
    by_operator = {source.producers[tap.tensor]: found for tap, found in at_ties.items()}
    for layer in report.layers:
        if (found := by_operator.get(layer.operator)) and found.differing:
            layer.status = "close" if layer.status == "exact" else layer.status
            layer.remark = f"at its ties, {found}"
    total = sum(at_ties.values(), Difference())
    remedy = f"only --match {source.match_for_ties} is exact"
    if total.differing:
        report.avoided.append(f"Quantize ties, where {total} ({remedy})")
    elif len(at_ties) < quantized:
        report.avoided.append(f"Quantize ties, where {remedy}")


def notes(report: VerifyResults, panel: Panel, file: GraphFile) -> Iterator[str]:
    """Which oracles stood in, and which options came from the graph."""
    source, first = panel.source, panel.source.oracles[panel.names[0]].title
    for name in panel.missing[:1]:
        yield f"{source.oracles[name].title} is not installed, so the oracle is {first}"
    for name in panel.names[1:]:
        if layers := [layer for layer in report.layers if layer.oracle == name]:
            causes = filter(None, (panel.refusals.get(layer.operator) for layer in layers))
            cause = textwrap.shorten(next(causes, "see above"), REASON_CHARACTERS)
            yield (
                f"{first} cannot judge {operator_list(layers)} ({cause}), so there the oracle is"
                f" {source.oracles[name].title}"
            )
    yield from source.notes()
    cuts = {key: value for key, value in file.options.items() if source.options.get(key) == value}
    if report.match is None and (flags := [_FLAGS[key] for key in cuts if key in _FLAGS]):
        yield f"the graph was converted with {', '.join(flags)}, so the model is taken that way"


def operator_list(layers: Sequence[LayerResult]) -> str:
    named = [f"{layer.operator} {layer.type}" for layer in layers[:_MOST_NAMED]]
    more = f" and {len(layers) - _MOST_NAMED} more" if len(layers) > _MOST_NAMED else ""
    return f"{'operators' if len(layers) > 1 else 'operator'} {', '.join(named)}{more}"


def warnings(pairing: Pairing, report: VerifyResults) -> Iterator[str]:
    if pairing.locations.foreign:
        yield (
            f"the graph was converted from another model: it has {pairing.locations.foreign}."
            " Only the outputs are compared"
        )
    elif not pairing.locations.exist and any(not layer.evidence for layer in report.layers):
        yield (
            "the graph does not say which source operators it came from, so only its outputs, and"
            " tensors with the model's names, are compared"
        )
    if report.ok and not report.against and (unread := pairing.unread_operators()):
        yield (
            f"no output depends on {len(unread):,} of the graph's operators, such as a"
            f" {unread[0].op.name}. They could be undefined on other inputs, so no proof is whole"
        )
    if excused := [layer for layer in report.layers if layer.status == "excused"]:
        yield (
            f"the oracle is wrong in {operator_list(excused)};"
            " the results there differ, but are the true ones"
        )
    source = pairing.source
    yield from source.warnings()
    hidden = {source.producers[tap.tensor] for tap in pairing.taps if hides_ties(pairing, tap)}
    if held := [layer for layer in report.layers if layer.operator in hidden]:
        yield (
            f"the dump lacks rounded codes before {operator_list(held)}, so it is held to the graph"
            " there, and not to the oracle; verify the graph without --against too"
        )
    idle = [
        layer
        for layer in report.layers
        if layer.varied is False
        and layer.evidence == "sampled"
        and not all(map(source.is_constant, source.operators[layer.operator].outputs))
    ]
    if idle:
        yield (
            f"the output of {operator_list(idle)} never varied, so agreement there shows little;"
            " give more inputs, or real ones with --input"
        )
    drift = sum((output.difference for output in report.outputs), Difference())
    is_rounding = report.ok and report.verdict != "bounded" and not report.ties
    if is_rounding and (drift.relative or 0) > report.tolerance:
        yield f"rounding adds up past the tolerance in the outputs, but explains them: {drift}"
