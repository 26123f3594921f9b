"""The known differences between ONNX Runtime, on one processor or another, and a conversion."""

from collections.abc import Iterator, Sequence

from onnx import NodeProto

from tosa_lower.verifier.sources.onnx.nodes import attributes_of, kind_of, with_inner_nodes
from tosa_lower.verifier.sources.onnx.rewriting import RUN_IN_FLOATS, would_saturate
from tosa_lower.verifier.sources.onnx.values import ModelValues

MATCH_DIFFERENCE = (
    "tie-rounding",
    "ONNX Runtime's integer kernels scale a sum in float32 and round a tie to even, where one"
    " RESCALE scales it in integers and rounds a tie up.",
)


def notes(nodes: Sequence[NodeProto], values: ModelValues) -> Iterator[str]:
    """Where the oracle's results are not those of a plain session on every processor."""
    if any(would_saturate(node, values.type_name) for node in nodes):
        yield (
            "on x86 with AVX2 but no VNNI, ONNX Runtime saturates products of uint8 and int8, so"
            " the oracle ran with those weights as uint8, which gives the true sums"
        )
    for kind, fault in RUN_IN_FLOATS.items():
        if any(kind_of(node) == kind for node in nodes):
            yield f"ONNX Runtime's {kind} {fault}, so the oracle computed it in floats"


def oracle_fault(outer: NodeProto) -> str:
    """Why ONNX Runtime's result for a node is known to be wrong, if it is."""
    for node in with_inner_nodes([outer]):
        dilations = attributes_of(node).get("dilations", []) if kind_of(node) == "Col2Im" else []
        if len(dilations) != 2 and any(step != 1 for step in dilations):
            return "its Col2Im is wrong with dilations, except in two dimensions"
    return ""
