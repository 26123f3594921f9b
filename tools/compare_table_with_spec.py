"""Compare the operator table with tosa.xml of the specification (tag v1.0.2).

    python tools/compare_table_with_spec.py PATH/TO/tosa.xml

Prints each difference in type rows, operand names, ranks and constant operands.
"""

import sys
from xml.etree import ElementTree

from tosa_lower.tosa_ir import DType, Op
from tosa_lower.tosa_ir.table import OPERATORS

# Variables are operands here, as in files; the specification names them in attributes.
VARIABLES = (Op.VARIABLE, Op.VARIABLE_READ, Op.VARIABLE_WRITE)


def dtype(name):
    name = name and name.removesuffix("_t").upper()
    return name and DType[name.replace("I", "INT", 1) if name[0] == "I" else name]


def rows(element, has_accumulator):
    for row in element.iter("typesupport"):
        source = row.get("in_t") or row.get("in_out_t") or row.get("out_t")
        if source:
            result = row.get("out_t") or source
            choices = [{p.get("name"), p.get("and_name")} - {None} for p in row.iter("op_profile")]
            needs = frozenset(choices[0] if len(choices) == 1 else ())
            accumulator = row.get("acc_t") if has_accumulator else None
            yield (
                dtype(source),
                dtype(result),
                needs,
                dtype(row.get("weight_t")),
                dtype(accumulator),
            )


def operands(element):
    for argument in element.iter("argument"):
        if argument.get("category") == "input":
            rank = argument.find("rank")
            least, most = ("0", "") if rank is None else (rank.get("min"), rank.get("max"))
            exact = int(least) if least == most else None
            yield argument.get("name"), exact, int(least), argument.find("ctc") is not None


def differences(path):
    elements = {Op[e.findtext("name")]: e for e in ElementTree.parse(path).iter("operator")}
    yield from (f"{op.name} is missing" for op in elements.keys() ^ OPERATORS.keys())
    for op, element in elements.items():
        signature = OPERATORS[op]
        theirs = set(rows(element, "acc_type" in signature.attributes))
        if op is not Op.CONST_SHAPE:
            yield from (f"{op.name}: row {row}" for row in theirs ^ set(signature.rows))
        ours = [(o.name, o.rank, o.rank or o.least_rank, o.constant) for o in signature.inputs]
        if op not in VARIABLES and ours != list(operands(element)):
            yield f"{op.name}: operands {ours} against {list(operands(element))}"


if __name__ == "__main__":
    found = list(differences(sys.argv[1]))
    count = sum(len(signature.rows) for signature in OPERATORS.values())
    print(*found, f"{len(OPERATORS)} operators, {count} rows, {len(found)} differences", sep="\n")
    sys.exit(bool(found))
