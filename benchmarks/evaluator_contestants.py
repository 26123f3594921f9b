"""The networks of the evaluator's benchmark, and the ways to run each one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from tosa_tools import tosa_reference_model

from tosa_lower import Runner, convert

OURS, ALL_CORES, NUMPY = "compiled engine", "compiled engine, all cores", "NumPy engine"
XNNPACK, ONNX_RUNTIME, ARM = "XNNPACK", "ONNX Runtime", "Arm's model"
# Of an output's largest magnitude. Float sums are added in another order by each contestant.
FLOAT_AGREEMENT = 1e-3


class Group(NamedTuple):
    title: str
    peer: str
    files: str


GROUPS = (
    Group(
        "Classic 8-bit CNNs",
        XNNPACK,
        "models/mobilenet_v2_int8.tflite models/ssd_mobilenet_v3_int8.tflite "
        "models/deeplab_v3_uint8.tflite models/kws_int8.tflite models/resnet8_int8.tflite "
        "models/vww_int8.tflite",
    ),
    Group(
        "Newer int8 CNNs",
        XNNPACK,
        "recent/yolo_a8w8.tflite recent/mobilenet_v3_a8w4.tflite recent/unet_int8.tflite",
    ),
    Group(
        "An int8 transformer and a 16-bit CNN",
        XNNPACK,
        "recent/vit_int8.tflite recent/efficientnet_16x8.tflite",
    ),
    Group(
        "Float networks",
        XNNPACK,
        "models/resnet8_f32.tflite models/face_detection_f16.tflite models/iris_prelu_f32.tflite "
        "models/conformer_f32.tflite",
    ),
    Group(
        "Quantized ONNX models",
        ONNX_RUNTIME,
        "onnx/kws_qoperator.onnx onnx/shufflenet_v2_qoperator.onnx "
        "onnx/fomo_efficientnet_qoperator.onnx onnx/fastestdet_qdq_uint8.onnx",
    ),
    Group(
        "Float ONNX models",
        ONNX_RUNTIME,
        "onnx/fastestdet_f32.onnx onnx/ultraface_rfb_opset9_f32.onnx onnx/vittrack_f32.onnx",
    ),
    Group(
        "ExecuTorch's graphs",
        ARM,
        "executorch/tiny_resnet_int.tosa executorch/cnn_a16.tosa executorch/lstm_int.tosa",
    ),
)


def _random(value, rng: np.random.Generator) -> np.ndarray:
    if value.dtype.is_float:
        return rng.random(value.shape).astype(value.dtype.numpy)
    if value.dtype.is_integer and value.dtype.bits < 32:
        return rng.integers(*value.dtype.limits, value.shape, value.dtype.numpy, endpoint=True)
    return np.zeros(value.shape, value.dtype.numpy)  # masks and indices


def _xnnpack(model: Path, inputs: list[np.ndarray]) -> Callable:
    """LiteRT as it comes, which gives XNNPACK every operator that it takes."""
    peer = Interpreter(str(model), num_threads=1)
    peer.allocate_tensors()
    for detail, x in zip(peer.get_input_details(), inputs, strict=True):
        peer.set_tensor(detail["index"], x.view(detail["dtype"]))
    return peer.invoke


def _onnx_runtime(model: Path, inputs: list[np.ndarray]) -> Callable:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    peer = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    feed = {
        given.name: x.view(np.uint8) if given.type == "tensor(uint8)" else x
        for given, x in zip(peer.get_inputs(), inputs, strict=True)
    }
    return partial(peer.run, None, feed)


def _require_agreement(results: list[np.ndarray], expected: list[np.ndarray]) -> None:
    for got, wanted in zip(results, expected, strict=True):
        allowed = FLOAT_AGREEMENT * np.abs(wanted).max() if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(got, wanted, rtol=0, atol=allowed)


def contestants(model: Path, peer: str, *, only_peer: bool) -> dict[str, Callable]:
    """All but ALL_CORES have one thread. Results are checked before any is timed."""
    data = model.read_bytes() if model.suffix == ".tosa" else convert(model).to_bytes()
    plain, rng = Runner(data, engine="numpy", threads=1), np.random.default_rng(0)
    inputs = [_random(value, rng) for value in plain.inputs]
    runs = {OURS: partial(Runner(data, engine="compiled", threads=1).run, inputs)}
    if not only_peer:
        runs[ALL_CORES] = partial(Runner(data, engine="compiled").run, inputs)
        runs[NUMPY] = partial(plain.run, inputs)
    arm = partial(tosa_reference_model.run, data, inputs)
    expected = plain.run(inputs) if only_peer else arm()[0]
    for run in runs.values():
        _require_agreement(run(), expected)
    if peer == ARM or not only_peer:
        runs[ARM] = arm
    if peer != ARM:
        runs[peer] = (_xnnpack if peer == XNNPACK else _onnx_runtime)(model, inputs)
    return runs
