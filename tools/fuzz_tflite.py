"""Fuzz `convert` with damaged models of the case table, guided by coverage. Needs atheris.

    python tools/fuzz_tflite.py --seconds 600 -o findings
    python tools/fuzz_tflite.py --replay findings/*.tflite

A finding is anything but success or a clear error: a traceback, a warning, a mapping that makes
invalid TOSA, a hang, or too much memory. The smallest file of each kind is kept.
"""

import io
import os
import random
import sys
import tempfile
import time
from contextlib import redirect_stderr
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

from testkit.fuzzing import Findings, arguments, replay

SEEDS = 600
STAGES = ["importers", "armnn_graph", "tosa_mappings"]


def fuzz(args):
    import atheris

    # atheris names each module that it instruments, and families load only when a model needs them.
    with atheris.instrument_imports(include=["tosa_lower"]), redirect_stderr(io.StringIO()):
        for stage in STAGES:
            package = import_module(f"tosa_lower.{stage}")
            for module in walk_packages(package.__path__, f"{package.__name__}."):
                import_module(module.name)
    from testkit.damaged_tflite import damaged, finding, sound_model

    findings, end = Findings(args.output, ".tflite"), time.monotonic() + args.seconds
    corpus, rng = tempfile.TemporaryDirectory(), random.Random(args.seed)
    for index in range(SEEDS):
        Path(corpus.name, str(index)).write_bytes(sound_model(rng))

    def mutate(data, max_size, seed):
        rng = random.Random(seed)
        return damaged(sound_model(rng) if rng.random() < 0.3 else data, rng)[:max_size]

    def test(data):
        findings.add(data, finding(data))
        if time.monotonic() > end:  # libFuzzer's own time limit would exit without a summary
            corpus.cleanup()
            os._exit(findings.report())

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
    args = arguments(__doc__)
    if not args.replay:
        return fuzz(args)
    from testkit.damaged_tflite import finding  # `fuzz` must import it only once it is instrumented

    return replay(args.replay, finding)


if __name__ == "__main__":
    sys.exit(main())
