"""Time the evaluator beside Arm's reference model and LiteRT, and print the ratios.

    python benchmarks/evaluator.py [--models FOLDER] [--write-docs]

Contestants take turns, and each one's best time counts, so that a busy moment spoils no ratio.
--write-docs replaces the figures and the chart in docs/performance.md. Needs the `all` extra.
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
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from evaluator_chart import chart
from tosa_tools import tosa_reference_model

from tosa_lower import Runner, convert, serializer
from tosa_lower.cli.progress import tracked
from tosa_lower.reference_runner.threads import available_cores
from tosa_lower.tosa_ir import Builder, DType

ROOT = Path(__file__).resolve().parent.parent
LARGE = ("mobilenet_v2_int8", "ssd_mobilenet_v3_int8", "deeplab_v3_uint8")
MODELS = (*LARGE, "kws_int8", "resnet8_int8", "vww_int8")
TURN_SECONDS = 0.15
SETTLE_SECONDS = 0.15  # long enough for the last contestant's threads to stop spinning

ARM, NUMPY = "Arm's model", "NumPy engine"
OURS, OPTIMIZED, XNNPACK = "compiled engine", "LiteRT optimized", "XNNPACK"
KERNELS = {
    OPTIMIZED: OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    XNNPACK: OpResolverType.BUILTIN,
}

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


def on(name: str, threads: int) -> str:
    return f"{name}, {threads} thread{'s' if threads > 1 else ''}"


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


def litert(model: Path, kernels: OpResolverType, threads: int, inputs: list) -> Callable:
    peer = Interpreter(str(model), experimental_op_resolver_type=kernels, num_threads=threads)
    peer.allocate_tensors()
    for detail, x in zip(peer.get_input_details(), inputs, strict=True):
        peer.set_tensor(detail["index"], x.view(detail["dtype"]))
    return peer.invoke


def contestants(model: Path, cores: int) -> dict[str, Callable]:
    data, rng = convert(model).to_bytes(), np.random.default_rng(0)
    plain = Runner(data, engine="numpy", threads=1)
    inputs = [rng.integers(-128, 128, value.shape, np.int8) for value in plain.inputs]
    ours = {on(NUMPY, 1): partial(plain.run, inputs)}
    for threads in sorted({1, cores}):
        ours[on(OURS, threads)] = partial(
            Runner(data, engine="compiled", threads=threads).run, inputs
        )
    arm = partial(tosa_reference_model.run, data, inputs)
    expected, _ = arm()
    for run in ours.values():
        for got, wanted in zip(run(), expected, strict=True):
            np.testing.assert_array_equal(got, wanted)
    peers = {
        on(name, threads): litert(model, kernels, threads, inputs)
        for name, kernels in KERNELS.items()
        for threads in sorted({1, cores})
    }
    return {ARM: arm, **ours, **peers}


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


def first_calls(model: Path) -> list[list[str]]:
    """A new process each: importing, reading, checking, planning and one run."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        convert(model).save(graph := Path(folder, "graph.tosa"))
        for label, engine, tries in (
            (NUMPY, "numpy", 3),
            (f"{OURS}, cold cache", "compiled", 1),
            (f"{OURS}, warm cache", "compiled", 3),
        ):
            command = [sys.executable, "-c", FIRST_CALL, graph, engine]
            env = {**os.environ, "NUMBA_CACHE_DIR": folder}
            seconds, peak = min(
                json.loads(subprocess.check_output(command, env=env)) for _ in range(tries)
            )
            rows.append([label, f"{seconds:.2f} s", f"{peak:.0f} MB"])
    return rows


def chain(layers: int) -> bytes:
    """Pointwise convolutions, each with its RESCALE."""
    b, rng = Builder(), np.random.default_rng(0)
    x = b.input("x", DType.INT8, (1, 4, 4, 8))
    for _ in range(layers):
        weight = b.const(rng.integers(-127, 128, (8, 1, 1, 8), np.int8))
        x = b.rescale(b.conv2d(x, weight, b.const(np.zeros(8, np.int32))), DType.INT8, 1 << 30, 38)
    return serializer.to_bytes(b.graph(x))


def growth(rounds: int) -> list[list[str]]:
    graphs, x = (
        {layers: chain(layers) for layers in (2_000, 20_000)},
        np.ones((1, 4, 4, 8), np.int8),
    )

    def from_bytes(data: bytes, engine: str) -> None:
        Runner(data, engine=engine).run([x])

    rows = []
    for label, engine in ((NUMPY, "numpy"), (OURS, "compiled")):
        first = {layers: partial(from_bytes, data, engine) for layers, data in graphs.items()}
        timed = {"reading, planning and one run": best_seconds(first, min(rounds, 2))}
        later = {n: partial(Runner(data, engine=engine).run, [x]) for n, data in graphs.items()}
        timed["a later run"] = best_seconds(later, max(rounds, 2))
        del later
        for what, seconds in timed.items():
            short, long = seconds.values()
            rows.append(
                [f"{label}: {what}", figure(1e3 * short), figure(1e3 * long), f"{long / short:.1f}"]
            )
    return rows


def figure(number: float) -> str:
    return (
        f"{number:,.0f}" if number >= 100 else f"{number:#.3g}" if number >= 1 else f"{number:.2f}"
    )


def table(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def speed_tables(times: dict[str, dict[str, float]], cores: int) -> list[str]:
    names = list(times[MODELS[0]])
    absolute = [[name, *(figure(1e3 * times[m][name]) for m in MODELS)] for name in names]
    pairs = [
        (on(OURS, cores), ARM),
        (on(NUMPY, 1), ARM),
        (on(OURS, cores), on(OPTIMIZED, 1)),
        *((on(OURS, n), on(peer, n)) for peer in KERNELS for n in (1, cores)),
    ]
    relative = []
    for ours, peer in dict.fromkeys(pairs):
        ratios = [times[model][peer] / times[model][ours] for model in MODELS]
        relative.append([f"{ours} against {peer}", *map(figure, [*ratios, geometric_mean(ratios)])])
    return [
        table(["Milliseconds for a run", *MODELS], absolute),
        table(["Times as fast", *MODELS, "geometric mean"], relative),
    ]


def write_docs(report: str, times: dict[str, dict[str, float]]) -> None:
    page = ROOT / "docs" / "performance.md"
    marked = re.compile(
        r"(<!-- evaluator figures -->\n).*(<!-- end of evaluator figures -->)", re.S
    )
    page.write_text(marked.sub(lambda m: f"{m[1]}\n{report}\n\n{m[2]}", page.read_text()))
    large = {model: times[model] for model in LARGE}
    page.with_name("evaluator-speed.svg").write_text(chart(large, ours=(NUMPY, OURS)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, default=ROOT.parent / "shared" / "models")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contestant")
    parser.add_argument("--write-docs", action="store_true")
    args = parser.parse_args()
    paths = {model: args.models / f"{model}.tflite" for model in MODELS}
    if missing := [str(path) for path in paths.values() if not path.is_file()]:
        parser.error(f"{missing[0]} is missing; --models names the folder with {', '.join(MODELS)}")
    os.environ["PATH"] = ""  # on a fatal error, Arm's model starts any debugger that it finds
    cores, times = available_cores(), {}
    for model, path in tracked(paths.items(), "timing the models"):
        with silenced():
            times[model] = best_seconds(contestants(path, cores), args.rounds)
    sections = speed_tables(times, cores)
    header = [f"First call on {LARGE[0]}", "time", "peak memory"]
    sections.append(table(header, first_calls(paths[LARGE[0]])))
    header = ["Growth, in milliseconds", "2,000 layers", "20,000 layers", "ratio"]
    sections.append(table(header, growth(args.rounds)))
    print(report := "\n\n".join(sections))
    if args.write_docs:
        write_docs(report, times)


if __name__ == "__main__":
    main()
