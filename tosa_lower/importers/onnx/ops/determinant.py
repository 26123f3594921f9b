"""Det, by Gaussian elimination with the largest pivot of each column."""

from math import prod

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import cast, compare, div, mul, select, sliced, sub, unary


@reads("Det")
def determinant(op: Node) -> Tensor:
    x = op.input(0)
    is_square = x.info.rank >= 2 and x.shape[-1] == x.shape[-2] > 0
    require(is_square and x.info.dtype.is_float, f"{x.info} holds no square matrices of floats")
    order, batch = x.shape[-1], prod(x.shape[:-2])
    op.session.budget.count_steps(order)
    matrix = op.reshaped(cast(op, x, DataType.FLOAT32), (batch, order, order))
    result = op.constant(1, DataType.FLOAT32)
    for rest in range(order - 1, 0, -1):
        sizes = unary(op, "abs", sliced(op, matrix, 2, 0, 1))
        chosen = op.layer(layers.ArgMinMax(layers.ArgMinMaxFunction.MAX, 1), sizes)
        row = op.layer(layers.Gather(1, 1), matrix, chosen)
        pivot, chosen = sliced(op, row, 2, 0, 1), op.reshaped(chosen, (batch, 1, 1))
        # The first row takes the chosen one's place, and an exchange changes the sign.
        is_chosen = compare(op, "equal", chosen, np.arange(1, rest + 1)[:, None])
        others = select(op, is_chosen, sliced(op, matrix, 1, 0, 1), sliced(op, matrix, 1, 1, rest))
        signed = select(op, compare(op, "equal", chosen, 0), pivot, unary(op, "neg", pivot))
        result = mul(op, result, signed)
        divisor = select(op, compare(op, "equal", pivot, 0), 1, pivot)
        removed = mul(
            op, div(op, sliced(op, others, 2, 0, 1), divisor), sliced(op, row, 2, 1, rest)
        )
        matrix = sub(op, sliced(op, others, 2, 1, rest), removed)
    return cast(op, op.reshaped(mul(op, result, matrix), x.shape[:-2]), x.info.dtype)
