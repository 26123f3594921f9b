"""The values of a layer's graph that are exact sums of its operands, read off its operators."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tosa_lower.reference_runner.ops import KERNELS
from tosa_lower.reference_runner.ops.arithmetic import RequireError, store
from tosa_lower.reference_runner.ops.pooling import reciprocal_scale
from tosa_lower.reference_runner.ops.quantization import output_range, zero_points
from tosa_lower.tosa_ir import Block, Builder, DType, Op, Operator, ResizeMode, RoundingMode, Value
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.proof import algebra
from tosa_lower.verifier.proof.algebra import UnprovableError, ValueRange
from tosa_lower.verifier.sources import sums as forms
from tosa_lower.verifier.sources.sums import NOTHING, Combine, LinearForm

_COPYING = (Op.RESHAPE, Op.IDENTITY, Op.TRANSPOSE, Op.SLICE, Op.REVERSE, Op.TILE, Op.GATHER)
_REDUCTIONS: dict[Op, Combine] = {Op.REDUCE_SUM: "sum", Op.REDUCE_MAX: "max", Op.REDUCE_MIN: "min"}
_CONVOLUTIONS = (Op.CONV2D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D)


class GraphSums:
    """Goes through a block in order. A value that is no such sum may get a reason instead.

    Unless it is to `combine` elements, it follows only copies and changes of zero point.
    """

    def __init__(
        self, block: Block, inputs: Mapping[Value, LinearForm], span: ValueRange, *, combine: bool
    ) -> None:
        self._span, self._combine = span, combine
        self.sums = dict(inputs)
        self.reasons: dict[Value, str] = {}
        self.producers: dict[Value, Operator] = {}
        self.constants: dict[Value, Array] = {}
        for op in block.operators:
            self._add(op)

    def copies(self, op: Operator) -> tuple[list[Value], Array] | None:
        """For an operator that only copies: what from, and which of all their elements each is."""
        x, *others = op.inputs
        if op.op is Op.CONCAT:
            starts = np.cumsum([0, *(value.size for value in op.inputs)])
            parts = [starts[i] + _numbers(value) for i, value in enumerate(op.inputs)]
            return op.inputs, np.ravel(KERNELS[op.op](op, *parts))
        parameters = [self.constants[value] for value in others if value in self.constants]
        if len(parameters) < len(others):
            return None
        if op.op is Op.PAD:
            return [x, others[1]], np.ravel(
                KERNELS[op.op](op, _numbers(x), parameters[0], [x.size])
            )
        is_nearest = op.op is Op.RESIZE and op.attributes["mode"] == ResizeMode.NEAREST
        if not (op.op in _COPYING or is_nearest):
            return None
        try:
            return [x], np.ravel(KERNELS[op.op](op, _numbers(x), *parameters))
        except RequireError as failure:
            raise UnprovableError(f"its {op.op.name} is undefined: {failure}") from None

    def _add(self, op: Operator) -> None:
        self.producers.update(dict.fromkeys(op.outputs, op))
        if len(op.outputs) != 1 or op.called_blocks or op.op is Op.CUSTOM:
            return
        (result,) = op.outputs
        if result.data is not None:
            self.constants[result] = result.data
        elif all(value in self.constants for value in op.inputs):
            with suppress(RequireError), np.errstate(all="ignore"):
                array = KERNELS[op.op](op, *(self.constants[value] for value in op.inputs))
                self.constants[result] = store(array, result.dtype)
        elif all(value in self.sums or value in self.constants for value in op.inputs):
            try:
                if sums := self._traced(op):
                    self.sums[result] = sums
            except UnprovableError as reason:
                self.reasons[result] = str(reason)

    def _of(self, value: Value) -> LinearForm:
        return self.sums.get(value) or algebra.constants(self.constants[value])

    def _traced(self, op: Operator) -> LinearForm | None:
        x, result = op.inputs[0], op.outputs[0]
        if copies := self.copies(op):
            return algebra.joined(list(map(self._of, copies[0]))).take(copies[1])
        if not (x.dtype.is_integer and result.dtype.is_integer):
            return None
        if op.op in (Op.ADD, Op.SUB):
            return self._fitted(self._added(op), result.dtype.limits)
        if x not in self.sums or not all(value in self.constants for value in op.inputs[1:]):
            return None
        parameters = [self.constants[value] for value in op.inputs[1:]]
        if op.op is Op.RESCALE:
            is_exact = op.attributes["rounding_mode"] is not RoundingMode.INEXACT_ROUND
            return self._shifted(op, *parameters) if is_exact else None
        if not self._fitted(self.sums[x], x.dtype.limits):  # they are the bytes of uint8 codes
            return None
        if op.op is Op.CAST:
            return self._fitted(self.sums[x], result.dtype.limits)
        return self._combined(op, parameters) if self._combine else None

    def _fitted(self, sums: LinearForm | None, limits: tuple[int, int]) -> LinearForm | None:
        if sums is None:
            return None
        low, high = algebra.extent(sums, self._span)
        return sums if limits[0] <= low and high <= limits[1] else None

    def _added(self, op: Operator) -> LinearForm | None:
        shape, (x, y) = op.outputs[0].shape, op.inputs
        a, b = (self._of(v).take(np.broadcast_to(_numbers(v), shape)) for v in (x, y))
        if y in self.constants:
            return a.plus(b.offset if op.op is Op.ADD else -b.offset)
        if op.op is Op.SUB:
            return None
        if x in self.constants:
            return b.plus(a.offset)
        return algebra.added(a, b) if self._combine else None

    def _shifted(
        self, op: Operator, multiplier: Array, shift: Array, input_zp: Array, output_zp: Array
    ) -> LinearForm | None:
        """A RESCALE by exactly one, which neither saturates nor breaks a REQUIRE."""
        bits, x = int(shift.min()), op.inputs[0]
        if not 2 <= bits <= 30 or (multiplier != 2.0 ** shift.astype(np.int64)).any():
            return None
        low, high = x.dtype.limits
        read = (0, high - low) if op.attributes["input_unsigned"] else (low, high)
        before, after = zero_points(op, input_zp, output_zp)
        half = 1 << ((bits - 1) if op.attributes["scale32"] else 31)
        sums = self._fitted(self.sums[x], read)
        sums = self._fitted(sums and sums.plus(-before), (-half, half - 1))
        return self._fitted(sums and sums.plus(after), output_range(op))

    def _combined(self, op: Operator, parameters: list[Array]) -> LinearForm | None:
        x, result, zero_point = op.inputs[0], op.outputs[0], 0
        if op.op in _REDUCTIONS:
            outer = forms.reduction(x.shape, [op.attributes["axis"]], _REDUCTIONS[op.op])
        elif op.op is Op.MAX_POOL2D:
            outer = forms.pooling(x.shape, _taps(op, op.attributes["kernel"]), "max")
        elif op.op is Op.AVG_POOL2D:
            self._average(op, *(int(zero.item()) for zero in parameters))
            return None
        elif op.op is Op.MATMUL:
            weights, zero_point = parameters[0].astype(np.int64), parameters[1].item()
            outer = forms.matrix_product(_numbers(x), weights - parameters[2].item(), np.zeros(1))
        elif op.op in _CONVOLUTIONS:
            weights, zero_point = parameters[0].astype(np.int64), parameters[2].item()
            if op.op is Op.DEPTHWISE_CONV2D:
                weights = np.moveaxis(weights.reshape(*weights.shape[:2], -1, 1), 2, 0)
            taps, bias = _taps(op, weights.shape[1:3]), parameters[1]
            outer = forms.convolution(x.shape, taps, weights - parameters[3].item(), bias)
        else:
            return None
        return self._summed(outer, x, zero_point, result.dtype)

    def _summed(
        self, outer: LinearForm, x: Value, zero_point: int, accumulator: DType
    ) -> LinearForm:
        inner = self.sums[x].plus(-zero_point)
        if outer.combine == "sum":
            low, high = algebra.partial_extent(outer, inner, self._span)
            if low < accumulator.limits[0] or high > accumulator.limits[1]:
                raise UnprovableError(f"the graph's sums may overflow {accumulator}")
        return algebra.composed(outer, inner, self._span)

    def _average(self, pool: Operator, input_zp: int, output_zp: int) -> None:
        """The specification defines it as the RESCALE of a sum by the reciprocal of its count."""
        x, (result,), b = pool.inputs[0], pool.outputs, Builder(Block())
        outer = forms.pooling(x.shape, _taps(pool, pool.attributes["kernel"]), "sum")
        total = b.input("sums", DType.INT32, (result.size,))
        self.sums[total] = self._summed(outer, x, input_zp, total.dtype)
        counts = (outer.reads != NOTHING).sum(axis=1)[outer.window]
        average = b.rescale(total, result.dtype, *reciprocal_scale(counts), output_zp=output_zp)
        for op in b.block.operators:
            self._add(op)
        self.producers[result] = replace(pool, op=Op.IDENTITY, inputs=[average])


def _numbers(value: Value) -> Array:
    return np.arange(value.size).reshape(value.shape)


def _taps(op: Operator, kernel: tuple[int, ...]) -> list[Array]:
    taps, attributes = [], op.attributes
    for axis in (0, 1):
        sizes = op.inputs[0].shape[axis + 1], op.outputs[0].shape[axis + 1], kernel[axis]
        stride = attributes["stride"][axis]
        if op.op is Op.TRANSPOSE_CONV2D:
            taps.append(forms.scattering(*sizes, stride, -attributes["out_pad"][2 * axis]))
        else:
            dilation = attributes.get("dilation", (1, 1))[axis]
            taps.append(forms.sliding(*sizes, stride, dilation, attributes["pad"][2 * axis]))
    return taps
