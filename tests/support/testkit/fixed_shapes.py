"""Random models whose results have fixed shapes, though an operand or inner tensor hides that.

Each generator takes a random generator, and returns a model and a list of inputs for each step.
"""

import math

import numpy as np
from flatbuffers import flexbuffers

from testkit.keras_loops import scalar, varying, vector
from testkit.tflite_builder import Model

STEPS = 4
NO_BOUND = 2**63 - 1


def _data(m, rng, shape, dtype=None):
    """An input, and a function that samples it."""
    dtype = dtype or str(rng.choice(["float32", "int8", "int32"]))
    quantization = {"scale": 0.5, "zero_point": -3} if dtype == "int8" else {}
    x = m.input(dtype, shape, **quantization)
    return x, lambda: rng.integers(-100, 100, shape).astype(dtype)


def _with_position(m, sample, choices, rng):
    return m, [[sample(), np.array(rng.choice(choices), np.int32)] for _ in range(STEPS)]


def strided_window(rng):
    """x[..., k : k + n : step], among new and shrunk axes; k may count from the end."""
    m, shape = Model(), rng.integers(4, 9, rng.integers(1, 4)).tolist()
    (x, sample), k = _data(m, rng, shape), m.input("int32", ())
    axis, step = int(rng.integers(len(shape))), int(rng.choice([1, 1, 2, 3, -1, -2]))
    size = shape[axis]
    span = int(rng.integers(1, size - 1)) * int(np.sign(step))
    starts = [s for s in range(size) if 0 <= s + span < size]
    masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
    entries = []

    def add(begin, end, stride, *names):
        for name in names:
            masks[name] |= 1 << len(entries)
        entries.append((begin, end, stride))

    if rng.random() < 0.3:
        add(0, 0, 1, "new_axis")
    # LiteRT takes an ellipsis that stands for no axis as standing for one.
    if 0 < axis == len(shape) - 1 and rng.random() < 0.4:
        add(0, 0, 1, "ellipsis")
    else:
        for _ in range(axis):
            add(*[(1, 2, 1, "shrink_axis"), (0, 3, 1, "begin"), (1, 0, 2, "end")][rng.integers(3)])
    if rng.random() < 0.2:
        add(k, scalar(m, "ADD", k, 1), 1, "shrink_axis")
    else:
        add(k, scalar(m, "SUB", k, -span), step)
    begin, end, stride = zip(*entries, strict=True)
    options = {f"{name}_mask": mask for name, mask in masks.items()}
    operands = [x, vector(m, *begin), vector(m, *end), m.constant(stride)]
    m.output(m.op("STRIDED_SLICE", operands, varying(m, x), **options))
    return _with_position(m, sample, [*starts, *(s - size for s in starts)], rng)


def sliced_window(rng):
    """A SLICE from 2k, whose size is the difference of two computed bounds."""
    m, length = Model(), int(rng.integers(1, 4))
    (x, sample), k = _data(m, rng, (3, 9, 2)), m.input("int32", ())
    start = scalar(m, "MUL", k, 2)
    size = scalar(m, "SUB", scalar(m, "ADD", start, length), start)
    m.output(m.op("SLICE", [x, vector(m, 1, start, 0), vector(m, -1, size, 2)], varying(m, x)))
    return _with_position(m, sample, range(4), rng)


def joined_slices(rng):
    """x[k:] and x[:k] in either order, perhaps with another tensor between them."""
    m, axis = Model(), int(rng.integers(2))
    (x, sample), k = _data(m, rng, (5, 5)), m.input("int32", ())
    bound, ones = vector(m, *[0] * axis, k), m.constant([1] * (axis + 1))
    whole, named = (1 << axis) - 1, (2 << axis) - 1
    parts = [
        m.op("STRIDED_SLICE", [x, bound, bound, ones], varying(m, x), begin_mask=b, end_mask=e)
        for b, e in rng.permutation([(named, whole), (whole, named)]).tolist()
    ]
    if width := int(rng.integers(3)):
        block = rng.integers(-9, 9, (5, width) if axis else (width, 5))
        parts.insert(1, m.constant(block, x.dtype, **x.quantization))
    m.output(m.op("CONCATENATION", parts, varying(m, x), axis=axis))
    return _with_position(m, sample, range(-6, 7), rng)


def moving_pad(rng):
    """k elements before an axis, and 3 - k after it."""
    m = Model()
    (x, sample), k = _data(m, rng, (2, 3)), m.input("int32", ())
    amounts = vector(m, 1, 0, k, scalar(m, "SUB", m.constant(3), k))
    padding = m.op("RESHAPE", [amounts, m.constant([2, 2])], m.tensor("int32", (2, 2)))
    m.output(m.op("PAD", [x, padding], varying(m, x)))
    return _with_position(m, sample, range(4), rng)


def moving_range(rng):
    m, step = Model(), int(rng.choice([1, 3, -2]))
    k = m.input("int32", ())
    limit = scalar(m, "ADD", k, int(rng.integers(1, 9) * np.sign(step)))
    m.output(m.op("RANGE", [k, limit, m.constant(step)], m.tensor("int32", [1], signature=[-1])))
    return m, [[np.array(rng.integers(-50, 50), np.int32)] for _ in range(STEPS)]


def no_bound(rng):
    """An int64 operand meets constants at, and far past, the ends of int32."""
    comparisons = ["LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL"]
    operator = str(rng.choice(["MINIMUM", "MAXIMUM", *comparisons]))
    ends = [-(2**31), 0, 2**31 - 1]
    far = {"MINIMUM": [NO_BOUND, 2**31], "MAXIMUM": [-NO_BOUND - 1, -(2**31) - 1]}
    chosen = far.get(operator) or far["MINIMUM"] + far["MAXIMUM"]
    bounds = chosen[rng.integers(len(chosen))] if rng.random() < 0.3 else np.c_[chosen + ends]
    m = Model()
    operands = [m.input("int64", [3]), m.constant(bounds, "int64")]
    shape = np.broadcast_shapes((3,), np.shape(bounds))
    result = m.tensor("int64" if operator in far else "bool", shape)
    m.output(m.op(operator, operands[:: rng.choice([1, -1])], result))
    return m, [[np.array(ends)]]


def packed_activations(rng):
    """Floats through a tensor of 4 or 2 bits and back, from far outside its range too."""
    operator, dtype = [
        ("QUANTIZE", "int4"),
        ("QUANTIZE", "uint4"),
        ("CAST", "int4"),
        ("CAST", "uint4"),
        ("CAST", "int2"),
    ][rng.integers(5)]
    m, quantization = Model(), {}
    if operator == "QUANTIZE":
        quantization = {"scale": rng.choice([0.5, 0.3]), "zero_point": int(rng.integers(0, 5))}
    x = m.input("float32", (8, 20))
    codes = m.op(operator, [x], m.tensor(dtype, x.shape, **quantization))
    if dtype == "int4" and rng.random() < 0.5:
        codes = m.op("TRANSPOSE", [codes, m.constant([1, 0])], m.like(codes, (20, 8)))
    back = "DEQUANTIZE" if operator == "QUANTIZE" else "CAST"
    m.output(m.op(back, [codes], m.tensor("float32", codes.shape)))
    values = np.r_[-1000, np.arange(-79, 79) / 4, 1000]
    return m, [[values.astype(np.float32).reshape(x.shape)]]


def quantized_constant(rng):
    """QUANTIZE of an int32 constant that has a scale."""
    m, dtype = Model(), str(rng.choice(["int8", "int16"]))
    codes = m.constant(rng.integers(-9000, 9000, 50), "int32", float(rng.uniform(0.001, 0.02)))
    x, sample = m.input(dtype, [50], 0.5), lambda: rng.integers(-100, 100, 50).astype(dtype)
    y = m.op("QUANTIZE", [codes], m.like(x))
    m.output(m.op("MAXIMUM", [x, y], m.like(x)))
    return m, [[sample()]]


def hadamard_rotation(rng):
    m, size = Model(), 2 ** int(rng.integers(0, 12))
    x = m.input("float32", (*rng.integers(1, 3, rng.integers(1, 3)), size * rng.integers(1, 3)))
    options = flexbuffers.Dumps({"hadamard_size": size, "random_binary_vector": [1, -1]})
    m.output(m.custom("aeq.hadamard_rotation", [x], m.like(x), bytes(options)))
    return m, [[rng.normal(size=x.shape).astype(np.float32)]]


def high_rank(rng):
    """A chain of operators at rank 7 to 9, and NumPy's function of the flat input."""
    m, dtype = Model(), str(rng.choice(["float32", "int32"]))
    shape = rng.choice([1, 2, 2, 2, 3], rng.integers(7, 10)).tolist()
    flat, sample = _data(m, rng, [math.prod(shape)], dtype)
    given = sample()
    value = given.reshape(shape)
    x = m.op("RESHAPE", [flat, m.constant(shape)], m.like(flat, shape))
    for _ in range(rng.integers(1, 5)):
        operator, operands, options, value = _high_rank_step(m, rng, x, value)
        x = m.op(operator, [x, *operands], m.like(x, value.shape), **options)
    m.output(m.op("RESHAPE", [x, m.constant([-1])], m.like(x, [value.size])))
    return m, given, value.ravel()


def _high_rank_step(m, rng, x, value):
    rank, axis = value.ndim, int(rng.integers(value.ndim))
    few = (rng.random(rank) < 0.25).astype(int) * (value.size < 3000)
    match rng.integers(9):
        case 0 | 1:
            order = rng.permutation(rank)
            return "TRANSPOSE", [m.constant(order.tolist())], {}, value.transpose(order)
        case 2:
            sizes = [n if i % 2 or rng.random() < 0.2 else 1 for i, n in enumerate(value.shape)]
            other = rng.integers(-9, 9, sizes).astype(value.dtype)
            return "SUB", [m.constant(other)], {"pot_scale_int16": False}, value - other
        case 3:
            return "TILE", [m.constant((few + 1).tolist())], {}, np.tile(value, few + 1)
        case 4:
            shape = [2 if n == 1 and grows else n for n, grows in zip(x.shape, few, strict=True)]
            return "BROADCAST_TO", [m.constant(shape)], {}, np.broadcast_to(value, shape)
        case 5:
            keep = bool(rng.integers(2))
            return (
                "SUM",
                [m.constant([axis])],
                {"keep_dims": keep},
                value.sum(axis, x.dtype, None, keep),
            )
        case 6:
            begin = np.minimum(few, np.subtract(value.shape, 1)).tolist()
            operands = [m.constant(begin), m.constant([-1] * rank)]
            return "SLICE", operands, {}, value[tuple(np.s_[i:] for i in begin)]
        case 7:
            padding = np.c_[few, few[::-1]]
            return "PAD", [m.constant(padding.tolist())], {}, np.pad(value, padding)
    mirror = m.op("REVERSE_V2", [x, m.constant([axis])], m.like(x))
    joined = np.concatenate([value, np.flip(value, axis)], axis)
    return "CONCATENATION", [mirror], {"axis": axis}, joined
