"""The record of checking one operator, and the checks that several families share."""

from collections.abc import Mapping, Sequence
from enum import Enum
from math import isfinite
from typing import Any

from tosa_lower.tosa_ir.features import Level
from tosa_lower.tosa_ir.graph import Block, Operator, Value
from tosa_lower.tosa_ir.report import Kind, Violation
from tosa_lower.tosa_ir.types import DType


def plain(value: Any) -> Any:
    """A value as JSON and people read it."""
    if isinstance(value, Enum):
        return str(value) if isinstance(value, DType) else value.name
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, float) and not isfinite(value) else value


class Inspection:
    """What a rule may look at, and where it reports."""

    __slots__ = ("attributes", "blocks", "level", "needs", "operator", "violations")

    def __init__(self, operator: Operator, level: Level, blocks: Mapping[str, Block]) -> None:
        self.operator = operator
        self.attributes = operator.attributes
        self.level = level
        self.blocks = blocks
        self.needs: set[str] = set()
        self.violations: list[Violation] = []

    def report(self, kind: Kind, rule: str, /, **values: Any) -> None:
        shown = {name: plain(value) for name, value in values.items()}
        operator = self.operator
        self.violations.append(Violation(kind, rule, shown, operator.op, None, operator.location))

    def error(self, rule: str, /, **values: Any) -> None:
        self.report("invalid", rule, **values)

    def within_level(self, name: str, numbers: Sequence[int], limit: int) -> None:
        if max(numbers) > limit:
            shown = numbers[0] if len(numbers) == 1 else numbers
            self.report("level", f"{name} is past the level's limit", value=shown, limit=limit)

    def at_least(self, name: str, numbers: Sequence[int], least: int) -> bool:
        if numbers and min(numbers) < least:
            self.error(f"{name} must be at least {least}", **{name: numbers})
            return False
        return True

    def has_length(self, name: str, numbers: Sequence[int], length: int) -> bool:
        if len(numbers) != length:
            self.error(f"{name} must have {length} elements", **{name: numbers})
        return len(numbers) == length

    def agree(self, what: str, **sizes: Any) -> None:
        first, *others = sizes.values()
        if any(other != first for other in others):
            self.error(f"{what} must agree", **sizes)

    def axis(self, x: Value) -> int | None:
        axis: int = self.attributes["axis"]
        if 0 <= axis < x.rank:
            return axis
        self.error("axis must be one of the input's", axis=axis, rank=x.rank)
        return None

    def scalar(self, name: str, operand: Value) -> Any:
        """The one element of an operand of shape [1], if it is known."""
        if operand.shape != (1,):
            self.error(f"{name} must have shape [1]", shape=operand.shape)
        elif operand.data is not None and operand.variable is None:
            return operand.data.item()
        return None

    def zero_point(self, name: str, operand: Value) -> None:
        value = self.scalar(name, operand)
        if value and operand.dtype is not DType.INT8:
            self.error(f"{name} must be 0 for any type but int8", value=value, type=operand.dtype)

    def numbers(self, name: str, operand: Value, length: int | None = None) -> list[int] | None:
        """The elements of a shape operand, if they are known and as many as they should be."""
        if length is not None and operand.shape != (length,):
            self.error(f"{name} must have {length} elements", elements=operand.size)
            return None
        if operand.data is None or operand.dtype is not DType.SHAPE:
            return None
        return list(operand.data.tolist())
