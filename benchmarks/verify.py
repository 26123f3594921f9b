"""Time `tosa-lower verify` beside its oracle alone, and print the ratio and the peak memory.

    python benchmarks/verify.py MODEL.tflite [--samples 4] [--repeats 3]

The command is timed whole, start-up and conversion included. The oracle is timed over nothing but
its runs, on the unchanged model. Turns alternate and the best time of each counts.
Exits 1 if verify takes more than 5 times as long, or 1 GB. Needs Linux and the `all` extra.
"""

import argparse
import re
import subprocess
import sys
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tosa_lower.verifier.inputs.sampling import sampled_inputs
from tosa_lower.verifier.oracles import TITLES, Oracle, OracleName
from tosa_lower.verifier.sources.formats import open_source

MOST_RATIO, MOST_MEGABYTES = 5, 1000
POLL_SECONDS = 0.02


def oracle_seconds(model: Path, name: OracleName, samples: int) -> float:
    oracle = Oracle(name, model.read_bytes())
    stream = list(islice(sampled_inputs(open_source(model, {}), seed=0), samples))
    start = time.perf_counter()
    for inputs in stream:
        oracle.run(inputs)
    return time.perf_counter() - start


def note_peaks(pid: int, peaks: dict[int, int]) -> None:
    """The most kilobytes that a process, and each of its children, has held so far."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            peaks[pid] = int(found[1])
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            note_peaks(int(child), peaks)


def verify_cost(model: Path, name: OracleName, samples: int) -> tuple[float, float]:
    """Seconds, and the megabytes of all its processes at their peaks."""
    flags = ["--oracle", name, "--samples", str(samples)]
    command = [sys.executable, "-m", "tosa_lower", "verify", str(model), *flags]
    start, peaks = time.perf_counter(), dict[int, int]()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            note_peaks(process.pid, peaks)
            time.sleep(POLL_SECONDS)
    if process.returncode:
        sys.exit(f"verify exited with {process.returncode}")
    return time.perf_counter() - start, sum(peaks.values()) * 1024 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--samples", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print("| Oracle | Oracle alone | `verify` | Ratio | Peak memory |\n|---|---|---|---|---|")
    status = 0
    for name in ("micro", "litert"):
        job = args.model, name, args.samples
        turns = [(oracle_seconds(*job), *verify_cost(*job)) for _ in range(args.repeats)]
        alone, whole, megabytes = zip(*turns, strict=True)
        ratio, peak = min(whole) / min(alone), max(megabytes)
        times = f"{min(alone):.2f} s | {min(whole):.2f} s"
        print(f"| {TITLES[name]} | {times} | {ratio:.1f} | {peak:.0f} MB |", flush=True)
        status |= ratio > MOST_RATIO or peak >= MOST_MEGABYTES
    return status


if __name__ == "__main__":
    sys.exit(main())
