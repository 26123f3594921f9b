"""Time `tosa-lower convert` on a transformer of 90 MB, against ONNX Runtime's loading of it.

    hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx --local-dir minilm
    python benchmarks/large_onnx.py minilm/onnx/model.onnx

`hf` comes with the huggingface_hub package. Figures are of whole processes: the least of several
interleaved runs. The status is 1 if converting is past its budget, or a result is wrong.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MOST_SECONDS, MOST_MEGABYTES, TOLERANCE = 5, 400, 1e-4
TOKENS, ROUNDS = 128, 3
LOAD = "import sys, onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"


def cost(*arguments: object) -> tuple[float, float, float]:
    """The seconds, processor seconds and peak megabytes of a Python process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{process.args} failed")
    busy = usage.ru_utime + usage.ru_stime
    return time.perf_counter() - start, busy, usage.ru_maxrss * 1024 / 1e6


def error_of(model: Path, graph: Path) -> float:
    """The largest difference from ONNX Runtime, as a share of its largest result."""
    # These are imported last, because a child's peak memory starts at its parent's.
    import numpy as np
    import onnxruntime

    from tosa_lower import Runner

    feed = {
        "input_ids": np.random.default_rng(0).integers(1000, 30000, (1, TOKENS)),
        "attention_mask": (np.arange(TOKENS)[None] < 100).astype(np.int64),
        "token_type_ids": np.zeros((1, TOKENS), np.int64),
    }
    (wanted,) = onnxruntime.InferenceSession(model).run(None, feed)
    (got,) = Runner(graph).run(feed)
    return float(np.abs(got - wanted).max() / np.abs(wanted).max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path, help="onnx/model.onnx of Xenova/all-MiniLM-L6-v2")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, "model.tosa")
        convert = ["convert", model, "-o", graph, "--shape", f"sequence_length={TOKENS}"]
        runs = [
            (cost("-m", "tosa_lower", *convert), cost("-c", LOAD, model)) for _ in range(ROUNDS)
        ]
        error = error_of(model, graph)
    ours, theirs = map(min, zip(*runs, strict=True))
    for name, (seconds, busy, megabytes) in (("convert", ours), ("ONNX Runtime's load", theirs)):
        print(f"{name}: {seconds:.2f} s ({busy:.2f} s of processor time), {megabytes:.0f} MB")
    print(f"results differ by at most {error:.1e} of the largest")
    return int(not (ours[0] < MOST_SECONDS and ours[2] < MOST_MEGABYTES and error < TOLERANCE))


if __name__ == "__main__":
    sys.exit(main())
