"""A plug-in's layer that declares traits is treated as a built-in layer with them is."""

from dataclasses import dataclass

import pytest

from testkit.layer_check import F32, S8
from tosa_lower import Plugin, convert
from tosa_lower.armnn_graph import Descriptor, Network, TensorInfo, Trait, layers
from tosa_lower.errors import InvalidNetworkError

REAL, CODES = TensorInfo((2, 3), F32), TensorInfo((2, 3), S8, scale=0.5)
PER_AXIS = TensorInfo((2, 3), S8, scale=(0.5, 2), axis=0)


def layer_with(declared):
    @dataclass(frozen=True)
    class Custom(Descriptor):
        traits = declared
        output_type = "integer"

        def infer(self, x):
            return x

    return Custom()


@pytest.mark.parametrize(
    ("trait", "x", "y", "message"),
    [
        (Trait.KEEPS_SCALE, CODES, TensorInfo((2, 3), S8, scale=2), "the input's scale"),
        (Trait.MOVES_DATA, PER_AXIS, PER_AXIS, "per-axis scales"),
        (Trait.TAKES_SCALES, TensorInfo((2, 3), S8), CODES, "the input has no scale"),
        (Trait.RECONCILES_SCALES, TensorInfo((2, 3), S8), CODES, "scales may differ only"),
    ],
)
def test_a_trait_decides_which_scales_are_refused(trait, x, y, message):
    net = Network()
    tensor = net.input("x", x)
    assert net.add(layer_with(Trait.NONE), tensor, output=y).info == y
    with pytest.raises(InvalidNetworkError, match=message):
        net.add(layer_with(trait), tensor, output=y)


def test_per_axis_scales_pass_through_a_layer_that_carries_them():
    net, layer = Network(), layer_with(Trait.MOVES_DATA | Trait.CARRIES_AXIS)
    assert net.add(layer, net.input("x", PER_AXIS)).info == PER_AXIS


@pytest.mark.parametrize(
    ("trait", "is_floored", "is_exact"),
    [
        (Trait.ROUNDS, False, True),
        (Trait.ELEMENTWISE, True, True),
        (Trait.MOVES_DATA, True, True),
        (Trait.ELEMENTWISE, False, False),
        (Trait.NONE, True, False),
    ],
)
def test_traits_tell_an_earlier_mapping_whether_its_last_bit_matters(trait, is_floored, is_exact):
    first, second, plugin, seen = layer_with(Trait.NONE), layer_with(trait), Plugin("custom"), []

    @plugin.maps(type(first), type(second))
    def note(b, layer, x):
        seen.append(b.is_rounded)
        return x.value

    net = Network()
    y = net.add(second, net.add(first, net.input("x", REAL)))
    net.output("y", net.add(layers.Floor(), y) if is_floored else y)
    convert(net, plugins=[plugin])
    assert seen[0] is is_exact
