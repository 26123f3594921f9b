"""One layer, through the public API, on our Runner and on Arm's model, against what it means."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from testkit.arm import run_on_arm
from tosa_lower import Runner, convert
from tosa_lower.armnn_graph import DataType, Network, TensorInfo
from tosa_lower.armnn_graph.tensor_info import data_type_of
from tosa_lower.errors import UnsupportedError

F32, F16, BF16 = FLOATS = DataType.FLOAT32, DataType.FLOAT16, DataType.BFLOAT16
U8, S8, S16 = CODES = DataType.QASYMM_U8, DataType.QASYMM_S8, DataType.QSYMM_S16
SYMM8, I32, I64, BOOL = DataType.QSYMM_S8, DataType.SIGNED32, DataType.SIGNED64, DataType.BOOLEAN
REALS = (*FLOATS, *CODES)

#: The error allowed to a float result, relative to the largest: 8 roundings of float32, whose
#: sums and functions are inexact in TOSA, and 4 of a half type.
PRECISION = {F32: 2.0**-20, F16: 2.0**-9, BF16: 2.0**-6}

#: Errors, in steps of the output. A result that rounds once is off by half a step, and by what its
#: multiplier or float32 loses. TFLite's two roundings can add a quarter.
ROUNDED_ONCE, ROUNDED_TWICE = 0.52, 0.77

_SMALLER_TARGETS = ("pro-int", "ethos-u55")


class Given(NamedTuple):
    """An input of a layer."""

    info: TensorInfo
    data: np.ndarray
    is_constant: bool = False

    @property
    def constant(self):
        return self._replace(is_constant=True)

    @property
    def real(self):
        return real_values(self.data, self.info)


def given(data, dtype=None, *quantization, **named):
    data = np.asarray(data, dtype and dtype.numpy)
    return Given(TensorInfo(data.shape, dtype or data_type_of(data), *quantization, **named), data)


def every_code(dtype):
    least, most = dtype.limits
    return np.arange(least, most + 1).astype(dtype.numpy)


def covering(dtype, shape, low, high):
    """A TensorInfo that can hold the real numbers from `low` to `high`."""
    if not dtype.is_narrow:
        return TensorInfo(shape, dtype)
    low, high, (least, most) = min(low, 0), max(high, 1e-3), dtype.limits
    if dtype in (S16, SYMM8):
        return TensorInfo(shape, dtype, max(-low, high) / most)
    scale = (high - low) / (most - least)
    return TensorInfo(shape, dtype, scale, least + round(-low / scale))


def sample(dtype, shape, low=-3.0, high=4.0, seed=0):
    """Random elements from `low` to `high`; the same for the same arguments."""
    real = np.random.default_rng([seed, *shape]).uniform(low, high, shape)
    info = covering(dtype, shape, low, high)
    if info.is_quantized:
        real = np.clip(np.rint(real / info.scale) + info.offset, *dtype.limits)
    return Given(info, np.asarray(real > (low + high) / 2 if dtype is BOOL else real, dtype.numpy))


def real_values(data, info):
    if info.is_quantized:
        return (data - info.along_axis(info.offset).astype(float)) * info.along_axis(info.scale)
    return data if info.dtype is BOOL else data.astype(float if info.dtype.is_float else np.int64)


def network_of(layer, *inputs, output=None):
    net = Network()
    tensors = [
        net.constant(x.data, x.info) if x.is_constant else net.input(f"x{i}", x.info)
        for i, x in enumerate(inputs)
    ]
    results = net.add(layer, *tensors, output=output)
    for i, result in enumerate(results if isinstance(results, tuple) else [results]):
        net.output(f"y{i}", result)
    return net


def run_network(net, arrays, **options):
    """The outputs on our Runner, and on Arm's model.

    An integer graph must give the same on both. A smaller target must give the same bits as the
    default, or be refused with the layer named.
    """
    graph = convert(net, **options)
    data, dtypes = graph.to_bytes(), [tensor.info.dtype.numpy for tensor in net.outputs.values()]

    def typed(outputs):
        return [
            y.view(dtype) if y.itemsize == dtype.itemsize else y.astype(dtype)
            for y, dtype in zip(outputs, dtypes, strict=True)
        ]

    ours, arms = typed(Runner(data, engine="numpy").run(arrays)), typed(run_on_arm(data, arrays))
    if "PRO-FP" not in graph.profiles:
        np.testing.assert_equal(ours, arms, "our Runner and Arm's model differ")
    for target in () if "target" in options else _SMALLER_TARGETS:
        try:
            other = convert(net, target=target, **options).to_bytes()
        except UnsupportedError as refusal:
            assert "layer " in str(refusal) or 'put "' in str(refusal)
            continue
        if other != data:
            np.testing.assert_equal(typed(Runner(other, engine="numpy").run(arrays)), ours, target)
    return ours, arms


def _arrays(inputs):
    return [x.data for x in inputs if not x.is_constant]


def check_exactly(layer, expected, *inputs, output=None, **options):
    """The stored elements of the only output are `expected`."""
    net = network_of(layer, *inputs, output=output)
    for (result,) in run_network(net, _arrays(inputs), **options):
        assert result.shape == np.shape(expected)
        np.testing.assert_array_equal(result.astype(float), np.asarray(expected).astype(float))


def check(layer, meaning, *inputs, output=None, refit=False, steps=ROUNDED_ONCE, **options):
    """The layer computes `meaning`, a function of its inputs' real values in float64.

    A quantized result may be `steps` away; with `steps=0` floats must be exact too. Where the layer
    infers no scale, or with `refit`, the output gets one that saturates the largest results.
    """
    wanted = meaning(*(x.real for x in inputs))
    if output is None and inputs and inputs[0].info.is_quantized and not isinstance(wanted, list):
        inferred = layer.infer(*(x.info for x in inputs))
        if inferred.dtype.is_narrow and (refit or not inferred.is_quantized):
            reach = 0.9 * np.min(wanted), 0.9 * np.max(wanted)
            output = covering(inferred.dtype, inferred.shape, *reach)
    net = network_of(layer, *inputs, output=output)
    infos = [tensor.info for tensor in net.outputs.values()]
    for results in run_network(net, _arrays(inputs), **options):
        parts = wanted if isinstance(wanted, list) else [wanted]
        for result, info, part in zip(results, infos, parts, strict=True):
            _compare(result, info, np.asarray(part), steps)


def check_in_both_layouts(layer, meaning, x, *others, weights_too=False, **options):
    """`check`, as given with the channels last, and again with the channels first."""
    check(layer, meaning, x, *others, **options)
    inputs, count = [x, *others], 1 + weights_too
    for i, (info, data, is_constant) in enumerate(inputs[:count]):
        moved = np.moveaxis(data, -1, 1)
        inputs[i] = Given(info.with_shape(moved.shape), moved, is_constant)

    def moved_meaning(*arrays):
        last = [np.moveaxis(array, 1, -1) for array in arrays[:count]]
        return np.moveaxis(meaning(*last, *arrays[count:]), -1, 1)

    first = replace(layer, data_layout="NC" + layer.data_layout.name[1:-1])
    check(first, moved_meaning, *inputs, **options)


def types(*dtypes):
    """Run a test for each `dtype`."""
    return pytest.mark.parametrize("dtype", dtypes, ids=str)


def _compare(result, info, wanted, steps):
    assert result.shape == wanted.shape
    if info.is_quantized:
        codes = wanted / info.along_axis(info.scale) + info.along_axis(info.offset)
        error = np.abs(result - np.clip(codes, *info.dtype.limits)).max()
        assert error <= steps + 1e-9, f"{error:.3f} steps away"
    elif info.dtype.is_float and steps:
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        bound = PRECISION[info.dtype] * largest
        np.testing.assert_allclose(result.astype(float), wanted, rtol=0, atol=bound)
    else:
        np.testing.assert_array_equal(result.astype(float), wanted.astype(float))
