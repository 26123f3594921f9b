"""Turning a caller's arrays into exactly what a graph declares, or saying why they do not fit."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tosa_lower.errors import InputError, printable
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_ir.types import Array

Inputs = Sequence[ArrayLike] | Mapping[str, ArrayLike]


def describe(value: Value) -> str:
    return f'"{printable(value.variable or value.name)}" {value.dtype}{list(value.shape)}'


def in_order(declared: Sequence[Value], given: Inputs) -> list[ArrayLike]:
    """One array for each declared input, from a list or from a mapping by name."""
    if isinstance(given, Mapping):
        names = [value.name for value in declared]
        problems = [f'there is no input "{printable(str(n))}"' for n in given if n not in names]
        problems += [f'input "{printable(n)}" is missing' for n in names if n not in given]
        if not problems:
            return [given[name] for name in names]
    elif not isinstance(given, Sequence) or isinstance(given, str | bytes):
        problems = [f"inputs come as a list of arrays, not as one {type(given).__name__}"]
    elif len(given) != len(declared):
        problems = [f"{len(given)} input{' was' if len(given) == 1 else 's were'} given"]
    else:
        return list(given)
    takes = ", ".join(map(describe, declared)) or "no inputs"
    raise InputError(f"{problems[0]}; the graph takes {takes}")


def accepted(value: Value, given: ArrayLike, role: str = "input") -> Array:
    """`given` as the array that `value` declares. No element changes its value or its bytes."""
    try:
        array = np.asarray(given)
        if isinstance(given, list | tuple | int | float) and not isinstance(given, np.generic):
            array = _from_python(array, value.dtype)
        if not fits(value, array.shape):
            raise ValueError(f"got shape {list(array.shape)}")
        return _converted(array.astype(array.dtype.newbyteorder("="), copy=False), value.dtype)
    except ValueError as problem:
        raise InputError(f"{role} {describe(value)}: {problem}") from None


def fits(value: Value, shape: Sequence[int]) -> bool:
    return shape == value.shape or (
        len(shape) == value.rank
        and all(size in (-1, got) for size, got in zip(value.shape, shape, strict=True))
    )


def _from_python(array: Array, dtype: DType) -> Array:
    """Python's numbers have no width, so they take the declared one."""
    if array.dtype.kind == "i" and dtype.is_integer:
        return _in_range(array, dtype)
    return array.astype(dtype.numpy) if array.dtype.kind in "if" and dtype.is_float else array


def _converted(array: Array, dtype: DType) -> Array:
    given, wanted = array.dtype, dtype.numpy
    if dtype in (DType.INT4, DType.INT48) and given == wanted:
        return _in_range(array, dtype)
    if given == wanted:
        # A bool made from raw bytes can hold any of 256 values.
        return np.asarray(array.view(np.uint8) != 0) if dtype is DType.BOOL else array
    if dtype is DType.INT32 and given == np.int64:
        return _in_range(array, dtype)
    is_unsigned = given.kind == "u" and dtype in (DType.INT8, DType.INT16)
    # This is how bfloat16 and fp8 come back from a .npy file, which has no names for them.
    is_raw = given.type is np.void and given.names is None and wanted.isbuiltin == 2
    if (is_unsigned or is_raw) and given.itemsize == wanted.itemsize:
        return array.view(wanted)
    is_real = given.kind == "f" and dtype.is_integer
    raise ValueError(f"got {given}" + ("; quantize it first" if is_real else ""))


def _in_range(array: Array, dtype: DType) -> Array:
    low, high = dtype.limits
    if array.size and (array.min() < low or array.max() > high):
        raise ValueError(f"{array[(array < low) | (array > high)][0]} does not fit {dtype}")
    return array.astype(dtype.numpy, copy=False)
