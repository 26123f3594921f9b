"""`verify`: a model on its oracle, against its TOSA graph or a device's tensors."""

import shlex
import textwrap
from importlib.util import find_spec
from typing import Any

from tosa_lower.api.runner import Serializable
from tosa_lower.arithmetic import Match
from tosa_lower.errors import (
    InputError,
    MissingExtraError,
    TosaLowerError,
    UnsupportedError,
    naming,
    printable,
)
from tosa_lower.files import StrPath
from tosa_lower.reference_runner.evaluator import CustomFunctions
from tosa_lower.reference_runner.threads import blas_threads
from tosa_lower.tosa_ir import Limits
from tosa_lower.verifier.arm_model import require_arm
from tosa_lower.verifier.child import LoadError, OracleError
from tosa_lower.verifier.compare.probe import EvaluatorSettings
from tosa_lower.verifier.compare.tolerance import TOLERANCE, Judge
from tosa_lower.verifier.graph_file import GraphFile, open_model
from tosa_lower.verifier.inputs.dumps import find_dumps
from tosa_lower.verifier.inputs.streams import Data, Streams
from tosa_lower.verifier.pipeline import Pipeline, Progress
from tosa_lower.verifier.report.caveats import REASON_CHARACTERS
from tosa_lower.verifier.report.report import Report
from tosa_lower.verifier.sources.base import OperatorTrait, Source, Tensors
from tosa_lower.verifier.sources.panel import Panel
from tosa_lower.verifier.sources.reference import Reference

__all__ = ["Report", "verify"]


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
    name, the work done and the total. `conversion` takes the keywords of `convert`, where the graph
    does not record them, and the rest mean what the flags of `tosa-lower verify` do.

    A difference is no error: see `Report.ok` and `Report.first_divergence`.
    """
    if not 0 <= tolerance < float("inf"):
        raise InputError(f"the tolerance must be zero or more, not {tolerance}")
    if exhaustive and against is not None:
        raise InputError("--exhaustive must run the layers, so it cannot go with --against")
    file = None if graph is None else GraphFile.of(graph)
    source = model if isinstance(model, Source) else open_model(model, file, conversion)
    for option, value, choices in (
        ("match", match, list[str](source.matches)),
        ("oracle", oracle, list(source.oracles)),
    ):
        if value is not None and value not in choices:
            raise InputError(f"{option} must be one of {', '.join(choices)}, not {value!r}")
    if file and not match and not oracle:
        match = next((mode for mode in source.matches if mode == file.match), None)
    if arm:
        require_arm()
    dumps = [] if against is None else find_dumps(against)
    pipeline = Pipeline(
        source,
        file,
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
            if oracle:
                return _on_the_named_oracle(pipeline, oracle, match or source.oracles[oracle].match)
            if not match and not file:
                return _converting_for_an_oracle(pipeline)
            match = match or next(iter(source.matches))
            return pipeline.run(Panel.following(source, match), match)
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


def _on_the_named_oracle(pipeline: Pipeline, oracle: str, match: Match) -> Report:
    """It is never replaced, but if it refuses the model, one that takes it is suggested."""
    source = pipeline.source
    try:
        return pipeline.run(Panel(source, [oracle]), match)
    except LoadError as problem:
        inputs = next(iter(pipeline.streams))
        for other in Panel.following(source, match).names:
            if other != oracle and _runs(source, other, inputs):
                raise OracleError(f"{problem}\n--oracle {other} runs this model") from None
        raise


def _runs(source: Source, oracle: str, inputs: Tensors) -> bool:
    try:
        Reference(Panel(source, [oracle]), source.whole).run(inputs)
    except TosaLowerError:
        return False
    return not source.foreseen_refusal(oracle, source.whole)


def _converting_for_an_oracle(pipeline: Pipeline) -> Report:
    """Use the default oracle if it can judge the whole model. Otherwise convert for another."""
    source = pipeline.source
    (match, first), *others = source.matches.items()
    if not any(source.oracles[name].stands_in for _, name in others):
        return pipeline.run(Panel.following(source, match), match)
    try:
        if refusal := source.foreseen_refusal(first, source.whole):
            raise OracleError(refusal)
        return pipeline.run(Panel(source, [first]), match)
    except MissingExtraError:
        if first == source.main_oracle:
            raise
        reason = "is not installed"
    except OracleError as problem:
        cause = textwrap.shorten(source.refusal_cause(str(problem)), REASON_CHARACTERS)
        reason = f"cannot run this model ({cause})"
    failure, (match, second) = f"{source.oracles[first].title} {reason}", others[0]
    try:
        report = pipeline.run(Panel.following(source, match), match)
    except MissingExtraError as problem:
        raise MissingExtraError(f"{failure}; and {problem}") from None
    report.notes.insert(
        0,
        f"{failure}, so the oracle is {source.oracles[second].title}, and the model is converted"
        f" with --match {match}",
    )
    return report
