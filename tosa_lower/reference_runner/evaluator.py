"""Evaluating a valid graph, one step at a time."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from dataclasses import replace

import numpy as np

from tosa_lower.errors import (
    InputError,
    InvalidGraphError,
    LimitError,
    UnpredictableError,
    UnsupportedError,
    printable,
)
from tosa_lower.reference_runner.ops import KERNELS
from tosa_lower.reference_runner.ops.arithmetic import RequireError, store
from tosa_lower.reference_runner.schedule import Fuser, Schedule, has_dynamic_operand, schedule
from tosa_lower.tosa_ir import Block, Graph, Limits, Op, Operator, Target, Value, check_operator
from tosa_lower.tosa_ir.types import Array

# Called with the input arrays and the operator's implementation_attrs; gives the output arrays.
CustomFunction = Callable[[list[Array], bytes], Sequence[Array]]
# A key is an operator_name, or a (domain_name, operator_name) pair.
CustomFunctions = Mapping[str | tuple[str, str], CustomFunction]
Variables = dict[str, Array]

# Levels bound what a device must do. The evaluator is bounded by Limits instead.
ANY_LEVEL = Target(level="none")


class Evaluator:
    """Plans a graph that the checker has passed, and runs it on arrays of exactly its types."""

    def __init__(self, graph: Graph, limits: Limits, custom: CustomFunctions) -> None:
        self.graph = graph
        self._limits = limits
        self._fuse: Fuser | None = None
        self._schedules: dict[tuple[Block, bool], tuple[Sequence[Value], Schedule]] = {}
        operators = [operator for block in graph.blocks.values() for operator in block.operators]
        self._dynamic = {operator for operator in operators if has_dynamic_operand(operator)}
        self._custom = {o: self._find(o, custom) for o in operators if o.op is Op.CUSTOM}
        self._variables: Variables = {}
        self._iterations = self._branches = 0

    def use(self, fuse: Fuser) -> None:
        """From now on, let `fuse` replace the operators that it can do faster."""
        self._fuse = fuse
        self._schedules.clear()

    def run(
        self, inputs: Sequence[Array], variables: Variables, wanted: Sequence[Value]
    ) -> list[Array]:
        """The `wanted` tensors of the entry block, which may share memory with anything.

        Entries of `variables` are replaced as the graph writes them.
        """
        self._variables, self._iterations, self._branches = variables, 0, 0
        # Infinities and NaNs are ordinary results. Unlike `np.errstate`, a copy of the context
        # cannot leave the caller's setting changed after an interrupt.
        context = copy_context()
        context.run(np.seterr, all="ignore")
        try:
            return context.run(self._run_block, self.graph.main, inputs, wanted)
        except RecursionError:
            raise LimitError("control flow is nested past Python's recursion limit") from None

    def schedule_for_outputs(self) -> Schedule | None:
        """That of the entry block, once a run has made it."""
        _, plan = self._schedules.get((self.graph.main, True), ((), None))
        return plan

    def _call(self, name: str, inputs: Sequence[Array]) -> list[Array]:
        block = self.graph.blocks[name]
        return self._run_block(block, inputs, block.outputs)

    def _run_block(
        self, block: Block, inputs: Sequence[Array], wanted: Sequence[Value]
    ) -> list[Array]:
        # A block keeps two schedules, so that calls for its outputs and calls for inner tensors
        # can alternate without planning again.
        key = block, wanted is block.outputs
        if key not in self._schedules or self._schedules[key][0] != wanted:
            self._schedules[key] = wanted, schedule(block, wanted, self._fuse)
        _, plan = self._schedules[key]
        tensors = dict(plan.constants)
        self._write(block.inputs, inputs, tensors)
        for step, last_uses in plan.steps:
            if isinstance(step, Operator):
                self._evaluate(step, tensors)
            elif (results := step.run([tensors[value] for value in step.inputs])) is not None:
                self._write(step.outputs, results, tensors)
            else:  # a REQUIRE failed: repeat the step in NumPy, whose error names the element
                for operator in step.operators:
                    self._evaluate(operator, tensors)
            for value in last_uses:
                tensors.pop(value, None)
        try:
            return [self._read(value, tensors) for value in wanted]
        except RequireError as failure:
            raise UnpredictableError(f"an output is unpredictable: {failure}") from None

    def _read(self, value: Value, tensors: dict[Value, Array]) -> Array:
        if value.variable is None:
            return tensors[value]
        if value.variable not in self._variables:
            raise RequireError(f'variable "{printable(value.variable)}" has not been written')
        return self._variables[value.variable]

    def _write(
        self, values: Sequence[Value], arrays: Sequence[Array], tensors: dict[Value, Array]
    ) -> None:
        for value, array in zip(values, arrays, strict=True):
            if value.variable is None:
                tensors[value] = array
            else:
                self._variables[value.variable] = array.copy()

    def _evaluate(self, operator: Operator, tensors: dict[Value, Array]) -> None:
        try:
            results = self.compute(operator, [self._read(v, tensors) for v in operator.inputs])
        except RequireError as failure:
            message = f"{self._place(operator)}: the result is unpredictable: {failure}"
            raise UnpredictableError(message) from None
        self._write(operator.outputs, results, tensors)

    def compute(self, operator: Operator, operands: list[Array]) -> Sequence[Array]:
        """One operator's results. Every operator that is not fused passes through here."""
        if operator.op is Op.COND_IF:
            return self._branch(operator, operands[0].item(), operands[1:])
        if operator.op is Op.WHILE_LOOP:
            return self._loop(operator, operands)
        if operator.op is Op.CUSTOM:
            return self._call_custom(operator, operands)
        if operator in self._dynamic:
            self._check_operands(operator, operands)
        result = KERNELS[operator.op](operator, *operands)
        results = result if isinstance(result, tuple) else (result,)
        return [store(x, value.dtype) for x, value in zip(results, operator.outputs, strict=True)]

    def _branch(self, operator: Operator, condition: bool, values: list[Array]) -> list[Array]:
        # Branches that each call the next block twice take exponential time without any loop.
        self._branches += 1
        if self._branches > max(self._limits.loop_iterations, Limits.loop_iterations):
            what = f"{self._place(operator)}: the number of branches taken"
            self._limits.require("loop_iterations", self._branches, what)
        return self._call(operator.attributes["then_graph" if condition else "else_graph"], values)

    def _loop(self, operator: Operator, values: list[Array]) -> list[Array]:
        while self._call(operator.attributes["cond_graph"], values)[0].item():
            # One count for the whole run, so that nested loops cannot multiply the limit.
            self._iterations += 1
            if self._iterations > self._limits.loop_iterations:
                what = f"{self._place(operator)}: the number of loop iterations"
                self._limits.require("loop_iterations", self._iterations, what)
            values = self._call(operator.attributes["body_graph"], values)
        return values

    def _check_operands(self, operator: Operator, operands: list[Array]) -> None:
        """Apply the rules that the checker could not, now that every operand is known."""
        inputs = [
            replace(value, data=array, variable=None)
            for value, array in zip(operator.inputs, operands, strict=True)
        ]
        if found := check_operator(replace(operator, inputs=inputs), ANY_LEVEL).violations:
            rules = "; ".join(str(rule._replace(op=None, location="")) for rule in found)
            raise InvalidGraphError(f"{self._place(operator)}: {rules}")

    def _find(self, operator: Operator, custom: CustomFunctions) -> CustomFunction:
        key = operator.attributes["domain_name"], operator.attributes["operator_name"]
        function = custom.get(key) or custom.get(key[1])
        if function is None:
            raise UnsupportedError(
                f"{self._place(operator)}: no function is registered for it; "
                "give --plugin a plug-in that evaluates it, or in Python, "
                f"give one with Runner(graph, custom={{{key!r}: function}})"
            )
        return function

    def _call_custom(self, operator: Operator, operands: list[Array]) -> list[Array]:
        copies = [array.copy() for array in operands]
        given = self._custom[operator](copies, bytes(operator.attributes["implementation_attrs"]))
        results = [np.array(x) for x in (given if isinstance(given, list | tuple) else [given])]
        got = [f"{array.dtype}{list(array.shape)}" for array in results]
        expected = [f"{value.dtype.numpy}{list(value.shape)}" for value in operator.outputs]
        if got != expected:
            raise InputError(
                f"{self._place(operator)}: its function returned ({', '.join(got)}), "
                f"but the graph declares ({', '.join(expected)})"
            )
        return results

    def _place(self, operator: Operator) -> str:
        block = next(b for b in self.graph.blocks.values() if operator in b.operators)
        prefix = "" if block is self.graph.main else f'block "{block.name}" '
        source = f" (from {operator.location})" if operator.location else ""
        index = block.operators.index(operator)
        return printable(f"{prefix}operator {index} {operator.op.name}{source}")
