"""What a constraint can measure of an operator."""

from collections.abc import Iterable
from typing import Any

from tosa_lower.errors import InputError
from tosa_lower.tosa_ir.graph import Operator
from tosa_lower.tosa_ir.table import OPERATORS

_ATTRIBUTES = {name for signature in OPERATORS.values() for name in signature.attributes}


def require_known(names: Iterable[str]) -> None:
    if unknown := [name for name in names if name not in _ATTRIBUTES]:
        raise InputError(f"unknown quantities {unknown}")


def measure(operator: Operator, name: str) -> Any:
    return operator.attributes.get(name)
