"""Dividing a block into segments for the compiled kernels, and each segment into tasks."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

import numpy as np

from tosa_lower.reference_runner.compiled import elementwise, pooling, products, resize
from tosa_lower.reference_runner.compiled.dispatch import run_tasks
from tosa_lower.reference_runner.compiled.folding import fold
from tosa_lower.reference_runner.compiled.program import Buffers, Program, allocate
from tosa_lower.reference_runner.compiled.window_sums import plan_as_reductions
from tosa_lower.reference_runner.schedule import Step, has_dynamic_operand
from tosa_lower.tosa_ir import Op, Operator, Value
from tosa_lower.tosa_ir.types import Array

_RENAMINGS = (Op.RESHAPE, Op.IDENTITY)
_POOLING = (*pooling.POOLS, *pooling.REDUCTIONS)
_UNCHAINED = (*products.OPS, *_POOLING, Op.RESIZE, *elementwise.ASSEMBLIES)
_MAX_CHAIN = 128  # bounds the registers of an elementwise program
_CHUNKS_WORTH_A_THREAD = 24


def _table_bytes(op: Operator) -> int:
    if op.op in products.OPS:
        return products.table_bytes(op)
    return pooling.table_bytes(op) if op.op in pooling.POOLS else 0


def _is_compiled(op: Operator) -> bool:
    if any(value.variable is not None for value in (*op.inputs, *op.outputs)):
        return False
    if op.op in _RENAMINGS:
        return all(value.is_constant for value in op.inputs[1:])
    if op.op in products.OPS:
        return products.takes(op)
    if op.op in _POOLING:
        return pooling.takes(op)
    return resize.takes(op) if op.op is Op.RESIZE else elementwise.takes(op)


class Compiler:
    """A `Fuser`. Its segments share their memory, so they must run one at a time.

    Operators whose tables would take a block past `table_bytes` are left to NumPy.
    """

    def __init__(self, threads: int, table_bytes: int = 1 << 30) -> None:
        self._table_bytes = table_bytes
        self.threads = threads
        self.buffers = Buffers()
        self._scratches = [allocate(0)]

    def __call__(
        self, operators: list[Operator], wanted: Collection[Value], constants: dict[Value, Array]
    ) -> list[Step]:
        folded = fold(operators, constants, self._table_bytes)
        uses = Counter(value for op in folded for value in op.inputs)
        uses.update(wanted)
        plan_as_reductions(folded, uses)
        compiled, budget = set(), self._table_bytes
        for op, planned in folded.items():
            cost = _table_bytes(planned)
            if cost <= budget and not has_dynamic_operand(op) and _is_compiled(planned):
                compiled.add(op)
                budget -= cost
        steps: list[Step] = []
        for is_compiled, grouped in groupby(folded, lambda op: op in compiled):
            run = list(grouped)
            if is_compiled and any(op.op not in _RENAMINGS for op in run):
                steps.append(Segment(self, {op: folded[op] for op in run}, uses))
            else:
                steps += run
        return steps

    def scratches(self, threads: int, size: int) -> list[Array]:
        if threads > len(self._scratches) or size > len(self._scratches[0]):
            size = max(size, len(self._scratches[0]))
            self._scratches = [allocate(size) for _ in range(self.threads)]
        return self._scratches[:threads]


class Segment:
    """Consecutive operators that run in one native call. `uses` counts over the whole block."""

    def __init__(
        self, compiler: Compiler, folded: dict[Operator, Operator], uses: Counter[Value]
    ) -> None:
        self.operators, operators = list(folded), list(folded.values())
        self._compiler, self._uses = compiler, uses
        inner_uses = Counter(value for op in operators for value in op.inputs)
        made = dict.fromkeys(op.outputs[0] for op in operators)
        self.inputs = [value for value in inner_uses if value not in made and not value.is_constant]
        self.outputs = [value for value in made if uses[value] > inner_uses[value]]
        self._originals: dict[Value, Value] = {}
        for op in operators:
            if op.op in _RENAMINGS:
                self._originals[op.outputs[0]] = self._original(op.inputs[0])

        self._program = program = Program(compiler.buffers, self._original)
        self._operands = [program.array(value) for value in self.inputs]
        self._plan(list(self._groups(operators)))
        self._results = [program.array(value) for value in self.outputs]
        program.release_all()
        self.tasks = program.tasks
        self._records = np.array(program.tasks, np.int64)
        shareable = sum(task.chunks - 1 for task in program.tasks)
        self._threads = min(compiler.threads, 1 + shareable // _CHUNKS_WORTH_A_THREAD)

    def run(self, operands: Sequence[Array]) -> list[Array] | None:
        for place, operand in zip(self._operands, operands, strict=True):
            place[...] = operand
        scratches = self._compiler.scratches(self._threads, self._program.scratch_bytes)
        return [x.copy() for x in self._results] if run_tasks(self._records, scratches) else None

    def _original(self, value: Value) -> Value:
        return self._originals.get(value, value)

    def _groups(self, operators: list[Operator]) -> Iterator[list[Operator]]:
        """The operators that each pass over memory does."""
        users = {value: op for op in operators for value in op.inputs}

        def only_user(op: Operator) -> Operator | None:
            return users.get(op.outputs[0]) if self._uses[op.outputs[0]] == 1 else None

        absorbed: set[Operator] = set()
        chain: dict[Value, Operator] = {}
        size = 0
        for op in operators:
            if op in absorbed or op.op in _RENAMINGS:
                continue
            reorders_chain = op.op in elementwise.VIEWS and self._original(op.inputs[0]) in chain
            continues = op.op not in _UNCHAINED and op.outputs[0].size == size
            if chain and (reorders_chain or not continues or len(chain) == _MAX_CHAIN):
                yield list(chain.values())
                chain = {}
            if op.op in _UNCHAINED:
                group = products.fusable(op, only_user) if op.op in products.OPS else [op]
                absorbed.update(group)
                yield group
            else:
                chain[op.outputs[0]], size = op, op.outputs[0].size
        if chain:
            yield list(chain.values())

    def _plan(self, groups: list[list[Operator]]) -> None:
        program = self._program
        last_group = {
            self._original(value): number
            for number, group in enumerate(groups)
            for op in group
            for value in (*op.inputs, *op.outputs)
        }
        last_group |= {self._original(value): len(groups) for value in self.outputs}
        for number, group in enumerate(groups):
            first = group[0]
            touched = dict.fromkeys(
                self._original(v) for op in group for v in op.inputs + op.outputs
            )
            if first.op in products.OPS:
                products.plan(program, group)
            elif first.op in _POOLING:
                pooling.plan(program, first)
            elif first.op is Op.RESIZE:
                resize.plan(program, first)
            elif first.op in elementwise.ASSEMBLIES:
                elementwise.plan_assembly(program, first)
            else:
                kept = {value for value in touched if last_group[value] > number}
                elementwise.plan_chain(program, group, kept)
            for value in touched:
                if last_group[value] == number:
                    program.release(value)
