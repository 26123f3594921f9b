"""Recurrent layers over long streams, at real sizes, and through the Network interface."""

import numpy as np
import pytest

from testkit.cases import CASES
from testkit.cases.draw import Draw, between
from testkit.cases.recurrent import LstmCell, emit_lstm
from testkit.differential import Trial, difference, io_stream, oracle_stream, runner_stream
from testkit.tflite_builder import Model, pack
from tosa_lower import Runner, convert
from tosa_lower.armnn_graph import DataType, Network, TensorInfo, layers
from tosa_lower.errors import InvalidNetworkError, LimitError, UnsupportedError

SEQUENCE_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def lstm(type_name, seed, shape, units, plain=True):
    d = Draw(SEQUENCE_LSTM, type_name, np.random.default_rng(seed))
    d.style = "typical"
    x = d.x(shape, reach=2)
    emit_lstm(d, x, LstmCell(d, x, shape[0], plain, sizes=(units, units)), time_major=False)
    return d


def assert_agrees(d, mode, steps, oracle=None):
    model, stream = d.to_bytes(), d.samples(steps)
    want = oracle_stream(oracle or mode, model, stream)
    assert len({step[0].tobytes() for step in want}) > steps // 2, "the model must be live"
    assert not difference(runner_stream(convert(model, match=mode), stream), want)
    assert not difference(io_stream(model, mode, stream), want)


@pytest.mark.parametrize("mode", ["micro", "litert"])
@pytest.mark.parametrize(
    ("operator", "type_name", "seed"),
    [
        ("SVDF", "int8/int16", 1),
        ("SVDF", "float32", 1),
        ("RNN", "float32", 1),
        ("LSTM", "int8", 1),
        (SEQUENCE_LSTM, "int8", 7),
        (SEQUENCE_LSTM, "float32", 1),
        ("READ_VARIABLE", "int16", 1),
    ],
)
def test_fifty_steps_in_both_forms_of_state(operator, type_name, seed, mode):
    trial = Trial(CASES[operator], type_name, seed)
    assert_agrees(trial.draw, mode, 50, trial.oracle_for(mode))


# A scale worked out in the wrong precision moves about one gate sum in 10,000 by one step.
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("type_name", "mode"), [("int8", "micro"), ("int8", "litert"), ("int16", "micro")]
)
def test_a_large_lstm_is_exact(type_name, mode, seed):
    assert_agrees(lstm(type_name, seed, (128, 4, 20), 100), mode, 4)


@pytest.mark.parametrize("seed", range(5))
def test_a_large_lstm_with_options_is_exact(seed):
    assert_agrees(lstm("int8", seed, (128, 2, 20), 100, plain=False), "litert", 4)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("mode", ["micro", "litert"])
def test_a_large_svdf_is_exact(mode, seed):
    d = Draw("SVDF", "int8", np.random.default_rng(seed))
    d.style = "typical"
    x = d.x((512, 16), reach=2)
    time = d.fixed((256, 2), "int16", between(-512, 512), scale=d.scale(2**-10))
    state = d.variable("int16", (512, 512), d.scale(2**-13))
    operands = [x, d.weights((256, 16), 16), time, d.bias(256, state, time, "int32"), state]
    d.emit(operands, d.result((512, 256), 2), rank=1, fused_activation_function="RELU")
    assert_agrees(d, mode, 4)


def test_the_two_modes_differ_on_the_integer_lstm():
    d = lstm("int8", 0, (8, 4, 20), 50)
    model, stream = d.to_bytes(), d.samples(2)
    assert difference(
        *(runner_stream(convert(model, match=m), stream) for m in ("micro", "litert"))
    )


@pytest.mark.parametrize("target", ["ethos-u55", "pro-int+variable"])
def test_the_default_lstm_is_exact_on_small_targets(target):
    d = lstm("int8", 3, (1, 3, 8), 16)
    model, stream = d.to_bytes(), d.samples(1)
    converted = convert(model, target=target, state="io")
    got = Runner(converted).run([*stream[0], *converted.initial_state.values()])
    assert not difference([got[:1]], oracle_stream("micro", model, stream))


def test_diagonal_recurrent_weights_and_weights_given_at_run_time():
    rng, m = np.random.default_rng(0), Model()
    x, weights = m.input("float32", (1, 3, 2)), m.input("float32", (4, 2))
    diagonals, biases = (
        [m.constant(rng.normal(size=4), "float32") for _ in range(4)] for _ in "db"
    )
    states = [m.variable("float32", (1, 4)) for _ in range(2)]
    operands = [x, *[weights] * 4, *diagonals, *[None] * 3, *biases, None, None, *states]
    options = {"fused_activation_function": "TANH", "diagonal_recurrent_tensors": True}
    model = m.output(m.op(SEQUENCE_LSTM, operands, m.like(x, (1, 3, 4)), **options)).to_bytes()
    stream = [[np.float32(rng.normal(size=t.shape)) for t in (x, weights)] for _ in range(3)]
    assert not difference(
        runner_stream(convert(model), stream), oracle_stream("litert", model, stream)
    )


def test_merged_batch_major_outputs_keep_batches_apart():
    """LiteRT is wrong here, so it runs the same model with the two outputs unmerged."""
    trials = (Trial(CASES["BIDIRECTIONAL_SEQUENCE_LSTM"], "float32", seed) for seed in range(99))
    trial = next(
        t for t in trials if not t.draw.options["time_major"] and t.stream[0][0].shape[0] > 1
    )
    want = [[np.concatenate(step, 2)] for step in trial.expected("litert")]
    tree = trial.draw.to_object()
    (graph,) = tree.subgraphs
    graph.operators[0].builtinOptions.mergeOutputs = True
    graph.outputs = graph.operators[0].outputs = graph.outputs[:1]
    assert not difference(runner_stream(convert(pack(tree)), trial.stream), want)


def test_an_lstm_built_as_a_network():
    net, rng = Network(), np.random.default_rng(0)
    x = net.input("x", TensorInfo((1, 2), DataType.FLOAT32))
    output, cell = (net.state(name, TensorInfo((1, 3), DataType.FLOAT32)) for name in "hc")
    layer, shapes = layers.Lstm(cifg=True), {"input": (3, 2), "recurrent": (3, 3)}
    p = {name: rng.normal(size=shapes.get(name.split("_to_")[0], 3)) for name in layer.parameters}
    new_output, new_cell, y = net.add(layer, x, output, cell, *map(net.constant, p.values()))
    net.update(output, new_output)
    net.update(cell, new_cell)
    net.output("y", y)
    runner, h, c = Runner(convert(net)), np.zeros(3), np.zeros(3)
    for values in rng.normal(size=(3, 2)).astype(np.float32):
        forget, candidate, emit = (
            p[f"input_to_{gate}"] @ values + p[f"recurrent_to_{gate}"] @ h + p[f"{gate}_bias"]
            for gate in ("forget", "cell", "output")
        )
        c = c / (1 + np.exp(-forget)) + np.tanh(candidate) / (1 + np.exp(forget))
        h = np.tanh(c) / (1 + np.exp(-emit))
        np.testing.assert_allclose(runner.run([values[None]])[0][0], h, atol=1e-6)


@pytest.mark.parametrize(
    ("position", "field", "value", "error", "message"),
    [
        (0, "shape", [1, 5000, 8], LimitError, "4000 unrolled time steps"),
        (
            0,
            "shape",
            [1, 3, 9],
            InvalidNetworkError,
            r"input_to_input must have the shape \[16, 9\]",
        ),
        (18, "shape", [1, 15], InvalidNetworkError, "the output state must have the shape"),
        (19, "type", 9, InvalidNetworkError, "the cell state must be int16"),
    ],
)
def test_operands_that_do_not_fit(position, field, value, error, message):
    d = lstm("int8", 0, (1, 3, 8), 16)
    setattr(d.operands[position].raw, field, value)
    with pytest.raises(error, match=f"{SEQUENCE_LSTM}.*{message}"):
        convert(d.to_bytes())


def test_a_cell_scale_that_is_no_power_of_two_is_refused():
    d = lstm("int8", 0, (1, 3, 8), 16)
    d.operands[19].raw.quantization.scale = [0.0003]
    with pytest.raises(UnsupportedError, match=r"scale of 2\*\*-n"):
        convert(d.to_bytes())
