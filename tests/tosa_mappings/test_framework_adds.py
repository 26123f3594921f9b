"""ONE's, TensorFlow's and MXNet's additions, on every pair of codes."""

import json
from itertools import product

import numpy as np
import pytest

from testkit import formulas
from testkit.arm import run_on_arm
from testkit.formulas import shared_file
from testkit.layer_check import (
    S8,
    S16,
    SYMM8,
    U8,
    check_exactly,
    every_code,
    given,
    network_of,
    run_network,
    sample,
)
from tosa_lower import Runner, convert
from tosa_lower.armnn_graph import Network, TensorInfo, layers
from tosa_lower.errors import InvalidNetworkError
from tosa_lower.tosa_ir import Op

CODES = every_code(U8)
ROWS, COLUMNS = np.meshgrid(CODES, CODES, indexing="ij")
BROADCASTS = [
    ((2, 3), (2, 1)),
    ((3,), (2, 2, 3)),
    ((4, 1, 3), (1, 5, 1)),
    ((), (2, 3)),
    ((2, 3), (1, 1, 1)),
    ((1,), (1, 1)),
    ((), ()),
]


def operators(layer, *inputs, **options):
    graph = convert(network_of(layer, *inputs), **options).graph
    return [operator.op for operator in graph.main.operators if operator.op is not Op.CONST]


def check_uint8_add(expected, a, b, scale_a, zero_a, scale_b, zero_b, scale, zero):
    inputs = given(a, U8, scale_a, int(zero_a)), given(b, U8, scale_b, int(zero_b))
    output = TensorInfo(expected.shape, U8, scale, int(zero))
    check_exactly(layers.Addition(), expected, *inputs, output=output)


def test_one_add_gives_the_golden_vectors():
    golden = np.load(shared_file("golden/tflite_uint8_add.npz"))
    grids = golden["z_diff"].cumsum(axis=2, dtype=np.uint8)
    for parameters, expected in zip(golden["params"], grids, strict=True):
        check_uint8_add(expected, ROWS, COLUMNS, *parameters.tolist())


@pytest.mark.parametrize(
    "parameters",
    [
        (0.5, 128, 0.5, 128, 1.0, 128),  # every other sum is a tie
        (0.0313, 7, 0.0771, 201, 0.0917, 113),
        (2.0**-21, 255, 1.0, 0, 2.0, 0),  # an operand that must round twice
        (1e-7, 3, 40.0, 250, 1e-3, 255),
        (1.0, 100, 3.0, 50, 1e-9, 9),
        (1e-20, 0, 2e-20, 255, 1e20, 77),
    ],
    ids=str,
)
def test_one_add_follows_its_formula(parameters):
    parameters = [float(np.float32(p)) if isinstance(p, float) else p for p in parameters]
    expected = formulas.uint8_add(CODES[:, None], CODES, *parameters)
    check_uint8_add(expected, CODES[:, None], CODES, *parameters)


@pytest.mark.parametrize("shapes", BROADCASTS, ids=str)
def test_one_add_broadcasts(shapes):
    a, b = (sample(U8, shape, seed=i).data for i, shape in enumerate(shapes))
    parameters = 0.375, 9, 0.625, 140, 0.875, 31
    expected = formulas.uint8_add(a[None], b[None], *parameters).reshape(np.shape(a | b))
    check_uint8_add(expected, a, b, *parameters)


def scalar_grids(layer):
    """The results with each code in turn as a scalar: as x, as y, and with 255 - x as y."""
    net = Network()
    code, mirrored = (net.input(name, TensorInfo((), U8)) for name in ("code", "mirrored"))
    codes = net.input("codes", TensorInfo((256,), U8))
    for i, pair in enumerate([(code, codes), (codes, code), (code, mirrored)]):
        net.output(f"z{i}", net.add(layer, *pair))
    data, runs = convert(net).to_bytes(), [[np.array(k), np.array(~k), CODES] for k in CODES]
    ours = list(map(Runner(data, engine="numpy").run, runs))
    np.testing.assert_equal([run_on_arm(data, arrays) for arrays in runs], ours)
    first, second, both = map(np.array, zip(*ours, strict=True))
    return {"scalar_x": first, "scalar_y": second.T, "both_scalar": both}


def tensorflow_grids(layer):
    """The layer's results in each of TensorFlow's forms, indexed by the codes of x and y."""

    def of(x, y):
        ours, _ = run_network(network_of(layer, given(x), given(y)), [x, y])
        return ours[0]

    arrays = {"same": of(ROWS, COLUMNS), "vec_y": of(ROWS, CODES), "vec_x": of(CODES, ROWS).T}
    return arrays | scalar_grids(layer)


@pytest.mark.parametrize("setting", range(10))
def test_tensorflow_add_gives_the_golden_vectors(setting):
    golden = np.load(shared_file("golden/tf_quantized_add.npz"))
    layer = layers.TensorFlowQuantizedAdd(*golden["ranges"][setting].reshape(2, 2))
    assert list(layer.output_range) == golden["zrange"][setting].tolist()
    for form, result in tensorflow_grids(layer).items():
        stored = golden[form][setting]
        expected = stored if form == "both_scalar" else stored.cumsum(axis=0).cumsum(axis=1)
        np.testing.assert_array_equal(result, expected, form)


@pytest.mark.parametrize(
    "ranges", [((-0.3, 8.1), (2.5, 2.75)), ((-7e20, -1e19), (-3e-5, 4e20))], ids=str
)
def test_tensorflow_add_follows_its_formula(ranges):
    grids = tensorflow_grids(layers.TensorFlowQuantizedAdd(*ranges))
    whole = formulas.tensorflow_add(ROWS, COLUMNS, *ranges)
    expected = dict.fromkeys(("same", "vec_y", "vec_x"), whole) | {
        "scalar_x": [formulas.tensorflow_add(x, CODES, *ranges) for x in CODES],
        "scalar_y": np.transpose([formulas.tensorflow_add(CODES, y, *ranges) for y in CODES]),
        "both_scalar": [formulas.tensorflow_add(x, ~x, *ranges) for x in CODES],
    }
    for form, result in grids.items():
        np.testing.assert_array_equal(result, expected[form], form)


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("shapes", BROADCASTS, ids=str)
def test_ranged_adds_broadcast(shapes, is_constant):
    x, y = (given(sample(U8, shape, seed=i).data) for i, shape in enumerate(shapes))
    ranges, y = ((-1.5, 2.0), (0.25, 7.0)), y._replace(is_constant=is_constant)
    expected = formulas.tensorflow_add(x.data, y.data, *ranges)
    check_exactly(layers.TensorFlowQuantizedAdd(*ranges), expected, x, y)
    for calibrated in (None, (0, 8)):
        expected = formulas.mxnet_add(x.data, y.data, *ranges, calibrated)
        check_exactly(layers.MXNetQuantizedAdd(*ranges, calibrated), expected, x, y)


@pytest.mark.parametrize("target", ["pro-int", "ethos-u55"])
@pytest.mark.parametrize("shape", [(), (4,)])
def test_tensorflow_add_needs_only_the_integer_profile(shape, target):
    net = network_of(layers.TensorFlowQuantizedAdd((0, 1), (-1, 1)), *[sample(U8, shape)] * 2)
    graph = convert(net, target=target)
    assert (graph.profiles, graph.extensions) == (("PRO-INT",), ())


def mxnet_operands(type_a, type_b):
    return given(every_code(type_a)[:, None], type_a), given(every_code(type_b), type_b)


@pytest.mark.parametrize("setting", range(9))
def test_mxnet_add_gives_the_golden_vectors(setting):
    golden = np.load(shared_file("golden/mxnet_quantized_elemwise_add.npz"))
    cases = json.loads(str(golden["meta"]))["cases"]
    assert len(cases) == 9 * 8
    for case in cases[8 * setting :][:8]:
        stored, ranges = golden[case["name"]], np.reshape(case["ranges"], (2, 2))
        layer = layers.MXNetQuantizedAdd(*ranges, case["calib"])
        a, b = mxnet_operands(*({"int8": S8, "uint8": U8}[case[key]] for key in ("ta", "tb")))
        if case["calib"]:
            expected = stored.cumsum(axis=1, dtype=np.uint8).view(case["out_type"])
        elif case["ta"] == case["tb"]:
            expected = stored.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32)
        else:  # the stored result has lost an operand
            expected = formulas.mxnet_add(a.data, b.data, *ranges, None)
        assert list(layer.output_range) == case["out_range"]
        assert layer.infer(a.info, b.info).dtype.numpy == case["out_type"]
        check_exactly(layer, expected, a, b)
        assert Op.GATHER not in operators(layer, a, b)


@pytest.mark.parametrize("types", list(product((S8, U8), repeat=2)), ids=str)
@pytest.mark.parametrize(
    "ranges",
    [
        ((-1, 1), (-2, 2), None),
        ((-1e-20, 3e-21), (5e20, 6e20), None),
        ((-1, 1), (-1, 1), (-2, 2)),  # exact ties
        ((-1, 1), (-2, 2), (-6, 6)),  # sums that float32 rounds to ties
        ((-4.4, 0), (0, 1.6), (0, 4.8)),
        ((-0.73, 2.19), (-5.01, 1), (-3.3, 3.4)),
        ((-900, 900), (-900, 900), (-1, 1)),
        ((-1e9, 1e9), (-1e9, 1e9), (-1, 1)),  # too large for fixed point
        ((-1e-9, 1e-9), (-1, 1), (-2, 2)),
    ],
    ids=str,
)
def test_mxnet_add_follows_its_formula(ranges, types):
    a, b = mxnet_operands(*types)
    expected = formulas.mxnet_add(a.data, b.data, *ranges)
    check_exactly(layers.MXNetQuantizedAdd(*ranges), expected, a, b)
    assert convert(network_of(layers.MXNetQuantizedAdd(*ranges), a, b), target="pro-int")


def test_calibrated_mxnet_add_is_short_and_integer():
    layer, inputs = layers.MXNetQuantizedAdd((-1, 1), (-2, 2), (-3, 3)), mxnet_operands(S8, SYMM8)
    graph = convert(network_of(layer, *inputs))
    assert (graph.profiles, graph.extensions) == (("PRO-INT",), ())
    assert len(graph.to_bytes()) < 5000


@pytest.mark.parametrize(
    ("layer", "types", "scales"),
    [
        (layers.TensorFlowQuantizedAdd((0, 5.1), (0, 2.55)), (U8, U8), (0.02, 0.01)),
        (layers.MXNetQuantizedAdd((-2.55, 1), (0, 2.555)), (S8, U8), (0.02, 0.01)),
        (layers.MXNetQuantizedAdd((0, 5.11), (0, 2.555), (0, 8)), (U8, U8), (0.02, 0.01)),
        (layers.MXNetQuantizedAdd((0, 2.55), (0, 2.555), (-6, 6)), (S8, U8), (0.02, 0.01)),
    ],
)
def test_a_quantize_or_dequantize_that_follows_gives_the_real_sum(layer, types, scales):
    a, b = mxnet_operands(*types)
    net = Network()
    total = net.add(layer, net.input("a", a.info), net.input("b", b.info))
    net.output("real", net.add(layers.Dequantize(), total))
    net.output("codes", net.add(layers.Quantize(), total, output=TensorInfo((256, 256), S16, 1e-3)))
    expected = np.minimum(a.data * scales[0] + b.data * scales[1], layer.output_range[1])
    # TensorFlow's slope is a whole number of steps: off by up to half a step for each code.
    steps = 256 if isinstance(layer, layers.TensorFlowQuantizedAdd) else 1
    bound = steps * total.info.scale + 1e-6
    for real, codes in run_network(net, [a.data, b.data]):
        assert np.abs(real - expected).max() <= bound
        assert np.abs(codes * 1e-3 - expected).max() <= bound + 1e-3


@pytest.mark.parametrize(
    ("layer", "ranges", "message"),
    [
        (layers.TensorFlowQuantizedAdd, ((1, 1), (0, 1)), "x_range must have max above min"),
        (layers.TensorFlowQuantizedAdd, ((0, 1), (2, 1)), "y_range must have max above min"),
        (layers.TensorFlowQuantizedAdd, ((1, 1 + 1e-9), (0, 1)), "max above min"),
        (layers.TensorFlowQuantizedAdd, ((0, np.nan), (0, 1)), "x_range must lie within"),
        (layers.TensorFlowQuantizedAdd, ((0, 1e-40), (0, 1)), "too narrow"),
        (layers.TensorFlowQuantizedAdd, (None, (0, 1)), r"must be a pair \(min, max\)"),
        (layers.MXNetQuantizedAdd, ((0, 1), (0, 1, 2)), "b_range must be a pair"),
        (layers.MXNetQuantizedAdd, ((0, np.inf), (0, 1)), "a_range must lie within"),
        (layers.MXNetQuantizedAdd, ((1, -1), (0, 1)), "a_range has max below min"),
        (layers.MXNetQuantizedAdd, ((0, 1), (0, 1), (0, 0)), "calibrated_range is too near zero"),
    ],
)
def test_a_range_with_no_meaning_is_refused(layer, ranges, message):
    with pytest.raises(InvalidNetworkError, match=message):
        layer(*ranges)


def test_operands_of_another_type_are_refused():
    with pytest.raises(InvalidNetworkError, match="must both be QASYMM_U8"):
        network_of(layers.TensorFlowQuantizedAdd((0, 1), (0, 1)), *mxnet_operands(U8, S8))
    with pytest.raises(InvalidNetworkError, match="neither int8 nor uint8"):
        network_of(layers.MXNetQuantizedAdd((0, 1), (0, 1)), *[sample(S16, (2,))] * 2)


def test_ranges_whose_ratio_overflows_are_refused():
    layer = layers.MXNetQuantizedAdd((0, 1e25), (0, 1), (0, 1e-25))
    with pytest.raises(InvalidNetworkError, match="too far apart"):
        convert(network_of(layer, *mxnet_operands(S8, S8)))
