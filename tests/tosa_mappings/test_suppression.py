"""The order in which NON_MAX_SUPPRESSION gives equal scores, against LiteRT."""

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.differential import difference, oracle_stream, runner_stream
from testkit.tflite_builder import Model
from tosa_lower import convert


def suppression(count, kept, sigma=0.0):
    m = Model()
    operands = [m.input("float32", (count, 4)), m.input("float32", (count,))]
    operands += map(m.constant, [kept, 0.4, 0.1, sigma])
    results = [m.tensor("int32", (kept,)), m.tensor("float32", (kept,)), m.tensor("int32", ())]
    return m.output(*m.op("NON_MAX_SUPPRESSION_V5", operands, results)).to_bytes()


def apart(count):
    return np.float32(np.arange(count)[:, None] + [0, 0, 1, 1])


@pytest.mark.parametrize("sigma", [0.0, 0.5])
@pytest.mark.parametrize("count", [1, 2, 7, 8, 150])
def test_equal_scores_are_in_the_order_of_litert(count, sigma):
    rng, model = np.random.default_rng(count), suppression(count, 30, sigma)
    stream = [
        [np.float32(rng.random((count, 4))), np.float32(rng.integers(0, levels, count) / 4)]
        for levels in (2, 5, 50)
    ]
    graph, want = convert(model).to_bytes(), oracle_stream("litert", model, stream)
    assert not difference(runner_stream(graph, stream), want, exact=not sigma)
    assert not difference([run_on_arm(graph, stream[0])], want[:1], exact=not sigma)


def test_without_loops_the_first_of_equal_scores_wins():
    model, stream = suppression(7, 7), [[apart(7), np.ones(7, np.float32)]]
    [[indices, _, _]] = runner_stream(convert(model, target="pro-int+pro-fp"), stream)
    [[theirs, _, _]] = oracle_stream("litert", model, stream)
    assert indices.tolist() == sorted(theirs) != theirs.tolist()


@pytest.mark.parametrize("scores", [[1, 1], [1, 0.5]])
def test_a_box_without_area_is_kept_once(scores):
    stream = [[np.zeros((2, 4), np.float32), np.float32(scores)]]
    [[indices, _, count]] = runner_stream(convert(suppression(2, 4)), stream)
    assert (indices.tolist(), count) == ([0, 1, 0, 0], 2)
