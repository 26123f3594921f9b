"""QLstm against LiteRT's integer LSTM, on the evaluator and on Arm's reference model."""

from dataclasses import replace
from itertools import count, product

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.cases.draw import Draw
from testkit.cases.recurrent import GATES, LstmCell
from testkit.differential import oracle_stream
from tosa_lower import Runner, convert
from tosa_lower.armnn_graph import DataType, Network, TensorInfo, layers
from tosa_lower.errors import InvalidNetworkError

TYPES = {"int8": DataType.QASYMM_S8, "int16": DataType.QSYMM_S16, "int32": DataType.SIGNED32}
STEPS = 6


def info_of(tensor):
    return TensorInfo(tensor.shape, TYPES[tensor.dtype], tensor.scale, tensor.zero_point)


def options_of(cell):
    """Whether it has CIFG, peepholes, projection, its bias, and layer normalization."""
    present = [weights is not None for weights in cell.weights]
    return not present[0], present[10], present[15], present[16], cell.normalized


def drawn(options, cell_clip=0.0, projection_clip=0.0):
    """A .tflite under construction with such a cell, and the same cell as a layer."""
    cifg, peephole, projection, _, layer_norm = options
    for seed in count():
        d = Draw("LSTM", "int8", np.random.default_rng(seed))
        d.style = "typical"
        x = d.x((4, 5), reach=2)
        # LiteRT's peephole needs as many outputs as units.
        cell = LstmCell(d, x, 4, sizes=(8, 5 if projection and not peephole else 8))
        if options_of(cell) == options:
            break
    operands = [x, *cell.weights, cell.hidden, cell.cell, *cell.norms]
    clips = {"cell_clip": cell_clip, "proj_clip": projection_clip}
    result = d.like(cell.hidden)
    d.emit(
        operands,
        result,
        intermediates=cell.intermediates,
        fused_activation_function="TANH",
        **clips,
    )
    *gates, hidden = cell.intermediates
    layer = layers.QLstm(
        cell_clip,
        projection_clip,
        cifg,
        peephole,
        projection,
        layer_norm,
        **{f"{name}_intermediate_scale": t.scale for name, t in zip(GATES, gates, strict=True)},
        hidden_state_zero_point=hidden.zero_point,
        hidden_state_scale=hidden.scale,
    )
    return d, cell, layer


def network(d, cell, layer):
    net = Network()
    given = {"x": d.inputs[0], "state": cell.hidden, "cell": cell.cell}
    inputs = [net.input(name, info_of(tensor)) for name, tensor in given.items()]
    inputs += [net.constant(t.values, info_of(t)) for t in [*cell.weights, *cell.norms] if t]
    for name, tensor in zip(["next_state", "next_cell", "y"], net.add(layer, *inputs), strict=True):
        net.output(name, tensor)
    return net


EVERY_KIND = [kind for kind in product([False, True], repeat=5) if kind[2] or not kind[3]]


@pytest.mark.parametrize("kind", range(len(EVERY_KIND)))
def test_every_kind_of_cell_equals_litert(kind):
    d, cell, layer = drawn(EVERY_KIND[kind], *[(0.0, 0.0), (0.3, 0.0), (0.7, 0.5)][kind % 3])
    stream = d.samples(STEPS)
    want = oracle_stream("litert", d.to_bytes(), stream)
    assert len({y.tobytes() for (y,) in want}) > 1, "the model must be live"
    graph = convert(network(d, cell, layer), match=["micro", "litert"][kind % 2]).to_bytes()
    runner = Runner(graph)
    states = [np.full(t.shape, t.zero_point, t.dtype) for t in (cell.hidden, cell.cell)]
    for (x,), (expected,) in zip(stream, want, strict=True):
        inputs = [x, *states]
        *states, y = runner.run(inputs)
        assert y.tolist() == states[0].tolist() == expected.tolist()
    assert [a.tolist() for a in run_on_arm(graph, inputs)] == [a.tolist() for a in (*states, y)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cifg_enabled": False}, "must be followed by input_to_input"),
        ({"forget_intermediate_scale": 0}, "a scale must be positive"),
        ({"hidden_state_scale": 0.5}, "with no projection, the output state must be"),
        ({"cell_clip": -1}, "a clip cannot be negative"),
    ],
)
def test_wrong_parameters_are_named(changes, message):
    d, cell, layer = drawn((True, False, False, False, True))
    with pytest.raises(InvalidNetworkError, match=message):
        network(d, cell, replace(layer, **changes))


def test_the_input_must_be_int8():
    real = TensorInfo((1, 2), DataType.FLOAT32)
    with pytest.raises(InvalidNetworkError, match="the input must be int8"):
        layers.QLstm().infer(real, real, real)
