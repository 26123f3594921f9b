"""Planting a bug that can see a whole graph, and remember things between runs. Model-written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tosa_lower.errors import UnpredictableError
from tosa_lower.reference_runner.ops import KERNELS
from tosa_lower.reference_runner.ops.arithmetic import RequireError, store
from tosa_lower.tosa_ir import Block, BlockEditor, DType, Graph, Op, Operator, Value
from tosa_lower.tosa_ir.types import Array, Shape

# Wrong values can keep a loop going for ever. A run that calls this many blocks has hung.
MOST_CALLS = 100_000


@dataclass(frozen=True)
class Bug:
    """`act` is called for each operator in `ops`. It gives wrong results, or None for right."""

    name: str
    kind: str
    description: str
    ops: tuple[Op, ...]
    act: Callable[["Step"], Array | list[Array] | None]


def collector(bugs: list[Bug], kind: str):
    """A decorator that takes operators, and adds a function to `bugs` under its docstring."""

    def for_operators(*ops: Op):
        def add(act):
            bugs.append(Bug(act.__name__, kind, act.__doc__, ops, act))
            return act

        return add

    return for_operators


@dataclass
class Frame:
    """One execution of a block: its tensors, and the steps that it has taken so far."""

    editor: BlockEditor
    tensors: dict[Value, Array] = field(default_factory=dict)
    steps: dict[Operator, "Step"] = field(default_factory=dict)
    constants: set[Value] = field(default_factory=set)


class Step:
    """One execution of an operator. `step[0]` or `step["weight"]` is the array of an operand."""

    def __init__(self, device: "Device", frame: Frame, operator: Operator) -> None:
        self.device, self.frame, self.operator = device, frame, operator
        self.op, self.attributes = operator.op, operator.attributes
        self.inputs, self.outputs = operator.inputs, operator.outputs
        self.operands = [device.read(frame, value) for value in operator.inputs]

    def __getitem__(self, operand: int | str) -> Array:
        return self.operands[self._position(operand)]

    def _position(self, operand: int | str) -> int:
        if isinstance(operand, int):
            return operand
        stand_ins = replace(self.operator, inputs=list(range(len(self.inputs))))
        return stand_ins.operand(operand)

    # Computing

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @cached_property
    def results(self) -> list[Array]:
        """The right results for these operands."""
        if self.op in (Op.CONST, Op.CONST_SHAPE):
            return [self.output.data]
        if self.op is Op.COND_IF:
            branch = "then_graph" if self[0].item() else "else_graph"
            return self.call(branch, self.operands[1:])
        if self.op is Op.WHILE_LOOP:
            values = self.operands
            while self.call("cond_graph", values)[0].item():
                values = self.call("body_graph", values)
            return values
        return _compute(self.operator, self.operands)

    @property
    def result(self) -> Array:
        return self.results[0]

    def redo(self, *, shape: Shape | None = None, dtype: DType | None = None, **changes) -> Array:
        """The result with some operands or attributes changed, and perhaps another output."""
        operands, attributes = list(self.operands), dict(self.attributes)
        for name, changed in changes.items():
            if name in attributes:
                attributes[name] = changed
            else:
                operands[self._position(name)] = np.asarray(changed)
        inputs = [replace(v, shape=x.shape) for v, x in zip(self.inputs, operands, strict=True)]
        output = Value("", dtype or self.output.dtype, shape or self.output.shape)
        return _compute(Operator(self.op, inputs, [output], attributes), operands)[0]

    def call(self, attribute: str, inputs: Sequence[Array]) -> list[Array]:
        """Run the block that an attribute such as "body_graph" names."""
        return self.device.call(self.device.graph.blocks[self.attributes[attribute]], inputs)

    # Looking at the graph

    @property
    def earlier(self) -> list["Step"]:
        """The steps that this execution of the block has finished, in order."""
        return list(self.frame.steps.values())

    def source(self, operand: int, *ops: Op, shared: bool = False) -> "Step | None":
        """The step in `ops` that made an operand. Unless `shared`, only this one may use it."""
        value, editor = self.inputs[operand], self.frame.editor
        step = self.frame.steps.get(editor.producer(value))
        if step and step.op in ops and (shared or editor.only_user(value)):
            return step
        return None

    def is_constant(self, operand: int) -> bool:
        """Whether a compiler could work out this operand from constants alone."""
        return self.inputs[operand] in self.frame.constants

    def is_scratch(self, value: Value) -> bool:
        """Whether an operator of this block writes `value` at run time."""
        return bool(self.frame.editor.producer(value)) and value not in self.frame.constants

    def is_output(self, value: Value) -> bool:
        return self.frame.editor.is_output(value)

    def is_read_later(self, value: Value) -> bool:
        users = self.frame.editor.users(value)
        return any(user is not self.operator and user not in self.frame.steps for user in users)

    def is_needed_later(self, value: Value) -> bool:
        return self.is_read_later(value) or self.is_output(value)

    # Changing memory

    def overwrite(self, value: Value, array: Array) -> None:
        """Whatever reads the tensor `value` from now on gets `array`."""
        self.frame.tensors[value] = array.reshape(value.shape)


class Device:
    """A valid graph of known shapes, loaded on a device that has `bug`, or none."""

    def __init__(self, bug: Bug | None, graph: Graph) -> None:
        self.bug, self.graph = bug, graph
        self.variables = {v.variable: v.data for v in graph.variables() if v.data is not None}
        #: Whatever the bug wants to keep from one step, or one run, to the next.
        self.memory: dict = {}
        #: How many runs have begun.
        self.runs = 0
        self._calls = 0
        self._editors = {block: BlockEditor(block) for block in graph.blocks.values()}

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """The outputs of one run. Variables and `memory` carry over to the next."""
        self.runs, self._calls = self.runs + 1, 0
        try:
            with np.errstate(all="ignore"):
                return [np.array(x) for x in self.call(self.graph.main, inputs)]
        except RequireError as failure:
            raise UnpredictableError(f"the result is unpredictable: {failure}") from None

    def call(self, block: Block, inputs: Sequence[Array]) -> list[Array]:
        self._calls += 1
        if self._calls > MOST_CALLS:
            raise RequireError("the run does not end")
        frame = Frame(self._editors[block])
        self._write(frame, block.inputs, inputs)
        for operator in block.operators:
            if operator.op is not Op.VARIABLE:
                self._execute(Step(self, frame, operator))
        return [self.read(frame, value) for value in block.outputs]

    def read(self, frame: Frame, value: Value) -> Array:
        if value.variable is None:
            return frame.tensors[value]
        if value.variable not in self.variables:
            raise RequireError("a variable is read before it is written")
        return self.variables[value.variable]

    def _write(self, frame: Frame, values: Sequence[Value], arrays: Sequence[Array]) -> None:
        for value, array in zip(values, arrays, strict=True):
            if value.variable is None:
                frame.tensors[value] = array
            else:
                self.variables[value.variable] = array

    def _execute(self, step: Step) -> None:
        frame = step.frame
        wrong = self.bug.act(step) if self.bug and step.op in self.bug.ops else None
        if wrong is not None:
            arrays = wrong if isinstance(wrong, list) else [wrong]
            step.results = [
                store(x, value.dtype).reshape(value.shape)
                for x, value in zip(arrays, step.outputs, strict=True)
            ]
        self._write(frame, step.outputs, step.results)
        frame.steps[step.operator] = step
        if frame.constants.issuperset(step.inputs) and not step.operator.called_blocks:
            frame.constants.update(v for v in step.outputs if v.variable is None)


def _compute(operator: Operator, operands: Sequence[Array]) -> list[Array]:
    result = KERNELS[operator.op](operator, *operands)
    results = result if isinstance(result, tuple) else (result,)
    return [store(x, value.dtype) for x, value in zip(results, operator.outputs, strict=True)]


def padded(image: Array, pad: Sequence[int], fill) -> Array:
    """An NHWC image with a (top, bottom, left, right) border of `fill`."""
    (top, bottom, left, right), (batches, height, width, channels) = pad, image.shape
    shape = (batches, top + height + bottom, left + width + right, channels)
    result = np.full(shape, fill, image.dtype)
    result[:, top : top + height, left : left + width] = image
    return result


def run_with(bug: Bug | None, graph: Graph, inputs: Sequence[Array]) -> list[Array]:
    """The outputs of the first run of `graph` on a device that has `bug`."""
    return Device(bug, graph).run(inputs)
