"""The operators of transformers: attention, rotary positions and the cache of keys and values."""

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import resolve_axis
from tosa_lower.importers.onnx.functions import by_definition
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import binary, cast, clamped, compare, filled, select, sub

reads("Attention", "RotaryEmbedding")(by_definition)


@reads("TensorScatter")
def tensor_scatter(op: Node) -> Tensor:
    """Each place of the cache looks up the row of the update that lands on it, if one does."""
    cache, update, mode = op.input(0), op.input(1), op.attribute("mode")
    axis = resolve_axis(op.attribute("axis"), cache.info.rank)
    require(mode in ("linear", "circular"), "the mode must be linear or circular")
    require(axis > 0, "the axis cannot be the batch's")
    batch, length, after = cache.shape[0], cache.shape[axis], cache.shape[axis + 1 :]
    count = update.shape[resolve_axis(axis, update.info.rank)]
    fits = update.shape == (*cache.shape[:axis], count, *after) and count <= length
    require(fits, f"the update {update.info} does not fit the cache {cache.info}")
    starts = op.optional(2) or filled(op, (batch,), 0, DataType.SIGNED32)
    if not update.info.size:
        return cache
    rows = sub(op, np.arange(length), op.reshaped(cast(op, starts, DataType.SIGNED32), (batch, 1)))
    rows = binary(op, "floor_mod", rows, length) if mode == "circular" else rows
    nearest = clamped(op, rows, 0, count - 1)
    along_axis = (batch, *(1 for _ in range(1, axis)), length, *(1 for _ in after))
    is_written = op.reshaped(compare(op, "equal", rows, nearest), along_axis)
    return select(op, is_written, op.layer(layers.Gather(axis, 1), update, nearest), cache)
