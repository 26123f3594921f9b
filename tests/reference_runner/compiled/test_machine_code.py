"""The hot loops, compiled for processors that this machine need not have; and the cache."""

import gc
import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from testkit.evaluation import codes, graph_of, i32
from tosa_lower import Runner
from tosa_lower.reference_runner.compiled import machine_code, vectors
from tosa_lower.reference_runner.compiled.language import function_text, literal, store
from tosa_lower.reference_runner.compiled.machine_code import optimized, target_machine
from tosa_lower.reference_runner.compiled.panels import dense_tiling
from tosa_lower.reference_runner.compiled.processors import PROCESSORS, Dot
from tosa_lower.reference_runner.compiled.product_kernels import Finish, depthwise, product
from tosa_lower.reference_runner.compiled.scaling import ScalingForm

TRIPLES = {"x86": "x86_64-unknown-linux-gnu", "arm": "aarch64-unknown-linux-gnu"}
FINISH = Finish(ScalingForm(nudges=True, has_negatives=True, has_small_shifts=False), False)


def busiest_loop(variant, processor, instruction):
    """Of the loops that are one basic block, the one with the most of an instruction."""
    code = target_machine(processor).emit_assembly(optimized(variant.text(processor), processor))
    blocks = re.findall(r"^(\.LBB\w+):((?:\n\t.*)+)", code, re.M)
    loops = [body[: body.rindex(label)] for label, body in blocks if re.search(rf"{label}\b", body)]
    return max(loops, key=lambda body: len(re.findall(instruction, body)))


@pytest.mark.parametrize(
    ("name", "instruction", "in_product", "in_depthwise"),
    [
        ("avx512-vnni", r"vpdpbusd.*zmm", 24, 16),
        ("avx512", r"vpmaddwd.*zmm", 24, 8),
        ("avx-vnni", r"\{vex\}\s+vpdpbusd.*ymm", 12, 4),
        ("avx2", r"vpmaddwd.*ymm", 12, 8),
        ("neon-dot", r"sdot\s.*\.4s", 24, 8),
    ],
)
def test_a_tile_of_sums_stays_in_registers(name, instruction, in_product, in_depthwise):
    processor = replace(PROCESSORS[name], triple=TRIPLES[PROCESSORS[name].family])
    tiling = dense_tiling(processor, columns=256, weight_bytes=1)
    by_taps = tiling._replace(widths=(tiling.dot.terms,), weight_bytes=tiling.dot.width)
    for variant, count in (
        (product(tiling, FINISH), in_product),
        (depthwise(by_taps, FINISH), in_depthwise),
    ):
        loop = busiest_loop(variant, processor, instruction)
        assert len(re.findall(instruction, loop)) == count
        assert not re.search(r"%rsp\).*mm|mm.*\(%rsp|\[sp", loop), loop


@pytest.mark.parametrize("name", ["avx512-vbmi", "avx512", "avx2"])
def test_x86_instructions_do_what_their_portable_definitions_do(name, monkeypatch):
    """The oracle is LLVM, which works an instruction out if its operands are constants."""
    rng, native = np.random.default_rng(0), replace(PROCESSORS[name], triple=TRIPLES["x86"])
    table, indices = codes(rng, 256), codes(rng, native.vector_bytes)
    words, halves = (
        rng.integers(-60_000, 60_000, (2, native.lanes)),
        rng.integers(-300, 300, (2, 2 * native.lanes)),
    )
    monkeypatch.setattr(vectors, "load", lambda at, kind, n: literal(table[at : at + n], kind))

    def worked_out(operation, processor=native):
        text = function_text(lambda address, *_: store(address, operation()), processor)
        (lanes,) = re.findall(r"store <.*?> <(.*)>", str(optimized(text, processor)))
        return [int(lane.split()[1]) for lane in lanes.split(",")]

    wide, narrow = [literal(x, np.int32) for x in words], [literal(x, np.int16) for x in halves]
    for operation in (
        lambda: vectors.packed(wide),
        lambda: vectors.packed(narrow),
        lambda: vectors.dot(Dot.PAIRS, wide[0], *narrow),
    ):
        assert worked_out(operation) == worked_out(operation, replace(native, family=""))
    looked_up = worked_out(lambda: vectors.looked_up(0, literal(indices, np.int8)))
    assert looked_up == table[indices.view(np.uint8)].tolist()


def test_a_runner_keeps_its_code_when_the_process_moves_on_to_another_linker(monkeypatch):
    runner = Runner(graph_of(lambda b, x: b.add(x, x), i32(1)), engine="compiled")
    runner.run([i32(1)])
    monkeypatch.setattr(machine_code, "_MOST_LOADED", 0)
    monkeypatch.setattr(machine_code, "_loaded", {})
    other = Runner(graph_of(lambda b, x: b.abs(x), i32(1)), engine="compiled")
    assert np.array_equal(other.run([i32(-3)]), [[3]])
    gc.collect()
    assert np.array_equal(runner.run([i32(4)]), [[8]])


ADD = """
import numpy as np
from tosa_lower import Runner
from tosa_lower.tosa_ir import Builder, DType
b = Builder()
x = b.input("x", DType.INT32, (2,))
print(Runner(b.graph(b.add(x, x)), engine="compiled").run([[1, 2]])[0])
"""


def add_in_a_new_process(cache):
    environment = {**os.environ, "TOSA_LOWER_CACHE_DIR": str(cache)}
    done = subprocess.run([sys.executable, "-c", ADD], env=environment, capture_output=True)
    assert (done.stdout.strip(), done.stderr) == (b"[2 4]", b"")


def test_only_what_is_needed_is_compiled_and_a_damaged_file_is_repaired(tmp_path):
    add_in_a_new_process(tmp_path)
    damaged, sound = files = sorted(path for path in tmp_path.rglob("*") if path.is_file())
    assert [path.name.rpartition("_")[0] for path in files] == ["chain", "work_alone"]
    code, written = damaged.read_bytes(), sound.stat().st_mtime_ns
    damaged.write_bytes(code[:100] + bytes([code[100] ^ 1]) + code[101:])
    add_in_a_new_process(tmp_path)
    assert (damaged.read_bytes(), sound.stat().st_mtime_ns) == (code, written)


def test_without_a_usable_cache_the_kernels_are_still_compiled(tmp_path):
    (tmp_path / "a file").touch()
    add_in_a_new_process(tmp_path / "a file")


@pytest.mark.parametrize(("setting", "engine"), [("1", "numpy"), ("0", "compiled")])
def test_compiling_can_be_switched_off(setting, engine, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", setting)
    runner = Runner(graph_of(lambda b, x: b.add(x, x), i32(1)), engine="compiled")
    assert np.array_equal(runner.run([i32(4)]), [[8]])
    assert runner.engine == engine
