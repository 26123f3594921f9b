"""Convert a random model of the case table, run it, and compare with the oracles."""

import traceback
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

import tosa_lower
from testkit.arm import run_on_arm
from testkit.cases.micro import has_gap, micro_types
from testkit.cases.table import MODES
from tosa_lower.errors import TosaLowerError, UnsupportedError
from tosa_lower.verifier.oracles import Oracle

# A float may be this far from the oracle's, times one plus its magnitude. Operands are near one.
TOLERANCE = {"float32": 1e-5, "float16": 2e-3}
ORACLE_SECONDS = 60

# A scale worked out in the wrong precision moves about one 8-bit result in 200,000, so operators
# that can have that many different sums are also tried on large tensors.
LARGE_OPERATORS = {
    *("ADD", "SUB", "MUL", "PRELU", "SQUARED_DIFFERENCE", "MEAN", "SUM", "AVERAGE_POOL_2D"),
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"),
    *("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"),
}


@dataclass(frozen=True)
class Outcome:
    mode: str
    oracle: str
    problem: str = ""  # empty when the case passed
    known: bool = False  # it passed only thanks to a known difference
    refused: bool = False  # by a target that the caller chose


def difference(got, want, exact=False, bound=0):
    """Where two streams of outputs first differ by too much, or "" if they do not."""
    for step, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        if len(ours) != len(theirs):
            return f"{len(ours)} outputs for {len(theirs)}"
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            if problem := _array_difference(*pair, exact, bound):
                return f"step {step} output {index}: {problem}"
    return ""


def at_boundary(array):
    """TOSA has no unsigned or 64-bit tensors."""
    if array.dtype == np.int64:
        return array.astype(np.int32)
    return array.view(f"i{array.itemsize}") if array.dtype.kind == "u" else array


def _array_difference(got, want, exact, bound):
    if got.shape != want.shape or got.dtype not in (want.dtype, at_boundary(want).dtype):
        return f"got {got.dtype}{list(got.shape)} for {want.dtype}{list(want.shape)}"
    ours = (got.view(want.dtype) if want.dtype.kind == "u" else got).astype(np.float64).ravel()
    theirs, allowed = want.astype(np.float64).ravel(), bound
    if want.dtype.kind == "f":
        size = np.where(np.isfinite(theirs), np.abs(theirs), 0)
        allowed = bound * size.max(initial=1) + (not exact) * TOLERANCE[want.dtype.name] * (
            1 + size
        )
    with np.errstate(invalid="ignore"):
        gap = np.abs(ours - theirs)
    wrong = np.flatnonzero(
        ~((ours == theirs) | np.isnan(ours) & np.isnan(theirs) | (gap <= allowed))
    )
    if not wrong.size:
        return ""
    first = ", ".join(f"[{i}] {ours[i]:.10g} for {theirs[i]:.10g}" for i in wrong[:3])
    return f"{wrong.size}/{ours.size} wrong by up to {gap[wrong].max():.3g}: {first}"


def oracle_stream(name, model, stream):
    oracle = Oracle(name, model, ORACLE_SECONDS)
    return [oracle.run(inputs) for inputs in stream]


def runner_stream(graph, stream):
    runner = tosa_lower.Runner(graph)
    return [runner.run(inputs) for inputs in stream]


def io_stream(model, mode, stream):
    """The outputs with `state="io"`, each step's state being fed to the next."""
    converted = tosa_lower.convert(model, match=mode, state="io")
    runner, state, results = tosa_lower.Runner(converted), [*converted.initial_state.values()], []
    for inputs in stream:
        outputs = runner.run([*inputs, *state])
        count = len(outputs) - len(state)
        results.append(outputs[:count])
        state = outputs[count:]
    return results


class Trial:
    """One model and its inputs."""

    def __init__(self, case, type_name, seed, large=False, lifted=None, target=None):
        self.case, self.type, self.seed = case, type_name, seed
        self.target = target or case.target
        self.draw = case.draw(type_name, seed, large=large, lifted=lifted)
        self.model, self.stream = self.draw.to_bytes(), self.draw.samples(case.steps)
        self.known = [known for known in case.known if known.when(self.draw)]
        self.expected = cache(lambda name: oracle_stream(name, self.model, self.stream))

    def oracle_for(self, mode):
        """The oracle that the case table names. It never depends on what an oracle does."""
        if self.type in self.case.only:
            return self.case.only[self.type]
        if mode == "litert" or any(known.micro_is_wrong for known in self.known):
            return "litert"
        is_in_micro = self.type in micro_types(self.case) and not has_gap(self.draw)
        return "micro" if is_in_micro else "litert"

    def check(self, mode, arm=False):
        """A model that its oracle refuses fails: it would prove nothing."""
        oracle = self.oracle_for(mode)
        try:
            want = self.expected(oracle)
            graph = tosa_lower.convert(self.model, match=mode, target=self.target).to_bytes()
            got = runner_stream(graph, self.stream)
            problem, known = self._judge(got, want, mode, oracle)
            problem = problem or self._against_plain(mode, got)
            if not problem and tosa_lower.Runner(graph).state:
                problem = difference(io_stream(self.model, mode, self.stream), got, exact=True)
                problem = problem and f"with state as inputs and outputs, {problem}"
            if arm and not problem:
                problem = self._on_arm(graph, got[0])
        except TosaLowerError as error:
            if isinstance(error, UnsupportedError) and self.target != self.case.target:
                return Outcome(mode, oracle, refused=True)
            return Outcome(mode, oracle, f"{type(error).__name__}: {error}")
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            return Outcome(mode, oracle, f"{error!r} at {Path(frame.filename).name}:{frame.lineno}")
        return Outcome(mode, oracle, problem, known)

    def keep(self, folder):
        """Write the model, and its first inputs, for `tosa-lower verify`."""
        stem = f"{self.case.operator}-{self.type.replace('/', '-').replace('>', '-')}-{self.seed}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{stem}.tflite").write_bytes(self.model)
        np.savez(folder / f"{stem}.npz", *self.stream[0])

    def _judge(self, got, want, mode, oracle):
        known = [k for k in self.known if mode in k.modes and k.oracle in (None, oracle)]
        if any(k.float_twin for k in known):
            twin = self.case.draw(self.type, self.seed, float_weights=True, lifted=self.draw.lifted)
            if problem := difference(got, oracle_stream("litert", twin.to_bytes(), self.stream)):
                return f"against float weights, {problem}", False
        problem = difference(got, want, self.case.exact)
        if problem and (bound := max((k.bound for k in known), default=0)):
            return difference(got, want, bound=bound), True
        return problem, False

    def _against_plain(self, mode, optimized):
        """No rewrite may change a result. Only the order of a float sum is free, as in TOSA."""
        plain = tosa_lower.convert(self.model, match=mode, target=self.case.target, optimize=False)
        problem = difference(optimized, runner_stream(plain, self.stream), self.case.exact)
        return problem and f"against the plain lowering, {problem}"

    def _on_arm(self, graph, ours):
        """Only the first step: Arm's model starts each call from the initial state."""
        theirs = run_on_arm(graph, [at_boundary(x) for x in self.stream[0]])
        problem = difference([list(map(at_boundary, ours))], [theirs], self.case.exact)
        return problem and f"against Arm's reference model, {problem}"


def check(case, type_name, seed, arm=False):
    trial = Trial(case, type_name, seed)
    return [trial.check(mode, arm) for mode in MODES]
