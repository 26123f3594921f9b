"""Time `tosa-lower convert` against Arm's converter, and see how it grows with a model's size.

python benchmarks/converter.py --arm-converter PATH MODEL.tflite...
python benchmarks/converter.py --growth

The first model is also timed alone. Arm's converter is `tosa-converter-for-tflite`, followed by
tosa-opt and tosa-translate from the `arm` extra. Times are of whole processes: the least of
several interleaved runs.
"""

import argparse
import compileall
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tosa_tools

import tosa_lower

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))
from testkit.tflite_builder import Model

ARM = Path(tosa_tools.__path__[0]) / "bin"
OURS = Path(sys.executable).with_name("tosa-lower")
# A child process inherits its parent's peak memory as its own starting figure. So the command is
# started by this small script, and not by the benchmark.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
)


def seconds(commands: list[list[object]], folder: Path) -> float:
    start = time.perf_counter()
    for command in commands:
        subprocess.run(list(map(str, command)), cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def fastest(rivals: dict[str, list[list[object]]], folder: Path, rounds: int) -> dict[str, float]:
    runs = [{name: seconds(steps, folder) for name, steps in rivals.items()} for _ in range(rounds)]
    return {name: min(run[name] for run in runs) for name in rivals}


def arm_steps(converter: Path, model: Path) -> list[list[object]]:
    signless = "--tosa-convert-integer-type-to-signless"
    return [
        [converter, model, "--bytecode", "-o", "a.bc"],
        [ARM / "tosa-opt", signless, "a.bc", "--emit-bytecode", "-o", "b.bc"],
        [ARM / "tosa-translate", "--serialize", "b.bc", "-o", "arm.tosa"],
    ]


def against_arm(converter: Path, models: list[Path], folder: Path) -> None:
    both = []
    for model in models:
        try:
            seconds(arm_steps(converter, model), folder)
            both.append(model)
        except subprocess.CalledProcessError:
            print(f"Arm's converter makes no file of {model.stem}")
    for label, chosen, rounds in ((both[0].stem, both[:1], 20), (f"{len(both)} models", both, 4)):
        rivals = {
            "ours": [[OURS, "convert", *chosen, "-o", "out/"]],
            "arm": [step for model in chosen for step in arm_steps(converter, model)],
            "numpy": [[sys.executable, "-c", "import numpy"]],
        }
        ours, arm, numpy = fastest(rivals, folder, rounds).values()
        print(
            f"{label}: {ours:.3f} s, Arm {arm:.3f} s, ratio {ours / arm:.2f}"
            f" (Python with NumPy starts in {numpy:.3f} s)"
        )


def dense_chain(count: int, width: int, *, outside: bool = False) -> bytes:
    m, rng = Model(), np.random.default_rng(0)
    x = m.input("int8", (1, width), 0.05)
    for _ in range(count):
        codes = rng.integers(-127, 128, (width, width), np.int8)
        weights = m.constant(codes, None, 0.02 / width**0.5, outside=outside)
        x = m.op("FULLY_CONNECTED", [x, weights], m.like(x), keep_num_dims=False)
    return m.output(x).to_bytes()


def growth(folder: Path) -> None:
    np.save(folder / "x.npy", np.ones((1, 8), np.int8))
    times = []
    for count in (2_000, 20_000):
        (folder / "m.tflite").write_bytes(dense_chain(count, 8))
        steps: dict[str, list[list[object]]] = {
            "convert": [[OURS, "convert", "m.tflite", "-o", "m.tosa"]],
            "run": [[OURS, "run", "m.tosa", "--input", "x.npy", "-o", "out"]],
            "run, compiled": [
                [OURS, "run", "m.tosa", "--input", "x.npy", "-o", "out", "--engine", "compiled"]
            ],
        }
        times.append(fastest(steps, folder, 2))
    for name, small in times[0].items():
        large = times[1][name]
        print(
            f"{name}: 2,000 layers {small:.2f} s, 20,000 {large:.2f} s, ratio {large / small:.1f}"
        )
    (folder / "m.tflite").write_bytes(dense_chain(16, 8192, outside=True))
    command = [sys.executable, "-c", PEAK, OURS, "convert", "m.tflite", "-o", "m.tosa"]
    peak = int(subprocess.check_output(command, cwd=folder).split()[-1])
    size = (folder / "m.tflite").stat().st_size
    print(f"convert: {size / 1e9:.2f} GB of weights take {peak / 1e9:.2f} GB of memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=lambda path: Path(path).resolve())
    parser.add_argument("--arm-converter", type=lambda path: Path(path).absolute())
    parser.add_argument("--growth", action="store_true")
    args = parser.parse_args()
    if bool(args.models) != bool(args.arm_converter) or not (args.models or args.growth):
        parser.error("give --arm-converter with models, or --growth")
    compileall.compile_dir(Path(tosa_lower.__file__).parent, quiet=1)  # as an install would
    with tempfile.TemporaryDirectory() as scratch:
        if args.models:
            against_arm(args.arm_converter, args.models, Path(scratch))
        if args.growth:
            growth(Path(scratch))


if __name__ == "__main__":
    main()
