"""Preparing images for TOSA's convolutions and pools."""

from tosa_lower.armnn_graph.layers import DataLayout
from tosa_lower.armnn_graph.layers.windows import Padding
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_mappings.context import Context

__all__ = ["channels_last", "fit_windows", "restore_layout"]


def channels_last(b: Context, x: Value, layout: DataLayout) -> Value:
    """An image in `layout`, with its channels moved to the last axis."""
    return b.move_axis(x, 1, -1) if layout.channels_first else x


def restore_layout(b: Context, x: Value, layout: DataLayout) -> Value:
    """The inverse of `channels_last`."""
    return b.move_axis(x, -1, 1) if layout.channels_first else x


def fit_windows(
    b: Context,
    x: Value,
    counts: Shape,
    spans: Shape,
    stride: Shape,
    padding: Padding,
    fill: float = 0,
) -> tuple[Value, list[int]]:
    """The image and the `pad` attribute that give exactly `counts` windows on the spatial axes.

    TOSA refuses rows and columns that no window reaches, so those are cut. `spans` are the sizes
    of a window after dilation, and `fill` is the value of the padding.
    """
    reaches = [(n - 1) * step + span for n, step, span in zip(counts, stride, spans, strict=True)]
    befores = [before for before, _ in padding]
    if any(reach <= before for reach, before in zip(reaches, befores, strict=True)):
        # Every window lies in the padding, and cutting would leave no input at all.
        x, befores = b.pad(x, [(0, 0), *padding, (0, 0)], fill), [0] * len(befores)
    pad, cuts = [], []
    for size, reach, before in zip(x.shape[1:-1], reaches, befores, strict=True):
        after = reach - before - size
        pad += [before, max(after, 0)]
        cuts.append((0, min(after, 0)))
    return b.pad(x, [(0, 0), *cuts, (0, 0)]), pad
