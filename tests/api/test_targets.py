"""Whole models for smaller targets. Each layer's test also compares them with the default."""

import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.formulas import shared_file
from testkit.layer_check import F32, S8, S16
from tosa_lower import Runner, Target, convert
from tosa_lower.armnn_graph import Network, TensorInfo, layers
from tosa_lower.cli import main
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.tflite import import_model
from tosa_lower.tosa_ir import Op

DIGITS = Path(__file__).resolve().parents[2] / "examples" / "digits_int8.tflite"


def strict_validation(path):
    """Arm's verdict on a file as plain PRO-INT."""
    tools = Path(find_spec("tosa_tools").submodule_search_locations[0]) / "bin"
    text = path.with_suffix(".mlir")
    subprocess.run([tools / "tosa-translate", "--deserialize", path, "-o", text], check=True)
    target = "--tosa-attach-target=specification_version=1.0 profiles=pro_int level=8k"
    command = [tools / "tosa-opt", text, target, "--tosa-validate=strict-op-spec-alignment"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", ["digits", "kws_int8", "resnet8_int8"])
@pytest.mark.parametrize("match", ["micro", "litert"])
def test_plain_pro_int_gives_the_same_outputs_and_is_strictly_valid(name, match, tmp_path):
    model = DIGITS if name == "digits" else shared_file(f"models/{name}.tflite")
    default, plain = (convert(model, match=match, target=target) for target in ("all", "pro-int"))
    assert (plain.profiles, plain.extensions) == (("PRO-INT",), ())
    first, second = (Runner(graph, engine="numpy") for graph in (default, plain))
    sources = {t.name for x in import_model(model.read_bytes()).layers for t in x.outputs}
    rng = np.random.default_rng(0)
    for spread in (128, 64, 32, 16, 8):
        x = [rng.integers(-spread, spread, first.inputs[0].shape, np.int8)]
        expected, found = first.run_tensors(x), second.run_tensors(x)
        named = [key for key in expected if key in sources]
        assert len(named) > 5
        for key in named:
            np.testing.assert_array_equal(found[key], expected[key], key)
    np.testing.assert_equal(run_on_arm(plain.to_bytes(), x), first.run(x))
    plain.save(tmp_path / "plain.tosa")
    verdict = strict_validation(tmp_path / "plain.tosa")
    assert verdict.returncode == 0, verdict.stderr


def test_strict_validation_notices_an_extension(tmp_path):
    convert(DIGITS).save(tmp_path / "default.tosa")
    assert "doubleround" in strict_validation(tmp_path / "default.tosa").stderr


@pytest.mark.parametrize("target", ["ethos-u55", "ethos-u85"])
def test_the_ethos_presets_change_no_output(target):
    x = [np.load(DIGITS.with_name("digit.npy"))]
    graphs = convert(DIGITS), convert(DIGITS, target=target)
    np.testing.assert_equal(*(Runner(graph, engine="numpy").run(x) for graph in graphs))


def test_every_layer_that_needs_more_is_named():
    net = Network()
    x = net.input("x", TensorInfo((1, 4, 4, 1), S8, 0.1))
    x = net.add(layers.Activation("relu"), x, name="fine")
    x = net.add(layers.Quantize(), x, output=TensorInfo(x.shape, S16, 0.01))
    x = net.add(layers.Pooling2d("max", (2, 2)), x, name="wide")
    net.output("y", net.add(layers.Dequantize(), x, name="real"))
    with pytest.raises(UnsupportedError) as caught:
        convert(net, target="pro-int")
    _, first, second, *_ = str(caught.value).splitlines()
    assert 'layer 2 Pooling2d "wide"' in first and "EXT-INT16" in first
    assert 'layer 3 Dequantize "real"' in second and "PRO-FP" in second
    assert convert(net, target="pro-int+int16+pro-fp").extensions[-1] == "EXT-INT16"


def test_a_mapping_goes_round_an_operator_to_avoid():
    net = Network()
    x = net.input("x", TensorInfo((1, 2, 2, 1), F32))
    net.output("y", net.add(layers.Resize((4, 4)), x))
    graphs = convert(net), convert(net, target=Target(avoid={Op.RESIZE}))
    uses = [any(x.op is Op.RESIZE for x in graph.graph.main.operators) for graph in graphs]
    assert uses == [True, False]
    image = np.arange(4, dtype=np.float32).reshape(x.shape)
    np.testing.assert_equal(*(Runner(graph).run([image]) for graph in graphs))


def test_the_flag(tmp_path, capsys):
    command = ["convert", str(DIGITS), "-o", str(tmp_path / "m.tosa"), "--target"]
    assert main([*command, "pro-int-conv2d"]) == 1
    assert "CONV_2D" in capsys.readouterr().err
    assert main([*command, "pro-nothing"]) == 2
    assert main([*command, "pro-int"]) == 0
    assert (tmp_path / "m.tosa").read_bytes() == convert(DIGITS, target="pro-int").to_bytes()
