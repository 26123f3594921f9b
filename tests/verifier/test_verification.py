"""Verdicts: what is compared, on which oracle, and under which options."""

import json

import numpy as np
import pytest

from testkit.cases import CASES
from testkit.tflite_builder import Model
from testkit.verifying import (
    DIGITS,
    adder,
    damaged,
    dense,
    find,
    running_sum,
    statuses,
    two_dense_layers,
)
from tosa_lower import Limits, convert, serializer
from tosa_lower.errors import InputError, LimitError, MissingExtraError, TosaLowerError
from tosa_lower.tosa_ir import Builder, DType, Op
from tosa_lower.verifier import verify
from tosa_lower.verifier.compare import arm_check
from tosa_lower.verifier.sources.tflite import source


@pytest.mark.parametrize("match", ["micro", "litert"])
def test_every_layer_of_a_right_conversion_is_exact(match):
    report = verify(DIGITS, match=match)
    assert (report.verdict, report.oracle, report.match) == ("exact", match, match)
    assert statuses(report) == ["exact"] * 8
    assert report.layers[0].in_network.elements == 8 * 8 * 8 * 16
    assert report.warnings == []


def test_a_wrong_layer_is_found_although_the_output_is_right():
    m = Model()
    hidden = dense(m, m.input("int8", (1, 8), scale=0.5), 4)
    axis = m.constant([1])
    model = m.output(
        m.op("ARG_MAX", [hidden, axis], m.tensor("int32", (1,)), output_type="int32")
    ).to_bytes()
    graph = damaged(model, 0, Op.CONV2D, 2, lambda bias: bias + 4)
    report = verify(model, graph, data=[[np.int8([[8, 16, 0, 0, 4, 0, 0, 32]])]])
    assert not report.outputs[0].difference.differing
    assert statuses(report) == ["differs", "exact"]
    assert not report.ok


def test_two_wrong_layers_are_told_from_those_that_inherit():
    graph = serializer.from_bytes(damaged(DIGITS, 0, Op.CONV2D, 1, np.negative))
    find(graph, 4, Op.MAX_POOL2D).inputs[0] = find(graph, 2, Op.RESCALE).outputs[0]
    report = verify(DIGITS, serializer.to_bytes(graph), samples=2)
    assert statuses(report) == ["differs", *["inherits"] * 3, "differs", *["inherits"] * 3]


def test_a_layer_whose_name_went_with_a_merged_reshape_is_still_compared():
    model = two_dense_layers()
    report = verify(model, damaged(model, 0, Op.CONV2D, 1, np.negative))
    assert statuses(report) == ["differs", "inherits"]


def test_a_folded_layer_is_not_compared_and_tabled_ones_are_judged_as_one():
    m = Model()
    x = m.input("int8", (1, 8), scale=0.1, zero_point=-128)
    offset = m.op("DEQUANTIZE", [m.constant(np.float16([2]))], m.tensor("float32", (1,)))
    real = m.op("DEQUANTIZE", [x], m.tensor("float32", x.shape))
    root = m.op("SQRT", [m.op("ADD", [real, offset], m.like(real))], m.like(real))
    model = m.output(m.op("QUANTIZE", [root], m.tensor("int8", x.shape, 0.05))).to_bytes()
    report = verify(model, match="litert")
    assert statuses(report) == ["not compared", *["exact"] * 4]
    assert "folded" in report.layers[0].remark
    report = verify(model, match="litert", exhaustive=True)
    assert [layer.evidence for layer in report.layers] == ["proved"] * 5


def test_litert_stands_in_for_micro_and_the_conversion_follows_it():
    report = verify(adder("uint8"))
    assert (report.oracle, report.match, report.verdict) == ("litert", "litert", "exact")
    assert report.notes[0].startswith("TFLite Micro cannot run this model")


def without(monkeypatch, *missing):
    real = source.Oracle

    def oracle(name, *arguments):
        if name in missing:
            raise MissingExtraError(f'pip install ".[{name}]"')
        return real(name, *arguments)

    monkeypatch.setattr(source, "Oracle", oracle)


def test_without_micro_a_default_file_gets_its_known_difference_named(monkeypatch):
    without(monkeypatch, "micro")
    model = two_dense_layers()
    assert verify(model).verdict == "exact"
    report = verify(model, convert(model))
    assert report.notes[0].startswith("TFLite Micro is not installed, so the oracle is LiteRT")
    assert report.first_divergence.known.flag == "--match litert"


def test_an_oracle_that_was_asked_for_is_never_replaced(monkeypatch):
    with pytest.raises(TosaLowerError, match="TFLite Micro"):
        verify(adder("uint8"), oracle="micro")
    without(monkeypatch, "micro", "litert")
    with pytest.raises(MissingExtraError, match=r"pip install \"\.\[litert\]"):
        verify(adder())


def test_a_bias_with_a_channel_axis_of_three_runs_on_litert():
    m = Model()
    x = m.input("int8", (1, 2, 2, 2), scale=0.5)
    weights = m.constant(np.ones((1, 1, 1, 2), np.int8), scale=[0.1, 0.2], axis=3)
    bias = m.constant(np.int32([1, 2]), scale=[0.05, 0.1], axis=3)
    y = m.op(
        "DEPTHWISE_CONV_2D",
        [x, weights, bias],
        m.like(x),
        stride_w=1,
        stride_h=1,
        depth_multiplier=1,
    )
    assert verify(m.output(y).to_bytes(), oracle="litert").verdict == "exact"


def scaled_floats():
    m = Model()
    x = m.input("float32", (1, 64))
    return m.output(m.op("MUL", [x, m.constant([3.0])], m.like(x))).to_bytes()


@pytest.mark.parametrize(
    ("factor", "options", "verdict"),
    [(1 + 5e-5, {}, "close"), (1 + 2e-4, {}, "differs"), (1 + 2e-4, {"tolerance": 1e-3}, "close")],
)
def test_floats_are_held_to_the_tolerance(factor, options, verdict):
    graph = damaged(scaled_floats(), 0, Op.MUL, 1, lambda gain: gain * factor)
    assert verify(scaled_floats(), graph, **options).verdict == verdict


def test_a_nan_is_a_difference_and_stays_valid_json():
    report = verify(scaled_floats(), damaged(scaled_floats(), 0, Op.MUL, 1, lambda g: g * np.nan))
    found = json.loads(json.dumps(report.to_json(), allow_nan=False))["first_divergence"]
    assert (found["element"]["actual"], found["difference"]["largest"]) == ("nan", "inf")


def test_float_rounding_that_changes_an_integer_output_is_no_pass():
    m = Model()
    x = m.input("float32", (1, 4))
    tripled = m.op("MUL", [x, m.constant([3.0])], m.like(x))
    model = m.output(
        m.op("GREATER", [tripled, m.constant([3.0])], m.tensor("bool", x.shape))
    ).to_bytes()
    graph = damaged(model, 0, Op.MUL, 1, lambda gain: gain * 1.00001)
    found = verify(model, graph, data=[[np.ones((1, 4), np.float32)]]).first_divergence
    assert (found.operator, found.known.kind) == (1, "float-drift")


def test_dynamic_range_layers_are_held_to_their_float_weights():
    m = Model()
    x = m.input("float32", (1, 64))
    weights = m.constant(np.random.default_rng(0).integers(-127, 128, (8, 64), np.int8), scale=0.01)
    y = m.op(
        "FULLY_CONNECTED", [x, weights, None], m.like(x, (1, 8)), fused_activation_function="NONE"
    )
    model = m.output(y).to_bytes()
    report = verify(model)
    assert report.ok
    assert 1e-3 < float(report.notes[1].split("up to ")[1].split()[0]) < 2e-2
    assert not verify(model, damaged(model, 0, Op.CONV2D, 1, lambda w: w * 1.001)).ok


@pytest.mark.parametrize("state", ["variables", "io"])
def test_state_is_carried_through_a_stream_and_reset_between_streams(state):
    graph = convert(running_sum(), state=state)
    report = verify(running_sum(), graph, samples=2, steps=50)
    assert report.verdict == "exact"
    assert report.outputs[0].difference.elements == 2 * 50 * 4


def test_a_wrong_update_of_state_shows_from_the_second_step():
    graph = convert(running_sum()).graph
    write = next(op for op in graph.main.operators if op.outputs[0].variable)
    write.inputs[0] = graph.main.inputs[0]
    data = serializer.to_bytes(graph)
    assert verify(running_sum(), data, steps=1).ok
    found = verify(running_sum(), data).first_divergence
    assert (found.type, found.step) == ("READ_VARIABLE", 1)


@pytest.mark.parametrize("match", ["micro", "litert"])
def test_the_oracle_follows_a_new_shape(match):
    report = verify(adder(), match=match, shapes={"a": (3, 16)}, samples=1)
    assert (report.oracle, report.verdict) == (match, "exact")
    assert report.outputs[0].difference.elements == 48


def test_the_oracle_follows_a_cut_past_an_operator_that_it_lacks():
    m = Model()
    x = m.input("int8", (1, 8), scale=0.5)
    middle = dense(m, m.custom("Head", [x], m.like(x, name="start")), 4, "end")
    model = m.output(m.custom("Tail", [middle], m.like(middle))).to_bytes()
    report = verify(model, inputs=["start"], outputs=["end"])
    assert [(layer.operator, layer.status) for layer in report.layers] == [(1, "exact")]
    with pytest.raises(TosaLowerError, match="add: --outputs=end"):
        verify(model, inputs=["start"])


def test_a_flex_operator_is_named_as_the_reason_that_no_oracle_runs():
    m = Model()
    hidden = dense(m, m.input("int8", (1, 8), scale=0.5), 4, "hidden")
    model = m.output(m.custom("FlexErf", [hidden], m.like(hidden))).to_bytes()
    with pytest.raises(TosaLowerError, match=r"no oracle runs FlexErf(.|\n)*--outputs=hidden"):
        verify(model)
    assert verify(model, outputs=["hidden"]).verdict == "exact"


def test_the_oracle_follows_a_signature():
    m = Model()
    x = m.input("float32", (2,))
    m.output(m.custom("Unknown", [x], m.like(x))).signature("first")
    second = m.subgraph()
    x = second.input("float32", (3,))
    second.output(second.op("NEG", [x], second.like(x))).signature("second")
    assert [layer.type for layer in verify(m.to_bytes(), signature="second").layers] == ["NEG"]


@pytest.mark.parametrize(
    "operator",
    ["IF", "WHILE", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE", "STABLEHLO_SCATTER", "SVDF", "CHAIN"],
)
def test_subgraphs_and_variable_tensors_reach_the_oracle(operator):
    case = CASES[operator]
    draw = case.draw(case.types[0], seed=0)
    report = verify(draw.to_bytes(), match="litert", data=draw.samples(case.steps))
    assert (report.ok, report.oracle) == (True, "litert")
    assert report.outputs[0].difference.elements


def test_a_graph_with_no_locations_or_names_is_compared_at_its_outputs():
    graph = serializer.from_bytes(damaged(DIGITS, 2, Op.CONV2D, 1, np.negative))
    for op in graph.main.operators:
        op.location, op.outputs[0].name = "", ""
    report = verify(DIGITS, serializer.to_bytes(graph), samples=2)
    assert statuses(report) == [*["not compared"] * 7, "differs"]
    assert report.first_divergence.covers == list(range(8))
    assert "does not say which source operators" in report.warnings[0]


def test_a_graph_that_lost_only_its_locations_is_compared_by_name():
    graph = serializer.from_bytes(damaged(DIGITS, 2, Op.CONV2D, 1, np.negative))
    for op in graph.main.operators:
        op.location = ""
    assert verify(DIGITS, serializer.to_bytes(graph), samples=2).first_divergence.operator == 2


def test_a_graph_of_another_model_is_a_clear_mismatch():
    with pytest.raises(TosaLowerError, match="belongs to another model") as caught:
        verify(DIGITS, convert(adder()))
    assert caught.value.exit_status == 1
    cut = convert(DIGITS, outputs=["pool"]).graph
    cut.description = None
    with pytest.raises(TosaLowerError, match="converted with --outputs"):
        verify(DIGITS, serializer.to_bytes(cut))
    m = Model()
    twin = m.output(dense(m, m.input("int8", (1, 8), scale=0.5), 16)).to_bytes()
    report = verify(two_dense_layers(), convert(twin))
    assert not report.ok
    assert "converted from another model" in report.warnings[0]


def test_an_output_that_is_only_the_input_is_still_checked():
    m = Model()
    model = m.output(m.input("int8", (4,), scale=1.0)).to_bytes()
    assert verify(model).outputs[0].difference.elements == 32
    b = Builder()
    wrong = b.graph(b.bitwise_not(b.input("x", DType.INT8, (4,))))
    assert verify(model, serializer.to_bytes(wrong)).first_divergence.operator is None


def test_a_layer_that_never_varies_gets_a_warning_and_saturation_is_measured():
    report = verify(adder(), data=[[np.full((1, 16), n, np.int8)] * 2 for n in (-20, -128)])
    assert [layer.varied for layer in report.layers] == [True, False]
    assert "operator 1 RELU never varied" in report.warnings[0]
    assert report.layers[0].saturation == (0.5, 0)


def test_the_seed_decides_the_sampled_inputs():
    graph = damaged(DIGITS, 0, Op.CONV2D, 1, np.negative)
    first, again, other = (verify(DIGITS, graph, samples=1, seed=n).layers for n in (1, 1, 2))
    assert first == again != other


def test_arms_model_is_compared_at_every_layer(monkeypatch):
    assert verify(DIGITS, samples=2, arm=True).arm.inputs == 2
    real = arm_check.run_on_arm

    def wrong_inside(data, inputs):
        outputs = real(data, inputs)
        return [x ^ 1 if position == 2 else x for position, x in enumerate(outputs)]

    monkeypatch.setattr(arm_check, "run_on_arm", wrong_inside)
    report = verify(DIGITS, samples=1, arm=True)
    assert (report.first_divergence, report.verdict) == (None, "differs")
    assert report.arm.problem.startswith("operator 1 DEPTHWISE_CONV_2D")


@pytest.mark.parametrize(
    "options",
    [
        {"samples": 0},
        {"steps": -1},
        {"seed": -1},
        {"tolerance": float("nan")},
        {"oracle": "gpu"},
        {"match": "tf"},
        {"data": []},
        {"data": [[np.zeros((1, 8, 8, 1), np.float32)]]},
        {"shape": {}},
    ],
    ids=str,
)
def test_a_wrong_call_is_refused(options):
    with pytest.raises(InputError):
        verify(DIGITS, **options)


def test_the_tensors_held_count_against_the_memory_limit():
    with pytest.raises(LimitError, match="tensors to compare"):
        verify(DIGITS, limits=Limits(memory_bytes=22_000))


def test_no_tensor_is_given_the_name_of_one_that_was_rewritten_away():
    for number in range(8):
        m = Model()
        x = m.input("int8", (1, 32, 8), 0.1, name="x")
        scores = m.tensor("int8", x.shape, 1 / 256, -128, name=f"t{number}")
        m.op("SOFTMAX", [x], scores, beta=1.0)
        m.output(m.op("RESHAPE", [scores, m.constant([64, 4])], m.like(scores, (64, 4), name="y")))
        model = m.to_bytes()
        assert verify(model, convert(model).to_bytes(), samples=1).verdict == "exact"
