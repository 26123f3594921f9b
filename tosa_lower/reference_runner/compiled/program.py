"""What planning produces: a list of tasks, and the memory that they name by address."""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tosa_lower.reference_runner.compiled.machine_code import MachineCode, Variant, machine_code
from tosa_lower.reference_runner.compiled.processors import Processor
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_ir.types import Array

# A kernel may read this far past the end of anything, though it never uses what it finds there.
SLACK_BYTES = 512
INTEGERS = (DType.INT8, DType.INT16, DType.INT32)

_ALIGNMENT = 64
_SMALL_BYTES = 8192
_SLAB_BYTES = 1 << 20


class Task(NamedTuple):
    """Work in `chunks` independent pieces. `code` and `details` are addresses."""

    code: int
    details: int
    chunks: int


def allocate(size: int) -> Array:
    """Zeroed bytes that start on a cache line and are followed by slack."""
    memory = np.zeros(size + _ALIGNMENT + SLACK_BYTES, np.uint8)
    start = -address_of(memory) % _ALIGNMENT
    return memory[start : start + size]


def address_of(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def width_of(value: Value) -> int:
    return value.dtype.numpy.itemsize


def pieces(total: int, size: int) -> int:
    return -(-total // size)


def padded(array: Array, *multiples: int) -> Array:
    """With zeros after it, up to a multiple of some length along each axis."""
    shape = tuple(pieces(n, step) * step for n, step in zip(array.shape, multiples, strict=True))
    if shape == array.shape:
        return array
    result = np.zeros(shape, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def constant(value: Value) -> Array:
    assert value.data is not None
    return value.data


class Buffers:
    """Memory for tensors, each piece reused once its tensor is no longer needed."""

    def __init__(self) -> None:
        self.allocated_bytes = 0
        self._free: list[Array] = []

    def take(self, size: int) -> Array:
        fit = bisect_left(self._free, size, key=len)
        if fit < len(self._free):
            return self._free.pop(fit)
        self.allocated_bytes += size
        return allocate(size)

    def give_back(self, buffer: Array) -> None:
        insort(self._free, buffer, key=len)


class Program:
    """Collects tasks, and keeps alive everything whose address it has given out."""

    def __init__(
        self, processor: Processor, buffers: Buffers, original: Callable[[Value], Value]
    ) -> None:
        self.processor = processor
        self.tasks: list[Task] = []
        self.kernels: list[Variant] = []
        self.scratch_bytes = 0
        self.original = original
        """The tensor that holds a value's elements: a RESHAPE's result is its operand."""
        self.kept: Collection[Value] = ()
        """Of the tensors of the pass that is being planned, those that must reach memory."""
        self._buffers = buffers
        self._places: dict[Value, Array] = {}
        self._bounds: dict[Value, tuple[int, int]] = {}
        self._constants: dict[Value, int] = {}
        self._tables: dict[bytes, int] = {}
        self._code: set[MachineCode] = set()
        self._owned: list[Array] = []
        self._slab: Array = np.empty(0, np.uint8)
        self._used = 0

    def add(
        self, kernel: Variant, details: Sequence[int], chunks: int, scratch_bytes: int = 0
    ) -> None:
        self._code.add(code := machine_code(kernel, self.processor))
        self.tasks.append(Task(code.address, self.records(details), chunks))
        self.kernels.append(kernel)
        self.scratch_bytes = max(self.scratch_bytes, scratch_bytes)

    def bounds(self, value: Value) -> tuple[int, int]:
        """The least and greatest that an integer tensor can hold, unless a REQUIRE has failed."""
        return self._bounds.get(self.original(value)) or value.dtype.limits

    def set_bounds(self, value: Value, bounds: tuple[int, int]) -> None:
        low, high = value.dtype.limits
        self._bounds[value] = max(bounds[0], low), min(bounds[1], high)

    def table(self, array: ArrayLike) -> int:
        """The address of a read-only copy of `array`. Equal small ones are shared."""
        array = np.asarray(array)
        if array.nbytes > _SMALL_BYTES:
            self._owned.append(memory := allocate(array.nbytes))
            memory.view(array.dtype).reshape(array.shape)[...] = array
            return address_of(memory)
        data = array.tobytes()
        if data not in self._tables:
            self._tables[data] = self._append(data)
        return self._tables[data]

    def records(self, numbers: Sequence[int] | Sequence[Sequence[int]]) -> int:
        return self.table(np.array(numbers, np.int64))

    def _append(self, data: bytes) -> int:
        """Small tables lie in the order of their use, where the processor can prefetch them."""
        if self._used + len(data) > len(self._slab):
            self._slab = allocate(max(len(data), min(4 * len(self._slab), _SLAB_BYTES), 1024))
            self._owned.append(self._slab)
            self._used = 0
        start = self._used
        self._slab.data[start : start + len(data)] = data
        self._used += pieces(len(data), _ALIGNMENT) * _ALIGNMENT
        return address_of(self._slab) + start

    def array(self, value: Value) -> Array:
        """Where a tensor lives, from its first mention until `release`."""
        if self.original(value).is_constant:
            return constant(self.original(value)).reshape(value.shape)
        return self._place(value)[: value.nbytes].view(value.dtype.numpy).reshape(value.shape)

    def address(self, value: Value) -> int:
        value = self.original(value)
        if not value.is_constant:
            return address_of(self._place(value))
        if value not in self._constants:
            self._constants[value] = self.table(constant(value))
        return self._constants[value]

    def release(self, value: Value) -> None:
        if value in self._places:
            self._buffers.give_back(self._places.pop(value))

    def release_all(self) -> None:
        for value in list(self._places):
            self.release(value)

    def _place(self, value: Value) -> Array:
        value = self.original(value)
        if value not in self._places:
            self._places[value] = self._buffers.take(value.nbytes)
            self._owned.append(self._places[value])
        return self._places[value]
