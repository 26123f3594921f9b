"""Float islands of particular forms, for a target without floats. The oracle is LiteRT."""

import numpy as np
import pytest

from testkit.differential import difference, oracle_stream, runner_stream
from testkit.tflite_builder import Model, Tensor
from tosa_lower import convert
from tosa_lower.errors import UnsupportedError

SHAPE = (1, 4, 6, 2)
STEP = 2**-5
TIES = np.float32(np.arange(-23.5, 24) * STEP).reshape(SHAPE)
TRIANGLE = np.tril(np.ones((4, 6), np.float32))[..., None]


class Floats(Model):
    def apply(self, operator, *operands, shape=SHAPE, dtype="float32", **options):
        tensors = [x if isinstance(x, Tensor) else self.constant(x) for x in operands]
        return self.op(operator, tensors, self.tensor(dtype, shape), **options)

    def mask(self, dtype="int32", shape=SHAPE):
        return self.apply("CAST", self.input(dtype, shape), shape=shape)

    def real(self, dtype="int8"):
        scale = 4 / np.iinfo(dtype).max
        return self.apply("DEQUANTIZE", self.input(dtype, SHAPE, scale, 3 * (dtype == "int8")))

    def finish(self, x):
        if x.dtype == "float32":
            x = self.op("QUANTIZE", [x], self.tensor("int8", x.shape, STEP, 5))
        return self.output(x).to_bytes()


def filled_where_inverted(m):
    inverted = m.apply("SUB", 1.0, m.mask("int64"))
    return m.apply("SELECT_V2", m.apply("CAST", inverted, dtype="bool"), -1e4, inverted)


def sign_of_an_overflow(m):
    """Its only zero lies between two inputs that give the same result."""
    difference = m.apply("MUL", m.apply("SUB", m.mask(), 2.0), 3e38)
    return m.apply("CAST", m.apply("NOT_EQUAL", difference, 0.0, dtype="bool"))


WINDOW = {"stride_h": 2, "stride_w": 2, "filter_height": 3, "filter_width": 3, "padding": "SAME"}
ISLANDS = {
    "filled_where_inverted": filled_where_inverted,
    "sign_of_an_overflow": sign_of_an_overflow,
    "compared": lambda m: m.apply("CAST", m.apply("EQUAL", m.mask(), 3.0, dtype="bool")),
    "causal_mask": lambda m: m.apply("MUL", m.mask(shape=(1, 1, 6, 1)), TRIANGLE.repeat(2, 2)),
    "causal_bool": lambda m: m.apply("MUL", m.mask("bool"), TRIANGLE),
    "causal_int16": lambda m: m.apply("ADD", m.real("int16"), (TRIANGLE - 1) * 1e4),
    "repeated_constant": lambda m: m.apply("MUL", m.real(), np.full(SHAPE, 0.3, np.float32)),
    "joined_with_ties": lambda m: m.apply(
        "CONCATENATION", m.real(), TIES, shape=(2, *SHAPE[1:]), axis=0
    ),
    "nearest": lambda m: m.apply(
        "RESIZE_NEAREST_NEIGHBOR", m.real(), [8, 12], shape=(1, 8, 12, 2), align_corners=False
    ),
    "max_pool": lambda m: m.apply("MAX_POOL_2D", m.real(), shape=(1, 2, 3, 2), **WINDOW),
    "minimum": lambda m: m.apply("REDUCE_MIN", m.real(), [1], shape=(1, 6, 2), keep_dims=False),
    "argmax": lambda m: m.apply(
        "ARG_MAX", m.real(), 2, shape=(1, 4, 2), dtype="int32", output_type="int32"
    ),
}


def sample(tensor, rng):
    if tensor.scale is not None:
        limits = np.iinfo(tensor.dtype)
        return rng.integers(limits.min, limits.max + 1, tensor.shape).astype(tensor.dtype)
    return rng.choice([-900, -7, -1, 0, 1, 2, 3, 4, 6, 900], tensor.shape).astype(tensor.dtype)


@pytest.mark.parametrize("name", ISLANDS)
def test_it_becomes_integer_and_equals_the_oracle(name):
    m, rng = Floats(), np.random.default_rng(0)
    model = m.finish(ISLANDS[name](m))
    stream = [[sample(x, rng) for x in m.inputs] for _ in range(8)]
    got = runner_stream(convert(model, target="ethos-u85"), stream)
    assert not difference(got, oracle_stream("litert", model, stream))


@pytest.mark.parametrize(
    "island",
    [lambda m: m.apply("SIN", m.mask()), lambda m: m.apply("FLOOR_MOD", m.mask(), 2.0)],
    ids=["sine", "parity"],
)
def test_an_int32_that_never_saturates_has_no_table(island):
    m = Floats()
    with pytest.raises(UnsupportedError, match="PRO-FP"):
        convert(m.finish(island(m)), target="pro-int")


def test_an_int16_island_that_only_clamps_needs_no_extension():
    m = Floats()
    y = m.op("QUANTIZE", [m.apply("RELU", m.real("int16"))], m.like(m.inputs[0]))
    model, stream = m.finish(y), [[sample(m.inputs[0], np.random.default_rng(0))]]
    got = runner_stream(convert(model, target="pro-int"), stream)
    assert not difference(got, oracle_stream("litert", model, stream))
