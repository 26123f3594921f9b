"""The case table: for each TFLite builtin, its types and a generator of random models.

The differential tests run it, and docs/operators.md is written from it.
"""

from importlib import import_module

from testkit.cases.table import ROWS

FAMILIES = (
    "quantization",
    "elementwise",
    "activation",
    "convolution",
    "pooling",
    "reduction",
    "normalization",
    "layout",
    "indexing",
    "resize",
    "detection",
    "recurrent",
    "control",
    "chains",
    "islands",
)
for family in FAMILIES:
    import_module(f"{__name__}.{family}")

CASES = {row.operator: row for row in ROWS}
assert len(CASES) == len(ROWS), "an operator has two rows"
