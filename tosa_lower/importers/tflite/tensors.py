"""A source tensor's TensorInfo, and its elements: plain, packed, sparse or blockwise."""

from math import prod
from typing import Any, NamedTuple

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
from tosa_lower.importers.tflite.model import SourceTensor, Subgraph, readable, union, vector
from tosa_lower.importers.tflite.schema import enum_names

MAX_TENSOR_BYTES = (1 << 31) - 1  # TOSA's level 8K
MAX_DIMENSION = 1 << 24  # of a computed tensor: mappings build index tables as long as an axis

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
_BLOCKWISE = 2  # in the QuantizationDetails union


class Declared(NamedTuple):
    """What the file says of a tensor. A bad scale is left out of `info`, and told by `problem`."""

    info: TensorInfo
    data: Array | None = None
    problem: str = ""
    is_blockwise: bool = False


def check_size(info: TensorInfo, *, computed: bool = True) -> None:
    # An empty tensor's other dimensions count too: NumPy cannot shape even nothing to any size.
    if prod(filter(None, info.shape)) * info.dtype.numpy.itemsize > MAX_TENSOR_BYTES:
        raise LimitError(f"a tensor of {info} is past the limit of 2 GiB")
    if max(info.shape, default=0) > (MAX_DIMENSION if computed else MAX_TENSOR_BYTES):
        raise LimitError(f"a dimension of {info} is past the limit of {MAX_DIMENSION}")


def declare(subgraph: Subgraph, index: int) -> Declared:
    tensor = subgraph.tensors[index]
    label = f'tensor "{printable(tensor.name)}"'
    if tensor.is_external:
        raise UnsupportedError(f"{label} is stored in another file")
    if tensor.type not in _TYPES or (tensor.type in _PACKED_BITS and tensor.buffer is None):
        raise UnsupportedError(f"{label} is {tensor.type}, which TOSA cannot compute with")
    # A dimension that is unknown, and has no default, is taken as 1.
    plain = TensorInfo([1 if n == -1 else n for n in tensor.shape], _TYPES[tensor.type])
    data = None if tensor.buffer is None else _elements(tensor, plain, label)
    is_bias = data is not None and not plain.dtype.is_narrow
    if is_bias or not plain.dtype.is_integer:
        return Declared(plain, data)
    with readable():
        table = tensor.table.Quantization()
        if table is None:
            return Declared(plain, data)
        scales, offsets = vector(table, "Scale"), vector(table, "ZeroPoint")
        axis, details = table.QuantizedDimension(), table.DetailsType()
    if details == _BLOCKWISE and data is not None:
        real = _blockwise(subgraph, table, data, label)
        return Declared(TensorInfo(plain.shape, DataType.FLOAT32), real, is_blockwise=True)
    if details:
        raise UnsupportedError(f"{label} has a custom kind of quantization")
    if not scales.size:
        return Declared(plain, data)
    try:
        return Declared(_quantized(plain, scales, offsets, axis, data), data)
    except InvalidNetworkError as problem:
        return Declared(plain, data, f"{label}: {problem}")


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
    with readable():
        sparsity = tensor.table.Sparsity()
        positions = None if sparsity is None else _sparse_positions(sparsity, info.shape, label)
    count = info.size if positions is None else len(positions)
    bits = _PACKED_BITS.get(tensor.type, 8 * dtype.itemsize)
    needed = -(-count * bits // 8)
    if raw.size < needed:
        raise ModelFileError(f"{label} needs {needed} bytes, but its buffer has {raw.size}")
    values = raw[:needed].view(dtype)
    if bits < 8:  # lowest bits first; shifting up and back extends the sign
        lifts = np.arange(8 - bits, -1, -bits, dtype=dtype)
        values = ((values[:, None] << lifts) >> 8 - bits).ravel()[:count]
    elif dtype.kind == "b":
        values = raw[:needed] != 0
    if positions is None:
        return values.reshape(info.shape)
    dense = np.zeros(info.size, dtype)
    dense[positions] = values
    return dense.reshape(info.shape)


def _sparse_positions(sparsity: Any, shape: Shape, label: str) -> Array:
    """Where each stored element lies in the flattened dense tensor."""
    damaged = ModelFileError(f"{label} has damaged sparsity parameters")
    order, blocked = vector(sparsity, "TraversalOrder"), vector(sparsity, "BlockMap").tolist()
    count = len(shape) + len(blocked)
    if not order.size == count == sparsity.DimMetadataLength() or set(order) != set(range(count)):
        raise damaged
    levels = {int(axis): sparsity.DimMetadata(i) for i, axis in enumerate(order)}
    sizes, strides = list(shape), [prod(shape[i + 1 :]) for i in range(len(shape))]
    for axis in blocked:
        block = levels[len(sizes)].DenseSize()
        if not 0 <= axis < len(shape) or block < 1 or sizes[axis] % block:
            raise damaged
        sizes, strides = [*sizes, block], [*strides, strides[axis]]
        sizes[axis] //= block
        strides[axis] *= block
    positions: Array = np.zeros(1, np.int64)
    for axis, level in levels.items():
        if level.Format() == 0:
            if positions.size * sizes[axis] > MAX_TENSOR_BYTES // 8:
                raise LimitError(f"{label} has too many stored elements")
            positions = (positions[:, None] + np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        segments, indices = (_index_vector(level, f) for f in ("ArraySegments", "ArrayIndices"))
        lengths = np.diff(segments)
        in_range = ((indices >= 0) & (indices < sizes[axis])).all() and (lengths >= 0).all()
        if not in_range or lengths.size != positions.size or lengths.sum() != indices.size:
            raise damaged
        positions = np.repeat(positions, lengths) + indices * strides[axis]
    return positions


def _index_vector(level: Any, field: str) -> Array:
    kind = getattr(level, f"{field}Type")()
    if not 1 <= kind <= 3:
        return np.empty(0, np.int64)
    table = union(getattr(level, field)(), enum_names("SparseIndexVector")[kind])
    return vector(table, "Values").astype(np.int64)


def _blockwise(subgraph: Subgraph, quantization: Any, codes: Array, label: str) -> Array:
    """Weights with a scale for each block of the last axis, as float32."""
    damaged = ModelFileError(f"{label} has damaged blockwise quantization")
    with readable():
        table = quantization.Details()
        if table is None:
            raise damaged
        # The schema package is too old to have this table, which is three int32 fields.
        fields = [table.Offset(slot) for slot in (4, 6, 8)]
        scales, offsets, block = (
            int(np.frombuffer(table.Bytes, "<i4", 1, table.Pos + at)[0]) if at else 0
            for at in fields
        )
    if block < 1 or not codes.ndim or codes.shape[-1] % block:
        raise damaged

    def per_block(index: int) -> Array:
        tensor = subgraph.tensors[index] if 0 <= index < len(subgraph.tensors) else None
        if tensor is None or tensor.buffer is None or tensor.type not in _TYPES:
            raise damaged
        values = _elements(tensor, TensorInfo(tensor.shape, _TYPES[tensor.type]), label)
        if values.size * block != codes.size:
            raise damaged
        return values.reshape(-1, 1).astype(np.float32)

    real = codes.reshape(-1, block).astype(np.float32)
    if offsets >= 0 and subgraph.tensors[offsets:][:1] and "INT" in subgraph.tensors[offsets].type:
        real -= per_block(offsets)
    real *= per_block(scales)
    return real.reshape(codes.shape)
