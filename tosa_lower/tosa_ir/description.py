"""What TOSA itself cannot say of a graph: what its inputs and outputs mean, and how it was made."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tosa_lower.tosa_ir.types import DType, Shape

#: The TOSA type that holds each type of a source model, by NumPy's name for the latter.
HELD_AS = {
    "bool": DType.BOOL,
    "int8": DType.INT8,
    "uint8": DType.INT8,
    "int16": DType.INT16,
    "uint16": DType.INT16,
    "int32": DType.INT32,
    "int64": DType.INT32,
    "float16": DType.FP16,
    "bfloat16": DType.BF16,
    "float32": DType.FP32,
}


class BoundaryTensor(NamedTuple):
    """An input or output as the source model has it. A code q means (q - zero_point) * scale.

    `source_type` is NumPy's name for its type. An unsigned tensor crosses the boundary as the same
    bytes in a signed one. With `axis`, there is a scale for each index of that axis, and there may
    be a zero point for each. `signature_name` is what the model's signature calls it.
    """

    name: str
    source_type: str
    shape: Shape
    scale: float | tuple[float, ...] | None = None
    zero_point: int | tuple[int, ...] = 0
    axis: int | None = None
    signature_name: str | None = None

    def to_json(self) -> dict[str, Any]:
        """Its fields, without those that do not apply."""
        fields = self._asdict() | {"zero_point": None if self.scale is None else self.zero_point}
        return {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in fields.items()
            if value is not None
        }


class Description(NamedTuple):
    """A graph's inputs and outputs in order, and the options that it was converted with.

    `conversion` holds JSON values under the names of `convert`'s arguments. An option that the
    file's writer did not have, or could not spell, is absent.
    """

    inputs: tuple[BoundaryTensor, ...]
    outputs: tuple[BoundaryTensor, ...]
    conversion: Mapping[str, Any]

    def to_json(self) -> dict[str, Any]:
        """As a file stores it, and as `convert --json` shows it."""
        return {
            "inputs": [tensor.to_json() for tensor in self.inputs],
            "outputs": [tensor.to_json() for tensor in self.outputs],
            "conversion": dict(self.conversion),
        }
