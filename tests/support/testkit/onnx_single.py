"""Models of one ONNX operator, held to ONNX Runtime.

Single("TopK", x, Fixed([2]), outputs=2, axis=0).check()
"""

import os

import numpy as np
import onnx
import pytest
from onnx import helper

from testkit.differential import difference
from testkit.onnx_builder import run_on_onnxruntime
from tosa_lower import Runner, convert


def seeded(count):
    """Run a test with `count` generators as `rng`. ONNX_SEEDS=100 asks for a longer run."""
    seeds = range(int(os.environ.get("ONNX_SEEDS", count)))
    return pytest.mark.parametrize("rng", seeds, indirect=True)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def sizes(rng, count, least=1, most=4):
    return rng.integers(least, most + 1, count).tolist()


def floats(rng, *shape, spread=1):
    return rng.uniform(-spread, spread, shape).astype(np.float32)


class Fixed:
    """An operand that is a constant of the model."""

    def __init__(self, data, dtype=None):
        self.data = np.asarray(data, dtype)


class Single:
    """An operand is an array, Fixed or None. An attribute that is None is left out."""

    def __init__(self, operator, *operands, opset=22, outputs=1, **attributes):
        named = {f"x{i}": x for i, x in enumerate(operands) if x is not None}
        given = {name: x for name, x in named.items() if not isinstance(x, Fixed)}
        results = [f"y{i}" for i in range(outputs)]
        names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
        while not names[-1]:  # ONNX Runtime's DFT crashes on an empty name at the end
            names.pop()
        graph = helper.make_graph(
            [helper.make_node(operator, names, results, **attributes)],
            "main",
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for n, x in given.items()
            ],
            [onnx.ValueInfoProto(name=name) for name in results],
            [onnx.numpy_helper.from_array(x.data, n) for n, x in named.items() if n not in given],
        )
        model = helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]
        )
        self.model, self.inputs = model.SerializeToString(), list(map(np.asarray, given.values()))

    def ours(self, **options):
        return Runner(convert(self.model, **options)).run(self.inputs)

    def theirs(self):
        return run_on_onnxruntime(self.model, self.inputs)

    def check(self, expected=None, exact=False):
        expected = self.theirs() if expected is None else expected
        problem = difference([self.ours()], [expected], exact)
        assert not problem, problem
