"""Transposes that meet a reshape, which would otherwise keep them from cancelling."""

from itertools import accumulate, pairwise
from operator import mul

from tosa_lower.armnn_graph import Layer, Tensor, layers
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.transforms.settings import Settings, made_by, pattern
from tosa_lower.transforms.transposes import order_of

_TO_LAST, _TO_FIRST, _SWAP = (0, 2, 3, 1), (0, 3, 1, 2), (0, 2, 1)


@pattern(layers.Transpose)
def transpose_sequences(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """A sequence that is read as an image one high is transposed while it is still a sequence.

    The layers between two convolutions of one axis can then take the channels last too.
    """
    (x,), (result,) = layer.inputs, layer.outputs
    if order_of(layer) == _TO_LAST and (reshape := _plain_reshape_to(x, settings)):
        (sequence,) = reshape.inputs
        if _is_image_of(x, sequence):
            swapped = editor.add(layers.Transpose(_SWAP), sequence, before=layer)
            editor.rewrite(layer, layers.Reshape(result.shape), swapped)
    elif order_of(layer) == _TO_FIRST and (user := editor.only_user(result)):
        sequence = user.outputs[0]
        if _plain_reshape_to(sequence, settings) and _is_image_of(result, sequence):
            rows = editor.reshaped(x, (x.shape[0], *x.shape[2:]), before=user)
            editor.rewrite(user, layers.Transpose(_SWAP), rows, absorbing=[layer])


def _is_image_of(image: Tensor, sequence: Tensor) -> bool:
    return sequence.info.rank == 3 and image.shape == (*sequence.shape[:2], 1, sequence.shape[2])


@pattern(layers.Transpose)
def merge_across_reshape(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """Two transposes are one, or none, if the reshape between them only splits and joins axes."""
    found = _transpose_and_reshape(layer.inputs[0], settings)
    if found is None:
        return
    (first, reshape), (result,) = found, layer.outputs
    (x,), (middle,), (reshaped,) = first.inputs, first.outputs, reshape.outputs
    factors = _common_factors(middle.shape, reshaped.shape)
    if not factors:
        return
    places = range(len(factors))
    before = sorted(places, key=lambda place: order_of(first)[factors[place][1]])
    after = sorted(places, key=lambda place: order_of(layer).index(factors[place][2]))
    shape, order = _simplified([factors[i][0] for i in before], [before.index(i) for i in after])
    are_freed = editor.only_user(middle) and editor.only_user(reshaped)
    if len(order) > 1 and not (are_freed and len(order) <= max(x.info.rank, result.info.rank)):
        return
    if len(order) > 1:
        split = editor.reshaped(x, shape, before=layer)
        x = editor.add(layers.Transpose(order), split, before=layer)
    editor.rewrite(layer, layers.Reshape(result.shape), x, absorbing=[first, reshape])


def _common_factors(old: Shape, new: Shape) -> list[tuple[int, int, int]]:
    """Axes that both shapes are made of, as (size, old axis, new axis); none if there are none."""
    old_ends, new_ends = (list(accumulate(shape, mul)) for shape in (old, new))
    cuts = list(pairwise(sorted({1, *old_ends, *new_ends})))
    if any(start == 0 or end % start for start, end in cuts):
        return []
    return [
        (end // start, sum(n < end for n in old_ends), sum(n < end for n in new_ends))
        for start, end in cuts
    ]


def _simplified(shape: list[int], order: list[int]) -> tuple[Shape, Shape]:
    """The same transpose, with the axes that stay neighbours joined."""
    sizes: dict[int, int] = {}  # by the first axis of each run, in the result's order
    for place, axis in enumerate(order):
        if not place or order[place - 1] != axis - 1:
            sizes[head := axis] = 1
        sizes[head] *= shape[axis]
    heads = sorted(sizes)
    return tuple(sizes[head] for head in heads), tuple(heads.index(head) for head in sizes)


@pattern(layers.FullyConnected)
def transpose_weights_instead(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """Features that are transposed and flattened stay as they are, and the weights move."""
    (rows, weights, *bias), descriptor = layer.inputs, layer.descriptor
    assert isinstance(descriptor, layers.FullyConnected)
    found = _transpose_and_reshape(rows, settings)
    if found is None or weights.data is None or editor.only_user(weights) is not layer:
        return
    (first, reshape), by_output = found, descriptor.transpose_weight_matrix
    (x,), (features,), order = first.inputs, first.outputs, order_of(first)
    matrix = weights.data if by_output else weights.data.T
    is_flattened = order[0] == 0 and rows.shape == (features.shape[0], matrix.shape[1])
    if not (is_flattened and editor.only_user(features) and editor.only_user(rows)):
        return
    back = [order.index(axis) for axis in range(len(order))]
    matrix = matrix.reshape(-1, *features.shape[1:]).transpose(back).reshape(matrix.shape)
    reordered = editor.constant(matrix if by_output else matrix.T, weights.info, before=layer)
    flat = editor.reshaped(x, rows.shape, before=layer)
    editor.rewrite(layer, descriptor, flat, reordered, *bias, absorbing=[first, reshape])


def _plain_reshape_to(x: Tensor, settings: Settings) -> Layer | None:
    """The Reshape that makes x, unless it relabels the codes or they have scales by axis."""
    reshape = made_by(x, layers.Reshape, settings)
    keeps_scale = reshape and reshape.inputs[0].info.same_quantization(x.info)
    return reshape if keeps_scale and x.info.axis is None and x.info.size else None


def _transpose_and_reshape(x: Tensor, settings: Settings) -> tuple[Layer, Layer] | None:
    reshape = _plain_reshape_to(x, settings)
    first = reshape and made_by(reshape.inputs[0], layers.Transpose, settings)
    return (first, reshape) if first and reshape else None
