"""Time `convert` and `verify` on a transformer of 90 MB, against ONNX Runtime's loading of it.

    hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx onnx/model_quantized.onnx --local-dir minilm
    python benchmarks/large_onnx.py minilm/onnx/model.onnx
    python benchmarks/large_onnx.py minilm/onnx/model_quantized.onnx

`hf` comes with the huggingface_hub package. Figures are of whole processes: the least of several
interleaved runs, or for `verify` one run on two inputs and the larger of its two processes.
The status is 1 if converting is past its budget, or `verify` fails.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MOST_SECONDS, MOST_MEGABYTES = 5, 400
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path, help="an .onnx of Xenova/all-MiniLM-L6-v2")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, "model.tosa")
        convert = ["convert", model, "-o", graph, "--shape", f"sequence_length={TOKENS}"]
        runs = [
            (cost("-m", "tosa_lower", *convert), cost("-c", LOAD, model)) for _ in range(ROUNDS)
        ]
        verifying = cost("-m", "tosa_lower", "verify", model, graph, "--samples", 2)
    ours, theirs = map(min, zip(*runs, strict=True))
    costs = {"convert": ours, "ONNX Runtime's load": theirs, "verify": verifying}
    for name, (seconds, busy, megabytes) in costs.items():
        print(f"{name}: {seconds:.2f} s ({busy:.2f} s of processor time), {megabytes:.0f} MB")
    return int(not (ours[0] < MOST_SECONDS and ours[2] < MOST_MEGABYTES))


if __name__ == "__main__":
    sys.exit(main())
