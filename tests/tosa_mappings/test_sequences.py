"""The operator sequences that NPU compilers match as patterns."""

import numpy as np
import pytest

from tosa_lower import Runner, convert, layer_block
from tosa_lower.armnn_graph import DataType, Network, TensorInfo, layers
from tosa_lower.tosa_ir import Op, RoundingMode

S8, U8, S16 = DataType.QASYMM_S8, DataType.QASYMM_U8, DataType.QSYMM_S16


def info(dtype, *quantization):
    return TensorInfo((1, 8), dtype, *quantization)


def computing(block):
    return [operator for operator in block.operators if operator.inputs]


def names(block):
    return " ".join(operator.op.name for operator in computing(block))


@pytest.mark.parametrize("source", [DataType.FLOAT32, DataType.FLOAT16])
def test_quantize_of_a_float(source):
    block = layer_block(layers.Quantize(), info(source), output=info(S8, 0.25, -3))
    assert names(block) == "MUL ADD CAST"
    multiply, add, _ = computing(block)
    assert multiply.inputs[1].data.tolist() == [[4]]
    assert add.inputs[1].data.tolist() == [[-3]]
    assert multiply.inputs[1].data.dtype == source.numpy


def test_quantize_of_a_float_into_uint8():
    block = layer_block(layers.Quantize(), info(DataType.FLOAT32), output=info(U8, 0.25, 200))
    assert names(block) == "MUL ADD CAST RESCALE"
    assert computing(block)[1].inputs[1].data.tolist() == [[200]]


@pytest.mark.parametrize(("source", "result"), [(S8, S8), (S8, S16), (S16, S8)])
def test_quantize_of_codes(source, result):
    block = layer_block(layers.Quantize(), info(source, 0.1), output=info(result, 0.7))
    (rescale,) = computing(block)
    assert rescale.op is Op.RESCALE
    assert rescale.attributes["rounding_mode"] is RoundingMode.DOUBLE_ROUND
    assert rescale.attributes["scale32"]


@pytest.mark.parametrize(
    ("dtype", "other_scale", "expected"),
    [
        (S8, 0.1, "RESCALE RESCALE ADD RESCALE"),
        (S8, 0.013, "RESCALE RESCALE ADD RESCALE"),
        (U8, 0.1, "RESCALE RESCALE RESCALE RESCALE ADD RESCALE RESCALE"),
    ],
)
def test_quantized_add(dtype, other_scale, expected):
    operands = info(dtype, 0.1, 5), info(dtype, other_scale, 9)
    assert names(layer_block(layers.Addition(), *operands, output=info(dtype, 0.2))) == expected


def test_uint8_moves_to_int8_only_at_the_boundary():
    net, codes = Network(), info(U8, 0.1, 100)
    x = net.add(layers.Activation("ReLu"), net.input("x", codes), name="inner")
    net.output("y", net.add(layers.Activation("BoundedReLu", 3), x))
    main = convert(net, optimize=False).graph.main
    first, inner, _, last = computing(main)
    assert names(main) == "RESCALE CLAMP CLAMP RESCALE"
    assert first.attributes["input_unsigned"]
    assert last.attributes["output_unsigned"]
    assert inner.outputs[0].name == "inner:int8"


def test_every_operator_records_its_source():
    main = convert("examples/digits_int8.tflite").graph.main
    sources = [operator.location.split()[:3] for operator in main.operators]
    assert all(word == "operator" and index.isdigit() for word, index, _ in sources)
    assert {"CONV_2D", "ADD", "SOFTMAX"} <= {kind for _, _, kind in sources}


def test_a_network_from_the_public_interface():
    net = Network()
    x = net.input("x", TensorInfo((1, 8), DataType.FLOAT32))
    q = net.add(layers.Quantize(), x, output=TensorInfo((1, 8), S8, scale=0.05, offset=-3))
    net.output("y", net.add(layers.Addition(), q, q, output=TensorInfo((1, 8), S8, scale=0.1)))
    values = np.array([[0, 0.05, -0.05, 1, -1, 6.5, 100, -100]], np.float32)
    (y,) = Runner(convert(net)).run([values])
    assert y.tolist() == [[0, 1, -1, 20, -20, 127, 127, -125]]
    assert convert(net).to_bytes() == convert(net).to_bytes()
