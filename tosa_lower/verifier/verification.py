"""`verify`: a model on its oracle, against its TOSA graph or a device's tensors."""

import shlex
import textwrap
from importlib.util import find_spec
from typing import Any

from tosa_lower.api.runner import Serializable
from tosa_lower.arithmetic import Match
from tosa_lower.errors import InputError, MissingExtraError, UnsupportedError, naming, printable
from tosa_lower.files import StrPath
from tosa_lower.reference_runner.evaluator import CustomFunctions
from tosa_lower.reference_runner.threads import blas_threads
from tosa_lower.tosa_ir import Limits
from tosa_lower.verifier.child import OracleError
from tosa_lower.verifier.compare.probe import EvaluatorSettings
from tosa_lower.verifier.compare.tolerance import TOLERANCE, Judge
from tosa_lower.verifier.inputs.dumps import find_dumps
from tosa_lower.verifier.inputs.streams import Data, Streams
from tosa_lower.verifier.pipeline import Pipeline, Progress
from tosa_lower.verifier.report.report import Report
from tosa_lower.verifier.sources.base import OperatorTrait, Source
from tosa_lower.verifier.sources.formats import open_source

__all__ = ["Report", "verify"]

_REASON_CHARACTERS = 240


def verify(
    model: StrPath | bytes | Source,
    graph: StrPath | bytes | Serializable | None = None,
    *,
    match: Match | None = None,
    oracle: str | None = None,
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
    """Compare every layer of a model, on its oracle, with a TOSA graph as it stands.

    Without `graph`, the model is converted first. `data` has the inputs of each run, as
    `Runner.run` takes them; without it, inputs are sampled. `progress` is called with a stage's
    name, the work done and the total. `conversion` takes the keywords of `convert`, and the rest
    mean what the flags of `tosa-lower verify` do.

    A difference is no error: see `Report.ok` and `Report.first_divergence`.
    """
    if not 0 <= tolerance < float("inf"):
        raise InputError(f"the tolerance must be zero or more, not {tolerance}")
    if exhaustive and against is not None:
        raise InputError("--exhaustive must run the layers, so it cannot go with --against")
    source = model if isinstance(model, Source) else open_source(model, conversion)
    for option, value, choices in (
        ("match", match, list[str](source.matches)),
        ("oracle", oracle, list(source.oracles)),
    ):
        if value is not None and value not in choices:
            raise InputError(f"{option} must be one of {', '.join(choices)}, not {value!r}")
    dumps = [] if against is None else find_dumps(against)
    pipeline = Pipeline(
        source,
        graph,
        Streams(source, data, dumps, samples, steps, seed),
        Judge(source, tolerance),
        EvaluatorSettings(limits or Limits(), custom or {}),
        against=None if against is None else str(against),
        dumps=dumps,
        exhaustive=exhaustive,
        arm=arm,
        reproducer=reproducer,
        progress=progress or (lambda *_: None),
    )
    try:
        if reason := source.why_unverifiable():
            raise OracleError(reason)
        # BLAS's threads would spin while the oracle runs, and stall on a busy machine.
        with blas_threads(1 if find_spec("threadpoolctl") else None):
            if oracle is None:
                return _on_either_oracle(pipeline, match or next(iter(source.matches)))
            return pipeline.run(oracle, match or source.oracles[oracle].match)
    except OracleError as problem:
        with naming(source.name):
            raise OracleError(f"{problem}{_way_round(source)}") from None
    except UnsupportedError as problem:
        if getattr(problem, "outputs", None):
            problem.args = (f"{problem}{_way_round(source)}",)
        raise


def _way_round(source: Source) -> str:
    """The flag that ends a model before its first custom operator."""
    custom = [
        i for i in source.whole.operators if OperatorTrait.CUSTOM in source.operators[i].traits
    ]
    before = [t for index in custom[:1] for t in source.operands(index) if t not in source.inputs]
    flags = shlex.join(f"--outputs={source.tensors[tensor].name}" for tensor in before)
    return f"\nto verify the part before that, add: {printable(flags)}" if flags else ""


def _on_either_oracle(pipeline: Pipeline, match: Match) -> Report:
    """Use the oracle that `match` follows. If that cannot be, use another, and convert for it."""
    source = pipeline.source
    first = source.matches[match]
    others = [other for other, oracle in source.matches.items() if oracle != first]
    try:
        if refusal := source.foreseen_refusal(first):
            raise OracleError(refusal)
        return pipeline.run(first, match)
    except MissingExtraError:
        if first == source.main_oracle or not others:
            raise
        reason = "is not installed"
    except OracleError as problem:
        if not others:
            raise
        cause = textwrap.shorten(source.refusal_cause(str(problem)), _REASON_CHARACTERS)
        reason = f"cannot run this model ({cause})"
    failure, second = f"{source.oracles[first].title} {reason}", source.matches[others[0]]
    try:
        report = pipeline.run(second, others[0])
    except (OracleError, MissingExtraError) as problem:
        raise type(problem)(f"{failure}; and {problem}") from None
    note = f"{failure}, so the oracle is {source.oracles[second].title}"
    if pipeline.graph is None:
        note += f", and the model is converted with --match {others[0]}"
    report.notes.insert(0, note)
    return report
