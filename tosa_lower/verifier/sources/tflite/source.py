"""A .tflite file as a `Source`."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import cast

import numpy as np

from tosa_lower.api.plugin import converters_of
from tosa_lower.armnn_graph import DataType, TensorInfo
from tosa_lower.errors import InvalidNetworkError, UnsupportedError, naming, printable
from tosa_lower.importers.tflite import import_model
from tosa_lower.importers.tflite.model import Model
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.results import Known
from tosa_lower.verifier.sources.base import (
    ModelFile,
    ModelOperator,
    ModelTensor,
    OperatorTrait,
    OracleInfo,
    Part,
    Source,
)
from tosa_lower.verifier.sources.sums import Summing
from tosa_lower.verifier.sources.tflite import c_library, detection, known, micro
from tosa_lower.verifier.sources.tflite.excerpt import FloatWeights, write_model
from tosa_lower.verifier.sources.tflite.file import (
    ABSENT,
    FileOperator,
    FileSubgraph,
    FileTensor,
    TfliteFile,
    integers,
)
from tosa_lower.verifier.sources.tflite.oracles import TIMEOUT_SECONDS, TITLES, Oracle, OracleName
from tosa_lower.verifier.sources.tflite.summing import SummingReader
from tosa_lower.verifier.sources.tflite.traits import builtin_traits
from tosa_lower.verifier.sources.tflite.weights import WeightReader, dynamic_range_weights

_SELECTION = ("signature", "shapes", "inputs", "outputs")
_NOT_PLAIN = ("RESOURCE", "VARIANT", "STRING", "COMPLEX64")
_TYPES = {
    "FLOAT32": DataType.FLOAT32,
    "FLOAT16": DataType.FLOAT16,
    "BFLOAT16": DataType.BFLOAT16,
    "UINT8": DataType.QASYMM_U8,
    "INT8": DataType.QASYMM_S8,
    "INT16": DataType.QSYMM_S16,
    "INT32": DataType.SIGNED32,
    "INT64": DataType.SIGNED64,
    "BOOL": DataType.BOOLEAN,
}
_PACKED = {"INT4": DataType.QASYMM_S8, "INT2": DataType.QASYMM_S8, "UINT4": DataType.QASYMM_U8}
_PLACE_IN_KERNEL = re.compile(r"\S+\.(cc|h)(:\d+)? ")


class TfliteSource(Source):
    suffix = ".tflite"
    oracles = MappingProxyType(
        {
            "micro": OracleInfo(TITLES["micro"], "micro"),
            "litert": OracleInfo(TITLES["litert"], "litert"),
            "litert-optimized": OracleInfo(TITLES["litert-optimized"], "litert", is_optimized=True),
            "xnnpack": OracleInfo(TITLES["xnnpack"], "litert", is_optimized=True),
        }
    )
    main_oracle = "litert"
    matches = MappingProxyType({"micro": "micro", "litert": "litert"})
    match_for_ties = "litert"

    def __init__(self, file: ModelFile) -> None:
        options = file.options
        selection = {key: options[key] for key in _SELECTION if key in options}
        converters = converters_of(options["plugins"])
        network = import_model(file.data, file.name, converters=converters, **selection)
        # Graphs have the importer's names, which it makes unique. All else is read anew.
        names = [[tensor.name for tensor in graph.tensors] for graph in Model(file.data).subgraphs]
        with naming(file.name):
            self._file, key = TfliteFile(file.data, names), options.get("signature")
            self._main = self._file.subgraph(
                0 if key is None else self._file.signature_subgraph(key)
            )
            operators = list(map(self._described, self._main.operators))
        tensors = [
            ModelTensor(tensor.name, tensor.data is not None, _is_plain(tensor))
            for tensor in self._main.tensors
        ]
        self._weights = WeightReader(self._file)
        super().__init__(file, network, tensors, operators)

    @classmethod
    def recognizes(cls, file: ModelFile) -> bool:
        return bytes(file.data[4:8]) == b"TFL3"

    @classmethod
    def open(cls, file: ModelFile) -> Source:
        return cls(file)

    def declared_info(self, tensor: int) -> TensorInfo:
        declared = self._main.tensors[tensor]
        dtype = _TYPES.get(declared.type) or _PACKED.get(declared.type)
        if dtype is None:
            raise UnsupportedError(f'tensor "{printable(declared.name)}" is {declared.type}')
        plain, table = TensorInfo(declared.shape, dtype), declared.table.quantization
        is_bias = declared.data is not None and not dtype.is_narrow
        if is_bias or not dtype.is_integer or table is None or table.scale is None:
            return plain
        offsets = integers(table.zeroPoint) or (0,)
        try:
            if len(table.scale) == 1:
                return TensorInfo(plain.shape, dtype, table.scale, offsets[0])
            axis = 0 if plain.rank == 1 else table.quantizedDimension
            return TensorInfo(plain.shape, dtype, table.scale, offsets, axis)
        except InvalidNetworkError:  # the importer refuses a bad scale wherever it matters
            return plain

    def constant(self, tensor: int) -> Array | None:
        stored = self._main.tensors[tensor]
        is_plain = stored.type in _TYPES and not stored.table.sparsity
        if stored.data is None or stored.table.isVariable or not is_plain:
            return None
        info = self.declared_info(tensor)
        raw = stored.data[: info.size * info.dtype.numpy.itemsize]
        elements = raw != 0 if stored.type == "BOOL" else raw.view(info.dtype.numpy)
        return np.asarray(elements).reshape(info.shape)

    def excerpt(self, part: Part) -> bytes:
        return write_model(self._file, self._subgraph(part), shapes=self._shapes)

    def load(
        self, part: Part, oracle: str, shapes: Mapping[int, Shape], *, unchanged: bool
    ) -> Oracle:
        weights = None if unchanged else self._weights.float_weights
        return self._loaded(self._subgraph(part), oracle, weights, {**self._shapes, **shapes})

    @cached_property
    def has_float_weights(self) -> bool:
        operators = self._file.with_called(self._main, self._subgraph(self.whole).operators)
        return any(dynamic_range_weights(subgraph, op) for subgraph, op in operators)

    def warnings(self) -> Iterator[str]:
        if names := self._weights.unconfirmed:
            others = f" and {len(names) - 1} more" if len(names) > 1 else ""
            yield (
                f'the weights "{names[0]}"{others} are compared as LiteRT dequantizes them, but'
                " its kernel for the unchanged operator does not confirm that reading"
            )

    def index_limit(self, operator: int, tensor: int) -> int | None:
        op = self._main.operators[operator]
        if op.type == "GATHER" and op.inputs[1] == tensor:
            return int(self.info(op.inputs[0]).shape[getattr(op.options, "axis", 0)])
        if op.type == "EMBEDDING_LOOKUP" and op.inputs[0] == tensor:
            return self.info(op.inputs[1]).shape[0]
        return None

    def only_copies(self, operator: int) -> bool:
        op, operands = self._main.operators[operator], self.operands(operator)
        if op.type == "SPLIT":
            return operands == [op.inputs[1]]
        if op.type not in ("CONCATENATION", "PACK"):
            return super().only_copies(operator)
        result = self.info(op.outputs[0])  # an operand with another scale is requantized
        is_plain = not getattr(op.options, "fusedActivationFunction", 0)
        return is_plain and all(self.info(t).same_quantization(result) for t in op.inputs)

    def summing(self, operator: int, constant: Callable[[int], Array]) -> Summing | None:
        op = self._main.operators[operator]
        return SummingReader(self, self._main.tensors, op, constant, self._loaded).read()

    def why_unverifiable(self) -> str:
        for _, op in self._file.with_called(self._main, self._subgraph(self.whole).operators):
            if op.is_custom and op.type.startswith(("Flex", "TensorList")):
                return (
                    f"no oracle runs {printable(op.type)}, which needs TensorFlow's kernels;"
                    " cut the model before or after it with --outputs or --inputs"
                )
        return ""

    def foreseen_refusal(self, oracle: str, part: Part) -> str:
        for subgraph, op in self._file.with_called(self._main, self._subgraph(part).operators):
            if oracle == "micro" and (fault := micro.fault_in(subgraph, op)):
                return fault
            if oracle == "litert" and op.type == "LOCAL_RESPONSE_NORMALIZATION":
                return "it leaves the last channel of each window out"
        return ""

    def refusal_cause(self, message: str) -> str:
        cause = _PLACE_IN_KERNEL.sub("", message).split(" failed: ", 1)[-1].partition("; Node ")[0]
        if cause.startswith("Hybrid") and any(t.type == "UINT8" for t in self._main.tensors):
            return "it has no uint8 convolution"  # TFLite Micro calls that "hybrid"
        return cause

    def known_match_difference(self, part: Part) -> tuple[str, str]:
        return known.match_difference(self, part)

    def known_oracle_fault(
        self, tensor: int, operands: Mapping[int, Array], expected: Array, actual: Array
    ) -> Known | None:
        if tensor not in self.producers:
            return None
        op = self._main.operators[self.producers[tensor]]
        return (
            known.oracle_overflow(self, op, operands, expected, actual)
            or known.overflowing_sum(self, op, operands, expected, actual)
            or known.misread_alpha(self, op, operands, actual)
            or c_library.rounded_table(self, op, operands, expected, actual)
        )

    def _loaded(
        self,
        subgraph: FileSubgraph,
        oracle: str,
        weights: FloatWeights | None = None,
        shapes: Mapping[int, Shape] | None = None,
    ) -> Oracle:
        subgraph = detection.with_unused_rows_cleared(subgraph)
        if oracle == "micro":
            subgraph = micro.with_int8_dense_layers(subgraph)
        model = write_model(self._file, subgraph, weights, shapes)
        return Oracle(cast(OracleName, oracle), model, TIMEOUT_SECONDS)

    def _subgraph(self, part: Part) -> FileSubgraph:
        operators = [self._main.operators[index] for index in part.operators]
        return FileSubgraph(self._main.tensors, operators, (*part.inputs,), (*part.outputs,))

    @cached_property
    def _shapes(self) -> dict[int, Shape]:
        """The shapes as they are converted. TFLite Micro takes every shape from the file."""
        results = [t for index in self.whole.operators for t in self.operators[index].outputs]
        typed = [t for t in (*self.inputs, *results) if self._main.tensors[t].type in _TYPES]
        shapes = {tensor: self.info(tensor).shape for tensor in typed}
        return {t: shape for t, shape in shapes.items() if shape != self._main.tensors[t].shape}

    def _described(self, op: FileOperator) -> ModelOperator:
        inputs = tuple(tensor for tensor in op.inputs if tensor != ABSENT)
        is_foreign = op.is_custom and op.type != detection.DETECTION
        traits = OperatorTrait.CUSTOM if is_foreign else builtin_traits(op.type)
        return ModelOperator(op.type, inputs, op.outputs, traits, self._variables(op, inputs))

    def _variables(self, op: FileOperator, inputs: tuple[int, ...]) -> frozenset[Hashable]:
        """Variable tensors by index, and resource variables by name."""
        handles = [self._handles[tensor] for tensor in inputs if tensor in self._handles]
        called = [inner for _, inner in self._file.with_called(self._main, [op]) if inner is not op]
        handles += [inner for inner in called if inner.type == "VAR_HANDLE"]
        tensors = [tensor for tensor in inputs if self._main.tensors[tensor].table.isVariable]
        return frozenset([*tensors, *(getattr(h.options, "sharedName", None) for h in handles)])

    @cached_property
    def _handles(self) -> dict[int, FileOperator]:
        return {t: op for op in self._main.operators if op.type == "VAR_HANDLE" for t in op.outputs}


def _is_plain(tensor: FileTensor) -> bool:
    is_packed_result = tensor.type in _PACKED and tensor.data is None  # no oracle returns one
    return tensor.type not in _NOT_PLAIN and not is_packed_result
