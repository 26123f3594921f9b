"""Run every model with state over a long stream, in both forms of state, against its oracles.

    python tools/stateful_models.py ../shared/models/MODELS.tsv --steps 50

The manifest is tab-separated, with the columns name, oracles and tolerance; NAME.tflite lies
beside it. Integers must be equal, and floats within the tolerance of the largest magnitude.
"""

import argparse
import csv
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

import tosa_lower
from testkit.differential import io_stream, oracle_stream, runner_stream
from tosa_lower.importers.tflite import import_model


def sample(info, rng):
    dtype = info.dtype.numpy
    if dtype.kind == "f":
        return rng.uniform(-1, 1, info.shape).astype(dtype)
    low, high = info.dtype.limits if info.dtype.is_narrow else (0, 1)
    return rng.integers(low, high, info.shape, endpoint=True).astype(dtype)


def verdict(got, want, tolerance):
    """Whether the streams agree, and how well."""
    wrong, error = 0, 0.0
    for output in range(len(want[0])):
        ours, theirs = (np.stack([step[output] for step in side]) for side in (got, want))
        if theirs.dtype.kind == "f":
            error = np.maximum(
                error, np.abs(ours - theirs).max() / np.abs(theirs).max(initial=1e-30)
            )
        else:
            wrong += np.count_nonzero(ours.astype(theirs.dtype) != theirs)
    distinct = len({b"".join(x.tobytes() for x in step) for step in want})
    text = f"{wrong} wrong integers" if wrong else f"float error {error:.1e}" if error else "exact"
    return not wrong and error <= tolerance, f"{text} ({distinct} distinct results)"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--steps", type=int, default=50)
    args, results = parser.parse_args(), []
    for row in csv.DictReader(args.manifest.read_text().splitlines(), delimiter="\t"):
        model = args.manifest.with_name(f"{row['name']}.tflite").read_bytes()
        if row["oracles"] == "-" or not (network := import_model(model, row["name"])).states:
            continue
        rng = np.random.default_rng(0)
        stream = [[sample(x.info, rng) for x in network.inputs.values()] for _ in range(args.steps)]
        for oracle in row["oracles"].split(","):
            want = oracle_stream(oracle, model, stream)
            for form, got in (
                ("variables", runner_stream(tosa_lower.convert(model, match=oracle), stream)),
                ("io", io_stream(model, oracle, stream)),
            ):
                passed, text = verdict(got, want, float(row["tolerance"]))
                results.append(passed)
                print(
                    f"{'ok  ' if passed else 'FAIL'} {row['name']:26}{oracle:8}{form:11}{text}",
                    flush=True,
                )
    print(f"{sum(results)} of {len(results)} streams of {args.steps} steps agree")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
