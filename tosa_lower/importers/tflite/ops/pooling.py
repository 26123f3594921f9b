"""Pooling."""

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.armnn_graph.descriptor import require_rank
from tosa_lower.importers.tflite import extremes
from tosa_lower.importers.tflite.operator import Operator, reads
from tosa_lower.importers.tflite.ops.convolution import window_padding


@reads("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def pool_2d(op: Operator) -> Tensor:
    options, x = op.options("Pool2DOptions"), op.input(0)
    require_rank(x.info, 4)
    size, stride = (
        (options.filter_height, options.filter_width),
        (options.stride_h, options.stride_w),
    )
    algorithm = layers.PoolingAlgorithm[op.type.partition("_")[0]]
    padding = window_padding(options, x.shape[1:3], size, stride)
    descriptor = layers.Pooling2d(algorithm, size, stride, padding)
    if options.fused_activation_function:
        op.check_scales()
    if algorithm is layers.PoolingAlgorithm.MAX:
        x = extremes.candidates(op, x, is_maximum=True)
    # The kernels pool the stored codes, whatever the output's scale says.
    pooled = op.relabelled(op.layer(descriptor, x), op.declared())
    return op.activated(pooled, options.fused_activation_function)
