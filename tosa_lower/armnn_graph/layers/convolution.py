"""Convolutions and matrix products. Weights and the optional bias are inputs.

A quantized bias is SIGNED32 or SIGNED64 in units of input scale times weight scale. As in TFLite,
an int16 input with a SIGNED64 bias is rescaled by a 16-bit multiplier.
"""

from typing import ClassVar

from tosa_lower.armnn_graph.descriptor import (
    Descriptor,
    Trait,
    broadcast,
    parameters,
    require,
    require_rank,
    require_real,
)
from tosa_lower.armnn_graph.layers.windows import (
    DataLayout,
    Padding,
    check_window,
    dilated,
    window_counts,
)
from tosa_lower.armnn_graph.tensor_info import Shape, TensorInfo


def _check_operands(
    x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None, outputs_axis: int
) -> int:
    """Check the types, and return the number of output channels."""
    require_real(x)
    if x.is_quantized:
        require(weights.dtype.is_narrow, f"the input is quantized, but the weights are {weights}")
        require(weights.is_quantized, "the weights have no scale")
        require(
            weights.axis in (None, outputs_axis),
            f"the weights' scales lie along axis {weights.axis}, not output axis {outputs_axis}",
        )
    else:
        require(weights.dtype is x.dtype, f"the input is {x}, but the weights are {weights}")
    channels = weights.shape[outputs_axis]
    if bias is not None:
        wide = bias.dtype.is_integer and not bias.dtype.is_narrow
        require(wide if x.is_quantized else bias.dtype is x.dtype, f"{bias} is no bias for {x}")
        require(bias.size == channels, f"the bias has {bias.size} values for {channels} channels")
    return channels


@parameters
class _Convolution(Descriptor):
    """The parameters that all convolutions have."""

    stride: Shape = (1, 1)
    padding: Padding = ((0, 0), (0, 0))
    dilation: Shape = (1, 1)
    data_layout: DataLayout = DataLayout.NHWC
    output_type = "integer"
    traits = Trait.HAS_WEIGHTS
    image_inputs: ClassVar[tuple[int, ...]] = (0,)

    def _spatial(self, sizes: Shape, kernel: Shape) -> Shape:
        check_window(len(kernel), self.padding, stride=self.stride, dilation=self.dilation)
        return window_counts(sizes, dilated(kernel, self.dilation), self.stride, self.padding)


class Convolution2d(_Convolution):
    """Weights are [O, H, W, I], or [O, I, H, W] for NCHW. Fewer I than channels means groups."""

    image_inputs = (0, 1)

    def infer(
        self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None
    ) -> TensorInfo:
        batch, sizes, depth = self.data_layout.dimensions(x)
        require_rank(x, 4)
        _, kernel, per_group = self.data_layout.dimensions(weights, "the weights")
        channels = _check_operands(x, weights, bias, 0)
        require(
            0 < per_group <= depth and depth % per_group == channels % (depth // per_group) == 0,
            f"weights {list(weights.shape)} do not fit an input with {depth} channels",
        )
        shape = self.data_layout.shape(batch, self._spatial(sizes, kernel), channels)
        return TensorInfo(shape, x.dtype)


class DepthwiseConvolution2d(_Convolution):
    """Weights are [1, H, W, I * M] in either layout, for a depth multiplier M."""

    def infer(
        self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None
    ) -> TensorInfo:
        batch, sizes, depth = self.data_layout.dimensions(x)
        require_rank(x, 4)
        require_rank(weights, 4, "the weights")
        channels = _check_operands(x, weights, bias, 3)
        require(
            weights.shape[0] == 1 and depth and channels % depth == 0,
            f"weights {list(weights.shape)} do not fit an input with {depth} channels",
        )
        spatial = self._spatial(sizes, weights.shape[1:3])
        return TensorInfo(self.data_layout.shape(batch, spatial, channels), x.dtype)


@parameters
class Convolution3d(_Convolution):
    """Weights are [D, H, W, I, O] in either layout."""

    stride: Shape = (1, 1, 1)
    padding: Padding = ((0, 0), (0, 0), (0, 0))
    dilation: Shape = (1, 1, 1)
    data_layout: DataLayout = DataLayout.NDHWC

    def infer(
        self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None
    ) -> TensorInfo:
        batch, sizes, depth = self.data_layout.dimensions(x)
        require_rank(x, 5)
        require_rank(weights, 5, "the weights")
        channels = _check_operands(x, weights, bias, 4)
        require(weights.shape[3] == depth, f"weights {list(weights.shape)} do not fit {x}")
        spatial = self._spatial(sizes, weights.shape[:3])
        return TensorInfo(self.data_layout.shape(batch, spatial, channels), x.dtype)


@parameters
class TransposeConvolution2d(Descriptor):
    """Weights are as for Convolution2d. `padding` is cut from the full result.

    `output_size` (height, width) replaces the padding after: it cuts or extends the result.
    """

    stride: Shape = (1, 1)
    padding: Padding = ((0, 0), (0, 0))
    output_size: Shape | None = None
    data_layout: DataLayout = DataLayout.NHWC
    output_type = "integer"
    traits = Trait.HAS_WEIGHTS
    image_inputs = (0, 1)

    def infer(
        self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None
    ) -> TensorInfo:
        batch, sizes, depth = self.data_layout.dimensions(x)
        require_rank(x, 4)
        _, kernel, inputs = self.data_layout.dimensions(weights, "the weights")
        channels = _check_operands(x, weights, bias, 0)
        require(inputs == depth, f"weights {list(weights.shape)} do not fit {x}")
        check_window(2, self.padding, stride=self.stride)
        spatial = self.output_size or tuple(
            (n - 1) * step + k - sum(pad)
            for n, step, k, pad in zip(sizes, self.stride, kernel, self.padding, strict=True)
        )
        check_window(2, self.padding, output_size=spatial)
        return TensorInfo(self.data_layout.shape(batch, spatial, channels), x.dtype)


@parameters
class FullyConnected(Descriptor):
    """Rows of the input times the weights: [O, I], or [I, O] without `transpose_weight_matrix`.

    The output is [rows, O], or with `keep_dims` the input's shape with O as its last dimension.
    """

    transpose_weight_matrix: bool = True
    keep_dims: bool = False
    output_type = "integer"
    traits = Trait.HAS_WEIGHTS

    def infer(
        self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None
    ) -> TensorInfo:
        require_rank(weights, 2, "the weights")
        channels = _check_operands(x, weights, bias, 0 if self.transpose_weight_matrix else 1)
        depth = weights.shape[1 if self.transpose_weight_matrix else 0]
        fits = x.shape[-1:] == (depth,) if self.keep_dims else depth and x.size % depth == 0
        require(fits, f"weights {list(weights.shape)} do not fit {x}")
        rows = x.shape[:-1] if self.keep_dims else (x.size // depth,)
        return TensorInfo((*rows, channels), x.dtype)


@parameters
class BatchMatMul(Descriptor):
    """The matrix product of the last two axes, either of them transposed. Other axes broadcast."""

    transpose_x: bool = False
    transpose_y: bool = False
    output_type = "integer"
    traits = Trait.HAS_WEIGHTS

    def infer(self, x: TensorInfo, y: TensorInfo) -> TensorInfo:
        require(min(x.rank, y.rank) >= 2, f"{x} and {y} must both have rank 2 or more")
        _check_operands(x, y, None, y.rank - 1 - self.transpose_y)
        rows, inner = x.shape[:-3:-1] if self.transpose_x else x.shape[-2:]
        depth, columns = y.shape[:-3:-1] if self.transpose_y else y.shape[-2:]
        require(inner == depth, f"{x} and {y} differ in the length of the sum")
        batches = broadcast(*(TensorInfo(t.shape[:-2], t.dtype) for t in (x, y)))
        return TensorInfo((*batches, rows, columns), x.dtype)
