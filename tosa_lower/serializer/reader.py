"""Reading a graph from a flatbuffer, whoever wrote it."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from tosa_lower.errors import (
    InvalidGraphError,
    ModelFileError,
    TosaLowerError,
    UnsupportedError,
    printable,
)
from tosa_lower.flatbuffer import Buffer, Table
from tosa_lower.serializer.elements import decode, stored_size
from tosa_lower.serializer.ordering import in_execution_order
from tosa_lower.serializer.preamble import UnusableDescriptionError, read_description
from tosa_lower.serializer.schema import IDENTIFIER, SCHEMA
from tosa_lower.tosa_ir import Block, DType, Graph, Limits, Op, Operator, Value
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array

_MAX_RANK = 64  # NumPy's, and twice that of any level
_PADDING = 8  # some writers pad data with zeros to a multiple of this many bytes
_REARRANGING = (Op.IDENTITY, Op.RESHAPE, Op.REVERSE, Op.SLICE, Op.TILE, Op.TRANSPOSE)
_TYPES = {int(dtype): dtype for dtype in DType}
_TYPE_NAMES = SCHEMA.members("DType")
_REMEDY = "export the graph as TOSA 1.0"


def _known(table: Table, owner: str) -> Table:
    """`table`, unless it holds a field that a later schema has added."""
    if field := table.unknown_field():
        raise UnsupportedError(f"{owner} holds {field}, which is newer than this reader; {_REMEDY}")
    return table


def _version(root: Table) -> str:
    table = root.version
    if table is None:
        raise ModelFileError("the file is damaged: it has no version")
    version = f"{table.major}.{table.minor}.{table.patch}{' draft' if table.draft else ''}"
    if table.major != 1 or table.minor not in (0, 1):
        raise ModelFileError(
            f"this is TOSA {version}, whose format differs from 1.0; export it again as TOSA 1.0"
        )
    _known(table, "the version")
    return version


def _check_features(compatibility: Table) -> None:
    """A writer sets a bit for each thing that a reader must know. Those that we know of are
    refused where they are used, which makes a better message."""
    feature = _known(compatibility, "the file").features.bit_length() - 1
    if feature > max(SCHEMA.members("CompatibilityFeature")):
        raise UnsupportedError(
            f"the file needs feature {feature}, which is newer than this reader; {_REMEDY}"
        )


def _element_type(code: int, name: str) -> DType:
    if code in _TYPES:
        return _TYPES[code]
    if not code or code not in _TYPE_NAMES:
        raise InvalidGraphError(f'tensor "{name}" has no known type (type={code})')
    if _TYPE_NAMES[code] == "INT64":
        return DType.INT32  # `_require_indices` refuses those that may not fit
    raise UnsupportedError(f'tensor "{name}" is {_TYPE_NAMES[code].lower()}, which TOSA 1.0 lacks')


def _has_block_scales(tensor: Table) -> bool:
    is_outside = tensor.scale_offset > 1 or tensor.scale_size
    return bool(tensor.scale_type or tensor.block_shape or tensor.scale_data.size or is_outside)


class _GraphReader:
    def __init__(self, data: memoryview, limits: Limits) -> None:
        self.buffer = Buffer(data)
        self.limits = limits
        self.constant_bytes = 0

    def graph(self) -> Graph:
        root = SCHEMA.root("TosaGraph", self.buffer)
        version = _version(root)
        if compatibility := _known(root, "the file").compatibility:
            _check_features(compatibility)
        blocks: dict[str, Block] = {}
        for region in root.regions:
            for index, table in enumerate(_known(region, "a region").blocks):
                # Control flow names a region, meaning its first block, or else a block.
                name = region.name if index == 0 else ""
                name = table.name if not name or (table.name == "main" and not blocks) else name
                if name in blocks:
                    raise InvalidGraphError(f'two blocks are named "{name}"')
                blocks[name] = self._block(name, _known(table, f'block "{name}"'))
        if "main" not in blocks:
            raise InvalidGraphError('no block is named "main"')
        return Graph(blocks, version)

    def _block(self, name: str, table: Table) -> Block:
        values: dict[str, Value] = {}
        stored: dict[Value, memoryview] = {}
        wide: list[Value] = []
        for entries, read in ((table.tensors, self._tensor), (table.shapes, self._shape)):
            for entry in entries:
                value, data = read(entry)
                if values.setdefault(value.name, value) is not value:
                    raise InvalidGraphError(f'two tensors are named "{value.name}"')
                stored[value] = data
                if value.dtype is DType.INT32 and entry.type != DType.INT32:
                    wide.append(value)
        place = "" if name == "main" else f'block "{name}" '
        operators = [
            self._operator(entry, values, f"{place}operator {index}")
            for index, entry in enumerate(table.operators)
        ]
        if wide:
            _require_indices(wide, operators)
        constants = {
            value
            for operator in operators
            if operator.op in (Op.CONST, Op.CONST_SHAPE)
            for value in operator.outputs
        }
        zero_points = _zero_points(operators)
        for value, data in stored.items():
            if value in constants or (value.variable is not None and data):
                self._fill(
                    value, self._one_zero_point(value, data) if value in zero_points else data
                )
        inputs = _look_up(table.inputs, values, f"{place}inputs")
        outputs = _look_up(table.outputs, values, f"{place}outputs")
        return Block(name, inputs, outputs, in_execution_order(_with_identities(operators)))

    def _tensor(self, table: Table) -> tuple[Value, memoryview]:
        name, shape = table.name, table.shape
        if _known(table, f'tensor "{name}"').is_unranked:
            raise UnsupportedError(f'tensor "{name}" has no rank; export it with static shapes')
        if _has_block_scales(table):
            raise UnsupportedError(
                f'tensor "{name}" has block scales, which TOSA 1.1 adds; {_REMEDY}'
            )
        if len(shape) > _MAX_RANK:
            raise InvalidGraphError(f'tensor "{name}" has rank {len(shape)}, past every level')
        value = Value(name, _element_type(table.type, name), shape)
        if value.dtype is DType.SHAPE:
            raise InvalidGraphError(f'tensor "{name}" is a shape, but not in the table of shapes')
        if table.variable:
            value.variable = table.variable_name or name
        if table.offset > 1:
            return value, self.buffer.span(table.offset, table.size)
        return value, table.data.data

    def _shape(self, table: Table) -> tuple[Value, memoryview]:
        name, length = table.name, table.rank
        if length > 2 * _MAX_RANK:
            raise InvalidGraphError(f'shape "{name}" has {length} elements, past every level')
        return Value(name, DType.SHAPE, (length,)), _known(table, f'shape "{name}"').data.data

    def _one_zero_point(self, value: Value, data: memoryview) -> memoryview:
        """ExecuTorch writes a zero point for each channel into a tensor of one element."""
        size = stored_size(value.dtype, 1)
        if value.shape != (1,) or len(data) <= size:
            return data
        self.buffer.spend(len(data))
        stored = decode(data, value.dtype, (8 * len(data) // value.dtype.bits,))
        others = np.flatnonzero(stored[1:] != stored[0]) + 1
        if others.size and not _is_padding(stored[others[0] :], value.dtype, len(data)):
            raise UnsupportedError(
                f'zero point "{value.name}" {value.type} holds {stored.size} values that differ'
                f" ({stored[0]} and {stored[others[0]]}), and TOSA has one for all channels;"
                " export it with symmetric or per-tensor quantization"
            )
        return data[:size]

    def _fill(self, value: Value, data: memoryview) -> None:
        described = f'constant "{value.name}" {value.type}'
        if value.dtype is not DType.SHAPE and min(value.shape, default=1) < 1:
            raise InvalidGraphError(f"{described}: every dimension must be at least 1")
        size = stored_size(value.dtype, value.size)
        if not size <= len(data) <= max(size + -size % _PADDING, _PADDING):
            raise ModelFileError(f"{described} needs {size:,} bytes of data, but has {len(data):,}")
        self.limits.require("tensor_bytes", value.nbytes, f"the bytes of {described}")
        self.constant_bytes += value.nbytes
        self.limits.require("memory_bytes", self.constant_bytes, "the bytes of the constants")
        value.data = decode(data, value.dtype, value.shape)
        if not np.may_share_memory(value.data, data):
            self.buffer.spend(size)
        if value.dtype is DType.INT4 and value.data.min() == -8:
            raise InvalidGraphError(f"{described} holds -8, but TOSA's int4 runs from -7 to 7")

    def _operator(self, table: Table, values: dict[str, Value], place: str) -> Operator:
        op = _op(table.op, place)
        place = f"{place} {op.name}"
        inputs = _look_up(_known(table, place).inputs, values, place)
        operator = Operator(op, inputs, _look_up(table.outputs, values, place))
        if location := table.location:
            operator.location = _known(location, place).text
        # An operator has the code of its own attributes. The checker reports their absence.
        if table.attribute_type == op and (attributes := table.attribute):
            _known(attributes, place)
            if op is Op.CAST and attributes.input_unsigned:
                raise UnsupportedError(f"{place} has an unsigned input, which TOSA 1.0 lacks")
            for name, kind in OPERATORS[op].attributes.items():
                stored = getattr(attributes, name)
                operator.attributes[name] = self._attribute(stored, kind, operator)
        return operator

    def _attribute(self, stored: Any, kind: type, operator: Operator) -> Any:
        """An attribute's value. What makes no sense is left for the checker to report."""
        if kind is bytes:
            self.buffer.spend(stored.size)
            return stored.tobytes()
        if kind is float:
            operands = operator.inputs or operator.outputs
            if not operands or stored.size < stored_size(operands[0].dtype, 1):
                return None
            return decode(stored.data, operands[0].dtype, ()).item()
        return kind(stored) if issubclass(kind, IntEnum) and stored in list(kind) else stored


def _op(code: int, place: str) -> Op:
    if code in OPERATORS:
        return Op(code)
    if code and (name := SCHEMA.members("Op").get(code)):
        raise UnsupportedError(
            f"{place} is {name}, which is not an operator of TOSA 1.0 but of 1.1; {_REMEDY}"
        )
    error = UnsupportedError if code else InvalidGraphError
    raise error(f"{place} has code {code}, which is not an operator of TOSA 1.0")


def _zero_points(operators: list[Operator]) -> set[Value]:
    return {
        value
        for operator in operators
        for operand, value in zip(OPERATORS[operator.op].inputs, operator.inputs, strict=False)
        if operand.name.endswith("_zp")
    }


def _is_padding(tail: Array, dtype: DType, total_bytes: int) -> bool:
    return not (total_bytes % _PADDING or tail.size * dtype.bits >= 8 * _PADDING or tail.any())


def _look_up(names: Sequence[str], values: dict[str, Value], place: str) -> list[Value]:
    try:
        return [values[name] for name in names]
    except KeyError as missing:
        raise InvalidGraphError(f'{place}: the name "{missing.args[0]}" is not defined') from None


def _require_indices(wide: list[Value], operators: list[Operator]) -> None:
    """Arm's converter gives ARGMAX an int64 result. Such indices, and only they, read as int32."""
    indices, declared = set[Value](), set(wide)
    for operator in operators:
        from_indices = not indices.isdisjoint(operator.inputs[:1])
        if operator.op is Op.ARGMAX or (from_indices and operator.op in _REARRANGING):
            indices.update(declared.intersection(operator.outputs))
        elif (
            from_indices
            and operator.op is Op.CAST
            and [v.dtype for v in operator.outputs] == [DType.INT32]
        ):
            operator.op = Op.IDENTITY
    for value in wide:
        if value not in indices:
            raise UnsupportedError(f'tensor "{value.name}" is int64, which TOSA 1.0 lacks')


def _with_identities(operators: list[Operator]) -> list[Operator]:
    """Turn the three variable operators into the IDENTITY form that Arm's tools use."""
    kept = []
    for operator in operators:
        operands = operator.inputs if operator.op is Op.VARIABLE_READ else operator.outputs
        if Op.VARIABLE <= operator.op <= Op.VARIABLE_READ:
            if len(operands) != 1 or operands[0].variable is None:
                raise InvalidGraphError(f"a {operator.op.name} operator names no variable tensor")
            if operator.op is Op.VARIABLE:
                continue
            operator.op = Op.IDENTITY
        kept.append(operator)
    return kept


def _described(graph: Graph, data: memoryview) -> Graph:
    """A graph is whole without its description, so a bad one is set aside and not an error."""
    try:
        graph.description = read_description(data)
        if graph.description and not graph.current_description():
            raise UnusableDescriptionError("it lists other inputs or outputs than the graph has")
    except UnusableDescriptionError as fault:
        graph.description, graph.description_fault = None, printable(str(fault))
    return graph


def read_graph(data: memoryview, name: str, limits: Limits) -> Graph:
    try:
        if not data:
            raise ModelFileError("the file is empty")
        if bytes(data[4:8]) == b"TFL3":
            raise ModelFileError("this is a TFLite model, not a TOSA graph; convert it first")
        if data[4:8] != IDENTIFIER:
            remedy = "; for a partition, give its folder" if name.endswith("manifest.json") else ""
            raise ModelFileError(
                f"this is not a TOSA flatbuffer: it lacks the identifier TOSA{remedy}"
            )
        return _described(_GraphReader(data, limits).graph(), data)
    except TosaLowerError as error:  # names from the file are in it
        raise type(error)(printable(f"{name}: {error}")) from None
