"""Fitting a user's array to an input: which of its axes is which, and what its numbers mean."""

from collections.abc import Callable
from math import prod
from typing import Literal

from tosa_lower.api.boundary import Port
from tosa_lower.errors import InputError, printable
from tosa_lower.reference_runner.boundary import accepted, fits
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_ir.types import Array, Shape

#: "stack" has an extra first axis. "batch" has the samples where the graph has a batch of 1.
Layout = Literal["single", "stack", "batch"]
#: Takes a topic, of which one warning is enough, and a message.
Warn = Callable[[str, str], None]


def _full_shape(value: Value, shape: Shape) -> Shape | None:
    """`shape` with the axes of size 1 that it leaves out: the batch, or an image's one channel."""
    candidates = [shape, (1, *shape)]
    if value.rank == 4:
        candidates += [(*shape, 1), (1, *shape, 1)]
    return next((full for full in candidates if fits(value, full)), None)


def layout_of(value: Value, shape: Shape) -> Layout:
    """An array that fits in no way counts as one sample, for `fitted` to refuse."""
    if fits(value, shape) or not shape:
        return "single"
    if fits(value, shape[1:]):
        return "stack"
    if fits(value, (1, *shape[1:])):
        return "batch"
    is_grey_stack = value.rank == 4 and fits(value, (1, *shape[1:], 1))
    return "batch" if is_grey_stack and _full_shape(value, shape) is None else "single"


def fitted(port: Port, array: Array, *, real: bool, warn: Warn) -> Array:
    """One sample as the graph takes it."""
    try:
        shape = _full_shape(port.value, array.shape)
        if shape is None:
            remedy = _shape_remedy(port.value, array.shape)
            raise ValueError(f"got shape {list(array.shape)}{remedy}")
        array = array.reshape(shape)
        if real and array.dtype.kind != "V":  # raw elements are for `accepted`
            held = port.from_real(array)
            _warn_if_far_outside(port, array, warn)
            return held
        if port.changes_meaning_of(array):
            warn(f"unsigned {port}", unsigned_warning(port, array, "--real"))
        array = _in_declared_type(port, array)
    except ValueError as problem:
        raise InputError(f"input {port}: {printable(str(problem))}") from None
    return accepted(port.value, array)


def unsigned_warning(port: Port, array: Array, option: str) -> str:
    half = 1 << (port.value.dtype.bits - 1)
    return (
        f"input {port} is signed, but got {array.dtype}: the same bytes are used, so {half} is read"
        f" as {-half}. For pixels or other real values, scale them as in training and use {option}"
    )


def _in_declared_type(port: Port, array: Array) -> Array:
    """Numbers of another width. What `accepted` takes as the same bytes stays as it is."""
    dtype, given = port.value.dtype, array.dtype
    if given.kind not in "iuf" or given == dtype.numpy:
        return array
    if dtype.is_float:
        if given.kind == "f":
            return port.from_numbers(array)
        raise ValueError(f"got {given}; if these are its real values, use --real")
    remedy = "; if these are real values, use --real" if port.is_quantized else ""
    if given.kind == "f":
        if remedy:
            raise ValueError(f"got {given}{remedy}")
        return array
    if not dtype.is_integer or given.itemsize == dtype.itemsize <= 2:
        return array
    try:
        return port.from_numbers(array)
    except ValueError as problem:
        raise ValueError(f"{problem}{remedy}") from None


def _warn_if_far_outside(port: Port, values: Array, warn: Warn) -> None:
    """A little saturation is usual. A lot means other units, such as pixels up to 255."""
    if not port.is_quantized:
        return
    (low, high), least, most = port.real_range(), float(values.min()), float(values.max())
    margin = (high - low) / 2
    if least < low - margin or most > high + margin:
        message = (
            f"input {port} holds real values from {low:.4g} to {high:.4g}, but got {least:.4g} to"
            f" {most:.4g}, which saturate; scale them as in training"
        )
        warn(f"saturated {port}", message)


def _shape_remedy(value: Value, shape: Shape) -> str:
    rank, orders = len(shape), dict[str, Shape]()
    if rank >= 3:
        orders["has its channels first"] = (*range(rank - 3), rank - 2, rank - 1, rank - 3)
        orders["has its channels last"] = (*range(rank - 3), rank - 1, rank - 3, rank - 2)
    if rank >= 2:
        orders["has its last two axes swapped"] = (*range(rank - 2), rank - 1, rank - 2)
    for fault, order in orders.items():
        moved = tuple(shape[axis] for axis in order)
        if _full_shape(value, moved) or layout_of(value, moved) != "single":
            return f", which {fault}; save array.transpose{order} instead"
    if shape and -1 not in value.shape:
        if prod(shape) == value.size:
            return f"; if its elements are in the same order, save array.reshape{value.shape}"
        if prod(shape[1:]) == value.size:
            return f"; if each row is a sample, save array.reshape{(-1, *value.shape)}"
    return ""
