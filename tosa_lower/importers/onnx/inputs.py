"""The shapes of a model's inputs, where the file leaves axes open."""

import re
import shlex
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.errors import InputError, printable
from tosa_lower.importers import cuts
from tosa_lower.importers.cuts import listed
from tosa_lower.importers.session import Session

_BATCH = re.compile(r".*batch.*|n|b|bs", re.IGNORECASE | re.DOTALL)
_LENGTH = re.compile(r"t|.*(seq|len|time|frame|sample|token).*", re.IGNORECASE | re.DOTALL)


def axes_of(value: ir.Value) -> list[int | str] | None:
    """The size of each axis, or its name if it is open; "" is open and has no name."""
    if value.shape is None:
        return None
    sizes = [dim if isinstance(dim, int) else dim.value or "" for dim in value.shape]
    return ["" if size == "?" or (isinstance(size, int) and size < 0) else size for size in sizes]


def input_shapes(
    session: Session,
    inputs: Sequence[ir.Value],
    starts: Sequence[ir.Value],
    shapes: Mapping[str, Sequence[int]],
    used: set[ir.Value],
) -> dict[ir.Value, Shape]:
    """Each input's shape. An open batch axis is 1; any other that is `used` must be given."""
    names = {value: value.name or "" for value in inputs}
    known = {name: value for value, name in names.items()}
    axis_names = {axis for x in inputs for axis in axes_of(x) or () if isinstance(axis, str)}
    named = {name: shape for name, shape in shapes.items() if name and name not in known}
    if unknown := sorted(named.keys() - axis_names):
        raise InputError(
            f"a shape is given for {listed(unknown)}, but the inputs are {listed(known)},"
            f" and the named axes are {listed(sorted(axis_names - {''}))}"
        )
    whole = {name: shape for name, shape in shapes.items() if name not in named}
    given = {x: tuple(shape) for x, shape in cuts.given_shapes(whole, names, known, starts).items()}
    sizes = {name: _size(name, shape) for name, shape in named.items()}
    for value, shape in given.items():
        axes = axes_of(value)
        if min(shape, default=1) < 1 or (axes is not None and len(axes) != len(shape)):
            count = len(shape) if axes is None else len(axes)
            raise InputError(
                f"input {listed([names[value]])} needs {count} positive dimensions,"
                f" not {list(shape)}"
            )
        for axis, size in zip(axes or (), shape, strict=False):
            if isinstance(axis, str) and axis:
                sizes.setdefault(axis, size)
    missing = [x for x in inputs if x in used and x not in given and not _is_settled(x, sizes)]
    if missing:
        raise InputError(_asked_for(missing, sizes))
    for value in inputs:
        if value not in given:
            declared = axes_of(value) or []
            given[value] = tuple(n if isinstance(n, int) else sizes.get(n, 1) for n in declared)
            if value in used and any(isinstance(n, str) and n not in sizes for n in declared):
                name = listed([names[value]])
                session.note(f"input {name} has a batch of 1; --shape gives another")
    return given


def _size(name: str, shape: Sequence[int]) -> int:
    if len(shape) != 1 or shape[0] < 1:
        raise InputError(f"the axis {listed([name])} needs one positive size, not {list(shape)}")
    return shape[0]


def _is_settled(value: ir.Value, sizes: Mapping[str, int]) -> bool:
    if not isinstance(value.type, ir.TensorType):  # no shape would help, as the caller will say
        return True
    return value.shape is not None and not _open_axes(value, sizes)


def _open_axes(value: ir.Value, sizes: Mapping[str, int]) -> list[str]:
    axes = axes_of(value) or []
    has_batch = any(isinstance(axis, str) and _BATCH.fullmatch(axis) for axis in axes)

    def is_batch(place: int, name: str) -> bool:
        is_first = place == 0 and len(axes) > 1 and not has_batch and not _LENGTH.fullmatch(name)
        return is_first or bool(_BATCH.fullmatch(name))

    return [
        axis
        for place, axis in enumerate(axes)
        if isinstance(axis, str) and axis not in sizes and not is_batch(place, axis)
    ]


def _asked_for(inputs: Sequence[ir.Value], sizes: Mapping[str, int]) -> str:
    described, flags = [], {}
    for value in inputs:
        name, axes, unknown = value.name or "", axes_of(value), _open_axes(value, sizes)
        shown = "any shape" if axes is None else f"[{', '.join(str(n or '?') for n in axes)}]"
        described.append(f"{listed([name])} is {shown}")
        if unknown and all(unknown):
            flags.update(dict.fromkeys(unknown, "SIZE"))
        else:
            parts = (str(n) if isinstance(n, int) else "SIZE" for n in axes or ["", "", ""])
            flags[name] = ",".join(parts)
    advice = " ".join(f"--shape {shlex.quote(f'{key}={text}')}" for key, text in flags.items())
    return printable(f"TOSA's shapes are static, but {' and '.join(described)}; give {advice}")
