"""The choices on which frameworks' kernels differ, as a record, and the presets of `--match`."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal, cast

from tosa_lower.errors import InputError

__all__ = [
    "LITERT",
    "MICRO",
    "ONNX",
    "ONNXRUNTIME",
    "Arithmetic",
    "LstmKernel",
    "Quantizing",
    "Requantizing",
    "TableSource",
]

Match = Literal["micro", "litert", "onnx", "onnxruntime"]


class _Unspecified(str):
    """A preset's name that nobody chose, and so gives way to the default of a model's format."""


#: What `match` is when it is not given: "micro", except for a format with a default of its own.
DEFAULT_MATCH = cast(Match, _Unspecified("micro"))


class Requantizing(Enum):
    """How an integer sum becomes a code."""

    #: gemmlowp's two roundings with a 31-bit multiplier, which is RESCALE's DOUBLE_ROUND.
    DOUBLE_ROUND = auto()
    #: C's `round((double)sum * scale)`.
    FLOAT64_TIES_AWAY = auto()
    #: C's `rintf((float)sum * scale)`, with a scale that is worked out in float32.
    FLOAT32_TIES_TO_EVEN = auto()
    #: RESCALE's SINGLE_ROUND by that scale. It is a step from FLOAT32_TIES_TO_EVEN at some ties.
    SINGLE_ROUND = auto()

    @property
    def has_float32_scale(self) -> bool:
        return self in (Requantizing.FLOAT32_TIES_TO_EVEN, Requantizing.SINGLE_ROUND)


class Quantizing(Enum):
    """How a float becomes a code."""

    #: Arm NN's MUL by 1 / scale, ADD and CAST, which rounds ties to even.
    MULTIPLY_TIES_TO_EVEN = auto()
    #: C's `round(x / scale)` in float32.
    DIVIDE_TIES_AWAY = auto()
    #: C's `rintf(x / scale)`. NaN gives the lowest code.
    DIVIDE_TIES_TO_EVEN = auto()


class TableSource(Enum):
    """What a function's table is filled from."""

    FIXED_POINT = auto()
    FLOAT = auto()


class LstmKernel(Enum):
    """Whose integer LSTM is reproduced, where both kernels support the layer."""

    #: Saturates each term of a gate's sum, rounds products twice, and interpolates activations.
    INTERPOLATING = auto()
    #: Saturates only whole sums, rounds most products once, and uses gemmlowp's activations.
    GEMMLOWP = auto()


@dataclass(frozen=True, kw_only=True, eq=False)
class Arithmetic:
    """One answer to each question on which kernels differ. The defaults are TFLite Micro's."""

    name: str
    #: How a fully connected layer with 8-bit weights rounds.
    fully_connected: Requantizing = Requantizing.DOUBLE_ROUND
    quantize: Quantizing = Quantizing.MULTIPLY_TIES_TO_EVEN
    #: Floats between Dequantize and Quantize become a table wherever they can, and so are exact.
    tabulates_islands: bool = False
    #: What the tables of int8 Sigmoid and TanH are filled from.
    sigmoid_tables: TableSource = TableSource.FIXED_POINT
    #: What the table of int16 RSQRT is filled from.
    rsqrt_tables: TableSource = TableSource.FIXED_POINT
    #: The table of ELU comes from expm1(x), not from exp(x) - 1.
    elu_uses_expm1: bool = False
    #: The precision in which int8 HardSwish divides its scales.
    hard_swish_precision: Literal["float32", "float64"] = "float64"
    #: The precision in which the tables of int16 Softmax are worked out.
    softmax_precision: Literal["float32", "float64"] = "float32"
    #: ShiftedAddition rounds each operand to the output's scale before it adds them.
    shifts_power_of_two_sums: bool = False
    lstm: LstmKernel = LstmKernel.INTERPOLATING
    #: ArgMinMax gives 0 when the first element is NaN. It passes over any other NaN.
    leading_nan_wins: bool = True
    #: How convolutions, matrix products, sums, means and the product of two codes round.
    requantize: Requantizing = Requantizing.DOUBLE_ROUND
    #: Softmax of codes rounds the real result to any scale, and follows no fixed-point kernel.
    accurate_softmax: bool = False
    #: Float layers between Dequantize and Quantize stand for quantized layers, and become those.
    fuses_groups: bool = False
    #: The product of two codes wraps in 32 bits if the output's scale is far too small for it.
    wraps_products: bool = False


MICRO = Arithmetic(name="micro")
LITERT = Arithmetic(
    name="litert",
    fully_connected=Requantizing.FLOAT64_TIES_AWAY,
    quantize=Quantizing.DIVIDE_TIES_AWAY,
    tabulates_islands=True,
    sigmoid_tables=TableSource.FLOAT,
    rsqrt_tables=TableSource.FLOAT,
    elu_uses_expm1=True,
    hard_swish_precision="float32",
    softmax_precision="float64",
    shifts_power_of_two_sums=True,
    lstm=LstmKernel.GEMMLOWP,
    leading_nan_wins=False,
    wraps_products=True,
)
ONNX = Arithmetic(
    name="onnx",
    fully_connected=Requantizing.SINGLE_ROUND,
    requantize=Requantizing.SINGLE_ROUND,
    quantize=Quantizing.DIVIDE_TIES_TO_EVEN,
    sigmoid_tables=TableSource.FLOAT,
    rsqrt_tables=TableSource.FLOAT,
    elu_uses_expm1=True,
    accurate_softmax=True,
    fuses_groups=True,
)
ONNXRUNTIME = replace(
    ONNX,
    name="onnxruntime",
    fully_connected=Requantizing.FLOAT32_TIES_TO_EVEN,
    requantize=Requantizing.FLOAT32_TIES_TO_EVEN,
)
PRESETS = {preset.name: preset for preset in (MICRO, LITERT, ONNX, ONNXRUNTIME)}


def arithmetic_of(match: str | Arithmetic) -> Arithmetic:
    """The preset of that name, or the record itself."""
    if isinstance(match, Arithmetic):
        return match
    if not isinstance(match, str) or match not in PRESETS:
        raise InputError(f"match must be {' or '.join(map(repr, PRESETS))}, not {match!r}")
    return PRESETS[match]


def arithmetic_for(match: str | Arithmetic, title: str, own: tuple[Match, ...]) -> Arithmetic:
    """`arithmetic_of`, for a model of a format whose presets are `own`, its default first."""
    if match_is_default(match):
        return PRESETS[own[0]]
    if isinstance(match, str) and match in PRESETS and match not in own:
        raise InputError(
            f"--match {match} does not apply to this {title} model, as it follows another format's"
            f" kernels; leave it out, or choose {' or '.join(own)}"
        )
    return arithmetic_of(match)


def match_is_default(match: object) -> bool:
    return isinstance(match, _Unspecified)
