"""What LiteRT takes the integer weights of a float operator to be.

Such an operator quantizes its activations as it runs, and a conversion does not, so the oracle is
given float weights to compare with. If those were the importer's, a misread scale would be on both
sides. So they are LiteRT's:

1. Its DEQUANTIZE reads the tensor.
2. The unchanged operator must then agree with the float one on zeros and ones, which it quantizes
   without loss.
3. If it does not, a FULLY_CONNECTED is given each unit vector, and so returns its weights.
"""

from contextlib import suppress
from copy import copy

import numpy as np

from tosa_lower.errors import printable
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.arrays import gaps, magnitude
from tosa_lower.verifier.child import OracleError
from tosa_lower.verifier.sources.tflite.excerpt import write_model
from tosa_lower.verifier.sources.tflite.file import (
    ABSENT,
    FileOperator,
    FileSubgraph,
    FileTensor,
    TfliteFile,
    new_operator,
    schema,
)
from tosa_lower.verifier.sources.tflite.oracles import TIMEOUT_SECONDS, Oracle

_PRODUCTS = {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"}
# These also quantize their own state, so no input runs through them without loss.
_RECURRENT = {
    *("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM", "SVDF"),
    *("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN"),
}
_INTEGERS = ("INT8", "UINT8", "INT4", "UINT4", "INT2")
_ROUNDING = 2e-5  # of a result's magnitude: what summing in another order may change
_UNIT_VECTORS_PER_RUN = 256


def dynamic_range_weights(subgraph: FileSubgraph, op: FileOperator) -> list[int]:
    """The integer weights of an operator whose activations are floats."""
    if op.type not in _PRODUCTS and op.type not in _RECURRENT:
        return []
    if not op.outputs or subgraph.tensors[op.outputs[0]].type != "FLOAT32":
        return []
    if getattr(op.options, "quantSpec", None) is not None and len(op.options.quantSpec):
        return []  # a conversion rounds the activations as this tells the kernel to
    stored = [t for t in op.inputs if t != ABSENT and subgraph.tensors[t].data is not None]
    return [t for t in stored if subgraph.tensors[t].type in _INTEGERS]


class WeightReader:
    def __init__(self, file: TfliteFile) -> None:
        self._file = file
        self._read: dict[object, dict[int, Array]] = {}
        #: The names of weights that the unchanged operator does not bear out.
        self.unconfirmed: list[str] = []

    def float_weights(self, subgraph: FileSubgraph, op: FileOperator) -> dict[int, Array]:
        """By tensor, the floats that an operator's integer weights stand for."""
        if op.table not in self._read:
            self._read[op.table] = self._float_weights(subgraph, op)
        return self._read[op.table]

    def _float_weights(self, subgraph: FileSubgraph, op: FileOperator) -> dict[int, Array]:
        indices = dynamic_range_weights(subgraph, op)
        if not indices or op.type in _RECURRENT:
            return {index: self._dequantized(subgraph, index) for index in indices}
        op = _without_activation(op)
        if op.type == "FULLY_CONNECTED" and indices == [op.inputs[1]]:
            with suppress(OracleError):  # DEQUANTIZE refuses some kinds of weights
                weights = {indices[0]: self._dequantized(subgraph, indices[0])}
                if self._confirms(subgraph, op, weights):
                    return weights
            weights = {indices[0]: self._from_unit_vectors(subgraph, op)}
        else:
            weights = {index: self._dequantized(subgraph, index) for index in indices}
        if not self._confirms(subgraph, op, weights):
            self.unconfirmed += [printable(subgraph.tensors[index].name) for index in indices]
        return weights

    def _oracle(self, main: FileSubgraph, weights: dict[int, Array] | None = None) -> Oracle:
        model = write_model(self._file, main, lambda *_: weights or {})
        with suppress(OracleError):
            return Oracle("litert", model, TIMEOUT_SECONDS)
        with suppress(OracleError):  # some blockwise weights have no reference kernel
            return Oracle("litert-optimized", model, TIMEOUT_SECONDS)
        return Oracle("xnnpack", model, TIMEOUT_SECONDS)

    def _dequantized(self, subgraph: FileSubgraph, index: int) -> Array:
        tensors, operators = list(subgraph.tensors), []
        stored = copy(tensors[index].table)
        tensors[index] = tensors[index]._replace(table=stored)
        if tensors[index].type == "UINT8":  # the earliest models store int8 under this type
            stored.type = schema().TensorType.INT8
        if stored.quantization and stored.quantization.zeroPoint is not None:
            # The kernels take these weights as symmetric, whatever the file says.
            stored.quantization = copy(stored.quantization)
            stored.quantization.zeroPoint = np.zeros_like(stored.quantization.zeroPoint)
        if stored.sparsity:
            dense = copy(stored)
            dense.sparsity = None
            operators.append(new_operator("DENSIFY", [index], len(tensors)))
            index = len(tensors)
            tensors.append(FileTensor("dense", None, dense))
        operators.append(new_operator("DEQUANTIZE", [index], len(tensors)))
        tensors.append(_floats(tensors[index].shape))
        return self._oracle(FileSubgraph(tensors, operators, (), (len(tensors) - 1,))).run([])[0]

    def _confirms(
        self, subgraph: FileSubgraph, op: FileOperator, weights: dict[int, Array]
    ) -> bool:
        """Whether the operator gives the same with `weights` as with its own."""
        tensors = subgraph.tensors
        inputs = tuple({t: None for t in op.inputs if t != ABSENT and tensors[t].data is None})
        if any(tensors[index].type != "FLOAT32" for index in inputs):
            return False
        alone = FileSubgraph(tensors, [op], inputs, op.outputs)
        rng = np.random.default_rng(0)
        masks = [rng.random(tensors[index].shape) < 0.5 for index in inputs]
        # Between them, a mask and its complement meet every weight.
        runs = [[(mask == side).astype(np.float32) for mask in masks] for side in (True, False)]
        try:
            unchanged, floats = self._oracle(alone), self._oracle(alone, weights)
            results = [(unchanged.run(run)[0], floats.run(run)[0]) for run in runs]
        except OracleError:
            return False
        return all(gaps(a, b).max(initial=0) <= _ROUNDING * magnitude(a) for a, b in results)

    def _from_unit_vectors(self, subgraph: FileSubgraph, op: FileOperator) -> Array:
        shape = subgraph.tensors[op.inputs[1]].shape
        depth, rows = shape[-1], min(shape[-1], _UNIT_VECTORS_PER_RUN)
        tensors = [*subgraph.tensors, _floats((rows, depth)), _floats((rows, shape[0]))]
        x, y = len(tensors) - 2, len(tensors) - 1
        unbiased = op._replace(inputs=(x, op.inputs[1], ABSENT), outputs=(y,))
        oracle = self._oracle(FileSubgraph(tensors, [unbiased], (x,), (y,)))
        columns = [
            oracle.run([np.eye(rows, depth, start, np.float32)])[0]
            for start in range(0, depth, rows)
        ]
        return np.asarray(np.concatenate(columns)[:depth].T.reshape(shape))


def _floats(shape: Shape) -> FileTensor:
    return FileTensor("floats", None, schema().TensorT(list(shape)))


def _without_activation(op: FileOperator) -> FileOperator:
    table = copy(op.table)
    table.builtinOptions = copy(table.builtinOptions)
    if hasattr(table.builtinOptions, "fusedActivationFunction"):
        table.builtinOptions.fusedActivationFunction = schema().ActivationFunctionType.NONE
    return op._replace(table=table)
