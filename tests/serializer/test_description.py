"""The description in a .tosa. The oracles are LiteRT's tensor details and Arm's tools."""

import json
import struct
import subprocess
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from testkit.arm import run_on_arm
from tosa_lower import Runner, Target, convert, serializer
from tosa_lower.arithmetic import Arithmetic
from tosa_lower.armnn_graph import DataType, Network, TensorInfo, layers

RELEASE = Path("tests/releases/0.1.0")
DIGITS = Path("examples/digits_int8.tflite")


@pytest.fixture(scope="module")
def digits():
    return convert(DIGITS).to_bytes()


def rewritten(data, change):
    """The file with `change` made to its description, and a checksum that fits."""
    text_bytes, table_bytes = struct.unpack_from("<II", data, 24)
    fields, rest = json.loads(data[36 : 36 + text_bytes]), data[36 + text_bytes :]
    change(fields)
    text = json.dumps(fields).encode()
    text += b" " * ((text_bytes - len(text)) % 16)
    root = struct.pack("<I", struct.unpack_from("<I", data)[0] + len(text) - text_bytes)
    sizes = struct.pack("<III", len(text), table_bytes, zlib.crc32(text + rest[:table_bytes]))
    return root + data[4:24] + sizes + text + rest


@pytest.mark.parametrize("model", [DIGITS, RELEASE / "uint8.tflite", RELEASE / "control.tflite"])
def test_it_says_what_litert_says(model):
    description, litert = Runner(convert(model).to_bytes()).description, Interpreter(str(model))
    expected = [
        (detail["name"], np.dtype(detail["dtype"]).name, *detail["quantization"])
        for detail in litert.get_input_details() + litert.get_output_details()
    ]
    tensors = description.inputs + description.outputs
    assert [(t.name, t.source_type, t.scale or 0, t.zero_point) for t in tensors] == expected


def test_it_holds_the_options_and_the_state():
    converted = convert(RELEASE / "stateful.tflite", match="litert", state="io", target="pro-fp")
    description = serializer.from_bytes(converted.to_bytes()).description
    assert description == converted.description
    assert description.conversion.items() >= {"match": "litert", "state": "io"}.items()
    assert description.conversion["target"] == "pro-fp"
    assert (description.inputs[-1].name, description.outputs[-1].name) == ("s", "s:next")


def test_scales_for_each_channel_and_options_that_have_no_spelling():
    net, info = Network(), TensorInfo((1, 2), DataType.QASYMM_S8, (0.1, 0.2), (1, 2), axis=1)
    net.output("y", net.add(layers.Dequantize(), net.input("x", info)))
    converted = convert(net, match=Arithmetic(name="micro"), target=Target(level="none"))
    description = Runner(converted).description
    assert description.inputs[0][3:6] == (info.scale, (1, 2), 1)
    assert not description.conversion.keys() & {"match", "target"}


def test_arms_tools_see_the_same_graph_with_and_without_it(digits, tmp_path):
    bare = serializer.to_bytes(replace(serializer.from_bytes(digits), description=None))
    assert b"tosa-lower graph" in digits and b"tosa-lower graph" not in bare
    x, texts = np.load("examples/digit.npy"), []
    assert np.array_equal(run_on_arm(digits, [x]), run_on_arm(bare, [x]))
    for data in (digits, bare):
        (tmp_path / "g.tosa").write_bytes(data)
        command = [Path(sys.executable).with_name("tosa-translate"), "--deserialize", "g.tosa"]
        texts.append(subprocess.check_output(command, cwd=tmp_path))
    assert texts[0] == texts[1] and b"tosa.conv2d" in texts[0]


def test_reading_and_writing_keeps_it(digits):
    assert serializer.to_bytes(serializer.from_bytes(digits)) == digits


def test_a_released_file_has_none():
    graph = serializer.read(RELEASE / "digits.tosa")
    assert (graph.description, graph.description_fault) == (None, "")


def test_no_flipped_bit_is_believed():
    data = convert(RELEASE / "uint8.tflite").to_bytes()
    for position in range(8, 36 + struct.unpack_from("<I", data, 24)[0]):
        damaged = bytearray(data)
        damaged[position] ^= 1
        assert serializer.from_bytes(damaged).description is None


def test_a_graph_that_was_patched_in_place_loses_it(digits):
    graph = serializer.from_bytes(digits.replace(b"operator 0 ", b"operator 9 "))
    assert graph.description is None and "changed or damaged" in graph.description_fault


def test_an_edit_of_the_boundary_drops_it(digits):
    graph = serializer.from_bytes(digits)
    graph.main.outputs = graph.main.operators[-1].inputs[:1]
    assert Runner(graph).description is None
    assert b"tosa-lower graph" not in serializer.to_bytes(graph)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"scale": 0}, "malformed"),
        ({"scale": float("nan")}, "malformed"),
        ({"scale": "1"}, "malformed"),
        ({"scale": [1.0, 2.0]}, "malformed"),
        ({"zero_point": 128}, "malformed"),
        ({"axis": 9}, "malformed"),
        ({"source_type": "text"}, "malformed"),
        ({"signature_name": 3}, "malformed"),
        ({"name": "other"}, "other inputs or outputs"),
        ({"source_type": "int16"}, "other inputs or outputs"),
    ],
)
def test_nonsense_is_set_aside(digits, change, fault):
    graph = serializer.from_bytes(rewritten(digits, lambda f: f["inputs"][0].update(change)))
    assert graph.description is None and fault in graph.description_fault


def test_it_can_gain_fields_but_a_later_version_is_set_aside(digits):
    def extend(fields):
        for part in (fields, fields["inputs"][0], fields["conversion"]):
            part["later"] = 1

    extended, plain = (Runner(data).description for data in (rewritten(digits, extend), digits))
    assert (extended.inputs, extended.conversion["later"]) == (plain.inputs, 1)
    later = serializer.from_bytes(rewritten(digits, lambda fields: fields.update(version=2)))
    assert later.description is None and "its version is 2" in later.description_fault
