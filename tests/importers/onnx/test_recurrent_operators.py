"""LSTM, GRU and RNN. The oracle is ONNX Runtime."""

import numpy as np
import pytest

from testkit.onnx_single import Fixed, Single, floats, pick, seeded, sizes
from tosa_lower.errors import InvalidNetworkError, LimitError

GATES, FUNCTIONS = {"RNN": 1, "GRU": 3, "LSTM": 4}, {"RNN": 1, "GRU": 2, "LSTM": 3}
#: How many of alpha and beta each takes.
ACTIVATIONS = {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "Softplus": 0, "LeakyRelu": 1}
ACTIVATIONS |= {"Elu": 1, "ThresholdedRelu": 1, "Affine": 2, "ScaledTanh": 2, "HardSigmoid": 2}


def drawn(rng, kind):
    steps, batch, depth, units = sizes(rng, 4)
    direction = pick(rng, "forward", "reverse", "bidirectional")
    count, rows = 2 if direction == "bidirectional" else 1, GATES[kind] * units
    held = pick(rng, Fixed, Fixed, np.asarray)
    operands = [
        floats(rng, steps, batch, depth),
        held(floats(rng, count, rows, depth)),
        held(floats(rng, count, rows, units)),
        pick(rng, None, held(floats(rng, count, 2 * rows))),
        pick(rng, None, None, rng.integers(0, steps + 1, batch, np.int32)),
        pick(rng, None, floats(rng, count, batch, units)),
    ]
    attributes = {"direction": direction, "hidden_size": units, "outputs": 2}
    if kind == "LSTM":
        operands.append(pick(rng, None, floats(rng, count, batch, units)))
        operands.append(pick(rng, None, held(floats(rng, count, 3 * units))))
        attributes |= {"outputs": 3, "input_forget": pick(rng, 0, 0, 0, 1)}
    if kind == "GRU":
        attributes["linear_before_reset"] = pick(rng, 0, 1)
    return operands, attributes | {"clip": pick(rng, None, None, 0.6)}


@pytest.mark.parametrize("kind", GATES)
@seeded(12)
def test_directions_lengths_and_optional_operands(kind, rng):
    operands, attributes = drawn(rng, kind)
    Single(kind, *operands, opset=pick(rng, 7, 14, 22), **attributes).check()


@pytest.mark.parametrize("kind", GATES)
@seeded(8)
def test_activations(kind, rng):
    operands, attributes = drawn(rng, kind)
    count = FUNCTIONS[kind] * (2 if attributes["direction"] == "bidirectional" else 1)
    names = [pick(rng, *ACTIVATIONS) for _ in range(count)]
    for needs, key in ((1, "activation_alpha"), (2, "activation_beta")):
        values = [rng.uniform(0.1, 0.6) for name in names if ACTIVATIONS[name] >= needs]
        attributes[key] = values or None
    Single(kind, *operands, activations=names, **attributes).check()


@pytest.mark.parametrize("kind", GATES)
@seeded(2)
def test_batch_first(kind, rng):
    """ONNX Runtime lacks this layout, so it is given the transposed tensors."""
    operands, attributes = drawn(rng, kind)
    y, *states = Single(kind, *operands, **attributes).theirs()
    swapped = [
        x.swapaxes(0, 1) if i in (0, 5, 6) and x is not None else x for i, x in enumerate(operands)
    ]
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    Single(kind, *swapped, layout=1, **attributes).check(expected)


def test_refusals():
    one = Fixed(np.ones((1, 1, 1), np.float32))
    with pytest.raises(LimitError, match="unrolled time steps"):
        Single("RNN", np.ones((5000, 1, 1), np.float32), one, one, hidden_size=1).ours()
    with pytest.raises(InvalidNetworkError, match=r"W must be \[1, 3, 1\]"):
        Single("GRU", one.data, one, one, hidden_size=1).ours()
