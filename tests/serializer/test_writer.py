import re
import subprocess
import tracemalloc

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.tosa_graphs import (
    arm_program,
    from_json,
    make_case,
    one_test_per_operator,
    small_network,
    to_json,
)
from tosa_lower import Runner, serializer
from tosa_lower.errors import InvalidGraphError
from tosa_lower.serializer import elements, writer
from tosa_lower.tosa_ir import Builder, DType, Op
from tosa_lower.tosa_ir.printer import to_text
from tosa_lower.tosa_ir.table import OPERATORS

SCHEMA = re.sub(r"//.*", "", arm_program("tosa.fbs").read_text())


def members(kind, name):
    body = re.search(rf"{kind} {name}\b[^{{]*{{(.*?)}}", SCHEMA, re.DOTALL)[1]
    return re.findall(r"(?m)^\s*(\w+)", body)


def test_codes_and_fields_are_those_of_the_schema():
    assert [op.name for op in Op] == members("enum", "Op")[1:76]
    assert [dtype.name for dtype in DType] == members("enum", "DType")[1:13]
    for op, table in zip(Op, members("union", "Attribute"), strict=False):
        later = ["input_unsigned"] if op is Op.CAST else []
        assert [*OPERATORS[op].attributes, *later] == members("table", table), op


def test_the_file_is_what_readers_demand(tmp_path):
    content = to_json(serializer.to_bytes(small_network()), tmp_path)
    assert content.keys() == {"version", "regions"}
    assert content["version"] == {"_major": 1, "_minor": 0, "_patch": 0, "_draft": False}
    (block,) = content["regions"][0]["blocks"]
    assert (block["name"], block["inputs"], block["outputs"]) == ("main", ["x"], ["y"])
    assert block["operators"][0]["inputs"] == []
    assert block["operators"][10]["attribute"] == {
        "min_val": [156],
        "max_val": [100],
        "nan_mode": "PROPAGATE",
    }
    assert block["shapes"][0]["data"] == [1, *[0] * 7, 64, *[0] * 7]


@pytest.mark.parametrize("name", one_test_per_operator())
def test_each_operator_survives_flatc_in_both_directions(name, tmp_path):
    graph = make_case(name).graph
    data = serializer.to_bytes(graph)
    again = serializer.from_bytes(from_json(to_json(data, tmp_path), tmp_path))
    assert to_text(again) == to_text(graph)
    assert serializer.to_bytes(again) == data


@pytest.mark.parametrize(
    "name",
    [
        "operator/conv2d/conv2d_int8_to_int32_pointwise",
        "operator/clamp/clamp_bf16_inner",
        "operator/const/const_int48_large",
        "operator/const/const_int4_large",
        "operator/pad/pad_bool_image",
        "operator/resize/resize_fp16_bilinear_uneven",
        "operator/while_loop/while_loop_2_passes",
        "operator/variable_write/variable_write_int8_update",
    ],
)
def test_arms_serialization_library_reads_ours_and_we_read_its(name, tmp_path):
    graph, inputs = make_case(name)
    serializer.write(graph, tmp_path / "ours.tosa")
    for flag, source, result in (
        ("--deserialize", "ours.tosa", "g.mlir"),
        ("--serialize", "g.mlir", "theirs.tosa"),
    ):
        command = [arm_program("tosa-translate"), flag, source, "-o", result]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    expected, got = (Runner(source).run(inputs) for source in (graph, tmp_path / "theirs.tosa"))
    assert [x.tobytes() for x in got] == [x.tobytes() for x in expected]


def test_any_location_survives_and_upsets_no_reader():
    location = 'operator 3 ADD "a\\b/é\n\x00"'
    data = serializer.to_bytes(small_network(location))
    assert {o.location for o in serializer.from_bytes(data).main.operators} == {location}
    x = np.ones((1, 6, 6, 32), np.int8)
    np.testing.assert_array_equal(run_on_arm(data, [x])[0], Runner(data).run([x])[0])


def test_given_names_are_kept_and_the_boundary_has_first_claim():
    b = Builder()
    values = [b.input("t0", DType.INT8, (1,))]
    for name in ("", "y", "y_1", "t0", "y"):
        values.append(b.bitwise_not(values[-1]))
        values[-1].name = name
    graph = serializer.from_bytes(serializer.to_bytes(b.graph(values[-1])))
    assert [o.outputs[0].name for o in graph.main.operators] == ["t1", "y_2", "y_1", "t0_1", "y"]
    assert values[1].name == ""


def test_packed_types():
    assert elements.encode(np.array([1, -2, 7], np.int8), DType.INT4) == b"\xe1\x07"
    assert (
        elements.encode(np.array([-2, 1 << 40]), DType.INT48)
        == b"\xfe" + b"\xff" * 5 + b"\0" * 5 + b"\1"
    )


@pytest.mark.parametrize("dtype", [DType.INT4, DType.INT16, DType.INT48, DType.BF16, DType.BOOL])
@pytest.mark.parametrize("shape", [(33, 7, 9), (3, 41, 31)])
def test_large_views_are_written_in_chunks(dtype, shape, monkeypatch):
    monkeypatch.setattr(elements, "_ELEMENTS_PER_CHUNK", 128)
    array = np.random.default_rng(0).integers(-7, 8, shape[::-1]).astype(dtype.numpy).T
    b = Builder()
    graph = serializer.from_bytes(serializer.to_bytes(b.graph(b.const(array, dtype))))
    np.testing.assert_array_equal(graph.main.outputs[0].data, array)


def test_writing_copies_no_large_constant(tmp_path):
    b, weights = Builder(), np.zeros((8000, 8000), np.int8)
    graph = b.graph(b.const(weights), b.const(weights.T))
    tracemalloc.start()
    serializer.write(graph, tmp_path / "large.tosa")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weights.nbytes / 3
    assert (tmp_path / "large.tosa").stat().st_size > 2 * weights.nbytes


def test_past_the_flatbuffer_limit_constants_become_outside_buffers(tmp_path, monkeypatch):
    graph, x = small_network(), np.ones((1, 6, 6, 32), np.int8)
    (expected,) = Runner(graph).run([x])
    monkeypatch.setattr(writer, "FLATBUFFER_LIMIT", 1500)
    data = serializer.to_bytes(graph)
    (weights,) = [
        t for t in to_json(data, tmp_path)["regions"][0]["blocks"][0]["tensors"] if t["size"]
    ]
    assert (
        data[weights["offset"] :][: weights["size"]]
        == graph.main.operators[0].outputs[0].data.tobytes()
    )
    np.testing.assert_array_equal(Runner(data).run([x])[0], expected)
    np.testing.assert_array_equal(run_on_arm(data, [x])[0], expected)


def test_a_failed_write_leaves_no_file(tmp_path):
    b = Builder()
    with pytest.raises(InvalidGraphError, match="does not fit a file"):
        serializer.write(b.graph(b.input("x", DType.INT8, (1 << 31,))), tmp_path / "out.tosa")
    assert not list(tmp_path.iterdir())
