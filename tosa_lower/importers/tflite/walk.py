"""The walk over one subgraph's operators: each is imported, and its results are bound."""

from collections.abc import Sequence
from functools import partial

from tosa_lower import provenance
from tosa_lower.armnn_graph import DataType, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.errors import InvalidNetworkError, TosaLowerError, UnsupportedError
from tosa_lower.importers.builder import add_stand_in
from tosa_lower.importers.tflite import packed
from tosa_lower.importers.tflite.model import NEWER, SourceOperator
from tosa_lower.importers.tflite.operator import Converter, Operator, own_converter
from tosa_lower.importers.tflite.scope import SubgraphScope

# The first are imported twice, for the real and the imaginary part. The second handle both.
_MOVE_COMPLEX = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE"}
_TAKE_COMPLEX = {"RFFT2D", "REAL", "IMAG", "COMPLEX_ABS", "SHAPE", "RANK"}

_CUSTOM_REASONS = {
    "ethos-u": "the model is already compiled for an Ethos-U NPU by Vela, and holds a command"
    " stream in place of its layers; convert the .tflite that Vela was given",
    "edgetpu-custom-op": "the model is already compiled for the Edge TPU, and holds a program in"
    " place of its layers; convert the .tflite that the compiler was given",
}
_SHAPED_BY_DATA = {"WHERE", "UNIQUE", "EMBEDDING_LOOKUP_SPARSE"}


def import_operators(scope: SubgraphScope) -> None:
    """Import every operator. One that cannot be expressed becomes a StandIn."""
    session, subgraph = scope.session, scope.subgraph
    session.budget.count_operators(len(subgraph.operators))
    for position, source in enumerate(subgraph.operators):
        output = subgraph.tensors[source.outputs[0]].name if source.outputs else None
        origin = provenance.of_operator(
            position, source.type, output, caller=scope.caller, subgraph=scope.index
        )
        op, operands = Operator(scope, source, origin), scope.held(source.inputs)
        session.attempt(origin, operands, partial(_import, op), partial(_stand_in, op))


def _converter(op: Operator) -> Converter:
    source, unknown = op.source, op.source.unknown_option()
    if converter := op.scope.session.converters.get(source.type):
        if unknown:
            op.scope.note(f"{unknown} {NEWER}, and is left to the plug-in")
        return converter
    own = own_converter(source)
    if own is None:
        raise UnsupportedError(_why_not(source))
    if unknown:
        raise UnsupportedError(f"{unknown} {NEWER}")
    return own


def _import(op: Operator) -> list[Tensor]:
    scope, source, converter = op.scope, op.source, _converter(op)
    is_complex = any(map(scope.is_complex, source.inputs + source.outputs))
    if is_complex and source.type not in _MOVE_COMPLEX | _TAKE_COMPLEX:
        raise UnsupportedError("complex operands are not supported")
    _bind(op, converter(op))
    if is_complex and source.type in _MOVE_COMPLEX:
        scope.imaginary = True
        try:
            _bind(op, converter(op))
        finally:
            scope.imaginary = False
    return list(scope.held(source.outputs))


def _bind(op: Operator, made: Tensor | Sequence[Tensor]) -> None:
    scope = op.scope
    results = [made] if isinstance(made, Tensor) else made
    outputs = [i for i in op.source.outputs if scope.subgraph.tensors[i].type != "RESOURCE"]
    outputs = [i for i in outputs if i not in scope.lists]
    require(len(results) == len(outputs), f"it has {len(results)} outputs, not {len(outputs)}")
    for index, result in zip(outputs, results, strict=True):
        declared = scope.declared(index).info
        if result.info.dtype.numpy == declared.dtype.numpy:
            result = packed.within_range(op, result, scope.subgraph.tensors[index].type)
            result = op.relabelled(result, declared)
        elif {result.info.dtype, declared.dtype} == {DataType.SIGNED32, DataType.SIGNED64}:
            result = op.layer(layers.Reshape(result.shape), result, like=declared)
        else:
            raise InvalidNetworkError(f"an output is {declared.dtype}, not {result.info.dtype}")
        scope.write(index, result)


def _stand_in(op: Operator, reason: str) -> list[Tensor]:
    scope, source, unknown = op.scope, op.source, TensorInfo((), DataType.FLOAT32)
    operands = [scope.values[i] for i in source.inputs if i >= 0 and i in scope.values]
    infos = []
    for index in source.outputs:
        try:
            infos.append(scope.declared(index).info)
        except TosaLowerError:
            infos.append(unknown)
    outputs = add_stand_in(scope.network, reason, operands, infos or [unknown], op.origin)
    if not source.outputs and not scope.session.is_cut:
        # It has no outputs, so its stand-in is made an output, or lowering would never report it.
        scope.network.outputs[op.origin] = outputs[0]
    for index, tensor in zip(source.outputs, outputs, strict=False):
        scope.write(index, tensor)
        scope.values.setdefault(~index, tensor)
    return list(scope.held(source.outputs))


def _why_not(source: SourceOperator) -> str:
    if source.is_custom and source.type.startswith("Flex"):
        return "it is a TensorFlow operator, which only a plug-in can map (see --plugin)"
    if source.is_custom:
        general = "it is a custom operator, which only a plug-in can map (see --plugin)"
        return _CUSTOM_REASONS.get(source.type, general)
    if source.type in _SHAPED_BY_DATA:
        return "the size of its result depends on the data, and TOSA's shapes are static"
    if source.type.startswith("#"):
        return f"its code {NEWER}"
    return "this operator has no mapping to TOSA"
