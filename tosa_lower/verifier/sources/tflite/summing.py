"""TFLite's convolutions, pools and reductions as sums, read from the file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.sources import sums as forms
from tosa_lower.verifier.sources.base import Source
from tosa_lower.verifier.sources.sums import NOTHING, Combine, LinearForm, Summing
from tosa_lower.verifier.sources.tflite.file import ABSENT, FileOperator, FileTensor
from tosa_lower.verifier.sources.tflite.small_models import BITS, WEIGHTED, Load, SmallModels

_POOLS: dict[str, Combine] = {"AVERAGE_POOL_2D": "sum", "MAX_POOL_2D": "max"}
_REDUCTIONS: dict[str, Combine] = {
    "MEAN": "sum",
    "SUM": "sum",
    "REDUCE_MAX": "max",
    "REDUCE_MIN": "min",
}
_SAME = 0  # of Padding
_INT32 = (1 << 31) - (1 << 17)  # with room for a zero point


@dataclass
class SummingReader:
    """Describes one operator. `constant` gives a tensor that other operators prepare."""

    source: Source
    tensors: list[FileTensor]
    op: FileOperator
    constant: Callable[[int], Array]
    load: Load

    def read(self) -> Summing | None:
        op, source = self.op, self.source
        place = WEIGHTED.get(op.type, (0,))[0]
        others = [t for t in (*op.inputs[:place], *op.inputs[place + 1 :]) if t != ABSENT]
        if op.is_custom or not all(map(source.is_constant, others)):
            return None
        x, y = source.info(op.inputs[place]), source.info(op.outputs[0])
        if not all(i.is_quantized and i.dtype.is_narrow and i.axis is None for i in (x, y)):
            return None
        models = SmallModels(self.tensors, op, self.load)
        if op.type in _POOLS:
            return self._pool(x, y, models)
        if op.type in _REDUCTIONS:
            return self._reduction(x, y, models)
        if op.type not in WEIGHTED and op.type != "BATCH_MATMUL":
            return None
        weights = self.tensors[op.inputs[1]]
        is_shuffled = getattr(op.options, "weightsFormat", 0)
        if weights.type not in BITS or not weights.scales or weights.table.sparsity or is_shuffled:
            return None
        return (self._weighted if op.type in WEIGHTED else self._batch_matmul)(x, y, models)

    def _weighted(self, x: TensorInfo, y: TensorInfo, models: SmallModels) -> Summing:
        op, weights = self.op, self._centred_weights()
        offsets = np.zeros(1) if models.bias == ABSENT else self._codes(models.bias).ravel()
        if op.type == "FULLY_CONNECTED":
            rows = np.arange(x.size).reshape(-1, weights.shape[-1])
            sums = forms.matrix_product(rows, weights.reshape(-1, weights.shape[-1]).T, offsets)
        else:
            weights = np.swapaxes(weights, 0, 3) if op.type == "DEPTHWISE_CONV_2D" else weights
            taps = self._taps(x, y, weights.shape[1:3])
            sums = forms.convolution(x.shape, taps, weights, offsets)
        scales = np.array(self.tensors[op.inputs[1]].scales) * _ratio(x, y)
        scales = np.broadcast_to(scales, len(sums.weights))
        limits = _limits(scales, is_wide=models.bias_type == "INT64")
        operand = op.inputs[WEIGHTED[op.type][0]]
        return Summing(operand, _zero(x), sums, sums.filter, limits, models.by_bias)

    def _batch_matmul(self, x: TensorInfo, y: TensorInfo, models: SmallModels) -> Summing | None:
        options, scales = self.op.options, self.tensors[self.op.inputs[1]].scales
        if len(scales) > 1:
            return None
        reads, weights = np.arange(x.size).reshape(x.shape), self._centred_weights()
        reads = np.swapaxes(reads, -1, -2) if getattr(options, "adjX", False) else reads
        weights = np.swapaxes(weights, -1, -2) if getattr(options, "adjY", False) else weights
        sums = forms.matrix_product(reads, weights, np.zeros(1))
        limits = _limits(np.array(scales) * _ratio(x, y), is_wide=x.dtype.numpy == np.int16)
        return self._of_one_channel(sums, _zero(x), limits, models.by_products)

    def _pool(self, x: TensorInfo, y: TensorInfo, models: SmallModels) -> Summing:
        """The kernels add the codes as they are. An average's channel is its number of terms."""
        options, combine = self.op.options, _POOLS[self.op.type]
        taps = self._taps(x, y, (options.filterHeight, options.filterWidth))
        sums = forms.pooling(x.shape, taps, combine)
        counts = (sums.reads != NOTHING).sum(axis=1)[sums.window]
        counts = counts if combine == "sum" else np.ones_like(counts)
        limits = np.full(sums.reads.shape[1] + 1, _INT32)
        return Summing(self.op.inputs[0], 0, sums, counts, limits, models.by_pooling)

    def _reduction(self, x: TensorInfo, y: TensorInfo, models: SmallModels) -> Summing | None:
        listed, combine = self._codes(self.op.inputs[1]).ravel().tolist(), _REDUCTIONS[self.op.type]
        if not (x.rank and listed):
            return None
        axes = sorted({axis % x.rank for axis in listed})
        sums = forms.reduction(x.shape, axes, combine)
        # MEAN divides its multiplier by the count, and takes this much of that from its shift.
        divisor = 1 << (sums.reads.shape[1].bit_length() - 1) if self.op.type == "MEAN" else 1
        limits = _limits(np.array([_ratio(x, y) / divisor]), is_wide=False)
        ask = partial(models.by_reducing, x.shape, axes, combine)
        return self._of_one_channel(sums, _zero(x), limits, ask)

    def _of_one_channel(
        self, sums: LinearForm, zero_point: int, limits: Array, ask: Callable[[str, Array], Array]
    ) -> Summing:
        def ask_all(oracle: str, channels: Array, totals: Array) -> Array:
            return ask(oracle, totals.ravel()).reshape(totals.shape)

        channel = np.zeros(len(sums.offset), np.int64)
        return Summing(self.op.inputs[0], zero_point, sums, channel, limits, ask_all)

    def _codes(self, index: int) -> Array:
        tensor = self.tensors[index]
        return tensor.codes() if tensor.data is not None else self.constant(index).astype(np.int64)

    def _centred_weights(self) -> Array:
        tensor, codes = self.tensors[self.op.inputs[1]], self._codes(self.op.inputs[1])
        axis = tensor.table.quantization.quantizedDimension
        shape = [-1 if i == axis else 1 for i in range(codes.ndim)]
        return np.asarray(codes - np.reshape(tensor.zero_points or (0,), shape))

    def _taps(self, x: TensorInfo, y: TensorInfo, kernel: Shape) -> list[Array]:
        """kernels/padding.h. The odd row or column of SAME padding comes last."""
        options, taps = self.op.options, []
        for axis, letter in ((1, "H"), (2, "W")):
            size, outputs, length = x.shape[axis], y.shape[axis], kernel[axis - 1]
            stride = getattr(options, f"stride{letter}")
            if self.op.type == "TRANSPOSE_CONV":
                steps = (outputs - (1 if options.padding == _SAME else length)) // stride
                cut = max(steps * stride + length - outputs, 0) // 2
                taps.append(forms.scattering(size, outputs, length, stride, cut))
            else:
                dilation = getattr(options, f"dilation{letter}Factor", 1)
                pad = max((outputs - 1) * stride + (length - 1) * dilation + 1 - size, 0) // 2
                taps.append(forms.sliding(size, outputs, length, stride, dilation, pad))
        return taps


def _ratio(x: TensorInfo, y: TensorInfo) -> float:
    return float(np.asarray(x.scale) / np.asarray(y.scale))


def _zero(info: TensorInfo) -> int:
    return int(np.asarray(info.offset))


def _limits(scales: Array, *, is_wide: bool) -> Array:
    """MultiplyByQuantizedMultiplier first shifts an int32 left, and narrows a product of int64."""
    if is_wide:
        return np.asarray(_INT32 / np.maximum(scales, 2.0**-16), np.int64)
    exponents = np.frexp(scales * (1 + 2.0**-20))[1]
    return np.asarray(_INT32 >> np.clip(exponents, 0, 31).astype(np.int64))
