"""How a file holds elements: little-endian, int4 two to a byte, and int48 in six bytes."""

from collections.abc import Iterator
from math import prod

import numpy as np

from tosa_lower.tosa_ir import DType
from tosa_lower.tosa_ir.types import Array, Shape

_ELEMENTS_PER_CHUNK = 1 << 22  # even, so that no chunk of int4 ends inside a byte


def stored_size(dtype: DType, elements: int) -> int:
    return (elements * dtype.bits + 7) // 8


def encode(array: Array, dtype: DType) -> bytes:
    array = array.astype(dtype.numpy, copy=False)
    if dtype is DType.INT48:
        return array.astype("<i8").reshape(-1, 1).view(np.uint8)[:, :6].tobytes()
    if dtype is DType.INT4:
        nibbles = np.pad(array.reshape(-1).view(np.uint8) & 15, (0, array.size % 2))
        return bytes((nibbles[::2] | (nibbles[1::2] << 4)).data)
    return (array if np.little_endian else array.byteswap()).tobytes()


def encode_in_chunks(array: Array, dtype: DType) -> Iterator[bytes | memoryview]:
    """`encode` a piece at a time, so that a large constant is never copied whole."""
    if array.flags.c_contiguous and np.little_endian and dtype.bits == 8 * array.itemsize:
        yield array.astype(dtype.numpy, copy=False).reshape(-1).view(np.uint8).data
        return
    row = array[0].size if array.ndim else 1
    if array.size <= _ELEMENTS_PER_CHUNK or (dtype is DType.INT4 and row > _ELEMENTS_PER_CHUNK):
        yield encode(array, dtype)
    elif row > _ELEMENTS_PER_CHUNK:
        for part in array:
            yield from encode_in_chunks(part, dtype)
    else:
        step = _ELEMENTS_PER_CHUNK // row * 2
        for start in range(0, len(array), step):
            yield encode(array[start : start + step], dtype)


def decode(data: memoryview, dtype: DType, shape: Shape) -> Array:
    """A read-only array of the leading bytes of `data`: a view, where the layout allows one."""
    count = prod(shape)
    stored = np.frombuffer(data, np.uint8, stored_size(dtype, count))
    array: Array
    if dtype is DType.INT48:
        wide = np.zeros((count, 8), np.uint8)
        wide[:, 2:] = stored.reshape(count, 6)
        array = wide.view("<i8") >> 16
    elif dtype is DType.INT4:
        array = np.stack([stored << 4, stored], axis=1).view(np.int8).reshape(-1)[:count] >> 4
    elif dtype is DType.BOOL:
        array = stored != 0
    else:
        array = stored.view(dtype.numpy)
        if not np.little_endian:
            array = array.byteswap()
        elif not array.flags.aligned:
            array = array.copy()
    array = array.reshape(shape)
    array.flags.writeable = False
    return array
