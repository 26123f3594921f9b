"""The rewrites that put integer layers in the place of a group."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph import DataType, Descriptor, Layer, Tensor, TensorInfo, Trait, layers
from tosa_lower.armnn_graph.edit import NetworkEditor, joint_origin
from tosa_lower.armnn_graph.layers import BinaryOperation as Operation
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale import apply_scaling, scale32
from tosa_lower.transforms.elementwise import island_before, look_up
from tosa_lower.transforms.folding import quantized
from tosa_lower.transforms.groups.constants import constant_codes, is_known, real_values
from tosa_lower.transforms.groups.reading import GroupReader
from tosa_lower.transforms.groups.resizing import resized
from tosa_lower.transforms.groups.terms import (
    Build,
    Insertion,
    StaysFloatError,
    WeightedSum,
    codes_term,
    is_usable_scale,
)
from tosa_lower.transforms.settings import Settings, made_by, pattern

#: By the bytes of a code, the most steps that a sum may reach. It is held in 30 bits, and this
#: leaves 12 or 6 of them for the fraction.
_MOST_STEPS = {1: 2.0**18, 2: 2.0**24}


class Plan(NamedTuple):
    """How to compute a Quantize's result in integers."""

    members: list[Layer]
    build: Build
    #: The least and the greatest code.
    limits: tuple[int, int]


@pattern(layers.Quantize)
def fuse_group(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """The float layers before a Quantize become integer layers that round once, at the end."""
    try:
        plan = plan_for(layer, settings)
    except StaysFloatError:
        return
    _carry_out(editor, layer, plan)


def _carry_out(editor: NetworkEditor, layer: Layer, plan: Plan) -> None:
    layer.origin = joint_origin(*editor.in_order(set(plan.members)), layer)
    site, info = Insertion(editor, layer), layer.outputs[0].info
    codes = plan.build(site)
    if plan.limits != info.dtype.limits:
        least, most = info.dequantize(np.array(plan.limits)).tolist()
        codes = site.add(
            layers.Activation(layers.ActivationFunction.BOUNDED_RELU, most, least), codes
        )
    editor.forward(layer, codes)


def plan_for(layer: Layer, settings: Settings) -> Plan:
    """Raises StaysFloatError. Rounding keeps order, so a clamp before it can come after it."""
    (x,), result = layer.inputs, layer.outputs[0].info
    reader, limits = GroupReader(settings), result.dtype.limits
    if not result.dtype.is_narrow:
        raise StaysFloatError("their scales are computed at run time")
    while x.info.dtype is DataType.FLOAT32 and result.axis is None:
        clamp = made_by(x, layers.Activation, settings)
        bounds = clamp and getattr(clamp.descriptor, "bounds", None)
        if not (clamp and bounds):
            break
        least, most = (
            quantized(np.array(bounds), result, settings.arithmetic).clip(*limits).tolist()
        )
        x, limits = clamp.inputs[0], (least, most)
        reader.members.append(clamp)
    if (last := made_by(x, layers.Softmax, settings)) and result.axis is None:
        build = _softmax(last, reader.read(last.inputs[0]), result)
        return Plan([*reader.members, last], build, limits)
    if (last := made_by(x, layers.Resize, settings)) and isinstance(last.descriptor, layers.Resize):
        codes = reader.read(last.inputs[0]).only_codes
        if codes and (same := resized(last.descriptor, codes, last.inputs[0].shape, result)):
            return Plan([*reader.members, last], same, limits)
    x, slope = _before_slope(x, reader, settings)
    return Plan(reader.members, _rounded(reader.read(x), slope, result), limits)


def _before_slope(
    x: Tensor, reader: GroupReader, settings: Settings
) -> tuple[Tensor, Array | None]:
    """The input and the slope of the leaky ReLU that makes `x`, if one does."""
    layer = made_by(x, Descriptor, settings)
    if layer is None or x.info.dtype is not DataType.FLOAT32:
        return x, None
    match layer.descriptor:
        case layers.Activation(function=layers.ActivationFunction.LEAKY_RELU, a=slope):
            slopes = np.asarray(slope)
        case layers.Prelu() if is_known(layer.inputs[1]):
            slopes = real_values(layer.inputs[1])
        case _:
            return x, None
    reader.members.append(layer)
    return layer.inputs[0], slopes


def _softmax(layer: Layer, x: WeightedSum, result: TensorInfo) -> Build:
    term = x.only_codes
    if term is None or not is_usable_scale(term.gain):
        raise StaysFloatError("a softmax takes values that are not codes of one scale")
    return lambda site: site.add(
        layer.descriptor, site.with_scale(term.build(site), term.gain.item()), like=result
    )


def _rounded(x: WeightedSum, slope: Array | None, result: TensorInfo) -> Build:
    """One of Arm NN's quantized layers where one does it all, and otherwise a ScaledSum."""
    if len(x.terms) == 1 and slope is None and result.axis is None:
        (term,) = x.terms
        if term.finish and (build := term.finish(term.gain, x.offset, result)):
            return build
        is_same = term.codes and term.codes.same_quantization(result) and x.only_codes
        if is_same and term.gain == result.scale:
            return lambda site: _broadcast(site, term.build(site), result)
    steps, held = x.times(1 / result.along_axis(result.scale)), result
    if result.axis is not None:
        if slope is not None:
            raise StaysFloatError("a leaky ReLU is quantized with a scale for each channel")
        steps = steps.plus(result.along_axis(result.offset))
        held = TensorInfo(result.shape, result.dtype)
    slopes = [] if slope is None else [slope]
    reach = reduce(np.add, (np.abs(t.gain) * t.bound for t in steps.terms), np.abs(steps.offset))
    reach = reach.max() * np.max([1, *(np.abs(slope).max() for slope in slopes)])
    if not x.terms or max(term.bound for term in x.terms) >= 1 << 31:
        raise StaysFloatError("their sums need more than 32 bits")
    if not reach < _MOST_STEPS[result.dtype.numpy.itemsize]:
        raise StaysFloatError("their scales are too far apart for a sum in 32 bits")

    def build_sum(site: Insertion) -> Tensor:
        descriptor = layers.ScaledSum(tuple(term.bound for term in x.terms), bool(slopes))
        integers = [term.build(site) for term in x.terms]
        floats = map(site.floats, (*(term.gain for term in steps.terms), steps.offset, *slopes))
        codes = _broadcast(site, site.add(descriptor, *integers, *floats, like=held), result)
        return codes if held is result else site.add(layers.Cast(), codes, like=result)

    return build_sum


def _broadcast(site: Insertion, x: Tensor, result: TensorInfo) -> Tensor:
    return x if x.shape == result.shape else site.add(layers.BroadcastTo(result.shape), x)


@pattern(layers.Quantize)
def tabulate_group(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """A function of one 8-bit tensor becomes its table, or a RESCALE and a clamp that equal it."""
    island = island_before(layer, settings)
    if island is None or len(island.sources) != 1 or island.varying_constants:
        return
    (x,), result = island.sources, layer.outputs[0].info
    if not (
        x.info.dtype.is_narrow and x.info.dtype.numpy.itemsize == 1 and x.shape == island.shape
    ):
        return
    codes = np.arange(x.info.dtype.limits[0], x.info.dtype.limits[1] + 1)
    table = island.evaluate({x: codes.astype(x.info.dtype.numpy)}).ravel()
    if x.info.is_quantized:
        gain = np.float32(np.asarray(x.info.scale) * (1 / np.asarray(result.scale)))
        steps = apply_scaling(codes - x.info.offset, scale32(gain), double_round=False)
        line = np.clip(steps + result.offset, *result.dtype.limits)
        least, most = int(table.min()), int(table.max())
        if 2.0**-8 < gain < 2.0**10 and np.array_equal(table, line.clip(least, most)):
            limits = result.dtype.limits if np.array_equal(table, line) else (least, most)
            build = _rounded(WeightedSum.of(codes_term(x)), None, result)
            _carry_out(editor, layer, Plan(island.members, build, limits))
            return
    look_up(editor, island, table, x)


@pattern(layers.Quantize, backward=True)
def quantize_choices(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """The greater or lesser of two tensors is chosen after each is quantized."""
    choice, result = made_by(layer.inputs[0], layers.ElementwiseBinary, settings), layer.outputs[0]
    picks = (Operation.MAXIMUM, Operation.MINIMUM)
    if choice is None or getattr(choice.descriptor, "operation", None) not in picks:
        return
    if result.info.dtype.is_narrow and result.info.axis is None:
        codes = [
            editor.add(layer.descriptor, x, before=layer, like=result.info) for x in choice.inputs
        ]
        editor.rewrite(layer, choice.descriptor, *codes, absorbing=[choice])


@pattern(Descriptor, backward=True)
def sum_in_integers(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """Products of codes are summed in integers even where their result stays a float."""
    if Trait.HAS_WEIGHTS not in layer.descriptor.traits:
        return
    weights, reader = layer.inputs[1], GroupReader(settings)
    if not weights.info.dtype.is_float or (is_known(weights) and not constant_codes(weights)):
        return
    try:
        sums = reader.read(layer.outputs[0])
    except StaysFloatError:
        return
    term, site = sums.terms[0], Insertion(editor, layer)
    if len(sums.terms) == 1 and term.bound < 1 << 30 and is_usable_scale(term.gain):
        layer.origin = joint_origin(*editor.in_order(set(reader.members)))
        real = site.add(layers.Cast(), term.build(site), like=layer.outputs[0].info)
        real = site.add(layers.Multiplication(), real, site.floats(term.gain))
        if sums.offset.any():
            real = site.add(layers.Addition(), real, site.floats(sums.offset))
        editor.forward(layer, real)
