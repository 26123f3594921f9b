"""Fuzz `convert` with damaged models of the case table, guided by coverage. Needs atheris.

    python tools/fuzz_tflite.py --seconds 600 -o findings
    python tools/fuzz_tflite.py --replay findings/*.tflite

A finding is anything but success or a clear error: a traceback, a warning, a mapping that makes
invalid TOSA, a hang, or too much memory. The smallest file of each kind is kept.
"""

import argparse
import io
import os
import random
import re
import sys
import tempfile
import time
from contextlib import redirect_stderr
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

SEEDS = 600
STAGES = ["importers", "armnn_graph", "tosa_mappings"]


def replay(paths):
    from testkit.damaged_tflite import finding

    found = [(path, result) for path in paths if (result := finding(path.read_bytes()))]
    for path, (place, message) in found:
        print(f"{path}: {place}: {message}")
    print(f"{len(found)} of {len(paths)} files still fail")
    return 1 if found else 0


def fuzz(args):
    import atheris

    # atheris names each module that it instruments, and families load only when a model needs them.
    with atheris.instrument_imports(include=["tosa_lower"]), redirect_stderr(io.StringIO()):
        for stage in STAGES:
            package = import_module(f"tosa_lower.{stage}")
            for module in walk_packages(package.__path__, f"{package.__name__}."):
                import_module(module.name)
    from testkit.damaged_tflite import damaged, finding, sound_model

    smallest, runs, end = {}, 0, time.monotonic() + args.seconds
    corpus, rng = tempfile.TemporaryDirectory(), random.Random(args.seed)
    for index in range(SEEDS):
        Path(corpus.name, str(index)).write_bytes(sound_model(rng))

    def mutate(data, max_size, seed):
        rng = random.Random(seed)
        return damaged(sound_model(rng) if rng.random() < 0.3 else data, rng)[:max_size]

    def test(data):
        nonlocal runs
        runs += 1
        if result := finding(data):
            place, message = result
            path = args.output / (re.sub(r"\W+", "_", place) + ".tflite")
            if place not in smallest:
                print(f"{path}: {message[:300]}", flush=True)
            if len(data) < smallest.get(place, len(data) + 1):
                smallest[place] = len(data)
                args.output.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
        if time.monotonic() > end:  # libFuzzer's own time limit would exit without a summary
            print(f"{runs} files, {len(smallest)} kinds of finding", flush=True)
            corpus.cleanup()
            os._exit(1 if smallest else 0)

    flags = [
        f"-seed={args.seed + 1}",
        "-max_len=65536",
        "-len_control=0",
        "-rss_limit_mb=0",
        "-verbosity=0",
    ]
    flags += ["-malloc_limit_mb=0", "-report_slow_units=1000", f"-artifact_prefix={args.output}-"]
    atheris.Setup([sys.argv[0], corpus.name, *flags], test, custom_mutator=mutate)
    atheris.Fuzz()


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
