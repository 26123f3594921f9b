"""A TensorFlow list of tensors, as the importer holds it."""

from typing import NamedTuple

from tosa_lower.armnn_graph import Tensor
from tosa_lower.armnn_graph.tensor_info import Shape


class TensorList(NamedTuple):
    """`length` elements, stacked in `items`. That is None until an element shows their shape.

    `element_shape` is what the list's maker stated: -1 for an unknown size, None for no rank.
    An element that was never written is all zeros.
    """

    length: int
    element_shape: Shape | None
    items: Tensor | None = None
