"""Methods for variables, custom operators and control flow."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from tosa_lower.errors import InvalidGraphError
from tosa_lower.tosa_ir.builder.core import BuilderCore, integers, tensor_of
from tosa_lower.tosa_ir.graph import Block, Value
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import DType, Op


def _like(values: Sequence[Value]) -> list[Value]:
    return [Value("", value.dtype, value.shape) for value in values]


def _require_variable(value: Value) -> None:
    if value.variable is None:
        raise InvalidGraphError("only a variable can be read or written")


class ControlMethods(BuilderCore):
    def variable(self, name: str, initial: ArrayLike, dtype: DType | None = None) -> Value:
        """A tensor that keeps its elements between runs. Use it through `read` and `write`."""
        value = tensor_of(initial, dtype)
        if value.dtype not in OPERATORS[Op.VARIABLE].rows_by_input:
            raise InvalidGraphError(f"a variable must be int8, fp16 or fp32, not {value.dtype}")
        value.variable = name
        return value

    def read(self, variable: Value) -> Value:
        _require_variable(variable)
        return self._one(Op.IDENTITY, variable)

    def write(self, variable: Value, value: Value) -> None:
        _require_variable(variable)
        self._append(Op.IDENTITY, [value], [variable])

    def custom(
        self,
        operator_name: str,
        inputs: Sequence[Value],
        outputs: Sequence[tuple[DType, Sequence[int]]],
        *,
        domain_name: str = "",
        implementation_attrs: bytes = b"",
    ) -> list[Value]:
        """`outputs` gives the type and shape of each result."""
        return self._append(
            Op.CUSTOM,
            list(inputs),
            [Value("", dtype, integers(shape)) for dtype, shape in outputs],
            operator_name=operator_name,
            domain_name=domain_name,
            implementation_attrs=implementation_attrs,
        )

    def cond_if(
        self, condition: Value, inputs: Sequence[Value], then_block: Block, else_block: Block
    ) -> list[Value]:
        """The blocks see only `inputs`. They are added to `blocks`, which the graph must hold."""
        return self._append(
            Op.COND_IF,
            [condition, *inputs],
            _like(then_block.outputs),
            then_graph=self._call(then_block),
            else_graph=self._call(else_block),
        )

    def while_loop(
        self, inputs: Sequence[Value], cond_block: Block, body_block: Block
    ) -> list[Value]:
        """The blocks see only `inputs`. They are added to `blocks`, which the graph must hold."""
        return self._append(
            Op.WHILE_LOOP,
            list(inputs),
            _like(inputs),
            cond_graph=self._call(cond_block),
            body_graph=self._call(body_block),
        )

    def _call(self, block: Block) -> str:
        if block.name == "main" or self.blocks.setdefault(block.name, block) is not block:
            raise InvalidGraphError(f'another block is already named "{block.name}"')
        return block.name
