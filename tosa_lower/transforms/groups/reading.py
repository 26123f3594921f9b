"""Reading the float layers before a tensor as a weighted sum of integers."""

from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np

from tosa_lower import provenance
from tosa_lower.armnn_graph import DataType, Descriptor, Layer, Tensor, TensorInfo, Trait, layers
from tosa_lower.armnn_graph.layers import ActivationFunction as Function
from tosa_lower.armnn_graph.layers import BinaryOperation as Operation
from tosa_lower.armnn_graph.tensor_info import Array, Shape
from tosa_lower.transforms.groups import averages, products
from tosa_lower.transforms.groups.constants import compact, constant_codes, is_known, real_values
from tosa_lower.transforms.groups.resizing import steps_of
from tosa_lower.transforms.groups.terms import (
    Insertion,
    StaysFloatError,
    Summand,
    WeightedSum,
    codes_term,
)
from tosa_lower.transforms.settings import Settings

_MOST_LAYERS = 200
_MOST_TERMS = 64
NEVER_QUANTIZED = "they take floats that are not quantized with a constant scale"


class GroupReader:
    """Raises StaysFloatError at the first layer that it cannot read."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        #: The layers read so far.
        self.members: list[Layer] = []

    def read(self, x: Tensor) -> WeightedSum:
        layer = x.producer
        if x.info.dtype is not DataType.FLOAT32:
            raise StaysFloatError("they round to half precision")
        if not x.info.size:
            raise StaysFloatError("a tensor is empty")
        if is_known(x):
            return WeightedSum((), compact(real_values(x)))
        if layer is None:
            raise StaysFloatError(NEVER_QUANTIZED)
        self.members.append(layer)
        if len(self.members) > _MOST_LAYERS:
            raise StaysFloatError("too many layers lie between two roundings")
        found = self._result(layer) if self._settings.is_standard(layer.descriptor) else None
        if found is None:
            raise _without_integer_form(layer)
        if len(found.terms) > _MOST_TERMS:
            raise StaysFloatError("too many layers lie between two roundings")
        return found

    def _result(self, layer: Layer) -> WeightedSum | None:
        descriptor, x = layer.descriptor, layer.inputs[0]
        match descriptor:
            case layers.Dequantize() if x.info.is_quantized:
                return _dequantized(x)
            case layers.Cast() if x.info.dtype.is_integer:
                raise StaysFloatError(NEVER_QUANTIZED)
            case layers.ElementwiseBinary(operation=operation):
                return self._combined(operation, layer)
            case layers.AddN():
                return reduce(add, map(self.read, layer.inputs))
            case layers.ElementwiseUnary(operation=layers.UnaryOperation.NEG):
                return self.read(x).times(-1)
            case layers.Activation(function=Function.LINEAR):
                return self.read(x).times(descriptor.a).plus(descriptor.b)
            case layers.Activation(function=Function.RELU):
                codes = self._codes(x, layer)
                return WeightedSum.of(_then(codes, descriptor)) if codes.gain > 0 else None
            case layers.Reduce(operation=layers.ReduceOperation.SUM | layers.ReduceOperation.MEAN):
                return WeightedSum.of(averages.reduced(descriptor, self._codes(x, layer), x.shape))
            case layers.Pooling2d(algorithm=layers.PoolingAlgorithm.AVERAGE):
                result = layer.outputs[0].info
                return WeightedSum.of(
                    averages.averaged(descriptor, self._codes(x, layer), x.info, result)
                )
            case layers.Resize(method=layers.ResizeMethod.BILINEAR):
                return _interpolated(descriptor, self.read(x), x.shape)
            case layers.Concat(axis=axis):
                return self._joined(layer, axis % x.info.rank)
            case _ if Trait.HAS_WEIGHTS in descriptor.traits:
                return self._weighted(layer)
            case _ if Trait.MOVES_DATA in descriptor.traits and len(layer.outputs) == 1:
                indices = [t.data for t in layer.inputs[1:] if not t.info.dtype.is_float]
                known = [data for data in indices if data is not None]
                if x.info.dtype.is_float and len(known) == len(layer.inputs) - 1:
                    return _moved(self.read(x), x.shape, descriptor, *known)
        return None

    def _codes(self, x: Tensor, layer: Layer) -> Summand:
        """The input of a layer that takes nothing but codes."""
        codes = constant_codes(x)
        if codes and codes.info.axis is None and codes.info.dtype.is_narrow:
            return codes_term(codes)
        if term := self.read(x).only_codes:
            return term
        if x.producer and x.producer.origin == layer.origin:
            raise _without_integer_form(layer)  # this product is one step of an operator
        raise StaysFloatError(
            "a product or an average takes values that are not codes of one scale"
        )

    def _combined(self, operation: Operation, layer: Layer) -> WeightedSum | None:
        x, y = layer.inputs
        if operation in (Operation.ADD, Operation.SUB):
            return self.read(x) + self.read(y).times(1 if operation is Operation.ADD else -1)
        if operation is Operation.DIV and is_known(y):
            return self.read(x).times(1 / real_values(y))
        if operation is Operation.POWER and is_known(y) and y.info.size == 1:
            operation, y = (Operation.MUL, x) if real_values(y) == 2 else (operation, y)
        if operation is not Operation.MUL:
            return None
        for varying, constant in ((x, y), (y, x)):
            if is_known(constant):
                return self.read(varying).times(real_values(constant))
        return products.product(
            self._codes(x, layer), self._codes(y, layer), layer.outputs[0].shape
        )

    def _joined(self, layer: Layer, axis: int) -> WeightedSum:
        """The sum of the parts, each padded with zeros to the whole."""
        total, start = WeightedSum.of(), 0
        for part in layer.inputs:
            padding, size = [(0, 0)] * part.info.rank, part.shape[axis]
            padding[axis] = start, layer.outputs[0].shape[axis] - start - size
            padded = _moved(self.read(part), part.shape, layers.Pad(tuple(padding)))
            assert padded is not None
            total, start = total + padded, start + size
        return total

    def _weighted(self, layer: Layer) -> WeightedSum:
        x, weights, *biases = layer.inputs
        codes = self._codes(x, layer)
        if not all(map(is_known, biases)):
            raise StaysFloatError("a bias is computed at run time")
        if is_known(weights):
            return products.with_constant_weights(layer, codes)
        return products.with_computed_weights(layer, codes, self._codes(weights, layer))


def _without_integer_form(layer: Layer) -> StaysFloatError:
    kind = "".join(origin.type for origin in provenance.parse(layer.origin)[-1:])
    return StaysFloatError(f"{kind or 'a layer'} has no integer form on such operands")


def _dequantized(x: Tensor) -> WeightedSum:
    info = x.info
    ends = np.subtract.outer(info.dtype.limits, info.offset).astype(np.float32)
    with np.errstate(over="ignore"):  # as a mask of the lowest float may, once it is quantized
        if np.isinf(ends * np.asarray(info.scale, np.float32).max()).any():
            raise StaysFloatError("some of their codes stand for more than float32 holds")
    if info.axis is None:
        return WeightedSum.of(codes_term(x))
    plain, scales = TensorInfo(x.shape, info.dtype), info.along_axis(info.scale)
    bound = max(map(abs, info.dtype.limits))
    term = Summand(scales, bound, lambda site: site.add(layers.Cast(), x, like=plain))
    return WeightedSum.of(term).plus(-scales * info.along_axis(info.offset))


def _then(term: Summand, descriptor: Descriptor, *indices: Array) -> Summand:
    """The term with a layer applied to its integers, which keep their meaning."""

    def build(site: Insertion) -> Tensor:
        x = term.build(site)
        return site.add(descriptor, x, *map(site.constant, indices), like=x.info)

    return replace(term, build=build, finish=None)


def _moved(
    x: WeightedSum, shape: Shape, descriptor: Descriptor, *indices: Array
) -> WeightedSum | None:
    """Each term is moved, and so are its gains. The offset takes the value of any padding."""
    is_pad = isinstance(descriptor, layers.Pad)
    of_terms = replace(descriptor, value=0.0) if isinstance(descriptor, layers.Pad) else descriptor

    def moved(values: Array, by: Descriptor, *, is_filled: bool = False) -> Array | None:
        if values.size == 1 and not is_filled:
            return values.reshape(())
        result = by.evaluate(np.broadcast_to(values, shape), *indices)
        return None if result is None else compact(result)

    if np.any(getattr(descriptor, "padding", 0)) and not is_pad:
        return None
    offset, terms = moved(x.offset, descriptor, is_filled=is_pad), []
    for term in x.terms:
        gain = moved(term.gain, of_terms)
        if gain is None:
            return None
        whole = replace(term, build=partial(_broadcast, term, shape))
        terms.append(replace(_then(whole, of_terms, *indices), gain=gain))
    return None if offset is None else WeightedSum(tuple(terms), offset)


def _broadcast(term: Summand, shape: Shape, site: Insertion) -> Tensor:
    x = term.build(site)
    return x if x.shape == shape else site.add(layers.BroadcastTo(shape), x)


def _interpolated(layer: layers.Resize, x: WeightedSum, shape: Shape) -> WeightedSum | None:
    """Along each axis in turn, the weighted sum of the pixels before and after each position."""
    half = 0.5 if layer.half_pixel_centers else 0
    for (axis, step), count in zip(steps_of(layer, shape).items(), layer.size, strict=True):
        positions = (np.arange(count) + half) * step.numerator / step.denominator - half
        positions = positions.clip(0, shape[axis] - 1)
        before, after = (
            _moved(x, shape, layers.Gather(axis), whole(positions).astype(np.int32))
            for whole in (np.floor, np.ceil)
        )
        if before is None or after is None:
            return None
        share = (positions % 1).reshape((-1,) + (1,) * (3 - axis))
        x = before.times(1 - share) + after.times(share)
        shape = (*shape[:axis], count, *shape[axis + 1 :])
    return x
