"""Models whose results have fixed shapes convert. Each test names its oracle."""

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import TensorType

import tosa_lower
from testkit import fixed_shapes
from testkit.arm import run_on_arm
from testkit.differential import at_boundary, difference, oracle_stream, runner_stream
from testkit.keras_loops import loop, varying, vector
from testkit.tflite_builder import Model
from tosa_lower.errors import UnsupportedError


def check(model, stream, want, exact=True):
    graph = tosa_lower.convert(model, match="litert").to_bytes()
    got = runner_stream(graph, stream)
    assert not difference(got, want, exact)
    assert not difference([run_on_arm(graph, [*map(at_boundary, stream[0])])], want[:1], exact)


@pytest.mark.parametrize(
    ("generator", "count"),
    [
        (fixed_shapes.strided_window, 40),
        (fixed_shapes.sliced_window, 4),
        (fixed_shapes.joined_slices, 12),
        (fixed_shapes.moving_pad, 4),
        (fixed_shapes.moving_range, 6),
        (fixed_shapes.no_bound, 25),
    ],
)
def test_random_models_agree_with_litert(generator, count):
    for seed in range(count):
        m, stream = generator(np.random.default_rng(seed))
        print(seed, m)
        model = m.to_bytes()
        check(model, stream, oracle_stream("litert", model, stream))


@pytest.mark.parametrize("seed", range(8))
def test_hadamard_rotation_agrees_with_literts_optimized_kernel(seed):
    m, stream = fixed_shapes.hadamard_rotation(np.random.default_rng(seed))
    model = m.to_bytes()
    check(model, stream, oracle_stream("litert-optimized", model, stream), exact=False)


def test_where_and_unique_of_constants_agree_with_litert():
    m, values = Model(), [5, 0, 2, 5, 0, 7]
    x, given = m.input("float32", [8]), m.constant(values)
    places = m.op("WHERE", [given], m.tensor("int64", [4, 1]))
    found = [m.tensor("int32", [4]), m.tensor("int32", [6])]
    m.op("UNIQUE", [given], found, idx_out_type=TensorType.INT32)
    for indices in (places, *found):
        m.output(m.op("GATHER", [x, indices], m.like(x, indices.shape), axis=0))
    model, stream = m.to_bytes(), [[np.arange(8, dtype=np.float32)]]
    check(model, stream, oracle_stream("litert", model, stream))


def test_inner_tensors_of_high_rank_agree_with_numpy():
    """Most of LiteRT's kernels stop at rank 6."""
    for seed in range(60):
        m, given, expected = fixed_shapes.high_rank(np.random.default_rng(seed))
        print(seed, m)
        check(m.to_bytes(), [[given]], [[expected]])


def test_a_loop_carries_a_tensor_of_high_rank_as_numpy_does():
    m, shape, order = Model(), [2] * 7, [1, 2, 3, 4, 5, 6, 0]
    flat = m.input("uint8", [128], 1.0)
    x = m.op("RESHAPE", [flat, m.constant(shape)], m.like(flat, shape))
    (x,) = loop(m, [x], 3, lambda b, i, x: [b.op("TRANSPOSE", [x, b.constant(order)], b.like(x))])
    m.output(m.op("RESHAPE", [x, m.constant([-1])], m.like(flat)))
    given = np.arange(100, 228, dtype=np.uint8)
    [[got]] = runner_stream(tosa_lower.convert(m.to_bytes()), [[given]])
    assert np.array_equal(got.view(np.uint8), given.reshape(8, 16).T.ravel())


def test_an_output_of_high_rank_is_refused():
    m = Model()
    x = m.input("float32", [128])
    m.output(m.op("RESHAPE", [x, m.constant([2] * 7)], m.like(x, [2] * 7)))
    with pytest.raises(UnsupportedError, match="rank"):
        tosa_lower.convert(m.to_bytes())


@pytest.mark.parametrize("reader", [None, "CONCATENATION", "SHAPE"])
def test_a_slice_whose_length_varies_is_refused(reader):
    m = Model()
    x, k = m.input("float32", [4]), m.input("int32", ())
    y = m.op("SLICE", [x, m.constant([0]), vector(m, k)], varying(m, x))
    if reader == "CONCATENATION":
        y = m.op(reader, [y, x], varying(m, x), axis=0)
    elif reader:
        y = m.op(reader, [y], m.tensor("int32", [1]))
    with pytest.raises(UnsupportedError, match="shape is computed at run time"):
        tosa_lower.convert(m.output(y).to_bytes())


def test_a_bound_past_int32_that_is_the_result_is_refused():
    m = Model()
    x = m.input("int64", [2])
    m.output(m.op("MAXIMUM", [x, m.constant(fixed_shapes.NO_BOUND, "int64")], m.like(x)))
    with pytest.raises(UnsupportedError, match="does not fit int32"):
        tosa_lower.convert(m.to_bytes())
