import re

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.layer_check import F32, S8, S16, SYMM8, U8
from tosa_lower import Runner, layer_block, serializer, supports
from tosa_lower.armnn_graph import TensorInfo, layers
from tosa_lower.errors import InputError, UnsupportedError
from tosa_lower.tosa_ir import Graph, Op, check

REAL, CODES = TensorInfo((2, 3), F32), TensorInfo((2, 3), S8, 0.5, 1)
PER_AXIS = TensorInfo((2, 3), SYMM8, [1, 2], axis=0)


def test_a_supported_layer_is_true_and_has_no_reason():
    answer = supports(layers.Addition(), CODES, CODES, output=CODES, target="pro-int")
    assert answer
    assert answer == (True, "")


@pytest.mark.parametrize(
    ("layer", "inputs", "options", "reason"),
    [
        (layers.Addition(), [REAL, REAL], {"target": "pro-int"}, "PRO-FP"),
        (layers.Addition(), [REAL, REAL], {"target": "all-add"}, "ADD"),
        (layers.Addition(), [REAL, CODES], {}, "^the inputs differ in type"),
        (layers.Addition(), [REAL], {}, "^got 1 inputs; expected: x, y"),
        (layers.Addition(), [CODES, CODES], {}, "give output= with a scale"),
        (layers.Addition(), [PER_AXIS, PER_AXIS], {"output": CODES}, "^per-axis input scales"),
        (layers.Floor(), [TensorInfo((1,) * 7, F32)], {}, "rank"),
        (layers.Floor(), [TensorInfo((2**16, 2**16), F32)], {}, "limit"),
        (layers.Floor(), [TensorInfo((0,), F32)], {}, "empty"),
        (
            layers.Quantize(),
            [REAL],
            {"output": TensorInfo((2, 3), S16)},
            "^the output, .* no scale",
        ),
    ],
)
def test_a_refusal_gives_its_reason(layer, inputs, options, reason):
    answer = supports(layer, *inputs, **options)
    assert not answer
    assert re.search(reason, answer.reason), answer.reason


def test_constants_can_decide_the_answer():
    weights, output = TensorInfo((4, 3), SYMM8, 0.1), TensorInfo((2, 4), S8, 1.0)
    layer, options = layers.FullyConnected(), {"output": output, "target": "ethos-u55-matmul"}
    assert "constant" in supports(layer, CODES, weights, **options).reason
    assert supports(layer, CODES, (weights, np.ones((4, 3), np.int8)), **options)


def test_a_wrong_call_is_an_error_and_not_an_answer():
    with pytest.raises(InputError, match="an input is a TensorInfo"):
        supports(layers.Floor(), np.zeros(3))
    with pytest.raises(InputError, match="nonesuch"):
        supports(layers.Floor(), REAL, target="nonesuch")


def test_a_layers_block_stands_alone():
    block = layer_block(layers.Quantize(), REAL, output=CODES)
    assert [x.op for x in block.operators if x.op is not Op.CONST] == [Op.MUL, Op.ADD, Op.CAST]
    graph, x = Graph({"main": block}), np.array([[0, 1, -1], [0.2, 99, -99]], np.float32)
    check(graph).raise_if_invalid()
    for (y,) in (Runner(graph).run([x]), run_on_arm(serializer.to_bytes(graph), [x])):
        assert y.tolist() == [[1, 3, -1], [1, 127, -128]]


def test_a_block_takes_only_what_is_not_constant_and_gives_every_output():
    info = TensorInfo((2,), U8, 1.0)
    block = layer_block(layers.Addition(), (info, np.array([100, 200])), info, output=info)
    (total,) = Runner(Graph({"main": block})).run([np.array([50, 100], np.uint8)])
    assert total.view(np.uint8).tolist() == [150, 255]
    parts = layer_block(layers.Splitter((1, 2), axis=1), REAL).outputs
    assert [part.shape for part in parts] == [(2, 1), (2, 2)]


def test_a_block_that_the_target_lacks_is_an_error():
    with pytest.raises(UnsupportedError, match=r"Floor: .*PRO-FP"):
        layer_block(layers.Floor(), REAL, target="pro-int")
