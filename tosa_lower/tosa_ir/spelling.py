"""Reading the words that people write in a target, and suggesting one for a misspelling."""

import re
from collections.abc import Iterable

from tosa_lower.errors import InputError, printable, shortened
from tosa_lower.tosa_ir.features import EXTENSIONS, PROFILES
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import DType, Op

#: An operator, and the input type that is meant, or None for all.
TypedOp = tuple[Op, DType | None]

# Other tools' words for ours, where the nearest spelling would be none or the wrong one.
_OUR_WORDS = {
    "float32": "fp32",
    "float16": "fp16",
    "bfloat16": "bf16",
    "fully_connected": "conv2d",
    "relu": "clamp",
    "input_channels": "channels",
    "kernel_size": "kernel",
    "max": "most",
    "min": "least",
}


def unknown(word: object, kind: str, choices: Iterable[str]) -> InputError:
    """The error for a word that is none of `choices`."""
    from difflib import get_close_matches

    known, written = sorted(choices), shortened(str(word)).lower()
    ours = _OUR_WORDS.get(written, "")
    similar = [ours] if ours in known else get_close_matches(written, known, n=1)
    remedy = f'did you mean "{similar[0]}"?' if similar else f"choose from {', '.join(known)}"
    return InputError(f'"{printable(shortened(str(word)))}" is no {kind}; {remedy}')


def split_off_file(text: str) -> tuple[str, str]:
    """The target file that a spelling such as `npu.toml+gather` starts with, and the rest."""
    found = re.fullmatch(r"(.*\.toml)([-+,\s].*)?", text, re.IGNORECASE | re.DOTALL)
    return (found[1], found[2] or "") if found else ("", text)


def feature_named(word: str) -> str | None:
    """The specification's name for a profile or extension, however it is spelled."""
    name = word.upper().replace("_", "-")
    return next((n for n in (name, f"EXT-{name}") if n in PROFILES or n in EXTENSIONS), None)


def op_named(word: Op | str) -> Op:
    if isinstance(word, Op):
        return word
    if (name := str(word).strip().upper()) not in Op.__members__:
        raise unknown(word, "operator of TOSA", (op.name.lower() for op in Op))
    return Op[name]


def type_named(word: DType | str) -> DType:
    if isinstance(word, DType):
        return word
    if (name := str(word).strip().upper()) not in DType.__members__:
        raise unknown(word, "type of TOSA", map(str, DType))
    return DType[name]


def require_input_type(op: Op, dtype: DType | None) -> None:
    types = OPERATORS[op].rows_by_input
    if dtype is not None and dtype not in types:
        remedy = f"choose from {', '.join(map(str, types))}" if types else "name it without a type"
        raise InputError(f"TOSA has no {op.name} with an input of {dtype}; {remedy}")


def typed_op_named(word: TypedOp | Op | str) -> TypedOp:
    """`add`, or `add:int32` for one input type."""
    if isinstance(word, tuple):
        return op_named(word[0]), word[1] and type_named(word[1])
    if isinstance(word, Op):
        return word, None
    op, _, dtype = str(word).partition(":")
    return op_named(op), type_named(dtype) if dtype else None
