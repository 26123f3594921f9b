"""Check that the compiled engine gives what the NumPy engine gives, failures included.

Each path is a .tosa file, which is run on seeded random inputs, or a folder that is searched for
such files and for tests in Arm's layout. Exits 0 only if nothing differs.

Integers and messages must be equal. So must floats, unless the graph has an operator whose last
bits depend on the engine: they may then differ by a small part of a tensor's largest magnitude.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from tosa_lower import serializer
from tosa_lower.api.runner import Runner
from tosa_lower.cli.progress import tracked
from tosa_lower.conformance.arm_sut import evaluate_test
from tosa_lower.errors import TosaLowerError
from tosa_lower.reference_runner.engines import depends_on_engine

FLOAT_SHARE = 1e-4


def random_input(value, rng):
    shape = [abs(size) for size in value.shape]
    if value.dtype.is_float:
        return rng.uniform(-1, 1, shape).astype(value.dtype.numpy)
    is_code = value.dtype.is_integer and value.dtype.bits <= 16
    low, high = value.dtype.limits if is_code else (0, 1)
    return rng.integers(low, high, shape, endpoint=True).astype(value.dtype.numpy)


def evaluate_file(path: Path, engine: str) -> list[np.ndarray]:
    """The outputs of fused runs, then every inner tensor, since outputs can hide a wrong bit."""
    runner, rng = Runner(path, engine=engine), np.random.default_rng(0)
    samples = [[random_input(value, rng) for value in runner.inputs] for _ in range(3)]
    outputs = [output for sample in samples for output in runner.run(sample)]
    tensors = runner.run_tensors(samples[0])
    narrow = [name for name, tensor in tensors.items() if tensor.itemsize == 1]
    return [*outputs, *tensors.values(), *runner.run_tensors(samples[1], narrow).values()]


def cases(paths: list[Path]) -> Iterator[tuple[Path, Callable]]:
    for path in paths:
        for graph in sorted(path.rglob("*.tosa")) if path.is_dir() else [path]:
            if (description := graph.with_name("desc.json")).exists():
                yield (
                    graph,
                    partial(evaluate_test, graph.parent, json.loads(description.read_text())),
                )
            else:
                yield graph, partial(evaluate_file, graph)


def outcome(evaluate: Callable, engine: str) -> list[np.ndarray] | str:
    try:
        return evaluate(engine)
    except TosaLowerError as problem:
        return f"{type(problem).__name__}: {problem}"


@np.errstate(invalid="ignore")  # comparing a signalling NaN warns
def same_tensor(x: np.ndarray, y: np.ndarray, share: float) -> bool:
    if (x.dtype, x.shape) != (y.dtype, y.shape):
        return False
    agrees = (x == y) | (x != x) & (y != y)
    if x.dtype == np.float32 and share:
        agrees |= np.abs(x - y) <= share * np.abs(x[np.isfinite(x)]).max(initial=0)
    return bool(np.all(agrees))


def same(a: list[np.ndarray] | str, b: list[np.ndarray] | str, graph: Path) -> bool:
    if isinstance(a, str) or isinstance(b, str):
        return isinstance(a, str) and isinstance(b, str) and a == b
    share = FLOAT_SHARE if depends_on_engine(serializer.read(graph)) else 0
    return all(same_tensor(x, y, share) for x, y in zip(a, b, strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    found = list(cases(parser.parse_args().paths))
    different = refused = 0
    for graph, evaluate in tracked(found, "comparing"):
        expected = outcome(evaluate, "numpy")
        if not same(expected, outcome(evaluate, "compiled"), graph):
            different += 1
            print(f"differs: {graph}", flush=True)
        elif isinstance(expected, str):
            refused += 1
    print(
        f"{len(found) - different:,} of {len(found):,} agree ({refused:,} in their error message)"
    )
    return 1 if different or not found else 0


if __name__ == "__main__":
    sys.exit(main())
