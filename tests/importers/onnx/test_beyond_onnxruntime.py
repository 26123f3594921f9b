"""What the random models leave out, because ONNX Runtime lacks it or gets it wrong."""

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from testkit.differential import difference
from testkit.onnx_builder import run_on_onnxruntime, text_model
from testkit.onnx_cases import drawn
from tosa_lower import Runner, convert
from tosa_lower.errors import InvalidNetworkError, LimitError, UnsupportedError

CONSTANTS = {f"n{n}": np.int64(n) for n in (3, 8, 13)} | {"one": np.ones((1, 1, 1), np.float32)}
CONSTANTS |= {"size": np.int64([6]), "block": np.int64([3]), "shape": np.int64([1, 1, 5])}
CONSTANTS |= {"indices": np.int64([[[0, 2]]])}


def one_node(node, shape):
    return text_model(f"(float{list(shape)} x) => (float[] y) {{ y = {node} }}", 23, CONSTANTS)


def floats(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def assert_gives(model, inputs, expected):
    assert not difference([Runner(convert(model)).run(inputs)], [expected])


@pytest.mark.parametrize("operator", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("seed", range(3))
def test_recurrence_with_the_batch_first(operator, seed):
    """The oracle is ONNX Runtime, on the transposed tensors."""
    d = drawn(operator, seed)
    d.opset, (node,) = 22, d.nodes
    y, *states = run_on_onnxruntime(d.to_bytes(), list(d.inputs.values()))
    node.attribute.append(helper.make_attribute("layout", 1))
    for name in filter(None, [node.input[0], *node.input[5:7]]):
        tensors = d.inputs if name in d.inputs else d.constants
        tensors[name] = tensors[name].swapaxes(0, 1)
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    assert_gives(d.to_bytes(), list(d.inputs.values()), expected)


@pytest.mark.parametrize(
    ("node", "shape"),
    [
        *((f"DFT <inverse = 1, onesided = 1> (x, n{n})", (2, 5, 2)) for n in (3, 8, 13)),
        ("Col2Im <dilations = [2], pads = [1, 2]> (x, size, block)", (2, 6, 5)),
    ],
)
def test_the_standard_decides(node, shape):
    """The oracle is onnx.reference."""
    model, x = one_node(node, shape), floats(*shape)
    assert_gives(model, [x], ReferenceEvaluator(model).run(None, {"x": x}))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_no_grid_reads_outside_the_image(padding):
    """The evaluator would refuse such a GATHER."""
    node = f'GridSample <padding_mode = "{padding}", align_corners = 1> (x, grid)'
    model = text_model(f"(float[1,1,1,3] x, float[1,1,3,2] grid) => (float[] y) {{ y = {node} }}")
    grid = np.float32([np.nan, 0, 1e30, -np.inf, 0, 0]).reshape(1, 1, 3, 2)
    (y,) = Runner(convert(model)).run([np.ones((1, 1, 1, 3), np.float32), grid])
    assert y[0, 0, 0, 2] == 1


@pytest.mark.parametrize(
    ("node", "shape", "error", "words"),
    [
        ("RNN(x, one, one)", (5000, 1, 1), LimitError, "unrolled time steps"),
        ("GRU(x, one, one)", (1, 1, 1), InvalidNetworkError, r"W must be \[1, 3, 1\]"),
        (
            "Attention <softcap = 1.0> (x, x, x, one)",
            (1, 1, 1, 1),
            UnsupportedError,
            "boolean mask",
        ),
        ("DFT(x)", (1, 9000, 1), LimitError, "9000 points"),
        (
            "MaxUnpool <kernel_shape = [2], strides = [2]> (x, indices, shape)",
            (1, 1, 2),
            UnsupportedError,
            "read the indices differently",
        ),
        *(
            (f'Einsum <equation = "{equation}"> (x)', (2, 3), InvalidNetworkError, "Einsum")
            for equation in ("ij,jk", "i", "ij->k", "ij->ii", "ii", "i.j", "ij->i->j")
        ),
    ],
)
def test_refusals(node, shape, error, words):
    with pytest.raises(error, match=words):
        convert(one_node(node, shape))
