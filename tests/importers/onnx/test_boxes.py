"""NonMaxSuppression, whose result is padded. The oracle is ONNX Runtime."""

import numpy as np
import pytest

from testkit.onnx_builder import run_on_onnxruntime, text_model
from testkit.onnx_cases.sketch import Sketch
from tosa_lower import Runner, convert


@pytest.mark.parametrize("seed", range(16))
def test_the_real_rows_come_first(seed):
    """Boxes and scores lie on coarse grids, so that scores tie and overlaps meet the threshold."""
    d = Sketch("NonMaxSuppression", seed)
    (images, classes), most = d.numbers(2, 1, 3), d.choice([1, 4, 2**63 - 1])
    d.node(
        d.input(np.float32(d.rng.integers(0, 5, (images, 12, 4)))),
        d.input(np.float32(d.rng.integers(-1, 5, (images, classes, 12)) / 4)),
        d.constant([most]),
        d.either(np.float32([d.choice([1 / 2, 1 / 3])])) if d.chance(0.8) else "",
        d.either(np.float32([d.choice([0.5, 2])])) if d.chance() else "",
        center_point_box=d.randint(0, 1),
    )
    model, inputs = d.to_bytes(), list(d.inputs.values())
    rows, count = Runner(convert(model)).run(inputs)
    assert rows.shape == (images * classes * min(most, 12), 3)
    np.testing.assert_array_equal(rows[:count], run_on_onnxruntime(model, inputs)[0])
    assert (rows[count:] == -1).all()


def test_padded_boxes_can_be_gathered_and_are_counted():
    graph = """(float[1,3,4] boxes, float[1,1,3] scores) => (float[] best) {
        rows = NonMaxSuppression(boxes, scores, most) column = Gather <axis = 1> (rows, two)
        best = Gather <axis = 1> (boxes, column) }"""
    model = text_model(graph, weights={"most": np.int64([3]), "two": np.int64(2)})
    converted = convert(model)
    assert [value.name for value in converted.graph.main.outputs] == ["best", "rows:count"]
    assert "padded to 3 rows" in converted.notes[0]
    inputs = [np.float32([[[0, 0, 1, 1], [0, 0, 1, 1], [5, 5, 6, 6]]]), np.float32([[[1, 2, 3]]])]
    best, count = Runner(converted).run(inputs)
    np.testing.assert_array_equal(best[:, :count], run_on_onnxruntime(model, inputs)[0])
