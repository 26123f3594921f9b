"""Making a graph of each stage, with its own copies of the constants and blocks that it uses."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import count

from tosa_lower.partitioning.copying import copied_block
from tosa_lower.partitioning.parts import CarriedState, GraphPart, Wiring
from tosa_lower.partitioning.variables import LiftedVariable
from tosa_lower.tosa_ir import Block, Graph, Op, Operator, Target, Value, check_operator
from tosa_lower.tosa_ir.edit import called_blocks
from tosa_lower.tosa_ir.naming import assign_names
from tosa_lower.tosa_ir.target import CONSTANTS


def name_tensors(block: Block, lifted: list[LiftedVariable] | None = None) -> None:
    """Give each tensor a name of its own, which is the one that `inspect` shows if it has none."""
    reads = [variable.read() for variable in lifted or ()]
    whole = Block("", block.inputs, block.outputs, [*block.operators, *reads])
    for value, name in assign_names(whole, count()).items():
        value.name = name


def cut(
    graph: Graph,
    stages: list[list[Operator]],
    reasons: Mapping[Operator, str],
    lifted: list[LiftedVariable],
    target: Target,
) -> tuple[Wiring, dict[Operator, Operator]]:
    """The parts, and the original of each of their operators. The host's have `reasons`."""
    on_target = [stage[0] not in reasons for stage in stages]
    stages, carried = _with_own_variables(stages, on_target, lifted, graph.main.outputs, target)
    constants = {x: op for op in graph.main.operators if op.op in CONSTANTS for x in op.outputs}
    blocks = [_block_of(stage, constants) for stage in stages]
    wanted = {*graph.main.outputs, *(variable.next for variable in carried)}
    wanted.update(value for block in blocks for value in block.inputs)
    parts, originals, digits = [], {}, max(2, len(str(len(blocks) - 1)))
    for index, block in enumerate(blocks):
        block.outputs = [x for operator in block.operators for x in operator.outputs if x in wanted]
        called = called_blocks(block.operators, graph.blocks)
        copies = {name: copied_block(x) for name, x in {"main": block, **called}.items()}
        own = dict(zip(copies["main"].operators, block.operators, strict=True))
        name = f"{index:0{digits}}-{'target' if on_target[index] else 'host'}"
        why = {
            copy: reasons.get(operator, "only this part uses its variable")
            for copy, operator in own.items()
            if not on_target[index] and operator.op not in CONSTANTS
        }
        parts.append(GraphPart(name, on_target[index], Graph(copies), why))
        originals.update(own)
    state = [
        CarriedState(x.variable.variable or "", x.current, x.next.name, x.variable.data)
        for x in carried
    ]
    return Wiring(parts, graph.main.inputs, graph.main.outputs, state), originals


def _block_of(stage: list[Operator], constants: Mapping[Value, Operator]) -> Block:
    block, known = Block(), set[Value]()
    for operator in stage:
        for value in operator.inputs:
            if value not in known and value in constants:
                block.operators.append(constants[value])
            elif value not in known and value.variable is None:
                block.inputs.append(value)
            known.add(value)
        block.operators.append(operator)
        known.update(operator.outputs)
    return block


def _with_own_variables(
    stages: list[list[Operator]],
    on_target: list[bool],
    lifted: list[LiftedVariable],
    outputs: list[Value],
    target: Target,
) -> tuple[list[list[Operator]], list[LiftedVariable]]:
    """Put back each variable that a single stage uses, and can hold. Also gives the others."""
    readers: dict[Value, set[int]] = defaultdict(set)
    writers: dict[Value, int] = {}
    for index, stage in enumerate(stages if lifted else ()):
        for operator in stage:
            writers.update(dict.fromkeys(operator.outputs, index))
            for value in operator.inputs:
                readers[value].add(index)
    reads: dict[int, list[Operator]] = defaultdict(list)
    writes: dict[int, list[Operator]] = defaultdict(list)
    carried, seen = [], set(outputs)
    # A part that only wrote its own variables would have no output, which compilers refuse.
    with_outputs = {index for x, index in writers.items() if x in seen or readers[x] - {index}}
    for variable in lifted:
        homes = readers[variable.current] | {writers[x] for x in [variable.next] if x in writers}
        home = min(homes, default=0)
        is_single = len(homes) == 1 and home in with_outputs
        if not is_single or (on_target[home] and not _can_hold(target, variable)):
            carried.append(variable)
            continue
        reads[home] += [variable.read()] if readers[variable.current] else []
        writes[home] += [variable.write()] if variable.next is not variable.current else []
    return [[*reads[i], *stage, *writes[i]] for i, stage in enumerate(stages)], carried


def _can_hold(target: Target, variable: LiftedVariable) -> bool:
    limits = (c for c in target.constraints if Op.IDENTITY in c.operators)
    if any("." in quantity for c in limits for quantity in (c.quantity, *c.when)):
        return False  # that would depend on the neighbours of its read and its write
    uses = variable.read(), variable.write()
    return not any(check_operator(operator, target).violations for operator in uses)
