"""The text of docs/operators.md."""

from collections import defaultdict
from textwrap import fill

from ai_edge_litert.schema_py_generated import BuiltinOperator

from testkit.cases import CASES, FAMILIES
from testkit.cases.micro import GAPS, micro_types
from testkit.cases.narrowings import NARROWINGS
from testkit.differential import TOLERANCE
from tosa_lower.verifier.oracles import TITLES

BUILTINS = {name for name in vars(BuiltinOperator) if name.isupper()} - {
    "CUSTOM",
    "PLACEHOLDER_FOR_GREATER_OP_CODES",
}
ROWS = [case for name, case in sorted(CASES.items()) if name != "CHAIN"]
BUILTIN_COUNT = len(BUILTINS & CASES.keys())

SINGLE, HALF = (f"{TOLERANCE[name]:g} * (1 + |y|)" for name in ("float32", "float16"))

INTRODUCTION = f"""\
# Supported operators

<!-- Written by tools/operators_page.py from tests/support/testkit/cases. Edit those. -->

These {BUILTIN_COUNT} TFLite builtins and one custom operator convert, given static shapes. For
every operator and type below, the tests build random models and compare `--match litert` with
LiteRT's reference kernels. They compare the default with TFLite Micro for the types in the column
"Micro", and with LiteRT for the other types and for
[what TFLite Micro lacks](#what-tflite-micro-lacks). An oracle that refuses a model meant for it
fails the test.

Integers must be equal. A float32 result y must be within `{SINGLE}`, and a float16
one within `{HALF}`; where a row says "Exact", floats must be equal too. The sign of a
zero is not compared. Half of the models are also given NaN, infinities, signed zeros, subnormals,
tiny and huge floats, and large integers. The exceptions are under
[Known differences](#known-differences) and [Inputs that are avoided](#inputs-that-are-avoided).

`int8/int4` means int8 activations with int4 weights. int16 activations have int8 weights. int64
values must fit int32. To run the comparison at any size:

```text
python tools/differential.py --count 20000 --arm
python tools/differential.py --op CONV_2D --type int16 --count 200
python tools/differential.py --large
```

The first command finds no difference beyond those listed, and Arm's reference model agrees with our
evaluator on every model. It takes about 13 minutes on a 2.6 GHz Intel Xeon (Ice Lake).

Recurrent operators are unrolled over time. Models with state run for several steps, in both forms
of state; `tools/stateful_models.py` does the same for your own, over 50 steps.
"""


DIFFERENCES = """\
## Known differences

Where TFLite Micro is plainly wrong, both modes give LiteRT's result.
"""

AVOIDED = """\
## Inputs that are avoided

The random models leave these out, so results for them may differ from an oracle's.
`python tools/differential.py --lift` draws each of them, and shows a model that then fails.
Nor do they draw what LiteRT refuses as a malformed operator, such as a CONV_2D with no bias or a
fused activation on CONCATENATION.
"""


def _table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return [*(f"| {' | '.join(map(str, cells))} |" for cells in lines), ""]


def _in_micro(case):
    names = micro_types(case)
    return "All" if len(names) == len(case.types) else _types(names) or "None"


def _types(names):
    targets = defaultdict(list)
    for name in names:
        source, _, target = name.partition(">")
        targets[source if target else ""].append(target or source)
    sources = defaultdict(list)
    for source, found in targets.items():
        sources[", ".join(found)].append(source)
    return "; ".join(
        f"{', '.join(names)} → {found}" if names != [""] else found
        for found, names in sources.items()
    )


def _notes(case, numbers):
    has_floats = any("float" in name for name in case.types)
    notes = ["Exact."] * (case.exact and has_floats) + [case.note] * bool(case.note)
    notes += [f"Only {TITLES[oracle]} has {name}." for name, oracle in case.only.items()]
    if case.known:
        notes.append(f"See {', '.join(str(numbers[known.reason]) for known in case.known)}.")
    return " ".join(notes)


def _bound(known):
    if not known.bound:
        return "None from LiteRT"
    if known.bound >= 1:
        return f"{known.bound} step{'s' * (known.bound > 1)}"
    return f"{100 * known.bound:g}% of the largest output, or of 1"


def page():
    ordered = sorted(ROWS, key=lambda case: FAMILIES.index(case.family))
    differences = {known.reason: known for case in ordered for known in case.known}
    numbers = {reason: number for number, reason in enumerate(differences, 1)}
    lines = [INTRODUCTION]
    for family in dict.fromkeys(case.family for case in ordered):
        rows = [
            (case.operator, _types(case.types), _in_micro(case), _notes(case, numbers))
            for case in ordered
            if case.family == family
        ]
        lines += [f"## {family.capitalize()}", ""]
        lines += _table(("Operator", "Types", "Micro", "Notes"), rows)
    rows = [
        (numbers[reason], ", ".join(known.modes), _bound(known), reason)
        for reason, known in differences.items()
    ]
    lines += [DIFFERENCES, *_table(("", "`--match`", "Bound", "Reason"), rows)]
    rows = [(", ".join(gap.operators.split()), gap.lacked) for gap in GAPS]
    lines += ["## What TFLite Micro lacks", "", *_table(("Operators", "It refuses"), rows)]
    rows = [(each.avoided, each.reason, ", ".join(each.operators) or "Any") for each in NARROWINGS]
    lines += [AVOIDED, *_table(("Input", "Reason", "Operators"), rows), "## Not supported", ""]
    lines += ["`convert` lists each such operator of a model, with its place and the reason."]
    lines += ["WHERE and UNIQUE do convert if their operand is constant.", ""]
    lines += [fill(", ".join(sorted(BUILTINS - CASES.keys())) + ".", 100), ""]
    return "\n".join(lines)
