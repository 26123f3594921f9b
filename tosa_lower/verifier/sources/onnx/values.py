"""The type of each tensor, and the elements of those that are known before the model runs."""

from typing import Any

import numpy as np
from onnx import helper

from tosa_lower.armnn_graph import Tensor
from tosa_lower.importers.onnx.scope import Scope
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.sources.base import OperatorTrait
from tosa_lower.verifier.sources.onnx.file import OnnxFile
from tosa_lower.verifier.sources.onnx.nodes import attributes_of, kind_of, operand
from tosa_lower.verifier.sources.onnx.traits import traits_of

#: The least and greatest code of the types that are narrower than a byte.
PACKED_LIMITS = {"int4": (-8, 7), "uint4": (0, 15), "int2": (-2, 1), "uint2": (0, 3)}


class ModelValues:
    """A file need not declare its inner tensors, so their types are those that were imported."""

    def __init__(self, file: OnnxFile, scope: Scope) -> None:
        self._file = file
        #: A tensor of the network, or an array that the importer has worked out.
        self.held: dict[str, Tensor | Array] = {
            value.name: held
            for value, held in scope.values.items()
            if value.name and isinstance(held, Tensor | np.ndarray)
        }
        #: For each result that is padded to a fixed number of rows, the name of its count.
        self.counts: dict[str, str] = {}
        for name, count in scope.session.padded.values():
            if name in self.held:
                self.counts[name] = f"{name}:count"
                self.held[f"{name}:count"] = count
        #: The computed codes of 2 or 4 bits, with their types. Outside the oracle each has a byte.
        self.packed: dict[str, np.dtype[Any]] = {}
        self._find_packed()

    def has(self, name: str) -> bool:
        return name in self.held or name in self._file.stored

    def dtype(self, name: str) -> np.dtype[Any]:
        if (held := self.held.get(name)) is None:
            return np.dtype(helper.tensor_dtype_to_np_dtype(self._file.stored[name].data_type))
        return held.info.dtype.numpy if isinstance(held, Tensor) else held.dtype

    def type_name(self, name: str) -> str:
        """NumPy's name for a tensor's type in the model, or "" if that is unknown."""
        return (self.packed.get(name) or self.dtype(name)).name if self.has(name) else ""

    def shape(self, name: str) -> Shape:
        held = self.held.get(name)
        return tuple(self._file.stored[name].dims) if held is None else held.shape

    def known(self, name: str) -> Array | None:
        if (held := self.held.get(name)) is not None:
            return held.data if isinstance(held, Tensor) else held
        stored = self._file.stored.get(name)
        return None if stored is None else self._file.elements(stored)

    def _find_packed(self) -> None:
        for node in self._file.nodes:
            dtype = None
            if kind_of(node) == "QuantizeLinear":
                if self.has(zero_point := operand(node, 2)):
                    dtype = self.dtype(zero_point)
                elif code := attributes_of(node).get("output_dtype"):
                    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(code))
            elif OperatorTrait.COPIES in traits_of(node):
                dtype = self.packed.get(operand(node, 0))
            if dtype is not None and dtype.name in PACKED_LIMITS:
                self.packed.update(dict.fromkeys(node.output, dtype))
