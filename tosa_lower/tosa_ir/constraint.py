"""A limit that a backend sets on the shapes or attributes of operators, as plain data."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum
from numbers import Integral, Real
from typing import Any

from tosa_lower.errors import InputError
from tosa_lower.tosa_ir.quantities import operators_having, require_known, word_type
from tosa_lower.tosa_ir.rules.inspection import plain
from tosa_lower.tosa_ir.spelling import op_named, unknown
from tosa_lower.tosa_ir.types import Op

_BOUNDS = {"most": "at most", "least": "at least", "multiple_of": "a multiple of"}
_LISTS = ("one_of", "none_of")


@dataclass(frozen=True)
class Constraint:
    """A rule on a `quantity` of some `operators`.

    The rule is one of `most`, `least`, `multiple_of`, `one_of` and `none_of`. A quantity is an
    attribute, such as "stride", or a measure, such as "kernel_height". Where it is a list, a rule
    on single values holds for each element. `when` confines the constraint to operators whose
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
    least: int | None = None
    multiple_of: int | None = None

    def __post_init__(self) -> None:
        given = [self.operators] if isinstance(self.operators, str | Op) else self.operators
        operators = frozenset(map(op_named, given))
        object.__setattr__(self, "operators", operators)
        require_known([self.quantity, *self.when])
        rules = [name for name in (*_BOUNDS, *_LISTS) if getattr(self, name) is not None]
        if len(rules) != 1:
            raise InputError(
                f'the constraint on "{self.quantity}" needs just one of '
                "most, least, multiple_of, one_of and none_of"
            )
        if not operators:
            raise InputError(f'the constraint on "{self.quantity}" lists no operator')
        for name in (self.quantity, *self.when):
            if operators.isdisjoint(operators_having(name)):
                raise InputError(f'{min(operators).name} has no "{name}"')
        read = _bound if rules[0] in _BOUNDS else _choices
        object.__setattr__(self, rules[0], read(self.quantity, rules[0], getattr(self, rules[0])))
        object.__setattr__(self, "when", {k: _as_measured(k, v) for k, v in self.when.items()})

    def __str__(self) -> str:
        verb = "to be" if self.none_of is None else "not to be"
        wanted = [*map(_shown, self.one_of or self.none_of or ())]
        bounds = {words: getattr(self, name) for name, words in _BOUNDS.items()}
        wanted += [f"{words} {bound}" for words, bound in bounds.items() if bound is not None]
        text = f"{self.quantity} {verb} {' or '.join(wanted)}"
        if self.when:
            text += " when " + " and ".join(f"{k} is {_shown(v)}" for k, v in self.when.items())
        return f"{text}, as {self.reason}" if self.reason else text

    def is_broken(self, measure: Callable[[str], Any]) -> bool:
        """`measure` gives each quantity by its name, or None where that is not known."""
        if not all(_is_among(plain(measure(name)), [x]) for name, x in self.when.items()):
            return False
        value = plain(measure(self.quantity))
        if value is None:
            return False
        if self.one_of is not None:
            return not _is_among(value, self.one_of)
        elements = value if isinstance(value, list) else [value]
        if self.none_of is not None:
            return any(x in self.none_of for x in (value, *elements))
        return not all(map(self._is_within_bound, elements))

    def _is_within_bound(self, element: Any) -> bool:
        number: Any = float(element) if isinstance(element, str) else element  # an infinity is text
        if self.multiple_of is not None:
            return bool(number % self.multiple_of == 0)
        return bool(number >= self.least if self.most is None else number <= self.most)


def _is_among(value: Any, choices: Collection[Any]) -> bool:
    return value in choices or (isinstance(value, list) and all(x in choices for x in value))


def _bound(quantity: str, rule: str, number: Any) -> int:
    if word_type(quantity):
        raise InputError(f'"{quantity}" is not a number; limit it with one_of or none_of')
    if isinstance(number, bool) or not isinstance(number, Integral):
        raise InputError(f'the limit on "{quantity}" must be a whole number, not {number!r}')
    if rule == "multiple_of" and int(number) < 1:
        raise InputError("multiple_of must be 1 or more")
    return int(number)


def _choices(quantity: str, rule: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Collection) or not len(values):
        raise InputError(f"{rule} must be a list with at least one value, not {values!r}")
    return [_as_measured(quantity, value) for value in values]


def _as_measured(quantity: str, given: Any) -> Any:
    """A value in the spelling in which it will be measured. Any other would never match."""
    kind, value = word_type(quantity), plain(given)
    if kind is None:
        if not all(isinstance(x, Real) for x in (value if isinstance(value, list) else [value])):
            raise InputError(f'"{quantity}" takes numbers, or true or false, not {given!r}')
        return value
    if not issubclass(kind, Enum):
        return str(value).upper() if quantity.endswith("order") else value
    words = {member.name.lower(): plain(member) for member in kind}
    if quantity.endswith(".operator"):
        words["none"] = "none"
    if str(value).lower() not in words:
        raise unknown(value, f"value of {quantity}", words)
    return words[str(value).lower()]


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)
