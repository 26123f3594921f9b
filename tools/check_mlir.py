"""Send our MLIR back through Arm's tosa-translate, and compare the results on our evaluator.

python tools/check_mlir.py                 every valid test of the conformance suite
python tools/check_mlir.py MODEL...        these models, on one random input

Both syntaxes are tried. Prints each fault with its count and an example.
"""

import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

from testkit.mlir import round_trip_fault
from testkit.tosa_graphs import make_case, recipe_names
from tosa_lower import convert
from tosa_lower.cli.progress import tracked


def model_case(path):
    graph, rng = convert(path).graph, np.random.default_rng(0)
    inputs = [
        rng.integers(*(x.dtype.limits if x.dtype.bits in (8, 16) else (0, 2)), x.shape)
        if x.dtype.is_integer
        else rng.random(x.shape)
        for x in graph.main.inputs
    ]
    pairs = zip(inputs, graph.main.inputs, strict=True)
    return SimpleNamespace(graph=graph, inputs=[a.astype(x.dtype.numpy) for a, x in pairs])


def main(models):
    names = models or [name for name in recipe_names() if not name.startswith("invalid/")]
    faults = defaultdict(list)
    for name in tracked(names, "graphs", len(names)):
        case = model_case(name) if models else make_case(name)
        if fault := round_trip_fault(case, generic=False) or round_trip_fault(case, generic=True):
            faults[fault].append(name)
    for fault, failed in faults.items():
        print(f"{len(failed):>5}  {fault} (as in {failed[0]})")
    print(f"{len(names) - sum(map(len, faults.values()))} of {len(names)} come back the same")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
