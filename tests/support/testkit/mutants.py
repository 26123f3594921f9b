"""Graphs with one constant, attribute, operator or wire changed, and what `verify` says of them."""

from collections.abc import Iterator
from enum import Enum
from itertools import islice
from typing import NamedTuple

import numpy as np

from testkit.networks import attention, image_network
from testkit.verifying import DIGITS, change_constant
from tosa_lower import Runner, convert, serializer
from tosa_lower.errors import TosaLowerError, UnpredictableError
from tosa_lower.tosa_ir import NanMode, Op, check
from tosa_lower.verifier import verify
from tosa_lower.verifier.arrays import gaps, is_float, magnitudes
from tosa_lower.verifier.compare.tolerance import TOLERANCE
from tosa_lower.verifier.inputs.sampling import sampled_inputs
from tosa_lower.verifier.sources.formats import open_source

_FAMILIES = (
    (Op.ADD, Op.SUB, Op.MAXIMUM, Op.MINIMUM),
    (Op.REDUCE_SUM, Op.REDUCE_MAX, Op.REDUCE_MIN),
    (Op.EXP, Op.TANH, Op.SIGMOID, Op.ERF, Op.RSQRT, Op.RECIPROCAL, Op.ABS),
    (Op.ARITHMETIC_RIGHT_SHIFT, Op.LOGICAL_RIGHT_SHIFT, Op.LOGICAL_LEFT_SHIFT),
    (Op.BITWISE_AND, Op.BITWISE_OR, Op.BITWISE_XOR),
    (Op.EQUAL, Op.GREATER, Op.GREATER_EQUAL),
)
_WITH_NAN_MODE = (Op.MAXIMUM, Op.MINIMUM, Op.REDUCE_MAX, Op.REDUCE_MIN)


def _pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _changed_number(rng, number):
    if isinstance(number, float | np.floating):
        return _pick(rng, [number * 0.99, number / 2, -number, number + 0.1, number - 1])
    step = _pick(rng, [1, 1, 2, 1 << int(rng.integers(max(abs(int(number)).bit_length(), 1)))])
    return int(number) + step * _pick(rng, [-1, 1])


def constant(rng, graph, op):
    """One element of an operand, by as little as 1."""
    places = [place for place, value in enumerate(op.inputs) if value.is_constant]
    if not places:
        return None
    place = _pick(rng, places)
    data = np.array(op.inputs[place].data)
    index = int(rng.integers(data.size))
    old = data.flat[index]
    data.flat[index] = np.array(_changed_number(rng, old)).astype(data.dtype)
    is_shape = op.inputs[place].dtype.name == "SHAPE"
    change_constant(graph, op, place, lambda _: data)
    if is_shape:
        graph.main.operators[0].op = Op.CONST_SHAPE
    new = data.flat[index]
    return None if new == old else f"operand {place} [{index}] is {new}, not {old}"


def attribute(rng, graph, op):
    if not op.attributes:
        return None
    name = _pick(rng, list(op.attributes))
    old = op.attributes[name]
    if isinstance(old, Enum):
        new = _pick(rng, list(type(old)))
    elif isinstance(old, bool):
        new = not old
    elif isinstance(old, tuple):  # another order, or a unit moved from one place to another
        moved = np.add(old, rng.permutation([1, -1, *[0] * (len(old) - 2)])[: len(old)])
        new = tuple(map(int, _pick(rng, [rng.permutation(old), moved])))
    else:
        new = _changed_number(rng, old)
    op.attributes[name] = new
    shown = [getattr(value, "name", value) for value in (new, old)]
    return None if new == old else f"{name} is {shown[0]}, not {shown[1]}"


def operator(rng, graph, op):
    """Another of its family, or none at all."""
    family = next((family for family in _FAMILIES if op.op in family), ())
    old, op.op = op.op, _pick(rng, [*family, Op.IDENTITY])
    op.attributes = {key: value for key, value in op.attributes.items() if key == "axis"}
    if op.op is Op.IDENTITY:
        op.inputs, op.attributes = op.inputs[:1], {}
    elif op.op in _WITH_NAN_MODE:
        op.attributes["nan_mode"] = NanMode.PROPAGATE
    elif op.op is Op.ARITHMETIC_RIGHT_SHIFT:
        op.attributes["round"] = False
    return None if op.op is old else f"it is {op.op.name}"


def wire(rng, graph, op):
    """An operand, or an output of the graph, is another tensor of the same type."""
    place, main = int(rng.integers(len(op.inputs))), graph.main
    if op.outputs[0] in main.outputs and op.inputs[place].type == op.outputs[0].type:
        main.outputs[main.outputs.index(op.outputs[0])] = op.inputs[place]
        return f"the graph gives its operand {place} as an output instead"
    old, earlier = op.inputs[place], main.operators[: main.operators.index(op)]
    values = [*main.inputs, *(value for other in earlier for value in other.outputs)]
    others = [v for v in values if v is not old and v.type == old.type and not v.is_constant]
    if not others:
        return None
    op.inputs[place] = _pick(rng, others)
    return f"operand {place} is %{op.inputs[place].name}, not %{old.name}"


KINDS = (constant, constant, attribute, operator, wire)


class Subject(NamedTuple):
    name: str
    model: bytes
    match: str = "micro"


def built_subjects():
    return [
        Subject("digits", DIGITS.read_bytes()),
        Subject("image int8", image_network("int8")),
        Subject("image float32", image_network("float32", with_softmax=True)),
        Subject("image uint8", image_network("uint8"), "litert"),
        Subject("attention int8", attention("int8"), "litert"),
        Subject("attention float32", attention("float32")),
        Subject("image int16", image_network("int16")),
    ]


class Mutant(NamedTuple):
    subject: Subject
    kind: str
    change: str
    graph: bytes
    original: bytes


def mutants(subjects, seed=0) -> Iterator[Mutant]:
    """An endless stream. Each is valid TOSA, since one that is not is refused at once."""
    rng = np.random.default_rng(seed)
    originals = [convert(subject.model, match=subject.match).to_bytes() for subject in subjects]
    while True:
        for subject, original in zip(subjects, originals, strict=True):
            kind = _pick(rng, KINDS)
            for _ in range(100):  # a small graph may have no such mutant
                graph = serializer.from_bytes(original)
                op = _pick(rng, [op for op in graph.main.operators if op.inputs])
                place = f"{op.op.name} %{op.outputs[0].name} of {op.location}"
                with np.errstate(over="ignore"):
                    change = kind(rng, graph, op)
                if change and not check(graph).violations:
                    data = serializer.to_bytes(graph)
                    yield Mutant(subject, kind.__name__, f"{place}: {change}", data, original)
                    break


FAILED = ("failed by sampling", "failed by --exhaustive")
ESCAPED = "passed, but changes an output"


def fate(mutant, runs=400):
    """What `verify` makes of a mutant. One that passes is run beside the original to see why."""
    for outcome, exhaustive in zip(FAILED, (False, True), strict=True):
        try:
            report = verify(mutant.subject.model, mutant.graph, exhaustive=exhaustive)
        except TosaLowerError as error:
            if error.exit_status != 1:
                raise
            return outcome
        if not report.ok:
            return outcome
    worst = _largest_change(mutant, runs)
    if worst > TOLERANCE:
        return ESCAPED
    if worst:
        return "passed, and changes floats within the tolerance"
    return "passed, and is proved equal" if report.proved else "passed, and changed no output"


def _largest_change(mutant, runs):
    """As a share of the element, or of 1. The inputs are not those that `verify` samples."""
    original, changed = (Runner(x, engine="numpy") for x in (mutant.original, mutant.graph))
    stream, worst = sampled_inputs(open_source(mutant.subject.model, {}), seed=1), 0.0
    for number, inputs in enumerate(islice(stream, runs)):
        inputs = [x * 3 ** (number % 5 - 1) if is_float(x) else x for x in inputs]
        try:
            results = zip(changed.run(inputs), original.run(inputs), strict=True)
        except UnpredictableError:
            return np.inf
        for ours, right in results:
            size = np.maximum(magnitudes(right), 1) if is_float(right) else 1
            worst = max(worst, float((gaps(ours, right) / size).max()))
    return worst
