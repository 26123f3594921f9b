"""Run .tosa files from any producer on the evaluator and on Arm's reference model, and compare.

Integers must be equal. Floats may differ by 1e-5 of the largest magnitude, since sums are added in
another order. Arm's model cannot take a dimension of -1, so it gets such a file rewritten with 1.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from compare_engines import random_input

from tosa_lower import serializer
from tosa_lower.api.runner import Runner
from tosa_lower.errors import TosaLowerError
from tosa_lower.tosa_ir import resolve_shapes
from tosa_lower.verifier.arm_model import run_on_arm

SAMPLES = 4
FLOAT_TOLERANCE = 1e-5


def verdict(path: Path) -> str:
    graph, runner, rng = serializer.read(path), Runner(path), np.random.default_rng(0)
    sized = resolve_shapes(graph, [[abs(n) for n in value.shape] for value in runner.inputs])
    data = path.read_bytes() if sized is graph else serializer.to_bytes(sized)
    error = 0.0
    for _ in range(SAMPLES):
        inputs = [random_input(value, rng) for value in runner.inputs]
        runner.reset()
        for ours, theirs in zip(runner.run(inputs), run_on_arm(data, inputs), strict=True):
            if np.array_equal(ours, theirs, equal_nan=True):
                continue
            if ours.dtype.kind != "f" or ours.shape != theirs.shape:
                return "differs"
            gap = np.abs(ours - theirs).max() / np.abs(theirs).max()
            if not gap <= FLOAT_TOLERANCE:
                return f"differs: float error {gap:.1e}"
            error = max(error, gap)
    return f"close: float error {error:.1e}" if error else "exact"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="+", type=Path, metavar="GRAPH.tosa")
    agreed = True
    for path in parser.parse_args().graphs:
        try:
            result = verdict(path)
        except TosaLowerError as problem:
            result = f"failed: {problem}"
        print(f"{path.name}: {result}", flush=True)
        agreed &= result.startswith(("exact", "close"))
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
