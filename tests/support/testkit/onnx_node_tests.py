"""ONNX's own node tests, which the onnx package holds. The oracle is each test's stored outputs."""

import traceback
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from testkit.arm import run_on_arm
from testkit.differential import at_boundary
from testkit.onnx_builder import in_source_type, run_on_onnxruntime
from tosa_lower import Runner, convert
from tosa_lower.errors import TosaLowerError

#: The positions of the inputs that decide a shape. A test's values for them become constants.
_SHAPE_OPERANDS = {
    "AffineGrid": [1],
    "BlackmanWindow": [0],
    "CenterCropPad": [1],
    "Col2Im": [1, 2],
    "Compress": [1],
    "ConstantOfShape": [0],
    "CumProd": [1],
    "CumSum": [1],
    "DFT": [1, 2],
    "Dropout": [1, 2],
    "Expand": [1],
    "HammingWindow": [0],
    "HannWindow": [0],
    "Loop": [0, 1],
    "MaxUnpool": [2],
    "MelWeightMatrix": [0, 1, 2, 3, 4],
    "NonMaxSuppression": [2, 3, 4],
    "OneHot": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reduce": [1],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "STFT": [1, 3],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "SplitToSequence": [1],
    "Squeeze": [1],
    "Tile": [1],
    "TopK": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
}
VERDICTS = ("passed", "disputed", "refused", "wrong", "crashed")
#: Here ONNX Runtime contradicts the stored outputs. It is then the oracle, and `convert` says so.
DISPUTED = dict.fromkeys(
    (f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("linear", "cubic")),
    "the stored output aligns the corners of a fractional size",
)
#: Here the stored outputs break ONNX's own definition, so there is nothing for `convert` to say.
MISTAKEN = dict.fromkeys(
    (f"test_qlinearmatmul_{rank}D_int8_float{bits}" for rank in (2, 3) for bits in (16, 32)),
    "the stored output wraps where it should saturate",
)
#: These store a float32 transform, with 1.9e-7 where the true value is 0. NumPy's float64 one is
#: the oracle instead.
_INVERSE_TRANSFORMS = ("test_dft_inverse", "test_dft_inverse_opset19")
_TOLERANCE = {"rtol": 1e-3, "atol": 1e-7}  # that of ONNX's own test runner


@cache
def node_tests():
    """The folder of each test."""
    return sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir())


def prepared(folder):
    """A test's model, in which shape operands and empty inputs are constants, and its inputs."""
    model = onnx.load(folder / "model.onnx")
    given = _arrays(folder, "input", model.graph.input)
    empty = {name for name, x in given.items() if not x.size}
    for name in sorted((_shape_operands(folder, model) | empty) & given.keys()):
        model.graph.initializer.append(numpy_helper.from_array(given.pop(name), name))
    return model, given


def outcome_of(folder, on_arm=False):
    """One of VERDICTS, and why."""
    model, given = prepared(folder)
    shapes = {name: x.shape for name, x in given.items() if x.ndim}
    try:
        converted = convert(model.SerializeToString(), shapes=shapes)
    except TosaLowerError as problem:
        return "refused", str(problem)
    except Exception:
        return "crashed", traceback.format_exc()[-280:]
    expected = _arrays(folder, "output", model.graph.output)
    if why := (DISPUTED | MISTAKEN).get(folder.name, ""):
        assert converted.notes or folder.name in MISTAKEN, "a disputed result needs a note"
        inputs = list(_arrays(folder, "input", model.graph.input).values())
        outputs = _on_onnxruntime(folder, inputs)
        expected = dict(zip(expected, outputs, strict=True))
    if folder.name in _INVERSE_TRANSFORMS:
        signal = np.fft.ifft(np.float64(given["x"]) @ [1, 1j], axis=1)
        expected = {"y": np.float32(np.stack([signal.real, signal.imag], -1))}
    try:
        got = _run(converted, list(given.values()), on_arm)
        if model.graph.node[0].op_type == "NonMaxSuppression":  # it is padded, with a count
            got = [got[0][: got[1]]]
        for actual, wanted in zip(got, expected.values(), strict=True):
            _assert_close(actual, wanted)
    except (AssertionError, TosaLowerError, ValueError) as problem:
        return "wrong", str(problem)
    return "disputed" if why else "passed", why


def _on_onnxruntime(folder, inputs):
    """It has QLinearMatMul only with float32 scales, which hold float16 ones exactly."""
    if folder.name in MISTAKEN:
        folder = folder.with_name(folder.name.replace("float16", "float32"))
        inputs = [np.float32(x)[...] if x.dtype == np.float16 else x for x in inputs]
    return run_on_onnxruntime(str(folder / "model.onnx"), inputs)


def _run(converted, inputs, on_arm):
    if on_arm:
        return run_on_arm(converted.to_bytes(), list(map(at_boundary, inputs)))
    return Runner(converted).run(inputs)


def _shape_operands(folder, model):
    """An "expanded" test holds the body of a function, whose plain test has the same inputs."""
    plain, _, _ = folder.name.partition("_expanded")
    if plain != folder.name and (folder.parent / plain).exists():
        model = onnx.load(folder.parent / plain / "model.onnx")
    return {
        node.input[position]
        for node in model.graph.node
        for position in _SHAPE_OPERANDS.get(
            "Reduce" if "Reduce" in node.op_type else node.op_type, ()
        )
        if position < len(node.input)
    }


def _arrays(folder, kind, declared):
    """By name. Sequences and optionals, which TOSA lacks, are left out."""
    return {
        value.name: numpy_helper.to_array(
            onnx.load_tensor(folder / f"test_data_set_0/{kind}_{i}.pb")
        )
        for i, value in enumerate(declared)
        if value.type.HasField("tensor_type")
    }


def _assert_close(actual, wanted):
    actual = in_source_type(actual, wanted.dtype)
    assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), (
        f"got {actual.dtype}{list(actual.shape)}, not {wanted.dtype}{list(wanted.shape)}"
    )
    if wanted.dtype.kind in "iub":
        np.testing.assert_array_equal(actual, wanted)
    else:
        np.testing.assert_allclose(actual.astype(float), wanted.astype(float), **_TOLERANCE)
