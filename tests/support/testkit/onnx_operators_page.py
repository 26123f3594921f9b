"""docs/onnx-operators.md, from the importer's table and ONNX's schemas."""

import onnx

from testkit.onnx_cases import CASES
from testkit.onnx_cases.sketch import opsets_of
from tosa_lower.importers.onnx.model import NEWEST_OPSET, OLDEST_OPSET
from tosa_lower.importers.onnx.node import converters
from tosa_lower.importers.onnx.refusals import REASONS

_NOTES = {
    "Reshape Expand Tile ConstantOfShape CenterCropPad": "The shape must be constant.",
    "Squeeze Unsqueeze CumSum CumProd ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd"
    " ReduceSum ReduceSumSquare": "The axes must be constant.",
    "ReduceLogSum ReduceLogSumExp": "The axes must be constant. Floats only.",
    "Slice Range": "The bounds and steps must be constant.",
    "Split": "The sizes must be constant.",
    "Pad": "The pads must be constant. The value need not be.",
    "Compress": "The condition must be constant.",
    "OneHot": "The depth must be constant.",
    "Resize Upsample": "The scales, sizes and roi must be constant. Integers have nearest, and"
    " bilinear of rank 4 without antialias.",
    "Conv ConvTranspose": "One to three spatial axes; with three, at most 1,024 groups.",
    "MaxPool AveragePool LpPool": "One to three spatial axes.",
    "Gather GatherElements GatherND Scatter ScatterElements ScatterND": "Indices must be in range.",
    "BitCast": "Integers and booleans, or constants.",
    "Cast CastLike": "A float must lie within the range of the integer type.",
    "Celu": "alpha must be positive.",
    "Dropout": "Not in training mode, unless the ratio is 0.",
    "LRN": "The size must be odd.",
    "GroupNormalization LayerNormalization": "stash_type must be float32.",
    "NonMaxSuppression": "The result is [padded, with a count](detection.md).",
    "TopK": "K must be constant.",
}
NOTES = {name: note for names, note in _NOTES.items() for name in names.split()}

_HEAD = """\
# ONNX operators

`python tools/operators_page.py` writes this page. [Converting ONNX models](onnx.md) is the guide.

{count} of ONNX's {total} standard operators convert, in opsets {oldest} to {newest}.
"Opsets" has the first opset of each version. "Random" marks those of which
`tools/differential_onnx.py` compares random models with ONNX Runtime. "Constant" includes whatever
is computed from constants and shapes.

| Operator | Opsets | Random | Notes |
|---|---|---|---|
"""


def standard_operators():
    names = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    return sorted(name for name in names if onnx.defs.has(name, NEWEST_OPSET))


def page():
    standard = standard_operators()
    imported = [name for name in standard if name in converters()]
    counts = {"count": len(imported), "total": len(standard)}
    text = _HEAD.format(**counts, oldest=OLDEST_OPSET, newest=NEWEST_OPSET)
    for name in imported:
        opsets, random = ", ".join(map(str, opsets_of(name))), "yes" if name in CASES else ""
        text += f"| {name} | {opsets} | {random} | {NOTES.get(name, '')} |\n"
    others = ", ".join(sorted(converters().keys() - set(standard)))
    text += f"\n## From other domains\n\n{others}.\n"
    text += "\n## Refused\n\n| Operator | Why |\n|---|---|\n"
    for name in (name for name in standard if name not in imported):
        folds = " It converts if its input is constant." if name in ("NonZero", "Unique") else ""
        text += f"| {name} | {REASONS[name][0].upper()}{REASONS[name][1:]}.{folds} |\n"
    return text
