"""Weights that have a scale, and perhaps a zero point, for each block of their elements."""

from collections.abc import Callable

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array, Shape
from tosa_lower.errors import ModelFileError, UnsupportedError
from tosa_lower.flatbuffer import Table


def dequantized(
    codes: Array, details: Table, constant: Callable[[int], Array | None], label: str
) -> Array:
    """(code - zero point) * scale in float32, as LiteRT's kernels/dequantize.h has it.

    `details` is a BlockwiseQuantization, and `constant` gives the elements of a tensor by index.
    With `block_shape`, blocks have a size along every axis, and the last ones may be cut short.
    Without it, they are runs of `block_size` along the last axis.
    """
    damaged = ModelFileError(f"{label} has damaged blockwise quantization")
    block: Shape = details.block_shape or (1,) * (codes.ndim - 1) + (details.block_size,)
    if len(block) != codes.ndim or min(block) < 1:
        raise damaged
    if not details.block_shape and codes.shape[-1] % details.block_size:
        raise damaged
    grid = tuple(-(-length // size) for length, size in zip(codes.shape, block, strict=True))

    def per_element(index: int) -> Array:
        values = constant(index)
        if values is None or values.size != np.prod(grid):
            raise damaged
        if details.block_shape and values.shape != grid:
            raise damaged
        values = values.reshape(grid).astype(np.float32)
        for axis, size in enumerate(block):
            if size > 1 and grid[axis] > 1:
                values = values.take(np.arange(codes.shape[axis]) // size, axis)
        return values

    real = codes.astype(np.float32)
    if details.block_shape and details.zero_points >= 0:
        real -= per_element(details.zero_points)
    elif details.zero_points > 0:  # writers of the older form leave it at 0 to mean none
        zero_points = constant(details.zero_points)
        if zero_points is not None and zero_points.any():
            raise UnsupportedError(
                f"{label} has zero points but no block_shape, which LiteRT's kernels either"
                " ignore or refuse; quantize it symmetrically"
            )
    real *= per_element(details.scales)
    return real
