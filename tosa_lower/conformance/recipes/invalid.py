"""Graphs that a backend must refuse: each is a valid operator test with one thing changed."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tosa_lower.conformance.case import Case, Recipe
from tosa_lower.tosa_ir import DType, Op, Operator, ResizeMode, RoundingMode
from tosa_lower.tosa_ir.rules.elementwise import broadcast
from tosa_lower.tosa_ir.table import OPERATORS

Damage = Callable[[Operator], None]


def _set(**attributes: Any) -> Damage:
    return lambda operator: operator.attributes.update(attributes)


def _fill(index: int, *numbers: float) -> Damage:
    """Overwrite the leading elements of a constant operand."""

    def damage(operator: Operator) -> None:
        value = operator.inputs[index]
        value.data = np.array(value.data)
        value.data[: len(numbers)] = numbers

    return damage


def _grow(index: int, axis: int | None) -> Damage:
    """Lengthen an axis of an input, or give it one more."""

    def damage(operator: Operator) -> None:
        value = operator.inputs[index]
        shape = [1, *value.shape] if axis is None else list(value.shape)
        if axis is not None:
            shape[axis] += 1
        value.shape = tuple(shape)
        if value.data is not None:
            value.data = np.resize(value.data, value.shape)

    return damage


def _longer_output(operator: Operator) -> None:
    output = operator.outputs[0]
    output.shape = (output.shape[0] + 1, *output.shape[1:]) if output.shape else (2,)


def _other_output_type(operator: Operator) -> None:
    output = operator.outputs[0]
    output.dtype = DType.FP32 if output.dtype is DType.BOOL else DType.BOOL


_WINDOW = {"zero_stride": _set(stride=(0, 1)), "negative_pad": _set(pad=(-1, 3, 1, 1))}
_POOL = {**_WINDOW, "zero_kernel": _set(kernel=(0, 3)), "inexact_stride": _set(stride=(3, 3))}
_CONVOLUTION = {
    **_WINDOW,
    "zero_dilation": _set(dilation=(1, 0)),
    "inexact_stride": _set(stride=(3, 3)),
    "bias_length": _grow(2, 0),
    "channels": _grow(0, 3),
    "input_zp": _fill(3, 1),
    "weight_zp": _fill(4, 1),
}
_AXIS = {"negative_axis": _set(axis=-1), "axis_past_rank": _set(axis=7)}

# For an operator: the valid test to start from, and each way to break it.
_PARTICULAR: list[tuple[Op, str, dict[str, Damage]]] = [
    (Op.CONV2D, "fp32_same3x3", _CONVOLUTION),
    (Op.DEPTHWISE_CONV2D, "fp32_same3x3", _CONVOLUTION),
    (Op.CONV3D, "fp32_same3x3", {"zero_stride": _set(stride=(1, 0, 1)), "input_zp": _fill(3, 1)}),
    (
        Op.TRANSPOSE_CONV2D,
        "fp32_same3x3",
        {"zero_stride": _set(stride=(0, 1)), "crops_kernel": _set(out_pad=(-3, 1, -1, -1))},
    ),
    (Op.AVG_POOL2D, "int8_acc_int32_same3x3", {**_POOL, "wide_pad": _set(pad=(3, 0, 1, 1))}),
    (Op.AVG_POOL2D, "int16_acc_int32_2x2", {"input_zp": _fill(1, 1), "output_zp": _fill(2, 1)}),
    (Op.MAX_POOL2D, "int8_same3x3", {**_POOL, "wide_pad": _set(pad=(1, 1, 0, 3))}),
    (Op.MATMUL, "int16_to_int48_batched", {"zero_point": _fill(2, 1), "inner": _grow(0, 2)}),
    (Op.FFT2D, "fp32_3x4x8", {"shapes_differ": _grow(1, 0)}),
    (Op.RFFT2D, "fp32_3x4x8", {"not_power_of_two": _grow(0, 2)}),
    (Op.CLAMP, "int8_relu6", {"bounds_crossed": _set(min_val=7)}),
    (Op.CLAMP, "fp32_relu6", {"nan_bound": _set(max_val=float("nan"))}),
    (Op.NEGATE, "int16_rank1", {"input_zp": _fill(1, 1), "output_zp": _fill(2, 1)}),
    (Op.TABLE, "int8_random", {"table_length": _grow(1, 0)}),
    (Op.CONCAT, "int8_first_axis", {"other_axis_differs": _grow(1, 2), "ranks": _grow(1, None)}),
    (Op.PAD, "int8_rank1", {"negative_padding": _fill(1, 4, -1)}),
    (Op.RESHAPE, "int8_flatten", {"element_count": _grow(0, 1)}),
    (
        Op.SLICE,
        "int8_last",
        {"negative_start": _fill(1, -1), "past_end": _fill(1, 67), "zero_size": _fill(2, 0)},
    ),
    (
        Op.TRANSPOSE,
        "int8_cube",
        {"axis_twice": _set(perms=(1, 1, 0)), "axis_past_rank": _set(perms=(1, 3, 0))},
    ),
    (
        Op.RESIZE,
        "int8_nearest_double",
        {
            "zero_scale": _fill(1, 0),
            "large_numerator": _fill(1, 4096, 2048),
            "large_offset": _fill(2, 32),
            "large_border": _fill(3, 2),
            "type_of_other_mode": _set(mode=ResizeMode.BILINEAR),
        },
    ),
    (
        Op.RESCALE,
        "int32_single_scale16_0",
        {
            "input_zp": _fill(3, 1),
            "output_zp": _fill(4, 1),
            "double_round_scale16": _set(rounding_mode=RoundingMode.DOUBLE_ROUND),
            "unsigned_int32_input": _set(input_unsigned=True),
            "unsigned_int32_output": _set(output_unsigned=True),
        },
    ),
    (
        Op.RESCALE,
        "int16_single_scale32_unsigned_input_0",
        {"both_unsigned": _set(output_unsigned=True), "unsigned_int16_zp": _fill(3, 5)},
    ),
    (Op.COND_IF, "int8_then", {"condition_size": _grow(0, 0), "input_shape": _grow(1, 0)}),
    (Op.WHILE_LOOP, "1_passes", {"input_shape": _grow(1, 0)}),
]
# No rule derives these operators' result types from their operands, so there is none to break.
_NO_RESULT_RULE = (Op.CONST, Op.CONST_SHAPE, Op.VARIABLE, Op.VARIABLE_READ, Op.VARIABLE_WRITE)


def _damaged(source: Recipe, damage: Damage, rng: np.random.Generator) -> Case:
    graph, arrays = source.make(rng)
    damage(graph.main.operators[-1])
    pairs = zip(arrays, graph.main.inputs, strict=True)
    return Case(graph, [np.resize(array, value.shape) for array, value in pairs])


def _general(op: Op, valid: dict[str, Recipe]) -> Iterator[tuple[Recipe, dict[str, Damage]]]:
    plain = [r for name, r in valid.items() if name.startswith(("int8", "int32", "fp32", "bool"))]
    small = [r for r in plain if r.variant.endswith(("_channels", "_rank6"))]
    source = (small or plain or list(valid.values()))[0]
    # Arm's reference model accepts a TABLE of the wrong shape and crashes on such an IDENTITY.
    if op is not Op.TABLE:
        yield source, {"output_shape": _longer_output}
    if op not in (Op.CAST, Op.IDENTITY):
        yield source, {"output_type": _other_output_type}
    if "axis" in OPERATORS[op].attributes:
        yield source, _AXIS
    if op is Op.MUL or OPERATORS[op].rule is broadcast:
        yield source, {"ranks_differ": _grow(1, None), "no_broadcast": _grow(1, 3)}


def recipes(operator_tests: Iterable[Recipe]) -> Iterator[Recipe]:
    valid: dict[Op, dict[str, Recipe]] = {}
    for recipe in operator_tests:
        valid.setdefault(Op[recipe.subject], {})[recipe.variant] = recipe
    plans = [plan for op in valid if op not in _NO_RESULT_RULE for plan in _general(op, valid[op])]
    plans += [(valid[op][variant], damages) for op, variant, damages in _PARTICULAR]
    for source, damages in plans:
        for name, damage in damages.items():
            yield Recipe("invalid", source.subject, name, partial(_damaged, source, damage))
