"""Walking, editing and cutting TOSA blocks."""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from tosa_lower.editing import Editor
from tosa_lower.errors import InputError, InvalidGraphError
from tosa_lower.tosa_ir.builder import Builder
from tosa_lower.tosa_ir.graph import Block, Graph, Operator, Value
from tosa_lower.tosa_ir.spelling import op_named
from tosa_lower.tosa_ir.types import Op

# A custom operator may do anything, and a called block may write a variable.
_MAY_HAVE_EFFECTS = frozenset({Op.CUSTOM, Op.COND_IF, Op.WHILE_LOOP})


class Extracted(NamedTuple):
    """A part of a block as a graph of its own."""

    graph: Graph
    #: The copy of each value of the original that the part has.
    copies: dict[Value, Value]


class BlockEditor(Editor[Operator, Value]):
    """Walks and edits one block. Make edits inside `with BlockEditor(block) as editor`.

    A variable has no producer, and the operators that write it are kept.
    """

    def __init__(self, block: Block) -> None:
        if not isinstance(block, Block):
            kind = type(block).__name__
            raise InputError(f"a BlockEditor takes a Block, such as `graph.main`, not a {kind}")
        super().__init__(block.operators)
        self.block = block

    def producer(self, edge: Value) -> Operator | None:
        return super().producer(edge) if edge.variable is None else None

    def is_output(self, edge: Value) -> bool:
        return edge in self._outputs

    def chains(
        self, *pattern: Op | Collection[Op], optional: Sequence[Op | Collection[Op]] = ()
    ) -> Iterator[list[Operator]]:
        """Each run of operators of these kinds, in which one's result is used only by the next.

        A run goes on through as many of the `optional` kinds as follow it, in their order. Runs do
        not overlap, and the block may be edited between them.
        """
        steps = [_kinds(step) for step in (*pattern, *optional)]
        taken: set[Operator] = set()
        for first in self.nodes():
            chain, following = [], first if first in self else None
            for place, kinds in enumerate(steps):
                if following and following.op in kinds and following not in taken:
                    chain.append(following)
                    following = self._next_in_chain(following)
                elif place < len(pattern):
                    break
            if chain and len(chain) >= len(pattern):
                taken.update(chain)
                yield chain

    def _next_in_chain(self, operator: Operator) -> Operator | None:
        is_plain = len(operator.outputs) == 1 and operator.outputs[0].variable is None
        return self.only_user(operator.outputs[0]) if is_plain else None

    def replace(self, old: Value, new: Value, *, keeping: Container[Operator] = ()) -> None:
        """Make the users of `old`, apart from `keeping`, take `new`, of the same type and shape.

        If `old` is an output of the block, `new` takes its place and, if it has none, its name.
        """
        if (old.dtype, old.shape) != (new.dtype, new.shape):
            raise InvalidGraphError(f"{old.type} cannot be replaced by {new.type}")
        if self.is_output(old):
            new.name = new.name or old.name
        super().replace(old, new, keeping=keeping)

    @contextmanager
    def building(self, before: Operator | None = None) -> Iterator[Builder]:
        """A Builder whose operators go just ahead of `before`, with its location, or at the end."""
        builder = Builder(Block(), before.location if before else "")
        yield builder
        for operator in builder.block.operators:
            self.insert(operator, before)

    def forward(self, operator: Operator, equal: Value) -> bool:
        """Erase an operator in favour of an earlier value that equals its result, if possible.

        A name passes to an unnamed replacement, so that the source tensor can still be found. An
        output of the block stays a tensor of its own, with its name.
        """
        (old,) = operator.outputs
        if old.variable is not None or equal.variable is not None:
            return False
        is_boundary = self.is_output(equal) or equal in self._inputs
        if self.is_output(old) and (is_boundary or equal.name or equal.data is not None):
            return False
        if not is_boundary:
            equal.name = equal.name or old.name
        self.replace(old, equal)
        self.erase(operator)
        return True

    def extract(
        self,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        blocks: Mapping[str, Block] | None = None,
    ) -> Extracted:
        """A copy of what computes `outputs` from `inputs`, with those of `blocks` that it calls.

        Inputs of the block that it also needs are added after `inputs`. A variable that it reads
        brings its writers along. Constants' data is shared, not copied.
        """
        cuts = dict.fromkeys(inputs)
        operators = self.upstream(outputs, cuts)
        read = {value for operator in operators for value in operator.inputs}.union(outputs)
        cuts.update(dict.fromkeys(value for value in self.block.inputs if value in read))
        copies = {value: replace(value, data=None) for value in cuts}

        def copy(value: Value) -> Value:
            if value not in copies:
                copies[value] = replace(value)
            return copies[value]

        block = Block(inputs=list(copies.values()))
        for operator in operators:
            # A result that is also a cut gets a copy of its own, which nothing reads.
            results = [replace(v, name="") if v in cuts else copy(v) for v in operator.outputs]
            operands, attributes = list(map(copy, operator.inputs)), dict(operator.attributes)
            block.operators.append(
                Operator(operator.op, operands, results, attributes, operator.location)
            )
        block.outputs = list(map(copy, outputs))
        return Extracted(Graph({"main": block, **called_blocks(operators, blocks or {})}), copies)

    @cached_property
    def _inputs(self) -> set[Value]:
        return set(self.block.inputs)

    @cached_property
    def _outputs(self) -> set[Value]:
        return set(self.block.outputs)

    def _replace_output(self, old: Value, new: Value) -> None:
        self.block.outputs[:] = [new if value is old else value for value in self.block.outputs]
        self._outputs.remove(old)
        self._outputs.add(new)

    def _has_effects(self, node: Operator) -> bool:
        return node.op in _MAY_HAVE_EFFECTS or any(v.variable is not None for v in node.outputs)

    def _writers(self, edge: Value) -> Sequence[Operator]:
        if edge.variable is None:
            return super()._writers(edge)
        return [op for op in self._places if any(v.variable == edge.variable for v in op.outputs)]


def _kinds(step: Op | Collection[Op]) -> set[Op]:
    """A name is read as its operator, since it would otherwise match nothing."""
    return {op_named(step)} if isinstance(step, Op | str) else set(map(op_named, step))


def called_blocks(operators: Iterable[Operator], blocks: Mapping[str, Block]) -> dict[str, Block]:
    """The blocks that these operators run, directly or not."""
    found: dict[str, Block] = {}
    pending = list(operators)
    while pending:
        for name in pending.pop().called_blocks:
            if name not in blocks:
                raise InvalidGraphError(f"the block {name!r} is called, so give the graph's blocks")
            if name not in found:
                found[name] = blocks[name]
                pending += found[name].operators
    return found
