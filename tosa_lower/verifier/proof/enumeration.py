"""Arrays of a layer's own shapes that, run by run, hold every combination of codes."""

from collections.abc import Iterable, Iterator, Sequence
from math import prod

import numpy as np

from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.sources.base import OperatorTrait, Source


def code_count(info: TensorInfo) -> int:
    return 1 << (8 * info.dtype.numpy.itemsize) if info.dtype.is_integer else 2


def fixed_axes(source: Source, operators: Iterable[int], rank: int) -> list[bool]:
    """The axes of a result along which a constant or scale of elementwise operators varies."""
    fixed = [False] * rank
    for op in (source.operators[index] for index in operators):
        for tensor in (*op.inputs, *op.outputs) if OperatorTrait.ELEMENTWISE in op.traits else ():
            info = source.info(tensor)
            for axis, size in enumerate(info.shape):
                if size > 1 and (source.is_constant(tensor) or axis == info.axis):
                    fixed[axis - info.rank] = True
    return fixed


def _numbered(shape: Shape, axes: Sequence[bool]) -> Array:
    """0, 1, 2 ... over the chosen axes, shaped to broadcast against `shape`."""
    sizes = [size if chosen else 1 for size, chosen in zip(shape, axes, strict=True)]
    return np.arange(prod(sizes)).reshape(sizes)


class Enumeration:
    """Fills one or two broadcasting operands so that the runs bring every combination together.

    Along `fixed` axes a constant or a scale changes, so every place there meets every combination.
    """

    def __init__(self, infos: Sequence[TensorInfo], shape: Shape, fixed: Sequence[bool]) -> None:
        self._infos = infos
        self._shapes = [(1,) * (len(shape) - info.rank) + info.shape for info in infos]
        spans = np.array(self._shapes, int).reshape(len(infos), -1) > 1
        spans &= ~np.array(fixed, bool)
        shared = spans.all(axis=0)
        # Along its own axes an operand counts through a chunk of its codes. Each place along the
        # shared axes takes another combination of chunks.
        self._offsets = [_numbered(shape, list(span & ~shared)) for span in spans]
        self._places = _numbered(shape, list(shared))
        counts = zip(map(code_count, infos), self._offsets, strict=True)
        self._chunks = [-(-count // offsets.size) for count, offsets in counts]

    def __len__(self) -> int:
        return -(-prod(self._chunks) // self._places.size)

    def __iter__(self) -> Iterator[list[Array]]:
        for run in range(len(self)):
            numbers = (run * self._places.size + self._places) % prod(self._chunks)
            chunks = np.unravel_index(numbers, self._chunks)
            yield [self._operand(position, chunk) for position, chunk in enumerate(chunks)]

    def _operand(self, position: int, chunk: Array) -> Array:
        info, offsets = self._infos[position], self._offsets[position]
        codes = np.asarray((chunk * offsets.size + offsets) % code_count(info))
        filled = np.broadcast_to(codes.astype(info.dtype.numpy), self._shapes[position])
        return np.array(filled).reshape(info.shape)
