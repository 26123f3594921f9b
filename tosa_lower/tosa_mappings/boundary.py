"""The edges of a graph: unsigned inputs and outputs, and state that is kept in variables."""

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.tosa_ir import Builder, DType, Op, Operator, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.codes import join_bytes, split_bytes


def to_signed(tosa: Builder, x: Value) -> Value:
    """Unsigned elements as signed codes, 128 or 32768 lower."""
    return tosa.rescale(x, x.dtype, 1 << 30, 30, input_zp=-x.dtype.limits[0], input_unsigned=True)


def to_unsigned(tosa: Builder, x: Value, producer: Operator | None) -> Value:
    """The reverse of `to_signed`. An int16 that `producer` only narrowed to int8 goes directly."""
    if producer and producer.op is Op.RESCALE and producer.inputs[0].dtype is DType.INT16:
        wide, *parameters = producer.inputs
        if [np.asarray(value.data).tolist() for value in parameters] == [
            [1 << 30],
            [30],
            [0],
            [-128],
        ]:
            return tosa.rescale(wide, DType.INT8, 1 << 30, 30, output_unsigned=True)
    return tosa.rescale(x, x.dtype, 1 << 30, 30, output_zp=-x.dtype.limits[0], output_unsigned=True)


class Variable:
    """State in TOSA variables, which are int8, fp16 or fp32: wider integers take one per byte."""

    def __init__(self, b: Context, name: str, initial: Array) -> None:
        self._dtype = dtype = b.out.dtype
        initial = b.out.stored(initial).astype(dtype.numpy, copy=False)
        if dtype in (DType.INT16, DType.INT32):
            planes = [(initial >> (8 * i)).astype(np.int8) for i in range(dtype.bits // 8)]
            names = [f"{name}:byte{i}" for i in range(len(planes))]
        else:
            held = {DType.BOOL: DType.INT8, DType.BF16: DType.FP32}.get(dtype, dtype)
            planes, names = [initial.astype(held.numpy, copy=False)], [name]
        self._parts = [b.tosa.variable(*part) for part in zip(names, planes, strict=True)]

    def read(self, b: Context) -> Value:
        parts = [b.tosa.read(part) for part in self._parts]
        return b.cast(join_bytes(b, parts) if len(parts) > 1 else parts[0], self._dtype)

    def write(self, b: Context, value: Value) -> None:
        planes = split_bytes(b, value) if len(self._parts) > 1 else [value]
        for part, plane in zip(self._parts, planes, strict=True):
            b.tosa.write(part, b.cast(plane, part.dtype))
