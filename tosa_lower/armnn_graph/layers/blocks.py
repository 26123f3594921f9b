"""Layers that move blocks of elements between axes."""

from math import prod

from tosa_lower.armnn_graph.descriptor import (
    Descriptor,
    Movement,
    moved_axis,
    parameters,
    require,
    require_rank,
)
from tosa_lower.armnn_graph.layers.windows import DataLayout, Padding, check_window
from tosa_lower.armnn_graph.tensor_info import Shape, TensorInfo, resolve_axis


@parameters
class ChannelShuffle(Movement):
    """`axis`, read as `groups` equal groups, with the groups interleaved."""

    groups: int
    axis: int = -1

    def infer(self, x: TensorInfo) -> TensorInfo:
        length = x.shape[resolve_axis(self.axis, x.rank)]
        require(
            self.groups > 0 and length % self.groups == 0,
            f"{length} channels make no {self.groups} equal groups",
        )
        return x

    def permuted(self, order: Shape, shape: Shape) -> Descriptor:
        return ChannelShuffle(self.groups, moved_axis(self.axis, order))


@parameters
class DepthToSpace(Movement):
    """Channels, read as (row, column, channel), spread over square blocks of pixels."""

    block_size: int
    data_layout: DataLayout = DataLayout.NHWC
    image_inputs = (0,)

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_rank(x, 4)
        (batch, sizes, depth), side = self.data_layout.dimensions(x), self.block_size
        require(side > 0 and depth % side**2 == 0, f"{x} does not divide into blocks of {side}")
        spatial = [n * side for n in sizes]
        return x.with_shape(self.data_layout.shape(batch, spatial, depth // side**2))


@parameters
class SpaceToDepth(Movement):
    """The inverse of DepthToSpace."""

    block_size: int
    data_layout: DataLayout = DataLayout.NHWC
    image_inputs = (0,)

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_rank(x, 4)
        (batch, sizes, depth), side = self.data_layout.dimensions(x), self.block_size
        divides = side > 0 and not any(n % side for n in sizes)
        require(divides, f"{x} does not divide into blocks of {side}")
        spatial = [n // side for n in sizes]
        return x.with_shape(self.data_layout.shape(batch, spatial, depth * side**2))


def _spatial_axes(x: TensorInfo, block_shape: Shape, layout: DataLayout) -> range:
    first = 1 + layout.channels_first
    require(block_shape and x.rank >= first + len(block_shape), f"{x} has too few spatial axes")
    return range(first, first + len(block_shape))


@parameters
class SpaceToBatchNd(Movement):
    """The spatial axes padded with zeros; each position within a block becomes a batch."""

    block_shape: Shape
    padding: Padding
    data_layout: DataLayout = DataLayout.NHWC

    def infer(self, x: TensorInfo) -> TensorInfo:
        axes = _spatial_axes(x, self.block_shape, self.data_layout)
        check_window(len(axes), self.padding, block_shape=self.block_shape)
        shape = [x.shape[0] * prod(self.block_shape), *x.shape[1:]]
        for axis, block, pad in zip(axes, self.block_shape, self.padding, strict=True):
            shape[axis], rest = divmod(shape[axis] + sum(pad), block)
            require(not rest, f"axis {axis} of {x}, padded, does not divide into blocks of {block}")
        return x.with_shape(shape)


@parameters
class BatchToSpaceNd(Movement):
    """The inverse of SpaceToBatchNd: `crops` is cut from the result."""

    block_shape: Shape
    crops: Padding
    data_layout: DataLayout = DataLayout.NHWC

    def infer(self, x: TensorInfo) -> TensorInfo:
        axes = _spatial_axes(x, self.block_shape, self.data_layout)
        check_window(len(axes), self.crops, block_shape=self.block_shape)
        batch, rest = divmod(x.shape[0], prod(self.block_shape))
        require(not rest, f"the batch of {x} does not divide into blocks {list(self.block_shape)}")
        shape = [batch, *x.shape[1:]]
        for axis, block, crop in zip(axes, self.block_shape, self.crops, strict=True):
            shape[axis] = shape[axis] * block - sum(crop)
            require(shape[axis] >= 0, f"the crops {list(crop)} take more than axis {axis} has")
        return x.with_shape(shape)
