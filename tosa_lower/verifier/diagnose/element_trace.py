"""Following one element of a layer's result back through its TOSA operators."""

from collections.abc import Iterator, Sequence

import numpy as np

from tosa_lower.errors import shortened
from tosa_lower.reference_runner.ops.quantization import zero_points
from tosa_lower.tosa_ir import Graph, Op, Operator, Value
from tosa_lower.tosa_ir.edit import BlockEditor
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.arrays import gaps
from tosa_lower.verifier.compare.locations import has_role
from tosa_lower.verifier.compare.tally import Fault
from tosa_lower.verifier.proof.formula import ELEMENTWISE_OPS, OPERANDS_WITH_ELEMENTS
from tosa_lower.verifier.results import Element

_MOST_STEPS = 12
_MOST_TERMS = 6
_MOST_INPUTS = 64
_MOST_SHOWN_INPUTS = 8
_RELABEL = (Op.RESHAPE, Op.IDENTITY)
_MOVE = (*_RELABEL, Op.PAD, Op.SLICE, Op.TRANSPOSE)
_CONVOLUTIONS = (Op.CONV2D, Op.CONV3D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D)
_REDUCTIONS = frozenset(op for op in Op if op.name.startswith("REDUCE_")) | {Op.ARGMAX}

Index = tuple[int, ...]


def worst_element(fault: Fault) -> Element:
    """The one that a proof has singled out, or else the furthest off of the wrong ones."""
    expected, actual = fault.expected, fault.actual
    gap = gaps(actual, expected)
    if fault.allowed is not None and not fault.undefined:
        gap = np.where(gap > fault.allowed, gap, 0)
    index = fault.index or tuple(map(int, np.unravel_index(np.argmax(gap), expected.shape)))
    values = expected[index].item(), actual[index].item()
    return Element(list(index), *values, sum=fault.sum, channel=fault.channel)


def trace_element(
    element: Element, graph: Graph, values: dict[Value, Array], unsigned: set[Value]
) -> None:
    """Fill in how `graph`, whose run gave `values`, computed an element of its first output.

    The inputs in `unsigned` hold uint8 bytes.
    """
    tracer = _Tracer(element, graph, values, unsigned)
    steps = list(tracer.steps(graph.main.outputs[0], tuple(element.index)))
    element.steps = ["...", *steps[-_MOST_STEPS:]] if len(steps) > _MOST_STEPS else steps


def trace_lines(element: Element) -> Iterator[str]:
    for name, values in element.inputs.items():
        shown = ", ".join(map(str, values[:_MOST_SHOWN_INPUTS]))
        rest = ", ..." if len(values) > _MOST_SHOWN_INPUTS else ""
        yield f'input "{shortened(name)}": {shown}{rest}'
    yield from element.steps


def _number(array: Array) -> float:
    """As a Python number, with no more digits than its type has."""
    return array.item() if array.dtype.kind in "iub" else float(str(array))


class _Tracer:
    def __init__(
        self, element: Element, graph: Graph, values: dict[Value, Array], unsigned: set[Value]
    ) -> None:
        self._element, self._values, self._unsigned = element, values, unsigned
        self._editor = BlockEditor(graph.main)
        self._seen: set[Value] = set()

    def steps(self, value: Value, index: Index) -> Iterator[str]:
        """The lines for the operators that lead to an element, in the order in which they ran."""
        if value in self._seen or value.data is not None or value.variable:
            return
        self._seen.add(value)
        op, result = self._editor.producer(value), _number(self._values[value][index])
        if value in self._unsigned or (op and op.attributes.get("output_unsigned")):
            result %= 1 << value.dtype.bits
        if op is None:
            self._element.inputs[value.name] = [result]
        elif origin := self._origin(op, index):
            yield from self.steps(*origin)
        elif op.op in _CONVOLUTIONS:
            yield f"{op.op.name}: {self._sum(op, index)} = {result}"
        elif op.op is Op.MATMUL:
            a, b, a_zp, b_zp = (self._values[v] for v in op.inputs)
            terms = self._products(op, a[index[:2]], b[index[0], :, index[2]], a_zp, b_zp)
            yield f"{op.op.name}: {' + '.join(terms)} = {result}"
        elif op.op in _REDUCTIONS:
            axis = op.attributes["axis"]
            rest = index[axis:] if op.op is Op.ARGMAX else index[axis + 1 :]
            row = self._values[op.inputs[0]][(*index[:axis], slice(None), *rest)]
            yield f"{op.op.name}: {self._listed(op, row)} -> {result}"
        elif op.op in (Op.MAX_POOL2D, Op.AVG_POOL2D):
            image = self._values[op.inputs[0]][index[0], ..., index[3]]
            window, _ = _window(op, image, index[1:3], op.attributes["kernel"])
            yield f"{op.op.name}: {self._listed(op, window)} -> {result}"
        elif op.op in ELEMENTWISE_OPS and len(self._seen) < 4 * _MOST_STEPS:
            count = OPERANDS_WITH_ELEMENTS.get(op.op, len(op.inputs))
            places = [
                (v, tuple(np.minimum(index, np.subtract(v.shape, 1)))) for v in op.inputs[:count]
            ]
            for operand, place in places:
                yield from self.steps(operand, place)
            operands = [_number(self._values[operand][place]) for operand, place in places]
            yield f"{op.op.name}: {self._arithmetic(op, operands, index)} -> {result}"
        else:
            yield f"{op.op.name}: element {list(map(int, index))} is {result}"

    def _origin(self, op: Operator, index: Index) -> tuple[Value, Index] | None:
        """The element that an operator has only moved to `index`, if that is all it does."""
        if not op.inputs:
            return None
        x, at = op.inputs[0], np.array(index, int)
        if op.op in _RELABEL:
            flat = np.ravel_multi_index(index, op.outputs[0].shape) if index else 0
            at = np.array(np.unravel_index(flat, x.shape))
        elif op.op is Op.TRANSPOSE:
            at = at[np.argsort(op.attributes["perms"])]
        elif op.op is Op.SLICE:
            at += self._values[op.inputs[1]]
        elif op.op is Op.PAD:
            at -= self._values[op.inputs[1]][::2]
        elif op.op is Op.TILE:
            at %= x.shape
        elif op.op is Op.REVERSE:
            axis = op.attributes["axis"]
            at[axis] = x.shape[axis] - 1 - at[axis]
        elif op.op is Op.CONCAT:
            axis = op.attributes["axis"]
            for x in op.inputs:
                if at[axis] < x.shape[axis]:
                    break
                at[axis] -= x.shape[axis]
        else:
            return None
        return (x, tuple(map(int, at))) if ((at >= 0) & (at < x.shape)).all() else None

    def _listed(self, op: Operator, window: Array) -> str:
        shown = [*map(str, self._note_inputs(op, window)[:_MOST_TERMS])]
        if window.size > _MOST_TERMS:
            shown.append(f"... ({window.size} elements)")
        return ", ".join(shown)

    def _arithmetic(self, op: Operator, operands: list[float], index: Index) -> str:
        text = ", ".join(map(str, operands))
        if op.op is Op.CLAMP:
            return f"{text} into [{op.attributes['min_val']}, {op.attributes['max_val']}]"
        if op.op is Op.MUL and (shift := self._values[op.inputs[2]].item()):
            return f"{text}, shift {shift}"
        if op.op is Op.NEGATE and any(self._values[v].any() for v in op.inputs[1:]):
            before, after = (self._values[v].item() for v in op.inputs[1:])
            return f"-({text} - {_term(before)}) + {_term(after)}"
        if op.op is not Op.RESCALE:
            return text
        channel = index[-1] if op.attributes["per_channel"] else 0
        multiplier, shift = (int(self._values[v][channel]) for v in op.inputs[1:3])
        before, after = zero_points(op, *(self._values[v] for v in op.inputs[3:]))
        code = int(operands[0])
        if op.attributes["input_unsigned"]:
            code %= 1 << op.inputs[0].dtype.bits
        if not has_role(op, "output"):
            self._element.multiplier, self._element.shift = multiplier, shift
        exact = (code - before) * multiplier / 2.0**shift + after
        return (
            f"({code} - {_term(before)}) * multiplier {multiplier} / 2^shift {shift}"
            f" + {_term(after)} = {exact:.5f}, {op.attributes['rounding_mode'].name}"
        )

    def _sum(self, op: Operator, index: Index) -> str:
        image, kernel, bias, image_zp, kernel_zp = (self._values[v] for v in op.inputs)
        batch, *position, channel = index
        if op.op is not Op.DEPTHWISE_CONV2D:
            image, kernel = image[batch], kernel[channel]
        else:
            depth, copy = divmod(channel, kernel.shape[3])
            image, kernel = image[batch, ..., depth], kernel[..., depth, copy]
        image, inside = _window(op, image, position, kernel.shape)
        terms = self._products(op, image, kernel[np.ix_(*inside)], image_zp, kernel_zp)
        return " + ".join([*terms, f"bias {_number(bias[channel % bias.size])}"])

    def _products(
        self, op: Operator, image: Array, kernel: Array, image_zp: Array, kernel_zp: Array
    ) -> list[str]:
        codes = self._note_inputs(op, image)
        weights = [_number(w) - _number(kernel_zp[0]) for w in kernel.ravel()[:_MOST_TERMS]]
        zero = _number(image_zp[0])
        terms = [
            f"({x} - {_term(zero)}) * {_term(w)}" if zero else f"{_term(x)} * {_term(w)}"
            for x, w in zip(codes, weights, strict=False)
        ]
        if image.size > _MOST_TERMS:
            terms.append(f"... ({image.size} products)")
        return terms

    def _note_inputs(self, op: Operator, window: Array) -> list[float]:
        codes, given = (
            [_number(x) for x in window.ravel()[:_MOST_INPUTS]],
            self._given(op.inputs[0]),
        )
        shift = 128 if given in self._unsigned else 0
        self._element.inputs[given.name] = [x + shift for x in codes]
        return codes

    def _given(self, value: Value) -> Value:
        """The input that a value's elements were taken from, unless they were computed."""
        while (producer := self._editor.producer(value)) and (
            producer.op in _MOVE or has_role(producer, "input")
        ):
            value = producer.inputs[0]
        return value


def _window(
    op: Operator, image: Array, position: Sequence[int], sizes: Sequence[int]
) -> tuple[Array, list[Array]]:
    """What one output sees of an image, and for each axis which kernel places are not padding."""
    inside, dilation = [], op.attributes.get("dilation", (1, 1))
    for axis, at in enumerate(position):
        taps, stride = np.arange(sizes[axis]), op.attributes["stride"][axis]
        if op.op is Op.TRANSPOSE_CONV2D:
            places, between = np.divmod(at - op.attributes["out_pad"][2 * axis] - taps, stride)
            places[between != 0] = -1
        else:
            places = at * stride - op.attributes["pad"][2 * axis] + taps * dilation[axis]
        inside.append((places >= 0) & (places < image.shape[axis]))
        image = image.take(places[inside[-1]], axis)
    return image, inside


def _term(number: float) -> str:
    return f"({number})" if number < 0 else str(number)
