"""Fuzz `convert` with damaged ONNX models: the random cases, and ONNX's own node tests.

    python tools/fuzz_onnx.py --seconds 600 -o findings
    python tools/fuzz_onnx.py --replay findings/*.onnx

A finding is anything but success or a clear error: a traceback, a warning, a mapping that makes
invalid TOSA, a hang, or too much memory. The smallest file of each kind is kept.
"""

import os
import random
import sys
import time
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

from testkit.damaged_onnx import damaged, finding, sound_model
from testkit.fuzzing import Findings, arguments, replay


def main():
    args = arguments(__doc__)
    if args.replay:
        return replay(args.replay, finding)
    findings = Findings(args.output, ".onnx")
    rng, end = random.Random(args.seed), time.monotonic() + args.seconds
    while time.monotonic() < end:
        data = damaged(sound_model(rng), rng)
        findings.add(data, finding(data))
    return findings.report()


if __name__ == "__main__":
    sys.exit(main())
