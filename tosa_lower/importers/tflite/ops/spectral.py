"""The Fourier and Hadamard transforms, and the parts of a complex result."""

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.errors import InvalidNetworkError, UnsupportedError
from tosa_lower.importers.tflite.flexbuffer import read_map
from tosa_lower.importers.tflite.operator import Operator, reads, reads_custom

_MOST_HADAMARD_ROWS = 32  # of one factor's matrix


@reads("RFFT2D")
def rfft2d(op: Operator) -> Tensor:
    x, lengths = op.input(0), op.integers(1, "transform length")
    require(x.info.rank >= 2 and len(lengths) == 2, f"{x.info} has no transform of {list(lengths)}")
    shape = (*x.shape[:-2], *lengths)
    x = op.layer(layers.Slice((0,) * len(shape), tuple(map(min, x.shape, shape))), x)
    padding = tuple((0, wanted - size) for wanted, size in zip(shape, x.shape, strict=True))
    real, imaginary = op.layers(layers.RealFft2d(), op.layer(layers.Pad(padding), x))
    require(len(op.source.outputs) == 1, "it must have one output")
    op.scope.values[~op.source.outputs[0]] = imaginary
    return real


@reads("REAL", "IMAG", "COMPLEX_ABS")
def part(op: Operator) -> Tensor:
    real, imaginary = op.input(0), op.scope.values.get(~op.source.inputs[0])
    if imaginary is None:
        raise UnsupportedError("its input is not the result of RFFT2D")
    if op.type != "COMPLEX_ABS":
        return real if op.type == "REAL" else imaginary
    squares = [op.layer(layers.Multiplication(), x, x) for x in (real, imaginary)]
    total = op.layer(layers.Addition(), *squares)
    return op.layer(layers.ElementwiseUnary(layers.UnaryOperation.SQRT), total)


@reads_custom("aeq.hadamard_rotation")
def hadamard_rotation(op: Operator) -> Tensor:
    """hadamard_rotation.cc: each run of n elements times the Hadamard matrix, over sqrt(n).

    That matrix is the Kronecker product of smaller ones, which are applied in turn. Like the
    kernel, this ignores `random_binary_vector`.
    """
    x, size = op.input(0), read_map(op.custom_options, "its options").get("hadamard_size")
    require(x.info.dtype is DataType.FLOAT32, f"the input must be FLOAT32, not {x.info.dtype}")
    if not isinstance(size, int) or size < 1 or size.bit_count() != 1 or x.info.size % size:
        raise InvalidNetworkError(f"hadamard_size must be a power of two that divides {x.info}")
    rows, left = x, size
    while left > 1:
        factor = min(left, _MOST_HADAMARD_ROWS)
        matrix = np.ones((1, 1))
        while len(matrix) < factor:
            matrix = np.block([[matrix, matrix], [matrix, -matrix]])
        weights = op.constant(matrix / np.sqrt(factor), DataType.FLOAT32)
        rows = op.layer(layers.FullyConnected(), op.reshaped(rows, (-1, factor)), weights)
        # Move this factor's axis to the front. After the last factor, the order is restored.
        rows = op.layer(
            layers.Transpose((0, 2, 1)), op.reshaped(rows, (-1, size // factor, factor))
        )
        left //= factor
    return op.reshaped(rows, x.shape)
