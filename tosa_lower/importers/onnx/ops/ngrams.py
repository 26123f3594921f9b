"""TfIdfVectorizer: counting the n-grams of a list of tokens."""

from itertools import pairwise

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import (
    binary,
    cast,
    compare,
    filled,
    joined,
    mul,
    reduced,
    taken,
    transposed,
)


@reads("TfIdfVectorizer")
def count_ngrams(op: Node) -> Tensor:
    x, mode = op.input(0), op.attribute("mode")
    require(x.info.rank in (1, 2) and x.info.size, f"{x.info} holds no rows of tokens")
    require(mode in ("TF", "IDF", "TFIDF"), "the mode must be TF, IDF or TFIDF")
    rows, pool = op.reshaped(x, (-1, x.shape[-1])), np.array(op.attribute("pool_int64s", ()))
    counts = []
    for length, (start, end) in enumerate(pairwise((*op.attribute("ngram_counts"), pool.size)), 1):
        require(
            0 <= start <= end and (end - start) % length == 0, "ngram_counts do not fit the pool"
        )
        counts.append(_occurrences(op, rows, pool[start:end].reshape(-1, length)))
    require(counts, "ngram_counts is empty")
    places = np.array(op.attribute("ngram_indexes"))
    require(places.size and places.min() >= 0, "ngram_indexes must be positions")
    found, weights = joined(op, counts, 0), op.attribute("weights")
    found = binary(op, "minimum", found, 1) if mode == "IDF" else found
    found = mul(op, found, np.array(weights)[:, None]) if weights and mode != "TF" else found
    zeros = filled(op, (int(places.max()) + 1, rows.shape[0]), 0, DataType.FLOAT32)
    adding = layers.ScatterNd(layers.ScatterNdFunction.ADD)
    totals = op.layer(adding, zeros, op.constant(places[:, None]), found)
    return op.reshaped(transposed(op, totals, (1, 0)), (*x.shape[:-1], -1))


def _occurrences(op: Node, rows: Tensor, ngrams: Array) -> Tensor:
    """[n-grams, rows]: how often each occurs, with its tokens evenly spaced."""
    (count, length), (batch, size) = ngrams.shape, rows.shape
    least, most, skip = map(op.attribute, ("min_gram_length", "max_gram_length", "max_skip_count"))
    strides = range(1, 2 if length == 1 else min(skip + 1, size) + 1)
    op.session.budget.reserve(8 * len(strides) * size * length)
    windows = [np.arange(size - (length - 1) * n)[:, None] + n * np.arange(length) for n in strides]
    if not (count and least <= length <= most and any(map(len, windows))):
        return filled(op, (count, batch), 0, DataType.FLOAT32)
    tokens = taken(op, rows, 1, np.concatenate(windows))
    agrees = compare(op, "equal", tokens, ngrams[:, None, None])
    is_found = cast(op, reduced(op, "all", agrees, [3], keep_dims=False), DataType.FLOAT32)
    return reduced(op, "sum", is_found, [2], keep_dims=False)
