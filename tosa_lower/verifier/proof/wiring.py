"""Where a model's operators put elements, found by passing their numbers through the oracle."""

from collections.abc import Iterable

import numpy as np

from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.proof import algebra
from tosa_lower.verifier.proof.algebra import UnprovableError
from tosa_lower.verifier.proof.enumeration import Enumeration, code_count, fixed_axes
from tosa_lower.verifier.proof.unit import Unit
from tosa_lower.verifier.sources.base import OperatorTrait
from tosa_lower.verifier.sources.sums import LinearForm

TANGLED = "it cannot be taken apart from the layers around it"


def follow(
    unit: Unit, known: dict[int, LinearForm], operators: Iterable[int], *, shifts: bool
) -> None:
    """Add to `known` the results of the operators that only copy what is known.

    With `shifts`, so do those that only add a number to each code.
    """
    source = unit.source
    for index in operators:
        operands = source.operands(index)
        if not all(tensor in known for tensor in operands):
            continue
        if source.only_copies(index):
            known |= copied(unit, index, known) | known
        elif shifts and (table := table_of(unit, index)) is not None:
            low = source.info(operands[0]).dtype.limits[0]
            if (np.diff(table) == 1).all():
                known[source.operators[index].outputs[0]] = known[operands[0]].plus(table[0] - low)


def copied(unit: Unit, operator: int, known: dict[int, LinearForm]) -> dict[int, LinearForm]:
    """The results of an operator that only copies. Numbers go through it one digit at a time."""
    source, op = unit.source, unit.source.operators[operator]
    infos = {tensor: source.info(tensor) for tensor in source.operands(operator)}
    oracle = unit.oracle(unit.part_of([operator], op.outputs))
    starts = np.cumsum([0, *(info.size for info in infos.values())])

    def passed(values: Array) -> list[Array]:
        parts = zip(infos.items(), np.split(values, starts[1:-1]), strict=True)
        results = oracle.run({t: x.reshape(i.shape).astype(i.dtype.numpy) for (t, i), x in parts})
        return [np.ravel(results[tensor]) for tensor in op.outputs]

    numbers = np.arange(starts[-1])
    bits = 1 if any(info.dtype.numpy == np.bool_ for info in infos.values()) else 7
    zeros, ones = passed(numbers * 0), passed(numbers * 0 + 1)
    is_copy = [(zero == 0) & (one == 1) for zero, one in zip(zeros, ones, strict=True)]
    places = [np.zeros(len(x), np.int64) for x in zeros]
    for shift in range(0, int(numbers[-1]).bit_length(), bits):
        for i, digits in enumerate(passed((numbers >> shift) % (1 << bits))):
            places[i][is_copy[i]] += digits[is_copy[i]].astype(np.int64) << shift
    results, operands = {}, [known[tensor] for tensor in infos]
    for i, tensor in enumerate(op.outputs):
        fills = zeros[i][~is_copy[i]]
        is_within = ((places[i] >= 0) & (places[i] < len(numbers))).all()
        if fills.tobytes() != ones[i][~is_copy[i]].tobytes() or not is_within:
            raise UnprovableError("the oracle does more than copy elements")
        places[i][~is_copy[i]] = len(numbers) + np.arange(len(fills))
        parts = [*operands, algebra.constants(fills)] if len(fills) else operands
        results[tensor] = algebra.joined(parts).take(places[i])
    return results


def table_of(unit: Unit, operator: int) -> Array | None:
    """The oracle's result for each code, if an operator is one function of 8- or 16-bit codes."""
    source, op = unit.source, unit.source.operators[operator]
    operands = list(dict.fromkeys(source.operands(operator)))
    if OperatorTrait.ELEMENTWISE not in op.traits or len(operands) != 1:
        return None
    before, after = source.info(operands[0]), source.info(op.outputs[0])
    if not (before.dtype.is_narrow and after.dtype.is_narrow) or before.shape != after.shape:
        return None
    if any(fixed := fixed_axes(source, [operator], after.rank)):
        return None
    oracle = unit.oracle(unit.part_of([operator], op.outputs))
    table = np.zeros(code_count(before), np.int64)
    for (codes,) in Enumeration([before], after.shape, fixed):
        results = oracle.run({operands[0]: codes})[op.outputs[0]]
        table[codes.astype(np.int64) - before.dtype.limits[0]] = results
    return table


def places_from(unit: Unit, start: int, operators: Iterable[int]) -> dict[int, Array]:
    """For the results of copying and elementwise operators, each element's place in `start`."""
    source = unit.source
    known = {start: algebra.unknowns(np.arange(source.info(start).size), 0)}
    for index in operators:
        op, operands = source.operators[index], source.operands(index)
        if not all(tensor in known for tensor in operands):
            continue
        if source.only_copies(index):
            known |= copied(unit, index, known)
        elif OperatorTrait.ELEMENTWISE in op.traits:
            first, *others = (algebra.copied_unknowns(known[tensor]) for tensor in operands)
            sizes = {source.info(tensor).size for tensor in (*operands, op.outputs[0])}
            if len(sizes) == 1 and all(np.array_equal(first, other) for other in others):
                known[op.outputs[0]] = known[operands[0]]
    return {tensor: algebra.copied_unknowns(sums) for tensor, sums in known.items()}
