"""Proofs of whole networks. The oracle is TFLite Micro, or LiteRT's reference kernels."""

from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from testkit.cases import CASES
from testkit.mutants import ESCAPED, FAILED, built_subjects, fate, mutants
from testkit.networks import Layers, image_network
from testkit.tflite_builder import Model
from testkit.verifying import DIGITS, change_constant, damaged, find, graph_with
from tosa_lower import convert, serializer
from tosa_lower.tosa_ir import DType, Op, RoundingMode
from tosa_lower.verifier import verify
from tosa_lower.verifier.proof import witness
from tosa_lower.verifier.proof.algebra import ValueRange
from tosa_lower.verifier.report.text import headline
from tosa_lower.verifier.sources import sums

SHARED = Path(__file__).parents[4] / "shared" / "models"


def proving(model, graph=None, **options):
    """With inputs of one value, so that it is the proof that finds any fault."""
    graph = graph or convert(model, **options).to_bytes()
    main = serializer.from_bytes(graph).main
    data = [[np.zeros(value.shape, value.dtype.numpy) for value in main.inputs]]
    assert verify(model, graph, data=data).ok
    return verify(model, graph, data=data, exhaustive=True)


def sampled(report):
    return [layer.type for layer in report.layers if layer.evidence != "proved"]


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("int8", {}),
        ("int8", {"match": "litert", "optimize": False}),
        ("int8", {"target": "pro-int"}),
        ("uint8", {"match": "litert"}),
    ],
    ids=str,
)
def test_a_network_is_proved_whole(dtype, options):
    report = proving(image_network(dtype), **options)
    assert (report.verdict, report.proved, sampled(report)) == ("exact", True, [])
    assert "the network is proved" in headline(report)
    assert "14 layers proved, 0 sampled, 0 not compared" in headline(report)


def test_the_layers_that_are_only_sampled_are_listed():
    report = proving(DIGITS)
    assert (report.proved, sampled(report)) == (False, ["SOFTMAX"])
    assert "operator 7 SOFTMAX: not proved" in str(report)


@pytest.mark.parametrize(
    ("operator", "dtype"),
    [
        ("TRANSPOSE_CONV", "int8"),
        ("FULLY_CONNECTED", "int8/int4"),
        ("DEPTHWISE_CONV_2D", "uint8"),
        ("AVERAGE_POOL_2D", "int16"),
        ("SUM", "int8"),
        ("REDUCE_MIN", "int8"),
        ("MIRROR_PAD", "float32"),
        ("SPLIT", "int32"),
        ("SPACE_TO_BATCH_ND", "bool"),
    ],
)
def test_other_sums_and_copies_are_proved(operator, dtype):
    model = CASES[operator].draw(dtype, seed=3).to_bytes()
    assert verify(model, convert(model), samples=1, exhaustive=True).proved


def one_convolution(dtype="int8", depth=16):
    n = Layers(dtype)
    return n.m.output(n.convolution(n.input((1, 4, 4, depth)), 8, 3)).to_bytes()


def in_channel(change, channel=5):
    def changed(values):
        values[channel] = change(values[channel])
        return values

    return changed


@pytest.mark.parametrize(("dtype", "amount"), [("int8", 1 << 14), ("int16", 1)])
def test_a_multiplier_that_sampling_passes_fails_with_its_sum_and_channel(dtype, amount, tmp_path):
    model = one_convolution(dtype)
    graph = damaged(model, 0, Op.RESCALE, 1, in_channel(lambda multiplier: multiplier + amount))
    assert dtype == "int16" or verify(model, graph).ok
    data = [[np.zeros((1, 4, 4, 16), dtype)]]
    report = verify(model, graph, data=data, exhaustive=True, reproducer=tmp_path)
    element = report.first_divergence.element
    assert element.channel == element.index[3] == 5
    assert element.steps[0].endswith(f"= {element.sum}")
    finding = f"the sum {element.sum:,} gives {element.actual}, where the oracle gives"
    assert f"in channel 5, {finding} {element.expected}" in str(report)
    inputs = [np.load(tmp_path / "input0.npy")]
    assert not verify(tmp_path / "layer.tflite", tmp_path / "layer.tosa", data=[inputs]).ok


def test_a_bias_or_one_weight_that_is_off_by_one_fails():
    model = one_convolution()
    assert not proving(model, damaged(model, 0, Op.CONV2D, 2, in_channel(lambda b: b + 1))).ok

    def nudged(weights):
        weights[3, 1, 1, 7] ^= 1
        return weights

    graph = damaged(model, 0, Op.CONV2D, 1, nudged)
    found = verify(model, graph, samples=1, exhaustive=True).first_divergence
    assert found.element.index[3] == 3


def changed(model, layer, op, **attributes):
    graph = convert(model, optimize=False).graph
    find(graph, layer, op).attributes.update(attributes)
    return serializer.to_bytes(graph)


def without_zero_point(build):
    m = Model()
    return m.output(build(m, m.input("int8", (1, 4, 4, 2), scale=0.1))).to_bytes()


def test_another_window_or_order_fails():
    def pool(operator):
        options = {"stride_h": 1, "stride_w": 1, "filter_height": 2, "filter_width": 2}
        return without_zero_point(lambda m, x: m.op(operator, [x], m.like(x), **options))

    for operator, op in (("AVERAGE_POOL_2D", Op.AVG_POOL2D), ("MAX_POOL_2D", Op.MAX_POOL2D)):
        assert proving(pool(operator)).proved
        assert not proving(pool(operator), changed(pool(operator), 0, op, pad=(1, 0, 0, 1))).ok
    model = without_zero_point(
        lambda m, x: m.op("TRANSPOSE", [x, m.constant([0, 2, 1, 3])], m.like(x))
    )
    assert not proving(model, changed(model, 0, Op.TRANSPOSE, perms=(0, 1, 2, 3))).ok


def test_a_wire_to_an_equal_looking_tensor_is_not_proved():
    def network(m, x):
        positive = m.op("RELU", [x], m.like(x))
        return m.op("MEAN", [positive, m.constant([3])], m.like(x, (1, 4, 4)), keep_dims=False)

    model = without_zero_point(network)
    graph = convert(model, optimize=False).graph
    reader = next(
        op for op in graph.main.operators if op.inputs[:1] == find(graph, 0, Op.CLAMP).outputs
    )
    reader.inputs[0] = graph.main.inputs[0]
    assert not proving(model, serializer.to_bytes(graph)).ok


def test_a_constant_that_varies_only_in_the_graph_is_tried_in_every_position():
    m = Model()
    x = m.input("int8", (1, 300), scale=0.1)
    model = m.output(m.op("QUANTIZE", [x], m.tensor("int8", x.shape, 0.3))).to_bytes()
    graph = convert(model, optimize=False).graph
    rescale = find(graph, 0, Op.RESCALE)
    for place in (1, 2):
        change_constant(graph, rescale, place, lambda values: np.repeat(values, 300))
        rescale.inputs[place].shape = (300,)
    rescale.attributes["per_channel"] = True
    rescale.inputs[1].data[256] += 1 << 26
    assert proving(model, serializer.to_bytes(graph)).first_divergence.element.index == [0, 256]


def test_what_may_overflow_or_round_freely_is_not_proved():
    m = Model()
    x = m.input("int8", (1, 4), scale=1.0)
    inputs = [
        x,
        m.constant(np.ones((1, 4), np.int8), scale=1.0),
        m.constant([2**31 - 9], scale=1.0),
    ]
    model = m.output(m.op("FULLY_CONNECTED", inputs, m.tensor("int8", (1, 1), 2.0**25))).to_bytes()
    report = proving(model)
    assert not report.proved
    assert "may overflow int32" in report.layers[0].remark
    model = one_convolution()
    report = proving(model, changed(model, 0, Op.RESCALE, rounding_mode=RoundingMode.INEXACT_ROUND))
    assert not report.proved


def test_a_copy_from_the_wrong_place_fails_whatever_its_type():
    m = Model()
    x = m.input("int32", (8,))
    model = m.output(m.op("SLICE", [x, m.constant([2]), m.constant([3])], m.like(x, (3,))))
    graph = convert(model.to_bytes()).graph
    find(graph, 0, Op.SLICE).inputs[1].data = np.array([1])
    assert not proving(model.to_bytes(), serializer.to_bytes(graph)).ok


def relu_of_first(count):
    """The first `count` of four codes, through a RELU."""
    m = Model()
    x = m.input("int8", (4,), scale=0.1)
    first = m.op("SLICE", [x, m.constant([0]), m.constant([count])], m.like(x, (count,)))
    return m.output(m.op("RELU", [first], m.like(first))).to_bytes()


@pytest.mark.parametrize(("count", "is_proved"), [(4, True), (3, False)])
def test_a_layer_that_drops_results_is_not_proved(count, is_proved):
    """No input is tried at a dropped element, where an operator could be undefined."""

    def build(b, x):
        positive = b.maximum(b.cast(x, DType.INT32), b.const([0], DType.INT32))
        return b.cast(b.slice(positive, [0], [count]), DType.INT8)

    report = proving(relu_of_first(count), graph_with("int8", (4,), build))
    assert report.proved is is_proved
    assert is_proved or "drops some results of its MAXIMUM" in str(report)


def test_a_function_that_backends_may_approximate_is_not_proved():
    def build(b, x):
        floats = b.maximum(b.cast(x, DType.FP32), b.const([0], DType.FP32))
        return b.cast(b.reciprocal(b.reciprocal(floats)), DType.INT8)

    report = proving(relu_of_first(4), graph_with("int8", (4,), build))
    assert (report.ok, report.proved) == (True, False)
    assert "a backend may approximate RECIPROCAL" in str(report)


def test_the_real_kernel_must_add_the_terms_that_were_proved(monkeypatch):
    """The two sides share the code for windows, so a fault in it must not prove a wrong graph."""
    options = {"stride_h": 1, "stride_w": 1, "filter_height": 2, "filter_width": 2}
    model = without_zero_point(lambda m, x: m.op("MAX_POOL_2D", [x], m.like(x), **options))
    sliding = sums.sliding
    monkeypatch.setattr(sums, "sliding", lambda *sizes: sliding(*sizes[:-1], 0))
    assert not proving(model, changed(model, 0, Op.MAX_POOL2D, pad=(1, 0, 0, 1))).ok


def test_an_overflow_in_the_oracles_mean_is_named_and_fails_nothing():
    m = Model()
    x = m.input("int16", (4, 64), scale=1.0)
    mean = m.op("MEAN", [x, m.constant([1])], m.tensor("int16", (4,), 2.0**-23), keep_dims=False)
    model = m.output(mean).to_bytes()
    assert "the oracle overflows" in proving(model).layers[0].remark
    assert verify(model).first_divergence.known.kind == "oracle-overflow"


def test_a_rare_fault_of_a_softmax_is_found_by_many_rows():
    graph = convert(DIGITS).graph
    shifts = [op for op in graph.main.operators if op.attributes.get("round")]
    shifts[0].attributes["round"] = False
    assert proving(DIGITS, serializer.to_bytes(graph)).first_divergence.type == "SOFTMAX"


def test_the_witness_reaches_just_the_sums_that_can_be_reached():
    terms, span = {0: 6, 1: -10, 2: 15}, ValueRange(-3, 4)
    values = np.arange(span.low, span.high + 1)
    reachable = set((6 * values[:, None, None] - 10 * values[:, None] + 15 * values).ravel())
    for total in range(-120, 121):
        found = witness.solve(terms, total, span)
        assert (found is not None) == (total in reachable)
        assert not found or sum(terms[u] * x for u, x in found.items()) == total


def test_a_few_mutants():
    """`tools/mutate_graphs.py` makes 500."""
    fates = [fate(mutant, runs=20) for mutant in islice(mutants(built_subjects()[1:4]), 9)]
    assert ESCAPED not in fates
    assert sum(outcome in FAILED for outcome in fates) >= 6


@pytest.mark.skipif(not SHARED.exists(), reason="the published models are absent")
def test_published_models():
    assert proving(SHARED / "anomaly_int8.tflite").proved
    assert sampled(proving(SHARED / "kws_int8.tflite")) == ["SOFTMAX"]
    model = SHARED / "resnet8_int8.tflite"
    graph = damaged(model, 9, Op.RESCALE, 1, lambda m: m + 512 * (np.arange(len(m)) % 8 == 0))
    assert verify(model, graph).ok
    report = verify(model, graph, samples=1, exhaustive=True)
    assert (report.first_divergence.operator, sampled(report)) == (9, ["CONV_2D", "SOFTMAX"])
