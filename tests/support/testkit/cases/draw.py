"""A model under construction, and the random choices that its generator makes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from testkit.cases import narrowings
from testkit.tflite_builder import Model

NARROW = ("int8", "uint8", "int16")
LARGE = 400_000  # elements
ACTIVATIONS = ("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")
EXTREMES = ("nan", "infinite", "zero", "subnormal", "tiny", "huge")  # kinds of float
INT32_MAX = 2**31 - 1


def half_range(dtype):
    return {"int2": 2, "int4": 8, "int16": 2**15, "int32": 2**20}.get(dtype, 128)


def reach(tensor):
    """Roughly the largest real value in a tensor."""
    return 3.0 if tensor.scale is None else float(np.max(tensor.scale)) * half_range(tensor.dtype)


def noise(rng, tensor, wide=False):
    """Values that favour ties, repeats and the ends of the range. `wide` frees 32 bits."""
    shape, dtype = tensor.shape, np.dtype(tensor.dtype)
    if dtype.kind == "b":
        return rng.random(shape) < rng.choice([0.1, 0.5, 0.5, 0.9])
    if dtype.kind == "f":
        values = rng.normal(0, 1.5, shape)
        return np.where(rng.random(shape) < 0.25, np.round(values * 2) / 2, values)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if dtype.itemsize > 2:
        low, high = (-(2**31), 2**31 - 1) if wide else (-1000, 1000)
    size, codes = math.prod(shape), high - low + 1
    if size >= codes:
        return rng.permutation(np.arange(size) % codes + low).reshape(shape)
    values, kind = rng.integers(low, high, shape, endpoint=True), rng.random()
    if kind < 0.3:
        spread = 2.0 ** rng.uniform(0, math.log2(codes) - 1, shape)
        near = np.ravel(tensor.zero_point)[0] + np.round(rng.normal(0, 1, shape) * spread)
        values = np.clip(near, low, high)
    return np.where(
        rng.random(shape) < (0.8 if kind > 0.93 else 0.05), rng.choice([low, high], shape), values
    )


wide = partial(noise, wide=True)


def extreme_floats(rng, tensor, kinds):
    """Floats of the given kinds, of either sign."""
    limits, shape = np.finfo(tensor.dtype), tensor.shape

    def spread(low, high):
        inside = 2.0 ** rng.uniform(math.log2(low), math.log2(high), shape)
        return np.where(rng.random(shape) < 0.2, rng.choice([low, high], shape), inside)

    least, normal, most = map(float, (limits.smallest_subnormal, limits.tiny, limits.max))
    sizes = {
        "nan": np.nan,
        "infinite": np.inf,
        "zero": 0.0,
        "subnormal": spread(least, normal - least),
        "tiny": spread(normal, 2**-4),
        "huge": spread(2**4, most),
    }
    chosen = rng.integers(len(kinds), size=shape)
    return np.choose(chosen, [sizes[kind] for kind in kinds]) * rng.choice([-1, 1], shape)


def large_integers(rng, tensor, largest):
    """Integers of every length up to `largest`, of either sign."""
    sizes = np.minimum(2.0 ** rng.uniform(0, math.log2(largest) + 2, tensor.shape), largest)
    values = sizes.astype(np.int64) * rng.choice([-1, 1], tensor.shape)
    return np.where(values == -INT32_MAX, -INT32_MAX - 1, values)


def between(low, high):
    """Values from `low` to `high`, both included."""

    def sample(rng, tensor):
        if np.dtype(tensor.dtype).kind == "f":
            return rng.uniform(low, high, tensor.shape)
        return rng.integers(low, high, tensor.shape, endpoint=True)

    return sample


def positive(rng, tensor):
    """Real values above zero. A quantized tensor needs room above its zero point."""
    if np.dtype(tensor.dtype).kind == "f":
        return np.exp(rng.uniform(-6, 6, tensor.shape))
    values, zero = noise(rng, tensor), tensor.zero_point
    return np.where(values > zero, values, between(zero + 1, zero + 20)(rng, tensor))


@dataclass(frozen=True)
class Final:
    """A sampler among whose values no extremes are strewn. It needs a narrowing as its reason."""

    sample: Callable


class Draw(Model):
    """Scales have one of three styles: typical, powers of two that force ties, or extreme.

    In half of the models, extreme floats and large integers are strewn among the usual values.
    `lifted` is a narrowing to ignore.
    """

    def __init__(
        self, operator, type_name, rng, plain=False, float_weights=False, large=False, lifted=None
    ):
        super().__init__()
        self.operator, self.type, self.rng, self.plain = operator, type_name, rng, plain
        self.dtype, _, self.other_type = type_name.replace(">", "/").partition("/")
        has_integer_weights = self.dtype == "float32" and "/int" in type_name
        self.hybrid = has_integer_weights and operator != "EMBEDDING_LOOKUP"
        self.style = self.choice("typical", "typical", "typical", "ties", "ties", "extreme")
        self.large = large
        if large:
            self.style = "typical"
        self.chain = None  # in a chain: the tensors so far
        self.operands, self.results, self.options = [], [], {}  # of the last `emit`
        self._samplers, self._float_weights = [], float_weights
        self.lifted, self.has_lifted = lifted, False
        self._extreme_share = self.choice(0, 0, 0, 0.03, 0.2, 0.7)
        self._extremes, self._largest = EXTREMES, INT32_MAX
        if self.hybrid:
            self.omit(narrowings.HYBRID_EXTREMES, *EXTREMES)
            self.keep_scales_usual(narrowings.HYBRID_EXTREMES)

    # Narrowings. A limit holds for every input, and for the constants that are made after it.

    def avoids(self, narrowing):
        """Whether to keep clear of what `narrowing` describes: always, unless it is lifted."""
        assert narrowing.covers(self.operator), f"{self.operator} is not in {narrowing}"
        self.has_lifted |= narrowing is self.lifted
        return narrowing is not self.lifted

    def omit(self, narrowing, *kinds):
        """Draw no floats of these kinds."""
        if self.avoids(narrowing):
            self._extremes = tuple(kind for kind in self._extremes if kind not in kinds)

    def limit_integers(self, largest):
        """Draw no int32 or int64 noise larger than this."""
        if self.avoids(narrowings.INT32_OVERFLOW):
            self._largest = largest

    def keep_scales_usual(self, narrowing):
        if self.style == "extreme" and self.avoids(narrowing):
            self.style = "typical"

    def prepare_sums(self, terms=2**16):
        """Draw values of which this many can be added up in any order."""
        if self.dtype.startswith("float"):
            self.omit(narrowings.HUGE_TERMS, "huge")
        elif self.dtype in ("int32", "int64"):
            self.limit_integers(INT32_MAX // terms)

    # Choices

    def int(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def choice(self, *options):
        return options[self.int(0, len(options) - 1)]

    def shape(self, lowest=0, highest=5):
        rank = self.int(lowest, highest) or self.int(lowest, highest)
        return tuple(self.ints(rank, 1, (0, 40, 12, 7, 5, 4, 3)[rank]))

    def batched(self, shape):
        """For a large model, `shape` with its first axis stretched."""
        if not self.large:
            return shape
        return (LARGE // math.prod(shape[1:]), *shape[1:])

    def axis(self, rank):
        """An axis, and a way to write it that may count from the end."""
        axis = self.int(0, rank - 1)
        return axis, axis - rank * self.chance(0.3)

    def axes(self, rank, fewest=1):
        return self.rng.permutation(rank)[: self.int(fewest, rank)].tolist()

    def broadcastable(self, shape, grow=True):
        """A shape that broadcasts against `shape`; unless `grow`, without enlarging it."""
        if self.chance(0.35):
            return tuple(shape)
        other = [self.int(1, 3) if n == 1 and grow else self.choice(n, n, 1) for n in shape]
        return tuple(other[self.choice(0, self.int(0, len(shape))) :])

    def scale(self, near, size=None):
        spread = 1
        if self.style == "extreme":
            spread = 5 if self.avoids(narrowings.DISTANT_SCALES) else 30
        exponent = math.log2(near) + self.rng.uniform(-spread, spread, size)
        return 2.0 ** (np.round(exponent) if self.style == "ties" else exponent)

    def zero_point(self, dtype):
        if dtype not in NARROW or (dtype == "int16" and self.avoids(narrowings.INT16_ZERO_POINT)):
            return 0
        signed = self.choice(-128, 127, 0, self.int(-128, 127), self.int(-40, 40), self.int(-9, 9))
        return signed + 128 * (dtype == "uint8")

    def quantization(self, dtype=None, reach=None):
        """Keywords for a tensor whose real values go to about `reach`."""
        dtype = dtype or self.dtype
        if dtype not in NARROW or self.plain:
            return {}
        if reach is None:
            reach = 2 ** self.rng.uniform(*((-6, 6) if self.style == "extreme" else (-1, 3)))
        return {
            "scale": self.scale(reach / half_range(dtype)),
            "zero_point": self.zero_point(dtype),
        }

    def activation(self, output):
        name = self.choice(*ACTIVATIONS) if self.avoids(narrowings.FUSED_TANH) else "TANH"
        if (output.scale or 1) < 1e-8 and self.avoids(narrowings.ACTIVATION_PAST_INT32):
            name = "NONE"
        return {"fused_activation_function": name}

    # Tensors

    def x(self, shape, dtype=None, values=noise, reach=None, **quantization):
        """An input. `values(rng, tensor)` samples it."""
        dtype = dtype or self.dtype
        self._samplers.append(self.strewn(values))
        return self.input(dtype, shape, **(quantization or self.quantization(dtype, reach)))

    def main(self, lowest=0, highest=5, shape=None, **keywords):
        """The first operand: a new input or, in a chain, the last result."""
        if not self.chain:
            return self.x(self.batched(shape or self.shape(lowest, highest)), **keywords)
        x = self.chain[-1]
        if lowest <= len(x.shape) <= highest:
            return x
        shape = (1,) * (lowest - len(x.shape)) + x.shape
        shape = (math.prod(shape[: len(shape) - highest + 1]), *shape[len(shape) - highest + 1 :])
        return self.op("RESHAPE", [x, self.constant(shape)], self.like(x, shape))

    def operand(self, shape, dtype=None, values=noise, reach=None, **quantization):
        """An input or a constant."""
        if self.chance(0.6):
            return self.x(shape, dtype, values, reach, **quantization)
        return self.fixed(shape, dtype, values, reach, **quantization)

    def fixed(self, shape, dtype=None, values=noise, reach=None, **quantization):
        """A random constant."""
        dtype = dtype or self.dtype
        quantization = quantization or self.quantization(dtype, reach)
        model = Model().tensor(dtype, shape, **quantization)
        return self.constant(self.strewn(values)(self.rng, model), dtype, **quantization)

    def strewn(self, values):
        """The sampler `values`, with extremes among its floats, or among its 32-bit noise."""
        if isinstance(values, Final):
            return values.sample

        def sample(rng, tensor):
            usual = values(rng, tensor)
            if tensor.dtype.startswith("float") and self._extremes:
                extreme = extreme_floats(rng, tensor, self._extremes)
            elif tensor.dtype in ("int32", "int64") and values is noise:
                extreme = large_integers(rng, tensor, self._largest)
            else:
                return usual
            return np.where(rng.random(tensor.shape) < self._extreme_share, extreme, usual)

        return sample

    def replacing(self, values, is_avoided, substitute):
        """The sampler `values`, extremes included, but with `substitute` for what is avoided."""

        def sample(rng, tensor):
            drawn = np.asarray(self.strewn(values)(rng, tensor)).astype(tensor.dtype)
            return np.where(is_avoided(drawn, tensor), substitute(tensor), drawn)

        return Final(sample)

    def indices(self, values, types=("int32", "int32", "int64")):
        return self.constant(values, self.choice(*types))

    def result(self, shape, reach=None, dtype=None):
        return self.tensor(dtype or self.dtype, shape, **self.quantization(dtype, reach))

    def relabelled(self, x, shape):
        """Like `x`, but now and then with another quantization, which the kernel ignores."""
        return (
            self.result(shape, reach(x))
            if not self.chain and self.chance(0.1)
            else self.like(x, shape)
        )

    def weights(self, shape, fan_in, axis=None, dtype=None):
        """Constant weights with a gain of about one. With `axis`, often one scale a channel."""
        dtype = dtype or self.other_type or {"int16": "int8"}.get(self.dtype, self.dtype)
        if dtype == "float32":
            return self.constant(self.rng.normal(0, fan_in**-0.5, shape), dtype)
        top = half_range(dtype) - 1
        least = -top if self.hybrid and self.avoids(narrowings.HYBRID_LOWEST) else -top - 1
        codes = self.rng.integers(least, top, shape, endpoint=True)
        per_axis = axis is not None and dtype != "uint8" and self.chance(0.6)
        if self.hybrid and self.operator == "DEPTHWISE_CONV_2D":
            per_axis |= self.avoids(narrowings.HYBRID_OPTIONS)
        scale = self.scale(1.7 * fan_in**-0.5 / top, shape[axis] if per_axis else None)
        if per_axis and self.style == "extreme":
            scale[self.int(0, shape[axis] - 1)] *= 2.0 ** -self.int(8, 30)  # a dead channel
        if self.style == "ties" and self.chance():
            codes = codes // (top // 4 + 1) * (top // 8 + 1)  # few low bits, so many ties
        if self._float_weights:
            along = [-1 if a == axis else 1 for a in range(len(shape))]
            return self.constant(codes * np.reshape(np.float32(scale), along), "float32")
        if dtype == "uint8":
            return self.constant(
                codes + 128, dtype, scale, self.choice(128, self.int(90, 170), self.int(0, 255))
            )
        return self.constant(codes, dtype, scale, axis=axis if per_axis else 0)

    def blockwise(self, units, depth, block=32):
        codes = self.rng.integers(-8, 8, (units, depth))
        scales = np.float16(self.rng.uniform(0.1, 0.4, (units, depth // block)) * depth**-0.5)
        if self._float_weights:
            return self.constant(codes * scales.repeat(block, 1), "float32")
        return self.blockwise_constant(codes, scales)

    def bias(self, channels, x, weights, dtype=None):
        real = self.rng.normal(0, 0.2 * reach(x), channels)
        if x.scale is None:
            return self.constant(real, "float32")
        dtype = dtype or (self.choice("int64", "int64", "int32") if x.dtype == "int16" else "int32")
        scale, limit = np.multiply(x.scale, weights.scale), 2 ** (38 if dtype == "int64" else 30)
        if not self.avoids(narrowings.BIAS_OVERFLOW):
            limit = 2**62 if dtype == "int64" else INT32_MAX
        return self.constant(np.clip(np.round(real / scale), -limit, limit), dtype, scale)

    # The model

    def emit(self, operands, results, /, **options):
        """Add the operator under test. Outside a chain, its results are the model's."""
        self.op(self.operator, operands, results, **options)
        self.operands, self.options = operands, options
        self.results = results if isinstance(results, list) else [results]
        if self.chain is None:
            self.output(*self.results)
        else:
            self.chain += self.results

    def samples(self, steps):
        """A list of inputs for each step."""
        return [
            [
                np.asarray(values(self.rng, tensor)).astype(tensor.dtype)
                for tensor, values in zip(self.inputs, self._samplers, strict=True)
            ]
            for _ in range(steps)
        ]
