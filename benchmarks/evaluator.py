"""Time the evaluator beside XNNPACK, ONNX Runtime and Arm's reference model, and print the ratios.

    python benchmarks/evaluator.py [--models FOLDER] [--write-docs]
    python benchmarks/evaluator.py --quick [NETWORK...]

Contestants take turns, and each one's best time counts, so that a busy moment spoils no ratio.
--quick times only the compiled engine and its peer. --write-docs replaces the figures and the chart
in docs/performance.md. Needs the `all` extra.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import geometric_mean

from evaluator_chart import chart
from evaluator_contestants import ALL_CORES, ARM, GROUPS, NUMPY, OURS, Group, contestants

from tosa_lower import convert
from tosa_lower.cli.progress import tracked

ROOT = Path(__file__).resolve().parent.parent
FIRST_CALLED = Path("models", "mobilenet_v2_int8.tflite")
TURN_SECONDS = 0.1
SETTLE_SECONDS = 0.05  # for the last contestant's threads to stop spinning

# Seconds, by group, network and contestant.
Times = dict[Group, dict[str, dict[str, float]]]

FIRST_CALL = """
import json, re, sys, time
start = time.perf_counter()
import numpy as np
from tosa_lower import Runner
runner = Runner(sys.argv[1], engine=sys.argv[2])
runner.run([np.ones(v.shape, v.dtype.numpy) for v in runner.inputs])
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())
print(json.dumps([time.perf_counter() - start, int(peak[1]) * 1024 / 1e6]))
"""


@contextmanager
def silenced() -> Iterator[None]:
    """The peers print warnings from native code."""
    saved = [os.dup(1), os.dup(2)]
    with Path(os.devnull).open("w") as nowhere:
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
    try:
        yield
    finally:
        for descriptor, copy in enumerate(saved, start=1):
            os.dup2(copy, descriptor)
            os.close(copy)


def best_seconds(runs: dict[str, Callable], rounds: int) -> dict[str, float]:
    best = dict.fromkeys(runs, float("inf"))
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(SETTLE_SECONDS)
            end = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < end:
                run()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def first_calls(model: Path) -> str:
    """A new process each: importing, reading, checking, planning and one run."""
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        convert(model).save(graph := Path(folder, "graph.tosa"))
        for engine, tries in (("numpy", 3), ("compiled", 1), ("compiled", 5)):
            command = [sys.executable, "-c", FIRST_CALL, graph, engine]
            env = {**os.environ, "TOSA_LOWER_CACHE_DIR": folder}
            seconds, peak = min(
                json.loads(subprocess.check_output(command, env=env)) for _ in range(tries)
            )
            figures.append(f"{seconds:.2f} s and {peak:.0f} MB")
    plain, cold, warm = figures
    return (
        f"The first call on {model.stem} takes {cold} with a cold cache,\n"
        f"{warm} with a warm one, and {plain} on the NumPy engine."
    )


def ratios(networks: dict[str, dict[str, float]], of: str, to: str) -> dict[str, float]:
    return {network: seconds[of] / seconds[to] for network, seconds in networks.items()}


def figure(ratio: float) -> str:
    return f"{ratio:.2g}" if ratio < 0.1 else f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}"


def table(times: Times) -> str:
    rows = [
        ["Networks", "Peer", "Compiled engine", "Its range", "On all cores", NUMPY, ARM],
        ["---", "---", *["---:"] * 5],
    ]
    for group, networks in times.items():
        ours = ratios(networks, OURS, group.peer).values()
        means = [
            geometric_mean(ratios(networks, contestant, group.peer).values())
            for contestant in (OURS, ALL_CORES, NUMPY, ARM)
        ]
        mean, *others = map(figure, means)
        spread = f"{figure(min(ours))} to {figure(max(ours))}"
        rows.append([f"{group.title} ({len(networks)})", group.peer, mean, spread, *others])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def print_times(times: Times) -> None:
    for group, networks in times.items():
        ours = ratios(networks, OURS, group.peer)
        print(f"{group.title}: {geometric_mean(ours.values()):.2f} times {group.peer}'s time")
        for network, seconds in networks.items():
            listed = "; ".join(f"{name} {1e3 * s:.3f} ms" for name, s in seconds.items())
            print(f"  {ours[network]:5.2f} {network}: {listed}")


def write_docs(report: str, times: Times) -> None:
    page = ROOT / "docs" / "performance.md"
    marked = re.compile(
        r"(<!-- evaluator figures -->\n).*(<!-- end of evaluator figures -->)", re.S
    )
    page.write_text(marked.sub(lambda m: f"{m[1]}\n{report}\n\n{m[2]}", page.read_text()))
    drawn = {
        f"{group.title}, against {group.peer}": ratios(networks, OURS, group.peer)
        for group, networks in times.items()
        if group.peer != ARM
    }
    page.with_name("evaluator-speed.svg").write_text(chart(drawn))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", type=Path, default=ROOT.parent / "shared", metavar="FOLDER")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contestant")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--quick", nargs="*", metavar="NETWORK")
    modes.add_argument("--write-docs", action="store_true")
    args = parser.parse_args()
    chosen = [
        (group, args.models / file)
        for group in GROUPS
        for file in group.files.split()
        if not args.quick or Path(file).stem in args.quick
    ]
    if missing := [path for _, path in chosen if not path.is_file()]:
        parser.error(f"{missing[0]} is missing; --models names the folder that holds the networks")
    os.environ["PATH"] = ""  # on a fatal error, Arm's model starts any debugger that it finds
    times: Times = {}
    for group, path in tracked(chosen, "timing the networks"):
        with silenced():
            runs = contestants(path, group.peer, only_peer=args.quick is not None)
            times.setdefault(group, {})[path.stem] = best_seconds(runs, args.rounds)
    print_times(times)
    if args.quick is None:
        print(report := f"{table(times)}\n\n{first_calls(args.models / FIRST_CALLED)}")
        if args.write_docs:
            write_docs(report, times)


if __name__ == "__main__":
    main()
