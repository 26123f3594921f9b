"""Compare random ONNX models, over attributes, types and opsets, with ONNX Runtime.

python tools/differential_onnx.py --count 200           # so many of each operator
python tools/differential_onnx.py --op Resize Conv --arm
python tools/differential_onnx.py --op Pad --seed 7 --count 1 --keep failures
"""

import argparse
import sys
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

from testkit.onnx_cases import CASES, FAILED, PASSED, compare, drawn
from tosa_lower.cli.progress import tracked

SHOWN = 3  # failures of one operator, the shortest first


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--op", nargs="+", metavar="NAME", choices=CASES, default=sorted(CASES))
    parser.add_argument("--count", type=int, default=20, help="models of each operator")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--arm", action="store_true", help="run on Arm's reference model")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save the models shown")
    args = parser.parse_args()
    plan = list(product(args.op, range(args.seed, args.seed + args.count)))
    tally, failures, compared = Counter(), defaultdict(list), set()
    for operator, seed in tracked(plan, "models", len(plan)):
        verdict, problem = compare(sketch := drawn(operator, seed), args.arm)
        tally[verdict] += 1
        if verdict == FAILED:
            failures[operator].append((seed, problem, sketch))
        elif verdict == PASSED:
            compared.add(operator)
    for operator, found in failures.items():
        print(f"{operator}: {len(found)} of {args.count} failed")
        for seed, problem, sketch in sorted(found, key=lambda row: len(str(row[2])))[:SHOWN]:
            print(f"  --seed {seed}: {problem[:300]}\n    {sketch}")
            if args.keep:
                args.keep.mkdir(parents=True, exist_ok=True)
                (args.keep / f"{operator}-{seed}.onnx").write_bytes(sketch.to_bytes())
    if unproved := sorted(set(args.op) - compared):
        print(f"no model passed for {', '.join(unproved)}")
    print(", ".join(f"{count} {verdict}" for verdict, count in tally.most_common()))
    return int(bool(failures or unproved))


if __name__ == "__main__":
    sys.exit(main())
