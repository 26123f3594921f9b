"""Dividing a block into segments for the compiled kernels, and each segment into tasks."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from time import perf_counter
from typing import NamedTuple

from tosa_lower.reference_runner.compiled import elementwise
from tosa_lower.reference_runner.compiled.dispatch import TaskList
from tosa_lower.reference_runner.compiled.families import KernelFamily, family_of
from tosa_lower.reference_runner.compiled.folding import can_be_planned, fold
from tosa_lower.reference_runner.compiled.followers import Followers
from tosa_lower.reference_runner.compiled.movement import VIEWS
from tosa_lower.reference_runner.compiled.processors import chosen_processor
from tosa_lower.reference_runner.compiled.program import Buffers, Program, address_of, allocate
from tosa_lower.reference_runner.compiled.tabulation import simplified
from tosa_lower.reference_runner.compiled.window_sums import plan_as_reductions
from tosa_lower.reference_runner.schedule import Record, Step
from tosa_lower.tosa_ir import Op, Operator, Value
from tosa_lower.tosa_ir.types import Array

_RENAMINGS = (Op.RESHAPE, Op.IDENTITY)
_MAX_CHAIN = 48  # bounds the time to compile one
_CHUNKS_WORTH_A_THREAD = 24


def _is_chained(op: Operator) -> bool:
    if op.op in _RENAMINGS:
        return all(value.is_constant for value in op.inputs[1:])
    return elementwise.takes(op)


class Compiler:
    """A `Fuser`. Its segments share their memory, so they must run one at a time.

    Operators whose tables would take a block past `table_bytes` are left to NumPy.
    """

    def __init__(self, threads: int, table_bytes: int = 1 << 30) -> None:
        self._table_bytes = table_bytes
        self.threads = threads
        self.processor = chosen_processor()
        self.buffers = Buffers()

    def __call__(
        self, operators: list[Operator], wanted: Collection[Value], constants: dict[Value, Array]
    ) -> list[Step]:
        folded = fold(operators, constants, self._table_bytes)
        uses = Counter(value for op in folded for value in op.inputs)
        uses.update(wanted)
        plan_as_reductions(folded, uses)
        compiled, families, budget = set(), {}, self._table_bytes
        for op, planned in folded.items():
            if not can_be_planned(op):
                continue
            if (family := family_of(planned)) and (cost := family.table_bytes(planned)) <= budget:
                families[planned] = family
                budget -= cost
            if planned in families or _is_chained(planned):
                compiled.add(op)
        steps: list[Step] = []
        scratch = _Scratch(self.threads)
        for is_compiled, grouped in groupby(folded, lambda op: op in compiled):
            run = list(grouped)
            if is_compiled and any(op.op not in _RENAMINGS for op in run):
                steps.append(Segment(self, {op: folded[op] for op in run}, families, uses, scratch))
            else:
                steps += run
        return steps


class _Scratch:
    """Working memory for each thread."""

    def __init__(self, threads: int) -> None:
        self._arrays = [allocate(0)] * threads
        self.addresses = [0] * threads

    def reserve(self, size: int) -> None:
        if size > len(self._arrays[0]):
            self._arrays = [allocate(size) for _ in self._arrays]
            self.addresses = list(map(address_of, self._arrays))


class Pass(NamedTuple):
    """Operators that are done in one pass over memory, and the numbers of their tasks."""

    operators: list[Operator]
    tasks: range


class Segment:
    """Consecutive operators that run in one native call. `uses` counts over the whole block."""

    def __init__(
        self,
        compiler: Compiler,
        folded: dict[Operator, Operator],
        families: Mapping[Operator, KernelFamily],
        uses: Counter[Value],
        scratch: _Scratch,
    ) -> None:
        self.operators, operators = list(folded), list(folded.values())
        self._families, self.scratch = families, scratch
        inner_uses = Counter(value for op in operators for value in op.inputs)
        made = dict.fromkeys(op.outputs[0] for op in operators)
        self.inputs = [value for value in inner_uses if value not in made and not value.is_constant]
        self.outputs = [value for value in made if uses[value] > inner_uses[value]]
        self._originals: dict[Value, Value] = {}
        for op in operators:
            if op.op in _RENAMINGS:
                self._originals[op.outputs[0]] = self._original(op.inputs[0])

        self.program = program = Program(compiler.processor, compiler.buffers, self._original)
        self._operands = [program.array(value) for value in self.inputs]
        self.passes = list(self._plan(list(self._groups(simplified(operators, self.outputs)))))
        self._results = [program.array(value) for value in self.outputs]
        program.release_all()
        scratch.reserve(program.scratch_bytes)
        shareable = sum(task.chunks - 1 for task in program.tasks)
        threads = min(compiler.threads, 1 + shareable // _CHUNKS_WORTH_A_THREAD)
        self._tasks = TaskList(program.tasks, compiler.processor, threads)

    def run(self, operands: Sequence[Array]) -> list[Array] | None:
        for place, operand in zip(self._operands, operands, strict=True):
            place[...] = operand
        is_sound = self._tasks.run(self.scratch.addresses)
        return [x.copy() for x in self._results] if is_sound else None

    def timed_run(self, operands: Sequence[Array], record: Record) -> list[Array] | None:
        for place, operand in zip(self._operands, operands, strict=True):
            place[...] = operand
        for operators, numbers in self.passes:
            tasks = TaskList([self.program.tasks[i] for i in numbers], self.program.processor, 1)
            start = perf_counter()
            if not tasks.run(self.scratch.addresses):
                return None
            record(operators, perf_counter() - start)
        return [x.copy() for x in self._results]

    def _original(self, value: Value) -> Value:
        return self._originals.get(value, value)

    def _groups(self, operators: list[Operator]) -> Iterator[list[Operator]]:
        """The operators of each pass. A chain for each size stays open until something reads it."""
        users = {value: op for op in operators for value in op.inputs}
        uses = Counter([*(value for op in operators for value in op.inputs), *self.outputs])

        def only_user(op: Operator) -> Operator | None:
            return users.get(op.outputs[0]) if uses[op.outputs[0]] == 1 else None

        absorbed: set[Operator] = set()
        followers = Followers(operators, self._original, self._families, _MAX_CHAIN)
        chains: dict[int, dict[Value, Operator]] = {}
        for op in operators:
            if op in absorbed or op.op in _RENAMINGS:
                continue
            if op in self._families:
                while chains:
                    yield list(chains.popitem()[1].values())
                group = self._families[op].fusable(op, only_user)
                group += followers.of(op, absorbed)
                absorbed.update(group)
                yield group
                continue
            size = op.outputs[0].size
            for value in map(self._original, op.inputs):
                if value in chains.get(value.size, ()) and (value.size != size or op.op in VIEWS):
                    yield list(chains.pop(value.size).values())
            chains.setdefault(size, {})[op.outputs[0]] = op
            if len(chains[size]) == _MAX_CHAIN:
                yield list(chains.pop(size).values())
        yield from (list(chain.values()) for chain in chains.values())

    def _plan(self, groups: list[list[Operator]]) -> Iterator[Pass]:
        program = self.program
        last_group = {
            self._original(value): number
            for number, group in enumerate(groups)
            for op in group
            for value in (*op.inputs, *op.outputs)
        }
        last_group |= {self._original(value): len(groups) for value in self.outputs}
        for number, group in enumerate(groups):
            first_task = len(program.tasks)
            touched = dict.fromkeys(
                self._original(v) for op in group for v in op.inputs + op.outputs
            )
            program.kept = {value for value in touched if last_group[value] > number}
            if group[0] in self._families:
                self._families[group[0]].plan(program, group)
            else:
                elementwise.plan_chain(program, group)
            for value in touched:
                if last_group[value] == number:
                    program.release(value)
            yield Pass(group, range(first_task, len(program.tasks)))
