"""What a constraint can measure of an operator: an attribute, a parameter, or a measure below.

`producer.NAME` is a quantity of the operator that computes the first input, and `user.NAME` of the
only one that reads the result. Both look through RESHAPE and IDENTITY, which compilers drop.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.editing import Editor
from tosa_lower.tosa_ir.graph import Operator, Value
from tosa_lower.tosa_ir.spelling import unknown
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import DType, Op, Shape

_CONVOLUTIONS = (Op.CONV2D, Op.CONV3D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D)
_TRANSPARENT = (Op.RESHAPE, Op.IDENTITY)

_Measure = Callable[[Operator], Any]
_MEASURES: dict[str, _Measure] = {"operator": lambda operator: operator.op}
_MEASURED: dict[str, set[Op]] = {"operator": set(Op), "uneven_scales": set(Op)}


def _measures(*ops: Op, having: str = "") -> Callable[[_Measure], _Measure]:
    """Make a function a quantity of `ops`, of operators `having` an attribute, or else of all."""
    chosen = {op for op, signature in OPERATORS.items() if having in signature.attributes}
    chosen = chosen.union(ops) or set(Op)

    def register(function: _Measure) -> _Measure:
        _MEASURED[function.__name__.lstrip("_")] = chosen
        _MEASURES[function.__name__.lstrip("_")] = lambda operator: (
            function(operator) if operator.op in chosen and operator.inputs else None
        )
        return function

    return register


def _parameter(operator: Operator, name: str) -> Any:
    """The elements of a constant operand such as `input_zp`: one number, or a list."""
    for operand, value in zip(OPERATORS[operator.op].inputs, operator.inputs, strict=False):
        if operand.name == name and value.data is not None and value.is_constant:
            return value.data.item() if value.size == 1 else value.data.tolist()
    return None


# Of the first input, and the result


@_measures()
def _input_type(operator: Operator) -> DType:
    return operator.inputs[0].dtype


@_measures()
def _output_type(operator: Operator) -> DType | None:
    return operator.outputs[0].dtype if operator.outputs else None


@_measures()
def _shape(operator: Operator) -> Shape:
    return operator.inputs[0].shape


@_measures()
def _output_shape(operator: Operator) -> Shape | None:
    return operator.outputs[0].shape if operator.outputs else None


@_measures()
def _rank(operator: Operator) -> int:
    return operator.inputs[0].rank


@_measures()
def _batch(operator: Operator) -> int:
    """The product of the axes ahead of height, width and channels."""
    return prod(operator.inputs[0].shape[:-3])


@_measures()
def _height(operator: Operator) -> int:
    return prod(operator.inputs[0].shape[-3:-2])


@_measures()
def _width(operator: Operator) -> int:
    return prod(operator.inputs[0].shape[-2:-1])


@_measures()
def _channels(operator: Operator) -> int:
    return prod(operator.inputs[0].shape[-1:])


@_measures()
def _output_channels(operator: Operator) -> int | None:
    return prod(operator.outputs[0].shape[-1:]) if operator.outputs else None


# Of all the operands and results


def tensors_of(operator: Operator) -> list[Value]:
    """Its operands and results, without parameters such as zero points, multipliers and shapes."""
    declared = OPERATORS[operator.op].operands(len(operator.inputs)) or ()
    operands = [v for v, x in zip(operator.inputs, declared, strict=False) if not x.constant]
    return [value for value in (*operands, *operator.outputs) if value.dtype is not DType.SHAPE]


@_measures()
def _tensor_rank(operator: Operator) -> int:
    return max((value.rank for value in tensors_of(operator)), default=0)


@_measures()
def _tensor_elements(operator: Operator) -> int:
    return max((value.size for value in tensors_of(operator)), default=0)


@_measures()
def _tensor_bytes(operator: Operator) -> int:
    return max(((v.size * v.dtype.bits + 7) // 8 for v in tensors_of(operator)), default=0)


# Of windows


@_measures(*_CONVOLUTIONS, having="kernel")
def _kernel(operator: Operator) -> Shape:
    if operator.op not in _CONVOLUTIONS:
        return tuple(operator.attributes["kernel"])
    weights = operator.inputs[1].shape
    return weights[:2] if operator.op is Op.DEPTHWISE_CONV2D else weights[1:-1]


@_measures(Op.CONV3D)
def _kernel_depth(operator: Operator) -> Any:
    return _kernel(operator)[0]


@_measures(Op.CONV3D)
def _slides_in_depth(operator: Operator) -> bool:
    """Whether the depth has a stride or padding."""
    return operator.attributes["stride"][0] > 1 or any(operator.attributes["pad"][:2])


@_measures(having="stride")
def _kernel_height(operator: Operator) -> Any:
    return _kernel(operator)[-2]


@_measures(having="stride")
def _kernel_width(operator: Operator) -> Any:
    return _kernel(operator)[-1]


@_measures(having="stride")
def _kernel_area(operator: Operator) -> Any:
    return prod(_kernel(operator)[-2:])


@_measures(having="stride")
def _image_stride(operator: Operator) -> Any:
    """Along the height and the width."""
    return operator.attributes["stride"][-2:]


@_measures(having="pad")
def _padded(operator: Operator) -> bool:
    return any(operator.attributes["pad"])


@_measures(*_CONVOLUTIONS)
def _constant_weights(operator: Operator) -> bool:
    """The bias counts too."""
    return all(value.is_constant for value in operator.inputs[1:3])


@_measures(*_CONVOLUTIONS)
def _weight_sum(operator: Operator) -> int | None:
    """The greatest sum of the magnitudes of one output channel's weights."""
    weights, zero_point = operator.inputs[1], _parameter(operator, "weight_zp")
    if weights.data is None or zero_point is None or not weights.dtype.is_integer:
        return None
    axes = (0, 1) if operator.op is Op.DEPTHWISE_CONV2D else tuple(range(1, weights.rank))
    return int(np.abs(weights.data.astype(np.int16) - zero_point).sum(axes, np.int64).max())


@_measures(*_CONVOLUTIONS)
def _bias_bits(operator: Operator) -> int | None:
    bias = operator.inputs[2]
    if bias.data is None or not bias.dtype.is_integer:
        return None
    return max(int(bias.data.max()), ~int(bias.data.min())).bit_length() + 1


@_measures(Op.RESIZE)
def _upscale(operator: Operator) -> Any:
    """f if each pixel becomes f by f around its centre, with the scale written 2f/2. Else 0."""
    scale, offset, border = (_parameter(operator, name) for name in ("scale", "offset", "border"))
    f = scale[0] // 2 if scale else 0
    return f if (scale, offset, border) == ([2 * f, 2] * 2, [1 - f] * 2, [f - 1] * 2) else 0


# Of operators on one axis


@_measures(having="axis")
def _on_last_axis(operator: Operator) -> Any:
    return operator.attributes["axis"] == operator.inputs[0].rank - 1


@_measures(having="axis")
def _on_batch_axis(operator: Operator) -> Any:
    return operator.attributes["axis"] < operator.inputs[0].rank - 3


@_measures(having="axis")
def _axis_length(operator: Operator) -> Any:
    return operator.inputs[0].shape[operator.attributes["axis"]]


@_measures(having="axis")
def _around_axis(operator: Operator) -> tuple[int, int]:
    """The product of the axes before it, and of those after it."""
    shape, axis = operator.inputs[0].shape, operator.attributes["axis"]
    return prod(shape[:axis]), prod(shape[axis + 1 :])


# Of TRANSPOSE


@_measures(Op.TRANSPOSE)
def _order(operator: Operator) -> str:
    """The result's axes in letters, such as NCHW. An axis ahead of N is an X."""
    perms = operator.attributes["perms"]
    letters = "NHWC".rjust(len(perms), "X")
    skipped = len(letters) - len(perms)
    return letters[:skipped] + "".join(letters[skipped + axis] for axis in perms)


@_measures(Op.TRANSPOSE)
def _within_one_image(operator: Operator) -> bool:
    """Whether the batch is 1, and stays where it is."""
    leading = list(operator.attributes["perms"][:-3])
    return _batch(operator) == 1 and leading == list(range(len(leading)))


@_measures(Op.TRANSPOSE)
def _planes(operator: Operator) -> int:
    """The greatest product of all the axes but two."""
    return prod(sorted(operator.inputs[0].shape)[2:])


# Of CAST and RESCALE


def _added_bits(operator: Operator) -> int:
    source, result = operator.inputs[0].dtype, operator.outputs[0].dtype
    return result.bits - source.bits if source.is_integer and result.is_integer else 0


@_measures(Op.CAST, Op.RESCALE)
def _narrows(operator: Operator) -> bool:
    """Whether it goes from one integer type to a smaller one."""
    return _added_bits(operator) < 0


@_measures(Op.CAST, Op.RESCALE)
def _widens(operator: Operator) -> bool:
    return _added_bits(operator) > 0


def _scales(operator: Operator) -> Any:
    multiplier, shift = (_parameter(operator, name) for name in ("multiplier", "shift"))
    return np.nan if multiplier is None or shift is None else multiplier * 0.5 ** np.array(shift)


@_measures(Op.RESCALE)
def _unit_scale(operator: Operator) -> bool:
    return bool(np.all(_scales(operator) == 1))


@_measures(Op.RESCALE)
def _power_of_two_scale(operator: Operator) -> bool:
    return bool(np.all(np.frexp(_scales(operator))[0] == 0.5))


@_measures(Op.RESCALE)
def _keeps_values(operator: Operator) -> bool:
    """Whether it only changes the type."""
    zero_points = [_parameter(operator, name) for name in ("input_zp", "output_zp")]
    return _unit_scale(operator) and zero_points == [0, 0]


@_measures(Op.RESCALE)
def _needs_saturated_input(operator: Operator) -> bool:
    """Whether an int8 or int16 input past the ends of its type would give a new result."""
    source, result = operator.inputs[0].dtype, operator.outputs[0].dtype
    if source.bits > 16 or _keeps_values(operator):
        return False
    input_zp, output_zp = (_parameter(operator, name) or 0 for name in ("input_zp", "output_zp"))
    if operator.attributes["output_unsigned"]:
        output_zp = output_zp % (1 << result.bits) + result.limits[0]
    low, high = ((end - input_zp) * np.min(_scales(operator)) + output_zp for end in source.limits)
    return _widens(operator) or not (low <= result.limits[0] and result.limits[1] <= high)


# Of an operator in its block


class Site(NamedTuple):
    """An operator and its neighbours. Without them, only its own quantities are known."""

    operator: Operator
    #: For each of the first two inputs, the operator that computes it, if there is one.
    producers: Sequence[Operator | None] = ()
    user: Operator | None = None

    def measure(self, name: str) -> Any:
        """A quantity, or None if it has none. A missing neighbour's `operator` is "none"."""
        neighbour, _, own = name.rpartition(".")
        if name in _MEASURES:
            return _MEASURES[name](self.operator)
        if not (neighbour or name == "uneven_scales"):
            return self.operator.attributes.get(name, _parameter(self.operator, name))
        if not self.producers:
            return None
        if not neighbour:
            return _have_uneven_scales(self.producers)
        found = self.producers[0] if neighbour == "producer" else self.user
        if found is None:
            return "none" if own == "operator" else None
        return Site(found).measure(own)


def _have_uneven_scales(producers: Sequence[Operator | None]) -> bool:
    """Whether both are RESCALEs of narrow types, by different whole numbers that fit an int16.

    TFLite's form for int16, in which the larger number is 2**14, does not count.
    """
    rescales = [x for x in producers if x and x.op is Op.RESCALE and x.inputs[0].dtype.bits <= 16]
    scales = {float(np.max(_scales(rescale))) for rescale in rescales}
    if len(scales) < 2 or (rescales[0].inputs[0].dtype, max(scales)) == (DType.INT16, 1 << 14):
        return False
    return all(scale.is_integer() and scale < 1 << 15 for scale in scales)


def sites(operator: Operator, editor: Editor[Operator, Value]) -> Iterator[Site]:
    """The operator with its neighbours. After a CONCAT, once more with each part's producer."""
    producers = [_producer(value, editor) for value in operator.inputs[:2]]
    site = Site(operator, producers, _user(operator, editor))
    yield site
    if producers and producers[0] and producers[0].op is Op.CONCAT:
        for part in producers[0].inputs:
            yield site._replace(producers=[_producer(part, editor), *producers[1:]])


def _producer(value: Value, editor: Editor[Operator, Value]) -> Operator | None:
    found = editor.producer(value)
    while found is not None and found.op in _TRANSPARENT:
        found = editor.producer(found.inputs[0])
    return found


def _user(operator: Operator, editor: Editor[Operator, Value]) -> Operator | None:
    found = editor.only_user(operator.outputs[0]) if operator.outputs else None
    while found is not None and found.op in _TRANSPARENT and found.outputs[0].variable is None:
        found = editor.only_user(found.outputs[0])
    return found


#: The name of every quantity.
QUANTITIES = frozenset([*_MEASURES, "uneven_scales"]).union(
    *(signature.attributes for signature in OPERATORS.values()),
    (operand.name for s in OPERATORS.values() for operand in s.inputs if operand.constant),
)


def require_known(names: Iterable[str]) -> None:
    for name in names:
        neighbour, _, own = name.rpartition(".")
        if own not in QUANTITIES or neighbour not in ("", "producer", "user"):
            raise unknown(name, "quantity of an operator", QUANTITIES)


@cache
def operators_having(name: str) -> frozenset[Op]:
    """Those that have a quantity. Any operator may have a neighbour that has one."""
    if "." in name or name in _MEASURED:
        return frozenset(_MEASURED.get(name, Op))
    return frozenset(
        op
        for op, signature in OPERATORS.items()
        if name in signature.attributes
        or any(operand.constant and operand.name == name for operand in signature.inputs)
    )


@cache
def word_type(name: str) -> type | None:
    """The enumeration that a quantity's values are from, `str` or `bytes`, or None for numbers."""
    own = name.rpartition(".")[2]
    measured = {"operator": Op, "input_type": DType, "output_type": DType, "order": str}
    kinds = (s.attributes[own] for s in OPERATORS.values() if own in s.attributes)
    return measured.get(own) or next((k for k in kinds if issubclass(k, str | bytes | Enum)), None)
