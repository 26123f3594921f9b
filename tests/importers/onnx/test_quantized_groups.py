"""Quantized ONNX groups, at random. The oracle is ONNX Runtime."""

import pytest

from testkit.onnx_groups import FAMILIES, check_group

EXACT = ["integer_convolution", "integer_matrix_product", "integer_general_product", "global_pool"]
EXACT += ["arithmetic", "movement"]  # for some scales and types


@pytest.mark.parametrize("family", FAMILIES)
def test_each_code_is_equal_or_a_step_away_at_a_tie(family):
    for seed in range(12):
        check_group(family, seed, optimize=seed % 4 != 3)


@pytest.mark.parametrize("target", ["all", "pro-int"])
@pytest.mark.parametrize("family", EXACT)
def test_match_onnxruntime_is_exact_with_floats_or_without(family, target):
    for seed in range(100, 108):
        check_group(family, seed, match="onnxruntime", target=target)
