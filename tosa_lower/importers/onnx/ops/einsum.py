"""Einsum, as transposes and matrix products from left to right."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph import Tensor
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.errors import printable
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.ops.convolution import multiplied
from tosa_lower.importers.onnx.steps import mul, reduced, taken, transposed

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Labelled(NamedTuple):
    """A tensor with a label for each axis. Those of an ellipsis are numbers, from its right end."""

    tensor: Tensor
    labels: list[str]

    def sizes(self, labels: Sequence[str]) -> list[int]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def arranged(self, op: Node, *groups: Sequence[str]) -> Tensor:
        """The tensor with one axis for each group of labels."""
        order = [self.labels.index(label) for group in groups for label in group]
        shape = [prod(self.sizes(group)) for group in groups]
        return op.reshaped(transposed(op, self.tensor, order), shape)


@reads("Einsum")
def einsum(op: Node) -> Tensor:
    operands, equation = op.inputs(), op.attribute("equation").replace(" ", "")
    left, arrow, right = equation.partition("->")
    texts = left.split(",")
    require(len(texts) == len(operands), f"the equation does not have {len(operands)} operands")
    terms = [
        _Labelled(x, _labels(text, x.info.rank)) for x, text in zip(operands, texts, strict=True)
    ]
    uses = Counter(label for term in terms for label in term.labels)
    if not arrow:
        right = "..." + "".join(sorted(x for x in uses if x.isalpha() and uses[x] == 1))
    unnamed = sum(label.isdigit() for label in uses) if "..." in right else 0
    wanted = _labels(right, len(right.replace("...", "")) + unnamed)
    is_valid = len(set(wanted)) == len(wanted) and uses.keys() >= set(wanted)
    require(is_valid, "each label of the result must be an operand's, and stand once")
    sizes = _sizes(terms)
    result, *others = (_without_broadcasts(op, _diagonal(op, term), sizes) for term in terms)
    for position, other in enumerate(others, start=1):
        later = {label for term in others[position:] for label in term.labels}
        result = _contracted(op, result, other, later.union(wanted))
    return _summed(op, result, wanted).arranged(op, *([label] for label in wanted))


def _labels(text: str, rank: int) -> list[str]:
    parts = _TERM.fullmatch(text)
    before, ellipsis, after = parts.groups() if parts else ("", None, "")
    unnamed = rank - len(before + after)
    fits = parts and (unnamed >= 0 if ellipsis else unnamed == 0)
    require(fits, f'"{printable(text[:40])}" does not label {rank} axes')
    return [*before, *map(str, reversed(range(unnamed))), *after]


def _sizes(terms: Sequence[_Labelled]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for tensor, labels in terms:
        for label, size in zip(labels, tensor.shape, strict=True):
            known = sizes.get(label, 1)
            require(size in (1, known) or known == 1, f"one label has the sizes {known} and {size}")
            sizes[label] = size if known == 1 else known
    return sizes


def _diagonal(op: Node, term: _Labelled) -> _Labelled:
    """The elements whose indices agree wherever a label is repeated."""
    x, labels = term
    for label, count in Counter(labels).items():
        if count > 1:
            repeated = [axis for axis, own in enumerate(labels) if own == label]
            others = [axis for axis, own in enumerate(labels) if own != label]
            size = x.shape[repeated[0]]
            require({x.shape[axis] for axis in repeated} == {size}, f"{x.info} has no diagonal")
            shape = [*(x.shape[axis] for axis in others), size**count]
            rows = op.reshaped(transposed(op, x, others + repeated), shape)
            stride = sum(size**power for power in range(count))
            x = taken(op, rows, len(others), np.arange(size) * stride)
            labels = [*(labels[axis] for axis in others), label]
    return _Labelled(x, labels)


def _without_broadcasts(op: Node, term: _Labelled, sizes: dict[str, int]) -> _Labelled:
    """Drop each axis of size 1 whose label is longer elsewhere."""
    labels = [x for x, size in zip(term.labels, term.tensor.shape, strict=True) if size == sizes[x]]
    return _Labelled(op.reshaped(term.tensor, term.sizes(labels)), labels)


def _summed(op: Node, term: _Labelled, kept: Collection[str]) -> _Labelled:
    axes = [axis for axis, label in enumerate(term.labels) if label not in kept]
    total = reduced(op, "sum", term.tensor, axes, keep_dims=False) if axes else term.tensor
    return _Labelled(total, [label for label in term.labels if label in kept])


def _contracted(op: Node, x: _Labelled, y: _Labelled, kept: set[str]) -> _Labelled:
    x, y = _summed(op, x, kept.union(y.labels)), _summed(op, y, kept.union(x.labels))
    batch = [label for label in x.labels if label in y.labels and label in kept]
    inner = [label for label in x.labels if label not in kept]
    rows = [label for label in x.labels if label not in y.labels]
    columns = [label for label in y.labels if label not in x.labels]
    leading = [batch] if batch else []
    first, second = x.arranged(op, *leading, rows, inner), y.arranged(op, *leading, inner, columns)
    product = multiplied(op, first, second) if inner else mul(op, first, second)
    shape = x.sizes(batch + rows) + y.sizes(columns)
    return _Labelled(op.reshaped(product, shape), batch + rows + columns)
