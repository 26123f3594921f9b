"""The operators of transformers: attention, rotary positions and the cache of keys and values."""

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import resolve_axis
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.onnx.functions import by_definition
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import (
    activation,
    add,
    binary,
    cast,
    clamped,
    compare,
    filled,
    joined,
    moved,
    mul,
    padded,
    reduced,
    select,
    sub,
)

reads("RotaryEmbedding")(by_definition)


@reads("Attention")
def attention(op: Node) -> list[Tensor]:
    """softmax(cap(scale * Q K) + mask) V. A query that may see no key gives zeros.

    ONNX's own function is not used: it caps after masking, which lets masked keys through.
    """
    op.ignore("softmax_precision")  # it changes only roundings
    queries = _in_heads(op, 0, "q_num_heads")
    keys, values = (_in_heads(op, position, "kv_num_heads") for position in (1, 2))
    past_keys, past_values = op.optional(4), op.optional(5)
    keys = joined(op, [past_keys, keys], 2) if past_keys else keys
    values = joined(op, [past_values, values], 2) if past_values else values
    (batch, heads, length, depth), (shared, total) = queries.shape, keys.shape[1:3]
    fits = queries.info.size and keys.info.size and keys.shape[:3] == values.shape[:3]
    fits = fits and keys.shape[0] == batch and heads % shared == 0
    require(fits, f"the keys {keys.info} do not fit the queries or the values")
    # The heads that share keys become rows of one product. Each side takes half of the scale, so
    # that half precision does not overflow.
    scale = op.attribute("scale", depth**-0.5)
    rows = mul(
        op, op.reshaped(queries, (batch, shared, -1, depth)), np.sign(scale) * abs(scale) ** 0.5
    )
    scores = op.layer(layers.BatchMatMul(transpose_y=True), rows, mul(op, keys, abs(scale) ** 0.5))
    scores = op.reshaped(scores, (batch, heads, length, total))
    bias = _bias(op, scores, past_keys.shape[2] if past_keys else 0)
    stages = _stages(op, scores, bias)
    weights = op.reshaped(stages[-1], (batch, shared, -1, total))
    result = op.layer(layers.BatchMatMul(), weights, values)
    result = op.reshaped(result, (batch, heads, length, values.shape[3]))
    if op.input(0).info.rank == 3:
        result = op.reshaped(moved(op, result, 1, 2), (batch, length, -1))
    stage = op.attribute("qk_matmul_output_mode")
    require(0 <= stage < len(stages), "qk_matmul_output_mode has no such value")
    if op.wants(3) and stage in (1, 2):
        op.session.note(f"{op.origin}: ONNX Runtime reads qk_matmul_output_mode {stage} otherwise")
    return [result, keys, values, stages[stage]]


def _in_heads(op: Node, position: int, count_name: str) -> Tensor:
    """An input as [batch, heads, length, depth]."""
    x, heads = op.input(position), op.attribute(count_name, 0)
    if x.info.rank == 4:
        return x
    require(x.info.rank == 3 and heads > 0, f"{x.info} needs rank 4, or rank 3 and {count_name}")
    return moved(op, op.reshaped(x, (*x.shape[:2], heads, -1)), 2, 1)


def _bias(op: Node, scores: Tensor, past: int) -> Tensor | None:
    """All masks in one: minus infinity wherever a query may not see a key."""
    (batch, _, length, total), mask, zero = (
        scores.shape,
        op.optional(3),
        op.constant(0, scores.info),
    )
    bias, keys, offset = zero, op.constant(np.arange(total)), op.constant(past)
    if mask:
        require(mask.info.rank and mask.shape[-1] <= total, f"{mask.info} masks no {total} keys")
        if mask.info.dtype is DataType.BOOLEAN:
            mask = select(op, mask, zero, -np.inf)
        elif op.attribute("softcap") > 0:
            raise UnsupportedError(
                "ONNX adds the mask before softcap, and ONNX Runtime after; use a boolean mask"
            )
        missing = [*((0, 0) for _ in mask.shape[1:]), (0, total - mask.shape[-1])]
        bias = padded(op, cast(op, mask, scores.info.dtype), missing, -np.inf)
    if counts := op.optional(6):
        counts = op.reshaped(cast(op, counts, DataType.SIGNED32), (batch, 1, 1, 1))
        bias = select(op, compare(op, "less", keys, counts), bias, -np.inf)
        offset = offset if past else sub(op, counts, length)  # the queries are the last real keys
    if op.attribute("is_causal"):
        latest = add(op, offset, np.arange(length)[:, None])
        bias = select(op, compare(op, "greater", keys, latest), -np.inf, bias)
    return None if bias is zero else bias


def _stages(op: Node, scores: Tensor, bias: Tensor | None) -> list[Tensor]:
    """The scores as they are, masked, capped and masked, and as weights."""
    cap = op.attribute("softcap")
    capped = activation(op, "tanh", scores, cap, 1 / cap) if cap > 0 else scores
    masked = [add(op, x, bias) if bias else x for x in (scores, capped)]
    weights = op.layer(layers.Softmax(), masked[1])
    if bias:
        sees_any = compare(op, "not_equal", reduced(op, "max", bias, [-1]), -np.inf)
        if sees_any.data is None or not sees_any.data.all():
            weights = select(op, sees_any, weights, 0)
    return [scores, *masked, weights]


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
