"""Compare random models of the case table with LiteRT and TFLite Micro, in both --match modes.

    python tools/differential.py --count 20000 --arm
    python tools/differential.py --op CONV_2D pooling --type int8 --count 200
    python tools/differential.py --op ADD --type int16 --seed 7 --count 1 --keep failures
    python tools/differential.py --target ethos-u55
    python tools/differential.py --lift

Prints one entry for each operator, type and mode that fails, with its shortest failing model.
With --lift, it draws what each narrowing avoids, and fails if one turns out not to be needed.
"""

import argparse
import os
import sys
from collections import Counter, defaultdict
from itertools import count, islice
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

from testkit.cases import CASES, FAMILIES
from testkit.cases.narrowings import NARROWINGS
from testkit.cases.table import MODES
from testkit.differential import LARGE_OPERATORS, Trial
from tosa_lower.cli.progress import tracked


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--count", type=int, help="models in all (default: 2 for each type)")
    parser.add_argument(
        "--op", nargs="+", metavar="NAME", choices=[*CASES, *FAMILIES], help="operators or families"
    )
    parser.add_argument("--type", nargs="+", help="such as int8, int8/int4 or 'float32>int8'")
    parser.add_argument("--seed", type=int, default=0, help="the first seed of each type")
    parser.add_argument("--match", choices=MODES, help="only this mode")
    parser.add_argument("--target", help="convert for this target, and count what it refuses")
    parser.add_argument("--arm", action="store_true", help="also run Arm's reference model")
    parser.add_argument("--large", action="store_true", help="quantized sums on large tensors")
    parser.add_argument("--lift", action="store_true", help="try what the generators avoid")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save the models shown")
    parser.add_argument("--width", type=int, default=300, help="where to cut long lines")
    args = parser.parse_args()
    args.rows = [
        (case, type_name)
        for case in CASES.values()
        if not args.op or {case.operator, case.family} & set(args.op)
        for type_name in case.types
        if not args.type or type_name in args.type
        if not args.large or (case.operator in LARGE_OPERATORS and "float" not in type_name)
    ]
    if not args.rows:
        parser.error("no row of the case table has such an operator and type")
    return args


def report(failures, runs, args):
    """Types and modes of one operator that fail alike share an entry."""
    groups = defaultdict(list)
    for (operator, type_name, mode), found in failures.items():
        trial, outcome = min(found, key=lambda pair: len(str(pair[0].draw)))
        kind = outcome.problem.split(":")[0] if "wrong by" not in outcome.problem else type_name
        share = f"{type_name} {mode} {len(found)}/{runs[operator, type_name]}"
        groups[operator, kind].append((share, trial, outcome))
    for (operator, _), entries in sorted(groups.items()):
        _, trial, outcome = entries[0]
        model = str(trial.draw).replace("fused_activation_function", "activation")
        for line in (
            f"{operator}: {', '.join(share for share, _, _ in entries)}",
            f"  --type '{trial.type}' --seed {trial.seed} [{outcome.oracle}] {outcome.problem}",
            f"  {model}",
        ):
            print(" | ".join(line.splitlines())[: args.width])
        if args.keep:
            trial.keep(args.keep)


def first_failure(narrowing, args):
    """Why a model fails once `narrowing` is lifted, or None."""
    rows = [row for row in args.rows if narrowing.covers(row[0].operator)]
    for seed in range(args.seed, args.seed + (args.count or 300)):
        for case, type_name in rows:
            trial = Trial(case, type_name, seed, lifted=narrowing)
            for mode in MODES if trial.draw.has_lifted else ():
                if problem := trial.check(mode).problem:
                    return f"{case.operator} {type_name}, seed {seed}: {problem}"
    return None


def lift(args):
    status, operators = 0, {case.operator for case, _ in args.rows}
    for narrowing in NARROWINGS:
        if any(map(narrowing.covers, operators)):
            failure = first_failure(narrowing, args)
            status |= failure is None
            print(f"{narrowing.avoided}\n  {failure or 'NOT NEEDED'}"[: args.width], flush=True)
    return status


def main():
    args = parse()
    if args.lift:
        return lift(args)
    total = 2 * len(args.rows) if args.count is None else args.count
    plan = ((*row, seed) for seed in count(args.seed) for row in args.rows)
    failures, runs, tally = defaultdict(list), Counter(), Counter()
    for case, type_name, seed in tracked(islice(plan, total), "models", total):
        trial = Trial(case, type_name, seed, args.large, target=args.target)
        runs[case.operator, type_name] += 1
        for mode in [args.match] if args.match else MODES:
            outcome = trial.check(mode, args.arm)
            verdict = "within a known difference" if outcome.known else "passed"
            verdict = "refused" if outcome.refused else verdict
            tally[mode, outcome.oracle, "FAILED" if outcome.problem else verdict] += 1
            if outcome.problem:
                failures[case.operator, type_name, mode].append((trial, outcome))
    report(failures, runs, args)
    print(f"{total} models of {len({operator for operator, _ in runs})} rows")
    for mode, oracle in sorted({key[:2] for key in tally}):
        counts = [f"{n} {key[2]}" for key, n in tally.most_common() if key[:2] == (mode, oracle)]
        print(f"--match {mode} against {oracle}: {', '.join(counts)}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
