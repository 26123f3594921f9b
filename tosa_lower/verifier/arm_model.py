"""Arm's reference model, kept in a child process.

It answers some graphs by aborting, prints to standard output, and starts any debugger that it
finds on PATH. None of that may reach the caller.
"""

from collections.abc import Sequence

import numpy as np

from tosa_lower.errors import import_extra, printable
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.child import Child, OracleError

__all__ = ["run_on_arm"]

_MODULE = "tosa_tools.tosa_reference_model"
_REASON_CHARACTERS = 400

_child = Child("Arm's reference model", environment={"PATH": ""})


def run_on_arm(data: bytes, arrays: Sequence[Array], *, level: str = "EIGHTK") -> list[Array]:
    """The outputs of a serialized graph, starting from fresh variables.

    Unsigned, bfloat16 and fp8 inputs go in as the same bytes, and int64 ones as int32; Arm's
    binding takes no int48 input.
    A refusal is an OracleError that says TOSA_ERROR or TOSA_UNPREDICTABLE.
    """
    inputs = [_plain(np.asarray(x, order="C")) for x in arrays]
    outputs, status = _child.call(_run, bytes(data), inputs, level)
    if status != "TOSA_VALID":
        reason = printable(" ".join(_child.output.split())[-_REASON_CHARACTERS:])
        raise OracleError(f"{_child.label} says {status}" + (f": {reason}" if reason else ""))
    return outputs


def require_arm() -> None:
    """Raise MissingExtraError unless Arm's model is installed."""
    _child.call(_import_model)


def _import_model() -> None:
    import_extra(_MODULE, "arm")


def _plain(x: Array) -> Array:
    if x.dtype == np.int64:
        return x.astype(np.int32)
    return x.view(f"i{x.itemsize}") if x.dtype.kind == "u" or x.dtype.isbuiltin == 2 else x


def _run(data: bytes, inputs: list[Array], level: str) -> tuple[list[Array], str]:
    model = import_extra(_MODULE, "arm")
    outputs, status = model.run(data, inputs, tosa_level=level)
    return list(outputs), status.name
