"""ONNX's element types, and the elements of its constants."""

import os
from math import prod
from pathlib import Path

import numpy as np
import onnx_ir as ir

from tosa_lower.armnn_graph import DataType
from tosa_lower.armnn_graph.tensor_info import MAX_RANK, Array
from tosa_lower.errors import LimitError, ModelFileError, UnsupportedError, printable
from tosa_lower.importers.budget import MAX_TENSOR_BYTES
from tosa_lower.importers.cuts import listed

#: By NumPy's name for the type.
_TYPES = {
    "float32": DataType.FLOAT32,
    "float16": DataType.FLOAT16,
    "bfloat16": DataType.BFLOAT16,
    "int8": DataType.QASYMM_S8,
    "uint8": DataType.QASYMM_U8,
    "int16": DataType.QSYMM_S16,
    "uint16": DataType.QASYMM_U16,
    "int32": DataType.SIGNED32,
    "int64": DataType.SIGNED64,
    "bool": DataType.BOOLEAN,
}
_ONLY_IN_EXTENSIONS = ("float8_e4m3fn", "float8_e5m2", "int4")  # of TOSA; layers lack them


def numpy_type(code: int) -> np.dtype[np.generic]:
    """The type of an array that holds one of ONNX's element types, given by its number."""
    try:
        dtype: np.dtype[np.generic] = ir.DataType(code).numpy()
    except (ValueError, TypeError):
        raise UnsupportedError(f"the element type {code} is unknown") from None
    return dtype


def has_data_type(dtype: np.dtype[np.generic]) -> bool:
    return dtype.name in _TYPES


def data_type(dtype: np.dtype[np.generic]) -> DataType:
    """The type of a tensor that is computed. A constant may have any other until it is cast."""
    if not has_data_type(dtype):
        name = "string" if dtype.kind in "OSU" else dtype.name
        if name in _ONLY_IN_EXTENSIONS:
            raise UnsupportedError(f"{name} is supported only for constants")
        raise UnsupportedError(f"TOSA has no {name} tensors")
    return _TYPES[dtype.name]


def elements(tensor: ir.TensorProtocol, model: Path | None) -> Array:
    """A constant's elements. Those in another file must lie in the folder of `model`."""
    name, shape = listed([tensor.name or ""]), tensor.shape.numpy()
    if len(shape) > MAX_RANK or min(shape, default=0) < 0:
        raise ModelFileError(f"the constant {name} has the impossible shape {list(shape)[:9]}")
    if prod(filter(None, shape)) > MAX_TENSOR_BYTES:
        raise LimitError(f"the constant {name}, of shape {list(shape)}, is past the limit of 2 GiB")
    try:
        if isinstance(tensor, ir.ExternalTensor):
            return _read(tensor, weight_file(tensor, model))
        return np.asarray(tensor.numpy())
    except (ValueError, TypeError, AssertionError, OverflowError, OSError) as problem:
        place = f" in {tensor.location}" if isinstance(tensor, ir.ExternalTensor) else ""
        raise ModelFileError(
            printable(f"the data of {name}{place} is cut short or unusable: {problem}"[:400])
        ) from None


def _read(tensor: ir.ExternalTensor, path: Path) -> Array:
    """A copy: with a mapped file, another program's rewriting it would end ours in SIGBUS."""
    start, size = tensor.offset or 0, tensor.nbytes
    if tensor.length not in (None, size) or start + size > path.stat().st_size:
        raise ValueError(f"it needs {size:,} bytes from byte {start:,} on")
    stored = np.fromfile(path, np.uint8, size, offset=start)
    if tensor.dtype.bitwidth < 8:
        return ir.PackedTensor(stored, tensor.dtype, shape=tensor.shape).numpy()
    return stored.view(tensor.dtype.numpy()).reshape(tensor.shape.numpy())


def weight_file(tensor: ir.ExternalTensor, model: Path | None) -> Path:
    """A download cache links the model and its weights to files that are in one other folder."""
    what = f"the weights {listed([tensor.name])} are in {listed([str(tensor.location)])}"
    if model is None:
        raise ModelFileError(f"{what}, so give the model by its path, not as bytes")
    try:
        location = Path(tensor.location)
        path, folders = (model.parent / location).resolve(), [model.parent.resolve()]
        is_plain_name = not location.is_absolute() and ".." not in location.parts
        folders += [model.resolve().parent] if is_plain_name else []
    except (ValueError, OSError, RuntimeError):
        raise ModelFileError(f"{what}, which is no usable path") from None
    if not any(map(path.is_relative_to, folders)):
        raise ModelFileError(f"{what}, which is outside the model's folder; copy it there")
    if not os.path.isfile(path):  # noqa: PTH113 (it never raises)
        raise ModelFileError(f"{what}, which is missing; keep that file beside the model")
    return path
