"""Fuzz `convert` with damaged ONNX models: the random cases, and ONNX's own node tests.

    python tools/fuzz_onnx.py --seconds 600 -o findings
    python tools/fuzz_onnx.py --replay findings/*.onnx

A finding is anything but success or a clear error: a traceback, a warning, a mapping that makes
invalid TOSA, a hang, or too much memory. The smallest file of each kind is kept.
"""

import argparse
import os
import random
import re
import sys
import time
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

from testkit.damaged_onnx import damaged, finding, sound_model


def replay(paths):
    found = [(path, result) for path in paths if (result := finding(path.read_bytes()))]
    for path, (place, message) in found:
        print(f"{path}: {place}: {message[:300]}")
    print(f"{len(found)} of {len(paths)} files still fail")
    return 1 if found else 0


def fuzz(args):
    smallest, runs = {}, 0
    rng, end = random.Random(args.seed), time.monotonic() + args.seconds
    while time.monotonic() < end:
        data, runs = damaged(sound_model(rng), rng), runs + 1
        if result := finding(data):
            place, message = result
            path = args.output / (re.sub(r"\W+", "_", place) + ".onnx")
            if place not in smallest:
                print(f"{path}: {message[:300]}", flush=True)
            if len(data) < smallest.get(place, len(data) + 1):
                smallest[place] = len(data)
                args.output.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
    print(f"{runs} files, {len(smallest)} kinds of finding")
    return 1 if smallest else 0


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", type=Path, default=Path("findings"))
    parser.add_argument("--replay", type=Path, nargs="+", metavar="FILE", help="try these again")
    args = parser.parse_args()
    return replay(args.replay) if args.replay else fuzz(args)


if __name__ == "__main__":
    sys.exit(main())
