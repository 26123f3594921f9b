"""Graphs that must not pass, and sound ones that must not fail."""

import numpy as np
import pytest

from testkit import fixed_shapes, keras_loops
from testkit.tflite_builder import Model
from testkit.verifying import DIGITS, adder, change_constant, damaged, dense, find, statuses
from tosa_lower import Runner, convert, serializer
from tosa_lower.api.arrays import write_dump
from tosa_lower.errors import InputError, MissingExtraError, TosaLowerError, UnpredictableError
from tosa_lower.tosa_ir import Builder, DType, Op
from tosa_lower.verifier import verification, verify
from tosa_lower.verifier.compare import windows
from tosa_lower.verifier.report.text import headline, to_text


def floats(m, operator, inputs, name=None, **options):
    return m.op(operator, inputs, m.like(inputs[0], name=name), **options)


def masked_softmax(fill):
    m = Model()
    x = m.input("float32", (1, 8, 8))
    mask = m.constant(np.triu(np.full((1, 8, 8), fill, np.float32), 1))
    return m.output(floats(m, "SOFTMAX", [floats(m, "ADD", [x, mask])], beta=1.0)).to_bytes()


@pytest.mark.parametrize("fill", [-1e9, -np.inf])
def test_no_element_hides_behind_a_mask(fill):
    model = masked_softmax(fill)
    assert verify(model, convert(model)).ok
    graph = convert(model).graph
    find(graph, 0, Op.ADD).op = Op.MINIMUM
    find(graph, 0, Op.MINIMUM).attributes = find(graph, 1, Op.REDUCE_MAX).attributes.copy()
    del find(graph, 0, Op.MINIMUM).attributes["axis"]
    found = verify(model, serializer.to_bytes(graph)).first_divergence
    assert (found.operator, found.known) == (0, None)
    assert abs(found.element.expected) < 2


def test_no_sum_hides_behind_a_huge_bias():
    m, rng = Model(), np.random.default_rng(0)
    x = m.input("float32", (4, 256))
    weights = m.constant(rng.normal(size=(64, 256)).astype(np.float32))
    bias = m.constant(np.float32([0] + [-1e9] * 63))
    model = m.output(m.op("FULLY_CONNECTED", [x, weights, bias], m.like(x, (4, 64)))).to_bytes()
    assert verify(model).ok
    assert not verify(model, damaged(model, 0, Op.CONV2D, 1, lambda w: w * 1.01)).ok


def cancelling(first):
    """(first(x) - 3 x) * 1000, where `first` gives nearly 3 x."""
    m = Model()
    x = m.input("float32", (1, 64))
    three, gain = m.constant([3.0]), m.constant([1000.0])
    small = floats(m, "SUB", [first(m, x), floats(m, "MUL", [x, three])])
    return m.output(floats(m, "MUL", [small, gain], "y")).to_bytes()


def test_an_output_that_rounding_does_not_explain_fails():
    model = cancelling(lambda m, x: floats(m, "MUL", [x, m.constant([3.001])]))
    report = verify(model, damaged(model, 0, Op.MUL, 1, lambda gain: gain * (1 + 8e-5)))
    assert "differs" not in statuses(report)
    assert (report.verdict, report.first_divergence.name) == ("differs", "y")
    assert "furthest off alone is operator 0 MUL" in str(report)


def test_an_output_that_rounding_does_explain_passes():
    model = cancelling(lambda m, x: floats(m, "DIV", [x, m.constant([0.3333])]))
    graph = convert(model).graph
    change_constant(graph, find(graph, 0, Op.MUL), 1, lambda c: np.nextafter(c, np.float32(9)))
    report = verify(model, serializer.to_bytes(graph))
    assert report.verdict == "close"
    assert report.outputs[0].difference.relative > report.tolerance
    assert "rounding adds up" in report.warnings[0]


def sum_and_difference():
    m = Model()
    a, b = (m.input("int8", (1, 8), scale=0.1, name=name) for name in "ab")
    results = [m.op(op, [a, b], m.like(a, name=op.lower())) for op in ("ADD", "SUB")]
    return m.output(*results).to_bytes()


@pytest.mark.parametrize("role", ["input", "output"])
def test_swapped_names_fail(role):
    graph = convert(sum_and_difference()).graph
    first, second = getattr(graph.main, f"{role}s")
    first.name, second.name = second.name, first.name
    with pytest.raises(TosaLowerError, match=f"its {role}s are swapped") as caught:
        verify(sum_and_difference(), serializer.to_bytes(graph))
    assert caught.value.exit_status == 1


def test_an_output_that_is_left_as_signed_codes_fails():
    graph = convert(adder("uint8"), match="litert").graph
    graph.main.outputs[0] = graph.main.operators.pop().inputs[0]
    assert graph.main.outputs[0].name == "y:int8"
    assert verify(adder("uint8"), serializer.to_bytes(graph)).outputs[0].difference.largest == 128


def test_an_operator_that_no_output_depends_on_must_still_be_defined():
    graph = convert(adder()).graph
    b = Builder(graph.main)
    codes = b.cast(graph.main.inputs[0], DType.INT32)
    b.intdiv(codes, codes)
    data, ones = serializer.to_bytes(graph), np.ones((1, 16), np.int8)
    with pytest.raises(UnpredictableError, match="divided by zero") as caught:
        verify(adder(), data, data=[[ones * 0, ones]])
    assert caught.value.exit_status == 1
    report = verify(adder(), data, data=[[ones, ones]], exhaustive=True)
    assert (report.ok, report.proved) == (True, False)
    assert "no output depends on 2 of the graph's operators" in str(report)


def test_arms_model_gets_a_graph_with_an_open_batch_at_the_models_shape():
    m = Model()
    x = m.input("float32", (1, 4))
    model = m.output(floats(m, "ABS", [x])).to_bytes()
    graph = convert(model).graph
    graph.main.inputs[0].shape = graph.main.outputs[0].shape = (-1, 4)
    assert verify(model, serializer.to_bytes(graph), samples=1, arm=True).ok


def test_a_wrong_scale_in_the_description_fails():
    graph = convert(DIGITS).graph
    (image,) = graph.description.inputs
    graph.description = graph.description._replace(inputs=(image._replace(scale=0.5),))
    with pytest.raises(TosaLowerError, match=r'input "image" with the scale 0\.5'):
        verify(DIGITS, serializer.to_bytes(graph))


@pytest.mark.parametrize("fill", [np.nan, np.inf])
def test_inputs_with_no_number_are_no_evidence(fill):
    model = masked_softmax(-1e9)
    report = verify(model, data=[[np.full((1, 8, 8), fill, np.float32)]])
    assert (report.ok, report.to_json()["verdict"]) == (False, "inconclusive")
    assert "all NaN or infinite" in headline(report)


def rooted_sum():
    m = Model()
    x = m.input("float32", (1, 64))
    total = m.op("SUM", [floats(m, "SQRT", [x]), m.constant([1])], m.like(x, (1,)), keep_dims=False)
    return m.output(total).to_bytes()


def test_a_layer_that_gives_only_nan_is_not_compared_until_it_gives_numbers():
    x = np.float32([[-1] + [1] * 63])
    report = verify(rooted_sum(), data=[[x]])
    assert (report.verdict, report.layers[1].status) == ("inconclusive", "not compared")
    report = verify(rooted_sum())
    assert (report.ok, report.samples) == (True, 16)


def test_a_folder_with_two_dumps_is_refused(tmp_path):
    tensors = Runner(convert(DIGITS)).run_tensors([np.zeros((1, 8, 8, 1), np.int8)])
    write_dump(tmp_path, tensors)
    write_dump(tmp_path / "0", tensors)
    with pytest.raises(InputError, match="stale"):
        verify(DIGITS, against=tmp_path)


def float_io(reshaped=False):
    m = Model()
    x = m.input("float32", (2, 4) if reshaped else (1, 8), name="x")
    flat = m.op("RESHAPE", [x, m.constant([1, 8])], m.like(x, (1, 8))) if reshaped else x
    hidden = dense(m, m.op("QUANTIZE", [flat], m.tensor("int8", (1, 8), 0.3, 5)), 4)
    return m.output(m.op("DEQUANTIZE", [hidden], m.tensor("float32", (1, 4)))).to_bytes()


def test_the_verdict_says_that_ties_were_avoided_and_what_happens_there():
    report = verify(float_io(), convert(float_io()))
    assert (report.verdict, statuses(report)) == ("close", ["close", "exact", "exact"])
    assert "3 sampled, 0 not compared; sampling avoided Quantize ties, where" in headline(report)
    assert "of 256 elements differ, by up to 1" in headline(report)
    exact = verify(float_io(), convert(float_io(), match="litert"))
    assert (exact.verdict, exact.avoided) == ("exact", [])


def test_a_scale_that_is_wrong_only_near_ties_fails():
    graph = damaged(float_io(), 0, Op.MUL, 1, lambda inverse: inverse * (1 + 2e-5))
    found = verify(float_io(), graph).first_divergence
    assert (found.operator, found.sample, found.known) == (0, None, None)


@pytest.mark.parametrize("reshaped", [False, True])
def test_integer_inputs_and_outputs_are_read_from_the_graph(reshaped):
    model = float_io(reshaped)
    for report in (verify(model, convert(model, io="integer")), verify(model, io="integer")):
        assert (report.verdict, set(statuses(report))) == ("exact", {"exact"})
    layer = 2 if reshaped else 1
    graph = convert(model, io="integer").graph
    rescale = next(op for op in graph.main.operators if op.op is Op.RESCALE)
    change_constant(graph, rescale, 1, lambda multiplier: multiplier // 2)
    assert layer in verify(model, serializer.to_bytes(graph)).first_divergence.covers


def test_the_graph_says_how_it_was_converted():
    model = dense_around("RELU")
    assert verify(model, convert(model, match="litert")).oracle == "litert"
    assert verify(adder(), convert(adder(), shapes={"a": (3, 16)})).verdict == "exact"
    report = verify(DIGITS, convert(DIGITS, outputs=["pool"]))
    assert (report.verdict, report.outputs[0].name) == ("exact", "pool")
    assert "converted with --outputs" in report.notes[0]


def dense_around(operator):
    m = Model()
    hidden = dense(m, m.input("int8", (4, 8), scale=0.5), 8)
    return m.output(dense(m, m.op(operator, [hidden], m.like(hidden)), 8)).to_bytes()


def test_each_layer_is_judged_by_the_oracle_that_it_follows():
    """TFLite Micro lacks GELU, and LiteRT rounds FULLY_CONNECTED differently."""
    model = dense_around("GELU")
    report = verify(model, convert(model))
    assert (report.verdict, report.oracle) == ("exact", "micro")
    assert [layer.oracle for layer in report.layers] == ["micro", "litert", "micro"]
    assert "TFLite Micro cannot judge operator 1 GELU" in report.notes[0]
    assert not verify(model, convert(model), oracle="litert").ok
    assert (
        verify(model, damaged(model, 2, Op.CONV2D, 2, lambda b: b + 1)).layers[2].status
        == "differs"
    )


def test_oracles_can_share_a_model_with_state():
    m = Model()
    start = m.subgraph()
    first = start.constant(np.ones((1, 4), np.float32))
    start.op("ASSIGN_VARIABLE", [start.handle("s"), first], [])
    m.op("CALL_ONCE", [], [], init_subgraph_index=start)
    x, handle = m.input("float32", (1, 4)), m.handle("s")
    old = m.op("READ_VARIABLE", [handle], m.like(x))
    new = floats(m, "ADD", [floats(m, "GELU", [old]), x])
    m.op("ASSIGN_VARIABLE", [handle, new], [])
    model = m.output(floats(m, "NEG", [new])).to_bytes()
    report = verify(model, convert(model), samples=2, steps=5)
    assert (report.ok, report.layers[3].oracle, report.layers[4].oracle) == (
        True,
        "litert",
        "micro",
    )
    graph = convert(model).graph
    write = next(op for op in graph.main.operators if op.outputs[0].variable)
    write.inputs[0] = graph.main.inputs[0]
    assert verify(model, serializer.to_bytes(graph)).first_divergence.step == 1


@pytest.mark.parametrize("weights", ["uint8", "int4"])
def test_micro_judges_a_dense_layer_whose_types_it_lacks(weights):
    m, codes = Model(), np.random.default_rng(0).integers(-1, 2, (8, 8))
    dtype, zero = ("uint8", 128) if weights == "uint8" else ("int8", 0)
    x = m.input(dtype, (16, 8), scale=0.5, zero_point=zero)
    scale = 1.0 if weights == "uint8" else [1.0] * 8
    inputs = [x, m.constant(codes + zero, weights, scale=scale, zero_point=zero), None]
    model = m.output(
        m.op("FULLY_CONNECTED", inputs, m.tensor(dtype, (16, 8), 2.0, zero))
    ).to_bytes()
    assert verify(model, convert(model)).verdict == "exact"
    assert not verify(model, convert(model), oracle="litert").ok


def test_micro_does_not_judge_what_it_gets_wrong():
    m = Model()
    x = m.input("int32", (1, 8))
    positive = m.op("ADD", [x, x], m.like(x), fused_activation_function="RELU")
    bounds = [m.op("SHAPE", [x], m.tensor("int32", (2,)), out_type="int32"), m.constant([1, 2])]
    inputs = [positive, m.constant([0, 0]), *bounds]
    model = m.output(m.op("STRIDED_SLICE", inputs, m.like(x, (1, 4)))).to_bytes()
    report = verify(model, convert(model))
    assert (report.ok, report.layers[0].oracle, report.layers[2].oracle) == (
        True,
        "litert",
        "litert",
    )


def test_optimized_kernels_are_used_or_suggested_where_only_they_run():
    m = Model()
    x = m.input("float32", (1, 64))
    weights = m.blockwise_constant(np.ones((8, 64), np.int8), np.ones((8, 2)))
    y = m.op("FULLY_CONNECTED", [x, weights, None], m.like(x, (1, 8)))
    model = m.output(
        m.op(
            "LOCAL_RESPONSE_NORMALIZATION",
            [m.op("RESHAPE", [y, m.constant([1, 1, 1, 8])], m.like(y, (1, 1, 1, 8)))],
            m.like(y, (1, 1, 1, 8)),
            radius=2,
            bias=1,
            alpha=1,
            beta=1,
        )
    ).to_bytes()
    report = verify(model, convert(model))
    assert (report.ok, report.layers[-1].oracle) == (True, "litert-optimized")
    with pytest.raises(TosaLowerError, match="--oracle litert runs this model"):
        verify(dense_around("GELU"), oracle="micro")


def test_a_missing_arm_extra_is_blamed_on_no_oracle(monkeypatch):
    def missing():
        raise MissingExtraError('pip install ".[arm]"')

    monkeypatch.setattr(verification, "require_arm", missing)
    with pytest.raises(MissingExtraError, match=r'^pip install "\.\[arm\]"$'):
        verify(DIGITS, arm=True)


def test_long_names_are_shortened_for_people_and_whole_in_json():
    name = "encoder/" + "layers.0/attention;" * 20 + "end"
    m = Model()
    model = m.output(dense(m, m.input("int8", (1, 8), scale=0.5), 4, name)).to_bytes()
    report = verify(model, damaged(model, 0, Op.CONV2D, 1, np.negative))
    text = to_text(report, every_layer=True)
    assert name[:100] not in text
    assert 'first divergence: operator 0 FULLY_CONNECTED "encoder/layers.0/attenti...' in text
    assert report.to_json()["first_divergence"]["name"] == name


@pytest.mark.parametrize("of_dump", [False, True])
def test_a_layer_at_a_time_gives_the_same_report(monkeypatch, tmp_path, of_dump):
    graph, options = damaged(DIGITS, 2, Op.CONV2D, 1, np.negative), {"samples": 2}
    if of_dump:
        image = np.random.default_rng(0).integers(-128, 128, (1, 8, 8, 1), np.int8)
        write_dump(tmp_path, Runner(graph).run_tensors([image]))
        options = {"against": tmp_path}
    whole = verify(DIGITS, graph, **options)
    monkeypatch.setattr(windows, "WINDOW_BYTES", 1)
    assert verify(DIGITS, graph, **options) == whole
    assert whole.first_divergence.operator == 2


@pytest.mark.parametrize("form", ["slices", "strided"])
def test_a_loop_that_writes_its_list_by_slices_passes(form):
    model = keras_loops.recurrent(form)
    assert verify(model, convert(model), samples=2).ok


@pytest.mark.parametrize("seed", range(3))
def test_slices_of_varying_length_pass(seed):
    m, stream = fixed_shapes.joined_slices(np.random.default_rng(seed))
    assert verify(m.to_bytes(), convert(m.to_bytes()), data=stream).ok


def test_a_product_of_rank_eight_passes():
    m = Model()
    x = m.input("float32", (256,))
    high = m.op("RESHAPE", [x, m.constant([2] * 8)], m.like(x, (2,) * 8))
    gains = m.constant(np.arange(1, 17, dtype=np.float32).reshape((2, 1) * 4))
    product = floats(m, "MUL", [high, gains])
    model = m.output(m.op("RESHAPE", [product, m.constant([256])], m.like(x))).to_bytes()
    assert verify(model, convert(model), samples=1).ok


def test_an_int16_gelu_that_only_the_c_library_rounds_otherwise_is_excused():
    m = Model()
    x = m.input("int16", (1, 1 << 16), scale=6.2727871e-05)
    model = m.output(m.op("GELU", [x], m.tensor("int16", x.shape, 6.1453546e-05))).to_bytes()
    data = [[np.arange(-1 << 15, 1 << 15, dtype=np.int16)[None]]]
    assert statuses(verify(model, data=data)) in (["exact"], ["excused"])  # by the platform
    graph = damaged(model, 0, Op.TABLE, 1, lambda table: table + (np.arange(513) == 300))
    assert statuses(verify(model, graph, data=data)) == ["differs"]


def test_an_inner_tie_fails_only_if_it_reaches_an_output():
    m = Model()
    x = m.input("float32", (1, 2))
    codes = m.op("QUANTIZE", [floats(m, "NEG", [x])], m.tensor("int8", x.shape, 1.0))
    model = m.output(m.op("RELU", [codes], m.like(codes))).to_bytes()
    report = verify(model, data=[[np.float32([[2.5, 4.5]])]])
    assert (report.verdict, "fell on a tie" in report.layers[1].remark) == ("close", True)
    found = verify(model, data=[[np.float32([[-2.5, 4.5]])]]).first_divergence
    assert (found.operator, found.known.kind) == (1, "quantize-tie")
