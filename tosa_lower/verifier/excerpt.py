"""Writing part of a model as a .tflite of its own, which an oracle can run."""

from collections.abc import Mapping
from typing import Any

import flatbuffers
import numpy as np

from tosa_lower.importers.tflite.model import ABSENT, SourceOperator, Subgraph, readable
from tosa_lower.importers.tflite.tensors import declare
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.objects import schema, subgraph_fields, unpacked
from tosa_lower.verifier.source import Part, Source

_BUFFER_ALIGNMENT = 16
_MULTIPLY_BY_WEIGHTS = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"),
    *("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM", "SVDF"),
    *("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN"),
}


def excerpt(
    source: Source,
    part: Part,
    *,
    float_weights: bool = False,
    shapes: Mapping[int, Shape] | None = None,
) -> bytes:
    """A model from `part.inputs` to `part.outputs`.

    Operators read an input even where the part also computes that tensor, so that each can be
    fed on its own. `float_weights` dequantizes the weights of dynamic-range operators, and
    `shapes` gives some tensors other shapes.
    """
    with readable():
        return _Writer(source, float_weights).write(part, shapes or {})


def dynamic_range_weights(subgraph: Subgraph, op: SourceOperator) -> list[int]:
    """The integer weights of an operator whose activations are floats."""
    if op.type not in _MULTIPLY_BY_WEIGHTS or subgraph.tensors[op.outputs[0]].type != "FLOAT32":
        return []
    stored = [t for t in op.inputs if t != ABSENT and subgraph.tensors[t].buffer is not None]
    return [t for t in stored if subgraph.tensors[t].type in ("INT8", "UINT8", "INT4", "INT2")]


class _Buffer:
    """Packs as the schema's Buffer, with the alignment that its generated class leaves out."""

    def __init__(self, data: Array) -> None:
        self._data = np.ascontiguousarray(data).reshape(-1).view(np.uint8)

    def Pack(self, builder: Any) -> Any:
        builder.Prep(_BUFFER_ALIGNMENT, self._data.size)
        return schema().BufferT(self._data).Pack(builder)


class _Writer:
    """Copies only what is used: an oracle refuses a model for any operator that it lacks."""

    def __init__(self, source: Source, float_weights: bool) -> None:
        self.source, self.float_weights = source, float_weights
        self._root = schema().Model.GetRootAs(source.data)
        self._model = schema().ModelT(3, [], [], buffers=[schema().BufferT()])
        self._codes: dict[int, int] = {}
        self._subgraphs: dict[int, int] = {}

    def write(self, part: Part, shapes: Mapping[int, Shape]) -> bytes:
        source = self.source
        main = self._new_subgraph(source.subgraph_index)
        main.add(part.inputs, part.operators, part.outputs)
        for index, tensor in main.computed:  # TFLite Micro takes every shape from the file
            if index in shapes or (source.options.get("shapes") and source.is_plain(index)):
                tensor.shape = list(shapes.get(index) or source.info(index).shape)
                tensor.shapeSignature = None
        builder = flatbuffers.Builder(1 << 16)
        builder.Finish(self._model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def _new_subgraph(self, index: int) -> "_SubgraphCopy":
        made = _SubgraphCopy(self, self.source.model.subgraph(index))
        self._model.subgraphs.append(made.table)
        return made

    def subgraph(self, index: int) -> int:
        if index not in self._subgraphs:
            self._subgraphs[index] = len(self._model.subgraphs)
            whole = self.source.model.subgraph(index)
            operators = list(range(len(whole.operators)))
            self._new_subgraph(index).add([*whole.inputs], operators, [*whole.outputs])
        return self._subgraphs[index]

    def code(self, index: int) -> int:
        if index not in self._codes:
            self._codes[index] = len(self._codes)
            code = unpacked("OperatorCode", self._root.OperatorCodes(index))
            self._model.operatorCodes.append(code)
        return self._codes[index]

    def buffer(self, data: Array | None) -> int:
        if data is None:
            return 0
        self._model.buffers.append(_Buffer(data))
        return len(self._model.buffers) - 1


class _SubgraphCopy:
    def __init__(self, writer: _Writer, original: Subgraph) -> None:
        self._writer, self._original = writer, original
        self.table = schema().SubGraphT(tensors=[], operators=[])
        #: The copies that have no data, each with its original's index.
        self.computed: list[tuple[int, Any]] = []
        self._copies = {ABSENT: ABSENT}

    def add(self, inputs: list[int], operators: list[int], outputs: list[int]) -> None:
        self.table.inputs = [self._new_tensor(index) for index in inputs]
        given = dict(zip(inputs, self.table.inputs, strict=True))
        for index in operators:
            self._add_operator(self._original.operators[index], given)
        known = given | self._copies
        self.table.outputs = [known[t] if t in known else self._tensor(t) for t in outputs]

    def _add_operator(self, op: SourceOperator, given: dict[int, int]) -> None:
        made = unpacked("Operator", op.table)
        made.opcodeIndex, made.debugMetadataIndex = self._writer.code(made.opcodeIndex), -1
        weights = dynamic_range_weights(self._original, op) if self._writer.float_weights else []
        known = given | {index: self._dequantized(index) for index in weights}
        made.inputs = [known[t] if t in known else self._tensor(t) for t in op.inputs]
        made.outputs = [self._tensor(index) for index in op.outputs]
        if made.intermediates is not None:
            made.intermediates = [self._tensor(int(index)) for index in made.intermediates]
        options = made.builtinOptions or made.builtinOptions2
        for name, called in subgraph_fields(made).items():
            renumber = self._writer.subgraph
            numbers = renumber(called) if isinstance(called, int) else [*map(renumber, called)]
            setattr(options, name, numbers)
        self.table.operators.append(made)

    def _tensor(self, index: int) -> int:
        if index not in self._copies:
            self._copies[index] = self._new_tensor(index)
        return self._copies[index]

    def _new_tensor(self, index: int) -> int:
        original = self._original.tensors[index]
        made = unpacked("Tensor", original.table)
        made.name, made.buffer = original.name, self._writer.buffer(original.buffer)
        if made.quantization and len(original.shape) == 1:  # old files name a bias's axis 3
            made.quantization.quantizedDimension = 0
        details = made.quantization and made.quantization.details
        if hasattr(details, "blockSize"):
            details.scales = self._tensor(details.scales)
            details.zeroPoints = self._tensor(max(details.zeroPoints, ABSENT))
        if original.buffer is None and not original.is_variable:
            self.computed.append((index, made))
        return self._appended(made)

    def _dequantized(self, index: int) -> int:
        info, codes, *_ = declare(self._original, index)
        assert codes is not None
        made = unpacked("Tensor", self._original.tensors[index].table)
        made.type, made.quantization, made.sparsity = schema().TensorType.FLOAT32, None, None
        made.buffer = self._writer.buffer(info.dequantize(codes))
        return self._appended(made)

    def _appended(self, tensor: Any) -> int:
        self.table.tensors.append(tensor)
        return len(self.table.tensors) - 1
