"""`verify` on ONNX models: sound graphs pass, and planted faults are found.

The oracle is ONNX Runtime.
"""

import json
import shlex

import numpy as np
import onnx
import pytest

from testkit.onnx_builder import text_model
from testkit.onnx_cases import drawn
from testkit.verifying import change_constant
from tosa_lower import convert, serializer
from tosa_lower.cli import main
from tosa_lower.errors import InputError, TosaLowerError
from tosa_lower.tosa_ir import Op, RoundingMode
from tosa_lower.verifier import verify

FIRST_CONV, SECOND_CONV = 4, 11  # the QuantizeLinear that ends each group


def quantized_network(scale=0.031, image="[1,3,8,8]"):
    """Two convolutions, a pool and a residual sum. A scale that is a power of two makes ties."""
    rng = np.random.default_rng(0)
    weights = {
        "w1": rng.integers(-4, 5, (4, 3, 3, 3), np.int8),
        "w2": rng.integers(-4, 5, (4, 4, 1, 1), np.int8),
        "s": np.float32(scale),
        "twice": np.float32(2 * scale),
        "sw": np.float32(2 * scale),
        "z": np.uint8(120),
    }
    body = """{
        xq = QuantizeLinear(x, s, z)
        xr = DequantizeLinear(xq, s, z)
        w1r = DequantizeLinear(w1, sw)
        a = Conv <pads = [1,1,1,1]> (xr, w1r)
        aq = QuantizeLinear(a, s, z)
        ar = DequantizeLinear(aq, s, z)
        p = MaxPool <kernel_shape = [3,3], pads = [1,1,1,1]> (ar)
        pq = QuantizeLinear(p, s, z)
        pr = DequantizeLinear(pq, s, z)
        w2r = DequantizeLinear(w2, sw)
        b = Conv(pr, w2r)
        bq = QuantizeLinear(b, s, z)
        br = DequantizeLinear(bq, s, z)
        c = Add(ar, br)
        cq = QuantizeLinear(c, twice, z)
        y = DequantizeLinear(cq, twice, z)
    }"""
    return text_model(f"(float{image} x) => (float[?,4,?,?] y) {body}", weights=weights)


def float_network():
    """Its convolutions have one axis, so the graph holds their results as images."""
    rng = np.random.default_rng(0)
    weights = {name: np.float32(rng.normal(size=(4, 4, 3))) for name in ("w1", "w2")}
    body = "{ a = Conv(x, w1) b = Conv(a, w2) y = Softmax(b) }"
    return text_model(f"(float[1,4,9] x) => (float[1,4,5] y) {body}", weights=weights)


def operator_of(graph, layer, op):
    own = (o for o in graph.main.operators if f"operator {layer} " in o.location)
    return [o for o in own if o.op is op][-1]


def with_changed_constant(model, layer, op, position, change, **options):
    graph = convert(model, **options).graph
    change_constant(graph, operator_of(graph, layer, op), position, change)
    return serializer.to_bytes(graph)


def wrong_layers(report):
    return {layer.name for layer in report.layers if layer.status == "differs"}


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command):
        status = main(shlex.split(command))
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"match": "onnxruntime"},
        {"io": "integer", "layout": "nhwc", "target": "ethos-u85"},
        {"inputs": ["aq"], "outputs": ["bq"]},
        {"shapes": {"size": [5]}},
    ],
)
def test_a_sound_graph_passes_with_the_options_that_it_records(options):
    model = quantized_network(image="[1,3,size,size]" if "shapes" in options else "[1,3,8,8]")
    report = verify(model, convert(model, **options), samples=2)
    assert report.ok
    assert {"pq", "bq"} <= {layer.name for layer in report.layers if layer.evidence}


def test_codes_at_ties_are_counted_and_later_layers_inherit_them():
    report = verify(quantized_network(2.0**-5), samples=2)
    layers = {layer.name: layer for layer in report.layers}
    assert report.verdict == "close"
    assert layers["aq"].ties == layers["aq"].in_network.differing > 0
    assert (layers["aq"].status, layers["pq"].status) == ("close", "inherits")
    assert "codes at a tie" in str(report)


def test_the_integer_kernels_allow_no_tie_and_the_cure_is_named():
    model = quantized_network(2.0**-5)
    assert verify(model, match="onnxruntime", samples=2).verdict == "exact"
    found = verify(model, convert(model), oracle="onnxruntime-integer", samples=2).first_divergence
    assert found.name == "aq"
    assert (found.known.kind, found.known.flag) == ("tie-rounding", "--match onnxruntime")


@pytest.mark.parametrize("scale", [0.031, 2.0**-5])
@pytest.mark.parametrize(
    ("op", "position", "change", "finding"),
    [
        (Op.RESCALE, 1, lambda multiplier: multiplier * 0.99, "multiplier differs"),
        (Op.CONV2D, 2, lambda bias: bias + 1, "bias differs"),  # a sixteenth of a step
    ],
)
def test_a_small_fault_is_no_tie_and_only_its_layer_is_blamed(scale, op, position, change, finding):
    model = quantized_network(scale)
    report = verify(model, with_changed_constant(model, SECOND_CONV, op, position, change))
    assert report.first_divergence.name == "bq"
    assert report.first_divergence.difference.largest == 1
    assert finding in " ".join(report.first_divergence.findings)
    assert wrong_layers(report) == {"pr", "b", "bq"}


def test_double_rounding_is_a_fault():
    graph = convert(model := quantized_network()).graph
    rescale = operator_of(graph, FIRST_CONV, Op.RESCALE)
    rescale.attributes["rounding_mode"] = RoundingMode.DOUBLE_ROUND
    found = verify(model, serializer.to_bytes(graph)).first_divergence
    assert "rounding_mode DOUBLE_ROUND" in " ".join(found.findings)


def test_a_wrong_wire_is_found():
    graph = convert(model := quantized_network()).graph
    pool = operator_of(graph, 6, Op.MAX_POOL2D)
    operator_of(graph, SECOND_CONV, Op.CONV2D).inputs[0] = pool.inputs[0]
    assert verify(model, serializer.to_bytes(graph), samples=1).first_divergence.name == "bq"


def test_floats_are_compared_in_the_models_layout():
    report = verify(model := float_network(), samples=2)
    assert report.ok
    assert all(layer.evidence and not layer.unit for layer in report.layers)
    damaged = with_changed_constant(model, 1, Op.CONV2D, 1, lambda weights: weights * 1.001)
    assert wrong_layers(verify(model, damaged, samples=2)) == {"b"}


def quantized_sum(scale):
    body = """{
        ar = DequantizeLinear(a, s) br = DequantizeLinear(b, s)
        total = Add(ar, br) y = QuantizeLinear(total, sy, z)
    }"""
    weights = {"s": np.float32(1), "sy": np.float32(scale), "z": np.int8(0)}
    return text_model(f"(int8[2] a, int8[2] b) => (int8[2] y) {body}", weights=weights)


def test_exhaustive_tries_every_pair_and_claims_no_proof_at_ties():
    assert verify(quantized_sum(3), samples=1, exhaustive=True).proved
    report = verify(quantized_sum(2), data=[[np.int8([2, 4])] * 2], exhaustive=True)
    assert report.ok
    assert not report.proved
    assert "all 65,536 inputs, but for ties" in str(report)


def test_exhaustive_finds_a_fault_among_ties():
    model, data = quantized_sum(2), [[np.int8([2, 4])] * 2]
    damaged = with_changed_constant(model, 3, Op.RESCALE, 1, lambda multiplier: multiplier * 1.004)
    assert verify(model, damaged, data=data).ok
    assert verify(model, damaged, data=data, exhaustive=True).first_divergence.name == "y"


def test_exhaustive_gives_codes_of_four_bits_no_larger_values():
    body = "{ q = QuantizeLinear <output_dtype = 22> (x, s) y = DequantizeLinear(q, s) }"
    model = text_model(f"(float[8] x) => (float[8] y) {body}", weights={"s": np.float32(0.25)})
    report = verify(model, samples=1, exhaustive=True)
    assert report.ok
    assert "fewer than 8 bits" in report.layers[1].remark


def test_products_that_saturate_on_avx2_are_the_true_sums():
    weights = {"w": np.full((2, 1), 127, np.int8)}
    model = text_model("(uint8[1,2] x) => (int32[1,1] y) { y = MatMulInteger(x, w) }", 21, weights)
    report = verify(model, data=[[np.uint8([[255, 255]])]])
    assert report.verdict == "exact"
    assert "saturates products of uint8 and int8" in report.notes[0]


def test_the_biased_softmax_kernel_is_replaced_and_named():
    body = "{ y = com.microsoft.QLinearSoftmax <axis = -1, opset = 13> (x, s, z, sy, z) }"
    weights = {"s": np.float32(0.01), "sy": np.float32(1 / 255), "z": np.uint8(0)}
    report = verify(text_model(f"(uint8[8,3] x) => (uint8[8,3] y) {body}", weights=weights))
    assert report.ok
    assert "QLinearSoftmax multiplies by floor" in report.notes[0]


@pytest.mark.parametrize(
    "operator", ["ImageNetwork", "ShapeArithmetic", "LSTM", "STFT", "BlackmanWindow", "TopK"]
)
def test_random_models_pass(operator):
    for seed in range(3):
        sketch = drawn(operator, seed)
        assert verify(sketch.to_bytes(), data=[list(sketch.inputs.values())]).ok


def test_a_branch_a_function_and_padded_boxes_pass():
    graph = """(float[1,4,4] boxes, float[1,1,4] scores, bool flag) => (int64[?,3] kept) {
        chosen = If(flag) <
            then_branch = a () => (float[1,1,4] t) { t = local.Twice(scores) },
            else_branch = b () => (float[1,1,4] e) { e = Neg(scores) }>
        kept = NonMaxSuppression(boxes, chosen, most, overlap)
    }"""
    function = '<domain: "local", opset_import: ["" : 21]> Twice (x) => (y) { y = Add(x, x) }'
    weights = {"most": np.int64([4]), "overlap": np.float32([0.1])}
    report = verify(text_model(graph, weights=weights, functions=function), samples=4)
    assert report.verdict == "exact"
    assert [output.name for output in report.outputs] == ["kept", "kept:count"]


def test_an_oracle_of_another_format_is_refused():
    with pytest.raises(InputError, match="onnxruntime, onnxruntime-integer, not 'litert'"):
        verify(float_network(), oracle="litert")


def test_the_oracles_refusal_is_said_once_and_plainly():
    model = text_model("(float[3] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    with pytest.raises(TosaLowerError, match="ONNX Runtime failed: in Gather: indices") as caught:
        verify(model, data=[[np.zeros(3, np.float32), np.int64([7])]])
    assert str(caught.value).count("failed") == 1


def test_the_reproducer_has_the_weights_from_other_files_and_shows_the_fault(cli, tmp_path):
    model = quantized_network()
    onnx.save(onnx.load_from_string(model), "m.onnx", save_as_external_data=True, size_threshold=0)
    damaged = with_changed_constant(model, SECOND_CONV, Op.CONV2D, 2, lambda bias: bias + 9)
    (tmp_path / "m.tosa").write_bytes(damaged)
    assert cli("verify m.onnx m.tosa --samples 1 --reproducer . --html page.html")[0] == 1
    assert "QuantizeLinear" in (tmp_path / "page.html").read_text()
    (command,) = (x for x in (tmp_path / "README.txt").read_text().splitlines() if " verify " in x)
    status, text = cli(f"{command.replace('tosa-lower', '')} --json")
    assert status == 1
    assert json.loads(text)["first_divergence"]["name"] == "bq"


def test_a_dump_is_judged_whole_or_in_part(cli, tmp_path):
    (tmp_path / "m.onnx").write_bytes(quantized_network(2.0**-5))
    np.save("x.npy", np.float32(np.random.default_rng(0).normal(size=(1, 3, 8, 8))))
    cli("convert m.onnx -o m.tosa")
    cli("run m.tosa --input x.npy --dump whole")
    status, text = cli("verify m.onnx m.tosa --against whole")
    assert (status, "codes at a tie" in text) == (0, True)
    (tmp_path / "part").mkdir()
    result = np.load(tmp_path / "whole" / "y.npy")
    for error, expected in ((0, 0), (2.0**-4, 1)):
        np.save("part/y.npy", result + np.float32(error))
        status, text = cli("verify m.onnx m.tosa --against part --input x.npy")
        assert (status, "held to the graph" in text) == (expected, True)


def test_testgen_takes_the_shape_and_names_tests_after_the_layers(cli, tmp_path):
    (tmp_path / "m.onnx").write_bytes(quantized_network(image="[1,3,size,size]"))
    status, text = cli("testgen -o suite -j1 --from m.onnx")
    assert (status, "--shape size=SIZE" in text) == (2, True)
    assert cli("testgen -o suite -j1 --from m.onnx --shape size=4")[0] == 0
    assert {"conv", "add", "maxpool"} <= {path.name for path in tmp_path.glob("suite/model/*")}


def test_the_codes_of_a_convolution_of_one_axis_are_compared():
    rng = np.random.default_rng(0)
    weights = {"w": rng.integers(-9, 9, (4, 4, 3), np.int8), "s": np.float32(0.1), "z": np.int8(0)}
    body = """{
        a = QLinearConv(x, s, z, w, s, z, s, z)
        b = com.microsoft.QLinearSigmoid(a, s, z, s, z)
        c = com.microsoft.QLinearAveragePool <kernel_shape = [2]> (b, s, z, s, z)
        y = QLinearConv(c, s, z, w, s, z, s, z)
    }"""
    report = verify(text_model(f"(int8[1,4,12] x) => (int8[1,4,7] y) {body}", weights=weights))
    assert report.ok
    assert "not compared" not in [layer.status for layer in report.layers]


def test_a_float_sum_of_codes_may_cancel_but_a_small_fault_is_found():
    rng = np.random.default_rng(0)
    weights = {"w": rng.integers(-127, 127, (64, 256), np.int8), "s": np.float32(0.013)}
    body = "{ r = DequantizeLinear(x, s) wr = DequantizeLinear(w, s) y = MatMul(r, wr) }"
    model = text_model(f"(int8[64,64] x) => (float[64,256] y) {body}", weights=weights)
    assert verify(model, samples=2).ok
    faulty = with_changed_constant(model, 2, Op.MUL, 1, lambda scale: scale * np.float32(1.0003))
    assert not verify(model, faulty, samples=2).ok


def test_addends_that_cancel_widen_a_tie_but_excuse_no_whole_step():
    weights = {"s": np.float32(0.00131), "t": np.float32(0.00133), "fine": np.float32(3.1e-5)}
    body = """{
        left = DequantizeLinear(a, s)
        right = DequantizeLinear(b, t)
        gap = Sub(left, right)
        y = QuantizeLinear <output_dtype = 5> (gap, fine)
    }"""
    model = text_model(f"(uint16[999] a, uint16[999] b) => (int16[999] y) {body}", weights=weights)
    a = np.random.default_rng(0).integers(60000, 65536, 999, np.uint16)
    data = [[a, np.uint16(a * 0.98)]]
    assert verify(model, data=data).ok
    faulty = with_changed_constant(model, 3, Op.RESCALE, 1, lambda factor: factor + (factor >> 13))
    assert not verify(model, faulty, data=data).ok


def test_the_oracle_rounds_each_float16_result():
    body = "{ a = Add(x, big) b = Mul(a, a) c = Sub(a, big) y = Mul(c, b) }"
    weights = {"big": np.float16(100)}
    assert verify(text_model(f"(float16[99] x) => (float16[99] y) {body}", weights=weights)).ok
