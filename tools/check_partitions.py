"""Partition models or graphs for both Ethos-U presets, and hold the parts to outside oracles.

Vela must compile each part for the target. Run one after the other on Arm's reference model, the
parts must give the bits that the whole graph gives there.

    python tools/check_partitions.py MODEL_OR_GRAPH...
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

from testkit.arm import run_on_arm
from testkit.partitions import run_folder_on_arm
from testkit.vela import NPUS, compiled
from tosa_lower import Runner, convert, partition, serializer
from tosa_lower.conformance import samples


def check(path):
    whole = path.read_bytes() if path.suffix == ".tosa" else convert(path).to_bytes()
    rng, is_sound = np.random.default_rng(0), True
    inputs = [
        samples.moderate(rng, x.dtype, x.shape, 1.0).astype(x.dtype.numpy)
        if x.dtype.is_float
        else samples.anything(rng, x.dtype, x.shape).astype(x.dtype.numpy)
        for x in Runner(whole).inputs
    ]
    wanted = [array.tobytes() for array in run_on_arm(whole, inputs)]
    for npu in NPUS:
        parts = partition(path, npu)
        with tempfile.TemporaryDirectory() as folder:
            parts.save(folder)
            is_equal = [array.tobytes() for array in run_folder_on_arm(folder, inputs)] == wanted
        taken = [serializer.to_bytes(part.graph) for part in parts.parts if part.on_target]
        problems = [problem for data in taken if (problem := compiled(data, npu).problem)]
        report = parts.report()
        print(
            f"{path.stem} on {npu}: {len(taken)} + {len(parts.parts) - len(taken)} parts,",
            f"{report['share_on_target'] or 0:.2%} of the multiply-accumulates,",
            f"{report['crossing_bytes']:,} bytes cross;",
            f"outputs {'equal' if is_equal else 'DIFFER'};",
            f"Vela: {problems[0] if problems else 'compiles all'}",
            flush=True,
        )
        is_sound &= is_equal and not problems
    return is_sound


if __name__ == "__main__":
    results = [check(Path(name)) for name in sys.argv[1:]]
    sys.exit(0 if results and all(results) else 1)
