"""`verify` on graphs that were converted with `allow_error`."""

import json

import numpy as np
import pytest

from testkit.tflite_builder import Model
from testkit.trading import curve, lstm, silu
from testkit.verifying import DIGITS, change_constant, statuses
from tosa_lower import convert, serializer
from tosa_lower.cli import main
from tosa_lower.tosa_ir import Op
from tosa_lower.verifier import verify


def damaged(model, op, position, change, **options):
    """A traded conversion, with a constant of its last `op` changed."""
    graph = convert(model, allow_error=20, **options).graph
    operator = [o for o in graph.main.operators if o.op is op][-1]
    change_constant(graph, operator, position, change)
    return serializer.to_bytes(graph)


def raise_entry(index, amount):
    return lambda entries: entries + amount * (np.arange(513) == index)


def test_a_traded_layer_is_bounded_and_the_next_inherits():
    report = verify(silu(), convert(silu(), allow_error=3), exhaustive=True, arm=True)
    assert (report.ok, report.verdict) == (True, "bounded")
    assert statuses(report) == ["bounded", "inherits"]
    gate = report.layers[0]
    assert (gate.bound, gate.alone.largest, gate.evidence) == (1, 1, "sampled")
    assert gate.remark == "not equal, but within its bound on all 65,536 inputs"
    assert report.outputs[0].difference.differing
    assert "exact" not in str(report).splitlines()[-1]


def test_it_is_not_exact_although_no_input_shows_the_error():
    model = curve("LOGISTIC", 2**-12, (4,))
    report = verify(model, data=[[np.zeros(4, np.int16)]], allow_error=3)
    assert (report.verdict, report.layers[0].alone.largest) == ("bounded", 0)


def test_a_layer_past_its_own_bound_differs():
    graph = damaged(silu(), Op.TABLE, 1, raise_entry(300, 2))
    report = verify(silu(), graph, exhaustive=True, allow_error=20)
    assert (report.verdict, report.first_divergence.operator) == ("differs", 0)


def test_another_layer_gets_no_allowance():
    graph = damaged(silu(), Op.RESCALE, 1, lambda multiplier: multiplier + (multiplier >> 15))
    report = verify(silu(), graph)
    assert statuses(report) == ["bounded", "differs"]
    assert report.layers[1].alone.largest == 1


def test_a_float_output_may_inherit_the_error():
    m = Model()
    x = m.input("int16", (512,), 2**-12)
    y = m.op("TANH", [x], m.tensor("int16", x.shape, 2**-15))
    model = m.output(m.op("DEQUANTIZE", [y], m.tensor("float32", x.shape))).to_bytes()
    report = verify(model, allow_error=3, tolerance=1e-7)
    assert (report.verdict, report.warnings) == ("bounded", [])
    assert report.outputs[0].difference.differing


def test_single_rounding_in_a_whole_network():
    report = verify(DIGITS, target="pro-int", allow_error=1)
    assert report.verdict == "bounded"
    assert max(layer.alone.largest for layer in report.layers) == 1


@pytest.mark.parametrize(
    ("dtype", "match", "state", "cell_exponent"),
    [
        ("int16", "micro", "variables", -12),
        ("int8", "micro", "io", -9),
        ("int8", "litert", "variables", -11),
    ],
)
def test_an_lstm_equals_the_oracle_but_for_its_gates(dtype, match, state, cell_exponent):
    model = lstm(dtype, cell_exponent=cell_exponent)
    report = verify(model, convert(model, match=match, state=state, allow_error=20))
    (layer,) = report.layers
    assert (report.verdict, layer.bound_applies_to) == ("bounded", "gates")
    assert layer.in_network.differing
    assert not layer.alone.largest


def test_a_gate_past_its_bound_differs_although_no_input_reaches_it():
    report = verify(lstm(), damaged(lstm(), Op.TABLE, 1, raise_entry(3, 9)))
    assert (report.verdict, statuses(report)) == ("differs", ["differs"])
    assert "tanh gate is up to 9 codes off, and its bound is 2" in str(report)


def test_the_rest_of_a_traded_lstm_must_be_exact():
    model = lstm("int16")
    report = verify(model, damaged(model, Op.CONV2D, 2, lambda bias: bias + 2000))
    assert report.first_divergence.operator == 0


def test_the_command_holds_a_file_to_a_smaller_allowance(tmp_path, capsys):
    model, graph = tmp_path / "m.tflite", tmp_path / "m.tosa"
    model.write_bytes(curve("TANH", 2**-12, (64,)))
    convert(model, allow_error=3).save(graph)
    command, page = ["verify", str(model), str(graph)], tmp_path / "page.html"
    assert main([*command, "--json", "--html", str(page)]) == 0
    assert json.loads(capsys.readouterr().out)["verdict"] == "bounded"
    assert "bounded" in page.read_text()
    assert [main([*command, "--allow-error", steps]) for steps in "210"] == [0, 1, 1]
    assert "it claims a bound of 2, and --allow-error is 1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("model", "kept", "harmed"),
    [(silu(), ["gate", "y"], "gate"), (silu(), ["y"], "y"), (lstm("int16"), ["y"], "y")],
    ids=["whole", "output only", "lstm"],
)
def test_a_dump_of_a_traded_graph(model, kept, harmed, tmp_path):
    converted, path = convert(model, allow_error=3), tmp_path / "m.tosa"
    converted.save(path)
    shape = converted.graph.main.inputs[0].shape
    np.save(tmp_path / "x.npy", np.random.default_rng(0).integers(-9000, 9000, shape, np.int16))
    dump = tmp_path / "dump"
    assert main(["run", str(path), "-i", str(tmp_path / "x.npy"), "--dump", str(dump)]) == 0
    for file in [file for file in dump.iterdir() if file.stem not in ("x", *kept)]:
        file.unlink()
    report = verify(model, converted, against=dump)
    assert report.verdict == "bounded", str(report)
    np.save(dump / f"{harmed}.npy", np.load(dump / f"{harmed}.npy") - np.int16(1))
    assert verify(model, converted, against=dump).verdict == "differs"
