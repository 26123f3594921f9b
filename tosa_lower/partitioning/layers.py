"""The layers of a block: operators that should stay together, since wide tensors join them."""

from collections.abc import Iterator, Mapping
from functools import cache

from tosa_lower import provenance
from tosa_lower.tosa_ir import Block, DType, Op, Operator, Value
from tosa_lower.tosa_ir.edit import BlockEditor
from tosa_lower.tosa_ir.target import CONSTANTS

#: How the reason starts of an operator that the target would take.
FOLLOWS = "it stays with its layer's"

_WIDE = (DType.INT32, DType.INT48)
_NARROW = (DType.INT8, DType.INT16)
_PRODUCTS = (Op.CONV2D, Op.CONV3D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D, Op.MATMUL)
_MOVES = (Op.CONCAT, Op.IDENTITY, Op.PAD, Op.RESHAPE, Op.REVERSE, Op.SLICE, Op.TILE, Op.TRANSPOSE)


class SourceLayers:
    """Our own locations name each operator's layer. Without them, its accumulators show it."""

    def __init__(self, block: Block) -> None:
        self._editor = BlockEditor(block)
        #: The operators that compute something, in order.
        self.operators = [x for x in block.operators if x.op not in CONSTANTS]
        is_known = cache(lambda location: any(x.role for x in provenance.parse(location)))
        self._layers: dict[Operator, object] = {
            x: x.location for x in self.operators if is_known(x.location)
        }
        accumulators = _accumulators(self.operators)
        for operator in self.operators:
            self._gather(operator, accumulators)

    def are_together(self, first: Operator, second: Operator) -> bool:
        return self._layers[first] == self._layers[second]

    def with_the_rest(self, refused: Mapping[Operator, str]) -> dict[Operator, str]:
        """`refused`, and the other operators of their layers, each with its reason.

        A convolution or matrix product at the start of such a layer is worth a cut, and stays out.
        """
        causes = {self._layers[x]: x for x in reversed(self.operators) if x in refused}
        kept = set(self._leading_products(refused))
        return {
            x: refused.get(x) or f"{FOLLOWS} {causes[self._layers[x]].op.name}"
            for x in self.operators
            if self._layers[x] in causes and x not in kept
        }

    def _gather(self, first: Operator, accumulators: set[Value]) -> None:
        pending = [first]
        while pending:
            operator = pending.pop()
            if operator not in self._layers:
                self._layers[operator] = first
                for value in accumulators.intersection(operator.outputs):
                    pending += self._editor.users(value)
                for value in accumulators.intersection(operator.inputs):
                    pending += filter(None, [self._editor.producer(value)])

    def _producers_in_layer(self, operator: Operator) -> list[Operator]:
        producers = (self._editor.producer(x) for x in operator.inputs if not x.is_constant)
        return [x for x in producers if x and self.are_together(x, operator)]

    def _leading_products(self, refused: Mapping[Operator, str]) -> Iterator[Operator]:
        """Each with the moves of data before it, and with what narrows and clamps its sums.

        A refused move leaves its result as narrow as it was, so the cut can come just after it.
        """
        moves: set[Operator] = set()
        pending: list[Operator] = []
        for operator in self.operators:
            if operator.op not in (*_MOVES, *_PRODUCTS):
                continue
            if moves.issuperset(producers := self._producers_in_layer(operator)):
                if operator.op in _MOVES:
                    moves.add(operator)
                elif operator not in refused:
                    yield from self._with_narrowing(operator, refused)
                    pending += producers
        while pending:
            if (move := pending.pop()) in moves and move not in refused:
                moves.remove(move)
                pending += self._producers_in_layer(move)
                yield move

    def _with_narrowing(
        self, last: Operator, refused: Mapping[Operator, str]
    ) -> Iterator[Operator]:
        yield last
        while len(last.outputs) == 1 and (user := self._editor.only_user(last.outputs[0])):
            is_ending = last.outputs[0].dtype in _WIDE or user.op in (Op.CLAMP, Op.RESHAPE)
            if user in refused or not is_ending or self._producers_in_layer(user) != [last]:
                return
            yield (last := user)


def _accumulators(operators: list[Operator]) -> set[Value]:
    """The wide tensors that are computed from narrow ones, and are narrowed again."""
    widened: set[Value] = set()
    for operator in operators:
        if any(x in widened or (x.dtype in _NARROW and not x.is_constant) for x in operator.inputs):
            widened.update(x for x in operator.outputs if x.dtype in _WIDE)
    narrowed: set[Value] = set()
    for operator in reversed(operators):
        if any(x in narrowed or x.dtype in _NARROW for x in operator.outputs):
            narrowed.update(widened.intersection(operator.inputs))
    return narrowed
