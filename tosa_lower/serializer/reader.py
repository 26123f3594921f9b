"""Reading a graph from a flatbuffer, whoever wrote it."""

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
from tosa_lower.serializer.elements import decode, stored_size
from tosa_lower.serializer.ordering import in_execution_order
from tosa_lower.serializer.schema import (
    IDENTIFIER,
    BlockField,
    GraphField,
    LocationField,
    OperatorField,
    RegionField,
    ShapeField,
    TensorField,
    VersionField,
)
from tosa_lower.serializer.tables import Buffer, Table
from tosa_lower.tosa_ir import Block, DType, Graph, Limits, Op, Operator, Value
from tosa_lower.tosa_ir.table import OPERATORS

_MAX_RANK = 64  # NumPy's, and twice that of any level
_REARRANGING = (Op.IDENTITY, Op.RESHAPE, Op.REVERSE, Op.SLICE, Op.TILE, Op.TRANSPOSE)
_CAST_INPUT_UNSIGNED = 0  # a field that TOSA 1.1 adds
_LATER_TYPES = dict(enumerate(["fp6e2m3", "fp6e3m2", "fp4e2m1", "fp8ue8m0", "int64", "mxint8"], 13))


def _version(root: Table) -> str:
    table = root.table(GraphField.VERSION)
    if table is None:
        raise ModelFileError("the file is damaged: it has no version")
    fields = VersionField.MAJOR, VersionField.MINOR, VersionField.PATCH
    major, minor, patch = (table.number(field, "<i", -1) for field in fields)
    version = f"{major}.{minor}.{patch}" + " draft" * table.flag(VersionField.DRAFT, True)
    if major != 1 or minor not in (0, 1):
        raise ModelFileError(
            f"this is TOSA {version}, whose format differs from 1.0; export it again as TOSA 1.0"
        )
    return version


def _element_type(code: int, name: str) -> DType:
    if _LATER_TYPES.get(code) == "int64":
        return DType.INT32  # `_require_indices` refuses those that may not fit
    if code in _LATER_TYPES:
        raise UnsupportedError(f'tensor "{name}" is {_LATER_TYPES[code]}, which TOSA 1.0 lacks')
    if not min(DType) <= code <= max(DType):
        raise InvalidGraphError(f'tensor "{name}" has no known type (type={code})')
    return DType(code)


class _Reader:
    def __init__(self, data: memoryview, limits: Limits) -> None:
        self.buffer = Buffer(data)
        self.limits = limits
        self.constant_bytes = 0

    def graph(self) -> Graph:
        root = Table(self.buffer, self.buffer.follow(0))
        version = _version(root)
        blocks: dict[str, Block] = {}
        for region in root.tables(GraphField.REGIONS):
            for index, table in enumerate(region.tables(RegionField.BLOCKS)):
                # Control flow names a region, meaning its first block, or else a block.
                name = region.string(RegionField.NAME) if index == 0 else ""
                own_name = table.string(BlockField.NAME)
                name = own_name if not name or (own_name == "main" and not blocks) else name
                if name in blocks:
                    raise InvalidGraphError(f'two blocks are named "{name}"')
                blocks[name] = self._block(name, table)
        if "main" not in blocks:
            raise InvalidGraphError('no block is named "main"')
        return Graph(blocks, version)

    def _block(self, name: str, table: Table) -> Block:
        values: dict[str, Value] = {}
        stored: dict[Value, memoryview] = {}
        wide: dict[Value, None] = {}
        for field, read in ((BlockField.TENSORS, self._tensor), (BlockField.SHAPES, self._shape)):
            for entry in table.tables(field):
                value, data = read(entry)
                if values.setdefault(value.name, value) is not value:
                    raise InvalidGraphError(f'two tensors are named "{value.name}"')
                stored[value] = data
                if (
                    value.dtype is DType.INT32
                    and entry.number(TensorField.TYPE, "<I") != DType.INT32
                ):
                    wide[value] = None
        place = "" if name == "main" else f'block "{name}" '
        operators = [
            self._operator(entry, values, f"{place}operator {index}")
            for index, entry in enumerate(table.tables(BlockField.OPERATORS))
        ]
        if wide:
            _require_indices(list(wide), operators)
        constants = {
            value
            for operator in operators
            if operator.op in (Op.CONST, Op.CONST_SHAPE)
            for value in operator.outputs
        }
        for value, data in stored.items():
            if value in constants or (value.variable is not None and data):
                self._fill(value, data)
        inputs = _look_up(table.strings(BlockField.INPUTS), values, f"{place}inputs")
        outputs = _look_up(table.strings(BlockField.OUTPUTS), values, f"{place}outputs")
        return Block(name, inputs, outputs, in_execution_order(_with_identities(operators)))

    def _tensor(self, table: Table) -> tuple[Value, memoryview]:
        name, shape = table.string(TensorField.NAME), table.integers(TensorField.SHAPE)
        if table.flag(TensorField.IS_UNRANKED):
            raise UnsupportedError(f'tensor "{name}" has no rank; export it with static shapes')
        if len(shape) > _MAX_RANK:
            raise InvalidGraphError(f'tensor "{name}" has rank {len(shape)}, past every level')
        value = Value(name, _element_type(table.number(TensorField.TYPE, "<I"), name), shape)
        if value.dtype is DType.SHAPE:
            raise InvalidGraphError(f'tensor "{name}" is a shape, but not in the table of shapes')
        if table.flag(TensorField.VARIABLE):
            value.variable = table.string(TensorField.VARIABLE_NAME) or name
        offset = table.number(TensorField.OFFSET, "<Q")
        if offset > 1:
            return value, self.buffer.span(offset, table.number(TensorField.SIZE, "<Q"))
        return value, table.data(TensorField.DATA)

    def _shape(self, table: Table) -> tuple[Value, memoryview]:
        name, length = table.string(ShapeField.NAME), table.number(ShapeField.RANK, "<I")
        if length > 2 * _MAX_RANK:
            raise InvalidGraphError(f'shape "{name}" has {length} elements, past every level')
        return Value(name, DType.SHAPE, (length,)), table.data(ShapeField.DATA)

    def _fill(self, value: Value, data: memoryview) -> None:
        described = f'constant "{value.name}" {value.type}'
        if value.dtype is not DType.SHAPE and min(value.shape, default=1) < 1:
            raise InvalidGraphError(f"{described}: every dimension must be at least 1")
        size = stored_size(value.dtype, value.size)
        if not size <= len(data) <= max(size + -size % 8, 8):  # some writers pad to 8 bytes
            raise ModelFileError(f"{described} needs {size:,} bytes of data, but has {len(data):,}")
        self.limits.require("tensor_bytes", value.nbytes, f"the bytes of {described}")
        self.constant_bytes += value.nbytes
        self.limits.require("memory_bytes", self.constant_bytes, "the bytes of the constants")
        value.data = decode(data, value.dtype, value.shape)
        if not np.may_share_memory(value.data, data):
            self.buffer.spend(size)

    def _operator(self, table: Table, values: dict[str, Value], place: str) -> Operator:
        code = table.number(OperatorField.OP, "<I")
        if code not in OPERATORS:
            error = UnsupportedError if code else InvalidGraphError
            raise error(f"{place} has code {code}, which is not an operator of TOSA 1.0")
        op = Op(code)
        place = f"{place} {op.name}"
        inputs = _look_up(table.strings(OperatorField.INPUTS), values, place)
        outputs = _look_up(table.strings(OperatorField.OUTPUTS), values, place)
        operator = Operator(op, inputs, outputs)
        if location := table.table(OperatorField.LOCATION):
            operator.location = location.string(LocationField.TEXT)
        attributes = table.table(OperatorField.ATTRIBUTE)
        if attributes and table.number(OperatorField.ATTRIBUTE_TYPE, "<B") == op:
            if op is Op.CAST and attributes.flag(_CAST_INPUT_UNSIGNED):
                raise UnsupportedError(f"{place} has an unsigned input, which TOSA 1.0 lacks")
            for field, (name, kind) in enumerate(OPERATORS[op].attributes.items()):
                operator.attributes[name] = self._attribute(attributes, field, kind, operator)
        return operator

    def _attribute(self, table: Table, field: int, kind: type, operator: Operator) -> Any:
        """An attribute's value. What makes no sense is left for the checker to report."""
        if kind is tuple:
            return table.integers(field)
        if kind is bool:
            return table.flag(field)
        if kind is str:
            return table.string(field)
        if kind is bytes:
            self.buffer.spend(len(table.data(field)))
            return bytes(table.data(field))
        if kind is float:
            data, operands = table.data(field), operator.inputs or operator.outputs
            if not operands or len(data) < stored_size(operands[0].dtype, 1):
                return None
            return decode(data, operands[0].dtype, ()).item()
        number = table.number(field, "<i")
        return kind(number) if issubclass(kind, IntEnum) and number in list(kind) else number


def _look_up(names: list[str], values: dict[str, Value], place: str) -> list[Value]:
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


def read_graph(data: memoryview, name: str, limits: Limits) -> Graph:
    try:
        if not data:
            raise ModelFileError("the file is empty")
        if bytes(data[4:8]) == b"TFL3":
            raise ModelFileError("this is a TFLite model, not a TOSA graph; convert it first")
        if data[4:8] != IDENTIFIER:
            raise ModelFileError("this is not a TOSA flatbuffer: it lacks the identifier TOSA")
        return _Reader(data, limits).graph()
    except TosaLowerError as error:  # names from the file are in it
        raise type(error)(printable(f"{name}: {error}")) from None
