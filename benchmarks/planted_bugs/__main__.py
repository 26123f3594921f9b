"""Plant bugs in the evaluator, one at a time, and count those that each suite catches.

    cd benchmarks && python -m planted_bugs [--arm FOLDER]

FOLDER holds Arm's generated suite. A suite catches a bug when some output falls outside what the
specification allows; Arm's tests are judged by the same element-wise limits as ours.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from importlib import import_module
from pathlib import Path

import numpy as np
from planted_bugs import sighted
from planted_bugs.trials import arm_trials, our_trials
from planted_bugs.whole_graph import interface

from tosa_lower.conformance import generate
from tosa_lower.tosa_ir import DType, Op, RoundingMode

_HALVES = ("tiling_and_fusion", "folding_and_memory")
GROUPS = {
    "sighted": ["sighted"],
    "blind": ["blind"],
    "batch1": [f"whole_graph.batch1.{half}" for half in _HALVES],
    "batch2": [f"whole_graph.batch2.{half}" for half in _HALVES],
}
# It shows that a test is not failed by the way in which bugs are planted.
CONTROL = interface.Bug("no bug", "control", "It changes nothing.", tuple(Op), lambda step: None)


def bugs_of(group):
    return [bug for name in GROUPS[group] for bug in import_module(f"planted_bugs.{name}").BUGS]


def rescales_like_a_network(trial):
    return any(
        o.op is Op.RESCALE
        and (o.inputs[0].dtype, o.outputs[0].dtype) == (DType.INT32, DType.INT8)
        and o.attributes["rounding_mode"] == RoundingMode.DOUBLE_ROUND
        for o in trial.operators
    )


def score(trials, bugs, enough):
    """Up to `enough` tests that notice each bug, and how many do and don't see single rounding."""
    noticed, double = defaultdict(list), Counter()
    single = sighted.for_types(DType.INT32, DType.INT8, sighted.ROUNDS_ONCE)
    for trial in trials:
        for bug in bugs:
            if len(noticed[bug]) < enough and trial.notices(bug):
                noticed[bug].append(trial.name)
        if rescales_like_a_network(trial):
            double[trial.notices(sighted.Bug("", (Op.RESCALE,), single))] += 1
    return noticed, double


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--arm", type=Path, metavar="FOLDER", help="also score Arm's suite")
    add("--suite", type=Path, help="our suite, if it is already generated")
    add("--only", nargs="+", choices=GROUPS, default=GROUPS, help="plant these groups of bugs")
    add("--enough", type=int, default=5, metavar="N", help="stop at N tests that notice a bug")
    args = parser.parse_args()
    groups = {name: bugs_of(name) for name in args.only}
    bugs = [bug for group in groups.values() for bug in group]
    with tempfile.TemporaryDirectory() as scratch, np.errstate(all="ignore"):
        if args.suite is None:
            generate(scratch, jobs=2)
        trials = our_trials(args.suite or Path(scratch))
        scores = {"ours": score(trials, [*bugs, CONTROL], args.enough)}
        if args.arm:
            scores["Arm's"] = score(arm_trials(args.arm), bugs, 1)
    ours, _ = scores["ours"]
    if ours[CONTROL]:
        raise SystemExit(f"{ours[CONTROL][0]} fails without any bug")
    print("our tests  Arm's   bug, and the first of our tests that notices it")
    for bug in bugs:
        theirs = ("caught" if scores["Arm's"][0][bug] else "MISSED") if args.arm else "-"
        print(f"{len(ours[bug]) or 'MISSED':>9}  {theirs:6}  {bug.name}", *ours[bug][:1], sep="  ")
    for suite, (noticed, double) in scores.items():
        caught = [
            f"{sum(bool(noticed[bug]) for bug in group)} of {len(group)} {name}"
            for name, group in groups.items()
        ]
        print(
            f"{suite}: catches {', '.join(caught)}; {double[True]} of {double.total()} "
            "tests with a double-rounding int32 -> int8 RESCALE notice single rounding"
        )
    return 0 if all(ours[bug] for bug in bugs) else 1


if __name__ == "__main__":
    raise SystemExit(main())
