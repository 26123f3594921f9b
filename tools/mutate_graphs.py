"""Change one constant, attribute, operator or wire in converted graphs, and verify each.

    python tools/mutate_graphs.py
    python tools/mutate_graphs.py --count 100 MODEL.tflite...

Prints each mutant that `verify --exhaustive` passes, and then a table. Such a mutant is run beside
the original graph on other inputs, and the status is 1 if that shows a change past the tolerance.
"""

import argparse
import os
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

from testkit.mutants import ESCAPED, FAILED, Subject, built_subjects, fate, mutants
from tosa_lower import convert
from tosa_lower.cli.progress import tracked
from tosa_lower.errors import abridged, printable
from tosa_lower.verifier import verify


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", type=Path, help="by default, seven built ones")
    parser.add_argument("--count", type=int, default=500, help="mutants in all (default 500)")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    subjects = [Subject(path.stem, path.read_bytes()) for path in args.models] or built_subjects()
    for name, model, match in subjects:  # a verify that failed everything would look perfect
        if not verify(model, convert(model, match=match), exhaustive=True).ok:
            sys.exit(printable(f"{name} fails with no change"))
    counts = Counter()
    for mutant in tracked(list(islice(mutants(subjects, args.seed), args.count)), "mutants"):
        outcome = fate(mutant)
        counts[outcome, mutant.kind] += 1
        if outcome not in FAILED:
            line = f"{outcome}: {mutant.subject.name}: {mutant.change}"
            print(printable(abridged(line)), flush=True)
    kinds = ("constant", "attribute", "operator", "wire")
    print(f"\n| Mutants | {' | '.join(kinds)} | all |\n{'|---' * (len(kinds) + 2)}|")
    for outcome in dict.fromkeys([*FAILED, *sorted(outcome for outcome, _ in counts), ESCAPED]):
        row = [counts[outcome, kind] for kind in kinds]
        print(f"| {outcome} | {' | '.join(map(str, row))} | {sum(row)} |")
    return int(any(outcome == ESCAPED for outcome, _ in counts))


if __name__ == "__main__":
    sys.exit(main())
