"""Short vectors and raw memory for Numba, as LLVM's target-independent operations.

A vector has LANES elements and takes Python's operators; a number beside it is repeated. LLVM
picks the instructions, so the same source gives AVX2, AVX-512 or NEON. Addresses are integers, and
nothing here checks them: the planner derives each one from a graph that the checker has passed.
"""

import operator
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

F = TypeVar("F", bound=Callable[..., Any])
Vector = Any

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512bw" in _FEATURES else 8 if "+avx2" in _FEATURES else 4
VECTOR_BYTES = 4 * LANES

OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def native(function: F) -> F:
    """Compile a function that only other compiled functions call."""
    return numba.njit(function, no_cpython_wrapper=True, **OPTIONS)  # type: ignore[no-any-return]


def inlined(function: F) -> F:
    """As `native`, for a function that belongs inside its caller's loop."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **OPTIONS)  # type: ignore[no-any-return]


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        self.element = element
        self.is_float = isinstance(element, types.Float)
        super().__init__(f"vector({element})")

    @property
    def llvm(self) -> Any:
        if self.is_float:
            scalar = ir.FloatType() if self.element.bitwidth == 32 else ir.DoubleType()
        else:
            scalar = ir.IntType(getattr(self.element, "bitwidth", 1))
        return ir.VectorType(scalar, LANES)


register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))

_MASK, _WORDS = _VectorType(types.boolean), _VectorType(types.int32)
_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _indices(numbers: range | list[int]) -> Any:
    return ir.Constant(ir.VectorType(_I32, len(numbers)), list(numbers))


def _as_vectors(context: Any, builder: Any, kind: Any, values: Any, kinds: Any) -> list[Any]:
    vectors = []
    for value, given in zip(values, kinds, strict=True):
        if not isinstance(given, _VectorType):
            scalar = context.cast(builder, value, given, kind.element)
            first = builder.insert_element(ir.Constant(kind.llvm, None), scalar, _I32(0))
            value = builder.shuffle_vector(first, first, _indices([0] * LANES))
        vectors.append(value)
    return vectors


def _common(*kinds: Any) -> Any:
    """The one vector type among `kinds`, or None."""
    vectors = {kind for kind in kinds if isinstance(kind, _VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _define_operator(name: str, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    def typer(a: Any, b: Any) -> Any:
        return _MASK if gives_mask and _common(a, b) else _common(a, b)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _common(*signature.args)
        return emit(builder, kind, *_as_vectors(context, builder, kind, values, signature.args))

    for spelling in (f"__{name}__", f"__i{name}__"):
        if function := getattr(operator, spelling, None):
            type_callable(function)(lambda context: typer)
            lower_builtin(function, _VectorType, _VectorType)(lower)
            lower_builtin(function, _VectorType, types.Number)(lower)
            lower_builtin(function, types.Number, _VectorType)(lower)


def _arithmetic(integer: str, real: str = "") -> Callable[..., Any]:
    return lambda builder, kind, a, b: getattr(builder, real if kind.is_float else integer)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    real = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"  # as Python treats NaN
    return lambda builder, kind, a, b: getattr(builder, real if kind.is_float else "icmp_signed")(
        symbol, a, b
    )


_ARITHMETIC = {
    "add": _arithmetic("add", "fadd"),
    "sub": _arithmetic("sub", "fsub"),
    "mul": _arithmetic("mul", "fmul"),
    "truediv": _arithmetic("", "fdiv"),
    "and": _arithmetic("and_"),
    "or": _arithmetic("or_"),
    "xor": _arithmetic("xor"),
    "lshift": _arithmetic("shl"),
    "rshift": _arithmetic("ashr"),
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
for _name, _emit in _ARITHMETIC.items():
    _define_operator(_name, _emit)
for _name, _symbol in _COMPARISONS.items():
    _define_operator(_name, _comparison(_symbol), gives_mask=True)


def _primitive(define: Callable[..., Any]) -> Callable[..., Any]:
    """`define` maps argument types to a signature and a function that emits the operation."""
    return intrinsic(define)  # type: ignore[no-any-return]


def _at(builder: Any, address: Any, element: Any) -> Any:
    return builder.inttoptr(address, element.as_pointer())


@_primitive
def splat(_: Any, number: Any) -> Any:
    """An int32 vector of one number."""
    return _WORDS(number), lambda c, b, s, v: _as_vectors(c, b, _WORDS, v, s.args)[0]


@_primitive
def lane_numbers(_: Any) -> Any:
    return _WORDS(), lambda c, b, s, v: _indices(range(LANES))


@_primitive
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """As C converts: integers wrap, floats lose their fraction, and a mask gives 0 or 1."""
    target = _VectorType(dtype.instance_type)
    if vector == _MASK:
        how = "zext"
    elif vector.is_float != target.is_float:
        how = "fptosi" if vector.is_float else "sitofp"
    else:
        how = "sext" if target.element.bitwidth > vector.element.bitwidth else "trunc"
    return target(vector, dtype), lambda c, b, s, v: getattr(b, how)(v[0], target.llvm)


@_primitive
def view(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as another type of the same width."""
    target = _VectorType(dtype.instance_type)
    return target(vector, dtype), lambda c, b, s, v: b.bitcast(v[0], target.llvm)


@_primitive
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    kind = _common(yes, no)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(
            values[0], *_as_vectors(context, builder, kind, values[1:], (yes, no))
        )

    return kind(mask, yes, no), emit


@_primitive
def any_lane(_: Any, mask: Any) -> Any:
    bits = ir.IntType(LANES)
    return types.boolean(mask), lambda c, b, s, v: b.icmp_unsigned(
        "!=", b.bitcast(v[0], bits), bits(0)
    )


def _unary(name: str, *flags: Any) -> Callable[..., Any]:
    @_primitive
    def apply(_: Any, vector: Any) -> Any:
        full = f"llvm.{name}.v{LANES}{'f' if vector.is_float else 'i'}32"
        return vector(vector), lambda c, b, s, v: _call(b, full, vector.llvm, v[0], *flags)

    return apply


rint, floor, ceil = _unary("rint"), _unary("floor"), _unary("ceil")
leading_zeros = _unary("ctlz", cgutils.false_bit)


@_primitive
def dot(_: Any, x: Any, y: Any) -> Any:
    """Each int32 lane is read as two int16s; gives the sum of the two products in each lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        halves, words = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(v, halves), words) for v in values))
        picks = (_indices(range(first, 2 * LANES, 2)) for first in (0, 1))
        return builder.add(*(builder.shuffle_vector(products, products, pick) for pick in picks))

    return _WORDS(x, y), emit


@_primitive
def load_vector(_: Any, address: Any, dtype: Any) -> Any:
    kind = _VectorType(dtype.instance_type)
    return kind(types.int64, dtype), lambda c, b, s, v: b.load(_at(b, v[0], kind.llvm), align=1)


@_primitive
def store_vector(_: Any, address: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], _at(builder, values[0], vector.llvm), align=1)

    return types.void(types.int64, vector), emit


@_primitive
def store_lanes(_: Any, address: Any, vector: Any, mask: Any) -> Any:
    """Store only the lanes that `mask` picks."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        name = f"llvm.masked.store.v{LANES}i{vector.element.bitwidth}.p0"
        pointer = _at(builder, values[0], vector.llvm)
        _call(builder, name, ir.VoidType(), values[1], pointer, _I32(1), values[2])

    return types.void(types.int64, vector, mask), emit


@_primitive
def gather(_: Any, address: Any, indices: Any) -> Any:
    """The int32s at `indices` of a table."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table, result = _at(builder, values[0], _I32), ir.Constant(_WORDS.llvm, None)
        for lane in map(_I32, range(LANES)):
            entry = builder.load(builder.gep(table, [builder.extract_element(values[1], lane)]))
            result = builder.insert_element(result, entry, lane)
        return result

    return _WORDS(types.int64, indices), emit


@_primitive
def peek(_: Any, address: Any, dtype: Any) -> Any:
    """The number at an address."""
    kind = dtype.instance_type
    return kind(types.int64, dtype), lambda c, b, s, v: b.load(_at(b, v[0], c.get_value_type(kind)))


@_primitive
def poke(_: Any, address: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], _at(builder, values[0], values[1].type))

    return types.void(types.int64, number), emit


@_primitive
def record(_: Any, address: Any, index: Any, layout: Any) -> Any:
    """Entry `index` of an array of int64 records, as the NamedTuple class `layout`."""
    kind = types.NamedUniTuple(
        types.int64, len(layout.instance_class._fields), layout.instance_class
    )

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        records = _at(builder, values[0], context.get_value_type(kind))
        return builder.load(builder.gep(records, [values[1]]))

    return kind(types.int64, types.int64, layout), emit


@_primitive
def increment(_: Any, address: Any) -> Any:
    """Add one to a counter that threads share, and give its earlier value."""
    return types.int64(types.int64), lambda c, b, s, v: b.atomic_rmw(
        "add", _at(b, v[0], _I64), _I64(1), "acq_rel"
    )


@_primitive
def counted(_: Any, address: Any) -> Any:
    """Read such a counter. What threads wrote before they incremented it is then visible."""
    return types.int64(types.int64), lambda c, b, s, v: b.load_atomic(
        _at(b, v[0], _I64), "acquire", 8
    )


yield_core = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)
