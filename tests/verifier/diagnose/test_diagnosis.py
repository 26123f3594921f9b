"""Where a graph is wrong, and why."""

from pathlib import Path

import numpy as np
import pytest

from testkit.tflite_builder import Model
from testkit.verifying import (
    DIGITS,
    WEIGHTED,
    adder,
    change_constant,
    damaged,
    find,
    statuses,
    two_dense_layers,
)
from tosa_lower import convert, serializer
from tosa_lower.tosa_ir import Op, RoundingMode
from tosa_lower.verifier import verify

SHARED = Path(__file__).parents[4] / "shared" / "models"
CONVOLUTIONS = (Op.CONV2D, Op.DEPTHWISE_CONV2D)
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the published models are absent")


def damage(model, layer, kind):
    graph = convert(model, match="litert").graph
    own = [op for op in graph.main.operators if op.location.startswith(f"operator {layer} ")]
    rescale = next(op for op in own if op.op is Op.RESCALE)
    if kind == "weight":
        change_constant(graph, next(op for op in own if op.op in CONVOLUTIONS), 1, lambda w: w // 2)
    elif kind == "multiplier":
        change_constant(graph, rescale, 1, lambda m: m - m // 500)
    elif kind == "output_zp":
        change_constant(graph, rescale, 4, lambda zero_point: zero_point + 1)
    else:
        rescale.attributes["rounding_mode"] = RoundingMode.SINGLE_ROUND
    return serializer.to_bytes(graph)


def assert_named(model, layer, kind):
    report = verify(model, damage(model, layer, kind), match="litert")
    found = report.first_divergence
    assert (found.operator, found.known) == (layer, None)
    assert statuses(report).count("differs") == 1
    assert "--match litert gives the right result" in found.findings[0]
    assert [kind in finding for finding in found.findings[1:]] == [True]


@pytest.mark.parametrize("kind", ["weight", "multiplier", "output_zp", "rounding_mode"])
@pytest.mark.parametrize("layer", WEIGHTED[:3])
def test_damage_is_traced_to_its_operator_and_its_operand(layer, kind):
    assert_named(DIGITS, layer, kind)


@needs_shared
@pytest.mark.parametrize("kind", ["weight", "multiplier", "output_zp", "rounding_mode"])
def test_damage_to_each_convolution_of_resnet8(kind):
    for layer in (0, 1, 2, 4, 5, 6, 8, 9, 10):
        assert_named(SHARED / "resnet8_int8.tflite", layer, kind)


@needs_shared
def test_anomaly_by_default_against_litert():
    model = SHARED / "anomaly_int8.tflite"
    known = verify(model, convert(model), match="litert").first_divergence.known
    assert (known.kind, known.flag) == ("fully-connected-rounding", "--match litert")


@pytest.mark.parametrize("op", CONVOLUTIONS)
def test_the_worked_element_adds_up(op):
    layer = CONVOLUTIONS.index(op)
    graph = damaged(DIGITS, layer, Op.RESCALE, 4, lambda zero_point: zero_point + 1)
    element = verify(DIGITS, graph, samples=1).first_divergence.element
    convolution, rescale = element.steps
    terms, total = convolution.removeprefix(f"{op.name}: ").replace("bias ", "").split(" = ")
    assert element.index[1:3] == [0, 0]  # a corner, so that all four products are shown
    assert eval(terms) == int(total)
    assert [len(codes) for codes in element.inputs.values()] == [4]
    exact = int(total) * element.multiplier / 2**element.shift - 127
    assert f"= {exact:.5f}, DOUBLE_ROUND -> {element.actual}" in rescale
    assert element.actual == element.expected + 1


def test_the_worked_element_of_a_pooling_has_its_window():
    graph = convert(DIGITS).graph
    find(graph, 4, Op.MAX_POOL2D).inputs[0] = find(graph, 0, Op.RESCALE).outputs[0]
    element = verify(DIGITS, serializer.to_bytes(graph), samples=1).first_divergence.element
    assert (len(element.inputs["stem"]), max(element.inputs["stem"])) == (4, element.actual)


def test_the_worked_element_of_a_broadcast_sum_has_both_operands():
    model = adder("uint8", ((2, 3), (3,)))
    a, b = np.uint8([[128, 128, 128], [128, 200, 128]]), np.uint8([128, 150, 128])
    graph = damaged(model, 0, Op.RESCALE, 1, lambda multiplier: multiplier // 2)
    element = verify(model, graph, data=[[a, b]]).first_divergence.element
    assert (element.index, element.expected, element.actual) == ([1, 1], 175, 151)
    assert element.inputs == {"a": [200], "b": [150]}


@pytest.mark.parametrize(("made", "oracle"), [("micro", "litert"), ("litert", "micro")])
def test_fully_connected_rounding_is_named_with_the_flag_that_removes_it(made, oracle):
    model = two_dense_layers()
    found = verify(model, convert(model, match=made), match=oracle).first_divergence
    assert (found.operator, found.difference.largest) == (0, 1)
    assert (found.known.kind, found.known.flag) == ("fully-connected-rounding", f"--match {oracle}")
    assert verify(model, convert(model, match=oracle), match=oracle).ok


def test_damage_to_a_fully_connected_layer_is_not_excused_as_rounding():
    model = two_dense_layers()
    graph = damaged(model, 0, Op.CONV2D, 2, lambda bias: bias + 1)
    assert verify(model, graph, match="litert").first_divergence.known is None


def test_a_quantize_tie_is_named_and_sampling_avoids_it():
    m = Model()
    x = m.input("float32", (1, 1 << 17))
    model = m.output(m.op("QUANTIZE", [x], m.tensor("int8", x.shape, 0.3))).to_bytes()
    ties = [[np.resize(np.float32(0.3) * np.float32([0.5, 2.5, 4.5]), x.shape)]]
    known = verify(model, data=ties).first_divergence.known
    assert (known.kind, known.flag) == ("quantize-tie", "--match litert")
    assert verify(model, data=ties, match="litert").ok
    report = verify(model)
    assert report.ok
    assert min(report.layers[0].saturation) > 0


@pytest.mark.parametrize("oracle", ["litert-optimized", "xnnpack"])
def test_fast_kernels_are_named_as_the_cause(oracle):
    report = verify(two_dense_layers(), oracle=oracle)
    assert report.first_divergence.known.kind == "optimized-kernels"
    assert report.first_divergence.known.flag == "--oracle litert"


def test_a_kernel_that_micro_gets_wrong_is_named():
    m = Model()
    x = m.input("int32", (1, 8))
    model = m.output(m.op("ADD", [x, x], m.like(x), fused_activation_function="RELU")).to_bytes()
    known = verify(model, oracle="micro").first_divergence.known
    assert (known.kind, known.flag) == ("oracles-disagree", "--oracle litert")


def test_a_fault_of_the_reference_kernel_is_not_put_down_to_rounding():
    m = Model()
    x = m.input("float32", (1, 1, 1, 8))
    y = m.op("LOCAL_RESPONSE_NORMALIZATION", [x], m.like(x), radius=2, bias=1, alpha=1, beta=1)
    known = verify(m.output(y).to_bytes(), oracle="litert").first_divergence.known
    assert (known.kind, known.flag) == ("oracles-disagree", "--oracle litert-optimized")


def test_the_oracles_overflow_in_division_is_named():
    m = Model()
    x = m.input("int8", (1, 4), scale=0.03445, zero_point=46)
    divisor = m.constant(np.int8([-2]), scale=0.02255, zero_point=127)
    y = m.op(
        "DIV",
        [x, divisor],
        m.tensor("int8", x.shape, 0.07252, -128),
        fused_activation_function="NONE",
    )
    report = verify(m.output(y).to_bytes(), match="litert", data=[[np.int8([[45, 0, 1, 2]])]])
    assert report.first_divergence.known.kind == "oracle-overflow"


def test_an_overflow_in_the_oracle_that_reaches_no_output_is_excused():
    m = Model()
    x = m.input("uint8", (1, 8), scale=1e-4)
    tiny = m.op("MUL", [x, x], m.tensor("uint8", x.shape, 1e-35), fused_activation_function="NONE")
    model = m.output(m.op("QUANTIZE", [tiny], m.tensor("uint8", x.shape, 1e-30))).to_bytes()
    plain = {"optimize": False}  # else the two layers are one table
    report = verify(model, convert(model, **plain).to_bytes())
    assert (report.verdict, statuses(report)) == ("close", ["excused", "exact"])
    assert "wrong in operator 0 MUL" in report.warnings[0]
    assert "its quantized MUL overflows" in str(report)
    graph = damaged(model, 0, Op.RESCALE, 2, lambda shift: shift + 20, **plain)
    assert verify(model, graph).first_divergence.known is None


def test_a_wrong_folded_output_is_found_and_reproduced(tmp_path):
    m = Model()
    x = m.input("float32", (2, 3, 4))
    model = m.output(m.op("SHAPE", [x], m.tensor("int32", (3,)), out_type="int32")).to_bytes()
    graph = convert(model).graph
    change_constant(graph, graph.main.operators[-1], 0, np.flip)
    found = verify(model, serializer.to_bytes(graph), reproducer=tmp_path).first_divergence
    assert (found.operator, found.element.expected, found.element.actual) == (0, 2, 4)
    assert not verify(tmp_path / "layer.tflite", tmp_path / "layer.tosa").ok


def test_a_result_that_tosa_leaves_undefined_is_blamed_on_its_layer():
    report = verify(DIGITS, damaged(DIGITS, 2, Op.RESCALE, 2, lambda shift: shift * 0 + 2))
    assert statuses(report).count("differs") == 1
    assert report.first_divergence.operator == 2
    assert "does not define the result: RESCALE" in report.first_divergence.findings[0]
