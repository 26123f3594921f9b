"""Files, shapes, cuts, functions and plug-ins. The oracle is ONNX Runtime."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from testkit.onnx_builder import assert_matches_onnxruntime, text_model
from tosa_lower import Plugin, Runner, convert
from tosa_lower.armnn_graph import layers
from tosa_lower.cli import main
from tosa_lower.errors import InputError, InvalidNetworkError, ModelFileError, UnsupportedError

X = np.float32([[-1, 0, 2], [3, -4, 5]])
TWO_STEPS = "(float[2,3] x) => (float[2,3] y) { t = Add(x, w) y = Relu(t) }"
W = {"w": np.float32([1, 2, -3])}


def shapes_of(model, **options):
    return [value.shape for value in convert(model, **options).graph.main.inputs]


def edited(model, change):
    proto = onnx.ModelProto.FromString(model)
    change(proto)
    return proto.SerializeToString()


def test_nodes_may_come_in_any_order_and_keep_their_numbers():
    model = text_model("(float[2,3] x) => (float[2,3] y) { y = Relu(t) t = Add(x, w) }", weights=W)
    assert_matches_onnxruntime(model, X)
    assert convert(model).graph.main.operators[-1].location == 'operator 0 Relu "y"'


def test_a_local_function_gets_the_attributes_of_its_call():
    function = """<domain: "local", opset_import: ["" : 21]>
        Leaky <slope> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"""
    graph = "(float[2,3] x) => (float[2,3] y) { t = local.Leaky <slope = 0.5> (x)"
    assert_matches_onnxruntime(text_model(graph + " y = local.Leaky(t) }", functions=function), X)


def test_a_function_that_calls_itself_is_refused():
    function = '<domain: "local", opset_import: ["local" : 1]> F (a) => (b) { b = local.F(a) }'
    model = text_model("(float[2] x) => (float[2] y) { y = local.F(x) }", functions=function)
    with pytest.raises(Exception, match="nest past the limit"):
        convert(model)


def test_open_axes():
    model = text_model(
        "(float[batch,width] a, float[batch,width] b) => (float[batch,width] y) { y = Add(a, b) }"
    )
    assert shapes_of(model, shapes={"width": [5]}) == [(1, 5)] * 2
    assert shapes_of(model, shapes={"width": [5], "batch": [4]}) == [(4, 5)] * 2
    assert shapes_of(model, shapes={"a": [2, 3]}) == [(2, 3)] * 2
    with pytest.raises(InputError, match=r"\[batch, width\]; give --shape width=SIZE$"):
        convert(model)
    with pytest.raises(InputError, match='named axes are "batch", "width"'):
        convert(model, shapes={"height": [5]})


def test_cuts():
    model = text_model(TWO_STEPS, weights=W)
    assert Runner(convert(model, outputs=["t"])).run([X])[0].tolist() == (X + W["w"]).tolist()
    assert Runner(convert(model, inputs=["t"])).run([X])[0].tolist() == X.clip(0).tolist()


def test_one_message_lists_what_is_unsupported_and_suggests_a_cut():
    graph = "{ t = Relu(x) u = NonZero(t) v = Neg(u) y = local.Mine(v) }"
    with pytest.raises(UnsupportedError) as refusal:
        convert(text_model(f"(float[2] x) => (float[2] y) {graph}"))
    assert "NonZero" in str(refusal.value) and "local.Mine" in str(refusal.value)
    assert "Neg" not in str(refusal.value)
    assert refusal.value.outputs == ["t"]


@pytest.mark.parametrize("name", ["local.Mine", "Mine"])
def test_a_plug_in_imports_a_custom_operator(name):
    plugin = Plugin("mine")
    plugin.imports(name)(
        lambda op: op.layer(layers.Activation("Linear", op.attribute("gain", 1.0)), op.input(0))
    )
    model = text_model("(float[2,3] x) => (float[2,3] y) { y = local.Mine <gain = 2.0> (x) }")
    assert Runner(convert(model, plugins=[plugin])).run([X])[0].tolist() == (2 * X).tolist()


def test_a_plug_in_replaces_a_standard_operator_only_if_it_says_so():
    model, silent, explicit = text_model(TWO_STEPS, weights=W), Plugin("a"), Plugin("b")
    silent.imports("Relu")(lambda op: op.input(0))
    explicit.imports("Relu", override=True)(lambda op: op.input(0))
    assert Runner(convert(model, plugins=[explicit])).run([X])[0].min() < 0
    with pytest.raises(InputError, match="override=True"):
        convert(model, plugins=[silent])


@pytest.fixture
def with_weights_beside(tmp_path):
    (path := tmp_path / "model" / "m.onnx").parent.mkdir()
    proto = onnx.ModelProto.FromString(text_model(TWO_STEPS, weights=W))
    onnx.save(proto, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


def test_weights_beside_the_model(with_weights_beside):
    assert_matches_onnxruntime(str(with_weights_beside), X)
    with pytest.raises(ModelFileError, match="by its path"):
        convert(with_weights_beside.read_bytes())
    (weights := with_weights_beside.with_name("w.bin")).write_bytes(b"1234")
    with pytest.raises(ModelFileError, match="cut short"):
        convert(with_weights_beside)
    weights.unlink()
    with pytest.raises(ModelFileError, match=r'"w\.bin", which is missing'):
        convert(with_weights_beside)


def test_a_download_cache_may_link_the_model_and_its_weights(with_weights_beside, tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    for number, name in enumerate(("m.onnx", "w.bin")):
        stored = with_weights_beside.with_name(name)
        (snapshot / name).symlink_to(stored.rename(stored.with_name(f"blob{number}")))
    expected = convert(text_model(TWO_STEPS, weights=W))
    outputs = [Runner(graph).run([X])[0] for graph in (convert(snapshot / "m.onnx"), expected)]
    assert np.array_equal(*outputs)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_weights_outside_the_folder_are_refused(with_weights_beside, tmp_path, way):
    inside = with_weights_beside.with_name("w.bin")
    outside = inside.rename(tmp_path / "w.bin")
    inside.symlink_to(outside)
    location = {"relative": "../w.bin", "absolute": str(outside), "link": "w.bin"}[way]

    def relocate(proto):
        proto.graph.initializer[0].external_data[0].value = location

    with_weights_beside.write_bytes(edited(with_weights_beside.read_bytes(), relocate))
    with pytest.raises(ModelFileError, match="outside the model's folder"):
        convert(with_weights_beside)


@pytest.mark.parametrize(
    ("nodes", "opset", "error", "message"),
    [
        ("t = Relu(y) y = Relu(t)", 21, ModelFileError, "cycle"),
        ("y = Relu(absent)", 21, InvalidNetworkError, 'nothing computes "absent"'),
        ("y = Relu <alpha = 1.0> (x)", 21, InvalidNetworkError, "no attribute alpha"),
        ("y = LeakyRelu <alpha = [1]> (x)", 21, InvalidNetworkError, "alpha cannot be INTS"),
        ("y = Relu(x, x)", 21, InvalidNetworkError, "cannot have 2 inputs"),
        ("y = Shape(x)", 21, InvalidNetworkError, "declared float32, not int64"),
        ("y = Relu(x)", 5, UnsupportedError, "version_converter"),
    ],
)
def test_a_wrong_graph(nodes, opset, error, message):
    with pytest.raises(error, match=message):
        convert(text_model(f"(float[2] x) => (float[2] y) {{ {nodes} }}", opset))


def test_a_file_that_is_cut_short_anywhere(tmp_path, capsys):
    model, path = text_model(TWO_STEPS, weights=W), tmp_path / "m.onnx"
    for length in range(1, model.index(b"com.microsoft") - 12):
        path.write_bytes(model[:length])
        assert main(["convert", str(path), "-o", str(tmp_path / "m.tosa")]) == 2
        assert "cut short" in capsys.readouterr().err


def test_inspect(tmp_path, capsys):
    (path := tmp_path / "m.onnx").write_bytes(text_model(TWO_STEPS, weights=W))
    assert main(["inspect", str(path)]) == 0
    assert "ONNX opset 21" in capsys.readouterr().out


def test_a_tflite_needs_no_onnx():
    script = (
        "import sys, tosa_lower; tosa_lower.Plugin('p').imports('Gelu');"
        "tosa_lower.convert('examples/digits_int8.tflite'); assert 'onnx' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_function_of_an_empty_constant_is_empty():
    body = "{ none = Gelu(empty) y = Concat <axis = 0> (x, none) }"
    weights = {"empty": np.zeros((0, 3), np.float32)}
    assert_matches_onnxruntime(
        text_model(f"(float[2,3] x) => (float[2,3] y) {body}", 21, weights), X
    )
