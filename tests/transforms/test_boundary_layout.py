"""`--layout nhwc`. The oracle is ONNX Runtime, or LiteRT through `verify`."""

import numpy as np
import pytest

from testkit.differential import difference
from testkit.onnx_builder import run_on_onnxruntime, text_model
from testkit.tflite_builder import Model
from tosa_lower import Runner, convert
from tosa_lower.cli import main
from tosa_lower.errors import InputError
from tosa_lower.tosa_ir import Op

RNG = np.random.default_rng(0)
# Every axis but the batch has one size, so that no shape gives a wrong layout away.
X = RNG.random((1, 4, 4, 4), np.float32)
CONSTANTS = {
    "w": RNG.random((4, 4, 1, 1), np.float32),
    "split": np.int64([1, 1, 2, 2, 4, 4]),
    "joined": np.int64([1, 1, 8, 8]),
}
PIXEL_SHUFFLE = (
    "b = Reshape(c, split) t = Transpose <perm = [0,1,4,2,5,3]> (b) y = Reshape(t, joined)"
)


def transposes(converted):
    return sum(operator.op is Op.TRANSPOSE for operator in converted.graph.main.operators)


@pytest.mark.parametrize(
    ("nodes", "images", "left"),
    [
        ("a = Relu(x) c = Conv(a, w) y = Add(c, x)", ["x", "y"], 0),
        ("c = Conv(x, w) y = Softmax <axis = 1> (c)", ["x", "y"], 0),
        ("c = Conv(x, w) y = Transpose <perm = [0,2,3,1]> (c)", ["x"], 0),
        ("t = Transpose <perm = [0,3,1,2]> (x) y = Conv(t, w)", ["y"], 0),
        ("c = Conv(x, w) y = Flatten(c)", ["x"], 1),
        (f"c = Conv(x, w) {PIXEL_SHUFFLE}", ["x", "y"], 1),
        ("y = MatMul(x, x)", [], 0),
    ],
)
def test_only_channels_first_images_change(nodes, images, left):
    model = text_model(f"(float[1,4,4,4] x) => (float[] y) {{ {nodes} }}", weights=CONSTANTS)
    converted, (wanted,) = convert(model, layout="nhwc"), run_on_onnxruntime(model, [X])
    assert converted.description.conversion["channels_last"] == images
    assert transposes(converted) == left
    assert bool(converted.notes) == (not images)
    got = Runner(converted).run({"x": np.moveaxis(X, 1, -1) if "x" in images else X})
    assert not difference([got], [[np.moveaxis(wanted, 1, -1) if "y" in images else wanted]])


def test_a_tflite_that_transposes_its_own_images(tmp_path):
    m = Model()
    x = m.input("int8", (1, 3, 4, 6), scale=0.1, name="x")
    image = m.op("TRANSPOSE", [x, m.constant([0, 2, 3, 1])], m.like(x, (1, 4, 6, 3)))
    window = {"filter_width": 2, "filter_height": 2, "stride_w": 2, "stride_h": 2}
    pooled = m.op("MAX_POOL_2D", [image], m.like(x, (1, 2, 3, 3)), padding="VALID", **window)
    y = m.op("TRANSPOSE", [pooled, m.constant([0, 3, 1, 2])], m.like(x, (1, 3, 2, 3), name="y"))
    model, graph = tmp_path / "m.tflite", tmp_path / "m.tosa"
    model.write_bytes(m.output(y).to_bytes())
    assert main(["convert", str(model), "-o", str(graph), "--layout", "nhwc"]) == 0
    assert [value.shape for value in Runner(graph).inputs] == [(1, 4, 6, 3)]
    assert transposes(convert(model, layout="nhwc")) == 0
    assert main(["verify", str(model), str(graph)]) == 0
    assert main(["verify", str(model), "--layout", "nhwc"]) == 0


def test_another_layout_is_refused():
    with pytest.raises(InputError, match="layout must be"):
        convert(b"", layout="nchw")
