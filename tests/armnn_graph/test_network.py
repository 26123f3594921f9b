import numpy as np
import pytest

from testkit.layer_check import F16, F32, I32, S8, SYMM8, U8
from tosa_lower import Runner, convert
from tosa_lower.armnn_graph import Network, TensorInfo, layers
from tosa_lower.errors import InvalidNetworkError

REAL, CODES = TensorInfo((2, 3), F32), TensorInfo((2, 3), S8, 0.5)
PLAIN, SUMS = TensorInfo((2, 3), S8), TensorInfo((2, 3), I32, 0.25)
ADD = layers.Addition()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda net, x: net.input("x", REAL), 'the name "x" is already taken'),
        (lambda net, x: net.output("x", x), 'the name "x" is already taken'),
        (lambda net, x: net.input("", REAL), "needs a name"),
        (lambda net, x: net.input("y", (2, 3)), "expected a TensorInfo, not tuple"),
        (lambda net, x: net.add(ADD, x, np.ones(3)), "not ndarray; Network.constant makes one"),
        (lambda net, x: net.add(ADD, x, Network().input("y", REAL)), "another network"),
        (lambda net, x: net.add(layers.Addition, x, x), r"a descriptor such as Addition\(\)"),
        (lambda net, x: net.add(ADD, x, name="a\nb"), r'layer 0 Addition "a\\nb": got 1 inputs'),
        (lambda net, x: net.add(layers.Quantize(), x), "give output="),
        (lambda net, x: net.add(ADD, x, x, output=TensorInfo((6,), F32)), r"FLOAT32\[6\], but is"),
        (lambda net, x: net.add(ADD, x, x, output=TensorInfo((2, 3), F16)), "declared as FLOAT16"),
        (lambda net, x: net.add(layers.Splitter(2), x, output=[REAL]), "2 outputs, not 1"),
        (lambda net, x: net.constant([1, 2], REAL), r"data of shape \[2\] does not fit"),
        (lambda net, x: net.constant(np.full((2, 3), 200), CODES), "QASYMM_S8 cannot hold"),
        (lambda net, x: net.constant(np.array([1j])), "no DataType holds complex128"),
        (lambda net, x: net.update(x, x), "is not a state"),
        (lambda net, x: net.update(net.state("s", CODES), x), 'the state "s" is QASYMM_S8'),
        (lambda net, x: convert(net), "the network has no output"),
    ],
)
def test_a_mistake_is_named_where_it_is_made(mistake, message):
    net = Network()
    with pytest.raises(InvalidNetworkError, match=message):
        mistake(net, net.input("x", REAL))
    assert not net.layers


@pytest.mark.parametrize(
    "layer", [layers.ReverseV2((0,)), layers.Pad(((0, 0), (0, 0))), layers.Slice((0, 0), (2, 3))]
)
def test_moving_codes_cannot_change_what_they_stand_for(layer):
    net = Network()
    with pytest.raises(InvalidNetworkError, match="add a Quantize"):
        net.add(layer, net.input("x", CODES), output=TensorInfo((2, 3), S8, 0.25))
    with pytest.raises(InvalidNetworkError, match="per-axis scales"):
        net.add(layer, net.input("y", TensorInfo((2, 3), SYMM8, [1, 2], axis=0)))


@pytest.mark.parametrize(
    ("layer", "inputs", "output", "message"),
    [
        (ADD, [SUMS, SUMS], None, "add a Quantize or Dequantize"),
        (ADD, [PLAIN, PLAIN], CODES, "the output cannot have one"),
        (layers.Maximum(), [CODES, CODES], SUMS, "must have 8 or 16 bits"),
        (layers.Activation("relu"), [PLAIN], TensorInfo((2, 3), U8), "add a Cast"),
        (layers.Comparison("less"), [SUMS, TensorInfo((2, 3), I32, 2.0)], None, "may differ only"),
        (layers.Concat(), [CODES, PLAIN], None, "may differ only"),
    ],
)
def test_a_scale_that_would_be_ignored_is_refused(layer, inputs, output, message):
    net = Network()
    with pytest.raises(InvalidNetworkError, match=message):
        net.add(layer, *(net.input(f"x{i}", x) for i, x in enumerate(inputs)), output=output)


def test_inputs_and_outputs_keep_their_names_and_order():
    net = Network()
    b, a, _ = (net.input(name, TensorInfo((), I32)) for name in ("b", "a", "unused"))
    difference = net.add(layers.Subtraction(), a, b)
    for name, tensor in {
        "z": difference,
        "y": a,
        "again": difference,
        "k": net.constant(7),
    }.items():
        net.output(name, tensor)
    runner = Runner(convert(net))
    assert [value.name for value in runner.inputs] == ["b", "a", "unused"]
    assert [value.name for value in runner.outputs] == ["z", "y", "again", "k"]
    assert runner.run([1, 10, 0]) == [9, 10, 9, 7]
