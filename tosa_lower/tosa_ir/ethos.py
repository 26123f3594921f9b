"""The limits of Ethos-U55 and Ethos-U85, as Vela 5.2 compiles TOSA for them.

One without a reason is in Vela's SUPPORTED_OPS.md, or is a form that Vela refuses. One with a
reason, unless it is advisory, is a form that Vela compiles into something else with no warning.
"""

from tosa_lower.tosa_ir.constraint import Constraint

_AXIS = 1 << 16
_POOLS = ["avg_pool2d", "max_pool2d"]
_SLIDING = ["conv2d", "conv3d", "depthwise_conv2d"]
_CONVOLUTIONS = [*_SLIDING, "transpose_conv2d"]
_BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"]
_SHIFTS = ["arithmetic_right_shift", "logical_left_shift", "logical_right_shift"]
_INT16, _INT32 = {"input_type": "int16"}, {"input_type": "int32"}

_LOSES_SATURATION = "Vela may merge the two and not saturate between them"
_CLIPS_UNSIGNED = "Vela would merge the two and clip the result to the signed type"
_UNSIGNED: dict[str, object] = {"output_unsigned": True, "narrows": False}
_LOSES_WRAPPING = "Vela may merge the two and not wrap between them"


def _not_after(names: list[str], reason: str, when: dict[str, object]) -> Constraint:
    """A RESCALE with the quantities `when` must not follow these operators.

    Vela merges a RESCALE into the operator before it, unless a zero point lies between them.
    """
    producers, when = [name.upper() for name in names], {"input_zp": 0, **when}
    return Constraint(["rescale"], "producer.operator", none_of=producers, when=when, reason=reason)


_BOTH = (
    Constraint([*_POOLS, *_CONVOLUTIONS, "resize"], "channels", most=_AXIS),
    Constraint(["conv3d", "transpose_conv2d"], "constant_weights", one_of=[True]),
    Constraint(
        ["transpose_conv2d"],
        "operator",
        none_of=["TRANSPOSE_CONV2D"],
        reason="Vela merges no RESCALE into it",
        advisory=True,
    ),
    Constraint(["mul"], "shift", most=31, reason="Vela would round twice"),
    Constraint(
        _SLIDING,
        "input_zp",
        one_of=[0],
        when={"producer.pad_const": 0, "padded": False},
        reason="Vela would merge the PAD into the convolution and lose the zero point",
    ),
    _not_after(["rescale"], _CLIPS_UNSIGNED, {**_UNSIGNED, "producer.output_zp": 0}),
    _not_after(
        [*_POOLS, *_BITWISE, *_SHIFTS, "reduce_max", "reduce_min", "negate", "cast", "resize"],
        _CLIPS_UNSIGNED,
        _UNSIGNED,
    ),
    _not_after(["negate"], _LOSES_SATURATION, {"needs_saturated_input": True}),
    *(
        _not_after(["rescale"], _LOSES_SATURATION, {"producer.output_zp": 0, **when})
        for when in (
            {"needs_saturated_input": True, "unit_scale": True},
            {"needs_saturated_input": True, "producer.unit_scale": True},
            {"producer.keeps_values": True, "producer.widens": True},
        )
    ),
)

U85_CONSTRAINTS = (
    *_BOTH,
    _not_after(["cast"], _LOSES_WRAPPING, {"producer.narrows": True}),
    _not_after(["logical_left_shift"], _LOSES_WRAPPING, {"unit_scale": True}),
    _not_after(
        ["max_pool2d", "cast", *_BITWISE],
        "Vela may merge the two and clip the result to the narrower type",
        {"widens": True, "keeps_values": False},
    ),
    _not_after(
        ["rescale"],
        "Vela would merge the two and keep 15 bits of the multiplier",
        {"producer.input_type": "int48", "producer.unit_scale": True, "unit_scale": False},
    ),
    Constraint(
        ["rescale"],
        "multiplier",
        one_of=[1 << 16],
        when={
            "producer.mode": "BILINEAR",
            "rounding_mode": "DOUBLE_ROUND",
            "power_of_two_scale": True,
        },
        reason="Vela would merge the two and round as if it were",
    ),
)

U55_CONSTRAINTS = (
    *_BOTH,
    Constraint(["arithmetic_right_shift"], "round", one_of=[True], reason="Vela always rounds"),
    Constraint(
        ["add", "sub"],
        "uneven_scales",
        one_of=[False],
        when={"user.operator": "RESCALE"},
        reason="Vela would merge the RESCALEs of the operands and lose the larger scale",
    ),
    Constraint(["cast"], "narrows", one_of=[False], reason="Vela would saturate, not wrap"),
    Constraint(["cast"], "output_type", one_of=["int8", "int16", "int32"]),
    # Windows
    Constraint([*_POOLS, *_SLIDING], "image_stride", most=3),
    Constraint([*_POOLS, "transpose_conv2d"], "shape", most=_AXIS),
    Constraint(_POOLS, "kernel_height", most=256),
    Constraint(_POOLS, "kernel_area", most=_AXIS),
    Constraint(["avg_pool2d"], "kernel", most=8, when={"padded": True}),
    Constraint(["avg_pool2d", "argmax", "resize"], "batch", most=1),
    Constraint(_CONVOLUTIONS, "kernel_height", most=64),
    Constraint(_CONVOLUTIONS, "kernel_area", most=4096),
    Constraint(_CONVOLUTIONS, "output_channels", most=_AXIS),
    Constraint(_CONVOLUTIONS, "weight_sum", most=127 * _AXIS),
    Constraint(_CONVOLUTIONS, "bias_bits", most=40),
    Constraint(["conv3d"], "kernel_depth", most=1),
    Constraint(["conv3d"], "slides_in_depth", one_of=[False], when=_INT16),
    Constraint(["transpose_conv2d"], "stride", one_of=[[1, 1], [2, 2], [1, 2], [2, 1]]),
    *(
        Constraint(["transpose_conv2d"], quantity, most=1, when={"stride": stride})
        for stride, axis in (([1, 2], "height"), ([2, 1], "width"))
        for quantity in (axis, f"kernel_{axis}")
    ),
    Constraint(["matmul"], "channels", most=_AXIS),
    Constraint(["matmul"], "output_channels", most=_AXIS),
    # An int48 exists only between a convolution and its RESCALE.
    Constraint(_CONVOLUTIONS, "user.operator", one_of=["RESCALE"], when=_INT16),
    Constraint(
        ["rescale"],
        "producer.operator",
        one_of=[name.upper() for name in _CONVOLUTIONS],
        when={"input_type": "int48"},
    ),
    # Resizing
    Constraint(["resize"], "mode", one_of=["NEAREST"]),
    Constraint(["resize"], "upscale", one_of=[2, 4, 8]),
    _not_after(["resize"], "Vela would merge the two and lose the RESCALE", {"unit_scale": True}),
    # Operators on one axis
    Constraint(["argmax"], "on_last_axis", one_of=[True]),
    Constraint(["argmax"], "axis_length", most=127),
    Constraint(["argmax"], "around_axis", most=_AXIS),
    Constraint(["argmax"], "rank", most=4),
    Constraint(["reduce_sum"], "axis_length", most=_AXIS),
    Constraint(["reduce_sum"], "around_axis", most=_AXIS, when={"on_last_axis": False}),
    Constraint(["reduce_min", "resize"], "producer.unit_scale", one_of=[False]),
    _not_after(["reduce_min"], "Vela would merge the two wrongly, or fail", {"unit_scale": True}),
    Constraint(["reverse"], "on_last_axis", one_of=[False]),
    Constraint(["reverse"], "on_batch_axis", one_of=[False]),
    # Transposing
    Constraint(["transpose"], "shape", most=_AXIS),
    Constraint(["transpose"], "planes", most=_AXIS, when={"within_one_image": False}),
    Constraint(["transpose"], "order", one_of=["NHWC", "NWHC", "NHCW", "NCWH"], when=_INT32),
    *(
        Constraint(["transpose"], quantity, most=most, when={**_INT32, "order": order})
        for order, quantity, most in (
            ("NHWC", "channels", 1 << 15),
            ("NWHC", "batch", 1),
            ("NWHC", "channels", 1 << 14),
            ("NCWH", "batch", 1),
            ("NCWH", "shape", 1 << 14),
        )
    ),
)
