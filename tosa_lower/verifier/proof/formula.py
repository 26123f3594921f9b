"""The elementwise operators that lead from a graph's sums to its result, as a function."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tosa_lower.reference_runner.ops import KERNELS
from tosa_lower.reference_runner.ops.arithmetic import require, store
from tosa_lower.tosa_ir import Op, Operator, RoundingMode, Value
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.proof.algebra import UnprovableError
from tosa_lower.verifier.proof.graph_sums import GraphSums
from tosa_lower.verifier.sources.sums import LinearForm

#: Each element of the result depends only on the elements of the operands in the same place.
ELEMENTWISE_OPS = frozenset(
    {op for op in Op if Op.CLAMP <= op <= Op.GREATER_EQUAL} | {Op.CAST, Op.RESCALE}
)
#: The operands after these are parameters, such as a shift or a zero point.
OPERANDS_WITH_ELEMENTS = {Op.RESCALE: 1, Op.TABLE: 1, Op.NEGATE: 1, Op.MUL: 2}
# TOSA bounds the error of these, and leaves their last bits to the backend.
_APPROXIMATE_OPS = frozenset(
    {Op.ERF, Op.SIGMOID, Op.TANH, Op.POW, Op.COS, Op.EXP, Op.LOG, Op.RECIPROCAL, Op.RSQRT, Op.SIN}
)


class SeveralFormulasError(UnprovableError):
    """The elements come from several operands of a CONCAT or PAD. `operand` says from which."""

    def __init__(self, operand: Array) -> None:
        super().__init__("the graph computes it in several pieces")
        self.operand = operand


@dataclass(eq=False)
class FormulaNode:
    """A value at each of the formula's elements: sums, constants, or an operator's result."""

    value: Value
    sums: LinearForm | None = None
    #: One for each element, or one for all.
    constant: Array | None = None
    op: Operator | None = None
    operands: tuple["FormulaNode", ...] = ()
    parameters: tuple[Array, ...] = ()


class Formula:
    """How the graph computes the elements `places` of a value."""

    def __init__(self, graph: GraphSums, value: Value, places: Array) -> None:
        self._graph, self.places = graph, places
        self._known: dict[Value, list[tuple[Array, FormulaNode]]] = {}
        #: Each node comes after its operands, so the last is the result.
        self.nodes: list[FormulaNode] = []
        try:
            self._node(value, places)
        except RecursionError:
            raise UnprovableError("it has too many operators") from None
        #: For each value on the way, which of its elements are read.
        self.reads: dict[Value, Array] = {}
        for read, found in self._known.items():
            self.reads[read] = np.zeros(read.size, bool)
            for read_places, _ in found:
                self.reads[read][read_places] = True
        self._known.clear()

    @property
    def leaves(self) -> list[tuple[FormulaNode, LinearForm]]:
        return [(node, node.sums) for node in self.nodes if node.sums]

    @property
    def varying_constants(self) -> list[Array]:
        return [t.constant for t in self.nodes if t.constant is not None and t.constant.size > 1]

    @property
    def approximate_op(self) -> Op | None:
        """One whose result may differ from backend to backend."""
        return next((t.op.op for t in self.nodes if t.op and t.op.op in _APPROXIMATE_OPS), None)

    def evaluate(
        self, leaves: Mapping[FormulaNode, Array], elements: Array, *, may_wrap: bool = True
    ) -> Array:
        """The result, for arrays whose last axis stands for `elements`. Raises RequireError."""
        arrays: dict[FormulaNode, Array] = {}
        shape = np.broadcast_shapes(elements.shape, *(x.shape for x in leaves.values()))
        for node in self.nodes:
            if node.constant is not None:
                arrays[node] = node.constant[elements] if node.constant.size > 1 else node.constant
                continue
            if node.op is None:
                exact = leaves[node]
            else:
                exact = _computed(node, node.op, [arrays[t] for t in node.operands], shape)
            arrays[node] = store(exact, node.value.dtype)
            if not may_wrap and node is not self.nodes[-1] and (arrays[node] != exact).any():
                raise UnprovableError("its arithmetic can wrap")
        return np.broadcast_to(arrays[self.nodes[-1]] if may_wrap else exact, shape)

    def _node(self, value: Value, places: Array) -> FormulaNode:
        for known_places, node in self._known.setdefault(value, []):
            if np.array_equal(known_places, places):
                return node
        node = self._new_node(value, places)
        self._known[value].append((places, node))
        if node not in self.nodes:
            self.nodes.append(node)
        return node

    def _new_node(self, value: Value, places: Array) -> FormulaNode:
        graph = self._graph
        if value in graph.constants:
            return _constant(value, graph.constants[value], places)
        if value in graph.sums:
            return FormulaNode(value, sums=graph.sums[value].take(places))
        op = graph.producers[value]
        if copies := graph.copies(op):
            starts, copied = np.cumsum([0, *(v.size for v in copies[0])]), copies[1][places]
            operand = np.searchsorted(starts, copied, side="right") - 1
            if (operand != operand[0]).any():
                raise SeveralFormulasError(operand)
            return self._node(copies[0][operand[0]], copied - starts[operand[0]])
        table = graph.constants.get(op.inputs[0]) if op.op is Op.GATHER else None
        if table is not None and table.size == table.shape[1]:
            operands = (self._node(op.inputs[1], places),)
            return FormulaNode(value, op=op, operands=operands, parameters=(table.ravel(),))
        count = OPERANDS_WITH_ELEMENTS.get(op.op, len(op.inputs))
        if op.op not in ELEMENTWISE_OPS or not all(v in graph.constants for v in op.inputs[count:]):
            reasons = (graph.reasons[v] for v in (value, *op.inputs) if v in graph.reasons)
            raise UnprovableError(next(reasons, f"the proof cannot follow its {op.op.name}"))
        found = [self._node(v, _broadcast(v, value, places)) for v in op.inputs[:count]]
        parameters = [graph.constants[v] for v in op.inputs[count:]]
        if op.attributes.get("rounding_mode") is RoundingMode.INEXACT_ROUND:
            raise UnprovableError("INEXACT_ROUND lets a backend round in its own way")
        if op.op is Op.RESCALE:  # its multipliers and shifts go with the elements
            found += [self._node(v, places % v.size) for v in op.inputs[1:3]]
            parameters = parameters[2:]
        return FormulaNode(value, op=op, operands=tuple(found), parameters=tuple(parameters))


def formulas(graph: GraphSums, value: Value, places: Array) -> Iterator[Formula]:
    """One for each piece of a value that the graph joins from several."""
    try:
        formula = Formula(graph, value, places)
    except SeveralFormulasError as several:
        for operand in np.unique(several.operand):
            yield from formulas(graph, value, places[several.operand == operand])
    else:
        yield formula


def require_all_read(graph: GraphSums, pieces: Sequence[Formula]) -> None:
    """An element that is computed and then dropped may still make the whole result undefined."""
    for value, op in graph.producers.items():
        if value in graph.constants or value in graph.sums or graph.copies(op):
            continue
        if not np.any([f.reads[value] for f in pieces if value in f.reads], axis=0).all():
            raise UnprovableError(f"the graph drops some results of its {op.op.name}")


def _constant(value: Value, data: Array, places: Array) -> FormulaNode:
    flat = np.ravel(data)
    is_uniform = flat.tobytes() == flat[:1].tobytes() * flat.size
    return FormulaNode(value, constant=flat[:1] if is_uniform else flat[places])


def _broadcast(operand: Value, result: Value, places: Array) -> Array:
    if operand.shape == result.shape:
        return places
    numbers = np.arange(operand.size).reshape(operand.shape)
    return np.asarray(np.broadcast_to(numbers, result.shape).ravel()[places])


def _computed(
    node: FormulaNode, op: Operator, operands: list[Array], shape: tuple[int, ...]
) -> Array:
    """By the evaluator's own kernel, before the result is narrowed to its type."""
    if op.op is Op.GATHER:
        (indices,), (table,) = operands, node.parameters
        require((indices >= 0) & (indices < table.size), "index {} is outside the table", indices)
        return np.asarray(table[indices])
    if op.op is Op.RESCALE:
        x, *scaling = operands
        operands = [np.ascontiguousarray(np.broadcast_to(x, shape)), *np.broadcast_arrays(*scaling)]
    reshaped = replace(op, outputs=[replace(node.value, shape=shape)])
    with np.errstate(all="ignore"):
        return np.asarray(KERNELS[op.op](reshaped, *operands, *node.parameters))


def never_falls(formula: Formula) -> bool:
    """Whether each operator, unless it wraps, keeps the order of its operands."""
    return all(_keeps_order(node, node.op) for node in formula.nodes if node.op)


def _keeps_order(node: FormulaNode, op: Operator) -> bool:
    if not all(t.value.dtype.is_integer for t in (node, *node.operands)):
        return False
    last = node.operands[-1].constant
    match op.op:
        case Op.CLAMP | Op.CAST | Op.ADD | Op.MAXIMUM | Op.MINIMUM:
            return True
        case Op.RESCALE:
            return not op.attributes["input_unsigned"]
        case Op.SUB | Op.ARITHMETIC_RIGHT_SHIFT:
            return last is not None
        case Op.MUL | Op.INTDIV:
            return last is not None and bool((last >= 0).all())
        case Op.TABLE:
            # A wider table's slopes can be undefined between the ends of the range.
            is_int8 = node.operands[0].value.dtype.bits == 8
            return is_int8 and bool((np.diff(node.parameters[0].astype(np.int64)) >= 0).all())
        case _:
            return False
