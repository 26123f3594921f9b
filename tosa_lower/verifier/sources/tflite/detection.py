"""TFLite_Detection_PostProcess, in a form that gives the same outputs on every run of an oracle.

The kernels leave rows without a detection as they found them in memory, and TFLite Micro takes
the outputs' sizes from the file, where converters leave them empty.
"""

from contextlib import suppress
from copy import copy
from typing import NamedTuple

import numpy as np

from tosa_lower.errors import import_extra
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.sources.tflite.file import (
    FileOperator,
    FileSubgraph,
    FileTensor,
    new_operator,
    schema,
)

DETECTION = "TFLite_Detection_PostProcess"


class _RowOptions(NamedTuple):
    """The options that say which rows of the outputs are written."""

    detections: int
    per_detection: int
    classes: int
    is_regular: bool

    def thresholds(self) -> Array:
        """For each row, the number that the count of detections must exceed."""
        rows = np.arange(self.detections * self.per_detection)
        if self.is_regular:
            return rows
        detection, place = np.divmod(rows, self.per_detection)
        return np.where(place < self.classes, detection, np.inf)


def _rows_of(op: FileOperator) -> _RowOptions | None:
    """None for any other operator. One that a plug-in imports may have other options."""
    if op.is_custom and op.type == DETECTION and len(op.outputs) == 4:
        flexbuffers = import_extra("flatbuffers.flexbuffers", "litert")
        with suppress(Exception):  # the library checks nothing, and fails in whatever way it may
            options = flexbuffers.Loads(bytes(op.table.customOptions))
            names = "max_detections", "max_classes_per_detection", "num_classes"
            most, per_detection, classes = (int(options[name]) for name in names)
            return _RowOptions(most, per_detection, classes, bool(options.get("use_regular_nms")))
    return None


def overruns_in_micro(op: FileOperator) -> bool:
    """Whether TFLite Micro's kernel would write past the end of the outputs."""
    rows = _rows_of(op)
    return rows is not None and rows.per_detection > 1 and not rows.is_regular


def with_unused_rows_cleared(subgraph: FileSubgraph) -> FileSubgraph:
    """The subgraph with operators after each detection that put zeros in its unused rows."""
    tensors, operators = list(subgraph.tensors), []
    for op in subgraph.operators:
        rows = _rows_of(op)
        operators += _cleared(op, rows, tensors) if rows else [op]
    return subgraph._replace(tensors=tensors, operators=operators)


def _cleared(op: FileOperator, rows: _RowOptions, tensors: list[FileTensor]) -> list[FileOperator]:
    """The operators that take the place of `op`. Their tensors are added to `tensors`."""

    def added(shape: Shape, type_name: str = "FLOAT32", values: Array | None = None) -> int:
        table = schema().TensorT(list(shape), getattr(schema().TensorType, type_name))
        data = None if values is None else np.broadcast_to(values, shape).astype(np.float32)
        tensors.append(FileTensor(f"detection:{len(tensors)}", data, table))
        return len(tensors) - 1

    thresholds, count = rows.thresholds(), op.outputs[3]
    shapes = (1, thresholds.size, 4), (1, thresholds.size), (1, thresholds.size), (1,)
    for output, shape in zip(op.outputs, shapes, strict=True):
        table = copy(tensors[output].table)
        table.shape, table.shapeSignature = list(shape), None
        table.type = schema().TensorType.FLOAT32
        tensors[output] = tensors[output]._replace(table=table)
    written = [added(shape) for shape in shapes[:3]]
    operators = [op._replace(outputs=(*written, count))]
    for raw, output, shape in zip(written, op.outputs, shapes, strict=False):
        limits = added(shape, values=thresholds[:, None] if len(shape) == 3 else thresholds)
        is_used, zeros = added(shape, "BOOL"), added(shape, values=np.zeros(()))
        operators += [
            new_operator("LESS", [limits, count], is_used),
            new_operator("SELECT_V2", [is_used, raw, zeros], output),
        ]
    return operators
