"""A network within a target file's limits is not refused for the way in which it is lowered.

The oracle is Arm's reference model, on the graph that has no limits to keep to.
"""

import numpy as np
import pytest

from testkit.arm import run_on_arm
from tosa_lower import Target, convert, partition, passes, serializer
from tosa_lower.armnn_graph import DataType, Network, TensorInfo, layers
from tosa_lower.errors import UnsupportedError
from tosa_lower.tosa_ir import Builder, DType, Op, check


def codes(*shape):
    return np.random.default_rng(shape).integers(-128, 128, shape, np.int8)


def assert_same(found, wanted, x):
    results = (run_on_arm(serializer.to_bytes(graph), [x])[0] for graph in (found, wanted))
    np.testing.assert_array_equal(*results, strict=True)


@pytest.mark.parametrize("limits", [{"kernel": 6}, {"kernel_height": 2, "kernel_width": 6}])
@pytest.mark.parametrize("op", ["avg_pool2d", "max_pool2d", "conv2d", "depthwise_conv2d"])
@pytest.mark.parametrize("width", [1, 2])
def test_a_window_over_the_whole_image_is_folded_to_fit(op, limits, width):
    b = Builder()
    x = b.input("x", DType.INT8, (2, 12, width, 3))
    if "pool" in op:
        y = getattr(b, op)(x, kernel=(12, 1), stride=(1, 1), pad=(0, 0, 0, 0))
    else:
        weights = b.const(
            codes(5, 12, width, 3) if op == "conv2d" else codes(12, 1, 3, 2), DType.INT8
        )
        y = getattr(b, op)(x, weights, b.const([7], DType.INT32), input_zp=-3)
    graph = b.graph(y)
    (part,) = partition(
        graph,
        Target.define("npu", types=["int8", "int32"], operators=[op, "reshape"], limits=limits),
    ).parts
    assert part.on_target
    assert_same(part.graph, graph, codes(*x.shape))


@pytest.mark.parametrize("keys", [{"limits": {"kernel": 3}}, {"avoid": ["reshape"]}])
def test_a_global_pool_keeps_its_shape_where_a_column_is_refused(keys):
    b = Builder()
    x = b.input("x", DType.INT8, (1, 3, 3, 32))
    graph = b.graph(b.max_pool2d(x, kernel=(3, 3), stride=(1, 1), pad=(0, 0, 0, 0)))
    passes.optimize(graph, target=Target.define("npu", base="all", **keys))
    assert [operator.op for operator in graph.main.operators] == [Op.MAX_POOL2D]
    assert len(passes.optimize(graph).main.operators) > 1


def test_inner_tensors_keep_to_the_limit_on_rank():
    net = Network()
    x = net.input("x", TensorInfo((12, 10), DataType.QASYMM_S8, scale=1.0))
    moved = net.add(layers.Transpose((4, 2, 0, 3, 1)), net.add(layers.Reshape((2, 3, 2, 2, 5)), x))
    net.output("y", net.add(layers.Reshape((120,)), moved))
    target = Target.define("npu", base="all", limits={"rank": 4})
    assert check(convert(net), target).violations
    assert_same(convert(net, target=target), convert(net), codes(12, 10))


def test_a_conv3d_keeps_its_axes_on_the_host():
    net = Network()
    x = net.input("x", TensorInfo((24,), DataType.FLOAT32))
    weights = net.constant(codes(2, 2, 2, 2, 3).astype(np.float32))
    y = net.add(layers.Convolution3d(), net.add(layers.Reshape((1, 2, 2, 3, 2)), x), weights)
    net.output("y", net.add(layers.Reshape((6,)), y))
    parts = partition(net, Target.define("npu", base="all", limits={"rank": 4}))
    assert "CONV3D" in [entry["op"] for entry in parts.report()["on_host"]]
    assert_same(parts.graph, convert(net), codes(24).astype(np.float32))


def test_a_target_that_cannot_round_twice_is_told_so():
    target = Target.define("npu", types=["int8", "int32"], operators=["conv2d", "rescale"])
    with pytest.raises(UnsupportedError, match=r'"stem": RESCALE: needs EXT-DOUBLEROUND[^;]*$'):
        convert("examples/digits_int8.tflite", outputs=["stem"], target=target)


def test_no_operator_is_put_between_neighbours_in_vain():
    b = Builder()
    graph = b.graph(b.negate(b.reverse(b.input("x", DType.INT8, (4,)), 0)))
    rule = {"operators": ["negate"], "quantity": "producer.operator"}
    for keys, expected in (
        ({"constraints": [rule | {"none_of": ["reverse"]}]}, [Op.REVERSE, Op.CLAMP, Op.NEGATE]),
        ({"constraints": [rule | {"one_of": ["table"]}]}, [Op.REVERSE, Op.NEGATE]),
        (
            {"constraints": [rule | {"none_of": ["reverse"]}], "avoid": ["clamp"]},
            [Op.REVERSE, Op.NEGATE],
        ),
    ):
        joined = partition(graph, Target.define("npu", base="all", **keys)).graph
        assert [x.op for x in joined.main.operators if x.inputs] == expected
