"""The known differences between TFLite's oracles, and their known faults."""

from collections.abc import Mapping

import numpy as np

from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.results import Known
from tosa_lower.verifier.sources.base import Part, Source
from tosa_lower.verifier.sources.tflite.file import FileOperator

# What the two modes do differently, by source operator.
_BETWEEN_MODES = {
    "FULLY_CONNECTED": (
        "fully-connected-rounding",
        "This is the fully-connected rounding: LiteRT rounds the scaled sum once, and TFLite Micro"
        " rounds it twice.",
    ),
    "QUANTIZE": (
        "quantize-tie",
        "This is a Quantize tie: by default the input is multiplied by 1/scale and a tie goes to"
        " the even code, where TFLite divides and rounds a tie away from zero.",
    ),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (
        "lstm-arithmetic",
        "LiteRT and TFLite Micro round the gates of a fused LSTM differently.",
    ),
}
_ARITHMETIC: dict[str, np.ufunc] = {"MUL": np.multiply, "DIV": np.divide}
_ACTIVATIONS = {1: (0, np.inf), 2: (-1, 1), 3: (0, 6)}  # RELU, RELU_N1_TO_1, RELU6
_ANY_OTHER = ("kernel-rounding", "LiteRT and TFLite Micro round this operator differently.")


def match_difference(source: Source, part: Part) -> tuple[str, str]:
    """The kind and the cause, for a part on which the two modes differ."""
    operators = [source.operators[index] for index in part.operators]
    types = [
        op.type
        for op in operators
        if op.type != "QUANTIZE" or source.info(op.inputs[0]).dtype.is_float
    ]
    return next((v for name, v in _BETWEEN_MODES.items() if name in types), _ANY_OTHER)


def oracle_overflow(
    source: Source, op: FileOperator, operands: Mapping[int, Array], expected: Array, actual: Array
) -> Known | None:
    """For quantized arithmetic whose result is the true one wherever the oracle's is far off."""
    if op.type not in _ARITHMETIC or not (info := source.info(op.outputs[0])).is_quantized:
        return None
    if not (real := _real_operands(source, op, operands)):
        return None
    activation = getattr(op.options, "fusedActivationFunction", 0)
    bounds = _ACTIVATIONS.get(activation, (-np.inf, np.inf))
    with np.errstate(all="ignore"):
        steps = np.clip(_ARITHMETIC[op.type](*real, dtype=np.float64), *bounds) / info.scale
        true = np.clip(steps + info.offset, *info.dtype.limits)
    is_ours_off = (abs(actual - true) > 1) & (actual != expected)
    if is_ours_off.any() or not (abs(expected - true) > 1).any():
        return None
    return _overflow(op)


def overflowing_sum(
    source: Source, op: FileOperator, operands: Mapping[int, Array], expected: Array, actual: Array
) -> Known | None:
    """For a MEAN or SUM that differs only where the kernel's scaled sum leaves 32 bits."""
    if op.type not in ("MEAN", "SUM") or op.inputs[0] not in operands:
        return None
    x, y, axes = (
        source.info(op.inputs[0]),
        source.info(op.outputs[0]),
        source.constant(op.inputs[1]),
    )
    if axes is None or not (x.is_quantized and y.is_quantized and x.rank):
        return None
    reduced = tuple({axis % x.rank for axis in axes.ravel().tolist()})
    total = x.dequantize(operands[op.inputs[0]]).sum(reduced, np.float64).reshape(expected.shape)
    steps = total / np.asarray(y.scale) / (x.size // y.size if op.type == "MEAN" else 1)
    # The sum is shifted left before it meets a multiplier, which is no less than a quarter.
    overflows = np.abs(steps) >= 1 << 28
    true = np.where(overflows, np.clip(steps, *y.dtype.limits), expected)
    is_true = (actual == true).all() and (actual != expected).any()
    return _overflow(op) if is_true else None


def _overflow(op: FileOperator) -> Known:
    return Known(
        "oracle-overflow",
        f"The oracle is wrong here: with these scales, its quantized {op.type} overflows 32 bits."
        " The graph gives the true result.",
        None,
    )


def misread_alpha(
    source: Source, op: FileOperator, operands: Mapping[int, Array], actual: Array
) -> Known | None:
    """For a PRELU with an int16 alpha, whose result is the true one."""
    if op.type != "PRELU" or source.info(op.inputs[1]).dtype.numpy != np.int16:
        return None
    if not (real := _real_operands(source, op, operands)):
        return None
    (x, alpha), info = real, source.info(op.outputs[0])
    steps = np.where(x < 0, np.multiply(x, alpha, dtype=np.float64), x) / info.scale
    if (abs(actual - np.clip(steps + info.offset, *info.dtype.limits)) > 1).any():
        return None
    return Known(
        "oracle-misreads",
        "The oracle is wrong here: LiteRT reads the bytes of an int16 alpha as int8 values."
        " The graph gives the true result.",
        None,
    )


def _real_operands(source: Source, op: FileOperator, operands: Mapping[int, Array]) -> list[Array]:
    """The real values of an operator's two operands; none unless both are at hand."""
    codes = [operands.get(tensor, source.constant(tensor)) for tensor in op.inputs]
    pairs = zip(op.inputs, codes, strict=True)
    real = [source.info(tensor).dequantize(x) for tensor, x in pairs if x is not None]
    return real if len(real) == 2 else []
