"""Networks of a few dozen layers, for the proofs and the mutation run of `verify`."""

import numpy as np

from testkit.tflite_builder import Model


class Layers:
    """Adds layers of one type to a model, with scales that keep their results lively."""

    def __init__(self, dtype, seed=0):
        self.m, self.dtype, self.rng = Model(), dtype, np.random.default_rng(seed)

    def quantization(self, reach):
        if self.dtype == "float32":
            return {}
        if self.dtype == "int16":
            return {"scale": reach / 32767}
        middle = 128 if self.dtype == "uint8" else 0
        return {"scale": reach / 127, "zero_point": middle + int(self.rng.integers(-20, 20))}

    def input(self, shape):
        return self.m.input(self.dtype, shape, **self.quantization(1))

    def result(self, shape, reach=2):
        return self.m.tensor(self.dtype, shape, **self.quantization(reach * self.rng.uniform(1, 2)))

    def weights(self, x, shape, axis=0):
        """The weights and the bias, with `axis` for the channels."""
        m, channels = self.m, shape[axis]
        size = 2 / np.sqrt(np.prod(shape) / channels)
        bias = self.rng.uniform(-0.3, 0.3, channels)
        if self.dtype == "float32":
            weights = self.rng.uniform(-size, size, shape)
            return [m.constant(values.astype(np.float32)) for values in (weights, bias)]
        codes = self.rng.integers(-127, 128, shape)
        if self.dtype == "uint8":
            weights = m.constant(codes + 128, "uint8", size / 127, 125)
        else:
            scales = size / 127 * self.rng.uniform(0.7, 1.3, channels)
            weights = m.constant(codes, "int8", scales, axis=axis)
        scale = np.multiply(x.scale, weights.scale)
        wide = "int64" if self.dtype == "int16" else "int32"
        return [weights, m.constant(np.rint(bias / scale), wide, scale)]

    def convolution(self, x, channels, size, stride=1, padding="SAME", activation="NONE"):
        cut = 0 if padding == "SAME" else size - 1
        shape = (x.shape[0], *(-(-(n - cut) // stride) for n in x.shape[1:3]), channels)
        inputs = [x, *self.weights(x, (channels, size, size, x.shape[3]))]
        options = _window(stride, padding, activation)
        return self.m.op("CONV_2D", inputs, self.result(shape), **options)

    def depthwise(self, x, size):
        inputs = [x, *self.weights(x, (1, size, size, x.shape[3]), axis=3)]
        options = {**_window(1, "SAME", "RELU"), "depth_multiplier": 1}
        return self.m.op("DEPTHWISE_CONV_2D", inputs, self.result(x.shape), **options)

    def pool(self, operator, x, size, stride):
        shape = (x.shape[0], *(-(-n // stride) for n in x.shape[1:3]), x.shape[3])
        options = {**_window(stride, "SAME", "NONE"), "filter_height": size, "filter_width": size}
        return self.m.op(operator, [x], self.m.like(x, shape), **options)

    def dense(self, x, units):
        y = self.result((*x.shape[:-1], units))
        inputs = [x, *self.weights(x, (units, x.shape[-1]))]
        return self.m.op("FULLY_CONNECTED", inputs, y, keep_num_dims=True)

    def elementwise(self, operator, *operands, **options):
        shape = np.broadcast_shapes(*(x.shape for x in operands))
        return self.m.op(operator, operands, self.result(shape), **options)

    def mean(self, x, axes):
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        return self.m.op("MEAN", [x, self.m.constant(axes)], self.result(shape, 1), keep_dims=True)

    def copy(self, operator, x, shape, *parameters, **options):
        inputs = [x, *map(self.m.constant, parameters)]
        return self.m.op(operator, inputs, self.m.like(x, shape), **options)

    def softmax(self, x):
        quantization = {
            "float32": (),
            "int8": (1 / 256, -128),
            "uint8": (1 / 256, 0),
            "int16": (1 / 32768, 0),
        }[self.dtype]
        return self.m.op(
            "SOFTMAX", [x], self.m.tensor(self.dtype, x.shape, *quantization), beta=1.0
        )


def _window(stride, padding, activation):
    options = {"stride_h": stride, "stride_w": stride, "padding": padding}
    return {**options, "fused_activation_function": activation}


def image_network(dtype, *, with_softmax=False):
    """Convolutions, pools, a residual sum, a mean and a dense layer, with copies between them."""
    n = Layers(dtype)
    x = n.copy("PAD", n.input((1, 9, 9, 3)), (1, 11, 11, 3), [[0, 0], [1, 1], [1, 1], [0, 0]])
    x = n.convolution(x, 6, 3, stride=2, padding="VALID", activation="RELU6")
    block = n.convolution(n.depthwise(x, 3), 6, 1)
    x = n.elementwise("ADD", x, block, fused_activation_function="NONE", pot_scale_int16=False)
    pools = [n.pool(operator, x, 3, 2) for operator in ("AVERAGE_POOL_2D", "MAX_POOL_2D")]
    x = n.m.op("CONCATENATION", pools, n.m.like(x, (1, 3, 3, 12)), axis=3)
    x = n.copy("TRANSPOSE", x, x.shape, [0, 2, 1, 3])
    x = n.copy("SLICE", x, (1, 2, 3, 12), [0, 1, 0, 0], [1, 2, 3, 12])
    x = n.elementwise("LEAKY_RELU", x, alpha=0.2)
    x = n.dense(n.copy("RESHAPE", n.mean(x, [1, 2]), (1, 12), [1, 12]), 8)
    return n.m.output(n.softmax(x) if with_softmax else x).to_bytes()


def attention(dtype):
    """One head with a residual sum. The float one has a causal mask, and normalizes its result."""
    n = Layers(dtype)
    m, x = n.m, n.input((1, 6, 8))
    query, key, value = (n.dense(x, 8) for _ in range(3))
    scores = m.op("BATCH_MATMUL", [query, key], n.result((1, 6, 6), 3), adj_y=True)
    if dtype == "float32":
        mask = m.constant(np.triu(np.full((1, 6, 6), -1e9, np.float32), 1))
        scores = n.elementwise("ADD", scores, mask)
    mixed = m.op("BATCH_MATMUL", [n.softmax(scores), value], n.result(x.shape), adj_y=False)
    x = n.elementwise("GELU", n.elementwise("ADD", x, mixed), approximate=False)
    if dtype == "float32":
        centred = n.elementwise("SUB", x, n.mean(x, [2]))
        variance = n.mean(n.elementwise("MUL", centred, centred), [2])
        scale = n.elementwise("RSQRT", n.elementwise("ADD", variance, m.constant([1e-3])))
        x = n.elementwise("MUL", centred, scale)
    return m.output(x, scores).to_bytes()
