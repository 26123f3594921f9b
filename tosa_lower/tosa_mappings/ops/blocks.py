"""Moving blocks between axes: each is a reshape, a transpose and a reshape."""

from math import prod

from tosa_lower.armnn_graph import layers
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.windows import channels_last, restore_layout
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.registry import standard


@standard.maps(layers.ChannelShuffle)
def channel_shuffle(b: Context, layer: layers.ChannelShuffle, x: Operand) -> Value:
    """Split the axis into (groups, channels of a group), and swap the two."""
    axis = layer.axis % x.rank
    sizes = (
        prod(x.shape[:axis]),
        layer.groups,
        x.shape[axis] // layer.groups,
        prod(x.shape[axis + 1 :]),
    )
    return b.reshape(b.transpose(x.value, (0, 2, 1, 3), sizes), x.shape)


@standard.maps(layers.DepthToSpace, layers.SpaceToDepth)
def depth_and_space(
    b: Context, layer: layers.DepthToSpace | layers.SpaceToDepth, x: Operand
) -> Value:
    """One TRANSPOSE, which swaps the image's width with the rows of each block."""
    layout, side = layer.data_layout, layer.block_size
    to_space = isinstance(layer, layers.DepthToSpace)
    batch, (height, width), depth = layout.dimensions(x.info if to_space else b.out.info)
    middle = (width, side) if to_space else (side, width)
    image = channels_last(b, x.value, layout)
    moved = b.transpose(image, (0, 2, 1, 3), (batch * height, *middle, depth // side))
    _, spatial, channels = layout.dimensions(b.out.info)
    return restore_layout(b, b.reshape(moved, (batch, *spatial, channels)), layout)


def _interleaving(count: int) -> list[int]:
    """The order from (blocks..., batch, sizes..., rest) to (batch, size, block, ..., rest)."""
    pairs = [axis for i in range(count) for axis in (count + 1 + i, i)]
    return [count, *pairs, 2 * count + 1]


@standard.maps(layers.SpaceToBatchNd)
def space_to_batch(b: Context, layer: layers.SpaceToBatchNd, x: Operand) -> Value:
    """Pad with the zero point, and move each position within a block to the batch axis."""
    image, blocks = channels_last(b, x.value, layer.data_layout), layer.block_shape
    rest = image.shape[1 + len(blocks) :]
    image = b.pad(image, [(0, 0), *layer.padding, *[(0, 0)] * len(rest)], x.zero_point)
    sizes = [n // block for n, block in zip(image.shape[1:], blocks, strict=False)]
    pairs = [n for pair in zip(sizes, blocks, strict=True) for n in pair]
    order = _interleaving(len(blocks))
    inverse = [order.index(axis) for axis in range(len(order))]
    moved = b.transpose(image, inverse, (x.shape[0], *pairs, prod(rest)))
    return restore_layout(b, b.reshape(moved, (b.out.shape[0], *sizes, *rest)), layer.data_layout)


@standard.maps(layers.BatchToSpaceNd)
def batch_to_space(b: Context, layer: layers.BatchToSpaceNd, x: Operand) -> Value:
    """Move the batch's outer part to the positions within each block, and then crop."""
    image, blocks, batch = (
        channels_last(b, x.value, layer.data_layout),
        layer.block_shape,
        b.out.shape[0],
    )
    sizes, rest = image.shape[1 : 1 + len(blocks)], image.shape[1 + len(blocks) :]
    moved = b.transpose(image, _interleaving(len(blocks)), (*blocks, batch, *sizes, prod(rest)))
    whole = b.reshape(
        moved, (batch, *(n * block for n, block in zip(sizes, blocks, strict=True)), *rest)
    )
    cuts = [(0, 0), *[(-before, -after) for before, after in layer.crops], *[(0, 0)] * len(rest)]
    return restore_layout(b, b.pad(whole, cuts), layer.data_layout)
