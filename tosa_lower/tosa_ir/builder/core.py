"""Appending checked operators to a block: what every family of methods builds on."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tosa_lower.errors import InvalidGraphError
from tosa_lower.tosa_ir.features import LEVELS
from tosa_lower.tosa_ir.graph import Block, Graph, Operator, Value
from tosa_lower.tosa_ir.operator_check import check_tensor, infer
from tosa_lower.tosa_ir.rules.inspection import Inspection
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array, DType, Op

# Plain numbers become a constant. A Value is used as it is; unless constant it needs EXT-DYNAMIC.
Parameter = Value | ArrayLike

_TYPES_OF_ARRAYS = {
    "bool": DType.BOOL,
    "int8": DType.INT8,
    "int16": DType.INT16,
    "int32": DType.INT32,
    "int64": DType.INT32,
    "float16": DType.FP16,
    "float32": DType.FP32,
    "float64": DType.FP32,
    "bfloat16": DType.BF16,
    "float8_e4m3fn": DType.FP8E4M3,
    "float8_e5m2": DType.FP8E5M2,
}


def integers(numbers: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(int, numbers))


def as_elements(numbers: ArrayLike, dtype: DType) -> Array:
    """`numbers` in the array type of `dtype`. Floats round; nothing wraps or overflows."""
    array = np.asarray(numbers)
    if array.dtype == dtype.numpy and dtype not in (DType.INT4, DType.INT48):
        return array
    if dtype.is_float:
        with np.errstate(over="ignore"):
            rounded = array.astype(dtype.numpy)
        if (lost := np.isfinite(array) & ~np.isfinite(rounded)).any():
            raise InvalidGraphError(f"the constant {array[lost].flat[0]} does not fit {dtype}")
        return rounded
    if array.size:
        least, greatest = (0, 1) if dtype is DType.BOOL else dtype.limits
        extremes = array if array.size <= 2 else np.array([array.min(), array.max()])
        for extreme in extremes.ravel().tolist():
            if not least <= extreme <= greatest:
                raise InvalidGraphError(f"the constant {extreme} does not fit {dtype}")
    converted = array.astype(dtype.numpy, copy=False)
    if array.dtype.kind not in "biu" and (fractions := converted != array).any():
        raise InvalidGraphError(f"the constant {array[fractions].flat[0]} does not fit {dtype}")
    return converted


def tensor_of(array: ArrayLike, dtype: DType | None) -> Value:
    """A value that holds `array`, in `dtype` or the type nearest to its own."""
    if dtype is None:
        array = np.asarray(array)
        dtype = _TYPES_OF_ARRAYS.get(array.dtype.name)
        if dtype is None:
            raise InvalidGraphError(f"TOSA has no type for a constant of {array.dtype}")
    data = as_elements(array, dtype)
    if not data.size and dtype is not DType.SHAPE:
        raise InvalidGraphError(f"a constant cannot be empty (shape={list(data.shape)})")
    return Value("", dtype, data.shape, data)


class BuilderCore:
    def __init__(self, block: Block | None = None, location: str = "") -> None:
        self.block = Block() if block is None else block
        self.location = location
        self.blocks: dict[str, Block] = {}
        """The blocks that this one's control flow calls, by name."""

    def input(self, name: str, dtype: DType, shape: Sequence[int]) -> Value:
        """Add an input to the block."""
        value = Value(name, dtype, integers(shape))
        self.block.inputs.append(value)
        return value

    def nested(self, name: str) -> Self:
        """A builder of a new block, for `cond_if` or `while_loop` to call."""
        builder = type(self)(Block(name), self.location)
        builder.blocks = self.blocks
        return builder

    def graph(self, *outputs: Value) -> Graph:
        """Add `outputs` to the block, and give the graph that has it as `main`."""
        self.block.outputs += outputs
        return Graph({"main": self.block, **self.blocks})

    def const(self, array: ArrayLike, dtype: DType | None = None) -> Value:
        """A constant. An array that already has the type is not copied, so leave it unchanged."""
        value = tensor_of(array, dtype)
        op = Op.CONST_SHAPE if value.dtype is DType.SHAPE else Op.CONST
        self.block.operators.append(Operator(op, [], [value], {}, self.location))
        return value

    def const_shape(self, numbers: ArrayLike) -> Value:
        return self._parameter(numbers, DType.SHAPE)

    def _parameter(self, parameter: Parameter, dtype: DType) -> Value:
        if isinstance(parameter, Value):
            return parameter
        if type(parameter) is int and 0 <= parameter <= 1:  # most are; this fits every type
            return self.const(np.array([parameter], dtype.numpy), dtype)
        return self.const(np.asarray(parameter).reshape(-1), dtype)

    def _append(
        self, op: Op, inputs: list[Value], outputs: list[Value], **attributes: Any
    ) -> list[Value]:
        """Add an operator whose outputs are given."""
        operator = Operator(op, inputs, outputs, attributes, self.location)
        check = Inspection(operator, LEVELS["none"], self.blocks)
        _, shape = infer(check)
        if shape is not None:
            check.agree("the shapes", input=shape, output=outputs[0].shape)
        return self._commit(check)

    def _infer(
        self, op: Op, inputs: list[Value], dtype: DType | None, attributes: dict[str, Any]
    ) -> list[Value]:
        """Add an operator whose outputs follow from its operands, but for an optional `dtype`."""
        operator = Operator(op, inputs, [], attributes, self.location)
        signature = OPERATORS[op]
        if dtype is not None:
            operator.outputs = [Value("", dtype, ())]
        if attributes.get("acc_type", True) is None and inputs[0].dtype in signature.rows_by_input:
            attributes["acc_type"] = signature.rows_by_input[inputs[0].dtype][0].accumulator
        check = Inspection(operator, LEVELS["none"], self.blocks)
        row, shape = infer(check, has_outputs=dtype is not None)
        if row is not None and shape is not None:
            operator.outputs = [Value("", row.output, shape) for _ in signature.outputs]
            check_tensor(check, operator.outputs[0])
        elif not check.violations:
            check.error("the operands' shapes must be known", shapes=[v.shape for v in inputs])
        return self._commit(check)

    def _one(self, op: Op, *inputs: Value, dtype: DType | None = None, **attributes: Any) -> Value:
        return self._infer(op, list(inputs), dtype, attributes)[0]

    def _commit(self, check: Inspection) -> list[Value]:
        if check.violations:
            raise InvalidGraphError(
                "; ".join(str(violation._replace(location="")) for violation in check.violations)
            )
        self.block.operators.append(check.operator)
        return list(check.operator.outputs)
