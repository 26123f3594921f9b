"""Limits on what a graph may cost, so that a small file cannot ask for endless memory or time."""

from dataclasses import dataclass, fields
from itertools import chain

from tosa_lower.errors import InputError, LimitError, printable
from tosa_lower.tosa_ir.graph import Block, Graph, Value
from tosa_lower.tosa_ir.nesting import block_depths


@dataclass(frozen=True)
class Limits:
    """The bytes of one tensor and of all held at once, nested blocks, and loop iterations."""

    tensor_bytes: int = 2 << 30
    memory_bytes: int = 8 << 30
    nesting: int = 64
    loop_iterations: int = 1_000_000

    def __post_init__(self) -> None:
        for limit in fields(self):
            if getattr(self, limit.name) < 0:
                raise InputError(f"the limit {limit.name} cannot be negative")

    def require(self, limit: str, amount: int, what: str) -> None:
        """Raise LimitError, led by `what`, if `amount` is past the field named `limit`."""
        allowed = getattr(self, limit)
        if amount > allowed:
            raise LimitError(
                f"{printable(what)}: {amount:,} is past the limit of {allowed:,}; raise it with "
                f"--max-{limit.replace('_', '-')} or Limits({limit}=...)"
            )

    def enforce(self, graph: Graph) -> None:
        """Raise LimitError if evaluating a valid graph would pass a limit on size or nesting."""
        depths = block_depths(graph) or {"main": 0}
        self.require("nesting", max(depths.values()), "the nesting of control flow")
        memory = sum(self._peak_bytes(block) for block in graph.blocks.values())
        self.require("memory_bytes", memory, "the bytes of the tensors held at once")

    def _peak_bytes(self, block: Block) -> int:
        """Constants, variables and inputs stay; any other tensor goes after its last use."""
        last_use = {
            value: index
            for index, operator in enumerate(block.operators)
            for value in chain(operator.inputs, operator.outputs)
        }
        kept: set[Value] = {*block.inputs, *block.outputs}
        kept.update(value for value in last_use if value.data is not None or value.variable)
        for value in chain(block.inputs, last_use):
            if value.nbytes > self.tensor_bytes:
                what = f'the bytes of tensor "{value.name}" {value.type}'
                self.require("tensor_bytes", value.nbytes, what)
        peak = held = sum(value.nbytes for value in kept)
        for index, operator in enumerate(block.operators):
            held += sum(value.nbytes for value in operator.outputs if value not in kept)
            peak = max(peak, held)
            touched = {*operator.inputs, *operator.outputs} - kept
            held -= sum(value.nbytes for value in touched if last_use[value] == index)
        return peak
