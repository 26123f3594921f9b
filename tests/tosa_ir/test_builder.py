import numpy as np
import pytest

from tosa_lower.errors import InvalidGraphError
from tosa_lower.tosa_ir import Builder, DType, Op, ResizeMode, check

INT8, INT16, INT32, FP16, FP32 = DType.INT8, DType.INT16, DType.INT32, DType.FP16, DType.FP32


def test_every_operator_has_a_method():
    other_names = {Op.VARIABLE_READ: "read", Op.VARIABLE_WRITE: "write"}
    assert len(Op) == 75
    assert all(callable(getattr(Builder, other_names.get(op, op.name.lower()))) for op in Op)


def test_types_and_shapes_are_inferred():
    b = Builder(location="here")
    x = b.input("x", INT8, (1, 9, 8, 3))
    weights, bias = b.const(np.ones((5, 3, 2, 3), np.int8)), b.const([0])
    results = [
        b.conv2d(x, weights, bias, pad=(1, 1, 0, 0), stride=(2, 2)),
        b.transpose_conv2d(x, weights, bias, stride=(2, 1)),
        b.resize(x, scale=(2, 1, 2, 1), border=(1, 1), mode=ResizeMode.BILINEAR),
        b.argmax(x, 1),
        b.reshape(x, (-1, 4)),
        b.pad(x, [(0, 0), (1, 2), (0, 0), (0, 1)], -7),
        b.mul(x, b.const(np.ones((2, 1, 1, 3)), INT8)),
    ]
    assert [value.type for value in results] == [
        "int32[1, 5, 4, 5]",
        "int32[1, 19, 9, 5]",
        "int32[1, 18, 16, 3]",
        "int32[1, 8, 3]",
        "int8[54, 4]",
        "int8[1, 12, 8, 4]",
        "int32[2, 9, 8, 3]",
    ]
    assert not check(b.graph(*results)).violations
    assert {operator.location for operator in b.block.operators} == {"here"}


def test_half_precision_accumulates_in_fp32_unless_told():
    b = Builder()
    x = b.input("x", FP16, (1, 2, 2, 1))
    b.avg_pool2d(x, kernel=(2, 2))
    assert b.block.operators[-1].attributes["acc_type"] is FP32
    b.avg_pool2d(x, kernel=(2, 2), acc_type=FP16)
    assert b.block.operators[-1].attributes["acc_type"] is FP16


def test_a_fitting_constant_is_not_copied():
    view = np.arange(24, dtype=np.int8).reshape(4, 6).T
    assert Builder().const(view).data is view


@pytest.mark.parametrize(
    ("numbers", "dtype"),
    [
        ([128], INT8),
        ([0, 1, -129], INT8),
        (np.array([200, 1, 1], np.uint8), INT8),
        (np.array([-8], np.int8), DType.INT4),
        ([1 << 47], DType.INT48),
        ([1 << 31], None),
        ([1 << 70], INT32),
        ([0.5], INT32),
        ([np.nan, 1, 1], INT16),
        ([1e6], FP16),
        ([2], DType.BOOL),
    ],
)
def test_a_constant_never_wraps(numbers, dtype):
    with pytest.raises(InvalidGraphError, match="does not fit"):
        Builder().const(numbers, dtype)


def test_unsigned_zero_points_are_given_unsigned():
    b = Builder()
    b.rescale(b.input("x", INT8, (4,)), INT8, 1 << 30, 30, input_zp=200, input_unsigned=True)
    assert b.block.operators[-1].inputs[3].data.tolist() == [-56]
    with pytest.raises(InvalidGraphError, match="-1 does not fit unsigned int8"):
        b.rescale(b.block.inputs[0], INT8, 1 << 30, 30, input_zp=-1, input_unsigned=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b, x: b.add(x, x), "ADD: TOSA 1.0 does not have .* types"),
        (lambda b, x: b.cast(x, INT8), "CAST: TOSA 1.0 does not have"),
        (lambda b, x: b.clamp(x, 3, 2), "min_val=3, max_val=2"),
        (lambda b, x: b.reshape(x, (5,)), "number of elements"),
        (lambda b, x: b.slice(x, (1, 1), (2, 3)), "inside the input"),
        (lambda b, x: b.concat([], 0), "it takes input1"),
        (lambda b, x: b.max_pool2d(x, kernel=(1, 1)), "input must have rank 4"),
        (lambda b, x: b.rescale(x, INT8, [1, 2], [30, 30]), r"must have shape \[3\]"),
        (lambda b, x: b.variable("v", [1, 2]), "int8, fp16 or fp32, not int32"),
        (lambda b, x: b.read(x), "only a variable"),
        (lambda b, x: b.write(b.variable("v", [1], INT8), x), "shapes must agree"),
    ],
)
def test_a_wrong_call_raises_at_once(call, message):
    b = Builder()
    with pytest.raises(InvalidGraphError, match=message):
        call(b, b.input("x", INT8, (2, 3)))
    assert all(not operator.inputs for operator in b.block.operators)


def test_two_blocks_cannot_share_a_name():
    b = Builder()
    with pytest.raises(InvalidGraphError, match='already named "branch"'):
        b.cond_if(b.const(True), [], b.nested("branch").block, b.nested("branch").block)
