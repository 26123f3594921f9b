"""A limit that a backend sets on the shapes or attributes of operators, as plain data."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from tosa_lower.errors import InputError
from tosa_lower.tosa_ir.quantities import require_known
from tosa_lower.tosa_ir.rules.inspection import plain
from tosa_lower.tosa_ir.types import Op


@dataclass(frozen=True)
class Constraint:
    """For `operators`, a `quantity` is at `most` so much, or is `one_of` or `none_of` some values.

    A quantity is an attribute, such as "stride", or a measure, such as "kernel_height". Where it
    is a list, `most` holds for each element. `when` confines the constraint to operators whose
    other quantities have given values. `reason` is added to the message. An `advisory` constraint
    is only about speed: `convert` keeps to it where it has an exact form, and `check` ignores it.
    Everything can be given as strings, numbers, lists and dictionaries.
    """

    operators: Collection[Op | str]
    quantity: str
    most: int | None = None
    one_of: Collection[Any] | None = field(default=None, hash=False)
    when: Mapping[str, Any] = field(default_factory=dict, hash=False)
    reason: str = ""
    none_of: Collection[Any] | None = field(default=None, hash=False)
    advisory: bool = False

    def __post_init__(self) -> None:
        names = [op.name if isinstance(op, Op) else op.upper() for op in self.operators]
        if unknown := [name for name in names if name not in Op.__members__]:
            raise InputError(f"a constraint names the unknown operators {unknown}")
        require_known([self.quantity, *self.when])
        if [self.most, self.one_of, self.none_of].count(None) != 2:
            raise InputError(
                f'the constraint on "{self.quantity}" needs just one of most, one_of and none_of'
            )
        object.__setattr__(self, "operators", frozenset(Op[name] for name in names))
        object.__setattr__(self, "when", {name: plain(value) for name, value in self.when.items()})
        for name in ("one_of", "none_of"):
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, plain(list(values)))

    def __str__(self) -> str:
        choices = " or ".join(map(_shown, self.one_of or self.none_of or ()))
        verb = "to be" if self.none_of is None else "not to be"
        text = f"{self.quantity} {verb} {choices or f'at most {self.most}'}"
        if self.when:
            text += " when " + " and ".join(f"{k} is {_shown(v)}" for k, v in self.when.items())
        return f"{text}, as {self.reason}" if self.reason else text

    def is_broken(self, measure: Callable[[str], Any]) -> bool:
        """`measure` gives each quantity by its name, or None where that is not known."""
        if any(plain(measure(name)) != wanted for name, wanted in self.when.items()):
            return False
        value = plain(measure(self.quantity))
        if value is None:
            return False
        if self.one_of is not None:
            return value not in self.one_of
        if self.none_of is not None:
            return value in self.none_of
        return any(number > self.most for number in (value if isinstance(value, list) else [value]))


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
