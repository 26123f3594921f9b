"""The table of alternatives, and what they all use."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from tosa_lower.tosa_ir import Op, Operator, Value
from tosa_lower.tosa_mappings.context import Context

#: The fault of an operator that the target lacks altogether, or for its type.
LACKING = "operator"

#: Emits the same result in another way, or returns None if that does not apply. It is given the
#: operator and, after a convolution, the RESCALE of its sums, which it then replaces too.
Form = Callable[..., Value | None]
F = TypeVar("F", bound=Form)


class _Registration(NamedTuple):
    ops: frozenset[Op]
    faults: frozenset[str]
    form: Form


_ENTRIES: list[_Registration] = []


def replaces(*ops: Op, faults: Iterable[str] = (LACKING,)) -> Callable[[F], F]:
    """Register a form that mends `faults`, which are the quantities of broken constraints."""

    def register(form: F) -> F:
        _ENTRIES.append(_Registration(frozenset(ops), frozenset(faults), form))
        return form

    return register


def forms_for(op: Op, faults: set[str]) -> list[Form]:
    """In the order of their definition, which is that of their cost."""
    return [entry.form for entry in _ENTRIES if op in entry.ops and entry.faults & faults]


def number(parameter: Value) -> int:
    """The value of a constant zero point or shift."""
    assert parameter.data is not None
    return int(parameter.data.item())


def halves(b: Context, x: Value, axis: int) -> list[Value]:
    half = x.shape[axis] // 2
    return [b.slice_axis(x, axis, 0, half), b.slice_axis(x, axis, half, x.shape[axis] - half)]


def with_inputs(b: Context, operator: Operator, *inputs: Value) -> Value:
    """A copy of an operator that keeps its input's shape, with other leading inputs."""
    result = Value("", operator.outputs[0].dtype, inputs[0].shape)
    operands = [*inputs, *operator.inputs[len(inputs) :]]
    copy = Operator(operator.op, operands, [result], dict(operator.attributes), operator.location)
    b.tosa.block.operators.append(copy)
    return result
