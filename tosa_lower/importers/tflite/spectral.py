"""The Fourier transform, and the parts of its complex result."""

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.tflite.operator import Operator, reads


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
