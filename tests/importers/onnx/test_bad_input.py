"""Models that ask too much, or are damaged, get one clear message."""

import random

import numpy as np
import onnx
import pytest

from testkit.damaged_onnx import damaged, finding, sound_model
from testkit.onnx_builder import text_model
from tosa_lower.cli import main

HUGE = 1 << 40
CONSTANTS = {
    "huge": np.int64([HUGE]),
    "far": np.int64(HUGE),
    "one": np.int64(1),
    "pads": np.int64([0, HUGE]),
    "scale": np.float32([1e30]),
}


def refusal(tmp_path, capsys, model):
    (path := tmp_path / "m.onnx").write_bytes(model)
    assert main(["convert", str(path), "-o", str(tmp_path / "m.tosa")]) in (1, 2)
    message = capsys.readouterr().err
    assert message.count("tosa-lower:") == 1 and "m.onnx" in message
    return message


@pytest.mark.parametrize(
    "node",
    [
        "Tile(x, huge)",
        "Expand(x, huge)",
        "ConstantOfShape(huge)",
        "Range(one, far, one)",
        "Pad(x, pads)",
        'Pad <mode = "wrap"> (x, pads)',
        "Resize(x, , scale)",
        "CenterCropPad(x, huge)",
    ],
)
def test_an_absurd_size(tmp_path, capsys, node):
    model = text_model(f"(float[1] x) => (float[] y) {{ y = {node} }}", weights=CONSTANTS)
    assert "limit" in refusal(tmp_path, capsys, model)


def test_an_absurd_input(tmp_path, capsys):
    model = text_model(f"(float[{HUGE},{HUGE}] x) => (float[] y) {{ y = Relu(x) }}")
    assert "limit" in refusal(tmp_path, capsys, model)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("Reshape(x, n)", "the shape must be constant, but is computed at run time"),
        ("Slice(x, n, n)", "the starts must be constant"),
        ("NonZero(x)", "the size of its result depends on the data"),
    ],
)
def test_a_shape_that_depends_on_data(tmp_path, capsys, node, cause):
    model = text_model(f"(float[4] x, int64[1] n) => (float[] y) {{ y = {node} }}")
    assert cause in refusal(tmp_path, capsys, model)


def test_a_sequence_at_the_boundary(tmp_path, capsys):
    model = text_model("(seq(float[n]) x) => (int64 y) { y = SequenceLength(x) }")
    assert "no plain tensor" in refusal(tmp_path, capsys, model)


@pytest.mark.parametrize("name", ["w.bin", "link"])
def test_no_output_replaces_a_file_of_weights(tmp_path, capsys, name):
    weights, path = {"w": np.float32([1, 2])}, tmp_path / "m.onnx"
    model = text_model("(float[2] x) => (float[2] y) { y = Add(x, w) }", weights=weights)
    proto = onnx.ModelProto.FromString(model)
    onnx.save(proto, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    (tmp_path / "link").symlink_to("w.bin")
    assert main(["convert", str(path), "-o", str(tmp_path / name)]) == 2
    assert "holds the weights of" in capsys.readouterr().err
    assert (tmp_path / "w.bin").read_bytes() == weights["w"].tobytes()


def test_damaged_models():
    rng = random.Random(0)
    results = [finding(damaged(sound_model(rng), rng)) for _ in range(200)]
    assert list(filter(None, results)) == []
