"""Writing part of a model as a .tflite of its own, which an oracle can run."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

import numpy as np

from tosa_lower.errors import ModelFileError, import_extra
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.sources.tflite.file import (
    ABSENT,
    FileOperator,
    FileSubgraph,
    TfliteFile,
    integers,
    schema,
)

_BUFFER_ALIGNMENT = 16

#: Gives the floats that an operator is to read in place of some of its inputs.
FloatWeights = Callable[[FileSubgraph, FileOperator], Mapping[int, Array]]


def write_model(
    file: TfliteFile,
    main: FileSubgraph,
    float_weights: FloatWeights | None = None,
    shapes: Mapping[int, Shape] | None = None,
) -> bytes:
    """A model that starts with `main`, in which some computed tensors have other `shapes`."""
    writer = _ModelWriter(file, float_weights)
    writer.add_subgraph(main, shapes or {})
    builder = import_extra("flatbuffers", "litert").Builder(1 << 16)
    builder.Finish(writer.model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class _AlignedBuffer:
    """Packs as the schema's Buffer, with the alignment that its generated class leaves out."""

    def __init__(self, data: Array) -> None:
        self._data = np.ascontiguousarray(data).reshape(-1).view(np.uint8)

    def Pack(self, builder: Any) -> Any:
        builder.Prep(_BUFFER_ALIGNMENT, self._data.size)
        return schema().BufferT(self._data).Pack(builder)


class _ModelWriter:
    """Copies only what is used: an oracle refuses a model for any operator that it lacks."""

    def __init__(self, file: TfliteFile, float_weights: FloatWeights | None) -> None:
        self._file, self.float_weights = file, float_weights
        self.model = schema().ModelT(3, [], [], buffers=[schema().BufferT()])
        self._codes: dict[tuple[str, bool, int], int] = {}
        self._subgraphs: dict[int, int] = {}

    def add_subgraph(self, subgraph: FileSubgraph, shapes: Mapping[int, Shape]) -> None:
        made = _SubgraphCopy(self, subgraph, shapes)
        self.model.subgraphs.append(made.table)  # before those that it calls
        made.fill()

    def subgraph(self, index: int) -> int:
        if index not in self._subgraphs:
            self._subgraphs[index] = len(self.model.subgraphs)
            self.add_subgraph(self._file.subgraph(index), {})
        return self._subgraphs[index]

    def code(self, op: FileOperator) -> int:
        key = op.type, op.is_custom, op.code.version
        if key not in self._codes:
            self._codes[key] = len(self._codes)
            self.model.operatorCodes.append(op.code)
        return self._codes[key]

    def buffer(self, data: Array | None) -> int:
        if data is None:
            return 0
        self.model.buffers.append(_AlignedBuffer(data))
        return len(self.model.buffers) - 1


class _SubgraphCopy:
    def __init__(
        self, writer: _ModelWriter, original: FileSubgraph, shapes: Mapping[int, Shape]
    ) -> None:
        self._writer, self._original, self._shapes = writer, original, shapes
        self.table = schema().SubGraphT(tensors=[], operators=[])
        self._copies = {ABSENT: ABSENT}

    def fill(self) -> None:
        original = self._original
        self.table.inputs = [self._new_tensor(index) for index in original.inputs]
        given = dict(zip(original.inputs, self.table.inputs, strict=True))
        for op in original.operators:
            self._add_operator(op, given)
        known = given | self._copies
        self.table.outputs = [known[t] if t in known else self._tensor(t) for t in original.outputs]

    def _add_operator(self, op: FileOperator, given: dict[int, int]) -> None:
        writer, made = self._writer, copy(op.table)
        made.opcodeIndex, made.debugMetadataIndex = writer.code(op), -1
        weights = writer.float_weights(self._original, op) if writer.float_weights else {}
        known = given | {index: self._float_tensor(index, data) for index, data in weights.items()}
        made.inputs = [known[t] if t in known else self._tensor(t) for t in op.inputs]
        made.outputs = [self._tensor(index) for index in op.outputs]
        if made.intermediates is not None:
            made.intermediates = [self._tensor(index) for index in integers(made.intermediates)]
        options = copy(op.options)
        for name, called in op.subgraph_fields().items():
            numbers = [writer.subgraph(index) for index in integers(called)]
            setattr(options, name, numbers[0] if isinstance(called, int) else numbers)
        setattr(made, "builtinOptions" if made.builtinOptions else "builtinOptions2", options)
        self.table.operators.append(made)

    def _tensor(self, index: int) -> int:
        if index not in self._copies:
            self._copies[index] = self._new_tensor(index)
        return self._copies[index]

    def _new_tensor(self, index: int) -> int:
        if not 0 <= index < len(self._original.tensors):
            raise ModelFileError(f"the model is damaged: there is no tensor {index}")
        original = self._original.tensors[index]
        made = copy(original.table)
        made.name, made.buffer = original.name, self._writer.buffer(original.data)
        made.quantization = quantization = copy(made.quantization)
        if quantization and len(original.shape) == 1:  # old files name a bias's axis 3
            quantization.quantizedDimension = 0
        if quantization and hasattr(quantization.details, "blockSize"):
            quantization.details = details = copy(quantization.details)
            details.scales = self._tensor(details.scales)
            details.zeroPoints = self._tensor(max(details.zeroPoints, ABSENT))
        if index in self._shapes and original.data is None and not made.isVariable:
            made.shape, made.shapeSignature = list(self._shapes[index]), None
        return self._appended(made)

    def _float_tensor(self, index: int, data: Array) -> int:
        name, buffer = self._original.tensors[index].name, self._writer.buffer(data)
        return self._appended(schema().TensorT(list(data.shape), buffer=buffer, name=name))

    def _appended(self, tensor: Any) -> int:
        self.table.tensors.append(tensor)
        return len(self.table.tensors) - 1
