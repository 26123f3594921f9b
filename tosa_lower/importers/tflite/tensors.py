"""A source tensor's TensorInfo, and its elements: plain, packed, sparse or blockwise."""

from math import prod
from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph import DataType, TensorInfo
from tosa_lower.armnn_graph.tensor_info import Array, Shape
from tosa_lower.errors import (
    InvalidNetworkError,
    LimitError,
    ModelFileError,
    UnsupportedError,
    printable,
)
from tosa_lower.flatbuffer import Table
from tosa_lower.importers.budget import MAX_TENSOR_BYTES, check_size
from tosa_lower.importers.tflite import blockwise
from tosa_lower.importers.tflite.model import NEWER, SourceTensor, Subgraph, enum_names

_TYPES = {
    "FLOAT32": DataType.FLOAT32,
    "FLOAT16": DataType.FLOAT16,
    "BFLOAT16": DataType.BFLOAT16,
    "COMPLEX64": DataType.FLOAT32,  # as two tensors
    "UINT8": DataType.QASYMM_U8,
    "UINT4": DataType.QASYMM_U8,
    "INT8": DataType.QASYMM_S8,
    "INT4": DataType.QASYMM_S8,
    "INT2": DataType.QASYMM_S8,
    "INT16": DataType.QSYMM_S16,
    "INT32": DataType.SIGNED32,
    "INT64": DataType.SIGNED64,
    "BOOL": DataType.BOOLEAN,
}
_PACKED_BITS = {"INT4": 4, "UINT4": 4, "INT2": 2}


class Declared(NamedTuple):
    """What the file says of a tensor. A bad scale is left out of `info`, and told by `problem`."""

    info: TensorInfo
    data: Array | None = None
    problem: str = ""
    is_blockwise: bool = False


def is_packed(tensor: SourceTensor) -> bool:
    return tensor.type in _PACKED_BITS


def declare(subgraph: Subgraph, index: int, may_be_bias: bool = True) -> Declared:
    """A wide constant that `may_be_bias` loses its scale, which kernels ignore there."""
    tensor = subgraph.tensors[index]
    label = f'tensor "{printable(tensor.name)}"'
    if tensor.table.external_buffer:
        raise UnsupportedError(f"{label} is stored in another file")
    if tensor.type.startswith("#"):
        raise UnsupportedError(f"{label}: {tensor.table.unknown_value()} {NEWER}")
    if tensor.type not in _TYPES or (is_packed(tensor) and tensor.table.is_variable):
        raise UnsupportedError(f"{label} is {tensor.type}, which TOSA cannot compute with")
    # A dimension that is unknown, and has no default, is taken as 1.
    plain = TensorInfo([1 if n == -1 else n for n in tensor.shape], _TYPES[tensor.type])
    data = None if tensor.buffer is None else _elements(tensor, plain, label)
    is_bias = may_be_bias and data is not None and not plain.dtype.is_narrow
    if is_bias or not plain.dtype.is_integer:
        return Declared(plain, data)
    table = tensor.table.quantization
    if table is None:
        return Declared(plain, data)
    if _known(table, label).details_type:
        return _with_details(subgraph, table, data, label)
    scales, offsets, axis = table.scale, table.zero_point, table.quantized_dimension
    if not scales.size:
        return Declared(plain, data)
    try:
        return Declared(_quantized(plain, scales, offsets, axis, data), data)
    except InvalidNetworkError as problem:
        return Declared(plain, data, f"{label}: {problem}")


def _known(table: Table, label: str) -> Table:
    """A table that says what a tensor's bytes mean, unless a later schema has added to it."""
    if unknown := table.unknown_field() or table.unknown_value():
        raise UnsupportedError(f"{label}: {unknown} {NEWER}")
    return table


def _with_details(subgraph: Subgraph, table: Table, codes: Array | None, label: str) -> Declared:
    kind, details = enum_names("QuantizationDetails")[table.details_type], table.details
    if kind != "BlockwiseQuantization":
        raise UnsupportedError(f"{label} has a {kind}, which no kernel of TFLite computes with")
    if codes is None:
        raise UnsupportedError(f"{label} has blockwise quantization, but is not constant")
    if details is None:
        raise ModelFileError(f"{label} has damaged blockwise quantization")

    def constant(index: int) -> Array | None:
        tensor = subgraph.tensors[index] if 0 <= index < len(subgraph.tensors) else None
        if tensor is None or tensor.buffer is None or tensor.type not in _TYPES:
            return None
        return _elements(tensor, TensorInfo(tensor.shape, _TYPES[tensor.type]), label)

    real = blockwise.dequantized(codes, _known(details, label), constant, label)
    return Declared(TensorInfo(codes.shape, DataType.FLOAT32), real, is_blockwise=True)


def _quantized(
    plain: TensorInfo, scales: Array, offsets: Array, axis: int, data: Array | None
) -> TensorInfo:
    if scales.size == 1:
        return TensorInfo(plain.shape, plain.dtype, scales, offsets[0] if offsets.size else 0)
    axis = 0 if plain.rank == 1 else axis
    if data is not None and not scales.all() and plain.shape[axis : axis + 1] == scales.shape:
        # Old quantizers give a channel of zeros the scale 0, which no result depends on.
        unused = ~data.any(axis=tuple(i for i in range(data.ndim) if i != axis))
        scales = np.where(unused & (scales == 0), np.finfo(np.float32).tiny, scales)
    return TensorInfo(plain.shape, plain.dtype, scales, offsets if offsets.size else 0, axis)


def _elements(tensor: SourceTensor, info: TensorInfo, label: str) -> Array:
    raw, dtype = np.asarray(tensor.buffer), info.dtype.numpy
    if tensor.type == "COMPLEX64":
        raise UnsupportedError(f"{label} is a complex constant")
    check_size(info, computed=False)
    sparsity = tensor.table.sparsity
    positions = None if sparsity is None else _sparse_positions(sparsity, info.shape, label)
    count = info.size if positions is None else len(positions)
    bits = _PACKED_BITS.get(tensor.type, 8 * dtype.itemsize)
    needed = -(-count * bits // 8)
    if raw.size < needed:
        raise ModelFileError(f"{label} needs {needed} bytes, but its buffer has {raw.size}")
    values = raw[:needed].view(dtype)
    if bits < 8:  # lowest bits first; shifting up and back extends the sign
        lifts = np.arange(8 - bits, -1, -bits, dtype=dtype)
        values = ((values[:, None] << lifts) >> (8 - bits)).ravel()[:count]
    elif dtype.kind == "b":
        values = raw[:needed] != 0
    if positions is None:
        return values.reshape(info.shape)
    dense = np.zeros(info.size, dtype)
    dense[positions] = values
    return dense.reshape(info.shape)


def _sparse_positions(sparsity: Table, shape: Shape, label: str) -> Array:
    """Where each stored element lies in the flattened dense tensor."""
    damaged = ModelFileError(f"{label} has damaged sparsity parameters")
    order, blocked = _known(sparsity, label).traversal_order, sparsity.block_map
    count, metadata = len(shape) + len(blocked), sparsity.dim_metadata
    if not len(order) == count == len(metadata) or set(order) != set(range(count)):
        raise damaged
    levels = {axis: _known(level, label) for axis, level in zip(order, metadata, strict=True)}
    sizes, strides = list(shape), [prod(shape[i + 1 :]) for i in range(len(shape))]
    for axis in blocked:
        block = levels[len(sizes)].dense_size
        if not 0 <= axis < len(shape) or block < 1 or sizes[axis] % block:
            raise damaged
        sizes, strides = [*sizes, block], [*strides, strides[axis]]
        sizes[axis] //= block
        strides[axis] *= block
    positions: Array = np.zeros(1, np.int64)
    for axis, level in levels.items():
        if enum_names("DimensionType")[level.format] == "DENSE":
            if level.dense_size != sizes[axis]:
                raise damaged
            if positions.size * sizes[axis] > MAX_TENSOR_BYTES // 8:
                raise LimitError(f"{label} has too many stored elements")
            positions = (positions[:, None] + np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        segments = _index_vector(level.array_segments, label)
        indices = _index_vector(level.array_indices, label)
        lengths = np.diff(segments)
        in_range = ((indices >= 0) & (indices < sizes[axis])).all() and (lengths >= 0).all()
        if not in_range or lengths.size != positions.size or lengths.sum() != indices.size:
            raise damaged
        positions = np.repeat(positions, lengths) + indices * strides[axis]
    return positions


def _index_vector(table: Table | None, label: str) -> Array:
    return np.array(() if table is None else _known(table, label).values, np.int64)
