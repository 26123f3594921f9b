"""Giving a global pool the shape in which an NPU does it fastest."""

from dataclasses import replace

from tosa_lower.tosa_ir import Block, Op, Operator, Target, Value
from tosa_lower.tosa_ir.edit import BlockEditor

_POOLS = (Op.AVG_POOL2D, Op.MAX_POOL2D)
_CHANNELS = 16  # that an NPU takes at once
_MOST_ROWS = 256  # the tallest window that every NPU takes


def spread_global_pools(block: Block, target: Target) -> bool:
    """Pool the pixels of a whole image as one column for each group of channels.

    An NPU works on several output pixels at once, and a global pool has only one. An input that
    others read too is left alone, since Vela would copy it to reshape it.
    """
    with BlockEditor(block) as editor:
        for pool in filter(_is_worth_spreading, editor.nodes()):
            (image, *zero_points), (result,) = pool.inputs, pool.outputs
            if editor.only_user(image) is None or not _takes_a_column(target, pool):
                continue
            batch, height, width, channels = image.shape
            groups = (channels // _CHANNELS, _CHANNELS)
            with editor.building(pool) as tosa:
                columns = tosa.reshape(image, (batch, height * width, *groups))
                spread = Value("", result.dtype, (batch, 1, *groups))
                attributes = {**pool.attributes, "kernel": (height * width, 1), "stride": (1, 1)}
                inputs = [columns, *zero_points]
                tosa.block.operators.append(
                    replace(pool, inputs=inputs, outputs=[spread], attributes=attributes)
                )
                pooled = tosa.reshape(spread, result.shape)
            editor.forward(pool, pooled)
    return editor.changed


def _takes_a_column(target: Target, pool: Operator) -> bool:
    """A saving must not turn a pool that the target takes into one that it refuses."""
    image = pool.inputs[0]
    rows = image.shape[1] * image.shape[2]
    fits = target.accepts(pool.op, kernel=(rows, 1), kernel_height=rows, height=rows)
    return fits and target.allows(Op.RESHAPE, image.dtype)


def _is_worth_spreading(operator: Operator) -> bool:
    if operator.op not in _POOLS:
        return False
    image, attributes = operator.inputs[0], operator.attributes
    _, height, width, channels = image.shape
    is_global = tuple(attributes["kernel"]) == (height, width) and not any(attributes["pad"])
    is_plain = image.variable is None and operator.outputs[0].variable is None
    has_groups = channels > _CHANNELS and channels % _CHANNELS == 0
    fits = 1 < height * width <= _MOST_ROWS and min(image.shape) > 0
    return image.dtype.is_integer and is_global and is_plain and has_groups and fits
