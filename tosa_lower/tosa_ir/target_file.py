"""The keys of a target file, which `Target.define` takes too, checked and in one spelling."""

import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from tosa_lower.errors import InputError, naming, printable, shortened
from tosa_lower.files import cause_of
from tosa_lower.tosa_ir.constraint import Constraint
from tosa_lower.tosa_ir.features import EXTENSIONS, LEVELS, PROFILES
from tosa_lower.tosa_ir.quantities import operators_having, require_known
from tosa_lower.tosa_ir.spelling import (
    TypedOp,
    feature_named,
    op_named,
    require_input_type,
    type_named,
    typed_op_named,
    unknown,
)
from tosa_lower.tosa_ir.types import Op

T = TypeVar("T")

_MOST_BYTES = 1 << 20
# A limit for every operator holds for results as well as inputs.
_EVERYWHERE = {"rank": ["tensor_rank"], "channels": ["channels", "output_channels"]}
_WITHOUT_CHANNELS = {Op.RESHAPE, Op.IDENTITY}


def read_keys(path: Path) -> dict[str, Any]:
    """The keys in a file, as `checked_keys` gives them."""
    try:
        size = path.stat().st_size
        if not path.is_file() or size > _MOST_BYTES:
            raise InputError(f"a target must be a plain file, of {_MOST_BYTES:,} bytes at most")
        data = path.read_bytes()
    except OSError as problem:
        raise InputError(f"cannot read: {cause_of(problem)}") from None
    try:
        keys = tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("it is not in UTF-8, as TOML must be; save it so") from None
    except (ValueError, RecursionError) as problem:
        raise InputError(f"it is not valid TOML: {printable(str(problem))}") from None
    return checked_keys(keys)


def checked_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Words become the objects that they name, and `limits` becomes a list of constraints."""
    checked = {}
    for key, value in keys.items():
        if key not in _READERS:
            raise unknown(key, "key of a target", _READERS)
        with naming(key):
            checked[key] = _READERS[key](value)
    return checked


def _expected(what: str, value: object) -> InputError:
    return InputError(f"expected {what}, not {shortened(repr(value))}")


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise _expected("text in quotes", value)
    if "\0" in value:  # which no path may hold
        raise _expected("text without a null character", value)
    return value


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise _expected("true or false", value)
    return value


def _table(value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise _expected("a table of keys and values", value)
    return value


def _set_of(read: Callable[[Any], T]) -> Callable[[Any], frozenset[T]]:
    def read_all(value: Any) -> frozenset[T]:
        words = [value] if isinstance(value, str) else value
        if isinstance(words, Mapping) or not isinstance(words, Collection):
            raise _expected('a list such as ["a", "b"]', value)
        return frozenset(map(read, words))

    return read_all


def _feature_among(known: Collection[str], kind: str) -> Callable[[object], str]:
    def read(word: object) -> str:
        name = feature_named(_text(word).strip())
        if name is None or name not in known:
            raise unknown(word, kind, (name.lower().removeprefix("ext-") for name in known))
        return name

    return read


def _level(value: object) -> str:
    levels = {name.lower(): name for name in LEVELS}
    if _text(value).lower() not in levels:
        raise unknown(value, "level", levels)
    return levels[_text(value).lower()]


def _refuse_misplaced(key: str) -> None:
    if key in _READERS:
        raise InputError(f'"{key}" is a key of the whole target; move it above the first [table]')


def _limits(value: object) -> list[Constraint]:
    """A number is a limit for every operator; a table has those of the operators in its name."""
    constraints = []
    for key, limit in _table(value).items():
        if isinstance(limit, Mapping):
            operators = [op_named(word) for word in re.findall(r"[^\s,]+", str(key))]
            with naming(shortened(key)):
                constraints += [_limit(operators, *pair) for pair in _dotted(limit).items()]
            continue
        _refuse_misplaced(key)
        require_known([key])
        exempt = _WITHOUT_CHANNELS if key == "channels" else set()
        for quantity in _EVERYWHERE.get(key, [key]):
            constraints.append(_limit(operators_having(quantity) - exempt, quantity, limit))
    return constraints


def _limit(operators: Collection[Op], quantity: str, most: Any) -> Constraint:
    _refuse_misplaced(quantity)
    if isinstance(most, int) and most < 0:
        raise InputError(f'the limit on "{quantity}" is negative; for no limit, leave it out')
    return Constraint(operators, quantity, most)


def _constraints(value: object) -> list[Constraint]:
    if not isinstance(value, list | tuple):
        raise InputError("expected a list of tables: write [[constraints]] above each")
    constraints = []
    for number, entry in enumerate(value, 1):
        with naming(f"number {number}"):
            constraints.append(entry if isinstance(entry, Constraint) else _constraint(entry))
    return constraints


def _constraint(entry: object) -> Constraint:
    keys, known = dict(_table(entry)), [field.name for field in fields(Constraint)]
    for key in keys:
        if key not in known:
            _refuse_misplaced(key)
            raise unknown(key, "key of a constraint", known)
    if missing := [key for key in ("operators", "quantity") if key not in keys]:
        raise InputError(f'it lacks the key "{missing[0]}"')
    readers: dict[str, Callable[[Any], Any]] = {
        "operators": _set_of(op_named),
        "quantity": _text,
        "when": _dotted,
        "reason": _text,
        "advisory": _flag,
    }
    for key, read in readers.items():
        if key in keys:
            with naming(key):
                keys[key] = read(keys[key])
    return Constraint(**keys)


def _dotted(value: object) -> dict[str, Any]:
    """TOML reads `producer.shift = 1` as a table within a table."""
    flat: dict[str, Any] = {}
    for key, entry in _table(value).items():
        if isinstance(entry, Mapping):
            flat |= {f"{key}.{inner}": x for inner, x in entry.items()}
        else:
            flat[key] = entry
    return flat


def _existing(word: Any) -> TypedOp:
    """An operator with a type that it never has could be neither allowed nor avoided."""
    op, dtype = typed_op_named(word)
    require_input_type(op, dtype)
    return op, dtype


_READERS: dict[str, Callable[[Any], Any]] = {
    "name": _text,
    "base": _text,
    "profiles": _set_of(_feature_among(PROFILES, "profile")),
    "extensions": _set_of(_feature_among(EXTENSIONS, "extension")),
    "level": _level,
    "operators": _set_of(_existing),
    "types": _set_of(type_named),
    "allow": _set_of(_existing),
    "avoid": _set_of(_existing),
    "constant_weights": _flag,
    "int16_concat": _flag,
    "limits": _limits,
    "constraints": _constraints,
}
