"""Scales and zero points as ONNX's operators give them, and the layers that apply them.

Codes between operators are plain integers. Constant parameters become those of a Quantize or a
Dequantize, which transforms fuse with the layers between. Any others are applied as written.
"""

from dataclasses import dataclass

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import Shape, resolve_axis
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.builder import add_constant
from tosa_lower.importers.onnx.node import Node
from tosa_lower.importers.onnx.steps import add, binary, cast, div, mul, sub, taken

#: By NumPy's name, each type of codes: the type that holds them, and their least and greatest.
_CODES = {
    "int2": (DataType.QASYMM_S8, -2, 1),
    "uint2": (DataType.QASYMM_U8, 0, 3),
    "int4": (DataType.QASYMM_S8, -8, 7),
    "uint4": (DataType.QASYMM_U8, 0, 15),
    "int8": (DataType.QASYMM_S8, -128, 127),
    "uint8": (DataType.QASYMM_U8, 0, 255),
    "int16": (DataType.QSYMM_S16, -32768, 32767),
    "uint16": (DataType.QASYMM_U16, 0, 65535),
    "int32": (DataType.SIGNED32, -(2**31), 2**31 - 1),
}


def code_type(name: str) -> tuple[DataType, int, int]:
    if name not in _CODES:
        raise UnsupportedError(f"codes of the type {name} are not supported, only integers")
    return _CODES[name]


def type_name(op: Node, position: int) -> str:
    """NumPy's name for the type of an input."""
    held = op.required(position)
    return (
        held.dtype.name
        if isinstance(held, np.ndarray)
        else op.input(position).info.dtype.numpy.name
    )


def codes_at(op: Node, position: int) -> Tensor:
    """An input of codes. A constant of 2 or 4 bits gets a byte for each."""
    held, (dtype, _, _) = op.required(position), code_type(type_name(op, position))
    if isinstance(held, np.ndarray) and held.dtype != dtype.numpy:
        return op.constant(held.astype(dtype.numpy), dtype)
    return op.input(position)


@dataclass(frozen=True)
class Quantizer:
    """One scale and zero point, one for each index of `axis`, or one for each `block` of it."""

    scale: Tensor
    zero_point: Tensor | None
    axis: int = 1
    block: int = 0

    @classmethod
    def at(cls, op: Node, position: int, axis: int = 1, block: int = 0) -> "Quantizer":
        """The scale at `position` of the inputs, and the zero point that may follow it."""
        scale = op.input(position)
        require(scale.info.dtype.is_float, f"a scale must be a float, not {scale.info.dtype}")
        has_zero_point = op.held(position + 1) is not None
        return cls(scale, codes_at(op, position + 1) if has_zero_point else None, axis, block)

    def label(self, shape: Shape, dtype: DataType) -> TensorInfo | None:
        """The type of codes with these parameters, if a TensorInfo can have them."""
        scales = self.scale.data
        zeros = np.zeros((), int) if self.zero_point is None else self.zero_point.data
        if scales is None or zeros is None or self.block or max(scales.ndim, zeros.ndim) > 1:
            return None
        scales = scales.astype(np.float32)
        if not ((scales > 0) & (scales < np.inf)).all() or not 0 < zeros.size <= scales.size:
            return None
        return TensorInfo(shape, dtype, scales, zeros, self.axis if scales.size > 1 else None)

    def spread(self, op: Node, parameter: Tensor, shape: Shape) -> Tensor:
        """The scales or the zero points, in a shape that broadcasts against codes of `shape`."""
        if parameter.info.size == 1:
            return op.reshaped(parameter, ())
        axis, misfit = resolve_axis(self.axis, len(shape)), f"{parameter.info} does not fit"
        if not self.block and parameter.info.rank > 1:  # as the matrix products allow
            return parameter
        if not self.block:
            require(parameter.shape == (shape[axis],), f"{misfit} axis {axis} of {list(shape)}")
            return op.reshaped(parameter, (-1,) + (1,) * (len(shape) - axis - 1))
        blocks = (*shape[:axis], -(-shape[axis] // self.block), *shape[axis + 1 :])
        require(parameter.shape == blocks, f"{misfit} {list(shape)} in blocks of {self.block}")
        indices = np.arange(shape[axis]) // self.block
        if parameter.data is not None:
            return op.constant(parameter.data.take(indices, axis), parameter.info)
        return taken(op, parameter, axis, indices)

    def check_type(self, dtype: DataType) -> None:
        given = dtype if self.zero_point is None else self.zero_point.info.dtype
        require(given.numpy == dtype.numpy, f"the zero point is {given}, but the codes are {dtype}")


def dequantized(op: Node, x: Tensor, by: Quantizer, dtype: DataType = DataType.FLOAT32) -> Tensor:
    """(x - zero point) * scale, worked out in float32."""
    require(x.info.dtype.is_integer, f"codes must be integers, not {x.info.dtype}")
    by.check_type(x.info.dtype)
    if info := by.label(x.shape, x.info.dtype):
        if x.data is None:
            codes = op.layer(layers.Cast(), x, like=info)
        else:
            codes = add_constant(x.network, x.data, info, op.origin)
        return op.layer(layers.Dequantize(), codes, like=TensorInfo((), dtype))
    if by.zero_point:
        zeros = cast(op, by.spread(op, by.zero_point, x.shape), DataType.SIGNED32)
        x = sub(op, cast(op, x, DataType.SIGNED32), zeros)
    scales = cast(op, by.spread(op, by.scale, x.shape), DataType.FLOAT32)
    return cast(op, mul(op, cast(op, x, DataType.FLOAT32), scales), dtype)


def quantized(op: Node, x: Tensor, by: Quantizer, codes: str) -> Tensor:
    """rint(x / scale) + zero point, saturated to the type that NumPy calls `codes`."""
    dtype, least, most = code_type(codes)
    require(dtype.is_narrow, f"it cannot quantize to {codes}")
    by.check_type(dtype)
    x = x if x.info.dtype.is_float else cast(op, x, DataType.FLOAT32)
    info = by.label(x.shape, dtype)
    is_whole_type = (least, most) == dtype.limits
    if info is None or not (is_whole_type or info.axis is None):
        scales = cast(op, by.spread(op, by.scale, x.shape), DataType.FLOAT32)
        return rounded(op, div(op, cast(op, x, DataType.FLOAT32), scales), by, codes)
    result = op.layer(layers.Quantize(), x, like=info)
    if not is_whole_type:
        lowest, highest = info.dequantize(np.array([least, most])).tolist()
        clamp = layers.Activation(layers.ActivationFunction.BOUNDED_RELU, highest, lowest)
        result = op.layer(clamp, result)
    return op.layer(layers.Cast(), result, like=TensorInfo((), dtype))


def rounded(op: Node, steps: Tensor, by: Quantizer, codes: str) -> Tensor:
    """rint(steps) + zero point, saturated. The scale has been applied already."""
    dtype, least, most = code_type(codes)
    wide = TensorInfo((), DataType.SIGNED32)
    whole = op.layer(layers.Quantize(), steps, like=TensorInfo((), wide.dtype, 1.0))
    whole = op.layer(layers.Cast(), whole, like=wide)
    zeros = op.constant(0)
    if by.zero_point:
        zeros = cast(op, by.spread(op, by.zero_point, steps.shape), wide.dtype)
    whole = binary(op, "maximum", whole, sub(op, least, zeros))
    whole = binary(op, "minimum", whole, sub(op, most, zeros))
    return cast(op, add(op, whole, zeros), dtype)
