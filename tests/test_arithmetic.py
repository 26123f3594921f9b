"""A preset other than the two built in: each choice has its own effect, and the name has none.

The oracles are the built-in presets, which the differential tests hold to their kernels.
"""

from dataclasses import fields, replace

import numpy as np
import pytest

from testkit.cases import CASES
from testkit.layer_check import F32, S8, covering
from tosa_lower import convert
from tosa_lower.arithmetic import LITERT, MICRO, Arithmetic
from tosa_lower.armnn_graph import Network, TensorInfo, layers


def single(layer, *infos, output=None):
    net = Network()
    inputs = [net.input(f"x{i}", info) for i, info in enumerate(infos)]
    net.output("y", net.add(layer, *inputs, output=output))
    return net


def activation(function, scale, output_scale):
    output = output_scale and TensorInfo((4,), S8, output_scale)
    return [single(layers.Activation(function), TensorInfo((4,), S8, scale), output=output)]


def island():
    net, codes = Network(), covering(S8, (4,), -3, 4)
    real = net.add(layers.Dequantize(), net.input("x", codes))
    net.output("y", net.add(layers.Quantize(), net.add(layers.Floor(), real), output=codes))
    return net


def drawn(operator, type_name):
    """Random models of the case table. Some choices show only at a few scales."""
    return (CASES[operator].draw(type_name, seed).to_bytes() for seed in range(200))


def operators(source, arithmetic):
    graph = convert(source, match=arithmetic, optimize=False).graph
    return [
        (
            op.op,
            op.attributes,
            [np.asarray(v.data).tolist() for v in op.outputs if v.data is not None],
        )
        for op in graph.main.operators
    ]


# For each choice, models on which it matters.
MODELS = {
    "fully_connected": lambda: drawn("FULLY_CONNECTED", "int8"),
    "quantize": lambda: [
        single(layers.Quantize(), TensorInfo((4,), F32), output=covering(S8, (4,), -3, 4))
    ],
    "tabulates_islands": lambda: [island()],
    "sigmoid_tables": lambda: activation("Sigmoid", 4, None),
    "rsqrt_tables": lambda: drawn("RSQRT", "int16"),
    "elu_uses_expm1": lambda: activation("Elu", 3e-8, 3e-8),
    "hard_swish_precision": lambda: activation("HardSwish", 0.07612, 0.02962),
    "softmax_precision": lambda: drawn("SOFTMAX", "int16"),
    "shifts_power_of_two_sums": lambda: drawn("ADD", "int16"),
    "lstm": lambda: drawn("UNIDIRECTIONAL_SEQUENCE_LSTM", "int8"),
    "leading_nan_wins": lambda: drawn("ARG_MAX", "float32"),
    "wraps_products": lambda: [
        single(
            layers.ElementwiseBinary("Mul"),
            *[TensorInfo((4,), S8, 1.0)] * 2,
            output=TensorInfo((4,), S8, 1e-9),
        )
    ],
}


def test_each_choice_on_which_the_presets_differ_has_models():
    names = [field.name for field in fields(Arithmetic) if field.name != "name"]
    assert {name for name in names if getattr(MICRO, name) != getattr(LITERT, name)} == set(MODELS)


@pytest.mark.parametrize("choice", MODELS)
def test_a_mixed_preset_follows_its_choice_whatever_its_name(choice):
    only_this = replace(MICRO, **{choice: getattr(LITERT, choice)})
    all_but_this = replace(LITERT, **{choice: getattr(MICRO, choice)})
    model = next(m for m in MODELS[choice]() if operators(m, MICRO) != operators(m, LITERT))
    for name in ("micro", "litert", "third"):
        assert operators(model, replace(only_this, name=name)) == operators(model, LITERT)
        if choice != "tabulates_islands":  # an island that stays also ends in a Quantize
            assert operators(model, replace(all_but_this, name=name)) == operators(model, MICRO)
