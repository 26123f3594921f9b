"""The vocabulary of the operator table."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Literal, NamedTuple

from tosa_lower.tosa_ir.types import DType, Shape

# How an attribute is held: `tuple` is a tuple of ints, and `float` a number of the input's type.
AttributeType = type[int | bool | float | str | bytes | tuple[int, ...] | IntEnum]
Role = Literal["input", "weight", "output"]


class Row(NamedTuple):
    """One allowed combination of types, and the profiles and extensions that it needs.

    If `needs` is empty, either profile has it.
    """

    input: DType
    output: DType
    needs: frozenset[str]
    weight: DType | None = None
    accumulator: DType | None = None


class Argument(NamedTuple):
    """An input or output.

    `type` is a fixed type, a field of the row, or None for any. `rank` is exact where given.
    A `constant` operand may vary only with EXT-DYNAMIC. A `repeated` one is a list, and comes last.
    """

    name: str
    type: DType | Role | None
    rank: int | None = None
    least_rank: int = 0
    constant: bool = False
    repeated: bool = False


class Signature:
    """All that the specification declares of one operator.

    `attributes` are in the schema's order. `needs` is for operators that have no rows.
    """

    def __init__(
        self,
        inputs: Iterable[Argument],
        rows: Iterable[Row],
        rule: Callable[..., Shape | None],
        attributes: dict[str, AttributeType] | None = None,
        outputs: Iterable[Argument] = (Argument("output", "output"),),
        needs: Iterable[str] = (),
    ) -> None:
        self.inputs, self.outputs, self.rows = tuple(inputs), tuple(outputs), tuple(rows)
        self.rule = rule
        self.needs = frozenset(needs)
        self.attributes = attributes or {}
        self.rows_by_input: dict[DType, list[Row]] = {}
        for row in self.rows:
            self.rows_by_input.setdefault(row.input, []).append(row)
        # The operand whose type selects the row; None where the first output does.
        self.typed_input = next((i for i, o in enumerate(self.inputs) if o.type == "input"), None)

    def operands(self, count: int, *, outputs: bool = False) -> tuple[Argument, ...] | None:
        """The declaration of each of `count` inputs or outputs, or None if the count is wrong."""
        declared = self.outputs if outputs else self.inputs
        if not (declared and declared[-1].repeated):
            return declared if len(declared) == count else None
        repeats = count - len(declared) + 1
        # A list that selects the row cannot be empty.
        return declared[:-1] + declared[-1:] * repeats if repeats >= bool(self.rows) else None


def operand_type(operand: Argument, row: Row | None) -> DType | None:
    """The type that an operand has under a row."""
    if isinstance(operand.type, str):
        return None if row is None else getattr(row, operand.type)
    return operand.type
