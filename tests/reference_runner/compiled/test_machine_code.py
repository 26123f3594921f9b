"""The hot loops, compiled for processors that this machine need not have."""

import json
import os
import re
import subprocess
import sys

import pytest

# Prints the assembly of each hot loop for one processor, from Numba's own LLVM module.
ASSEMBLE = """
import json, sys
import llvmlite.binding as llvm
from numba import int64, typeof
from tosa_lower.reference_runner.compiled import product_kernels as kernels

triple, cpu = sys.argv[1:]
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, opt=3)
found = {}
for name, arguments in (("_multiply_panel", 5), ("_multiply_taps", 6), ("_finish", 0)):
    function = getattr(kernels, name)
    signature = (int64,) * arguments or (typeof(kernels.ProductOutput(*[0] * 9)), *[int64] * 4)
    function.compile(signature)
    found[name] = machine.emit_assembly(llvm.parse_assembly(function.inspect_llvm(signature)))
print(json.dumps(found))
"""


def assembly(triple, cpu, features):
    done = subprocess.run(
        [sys.executable, "-c", ASSEMBLE, triple, cpu],
        env={**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("target", "multiplies"),
    [
        (("x86_64-unknown-linux-gnu", "haswell", "+avx2"), (r"vpmaddwd.*ymm", r"vpmuldq.*ymm")),
        (
            ("aarch64-unknown-linux-gnu", "cortex-a76", ""),
            (r"sm(ull|lal).*\.4s", r"sm(ull|lal).*\.2d"),
        ),
    ],
    ids=["avx2", "neon"],
)
def test_the_hot_loops_multiply_whole_vectors(target, multiplies):
    code, (narrow, wide) = assembly(*target), multiplies
    assert len(re.findall(narrow, code["_multiply_panel"])) >= 12
    assert len(re.findall(narrow, code["_multiply_taps"])) >= 6
    assert re.search(wide, code["_finish"])
