"""Running a few calls of a Context as a layer of their own, on our Runner and on Arm's model."""

import math
from dataclasses import dataclass

import numpy as np

from testkit.arm import run_on_arm
from tosa_lower import Plugin, Runner, convert
from tosa_lower.armnn_graph import DataType, Descriptor, Network, TensorInfo


@dataclass(frozen=True)
class Probe(Descriptor):
    dtype: DataType

    def infer(self, x):
        return TensorInfo(x.shape, self.dtype)


def evaluated(emit, values, source, result, target="all"):
    """What `emit(b, x)` computes, which both evaluators must agree on and find predictable."""
    plugin, net = Plugin("probe"), Network()
    plugin.maps(Probe)(lambda b, layer, x: emit(b, x.value))
    net.output("y", net.add(Probe(result), net.input("x", TensorInfo(values.shape, source))))
    data = convert(net, plugins=[plugin], target=target).to_bytes()
    inputs = [values.astype(source.numpy)]
    (ours,) = Runner(data, engine="numpy").run(inputs)
    np.testing.assert_array_equal(ours, run_on_arm(data, inputs)[0])
    return ours


def spread(dtype, columns):
    """Every magnitude, both signs and the ends of the range."""
    rng, (least, most) = np.random.default_rng(0), dtype.limits
    sizes = 2.0 ** rng.uniform(-1, math.log2(most), 1500) * rng.choice([-1, 1], 1500)
    values = np.concatenate([sizes.astype(np.int64), [least, most], np.arange(-40, 41)])
    return np.repeat(values[:, None], columns, 1)
