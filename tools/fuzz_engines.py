"""Hold Arm's reference model and both of our engines to the same random graphs.

The expected outputs are the NumPy kernels', so where all three pass, their integers are equal and
their floats are within the same limits. Failures are shrunk into OUTPUT. Exits 0 if there are none.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import tosa_tools

from tosa_lower import Runner
from tosa_lower.cli.progress import Progress
from tosa_lower.conformance import fuzz


def run_on(engine, graph, inputs):
    return Runner(graph, engine=engine, threads=1).run(inputs)


BACKENDS = {
    "arm": [Path(tosa_tools.__path__[0], "bin", "tosa_reference_model"), "--test_desc", "{desc}"],
    "numpy": partial(run_on, "numpy"),
    "compiled": partial(run_on, "compiled"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, metavar="OUTPUT")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=BACKENDS, default=list(BACKENDS))
    args = parser.parse_args()
    # Each graph runs in a fork, which would otherwise load LLVM again.
    import tosa_lower.reference_runner.compiled.fusion  # noqa: F401

    passed = True
    for name in args.only:
        folder, backend = args.output / name, BACKENDS[name]
        findings = fuzz(folder, backend, count=args.count, seed=args.seed, progress=Progress(name))
        print(f"{name}: {findings}", flush=True)
        passed &= findings.passed
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
