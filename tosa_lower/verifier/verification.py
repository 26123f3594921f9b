"""`verify`: a model on its oracle, against its TOSA graph or a device's tensors."""

import re
import shlex
import textwrap
from importlib.util import find_spec
from typing import Any, get_args

from tosa_lower.api.runner import Serializable
from tosa_lower.errors import InputError, MissingExtraError, UnsupportedError, naming, printable
from tosa_lower.files import StrPath
from tosa_lower.reference_runner.evaluator import CustomFunctions
from tosa_lower.reference_runner.threads import blas_threads
from tosa_lower.tosa_ir import Limits
from tosa_lower.tosa_mappings.context import Match
from tosa_lower.verifier.comparison import TOLERANCE, Judge
from tosa_lower.verifier.dumps import find_dumps
from tosa_lower.verifier.job import Job, Progress
from tosa_lower.verifier.oracles import TITLES, OracleError, OracleName
from tosa_lower.verifier.probe import Settings
from tosa_lower.verifier.remarks import has_dynamic_range
from tosa_lower.verifier.report import Report
from tosa_lower.verifier.source import Source
from tosa_lower.verifier.streams import Data, Streams

__all__ = ["Report", "verify"]

_REASON_CHARACTERS = 240
_SOURCE_LINE = re.compile(r"\S+\.(cc|h)(:\d+)? ")


def verify(
    model: StrPath | bytes | Source,
    graph: StrPath | bytes | Serializable | None = None,
    *,
    match: Match | None = None,
    oracle: OracleName | None = None,
    data: Data | None = None,
    samples: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    tolerance: float = TOLERANCE,
    against: StrPath | None = None,
    exhaustive: bool = False,
    arm: bool = False,
    reproducer: StrPath | None = None,
    limits: Limits | None = None,
    custom: CustomFunctions | None = None,
    progress: Progress | None = None,
    **conversion: Any,
) -> Report:
    """Compare every layer of a .tflite, on its oracle, with a TOSA graph as it stands.

    Without `graph`, the model is converted first. `data` has the inputs of each run, as
    `Runner.run` takes them; without it, inputs are sampled. `progress` is called with a stage's
    name, the work done and the total. `conversion` takes the keywords of `convert`, and the rest
    mean what the flags of `tosa-lower verify` do.

    A difference is no error: see `Report.ok` and `Report.first_divergence`.
    """
    for option, value, choices in (("match", match, Match), ("oracle", oracle, OracleName)):
        if value is not None and value not in get_args(choices):
            raise InputError(
                f"{option} must be one of {', '.join(get_args(choices))}, not {value!r}"
            )
    if not 0 <= tolerance < float("inf"):
        raise InputError(f"the tolerance must be zero or more, not {tolerance}")
    if exhaustive and against is not None:
        raise InputError("--exhaustive must run the layers, so it cannot go with --against")
    source = model if isinstance(model, Source) else Source(model, conversion)
    dumps = [] if against is None else find_dumps(against)
    job = Job(
        source,
        graph,
        Streams(source, data, dumps, samples, steps, seed),
        Judge(source, tolerance),
        Settings(limits or Limits(), custom or {}),
        against=None if against is None else str(against),
        dumps=dumps,
        exhaustive=exhaustive,
        arm=arm,
        reproducer=reproducer,
        progress=progress or (lambda *_: None),
    )
    try:
        # BLAS's threads would spin while the oracle runs, and stall on a busy machine.
        with blas_threads(1 if find_spec("threadpoolctl") else None):
            if oracle is None:
                return _on_either_oracle(job, match or "micro")
            return job.run(oracle, match or ("micro" if oracle == "micro" else "litert"))
    except OracleError as problem:
        with naming(source.name):
            raise OracleError(f"{problem}{_way_round(source)}") from None
    except UnsupportedError as problem:
        if getattr(problem, "outputs", None):
            problem.args = (f"{problem}{_way_round(source)}",)
        raise


def _way_round(source: Source) -> str:
    """The flag that ends a model before its first custom operator."""
    custom = [index for index in source.whole.operators if source.operators[index].is_custom]
    before = [t for index in custom[:1] for t in source.operands(index) if t not in source.inputs]
    flags = shlex.join(f"--outputs={source.tensors[tensor].name}" for tensor in before)
    return f"\nto verify the part before that, add: {printable(flags)}" if flags else ""


def _on_either_oracle(job: Job, first: Match) -> Report:
    """Use the oracle that a mode names. If that cannot be, use the other, and convert for it."""
    second: Match = "litert" if first == "micro" else "micro"
    try:
        if first == "micro" and has_dynamic_range(job.source):
            raise OracleError("it has no kernels for dynamic-range weights")
        return job.run(first, first)
    except MissingExtraError:
        if first == "litert":
            raise
        reason = "is not installed"
    except OracleError as problem:
        cause = _SOURCE_LINE.sub("", str(problem)).split(" failed: ", 1)[-1]
        cause = cause.partition("; Node ")[0]
        if cause.startswith("Hybrid") and any(t.type == "UINT8" for t in job.source.tensors):
            cause = "it has no uint8 convolution"  # its own words mislead
        reason = f"cannot run this model ({textwrap.shorten(cause, _REASON_CHARACTERS)})"
    try:
        report = job.run(second, second)
    except (OracleError, MissingExtraError) as problem:
        raise type(problem)(f"{TITLES[first]} {reason}; and {problem}") from None
    converted = f", and the model is converted with --match {second}" * (job.graph is None)
    report.notes.insert(
        0, f"{TITLES[first]} {reason}, so the oracle is {TITLES[second]}{converted}"
    )
    return report
