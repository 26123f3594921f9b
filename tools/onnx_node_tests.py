"""Run ONNX's own node tests through TOSA. Each must pass, or be refused with a reason.

python tools/onnx_node_tests.py                  # all of them
python tools/onnx_node_tests.py resize pool -v   # those whose names hold a word
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

from testkit.onnx_node_tests import VERDICTS, node_tests, outcome_of


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="run only the tests whose names hold one")
    parser.add_argument("-v", "--verbose", action="store_true", help="list each refusal too")
    parser.add_argument("--arm", action="store_true", help="run on Arm's reference model")
    args = parser.parse_args()
    counts = Counter[str]()
    for folder in node_tests():
        if args.words and not any(word in folder.name for word in args.words):
            continue
        verdict, detail = outcome_of(folder, on_arm=args.arm)
        counts[verdict] += 1
        if verdict in ("wrong", "crashed") or (args.verbose and verdict != "passed"):
            print(f"{verdict} {folder.name}: {' '.join(detail.split())[:300]}", flush=True)
    print(", ".join(f"{counts[key]} {key}" for key in VERDICTS))
    return int(bool(counts["wrong"] or counts["crashed"] or not counts))


if __name__ == "__main__":
    sys.exit(main())
