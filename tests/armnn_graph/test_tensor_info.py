import numpy as np
import pytest

from testkit.layer_check import F32, S8, SYMM8, U8
from tosa_lower.armnn_graph import DataType, TensorInfo
from tosa_lower.errors import InvalidNetworkError


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (((2, -1), F32), r"\[2, -1\] has a negative dimension"),
        ((3, F32), "a shape is a sequence of integers, not 3"),
        (((2.5,), F32), "a shape is a sequence of integers"),
        (((2,), np.float32), "must be a DataType"),
        (((2,), F32, 0.5), "a FLOAT32 tensor takes no scale"),
        (((2,), S8, None, 3), "an offset or an axis needs a scale"),
        (((2,), S8, 0), "positive and finite, not 0"),
        (((2,), S8, -1), "positive and finite, not -1"),
        (((2,), S8, np.nan), "positive and finite, not nan"),
        (((2,), S8, 1e-60), "positive and finite"),
        (((2,), S8, 1e60), "positive and finite"),
        (((2,), U8, 1, -1), "from 0 to 255, not -1"),
        (((2,), S8, 1, 0.5), "whole number"),
        (((2,), SYMM8, 1, 1), "from 0 to 0, not 1"),
        (((2,), S8, [1, 2]), "2 scales and 1 offsets without an axis"),
        (((2, 3), S8, [1, 2], 0, 1), r"2 scales and 1 offsets for axis 1 of \[2, 3\]"),
        (((2, 3), S8, [1, 2], [1, 2, 3], 0), "2 scales and 3 offsets"),
        (((2, 3), S8, [1, 2], 0, 2), "axis 2 is outside a tensor of rank 2"),
    ],
)
def test_what_has_no_meaning_is_refused(arguments, message):
    with pytest.raises(InvalidNetworkError, match=message):
        TensorInfo(*arguments)


def test_the_types_are_arm_nns_ten_and_uint16():
    assert len({*DataType} - {DataType.QASYMM_U16}) == 10
    assert [str(dtype) for dtype in DataType if dtype.is_float] == [
        "FLOAT16",
        "FLOAT32",
        "BFLOAT16",
    ]


def test_equal_descriptions_are_equal_however_they_are_written():
    first = TensorInfo([2, 3], S8, np.array([0.1, 0.2, 0.3]), [4, 4, 4], axis=-1)
    second = TensorInfo(np.array([2, 3]), S8, np.float32([0.1, 0.2, 0.3]).tolist(), 4, axis=1)
    assert {first} == {second}
    assert TensorInfo((1, 3), S8, [0.1], axis=0) == TensorInfo((1, 3), S8, float(np.float32(0.1)))


def test_dequantize_follows_the_axis():
    info = TensorInfo((2, 2), U8, [0.5, 2], [1, 255], axis=0)
    assert info.dequantize(np.array([[0, 3], [0, 255]], np.uint8)).tolist() == [
        [-0.5, 1],
        [-510, 0],
    ]
