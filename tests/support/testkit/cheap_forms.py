"""Holding a layer's cheap form, and its plain one, to an oracle."""

import numpy as np

from testkit.arm import run_on_arm
from testkit.differential import at_boundary
from testkit.tflite_builder import Model
from tosa_lower import Runner, convert
from tosa_lower.verifier.oracles import Oracle

#: One with everything, one with an NPU's limits, and one with no extension at all.
TARGETS = ("all", "ethos-u55", "pro-int")


def every_code(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


def random_codes(rng, dtype, shape):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def operators(model, **options):
    """The names of the TOSA operators that compute something."""
    main = convert(model.to_bytes(), **options).graph.main
    return [operator.op.name for operator in main.operators if operator.inputs]


def assert_as_oracle(model, inputs, oracle="micro", targets=TARGETS, arm=True):
    """The plain lowering, and the default one for each target, give the oracle's outputs."""
    data = model.to_bytes()
    expected = [at_boundary(y) for y in Oracle(oracle, data).run(inputs)]
    variants = [{"target": target} for target in targets] + [{"optimize": False}]
    for options in variants:
        graph = convert(data, match=oracle, **options).to_bytes()
        runs = [Runner(graph, engine="numpy").run(inputs)]
        if arm and options is variants[0]:
            runs.append(run_on_arm(graph, [at_boundary(x) for x in inputs]))
        for outputs in runs:
            for index, (got, wanted) in enumerate(zip(outputs, expected, strict=True)):
                if not np.array_equal(at_boundary(got), wanted):
                    np.testing.assert_array_equal(
                        at_boundary(got), wanted, f"{options}, output {index} of {model}"
                    )


class Pairs(Model):
    """A model of many binary operators, each of which meets every pair of 8-bit codes."""

    def __init__(self):
        super().__init__()
        self.arrays = []

    def operand(self, values, scale, zero_point=0, *, constant=False):
        if constant:
            return self.constant(values, None, scale, zero_point)
        self.arrays.append(values)
        return self.input(values.dtype, values.shape, scale, zero_point)

    def pair(self, operator, dtype, left, right, result, constant=None, **options):
        """`left`, `right` and `result` are scales with zero points; a None result is boolean."""
        codes = every_code(dtype)
        operands = [
            self.operand(codes.reshape(shape), *quantization, constant=side == constant)
            for side, (shape, quantization) in enumerate([((256, 1), left), ((1, 256), right)])
        ]
        y = self.tensor(dtype, (256, 256), *result) if result else self.tensor("bool", (256, 256))
        return self.output(self.op(operator, operands, y, **options))
