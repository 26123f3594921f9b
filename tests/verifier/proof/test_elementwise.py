import numpy as np
import pytest

from testkit.tflite_builder import Model
from testkit.verifying import DIGITS, adder, damaged, graph_with
from tosa_lower.armnn_graph import DataType, TensorInfo
from tosa_lower.tosa_ir import DType, Op
from tosa_lower.verifier import verify
from tosa_lower.verifier.proof.enumeration import Enumeration


@pytest.mark.parametrize(
    "shapes",
    [
        ((7, 9), (7, 9)),
        ((5, 300), (300,)),
        ((100, 1), (1, 30)),
        ((), (3, 50)),
        ((9, 1, 7), (9, 5, 1)),
    ],
    ids=str,
)
def test_every_pair_of_codes_meets(shapes):
    shape, met = np.broadcast_shapes(*shapes), np.zeros((256, 256), bool)
    infos = [TensorInfo(shapes[0], DataType.QASYMM_S8), TensorInfo(shapes[1], DataType.QASYMM_U8)]
    for a, b in Enumeration(infos, shape, [False] * len(shape)):
        assert (a.shape, b.shape) == shapes
        met[a, b] = True
    assert met.all()


@pytest.mark.parametrize("shape", [(100, 3), (100, 1)])
def test_every_code_meets_every_element_of_a_constant(shape):
    met = np.zeros((1 << 16, 3), bool)
    for (x,) in Enumeration([TensorInfo(shape, DataType.QSYMM_S16)], (100, 3), [False, True]):
        met[x, np.arange(3)] = True
    assert met.all()


def test_nothing_is_proved_unless_it_is_asked_for():
    assert {layer.evidence for layer in verify(DIGITS, samples=1).layers} == {"sampled"}


@pytest.mark.parametrize(
    ("dtype", "remarks"),
    [
        ("int8", ["all 65,536 pairs", "all 256 codes"]),
        ("uint8", ["all 65,536 pairs", "all 256 codes"]),
        ("int16", ["not proved: it has 2^32 inputs", "all 65,536 codes"]),
    ],
)
@pytest.mark.parametrize("shapes", [((1, 4), (1, 4)), ((3, 4), (4,))], ids=str)
def test_the_report_says_what_was_proved(dtype, remarks, shapes):
    report = verify(adder(dtype, shapes), match="litert", exhaustive=True)
    assert [layer.remark for layer in report.layers] == remarks
    assert [x.evidence == "proved" for x in report.layers] == [r[:3] == "all" for r in remarks]


def test_one_wrong_table_entry_escapes_sampling_but_not_the_search():
    m = Model()
    x = m.input("int8", (1, 2), scale=0.05, name="x")
    model = m.output(m.op("TANH", [x], m.tensor("int8", x.shape, 1 / 128))).to_bytes()
    graph = damaged(model, 0, Op.TABLE, 1, lambda table: table + (np.arange(256) == 128 + 37))
    assert verify(model, graph).ok
    report = verify(model, graph, exhaustive=True)
    found = report.first_divergence
    assert (found.operator, found.sample, found.element.inputs) == (0, None, {"x": [37]})
    assert (report.layers[0].status, report.layers[0].evidence) == ("differs", "sampled")


def test_a_multiplier_that_is_wrong_for_few_pairs_is_caught():
    graph = damaged(adder(), 0, Op.RESCALE, 1, lambda multiplier: multiplier + (1 << 21))
    zeros = [[np.zeros((1, 16), np.int8)] * 2]
    assert verify(adder(), graph, data=zeros).ok
    assert verify(adder(), graph, data=zeros, exhaustive=True).first_divergence.operator == 0


def test_a_layer_whose_oracle_refuses_some_codes_is_not_proved():
    m = Model()
    x = m.input("int8", (1, 4), scale=0.5)
    model = m.output(m.op("RSQRT", [x], m.tensor("int8", x.shape, 0.01))).to_bytes()
    report = verify(model, match="litert", data=[[np.int8([[1, 2, 3, 4]])]], exhaustive=True)
    assert (report.ok, report.layers[0].evidence) == (True, "sampled")
    assert report.layers[0].remark.startswith("not proved: on some inputs")


def test_operands_that_the_graph_holds_as_one_meet_only_themselves():
    m = Model()
    x = m.input("int16", (1, 64), scale=0.01)
    twins = [m.op("LEAKY_RELU", [x], m.like(x), alpha=0.2) for _ in range(2)]
    model = m.output(m.op("MUL", twins, m.tensor("int16", x.shape, 4.0))).to_bytes()
    report = verify(model, samples=1, exhaustive=True)
    assert (report.proved, report.layers[2].remark) == (True, "all 65,536 codes")


@pytest.mark.parametrize("error", [0, 1])
def test_an_offset_that_varies_only_in_the_graph_is_tried_in_every_position(error):
    """A table for each position, as for a float island with a constant for each channel."""
    m = Model()
    x = m.input("int8", (1, 2), scale=0.1)
    model = m.output(m.op("RELU", [x], m.like(x))).to_bytes()
    tables = np.tile(np.maximum(np.arange(-128, 128), 0), 2)
    tables[256 + 200] += error

    def build(b, x):
        indices = b.add(b.cast(x, DType.INT32), b.const([[128, 384]], DType.INT32))
        return b.reshape(b.gather(b.const(tables.reshape(1, -1, 1), DType.INT8), indices), (1, 2))

    report = verify(model, graph_with("int8", (1, 2), build), samples=1, exhaustive=True)
    assert report.ok == report.proved == (not error)
