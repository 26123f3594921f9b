"""`allow_error`: which layers take a cheaper form, and what is said of them."""

import json

import numpy as np
import pytest

from testkit.layer_check import S8, S16, every_code, given, network_of
from testkit.tflite_builder import Model
from testkit.trading import EVERY_INT16, curve, lstm, silu
from testkit.vela import NPUS, compiled
from testkit.verifying import DIGITS, WEIGHTED
from tosa_lower import Plugin, Runner, Trade, convert, supports
from tosa_lower.armnn_graph import Network, TensorInfo, layers
from tosa_lower.cli import main
from tosa_lower.errors import InputError, MappingError, UnsupportedError
from tosa_lower.tosa_ir import Op
from tosa_lower.verifier.oracles import Oracle

SIGMOID = layers.Activation(layers.ActivationFunction.SIGMOID)
CODES = given(EVERY_INT16, S16, 2**-12)


def ops(converted):
    return [op.op for op in converted.graph.main.operators if op.inputs]


def worst_gap(model, converted, inputs, oracle="micro"):
    (expected,) = Oracle(oracle, model).run(inputs)
    return np.abs(Runner(converted, engine="numpy").run(inputs)[0].astype(int) - expected).max()


def test_nothing_is_traded_unless_asked_for_and_optimized():
    assert convert(silu(), allow_error=3).trades == (
        Trade('operator 0 LOGISTIC "gate"', 0, 1, "output"),
    )
    assert convert(silu(), allow_error=0).to_bytes() == convert(silu()).to_bytes()
    assert not convert(silu()).trades
    plain = convert(silu(), optimize=False)
    assert str(convert(silu(), optimize=False, allow_error=3)) == str(plain)


@pytest.mark.parametrize("steps", [-1, 1.5, True, "3", None, 2**16])
def test_the_allowance_is_a_whole_number(steps):
    with pytest.raises(InputError, match="whole number of codes"):
        convert(silu(), allow_error=steps)


def test_convert_and_inspect_list_each_layer(tmp_path, capsys):
    model, graph = tmp_path / "m.tflite", str(tmp_path / "m.tosa")
    model.write_bytes(silu())
    listed = [{"layer": 'operator 0 LOGISTIC "gate"', "operator": 0, "bound": 1}]
    listed[0]["applies_to"] = "output"
    converting = ["convert", str(model), "-o", graph, "--allow-error", "3"]
    for command in (converting, ["inspect", graph, "--summary"]):
        assert main(command) == 0
        assert '  operator 0 LOGISTIC "gate": within 1 code\n' in capsys.readouterr().out
        assert main([*command, "--json"]) == 0
        report = json.loads(capsys.readouterr().out)
        assert report.get("models", [report])[0]["trades"] == listed
    assert main([*converting[:-1], "-1"]) == 2


def test_single_rounding_is_within_one_code_of_micro():
    m = Model()
    x = m.input("int16", EVERY_INT16.shape, 1.0)
    model = m.output(m.op("QUANTIZE", [x], m.tensor("int16", x.shape, 4.0))).to_bytes()
    cheap = convert(model, target="pro-int", allow_error=1)
    assert ops(cheap) == [Op.RESCALE]
    assert (
        [trade.bound for trade in cheap.trades] == [worst_gap(model, cheap, [EVERY_INT16])] == [1]
    )
    assert not convert(model, allow_error=1).trades, "double rounding costs nothing there"


def test_a_network_without_double_rounding_needs_no_multiplications():
    cheap = convert(DIGITS, target="pro-int", allow_error=1, outputs=["logits"])
    assert {trade.operator for trade in cheap.trades} >= set(WEIGHTED)
    assert Op.MUL not in ops(cheap)


@pytest.mark.parametrize(
    ("operator", "scales"),
    [("ADD", (0.3137, 0.0171, 0.00131)), ("SUB", (0.9071, 0.21173, 0.00713))],
)
def test_an_int16_sum_has_one_rescale_for_each_operand(operator, scales):
    m, shape = Model(), (4, EVERY_INT16.size)
    operands = [m.input("int16", shape, scale) for scale in scales[:2]]
    result = m.tensor("int16", shape, scales[2])
    m.output(m.op(operator, operands, result, fused_activation_function="NONE"))
    cheap = convert(m.to_bytes(), target="ethos-u55", allow_error=3)
    assert ops(cheap) == [Op.RESCALE, Op.RESCALE, Op[operator], Op.RESCALE]
    assert [trade.bound for trade in cheap.trades] == [1]
    # Operands that nearly cancel keep the result from saturating.
    y = np.broadcast_to(EVERY_INT16, shape).copy()
    x = np.round(y * (scales[1] / scales[0]) * (1 if operator == "SUB" else -1))
    x = np.clip(x + np.arange(4)[:, None], -32768, 32767).astype(np.int16)
    assert worst_gap(m.to_bytes(), cheap, [x, y]) == 1


def test_another_int16_function_becomes_a_table_where_gather_is_lacking():
    elu = layers.Activation(layers.ActivationFunction.ELU, 1.0)
    net = network_of(elu, CODES, output=CODES.info)
    assert not supports(elu, CODES.info, output=CODES.info, target="ethos-u55")
    assert supports(elu, CODES.info, output=CODES.info, target="ethos-u55", allow_error=1)
    (found,) = Runner(convert(net, allow_error=1), engine="numpy").run([EVERY_INT16])
    meaning = np.where(CODES.real < 0, np.expm1(CODES.real), CODES.real) / CODES.info.scale
    assert np.abs(found - meaning).max() < 1.51


@pytest.mark.parametrize(("match", "target"), [("micro", "ethos-u55"), ("litert", "ethos-u85")])
def test_an_lstm_claims_a_bound_only_for_its_gates(match, target):
    converted = convert(lstm(), match=match, target=target + "-doubleround", allow_error=20)
    (trade,) = converted.trades
    assert trade.applies_to == "gates"
    assert "its output has no bound" in str(trade)
    assert Op.GATHER not in ops(converted)
    assert ops(converted).count(Op.TABLE) == 3 * 6


@pytest.mark.parametrize("npu", NPUS)
def test_a_traded_silu_costs_what_velas_own_does(npu):
    model = silu((1, 32, 32, 16))
    ours = compiled(convert(model, target=npu, allow_error=3).to_bytes(), npu)
    assert 0 < ours.cycles <= 1.25 * compiled(model, npu, ".tflite").cycles


def test_a_result_that_its_own_operator_goes_on_with_stays_exact():
    def trades(second, origin):
        net = Network()
        gate = net.add(SIGMOID, net.input("x", CODES.info), origin="operator 0 A")
        moved = net.add(layers.Reshape((256, 256)), gate, origin="operator 0 A")
        net.output("y", net.add(second, moved, output=moved.info, origin=origin))
        return [trade.operator for trade in convert(net, allow_error=1).trades]

    relu, leaky = layers.Activation("relu"), layers.Activation("leaky_relu", 3.0)
    assert trades(leaky, "operator 1 B") == trades(relu, "operator 0 A") == [0]
    assert trades(leaky, "operator 0 A") == []


def test_a_result_that_its_own_operator_reads_in_the_next_run_stays_exact():
    def trades(origin):
        net, info = Network(), TensorInfo((8,), S16, 2**-15)
        state = net.state("s", info)
        total = net.add(layers.Addition(), net.input("x", info), state, output=info, origin=origin)
        gate = net.add(SIGMOID, total, origin="operator 1 A")
        net.update(state, gate)
        net.output("y", gate)
        return [trade.operator for trade in convert(net, allow_error=1).trades]

    assert 1 in trades("operator 0 B")
    assert trades("operator 1 A") == []


def test_a_refusal_names_a_traded_layer_plainly():
    with pytest.raises(UnsupportedError) as refusal:
        convert(curve("TANH", 1e-4), target="all-rescale", allow_error=3)
    assert "within" not in str(refusal.value)


def halving(afterwards, steps=1):
    """A plug-in whose ABS halves, and offers to round that down instead."""
    plugin = Plugin("halving")

    @plugin.maps(layers.ElementwiseUnary, override=True)
    def halve(b, layer, x):
        exact, cheaper = (b.shift_right(x.value, 1, round=up) for up in (True, False))
        return afterwards(b, b.trade(exact, cheaper, steps))

    return plugin


@pytest.mark.parametrize(
    ("afterwards", "steps", "allowed", "bounds"),
    [
        (lambda b, y: b.clamp(y, -50, 50), 1, 1, [1]),
        (lambda b, y: b.clamp(y, -50, 50), 1, 0, []),
        (lambda b, y: y, 2, 1, []),
        (lambda b, y: b.shift_left(y, 1), 1, 9, []),
        (lambda b, y: b.trade(b.clamp(y, -63, 63), b.clamp(y, -62, 62), 1), 1, 2, [2]),
        (lambda b, y: b.trade(b.clamp(y, -63, 63), b.clamp(y, -62, 62), 1), 1, 1, [1]),
    ],
)
def test_a_plugin_can_offer_a_trade(afterwards, steps, allowed, bounds):
    x = given(every_code(S8), S8, 0.1)
    net = network_of(layers.ElementwiseUnary("abs"), x, output=x.info)
    exact, converted = (
        convert(net, plugins=[halving(afterwards, steps)], allow_error=n) for n in (0, allowed)
    )
    assert [trade.bound for trade in converted.trades] == bounds
    assert ops(converted).count(Op.ARITHMETIC_RIGHT_SHIFT) == 1
    found, expected = (Runner(c, engine="numpy").run([x.data])[0] for c in (converted, exact))
    gap = np.abs(found.astype(int) - expected).max()
    assert bool(gap) == bool(bounds)
    assert gap <= sum(bounds)


def test_a_plugin_is_blamed_for_a_bound_that_is_no_bound():
    x = given(every_code(S8), S8, 0.1)
    net = network_of(layers.ElementwiseUnary("abs"), x, output=x.info)
    with pytest.raises(MappingError, match=r'plug-in "halving".*whole number'):
        convert(net, plugins=[halving(lambda b, y: y, 0.5)])
