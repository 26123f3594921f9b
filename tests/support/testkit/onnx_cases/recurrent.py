"""LSTM, GRU and RNN."""

import numpy as np

from testkit.onnx_cases.sketch import case

#: The numbers of gates and of activations.
_COUNTS = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}
#: How many of alpha and beta each takes.
_ACTIVATIONS = {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "Softplus": 0, "LeakyRelu": 1}
_ACTIVATIONS |= {"Elu": 1, "ThresholdedRelu": 1, "Affine": 2, "ScaledTanh": 2, "HardSigmoid": 2}


def _activations(d, count):
    names = d.choices(list(_ACTIVATIONS), k=count)
    return {"activations": names} | {
        key: [d.uniform(0.1, 0.6) for name in names if _ACTIVATIONS[name] >= needs] or None
        for needs, key in ((1, "activation_alpha"), (2, "activation_beta"))
    }


@case("LSTM GRU RNN")
def recurrent(d):
    """ONNX Runtime lacks the batch-first layout, so that has a test of its own."""
    (steps, batch, depth, units), (gates, functions) = d.numbers(4, 1, 4), _COUNTS[d.operator]
    direction = d.choice(["forward", "reverse", "bidirectional"])
    count, rows = 2 if direction == "bidirectional" else 1, gates * units

    def own(*shape):
        return d.either(d.values([count, *shape], least=-1, most=1))

    def optional(*shape):
        return own(*shape) if d.chance() else ""

    x = d.input(d.values([steps, batch, depth], least=-1, most=1))
    lengths = d.either(np.int32(d.numbers(batch, 0, steps))) if d.chance(0.3) else ""
    operands = [x, own(rows, depth), own(rows, units), optional(2 * rows), lengths]
    operands.append(optional(batch, units))
    if d.operator == "LSTM":
        operands += [optional(batch, units), optional(3 * units)]
    settings = d.sometimes(linear_before_reset=1, input_forget=int(d.chance(0.3)))
    settings |= {"clip": 0.6} if d.chance(0.3) else {}
    settings |= _activations(d, functions * count) if d.chance(0.4) else {}
    outputs = len(d.schema.outputs)
    d.node(*operands, outputs=outputs, direction=direction, hidden_size=units, **settings)
