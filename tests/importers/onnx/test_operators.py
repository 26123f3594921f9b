"""Each operator. The oracles are ONNX Runtime, and the stored outputs of ONNX's node tests.

These are samples: tools/differential_onnx.py and tools/onnx_node_tests.py run the whole.
"""

from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from testkit.onnx_builder import assert_matches_onnxruntime, text_model
from testkit.onnx_cases import CASES, PASSED, UNDECIDED, compare, drawn
from testkit.onnx_node_tests import DISPUTED, node_tests, outcome_of
from testkit.onnx_operators_page import NOTES, page, standard_operators
from tosa_lower import Runner, convert

_MANY_FORMS = {
    *("Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool", "Resize", "Pad", "Slice"),
    *("ImageNetwork", "Rearrangement", "ShapeArithmetic"),
}


@pytest.mark.parametrize("operator", sorted(CASES))
def test_random_models(operator):
    count = 16 if operator in _MANY_FORMS else 3
    outcomes = (compare(drawn(operator, seed)) for seed in range(20 * count))
    decided = (outcome for outcome in outcomes if outcome[0] != UNDECIDED)
    assert list(islice(decided, count)) == [(PASSED, "")] * count


def test_a_sample_of_the_node_tests():
    sample = [f for place, f in enumerate(node_tests()) if place % 12 == 0 or f.name in DISPUTED]
    outcomes = {folder.name: outcome_of(folder) for folder in sample}
    assert {k: v for k, v in outcomes.items() if v[0] in ("wrong", "crashed")} == {}
    assert Counter(verdict for verdict, _ in outcomes.values())["passed"] > 0.7 * len(sample)


@pytest.mark.parametrize("operator", ["Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Asin", "Atan"])
def test_formulas_keep_their_digits_at_the_extremes(operator):
    """The oracle is NumPy in float64."""
    sizes = np.float32([0, 1e-20, 1e-4, 0.5, 1, 1.001, 89, 127, 129, 1e30, np.inf, np.nan])
    x = np.concatenate([sizes, -sizes])
    model = text_model(f"(float[24] x) => (float[24] y) {{ y = {operator}(x) }}")
    with np.errstate(all="ignore"):
        wanted = getattr(np, operator.replace("A", "arc").lower())(np.float64(x)).astype(np.float32)
    np.testing.assert_allclose(Runner(convert(model)).run([x])[0], wanted, rtol=1e-5)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Concat <axis = 1> (none, x)",
        "t = Relu(none) y = Concat <axis = 1> (x, t)",
        "t = ReduceSum(none, one) y = Add(x, t)",
        "t = ReduceMax(none, one) y = Max(x, t)",
        "t = Transpose(none) u = MatMul(none, t) y = MatMul(u, x)",
    ],
)
def test_an_empty_tensor_inside(nodes):
    weights = {"one": np.int64([1])}
    graph = f"(float[2,3] x) => (float[2,3] y) {{ none = Slice(x, one, one, one) {nodes} }}"
    x = np.float32([[-1, 0, 2], [3, -4, 5]])
    assert_matches_onnxruntime(text_model(graph, weights=weights), x)


def test_the_page_of_operators_is_current():
    written = Path(__file__).parents[3] / "docs" / "onnx-operators.md"
    assert written.read_text(encoding="utf-8") == page(), "run python tools/operators_page.py"
    assert NOTES.keys() <= set(standard_operators())
