"""Plant bugs in the evaluator, one at a time, and count those that each suite catches.

    cd benchmarks && python -m planted_bugs [--arm FOLDER]

FOLDER holds Arm's generated suite. A suite catches a bug when some output falls outside what the
specification allows; Arm's tests are judged by the same element-wise limits as ours.
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from planted_bugs import blind, sighted

from tosa_lower import serializer
from tosa_lower.cli.progress import tracked
from tosa_lower.conformance import generate
from tosa_lower.conformance.stepping import evaluate_with
from tosa_lower.conformance.suite import as_type, find_tests
from tosa_lower.conformance.tolerance.expectation import expectations
from tosa_lower.errors import UnpredictableError
from tosa_lower.tosa_ir import DType, Op, RoundingMode


def operators_of(graph):
    return [operator for block in graph.blocks.values() for operator in block.operators]


def rescales_like_a_network(graph):
    return any(
        o.op is Op.RESCALE
        and (o.inputs[0].dtype, o.outputs[0].dtype) == (DType.INT32, DType.INT8)
        and o.attributes["rounding_mode"] == RoundingMode.DOUBLE_ROUND
        for o in operators_of(graph)
    )


class Trial:
    """One valid test, loaded only as far as the bugs tried on it need."""

    def __init__(self, graph, load_inputs, load_expected=None):
        self.graph, self._load_inputs, self._load_expected = graph, load_inputs, load_expected
        self.ops = {operator.op for operator in operators_of(graph)}
        self._inputs = self._expected = None

    def notices(self, bug):
        if self.ops.isdisjoint(bug.ops):
            return False
        if self._inputs is None:
            self._inputs = self._load_inputs()
        try:
            outputs, changed = evaluate_with(bug, self.graph, self._inputs)
        except UnpredictableError:  # the wrong values stop the backend, which fails the test too
            return True
        if changed and self._expected is None:
            stored = self._load_expected
            self._expected = stored() if stored else expectations(self.graph, self._inputs)
        return bool(changed) and any(
            expected.mismatches(output).any()
            for expected, output in zip(self._expected, outputs, strict=True)
        )


def our_trials(folder):
    for test in tracked(find_tests(folder), "our suite"):
        if test.is_valid:
            yield Trial(test.graph(), test.inputs, test.expectations)


def arm_trials(folder):
    def size(descriptor):
        return sum(f.stat().st_size for f in descriptor.parent.iterdir() if f.stem[:6] != "result")

    for path in tracked(sorted(folder.rglob("desc.json"), key=size), "Arm's suite"):
        description = json.loads(path.read_text())
        if description["expected_failure"]:
            continue
        graph = serializer.read(path.parent / description["tosa_file"])
        files = dict(zip(description["ifm_name"], description["ifm_file"], strict=True))
        paths = [(path.parent / files[v.name], v.dtype) for v in graph.main.inputs]
        yield Trial(graph, lambda paths=paths: [as_type(np.load(p), t) for p, t in paths])


def score(trials, bugs, count_all):
    """How many tests notice each bug, and how many could and do notice single rounding."""
    noticed, double = Counter(), Counter()
    single = sighted.for_types(DType.INT32, DType.INT8, sighted.ROUNDS_ONCE)
    for trial in trials:
        noticed.update(
            b.name for b in bugs if (count_all or not noticed[b.name]) and trial.notices(b)
        )
        if rescales_like_a_network(trial.graph):
            double[trial.notices(sighted.Bug("", (Op.RESCALE,), single))] += 1
    return noticed, double


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arm", type=Path, metavar="FOLDER", help="also score Arm's suite")
    parser.add_argument("--suite", type=Path, help="our suite, if it is already generated")
    parser.add_argument("--only", choices=("sighted", "blind"), help="plant one group of bugs")
    args = parser.parse_args()
    groups = {"sighted": sighted.BUGS, "blind": blind.BUGS}
    groups = {name: bugs for name, bugs in groups.items() if args.only in (None, name)}
    bugs = [bug for group in groups.values() for bug in group]
    with tempfile.TemporaryDirectory() as scratch, np.errstate(all="ignore"):
        if args.suite is None:
            generate(scratch, jobs=2)
        scores = {"ours": score(our_trials(args.suite or Path(scratch)), bugs, True)}
        if args.arm:
            scores["Arm's"] = score(arm_trials(args.arm), bugs, False)
    ours, _ = scores["ours"]
    print("our tests  Arm's   bug")
    for bug in bugs:
        theirs = ("caught" if scores["Arm's"][0][bug.name] else "MISSED") if args.arm else "-"
        print(f"{ours[bug.name] or 'MISSED':>9}  {theirs:6}  {bug.name}")
    for suite, (noticed, double) in scores.items():
        caught = [
            f"{sum(noticed[bug.name] > 0 for bug in group)} of {len(group)} {name}"
            for name, group in groups.items()
        ]
        print(
            f"{suite}: catches {' and '.join(caught)} bugs; {double[True]} of {double.total()} "
            "tests with a double-rounding int32 -> int8 RESCALE notice single rounding"
        )
    return 0 if all(ours[bug.name] for bug in bugs) else 1


if __name__ == "__main__":
    raise SystemExit(main())
