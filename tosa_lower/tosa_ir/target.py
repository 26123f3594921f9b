"""What a backend accepts: profiles, extensions, a level, operators, types, and limits."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from tosa_lower.errors import InputError, naming, printable
from tosa_lower.tosa_ir.constraint import Constraint
from tosa_lower.tosa_ir.features import EXTENSIONS, LEVELS, PRO_FP, PRO_INT, PROFILES, Level
from tosa_lower.tosa_ir.graph import Operator
from tosa_lower.tosa_ir.quantities import require_known
from tosa_lower.tosa_ir.spelling import (
    TypedOp,
    feature_named,
    require_input_type,
    split_off_file,
    type_named,
    typed_op_named,
)
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import DType, Op

#: Says of a valid operator that the target takes it (True), or not (False, or the reason).
Predicate = Callable[[Operator], bool | str]

#: These only hold a constant, which is judged with the operators that read it.
CONSTANTS = frozenset({Op.CONST, Op.CONST_SHAPE})

_PRESET_FILES = ("ethos-u55", "ethos-u85")
_MOST_BASES = 8
# Each of these is of use only with one of its types.
_TYPES_OF_FEATURES = {
    PRO_INT: {dtype for dtype in DType if dtype.is_integer},
    PRO_FP: {dtype for dtype in DType if dtype.is_float},
    "EXT-INT16": {DType.INT16, DType.INT48},
    "EXT-INT4": {DType.INT4},
    "EXT-BF16": {DType.BF16},
    "EXT-FP8E4M3": {DType.FP8E4M3},
    "EXT-FP8E5M2": {DType.FP8E5M2},
}
_HOW_TO_SPELL = (
    "start with all, pro-int, pro-fp, ethos-u55, ethos-u85 or a .toml file, then add +EXTENSION, "
    "-EXTENSION, +OPERATOR, -OPERATOR, -OPERATOR:TYPE, +constant_weights, +int16_concat or "
    "+level=none"
)


@dataclass(frozen=True)
class Target:
    """A backend's abilities. The default is all of TOSA 1.0 at level 8K.

    An entry of `avoid` is an operator and the input type to which the ban is limited, or None.
    `constant_weights` says that a convolution's weights and bias must be constants.
    `constraints` limit the shapes and attributes of the operators that it has.
    `int16_concat` lets mappings use CONCAT on int16, which EXT-INT16 has but tosa-opt refuses.
    `types`, if given, are the only ones that operands and results may have, parameters aside.
    `predicate` is asked about each operator that passes the rest, constants aside. It returns True
    to take it, and False or a reason to refuse it.
    """

    name: str = "all"
    profiles: frozenset[str] = frozenset(PROFILES)
    extensions: frozenset[str] = frozenset(EXTENSIONS)
    level: str = "8K"
    avoid: frozenset[tuple[Op, DType | None]] = frozenset()
    constant_weights: bool = False
    constraints: tuple[Constraint, ...] = ()
    int16_concat: bool = False
    types: frozenset[DType] | None = None
    predicate: Predicate | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        for kind, known in (("profiles", PROFILES), ("extensions", EXTENSIONS)):
            given = getattr(self, kind)
            if unknown := [word for word in given if feature_named(word) not in known]:
                raise InputError(f"unknown {kind} {unknown}; choose from {', '.join(known)}")
            object.__setattr__(self, kind, frozenset(map(feature_named, given)))
        object.__setattr__(self, "avoid", frozenset(map(typed_op_named, self.avoid)))
        object.__setattr__(self, "constraints", tuple(self.constraints))
        if self.types is not None:
            object.__setattr__(self, "types", frozenset(map(type_named, self.types)))
        if self.level not in LEVELS:
            raise InputError(f'unknown level "{self.level}"; choose from {", ".join(LEVELS)}')
        if not (self.predicate is None or callable(self.predicate)):
            raise InputError(f"a predicate is a function of an operator, not {self.predicate!r}")

    def __str__(self) -> str:
        return self.name

    @classmethod
    def parse(cls, text: "str | os.PathLike[str] | Target") -> "Target":
        """Read a preset or a .toml file, with any changes: `pro-int+int16-reduce_max:int32`."""
        if isinstance(text, Target):
            return text
        if isinstance(text, os.PathLike):
            return cls._from_file(Path(text), 0)
        return cls._spelled(text, Path(), 0)

    @classmethod
    def define(
        cls,
        name: str,
        *,
        base: "str | os.PathLike[str] | Target | None" = None,
        predicate: Predicate | None = None,
        **keys: Any,
    ) -> "Target":
        """A target from the keys of a target file, and a `predicate` that adds to its base's."""
        from tosa_lower.tosa_ir.target_file import checked_keys

        with naming(f'target "{name}"'):
            start = None if base is None else cls.parse(base)
            target = cls._from_keys(start, checked_keys({"name": name, **keys}))
            inherited = target.predicate
            target = replace(target, predicate=predicate or inherited)
        if inherited is None or predicate is None:
            return target
        return replace(target, predicate=lambda op: _objection(inherited, op) or predicate(op))

    def has(self, feature: str) -> bool:
        """Whether it has a profile or extension: "pro-fp", "doubleround" or "EXT-INT16"."""
        name = feature_named(feature)
        if name is None:
            raise InputError(f'"{feature}" is neither a profile nor an extension of TOSA 1.0')
        return name in self.profiles or name in self.extensions

    def allows(self, op: Op, dtype: DType | None = None) -> bool:
        """Whether it runs `op` on inputs of `dtype`, or on any type when none is given."""
        if (op, None) in self.avoid:
            return False
        features = self.profiles | self.extensions
        signature = OPERATORS[op]
        if not signature.rows:
            return signature.needs <= features
        return any(
            dtype in (None, row.input)
            and row.needs <= features
            and (op, row.input) not in self.avoid
            and (self.types is None or op in CONSTANTS or {row.input, row.output} <= self.types)
            for row in signature.rows
        )

    def accepts(self, op: Op, **quantities: Any) -> bool:
        """Whether these quantities keep within its constraints on `op`, as in `stride=(4, 4)`."""
        require_known(quantities)
        return not any(op in c.operators and c.is_broken(quantities.get) for c in self.constraints)

    def objection(self, operator: Operator) -> str:
        """Why its predicate refuses an operator, or "" if it does not."""
        if self.predicate is None or operator.op in CONSTANTS:
            return ""
        return _objection(self.predicate, operator)

    @property
    def is_selective(self) -> bool:
        """Whether it may refuse what its profiles, extensions and level allow."""
        is_narrowed = self.avoid or self.constraints or self.constant_weights or self.predicate
        return bool(is_narrowed) or self.types is not None or type(self) is not Target

    @property
    def bounds(self) -> Level:
        """The sizes that its level allows."""
        return LEVELS[self.level]

    # From a file's keys

    @classmethod
    def _from_file(cls, path: Path, depth: int) -> "Target":
        from tosa_lower.tosa_ir.target_file import read_keys  # the default target needs no TOML

        with naming(str(path)):
            keys: dict[str, Any] = {"name": path.stem, **read_keys(path)}
            if "base" in keys and depth == _MOST_BASES:
                raise InputError(f"base: the files form a circle, or a chain of over {depth}")
            with naming("base"):
                base = (
                    cls._spelled(keys["base"], path.parent, depth + 1) if "base" in keys else None
                )
            return cls._from_keys(base, keys)

    @classmethod
    def _from_keys(cls, base: "Target | None", keys: Mapping[str, Any]) -> "Target":
        target = base or cls("", frozenset(), frozenset())
        features = {*keys.get("profiles", ()), *keys.get("extensions", ())}
        if "types" in keys:
            usable = {name for name, types in _TYPES_OF_FEATURES.items() if types & keys["types"]}
            if useless := features.intersection(_TYPES_OF_FEATURES) - usable:
                raise InputError(f"types: it lists none for {min(useless)}; add one, or drop that")
            for name in _TYPES_OF_FEATURES.keys() - usable:
                target = target._without(name)
            if base is None:
                features |= usable if "profiles" not in keys else usable.intersection(PROFILES)
        for name in features:
            target = target._with(name)
        if not target.profiles:
            raise InputError('it has no profile; give "base", "profiles" or "types"')
        avoid = target.avoid
        if "operators" in keys:
            avoid = _allowing({(op, None) for op in set(Op) - CONSTANTS}, keys["operators"])
        avoid = _allowing(avoid, keys.get("allow", ())).union(keys.get("avoid", ()))
        constraints = (*target.constraints, *keys.get("constraints", ()), *keys.get("limits", ()))
        plain_keys = keys.keys() & {"name", "level", "types", "constant_weights", "int16_concat"}
        return replace(
            target, avoid=avoid, constraints=constraints, **{key: keys[key] for key in plain_keys}
        )

    # From a spelling

    @classmethod
    def _spelled(cls, text: str, folder: Path, depth: int) -> "Target":
        file, changes = split_off_file(text)
        if file:
            target = cls._from_file(folder / file, depth)
            target = replace(target, name=target.name + changes)
        else:
            target = cls(text, frozenset(), frozenset())
        for minus, word in re.findall(r"(-?)((?:pro-|ext-|ethos-)?[^-+,\s]+)", changes.lower()):
            target = target._without(word) if minus else target._with(word)
        if not target.profiles:
            raise InputError(printable(f'target "{text}" has no profile: {_HOW_TO_SPELL}'))
        return target

    def _with(self, word: str) -> "Target":
        if word == "all" or word in _PRESET_FILES:
            preset = _preset(word)
            return replace(
                self,
                profiles=self.profiles | preset.profiles,
                extensions=self.extensions | preset.extensions,
                avoid=self.avoid | preset.avoid,
                constant_weights=self.constant_weights or preset.constant_weights,
                constraints=tuple(dict.fromkeys((*self.constraints, *preset.constraints))),
                int16_concat=self.int16_concat or preset.int16_concat,
            )
        if word == "constant_weights":
            return replace(self, constant_weights=True)
        if word == "int16_concat":
            return replace(self, int16_concat=True)
        if word.startswith("level="):
            return replace(self, level=word.removeprefix("level=").replace("8k", "8K"))
        name = feature_named(word)
        if name in PROFILES:
            return replace(self, profiles=self.profiles | {name})
        if name in EXTENSIONS:
            profiles = self.profiles | {base for base in [EXTENSIONS[name]] if base}
            return replace(self, profiles=profiles, extensions=self.extensions | {name})
        return replace(self, avoid=_allowing(self.avoid, [self._typed_op(word, word)]))

    def _without(self, word: str) -> "Target":
        if name := feature_named(word):
            gone = {name, *(extension for extension, base in EXTENSIONS.items() if base == name)}
            return replace(self, profiles=self.profiles - gone, extensions=self.extensions - gone)
        return replace(self, avoid=self.avoid | {self._typed_op(word, f"-{word}")})

    def _typed_op(self, word: str, written: str) -> TypedOp:
        try:
            return typed_op_named(word)
        except InputError:
            message = f'target "{self.name}": "{written}" is unknown; {_HOW_TO_SPELL}'
            raise InputError(printable(message)) from None


@cache
def _preset(name: str) -> Target:
    if name == "all":
        return Target()
    return Target.parse(Path(__file__).with_name("presets") / f"{name}.toml")


def _allowing(avoid: Iterable[TypedOp], allowed: Iterable[TypedOp]) -> frozenset[TypedOp]:
    """`avoid` without these. Allowing one type of a banned operator leaves its others banned."""
    banned = set(avoid)
    for op, dtype in allowed:
        require_input_type(op, dtype)
        if dtype is None:
            banned = {entry for entry in banned if entry[0] is not op}
        elif (op, None) in banned:
            banned.remove((op, None))
            banned.update((op, other) for other in OPERATORS[op].rows_by_input if other != dtype)
        else:
            banned.discard((op, dtype))
    return frozenset(banned)


def _objection(predicate: Predicate, operator: Operator) -> str:
    answer: object = predicate(operator)
    if answer is None or answer == "":  # either could mean yes or no
        raise InputError(
            f"a target's predicate returned {answer!r} for {operator.op.name}; "
            "return True to take an operator, and False or a reason to refuse it"
        )
    if isinstance(answer, str):
        return answer
    return "" if answer else "its predicate says no"
