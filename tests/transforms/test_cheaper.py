"""Each rewrite happens, and changes no result.

The oracle is Arm's reference model running the plain lowering. The differential tests hold the
same rewrites to LiteRT and TFLite Micro.
"""

from collections import Counter

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.cases import CASES
from testkit.layer_check import F32, I32, S8, S16
from testkit.onnx_cases import drawn
from tosa_lower import Plugin, Runner, convert
from tosa_lower.armnn_graph import Network, TensorInfo, layers
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.transforms import driver

RNG = np.random.default_rng(0)


def codes(shape, scale=0.05, offset=3, dtype=S8):
    return TensorInfo(shape, dtype, scale, offset)


def operators(network, **options):
    """The operators of the optimized graph, which is first held to the plain one."""
    optimized, plain = convert(network, **options), convert(network, **options, optimize=False)
    inputs = [
        RNG.integers(-128, 128, x.shape).astype(x.dtype.numpy) for x in plain.graph.main.inputs
    ]
    expected = run_on_arm(plain.to_bytes(), inputs)
    for got, wanted in zip(Runner(optimized).run(inputs), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
    return Counter(x.op.name for x in optimized.graph.main.operators if x.inputs)


def convolved(net, x, channels=4, layout="NHWC", **geometry):
    shape = (channels, 3, 3, x.shape[3]) if layout == "NHWC" else (channels, x.shape[1], 3, 3)
    weights = net.constant(RNG.integers(-9, 9, shape), TensorInfo(shape, S8, 0.02))
    layer = layers.Convolution2d(data_layout=layout, **geometry)
    return net.add(layer, x, weights, output=codes(layer.infer(x.info, weights.info).shape, 0.1))


def test_the_differential_test_reaches_every_transform(monkeypatch):
    applied, everything = set(), {*driver.CHEAPER, *driver.INTEGER}

    def watched(transform):
        def run(editor: NetworkEditor, settings):
            before, editor.changed = editor.changed, False
            transform(editor, settings)
            applied.update([transform] if editor.changed else [])
            editor.changed |= before

        return run

    for group in ("CHEAPER", "INTEGER"):
        monkeypatch.setattr(driver, group, tuple(map(watched, getattr(driver, group))))
    for case in (CASES["REWRITTEN_CHAIN"], CASES["FLOAT_ISLAND"]):
        for seed in range(40):
            convert(case.draw("int8", seed).to_bytes(), target=case.target)
    for seed in range(12):
        convert(drawn("ImageNetwork", seed).to_bytes())
    assert applied == everything


def test_a_channels_first_network_is_transposed_only_at_its_ends():
    net, same = Network(), ((1, 1), (1, 1))
    x = convolved(net, net.input("x", codes((1, 3, 8, 8))), layout="NCHW", padding=same)
    y = net.add(layers.Pad(((0, 0), (0, 0), (1, 1), (1, 1))), net.add(layers.Activation("ReLu"), x))
    y = net.add(layers.Addition(), x, convolved(net, y, layout="NCHW"), output=x.info)
    gate = net.add(layers.Mean((2, 3), keep_dims=True), y)
    y = net.add(layers.Multiplication(), y, gate, output=y.info)
    y = net.add(layers.Concat(1), y, net.add(layers.ReverseV2((1,)), y))
    y = net.add(layers.Pooling2d("Max", (2, 2), (2, 2), data_layout="NCHW"), y)
    net.output("y", net.add(layers.Resize((8, 8), data_layout="NCHW"), y))
    found = operators(net)
    assert (found["TRANSPOSE"], found["PAD"]) == (2, 0)


def test_a_transpose_stays_where_moving_it_would_make_more():
    net = Network()
    first, second = (net.input(name, codes((4, 6))) for name in "ab")
    total = net.add(layers.Addition(), first, second, output=first.info)
    net.output("y", net.add(layers.Transpose((1, 0)), total))
    assert operators(net)["TRANSPOSE"] == 1


@pytest.mark.parametrize(
    ("value", "window", "pads"),
    [
        (0, None, 0),
        (1, None, 1),
        (0, "Average", 0),
        (-100, "Max", 0),
        (0, "Max", 1),
    ],
)
def test_padding_is_folded_where_its_value_allows(value, window, pads):
    net = Network()
    pad = layers.Pad(((0, 0), (1, 2), (0, 1), (0, 0)), value)
    x = net.add(pad, net.input("x", codes((1, 5, 6, 2))))
    net.output("y", net.add(layers.Pooling2d(window, (3, 3)), x) if window else convolved(net, x))
    assert operators(net)["PAD"] == pads


def test_batches_around_a_convolution_become_its_dilation():
    net = Network()
    spread = layers.SpaceToBatchNd((2, 3), ((2, 3), (3, 4)))
    y = convolved(net, net.add(spread, net.input("x", codes((1, 7, 8, 2)))))
    net.output("y", net.add(layers.BatchToSpaceNd((2, 3), ((0, 1), (0, 1))), y))
    assert set(operators(net)) <= {"CONV2D", "RESCALE", "SLICE"}


@pytest.mark.parametrize("match", ["micro", "litert"])
def test_a_swish_is_one_table(match):
    net = Network()
    x = net.input("x", codes((16, 64)))
    gate = net.add(layers.Activation("Sigmoid"), x)
    net.output("y", net.add(layers.Multiplication(), x, gate, output=codes(x.shape, 0.03, -100)))
    assert operators(net, match=match) == {"TABLE": 1}


def test_the_maximum_with_a_scalar_is_a_clamp():
    net = Network()
    x = net.input("x", codes((16, 64)))
    net.output("y", net.add(layers.Maximum(), x, net.constant(7, codes(()))))
    assert operators(net) == {"CLAMP": 1}


def test_a_result_that_is_also_an_output_is_not_merged_away():
    net = Network()
    first = net.add(layers.Activation("Sigmoid"), net.input("x", codes((256,))))
    net.output("first", first)
    net.output("second", net.add(layers.Activation("TanH"), first))
    assert operators(net) == {"TABLE": 2}


@pytest.mark.parametrize("dtype", [S8, S16])
def test_layers_of_constants_are_folded(dtype):
    net, info = Network(), codes((4, 8), offset=0, dtype=dtype)
    known = net.add(layers.Softmax(), net.constant(RNG.integers(-99, 99, info.shape), info))
    net.output("y", net.add(layers.Concat(0), net.input("x", known.info), known))
    assert set(operators(net)) <= {"CONCAT", "CAST"}


def test_a_constant_is_not_folded_into_a_much_larger_one():
    net = Network()
    net.output("y", net.add(layers.BroadcastTo((1024, 1024)), net.constant(np.int32([5]))))
    assert len(convert(net).to_bytes()) < 2000


def test_an_unpredictable_layer_of_constants_is_left_to_run_time():
    net, info = Network(), TensorInfo((2,), I32)
    net.output("y", net.add(layers.Division(), *(net.constant([n, n], info) for n in (1, 0))))
    assert "INTDIV" in str(convert(net))


def test_repeated_work_is_done_once():
    net = Network()
    x = net.input("x", codes((1, 6, 6, 2)))
    pools = [net.add(layers.Pooling2d("Max", size), x) for size in ((2, 2), (2, 2), (2, 1))]
    for name, pool in zip("abc", pools, strict=True):
        net.output(name, pool)
    assert operators(net)["MAX_POOL2D"] == 2


@pytest.mark.parametrize("head", ["FullyConnected", "BatchMatMul"])
def test_an_embedding_that_is_also_the_last_layer_is_stored_once(head):
    net, weights = Network(), RNG.integers(-3, 3, (256, 64)).astype(np.float32)
    table, tokens = net.constant(weights), net.input("tokens", TensorInfo((3,), S8))
    rows = net.add(layers.Gather(), table, net.add(layers.ElementwiseUnary("Abs"), tokens))
    layer = layers.FullyConnected() if head == "FullyConnected" else layers.BatchMatMul(False, True)
    net.output("y", net.add(layer, rows, table))
    graph, tokens = convert(net).to_bytes(), np.int8([1, 50, 7])
    assert len(graph) < 1.1 * weights.nbytes
    np.testing.assert_array_equal(run_on_arm(graph, [tokens])[0], weights[tokens] @ weights.T)


def test_a_layer_that_a_plug_in_maps_is_left_alone():
    plugin = Plugin("negating")
    plugin.maps(layers.Pad, override=True)(
        lambda b, layer, x: b.pad(b.tosa.bitwise_not(x.value), layer.padding)
    )
    net = Network()
    x = net.add(layers.Pad(((0, 0), (1, 1), (1, 1), (0, 0))), net.input("x", codes((1, 4, 4, 1))))
    net.output("y", convolved(net, x))
    assert operators(net, plugins=[plugin])["BITWISE_NOT"] == 1


def test_the_given_network_is_not_changed():
    net = Network()
    x = net.add(layers.Transpose((1, 0)), net.input("x", TensorInfo((2, 3), F32)))
    net.output("y", net.add(layers.Transpose((1, 0)), x))
    before = [(layer.descriptor, layer.inputs, layer.origin) for layer in net.layers]
    assert operators(net) == {"IDENTITY": 1}
    assert [(layer.descriptor, layer.inputs, layer.origin) for layer in net.layers] == before


def test_a_long_chain_takes_few_sweeps_and_has_a_short_location(monkeypatch):
    sweeps = []
    monkeypatch.setattr(driver, "CHEAPER", (*driver.CHEAPER, lambda *_: sweeps.append(1)))
    net = Network()
    x = net.input("x", TensorInfo((6, 4), F32))
    for shape in [(24,), (3, 8)] * 100:
        x = net.add(layers.Activation("ReLu"), net.add(layers.Reshape(shape), x))
    net.output("y", x)
    assert operators(net) == {"CLAMP": 1, "RESHAPE": 1}
    assert len(sweeps) <= 4
    assert len(convert(net).to_bytes()) < 8000


@pytest.mark.parametrize("is_swapped", [False, True])
def test_residuals_around_1d_convolutions_need_no_reshapes_between_them(is_swapped):
    net = Network()
    x = net.input("x", codes((2, 9, 4)))
    for _ in range(3):
        image = net.add(layers.Reshape((2, 1, 9, 4)), x)
        y = net.add(layers.Reshape(x.shape), convolved(net, image, padding=((1, 1), (1, 1))))
        x = net.add(layers.Subtraction(), *((y, x) if is_swapped else (x, y)), output=x.info)
    net.output("y", x)
    assert operators(net)["RESHAPE"] == 2
