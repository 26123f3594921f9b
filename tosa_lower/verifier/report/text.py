"""A report as text for a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tosa_lower.errors import abridged, printable, shortened
from tosa_lower.verifier.diagnose.element_trace import trace_lines
from tosa_lower.verifier.report.caveats import operator_list
from tosa_lower.verifier.results import Divergence, LayerResult, Status, VerifyResults
from tosa_lower.verifier.sources.formats import ORACLES

_MOST_TOSA_LINES = 24
_MOST_OUTPUTS = 8
_MOST_UNITS = 3


def to_text(report: VerifyResults, *, every_layer: bool = False) -> str:
    lines = [f"note: {abridged(note)}" for note in report.notes]
    lines += [f"warning: {abridged(warning)}" for warning in report.warnings]
    if every_layer:
        lines += [*map(_row, report.layers), ""]
    if report.first_divergence:
        lines += [*divergence_lines(report.first_divergence, report), ""]
    lines += [*summary_lines(report), headline(report)]
    return "\n".join(map(printable, lines))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def headline(report: VerifyResults) -> str:
    """The verdict, what it rests on, and what it leaves out."""
    counts = Counter(layer.evidence for layer in report.layers)
    evidence = (
        f"{_counted(counts['proved'], 'layer')} proved, {counts['sampled']:,} sampled,"
        f" {counts[None]:,} not compared"
    )
    avoided = [f"sampling avoided {kind}" for kind in report.avoided]
    return "; ".join([f"{report.verdict}: {_claim(report)}", evidence, *avoided])


def _claim(report: VerifyResults) -> str:
    subject = f"the dump in {report.against}" if report.against else report.graph
    subject = subject or (f"the --match {report.match} conversion" if report.match else "the graph")
    oracle = _oracles(report)
    inputs = _counted(report.samples, "input")
    if report.steps > 1:
        inputs = f"{_counted(report.samples, 'stream')} of {report.steps} steps"
    inputs += "" if report.seed is None else f" (sampled, seed {report.seed})"
    if found := report.first_divergence:
        where = "an output" if found.operator is None else f"operator {found.operator} {found.type}"
        return (
            f"{subject} departs from {ORACLES[report.oracle_of(found.operator)].title} at {where}"
        )
    if report.broken_bounds:
        return f"{subject} is outside its bound at {report.broken_bounds[0]}"
    if report.verdict == "differs":
        return f"Arm's reference model disagrees with our evaluator on {subject}"
    if report.unchecked:
        return (
            f'on {inputs}, "{shortened(report.unchecked[0])}" is all NaN or infinite, which shows'
            f" nothing of {subject}: give inputs that keep it finite"
        )
    if report.verdict == "bounded":
        return (
            f"the traded layers of {subject} keep their bounds, and the others agree with {oracle}"
            f" on {inputs}; the outputs have no bound"
        )
    if report.proved:
        return f"the network is proved: {subject} equals {oracle} on every input"
    if any(layer.status == "excused" for layer in report.layers):
        return f"{subject} agrees with {oracle} on {inputs}, except where the oracle is wrong"
    if report.ties:
        return (
            f"each layer of {subject} agrees with {oracle} on {inputs}, but for"
            f" {_counted(report.ties, 'code')} at a tie, which later layers inherit"
        )
    if any(layer.in_network and layer.in_network.largest for layer in report.layers):
        layer = "layer" if all(layer.evidence for layer in report.layers) else "compared layer"
        return f"each {layer} of {subject} is within {report.tolerance:g} of {oracle} on {inputs}"
    return f"{subject} equals {oracle} on {inputs}"


def _oracles(report: VerifyResults) -> str:
    counts = Counter(x.oracle for x in report.layers if x.oracle and x.oracle != report.oracle)
    others = [f"{ORACLES[name].title} in {_counted(n, 'layer')}" for name, n in counts.items()]
    return ORACLES[report.oracle].title + (f", or {' and '.join(others)}," if others else "")


def summary_lines(report: VerifyResults) -> Iterator[str]:
    statuses = Counter(layer.status for layer in report.layers)
    phrases: dict[Status, str] = {
        "exact": "exact",
        "close": "within tolerance or at ties" if report.ties else "within tolerance",
        "bounded": "within an allowed error",
        "differs": "wrong",
        "inherits": "only inheriting an error",
        "excused": "excused",
        "not compared": "not compared",
    }
    counts = [f"{statuses[key]} {text}" for key, text in phrases.items() if key in statuses]
    yield f"{_counted(len(report.layers), 'layer')}: {', '.join(counts) or 'nothing to compare'}"
    yield from _unit_lines(report.layers)
    yield from _bound_lines(report.layers)
    unproved = [x for x in report.layers if x.evidence == "sampled" and x.status != "differs"]
    for group in (unproved, [layer for layer in report.layers if not layer.evidence]):
        for remark in dict.fromkeys(layer.remark for layer in group if layer.remark):
            yield f"  {operator_list([x for x in group if x.remark == remark])}: {abridged(remark)}"
    if wrong := [layer for layer in report.layers if layer.status == "differs"]:
        yield f"  wrong even with the right inputs: {operator_list(wrong)}"
    for output in report.outputs[:_MOST_OUTPUTS]:
        yield f'output "{shortened(output.name)}": {output.difference}'
    if rest := report.outputs[_MOST_OUTPUTS:]:
        differing = sum(bool(output.difference.differing) for output in rest)
        yield f"{_counted(len(rest), 'more output')}: {differing or 'none'} differing"
    if report.arm:
        agrees = f"agrees with our evaluator on {_counted(report.arm.inputs, 'input')}"
        yield f"Arm's reference model: {report.arm.problem or agrees}"
    if report.reproducer:
        yield f"wrote the failing layer to {report.reproducer}"


def _bound_lines(layers: Sequence[LayerResult]) -> Iterator[str]:
    bounded = [layer for layer in layers if layer.bound]
    for claim in dict.fromkeys(map(_bound_of, bounded)):
        yield f"  {operator_list([x for x in bounded if _bound_of(x) == claim])}: {claim}"


def _bound_of(layer: LayerResult) -> str:
    where = " on each gate" if layer.bound_applies_to == "gates" else ""
    return f"a bound of {_counted(layer.bound or 0, 'code')}{where}"


def _unit_lines(layers: Sequence[LayerResult]) -> Iterator[str]:
    by_index = {layer.operator: layer for layer in layers}
    units = list(dict.fromkeys(tuple(layer.unit) for layer in layers if layer.unit))
    for unit in units[:_MOST_UNITS]:
        yield f"  {operator_list([by_index[index] for index in unit])}: compared as one"
    if rest := units[_MOST_UNITS:]:
        yield f"  {_counted(len(rest), 'more such group')}, which --layers lists"


def unit_remark(layer: LayerResult) -> str:
    numbers = ", ".join(map(str, layer.unit))
    return f"operators {numbers} are compared as one" if numbers else ""


def divergence_lines(
    found: Divergence, report: VerifyResults, *, with_tosa: bool = True
) -> Iterator[str]:
    operator = "" if found.operator is None else f"operator {found.operator} "
    yield f'first divergence: {operator}{found.type} "{shortened(found.name)}"'
    where = (
        "on operands made for this layer" if found.sample is None else f"on input {found.sample}"
    )
    step = f", step {found.step}" if report.steps > 1 and found.sample is not None else ""
    yield f"  {where}{step}: {found.difference}"
    covered = [x for x in report.layers if x.operator in found.covers]
    if len(fused := [x for x in covered if x.evidence and x.unit]) > 1:
        yield f"  {operator_list(fused)} are compared as one, and any may be the cause"
    if unseen := [x for x in covered if not x.evidence]:
        yield f"  the cause may also lie in {operator_list(unseen)}, not compared"
    if found.known:
        yield f"  known difference: {found.known.explanation}"
    yield from (f"  {abridged(finding)}" for finding in found.findings)
    element = found.element
    yield f"  element {element.index}: expected {element.expected:.9g}, actual {element.actual:.9g}"
    yield from (f"    {line}" for line in trace_lines(element))
    if not with_tosa:
        return
    yield "  TOSA operators:"
    if len(found.tosa) > _MOST_TOSA_LINES:
        yield f"    ... {len(found.tosa) - _MOST_TOSA_LINES} more, which --json and --html list"
    yield from (f"    {abridged(line)}" for line in found.tosa[-_MOST_TOSA_LINES:])


def _detail(layer: LayerResult) -> str:
    if layer.status == "differs":
        return f"alone, {layer.alone}"
    if layer.bound:
        return "; ".join(filter(None, (_bound_of(layer), f"alone, {layer.alone}", layer.remark)))
    return layer.remark or ("" if layer.status == "exact" else str(layer.in_network))


def _row(layer: LayerResult) -> str:
    head = f"{layer.operator:>5} {layer.type:<20} {layer.status:<12} {layer.evidence or '':<7}"
    details = "; ".join(filter(None, (_detail(layer), unit_remark(layer))))
    return f'{head} "{shortened(layer.name)}" {details}'.rstrip()
