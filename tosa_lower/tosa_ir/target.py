"""What a backend accepts: profiles, extensions, a level, operators to avoid, and limits."""

import re
from dataclasses import dataclass, replace
from typing import Any

from tosa_lower.errors import InputError
from tosa_lower.tosa_ir.constraint import Constraint
from tosa_lower.tosa_ir.features import EXTENSIONS, LEVELS, PROFILES, Level
from tosa_lower.tosa_ir.quantities import require_known
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import DType, Op

_ETHOS_U = "pro-int+int16+int4+variable+doubleround+inexactround+int16_concat"
_PRESETS = {
    "all": "+".join((*PROFILES, *EXTENSIONS)),
    "ethos-u55": f"""{_ETHOS_U} +constant_weights
        -gather -scatter -intdiv -select -equal -greater -greater_equal
        -bitwise_and -bitwise_or -bitwise_xor -bitwise_not -logical_and -logical_or -logical_xor
        -logical_not -logical_right_shift -logical_left_shift:int8 -logical_left_shift:int16
        -arithmetic_right_shift:int8 -arithmetic_right_shift:int16 -argmax:int16 -matmul:int16
        -transpose_conv2d:int16
        -reduce_all -reduce_any -reduce_max:int32 -reduce_min:int32 -reverse:int32
        -cast:bool -concat:bool -identity:bool -pad:bool -reshape:bool -reverse:bool -slice:bool
        -tile:bool -transpose:bool""",
    "ethos-u85": f"{_ETHOS_U}+controlflow",
}
_HOW_TO_SPELL = (
    "start with all, pro-int, pro-fp, ethos-u55 or ethos-u85, then add +EXTENSION, -EXTENSION, "
    "-OPERATOR, -OPERATOR:TYPE, +constant_weights, +int16_concat or +level=none"
)


def _feature(word: str) -> str | None:
    """The specification's name for a profile or extension, however it is spelled."""
    name = word.upper().replace("_", "-")
    return next((n for n in (name, f"EXT-{name}") if n in PROFILES or n in EXTENSIONS), None)


def _constraints_of(preset: str) -> tuple[Constraint, ...]:
    if not preset.startswith("ethos-"):
        return ()
    from tosa_lower.tosa_ir import ethos  # most conversions need not build these

    return ethos.U55_CONSTRAINTS if preset == "ethos-u55" else ethos.U85_CONSTRAINTS


@dataclass(frozen=True)
class Target:
    """A backend's abilities. The default is all of TOSA 1.0 at level 8K.

    An entry of `avoid` is an operator and the input type to which the ban is limited, or None.
    `constant_weights` says that a convolution's weights and bias must be constants.
    `constraints` limit the shapes and attributes of the operators that it has.
    `int16_concat` lets mappings use CONCAT on int16, which EXT-INT16 has but tosa-opt refuses.
    """

    name: str = "all"
    profiles: frozenset[str] = frozenset(PROFILES)
    extensions: frozenset[str] = frozenset(EXTENSIONS)
    level: str = "8K"
    avoid: frozenset[tuple[Op, DType | None]] = frozenset()
    constant_weights: bool = False
    constraints: tuple[Constraint, ...] = ()
    int16_concat: bool = False

    def __post_init__(self) -> None:
        for kind, known in (("profiles", PROFILES), ("extensions", EXTENSIONS)):
            given = getattr(self, kind)
            if unknown := [word for word in given if _feature(word) not in known]:
                raise InputError(f"unknown {kind} {unknown}; choose from {', '.join(known)}")
            object.__setattr__(self, kind, frozenset(map(_feature, given)))
        pairs = (entry if isinstance(entry, tuple) else (entry, None) for entry in self.avoid)
        object.__setattr__(self, "avoid", frozenset(pairs))
        object.__setattr__(self, "constraints", tuple(self.constraints))
        if self.level not in LEVELS:
            raise InputError(f'unknown level "{self.level}"; choose from {", ".join(LEVELS)}')

    def __str__(self) -> str:
        return self.name

    @classmethod
    def parse(cls, text: "str | Target") -> "Target":
        """Read a preset or a spelled-out form, such as `pro-int+int16-reduce_max:int32`."""
        if isinstance(text, Target):
            return text
        target = cls(text, frozenset(), frozenset())._changed_by(text)
        if not target.profiles:
            raise InputError(f'target "{text}" has no profile: {_HOW_TO_SPELL}')
        return target

    def has(self, feature: str) -> bool:
        """Whether it has a profile or extension: "pro-fp", "doubleround" or "EXT-INT16"."""
        name = _feature(feature)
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
            for row in signature.rows
        )

    def accepts(self, op: Op, **quantities: Any) -> bool:
        """Whether these quantities keep within its constraints on `op`, as in `stride=(4, 4)`."""
        require_known(quantities)
        return not any(op in c.operators and c.is_broken(quantities.get) for c in self.constraints)

    @property
    def bounds(self) -> Level:
        """The sizes that its level allows."""
        return LEVELS[self.level]

    def _changed_by(self, text: str) -> "Target":
        target = self
        words = re.findall(r"(-?)((?:pro-|ext-|ethos-)?[^-+,\s]+)", text.lower())
        for minus, word in words:
            target = target._without(word) if minus else target._with(word)
        return target

    def _with(self, word: str) -> "Target":
        if word in _PRESETS:
            constraints = dict.fromkeys((*self.constraints, *_constraints_of(word)))
            return replace(self, constraints=tuple(constraints))._changed_by(_PRESETS[word])
        if word == "constant_weights":
            return replace(self, constant_weights=True)
        if word == "int16_concat":
            return replace(self, int16_concat=True)
        if word.startswith("level="):
            return replace(self, level=word.removeprefix("level=").replace("8k", "8K"))
        name = _feature(word)
        if name in PROFILES:
            return replace(self, profiles=self.profiles | {name})
        if name in EXTENSIONS:
            profiles = self.profiles | {base for base in [EXTENSIONS[name]] if base}
            return replace(self, profiles=profiles, extensions=self.extensions | {name})
        raise InputError(f'target "{self.name}": "{word}" is unknown; {_HOW_TO_SPELL}')

    def _without(self, word: str) -> "Target":
        if name := _feature(word):
            gone = {name, *(extension for extension, base in EXTENSIONS.items() if base == name)}
            return replace(self, profiles=self.profiles - gone, extensions=self.extensions - gone)
        op, _, dtype = word.upper().partition(":")
        if op not in Op.__members__ or (dtype and dtype not in DType.__members__):
            raise InputError(f'target "{self.name}": "-{word}" is unknown; {_HOW_TO_SPELL}')
        return replace(self, avoid=self.avoid | {(Op[op], DType[dtype] if dtype else None)})
