"""State of every type, as variables and as inputs and outputs."""

from itertools import pairwise

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.differential import at_boundary
from tosa_lower import Runner, convert
from tosa_lower.armnn_graph import DataType, Network, TensorInfo
from tosa_lower.errors import UnsupportedError


def delay(dtype):
    """A network that gives out the input of the run before, and inputs for it."""
    rng, net, info = np.random.default_rng(0), Network(), TensorInfo((50,), dtype)
    least, most = dtype.limits if dtype.is_integer else (0, 1)
    least, most = max(least, -(2**31)), min(most, 2**31 - 1)
    stream = rng.integers(least, most, (4, 50), endpoint=True)
    stream[:, :2] = least, most
    stream = stream.astype(dtype.numpy)
    held = net.state("held", info, stream[0])
    net.update(held, net.input("x", info))
    net.output("y", held)
    return net, [at_boundary(row) for row in stream]


@pytest.mark.parametrize("dtype", DataType, ids=str)
def test_variables(dtype):
    net, stream = delay(dtype)
    converted = convert(net)
    runner = Runner(converted)
    for before, now in pairwise(stream):
        np.testing.assert_array_equal(runner.run([now])[0], before)
    assert "EXT-VARIABLE" in converted.extensions
    if dtype is not DataType.BFLOAT16:
        np.testing.assert_array_equal(run_on_arm(converted.to_bytes(), [stream[1]])[0], stream[0])


@pytest.mark.parametrize("dtype", DataType, ids=str)
def test_inputs_and_outputs(dtype):
    net, stream = delay(dtype)
    converted = convert(net, state="io")
    runner, held = Runner(converted), at_boundary(converted.initial_state["held"])
    assert [value.name for value in runner.inputs + runner.outputs] == [
        "x",
        "held",
        "y",
        "held:next",
    ]
    for before, now in pairwise(stream):
        y, held = runner.run([now, held])
        np.testing.assert_array_equal(y, before)
    assert "EXT-VARIABLE" not in converted.extensions


def test_a_target_without_variables_gets_the_remedy():
    with pytest.raises(UnsupportedError, match=r'state "held": .*--state io'):
        convert(delay(DataType.QASYMM_S8)[0], target="pro-int")
