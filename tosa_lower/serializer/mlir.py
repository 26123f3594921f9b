"""Writing a valid graph as text in MLIR's TOSA dialect.

The usual syntax is that of LLVM 24. The generic one changes less between versions, and the two can
be mixed, so operators that have regions are always generic.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from tosa_lower.errors import LimitError, printable
from tosa_lower.serializer.fidelity import require_storable
from tosa_lower.serializer.mlir_literals import (
    dense,
    element_type,
    number,
    quoted,
    tensor_type,
    type_of,
)
from tosa_lower.tosa_ir import (
    Block,
    DType,
    Graph,
    NanMode,
    Op,
    Operator,
    ResizeMode,
    RoundingMode,
    Value,
)
from tosa_lower.tosa_ir.naming import assign_names
from tosa_lower.tosa_ir.nesting import block_depths
from tosa_lower.tosa_ir.table import OPERATORS

_ENUMERATIONS = {NanMode: "nan_mode", ResizeMode: "resize_mode", RoundingMode: "rounding_mode"}
_COPIES = (Op.IDENTITY, Op.VARIABLE_READ, Op.VARIABLE_WRITE)
_MOST_COPIES = 4096  # of one block
_MODULE_ATTRIBUTES = '{tosa.fbs_version = "1.0.0"}'


def mlir_chunks(graph: Graph, *, generic: bool) -> Iterator[bytes]:
    require_storable(graph)
    _require_few_copies(graph)
    return map(str.encode, _ModuleText(graph, generic).module())


def _require_few_copies(graph: Graph) -> None:
    """A region cannot be shared, so a block is written out wherever it is called."""
    copies = Counter(["main"])
    for name in block_depths(graph) or {}:
        if copies[name] > _MOST_COPIES:
            problem = f'MLIR would need over {_MOST_COPIES:,} copies of the block "{name}"'
            raise LimitError(printable(f"{problem}; keep this graph as a .tosa file"))
        for operator in graph.blocks[name].operators:
            for called in operator.called_blocks:
                copies[called] += copies[name]


class _ModuleText:
    def __init__(self, graph: Graph, generic: bool) -> None:
        self._graph, self._generic = graph, generic
        self._numbers = count()
        self._names: dict[Value, str] = {}

    def module(self) -> Iterator[str]:
        usual = f"module attributes {_MODULE_ATTRIBUTES} {{\n"
        yield '"builtin.module"() ({\n' if self._generic else usual
        by_data_last = sorted(self._graph.variables(), key=lambda value: value.data is not None)
        for name, value in {value.variable or "": value for value in by_data_last}.items():
            yield from self._variable(name, value)
        yield from self._function(self._graph.main)
        yield f"}}) {_MODULE_ATTRIBUTES} : () -> ()\n" if self._generic else "}\n"

    def _variable(self, name: str, value: Value) -> Iterator[str]:
        if not self._generic:
            yield f"  tosa.variable @{quoted(name)} "
            yield from [": ", tensor_type(value)] if value.data is None else ["= ", *dense(value)]
            yield "\n"
            return
        sizes = str(list(value.shape)) if value.shape else ""
        yield f'  "tosa.variable"() <{{sym_name = {quoted(name)}'
        yield f", type = {element_type(value.dtype)}"
        yield f", var_shape = dense<{sizes}> : tensor<{value.rank}xindex>"
        if value.data is not None:
            yield from (", initial_value = ", *dense(value))
        yield "}> : () -> ()\n"

    def _function(self, main: Block) -> Iterator[str]:
        names = assign_names(main, count())
        takes, gives = (
            [f"{{tosa.tensor_name = {quoted(names[value])}}}" for value in values]
            for values in (main.inputs, main.outputs)
        )
        arguments = self._arguments(main)
        if self._generic:
            yield '  "func.func"() <{sym_name = "main", function_type = '
            yield _signature(main.inputs, main.outputs)
            yield f", arg_attrs = [{', '.join(takes)}]" if takes else ""
            yield f", res_attrs = [{', '.join(gives)}]}}> ({{\n  ^bb0({', '.join(arguments)}):\n"
        else:
            inputs = ", ".join(map(" ".join, zip(arguments, takes, strict=True)))
            results = ", ".join(map(" ".join, zip(map(type_of, main.outputs), gives, strict=True)))
            yield f"  func.func @main({inputs}) -> ({results}) {{\n"
        yield from self._body(main, "func.return", "    ")
        yield "  }) : () -> ()\n" if self._generic else "  }\n"

    def _arguments(self, block: Block) -> list[str]:
        return [f"{self._define(value)}: {type_of(value)}" for value in block.inputs]

    def _define(self, value: Value) -> str:
        self._names[value] = f"%{next(self._numbers)}"
        return self._names[value]

    def _body(self, block: Block, terminator: str, indent: str) -> Iterator[str]:
        yield from self._writes(block.inputs, indent, "")
        for operator in block.operators:
            if operator.op is not Op.VARIABLE:
                yield from self._step(operator, indent)
        yield from self._reads(block.outputs, indent, "")
        operands, types = self._operands(block.outputs), ", ".join(map(type_of, block.outputs))
        if self._generic or not block.outputs:
            yield f'{indent}"{terminator}"({operands}) : ({types}) -> ()\n'
        else:
            yield f"{indent}{terminator} {operands} : {types}\n"

    def _operands(self, values: Iterable[Value]) -> str:
        return ", ".join(self._names[value] for value in values)

    def _step(self, operator: Operator, indent: str) -> Iterator[str]:
        """An operator, between the reads and the writes of the variables among its operands."""
        end = f" loc({quoted(operator.location)})" if operator.location else ""
        yield from self._reads(operator.inputs, indent, end)
        operands = (*operator.inputs, *operator.outputs)
        if operator.op in _COPIES and any(value.variable is not None for value in operands):
            self._names[operator.outputs[0]] = self._names[operator.inputs[0]]
        else:
            yield from self._operator(operator, indent)
            yield f" : {_signature(operator.inputs, operator.outputs)}{end}\n"
        yield from self._writes(operator.outputs, indent, end)

    def _writes(self, values: Sequence[Value], indent: str, end: str) -> Iterator[str]:
        for value in values:
            if value.variable is not None:
                name, new, kind = quoted(value.variable), self._names[value], type_of(value)
                generic = f'"tosa.variable_write"({new}) <{{name = {name}}}> : ({kind}) -> ()'
                usual = f"tosa.variable_write @{name}, {new} : {kind}"
                yield f"{indent}{generic if self._generic else usual}{end}\n"

    def _reads(self, values: Sequence[Value], indent: str, end: str) -> Iterator[str]:
        for value in dict.fromkeys(values):
            if value.variable is not None:
                name, result, kind = quoted(value.variable), self._define(value), type_of(value)
                generic = f'"tosa.variable_read"() <{{name = {name}}}> : () -> {kind}'
                usual = f"tosa.variable_read @{name} : {kind}"
                yield f"{indent}{result} = {generic if self._generic else usual}{end}\n"

    def _operator(self, operator: Operator, indent: str) -> Iterator[str]:
        name, operands = f"tosa.{operator.op.name.lower()}", self._operands(operator.inputs)
        results = ", ".join(map(self._define, operator.outputs))
        yield f"{indent}{results} = " if results else indent
        if operator.called_blocks:
            yield f'"{name}"({operands}) ('
            yield from self._regions(operator, indent)
            yield ")"
        elif operator.op in (Op.CONST, Op.CONST_SHAPE):
            yield f'"{name}"() <{{values = ' if self._generic else f"{name} values("
            yield from dense(operator.outputs[0])
            yield "}>" if self._generic else ")"
        elif self._generic:
            attributes = ", ".join(_generic_attribute(operator, *x) for x in _attributes(operator))
            yield f'"{name}"({operands})'
            yield f" <{{{attributes}}}>" if attributes else ""
        else:
            attributes = " ".join(_usual_attribute(operator, *x) for x in _attributes(operator))
            yield " ".join(filter(None, (name, operands, attributes)))

    def _regions(self, operator: Operator, indent: str) -> Iterator[str]:
        for place, name in enumerate(operator.called_blocks):
            block = self._graph.blocks[name]
            yield f"{', ' if place else ''}{{\n{indent}^bb0({', '.join(self._arguments(block))}):\n"
            yield from self._body(block, "tosa.yield", f"{indent}  ")
            yield f"{indent}}}"


def _signature(inputs: Sequence[Value], outputs: Sequence[Value]) -> str:
    takes, gives = (", ".join(map(type_of, values)) for values in (inputs, outputs))
    return f"({takes}) -> {gives}" if len(outputs) == 1 else f"({takes}) -> ({gives})"


def _attributes(operator: Operator) -> list[tuple[str, type, Any]]:
    """The name, kind and value of each, in the order of MLIR's syntax."""
    declared = OPERATORS[operator.op].attributes
    names = sorted(declared, key=lambda name: name == "local_bound")
    return [(name, declared[name], operator.attributes[name]) for name in names]


def _usual_attribute(operator: Operator, name: str, kind: type, value: Any) -> str:
    if kind in _ENUMERATIONS:
        return f"{name}<{_member(kind(value))}>"
    if kind is tuple or kind is int:
        return f"{name}({list(map(int, value)) if kind is tuple else int(value)})"
    return f"{name}({_literal(operator, kind, value)})"


def _generic_attribute(operator: Operator, name: str, kind: type, value: Any) -> str:
    if kind in _ENUMERATIONS:
        return f"{name} = #tosa.{_ENUMERATIONS[kind]}<{_member(kind(value))}>"
    if kind is tuple:
        width = "i32" if name == "perms" else "i64"
        return f"{name} = array<{width}: {', '.join(map(str, value))}>"
    if kind is int:
        return f"{name} = {int(value)} : i32"
    return f"{name} = {_literal(operator, kind, value)}"


def _member(member: Any) -> str:
    return "NEAREST_NEIGHBOR" if member is ResizeMode.NEAREST else str(member.name)


def _literal(operator: Operator, kind: type, value: Any) -> str:
    if kind is float:
        dtype = operator.inputs[0].dtype
        return f"{number(value, dtype)} : {element_type(dtype)}"
    if kind is DType:
        return element_type(DType(value))
    return str(bool(value)).lower() if kind is bool else quoted(value)
