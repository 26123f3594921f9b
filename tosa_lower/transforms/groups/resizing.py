"""Bilinear resizing of codes that keep their meaning, which TOSA's RESIZE can do by itself."""

from fractions import Fraction

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.transforms.groups.terms import Build, Insertion, Summand

_PLACES = 9  # the layer's positions have ten binary places, and may start at half a step


def steps_of(layer: layers.Resize, source: Shape) -> dict[int, Fraction]:
    """For each axis that is resized, how far apart in the input its results lie."""
    steps = {}
    for axis, count in enumerate(layer.size, 2 if layer.data_layout.channels_first else 1):
        inset = int(layer.align_corners and count > 1)
        steps[axis] = Fraction(source[axis] - inset, count - inset)
    return steps


def resized(layer: layers.Resize, x: Summand, source: Shape, result: TensorInfo) -> Build | None:
    """The layer on the codes, if its fixed point holds every position exactly."""
    if not (x.codes and x.codes.same_quantization(result) and x.gain == result.scale):
        return None
    if any((step * 2**_PLACES).denominator > 1 for step in steps_of(layer, source).values()):
        return None
    if result.dtype.limits[0] < 0:
        return lambda site: site.add(layer, x.build(site))
    # For unsigned codes the layer follows a kernel that works in floats.
    signed = DataType.QASYMM_S8 if result.dtype is DataType.QASYMM_U8 else DataType.QSYMM_S16
    held = TensorInfo((), signed, result.scale, np.add(result.offset, signed.limits[0]))

    def converted(site: Insertion, codes: Tensor, to: TensorInfo) -> Tensor:
        one, zero = site.floats(np.ones(())), site.floats(np.zeros(()))
        return site.add(layers.ScaledSum((x.bound,)), codes, one, zero, like=to)

    return lambda site: converted(
        site, site.add(layer, converted(site, x.build(site), held)), result
    )
