"""Small TOSA graphs for the evaluator's tests, and running them on every engine."""

import numpy as np
import pytest

from testkit.arm import run_on_arm
from tosa_lower import Runner, serializer
from tosa_lower.errors import UnpredictableError
from tosa_lower.tosa_ir import Builder, DType

ENGINES = ("numpy", "compiled")
_TYPES = {dtype.numpy: dtype for dtype in DType if dtype not in (DType.INT4, DType.SHAPE)}


def graph_of(build, *arrays):
    """The graph of `build(builder, *inputs)`, which gives one value or several."""
    b = Builder(location="the test")
    inputs = [b.input(f"x{i}", _TYPES[x.dtype], x.shape) for i, x in enumerate(arrays)]
    results = build(b, *inputs)
    return b.graph(*(results if isinstance(results, list | tuple) else [results]))


def assert_same(got, expected):
    for x, y in zip(got, expected, strict=True):
        np.testing.assert_array_equal(x, y, strict=True)


def evaluate(build, *arrays):
    """The outputs, after checking that the engines agree on them."""
    graph = graph_of(build, *arrays)
    plain, compiled = (Runner(graph, engine=engine).run(arrays) for engine in ENGINES)
    assert_same(compiled, plain)
    return plain


def assert_equals_arm(build, *arrays):
    data = serializer.to_bytes(graph_of(build, *arrays))
    assert_same(evaluate(build, *arrays), run_on_arm(data, arrays))


def unpredictable(build, *arrays):
    """The message, after checking that the engines give the same one."""
    messages = set()
    for engine in ENGINES:
        with pytest.raises(UnpredictableError) as caught:
            Runner(graph_of(build, *arrays), engine=engine).run(arrays)
        messages.add(str(caught.value))
    (message,) = messages
    return message


def codes(rng, shape, dtype=np.int8):
    """Random integers over the whole type."""
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def i32(*numbers):
    return np.array(numbers, np.int32)
