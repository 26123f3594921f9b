"""A TOSA graph in memory. It knows no file format."""

from dataclasses import dataclass, field
from importlib import import_module
from math import prod
from typing import Any, Protocol

from tosa_lower.errors import InputError
from tosa_lower.tosa_ir.description import HELD_AS, Description
from tosa_lower.tosa_ir.types import Array, DType, Op, Shape

_BLOCK_ATTRIBUTES = {
    Op.COND_IF: ("then_graph", "else_graph"),
    Op.WHILE_LOOP: ("cond_graph", "body_graph"),
}
#: The names of each operator's inputs, which the operator table fills in.
OPERAND_NAMES: dict[Op, tuple[str, ...]] = {}


@dataclass(eq=False, slots=True)
class Value:
    """A tensor, or a shape operand (whose dtype is SHAPE and whose shape is its length).

    Values compare by identity; the name is for files and people. `data` holds a constant's
    elements or a variable's initial ones. `variable` is the name of the variable that this tensor
    is: an IDENTITY from it reads the variable, and an IDENTITY into it writes it.
    """

    name: str
    dtype: DType
    shape: Shape
    data: Array | None = field(default=None, repr=False)
    variable: str | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def type(self) -> str:
        """As messages show it: `int8[1, 8]`."""
        return f"{self.dtype}{list(self.shape)}"

    @property
    def nbytes(self) -> int:
        """The bytes that it takes as an array."""
        return prod(self.shape) * self.dtype.itemsize

    @property
    def is_constant(self) -> bool:
        return self.data is not None and self.variable is None


@dataclass(eq=False, slots=True)
class Operator:
    """One operator. Operands are in the specification's order.

    `attributes` uses the schema's field names, and holds ints, bools, tuples of ints, enumerations,
    strings and bytes; CLAMP's bounds are Python numbers. `location` names the source operator
    that it came from, as in `operator 17 ADD "block3/add"`.
    """

    op: Op
    inputs: list[Value]
    outputs: list[Value]
    attributes: dict[str, Any] = field(default_factory=dict)
    location: str = ""

    def operand(self, name: str) -> Value:
        """The input that the specification calls `name`, such as "weight" or "input_zp".

        Of a list, such as CONCAT's, this is the first.
        """
        names = OPERAND_NAMES[self.op][: len(self.inputs)]
        if name not in names:
            known = ", ".join(names) or "none"
            raise InputError(f"{self.op.name} has no operand {name!r}; it has {known}")
        return self.inputs[names.index(name)]

    @property
    def called_blocks(self) -> tuple[str, ...]:
        """The names of the blocks that a COND_IF or WHILE_LOOP runs."""
        return tuple(self.attributes.get(name, "") for name in _BLOCK_ATTRIBUTES.get(self.op, ()))


@dataclass(eq=False, slots=True)
class Block:
    """A basic block: operators in execution order. Every constant has its CONST among them.

    No name that is made up for a value is one of `reserved_names`. Files do not store those.
    """

    name: str = "main"
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    reserved_names: frozenset[str] = frozenset()


@dataclass(eq=False, slots=True)
class Graph:
    """The entry block `main`, and the blocks that COND_IF and WHILE_LOOP name.

    `description` says what the inputs and outputs mean. Whoever changes their meaning must replace
    it. If a file's description could not be believed, `description_fault` says why.
    """

    blocks: dict[str, Block]
    version: str = "1.0.0"
    description: Description | None = None
    description_fault: str = ""

    def __str__(self) -> str:
        """One line for each operator, as `tosa-lower inspect` shows it."""
        # The printer is built on these classes, so it is looked up only now.
        return str(import_module("tosa_lower.tosa_ir.printer").to_text(self))

    @property
    def main(self) -> Block:
        return self.blocks["main"]

    def current_description(self) -> Description | None:
        """`description`, unless an edit has left the graph with other inputs or outputs."""
        description, main = self.description, self.blocks.get("main")
        if description is None or main is None:
            return None
        sides = (description.inputs, main.inputs), (description.outputs, main.outputs)
        for tensors, values in sides:
            described = [(t.name, HELD_AS.get(t.source_type), t.shape) for t in tensors]
            if described != [(value.name, value.dtype, value.shape) for value in values]:
                return None
        return description

    def variables(self) -> list[Value]:
        """The variable tensors that operators touch, in order of first use."""
        found = {
            value: None
            for block in self.blocks.values()
            for operator in block.operators
            for values in (operator.inputs, operator.outputs)
            for value in values
            if value.variable is not None
        }
        return list(found)


class HasGraph(Protocol):
    """What `convert` returns, for the functions that lie below it."""

    @property
    def graph(self) -> Graph: ...


def graph_of(source: Graph | HasGraph) -> Graph:
    graph = getattr(source, "graph", source)
    if not isinstance(graph, Graph):
        raise InputError(f"expected a Graph or convert's result, not {type(source).__name__}")
    return graph
