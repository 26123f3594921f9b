"""`--against`: tensors from another backend."""

import numpy as np
import pytest

from testkit.verifying import DIGITS, adder, damaged, find, running_sum, statuses, two_dense_layers
from tosa_lower import Runner, convert, serializer
from tosa_lower.api.arrays import write_dump
from tosa_lower.errors import InputError
from tosa_lower.tosa_ir import Op, RoundingMode
from tosa_lower.verifier import verify

IMAGE = np.random.default_rng(0).integers(-128, 128, (1, 8, 8, 1), np.int8)


def tensors(graph, *inputs):
    return Runner(graph, engine="numpy").run_tensors(inputs or [IMAGE])


def test_a_right_dump_is_exact_and_brings_its_own_input(tmp_path):
    write_dump(tmp_path, tensors(convert(DIGITS)))
    report = verify(DIGITS, against=tmp_path)
    assert (report.verdict, report.samples, report.seed) == ("exact", 1, None)
    assert statuses(report) == ["exact"] * 8


def test_a_backend_fault_is_told_from_what_inherits_it(tmp_path):
    write_dump(tmp_path, tensors(damaged(DIGITS, 1, Op.DEPTHWISE_CONV2D, 2, lambda b: b + 500)))
    report = verify(DIGITS, against=tmp_path)
    assert statuses(report)[:5] == ["exact", "differs", "inherits", "inherits", "inherits"]
    assert statuses(report).count("differs") == 1
    assert "the backend is at fault" in report.first_divergence.findings[0]


def test_a_backend_that_rounds_once_is_told_so(tmp_path):
    graph = convert(DIGITS).graph
    find(graph, 0, Op.RESCALE).attributes["rounding_mode"] = RoundingMode.SINGLE_ROUND
    rng = np.random.default_rng(1)
    for number in range(4):
        image = rng.integers(-128, 128, IMAGE.shape, np.int8)
        write_dump(tmp_path / str(number), tensors(serializer.to_bytes(graph), image))
    findings = verify(DIGITS, against=tmp_path).first_divergence.findings
    assert "the first dumped tensor that differs is %stem, from RESCALE" in findings
    assert "the dump is what RESCALE gives with SINGLE_ROUND in place of DOUBLE_ROUND" in findings


def test_a_device_that_follows_the_other_oracle_is_a_known_difference(tmp_path):
    model, x = two_dense_layers(), np.arange(8, dtype=np.int8)[None]
    write_dump(tmp_path, tensors(convert(model, match="litert"), x))
    assert verify(model, against=tmp_path).first_divergence.known.kind == "fully-connected-rounding"


def test_a_few_raw_files_need_no_manifest(tmp_path):
    made = tensors(convert(DIGITS))
    made["pool"].flat[5] ^= 1
    made["stem"].tofile(tmp_path / "stem.raw")
    made["pool"].tofile(tmp_path / "pool.bin")
    with pytest.raises(InputError, match='no file for the input "image"'):
        verify(DIGITS, against=tmp_path)
    report = verify(DIGITS, against=tmp_path, data=[[IMAGE]])
    found = report.first_divergence
    assert (found.operator, found.covers, found.element.index) == (4, [1, 2, 3, 4], [0, 0, 0, 5])
    assert report.layers[1].remark == "not in the dump"


def test_uint8_comes_under_the_graphs_name_or_the_models(tmp_path):
    model, codes = adder("uint8"), np.arange(100, 244, 9, dtype=np.uint8)[None]
    made = tensors(convert(model), codes, codes)
    write_dump(tmp_path / "graph", made)
    assert statuses(verify(model, against=tmp_path / "graph")) == ["exact", "exact"]
    write_dump(
        tmp_path / "model", {"a": codes, "b": codes, "sum": made["sum:int8"].view("u1") ^ 128}
    )
    assert statuses(verify(model, against=tmp_path / "model")) == ["exact", "not compared"]


def test_subfolders_are_the_steps_of_a_stream(tmp_path):
    runner = Runner(convert(running_sum()), engine="numpy")
    for step in range(11):
        write_dump(tmp_path / str(step), runner.run_tensors([np.full((1, 4), step, np.float32)]))
    report = verify(running_sum(), against=tmp_path)
    assert (report.verdict, report.steps) == ("exact", 11)


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("stem.raw", np.zeros(1000, np.int8), 'holds 1,000 bytes, but "stem" is int8'),
        ("stem.npy", np.zeros((1, 8, 8, 16), np.float32), "holds float32"),
        ("stem.npy", np.zeros((1, 16, 8, 8), np.int8), "transpose it"),
        ("other.npy", np.zeros(1), "named after a layer's output"),
        ("notes.txt", np.zeros(1), "has no .npy"),
    ],
)
def test_a_bad_dump_is_refused(tmp_path, name, array, message):
    np.save(tmp_path / name, array) if name.endswith(".npy") else array.tofile(tmp_path / name)
    with pytest.raises(InputError, match=message):
        verify(DIGITS, against=tmp_path, data=[[IMAGE]])
