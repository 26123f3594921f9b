"""What a reader must know to trust a report: what was left out, and what proved little."""

from collections.abc import Iterator, Sequence

from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.results import Difference, LayerResult, VerifyResults

_MOST_NAMED = 5


def why_not_compared(pairing: Pairing, layer: LayerResult, is_dumped: bool) -> str:
    source = pairing.source
    outputs = [t for t in source.operators[layer.operator].outputs if source.is_plain(t)]
    if not outputs:
        return "its result is a variable, a list, packed or complex; checked through what reads it"
    if all(map(source.is_constant, outputs)):
        return "folded into a constant; checked through what reads it"
    if is_dumped:
        return "not in the dump"
    return "the graph has no tensor for it; checked through what reads it"


def float_weights_note(gap: Difference | None) -> str:
    """`gap` is between the oracle's outputs with and without them, if it can run both."""
    note = "dynamic-range weights convert to floats, so the oracle ran with its own reading of them"
    if gap is None:
        return f"{note} as floats. It cannot run the unchanged model"
    outputs = f"{gap.relative:.1e} of their magnitude" if gap.relative else f"{gap.largest:g}"
    return (
        f"{note} as floats. Left to itself it also quantizes the activations that meet them, which"
        f" moves its outputs by up to {outputs}"
    )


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
    if excused := [layer for layer in report.layers if layer.status == "excused"]:
        yield (
            f"the oracle's arithmetic overflows in {operator_list(excused)};"
            " the results there differ, but are the true ones"
        )
    source = pairing.source
    yield from source.warnings()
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
    if drift.differing and report.first_divergence is None:
        yield f"every layer is within tolerance, but rounding adds up in the outputs: {drift}"
