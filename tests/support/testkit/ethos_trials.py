"""Holding the Ethos-U presets to Vela, and the forms made for them to outside oracles."""

from typing import NamedTuple

import numpy as np

from testkit.arm import run_on_arm
from testkit.differential import Trial, difference, runner_stream
from testkit.ethos_limits import graph_of
from testkit.vela import compiled
from tosa_lower import Runner, Target, convert, passes, serializer
from tosa_lower.arithmetic import MICRO
from tosa_lower.errors import TosaLowerError, UnsupportedError
from tosa_lower.tosa_ir import DType, check
from tosa_lower.tosa_mappings.alternatives.driver import fit_to_target
from tosa_lower.tosa_mappings.driver import Lowering


class Verdict(NamedTuple):
    kind: str  # "taken", "replaced" or "refused"
    problem: str = ""


def fitted(graph, target):
    """`graph`, changed in place as `convert` would change it."""
    fit_to_target(graph, Lowering(MICRO, Target.parse(target)))
    return passes.optimize(graph, [passes.remove_dead_operators])


def random_inputs(graph):
    """Whole ranges, but for int32, which must not overflow. "i" is an index, or a shift."""
    rng, ranges = np.random.default_rng(0), {DType.INT32: (-1000, 1000), DType.BOOL: (0, 1)}

    def drawn(value):
        least, most = (0, 1) if value.name == "i" else ranges.get(value.dtype) or value.dtype.limits
        return rng.integers(least, most + 1, value.shape).astype(value.dtype.numpy)

    return [drawn(value) for value in graph.main.inputs]


def try_operator(maker, npu):
    """Vela must compile what the preset takes. What replaces it must equal it on Arm's model."""
    graph = graph_of(maker)
    data, is_taken = serializer.to_bytes(graph), not check(graph, npu).violations
    if is_taken and (problem := compiled(data, npu).problem):
        return Verdict("taken", problem)
    if check(fitted(graph, npu), npu).violations:
        return Verdict("refused")
    other, problem = serializer.to_bytes(graph), ""
    if other != data:
        inputs, problem = random_inputs(graph), compiled(other, npu).problem
        if not np.array_equal(Runner(other, engine="numpy").run(inputs), run_on_arm(data, inputs)):
            problem = "the replacement gives other results"
    return Verdict("taken" if is_taken else "replaced", problem)


def try_model(case, type_name, seed, npu, mode="micro"):
    """A random model, if it converts, must compile and give the default target's outputs."""
    trial = Trial(case, type_name, seed)
    try:
        data = convert(trial.model, match=mode, target=npu).to_bytes()
    except UnsupportedError:
        return Verdict("refused")
    try:
        plain = convert(trial.model, match=mode).to_bytes()
        problem = difference(*(runner_stream(x, trial.stream) for x in (data, plain)), exact=True)
    except TosaLowerError as error:
        problem = str(error)
    return Verdict("taken", problem or compiled(data, npu).problem)
