"""Choosing the proof that suits a layer."""

from collections.abc import Callable

import numpy as np

from tosa_lower.verifier.child import OracleError
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.compare.trial import Bench
from tosa_lower.verifier.proof import algebra, wiring
from tosa_lower.verifier.proof.algebra import UnprovableError
from tosa_lower.verifier.proof.elementwise import ElementwiseProof
from tosa_lower.verifier.proof.outcome import Proof
from tosa_lower.verifier.proof.stress import stress
from tosa_lower.verifier.proof.summing import prove_sums
from tosa_lower.verifier.proof.unit import Unit
from tosa_lower.verifier.sources.base import OperatorTrait
from tosa_lower.verifier.sources.sums import NOTHING


def prove(bench: Bench, tap: Tap, progress: Callable[[int, int], None]) -> Proof:
    """`progress` is called with the runs done for this layer, and their total."""
    unit = Unit(bench, tap)
    has_state = unit.layer.first_states or unit.layer.graph.variables()
    if has_state or bench.pairing.part(tap).is_stateful:
        return Proof(False, "not proved: it has state")
    if any(unit.source.is_packed(cut.tensor) for cut in unit.cuts):
        return Proof(False, "not proved: its operands have fewer than 8 bits")
    try:
        return _proved(unit, progress)
    except UnprovableError as reason:
        remark = f"not proved: {reason}"
    except OracleError as refusal:
        remark = f"not proved: on some inputs, {refusal}"
    return Proof(False, remark, stress(unit))


def _proved(unit: Unit, progress: Callable[[int, int], None]) -> Proof:
    source, judges = unit.source, unit.bench.panel.judges
    others = [index for index in unit.operators if not source.only_copies(index)]
    if not others:
        return _of_copies(unit)
    if any(cut.info.dtype.is_float for cut in unit.cuts):
        raise UnprovableError("its operands are floats")
    if any(source.oracles[judges[index]].is_optimized for index in others):
        raise UnprovableError("an optimized kernel may round each element in its own way")
    others = [i for i in others if OperatorTrait.ELEMENTWISE not in source.operators[i].traits]
    if not others:
        return ElementwiseProof(unit).run(progress)
    if len(others) > 1:
        raise UnprovableError("the graph has no tensor between it and the layers before it")
    if (summing := source.summing(others[0], unit.constant)) is None:
        raise UnprovableError(source.why_unprovable)
    return prove_sums(unit, others[0], summing)


def _of_copies(unit: Unit) -> Proof:
    """On both sides, each element must be the same one of the operands', or the same constant."""
    tensor, known = unit.tap.tensor, unit.known()
    wiring.follow(unit, known, unit.operators, shifts=False)
    if tensor not in known and not unit.source.is_constant(tensor):
        raise UnprovableError("the graph computes it from other tensors")
    theirs = known.get(tensor) or algebra.constants(unit.constant(tensor))
    graph, output = unit.graph(combine=False), unit.layer.graph.main.outputs[0]
    if output in graph.constants:
        ours = algebra.constants(graph.constants[output])
    elif output in graph.sums:
        ours = graph.sums[output]
    else:
        raise UnprovableError("the graph does more than copy elements")
    our_reads, their_reads = algebra.copied_unknowns(ours), algebra.copied_unknowns(theirs)
    is_same = our_reads == their_reads
    is_same &= (ours.offset - theirs.offset) % (1 << (8 * output.dtype.itemsize)) == 0
    if is_same.all():
        return Proof(True, "each element comes from the same place" if unit.cuts else "a constant")
    element = is_same.argmin()
    index = list(map(int, np.unravel_index(element, output.shape)))
    finding = f"element {index} is not the same copy or constant in the graph"
    # Zeros show a wrong constant, and one other value among them a wrong place.
    for unknown in (NOTHING, our_reads[element], their_reads[element]):
        marked = np.arange(unit.size) == unknown
        if fault := unit.attempt(marked * (1 if unit.span.high else -1)):
            return Proof(False, finding, fault)
    raise UnprovableError(finding)
