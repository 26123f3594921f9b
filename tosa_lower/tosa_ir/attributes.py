"""Whether an operator's attributes are of the names and kinds that a file can hold."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np

from tosa_lower.tosa_ir.graph import Operator
from tosa_lower.tosa_ir.signature import AttributeType
from tosa_lower.tosa_ir.table import OPERATORS

_KINDS = {
    tuple: "a tuple of integers",
    int: "an integer",
    float: "a number",
    bool: "True or False",
    str: "a string",
    bytes: "bytes",
}


def misfits(operator: Operator) -> Iterator[str]:
    """A message for each attribute that would be lost or changed in a file."""
    declared = OPERATORS[operator.op].attributes
    for name, value in operator.attributes.items():
        kind = declared.get(name)
        if kind is None:
            yield f"there is no attribute {name!r}; it has {', '.join(declared) or 'none'}"
        elif value is not None and not _is_of_kind(value, kind):
            wanted = _KINDS.get(kind, f"a {kind.__name__}")
            yield f"{name} must be {wanted}, not {value!r}"


def _is_of_kind(value: Any, kind: AttributeType) -> bool:
    if kind is tuple:
        is_list = isinstance(value, tuple | list) or np.ndim(value) == 1
        return is_list and all(type(n) is int or isinstance(n, Integral) for n in value)
    if isinstance(value, kind):
        return True
    if kind is bool:
        return isinstance(value, Integral | np.bool_) and value in (0, 1)
    if kind is float:
        return isinstance(value, Real | np.generic)
    if kind is bytes:
        return isinstance(value, bytearray | memoryview)
    return kind is not str and isinstance(value, Integral)
