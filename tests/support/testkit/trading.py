"""Models whose layers have a cheaper form under `allow_error`."""

import numpy as np

from testkit.tflite_builder import Model

EVERY_INT16 = np.arange(-(2**15), 2**15).astype(np.int16)


def curve(operator, scale, shape=EVERY_INT16.shape):
    """An int16 LOGISTIC or TANH."""
    m = Model()
    x = m.input("int16", shape, scale, name="x")
    return m.output(m.op(operator, [x], m.tensor("int16", shape, 2**-15, name="y"))).to_bytes()


def silu(shape=(1, 512)):
    """x * LOGISTIC(x), whose MUL amplifies the error of the LOGISTIC."""
    m = Model()
    x = m.input("int16", shape, 2**-12, name="x")
    gate = m.op("LOGISTIC", [x], m.tensor("int16", x.shape, 2**-15, name="gate"))
    y = m.tensor("int16", x.shape, 2**-16, name="y")
    return m.output(m.op("MUL", [x, gate], y, fused_activation_function="NONE")).to_bytes()


def lstm(dtype="int8", shape=(4, 6, 8), units=16, cell_exponent=-12):
    """A plain UNIDIRECTIONAL_SEQUENCE_LSTM with random weights."""
    rng = np.random.default_rng(0)
    weights = [
        [rng.integers(-127, 128, (units, depth), np.int8) for _ in range(4)]
        for depth in (shape[2], units)
    ]
    scale = 2.0 ** (2 - np.iinfo(dtype).bits)
    return _lstm(dtype, shape, scale, 2**-8, *weights, np.zeros((4, units)), cell_exponent)


def lstm_of_every_code(cell_exponent):
    """An int16 LSTM in which every gate's sum is the input's code, or a constant.

    Unit 0 has the code in all its gates. Each of the others has it in one, with the rest open.
    """
    seen = np.hstack([np.ones((4, 1)), np.eye(4)]).astype(np.int8)
    recurrent = np.zeros((4, 5, 5), np.int8)
    shape, biases = (EVERY_INT16.size, 1, 1), 32767 * (1 - seen.astype(int))
    return _lstm("int16", shape, 2**-12, 1.0, seen[..., None], recurrent, biases, cell_exponent)


def _lstm(dtype, shape, scale, weight_scale, from_input, recurrent, biases, cell_exponent):
    m, units = Model(), len(biases[0])
    x = m.input(dtype, shape, scale, name="x")
    hidden = m.variable(dtype, (shape[0], units), 2.0 ** (1 - np.iinfo(dtype).bits))
    cell = m.variable("int16", (shape[0], units), 2.0**cell_exponent)
    wide = "int64" if dtype == "int16" else "int32"
    operands = [
        x,
        *(m.constant(part, None, weight_scale) for part in (*from_input, *recurrent)),
        *[None] * 3,
        *(m.constant(part, wide, scale * weight_scale) for part in biases),
        *(None, None, hidden, cell),
        *[None] * 4,
    ]
    inner = [m.tensor("int16", (0,), 2**-12) for _ in range(4)]
    y = m.op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        operands,
        m.like(hidden, (*shape[:2], units), name="y"),
        intermediates=[*inner, m.tensor("int8", (0,), hidden.scale)],
        fused_activation_function="TANH",
        time_major=False,
    )
    return m.output(y).to_bytes()
