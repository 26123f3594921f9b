import pytest

from testkit.tosa_graphs import make_case, small_network
from tosa_lower.tosa_ir.printer import summarize, to_text


def test_text_shows_parameters_where_they_are_used():
    lines = to_text(small_network(location="conv\x1b[2J")).splitlines()
    assert lines[:2] == ["block main(%x: int8[1, 6, 6, 32]):", r"  # conv\x1b[2J"]
    assert "CONV2D(%x, %t0, %t1, input_zp=[-3], weight_zp=[0], pad=[0, 0, 0, 0]," in lines[4]
    assert lines[-2:] == ["  12  %y: int8[1, 64] = RESHAPE(%t10, shape=[1, 64])", "  return %y"]


def test_summary():
    summary = summarize(small_network())
    assert summary["inputs"] == [{"name": "x", "dtype": "int8", "shape": [1, 6, 6, 32]}]
    assert summary["operator_counts"]["CONST"] == 8
    assert summary["weight_bytes"] == 4 * 9 * 32 + 16 + 1 + 1 + 16 + 4 + 4 + 1


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("conv2d/conv2d_fp32_same3x3", 5 * 6 * 19 * 9 * 8),
        ("depthwise_conv2d/depthwise_conv2d_fp32_same3x3", 5 * 6 * 8 * 9),
        ("transpose_conv2d/transpose_conv2d_fp32_same3x3", 4 * 4 * 8 * 19 * 9),
        ("matmul/matmul_fp32_batched", 3 * 5 * 19 * 7),
    ],
)
def test_multiply_accumulates(name, count):
    assert summarize(make_case(f"operator/{name}").graph)["multiply_accumulates"] == count
