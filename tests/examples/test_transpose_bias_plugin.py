import struct
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from testkit.arm import run_on_arm
from testkit.formulas import shared_file
from testkit.tflite_builder import Model, pack
from tosa_lower import Runner, TosaLowerError, convert
from tosa_lower.cli import main
from tosa_lower.errors import MappingError
from tosa_lower.verifier.oracles import Oracle

PLUGIN = Path(__file__).resolve().parents[2] / "examples" / "transpose_bias_plugin.py"
SAME, VALID = 1, 2
RNG = np.random.default_rng(0)
X, WEIGHTS, BIAS = (RNG.integers(-9, 9, n).astype("f4") for n in [(2, 4, 5, 3), (2, 3, 4, 3), 2])


def model(options, shape):
    m = Model()
    inputs = [m.input("float32", X.shape), m.constant(WEIGHTS), m.constant(BIAS)]
    y = m.custom("Convolution2DTransposeBias", inputs, m.tensor("float32", shape), options)
    return m.output(y)


def whole_result(down, across):
    result = np.zeros((2, 3 * down + 3, 4 * across + 4, 2)) + BIAS
    for row, column, i, j in np.ndindex(*X.shape[1:3], *WEIGHTS.shape[1:3]):
        result[:, row * down + i, column * across + j] += X[:, row, column] @ WEIGHTS[:, i, j].T
    return result


@pytest.mark.parametrize(
    ("padding", "down", "across", "kept"),
    [
        (VALID, 2, 3, np.s_[:]),
        (SAME, 1, 1, np.s_[:, 1:-1, 1:-2]),
        (SAME, 2, 3, np.s_[:, :-1, 1:-1]),
    ],
)
def test_a_model_of_one_operator(padding, down, across, kept):
    expected = whole_result(down, across)[kept]
    source = model(struct.pack("<3i", padding, across, down), expected.shape)
    data = convert(source.to_bytes(), plugins=[PLUGIN]).to_bytes()
    np.testing.assert_array_equal(Runner(data).run([X])[0], expected)
    np.testing.assert_array_equal(run_on_arm(data, [X])[0], expected)


@pytest.mark.parametrize(
    "options", [b"\1\0", struct.pack("<3i", 0, 1, 1), struct.pack("<3i", 1, 0, 1)]
)
def test_bad_options_are_the_models_fault(options):
    with pytest.raises(TosaLowerError, match=r"operator 0 .*its options") as caught:
        convert(model(options, (1,)).to_bytes(), plugins=[PLUGIN])
    assert not isinstance(caught.value, MappingError)


def test_the_command_needs_the_flag(tmp_path, capsys):
    source = model(struct.pack("<3i", VALID, 1, 1), (2, 6, 8, 2)).save(tmp_path / "m.tflite")
    command = ["convert", str(source), "-o", str(tmp_path / "m.tosa")]
    assert main(command) == 1
    assert "Convolution2DTransposeBias" in capsys.readouterr().err
    assert main([*command, "--plugin", str(PLUGIN)]) == 0
    np.testing.assert_array_equal(Runner(tmp_path / "m.tosa").run([X])[0], whole_result(1, 1))


def test_selfie_segmentation_agrees_with_xnnpack():
    """XNNPACK has a kernel of its own for this operator.

    The model is cut after it: the sigmoid that follows is flat almost everywhere.
    """
    path = shared_file("models/selfie_custom_op_f16.tflite")
    source = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph = source.subgraphs[0]
    graph.outputs = graph.operators.pop().inputs
    image = np.random.default_rng(0).random((1, 256, 256, 3), np.float32)
    (expected,) = Oracle("xnnpack", pack(source)).run([image])
    logits = graph.tensors[graph.outputs[0]].name.decode()
    data = convert(path, plugins=[PLUGIN], outputs=[logits]).to_bytes()
    for (result,) in (Runner(data, engine="numpy").run([image]), run_on_arm(data, [image])):
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
