"""Vela, Arm's compiler for Ethos-U, as an oracle. It runs in a child process, as it can crash."""

import csv
import ctypes
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tosa_lower.verifier.child import Child, OracleError

NPUS = {"ethos-u55": "ethos-u55-128", "ethos-u85": "ethos-u85-256"}
_SECONDS = 120
_CHILD = Child("Vela")
_COMMAND = re.compile(r"^0x\w+: .* - NPU_(SET|OP)_(\w+) +\d+(.*)$", re.MULTILINE)


class Compiled(NamedTuple):
    #: Why Vela gave no program, or "" if it gave one.
    problem: str = ""
    #: The encoded weights, biases and scales.
    constants: bytes = b""
    #: The registers at each operation, as in {"OP": "POOL", "OFM_SCALE.shift": "4", ...}.
    operations: tuple[dict[str, str], ...] = ()
    #: Vela's own estimate.
    cycles: float = 0


def compiled(data, npu, suffix=".tosa", *, registers=False):
    """What Vela makes of a file for the preset `npu`. `operations` is filled only on request."""
    try:
        return _CHILD.call(_compile, data, NPUS[npu], suffix, registers, timeout=_SECONDS)
    except OracleError as failure:
        if "No module named" in str(failure):
            raise
        return Compiled(str(failure))


def _compile(data, accelerator, suffix, registers):
    from ethosu.vela import vela

    with tempfile.TemporaryDirectory() as folder:
        model, log = Path(folder, f"model{suffix}"), Path(folder, "log")
        model.write_bytes(data)
        options = ["--accelerator-config", accelerator, "--output-format", "raw"]
        options += ["--verbose-register-command-stream"] if registers else []
        with log.open("w") as file:
            os.dup2(file.fileno(), 1)  # most of Vela is C++, which does not print through Python
        status = vela.main([str(model), *options, "--output-dir", folder])
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)
        if status:
            raise RuntimeError(log.read_text())
        operations = tuple(_operations(log.read_text()))
        (summary,) = csv.DictReader(next(Path(folder).glob("*.csv")).read_text().splitlines())
        with np.load(next(Path(folder).glob("*.npz"))) as arrays:
            constants = arrays["weight_data"].tobytes()
    return Compiled("", constants, operations, float(summary["cycles_total"]))


def _operations(listing):
    """A register keeps its value until a command sets it again."""
    registers = {}
    for kind, name, fields in _COMMAND.findall(listing):
        for field, value in re.findall(r"(\w+) = (\w+)", fields):
            registers[f"{name}.{field}"] = value
        if kind == "OP" and name in ("CONV", "DEPTHWISE", "POOL", "ELEMENTWISE", "RESIZE"):
            yield {**registers, "OP": name}
