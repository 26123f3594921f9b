"""A name for every value of a block, for files and for people."""

from collections.abc import Iterator
from itertools import chain, count

from tosa_lower.tosa_ir.graph import Block, Value


def assign_names(block: Block, numbers: Iterator[int]) -> dict[Value, str]:
    """Keep given names; where two values share one, an input or output keeps it.

    The others get a suffix, and unnamed values get the next of `numbers`.
    """
    operands = (chain(operator.inputs, operator.outputs) for operator in block.operators)
    names = dict.fromkeys(chain(block.inputs, block.outputs, *operands), "")
    taken: set[str] = set()
    for value in names:
        if value.name and value.name not in taken:
            names[value] = value.name
            taken.add(value.name)
    taken |= block.reserved_names
    suffixes: dict[str, Iterator[int]] = {}
    for value, name in names.items():
        if name:
            continue
        name = stem = value.name or value.variable or ""
        while not name or name in taken:
            if stem:
                name = f"{stem}_{next(suffixes.setdefault(stem, count(1)))}"
            else:
                name = f"t{next(numbers)}"
        names[value] = name
        taken.add(name)
    return names
