"""The language of kernels: Python that writes LLVM IR as it runs.

An `Expr` stands for a number, or a vector of them, that is known only when the kernel runs. It
takes Python's operators, and a number or a scalar beside a vector is repeated. Python's own `for`
and `if` act while the kernel is written, so they unroll and specialise. `loop`, `when` and `Local`
are their counterparts at run time.

Addresses are int64s, and nothing here checks them: the planner derives each one from a graph that
the checker has passed.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from tosa_lower.reference_runner.compiled.processors import Processor

Number: TypeAlias = "Expr | int | float"

_FLOAT_TYPES = {2: "half", 4: "float", 8: "double"}


class _FunctionText:
    """The function that is being written."""

    def __init__(self, processor: Processor) -> None:
        self.processor = processor
        self.declarations: dict[str, str] = {}
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self.names = (f"v{number}" for number in count())


_listing: ContextVar[_FunctionText] = ContextVar("listing")


def target() -> Processor:
    """The processor that the kernel is being written for."""
    return _listing.get().processor


def _write(*lines: str) -> None:
    _listing.get().lines += lines


def _new_name() -> str:
    return next(_listing.get().names)


def _type_name(dtype: DTypeLike, lanes: int) -> str:
    kind, size = np.dtype(dtype).kind, np.dtype(dtype).itemsize
    scalar = _FLOAT_TYPES[size] if kind == "f" else "i1" if kind == "b" else f"i{8 * size}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def instruction(text: str, dtype: DTypeLike, lanes: int = 1) -> "Expr":
    """The result of one line of LLVM IR. In it, an `Expr` is written as its type and name."""
    result = Expr(f"%{_new_name()}", dtype, lanes)
    _write(f"{result.name} = {text}")
    return result


def _operator(integer: str, real: str = "", swap: bool = False) -> Callable[[Any, Number], "Expr"]:
    def apply(left: "Expr", right: Number) -> "Expr":
        a, b = alike(right, left) if swap else alike(left, right)
        code = real if a.is_float else integer
        return instruction(f"{code} {a}, {b.name}", bool if "cmp" in code else a.dtype, a.lanes)

    return apply


class Expr:
    """Integers are signed and wrap, and `//` truncates. A comparison gives a mask of bools."""

    def __init__(self, name: str, dtype: DTypeLike, lanes: int) -> None:
        self.name, self.dtype, self.lanes = name, np.dtype(dtype), lanes
        self.type = _type_name(dtype, lanes)
        self.is_float = self.dtype.kind == "f"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("this is known only when the kernel runs: use when() or where()")

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", swap=True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", swap=True)
    __floordiv__, __mod__ = _operator("sdiv"), _operator("srem")
    __and__ = __rand__ = _operator("and")
    __or__ = __ror__ = _operator("or")
    __xor__ = __rxor__ = _operator("xor")
    __lshift__, __rlshift__ = _operator("shl"), _operator("shl", swap=True)
    __rshift__ = _operator("ashr")
    __lt__, __le__ = _operator("icmp slt", "fcmp olt"), _operator("icmp sle", "fcmp ole")
    __gt__, __ge__ = _operator("icmp sgt", "fcmp ogt"), _operator("icmp sge", "fcmp oge")
    __eq__ = _operator("icmp eq", "fcmp oeq")  # type: ignore[assignment]
    __ne__ = _operator("icmp ne", "fcmp une")  # type: ignore[assignment]

    def to(self, dtype: DTypeLike, unsigned: bool = False) -> "Expr":
        """As C converts: integers wrap, floats lose their fraction, and a mask gives 0 or 1."""
        wanted = np.dtype(dtype)
        if wanted == self.dtype:
            return self
        if self.is_float != (wanted.kind == "f"):
            how = "fptosi" if self.is_float else "sitofp"
        elif wanted.itemsize < self.dtype.itemsize:
            how = "fptrunc" if self.is_float else "trunc"
        elif self.is_float:
            how = "fpext"
        else:
            how = "zext" if unsigned or self.dtype == bool else "sext"
        return instruction(f"{how} {self} to {_type_name(dtype, self.lanes)}", dtype, self.lanes)

    def view(self, dtype: DTypeLike) -> "Expr":
        """The same bytes as another type, in as many lanes as that takes."""
        lanes = self.lanes * self.dtype.itemsize // np.dtype(dtype).itemsize
        return instruction(f"bitcast {self} to {_type_name(dtype, lanes)}", dtype, lanes)

    def __getitem__(self, lanes: int | slice) -> "Expr":
        if isinstance(lanes, slice):
            return shuffle(self, self, range(self.lanes)[lanes])
        return instruction(f"extractelement {self}, i32 {lanes}", self.dtype)


def literal(numbers: Iterable[float], dtype: DTypeLike) -> Expr:
    """A vector with these lanes, or a scalar if there is one."""
    if np.dtype(dtype).kind == "f":  # LLVM spells every float as the bits of a double
        rounded = np.array(list(numbers), dtype).tolist()
        texts = [f"0x{struct.pack('>d', number).hex()}" for number in rounded]
    else:
        texts = [str(int(number)) for number in numbers]
    if len(texts) == 1:
        return Expr(texts[0], dtype, 1)
    scalar = _type_name(dtype, 1)
    return Expr(f"<{', '.join(f'{scalar} {text}' for text in texts)}>", dtype, len(texts))


def splat(x: Number, dtype: DTypeLike, lanes: int = 1) -> Expr:
    """A number or a scalar, converted and repeated."""
    if not isinstance(x, Expr):
        return literal([x] * lanes, dtype)
    x = x.to(dtype)
    if x.lanes == lanes:
        return x
    first = f"insertelement {_type_name(dtype, lanes)} poison, {x}, i32 0"
    vector = instruction(first, dtype, lanes)
    return shuffle(vector, vector, [0] * lanes)


def alike(*numbers: Number) -> list[Expr]:
    """All as one type: that of the first with the most lanes, or else int64."""
    known = [x for x in numbers if isinstance(x, Expr)] or [literal([0], np.int64)]
    model = max(known, key=lambda x: (x.lanes, x.dtype.itemsize))
    return [splat(x, model.dtype, model.lanes) for x in numbers]


def shuffle(a: Expr, b: Expr, picks: Iterable[int]) -> Expr:
    """The lanes of `a` and then `b` that have these numbers."""
    numbers = literal(picks, np.int32)
    return instruction(f"shufflevector {a}, {b}, {numbers}", a.dtype, numbers.lanes)


def where(mask: Expr, yes: Number, no: Number) -> Expr:
    a, b = alike(yes, no)
    return instruction(f"select {mask}, {a}, {b}", a.dtype, a.lanes)


def call(name: str, dtype: DTypeLike, lanes: int, *arguments: Expr) -> Expr:
    """Call an LLVM intrinsic or a C function, which gives `lanes` of `dtype`."""
    head = f"{_type_name(dtype, lanes)} @{name}"
    _listing.get().declarations[name] = f"declare {head}({', '.join(x.type for x in arguments)})"
    return instruction(f"call {head}({', '.join(map(str, arguments))})", dtype, lanes)


def _suffix(x: Expr) -> str:
    return (f"v{x.lanes}" if x.lanes > 1 else "") + f"{x.dtype.kind}{8 * x.dtype.itemsize}"


def intrinsic(name: str, x: Expr, *others: Expr) -> Expr:
    """One of LLVM's portable functions whose result is like its operand, such as floor or fma."""
    return call(f"llvm.{name}.{_suffix(x)}", x.dtype, x.lanes, x, *others)


def minimum(a: Number, b: Number) -> Expr:
    """Of floats, it gives `b` if either is NaN."""
    x, y = alike(a, b)
    return where(x < y, x, y)


def maximum(a: Number, b: Number) -> Expr:
    x, y = alike(a, b)
    return where(x > y, x, y)


def any_lane(mask: Expr) -> Expr:
    return call(f"llvm.vector.reduce.or.v{mask.lanes}i1", bool, 1, mask)


def pointer(address: Expr) -> str:
    """An address as the operand of an `instruction`."""
    return f"ptr {instruction(f'inttoptr {address} to ptr', np.int64).name}"


def load(address: Expr, dtype: DTypeLike, lanes: int = 1) -> Expr:
    """No load is moved out of a loop that stores, so read what is constant before the loop."""
    return instruction(
        f"load {_type_name(dtype, lanes)}, {pointer(address)}, align 1", dtype, lanes
    )


def store(address: Expr, x: Expr) -> None:
    _write(f"store {x}, {pointer(address)}, align 1")


def store_lanes(address: Expr, x: Expr, mask: Expr) -> None:
    name = f"llvm.masked.store.{_suffix(x)}.p0"
    _listing.get().declarations[name] = f"declare void @{name}({x.type}, ptr, i32, {mask.type})"
    _write(f"call void @{name}({x}, {pointer(address)}, i32 1, {mask})")


def record(address: Expr, layout: Any, index: "Expr | int" = 0) -> Any:
    """Entry `index` of an array of int64 records, as the NamedTuple class `layout`."""
    fields = len(layout._fields)
    first = address + index * (8 * fields)
    return layout(*(load(first + 8 * field, np.int64) for field in range(fields)))


class Local:
    """A variable whose `value` can change in a `loop` or under a `when`."""

    def __init__(self, initial: Number) -> None:
        (self._like,) = alike(initial)
        self._slot = f"ptr %{_new_name()}"
        _listing.get().allocations.append(f"{self._slot[4:]} = alloca {self._like.type}")
        self.value = self._like

    @property
    def value(self) -> Expr:
        like = self._like
        return instruction(f"load {like.type}, {self._slot}", like.dtype, like.lanes)

    @value.setter
    def value(self, x: Number) -> None:
        _write(f"store {splat(x, self._like.dtype, self._like.lanes)}, {self._slot}")

    @property
    def address(self) -> Expr:
        """Asking for it keeps the variable in memory."""
        return instruction(f"ptrtoint {self._slot} to i64", np.int64)


@contextmanager
def when(condition: Expr) -> Iterator[None]:
    body, end = _new_name(), _new_name()
    _write(f"br {condition}, label %{body}, label %{end}", f"{body}:")
    yield
    _write(f"br label %{end}", f"{end}:")


def either(condition: Expr, yes: Callable[[], None], no: Callable[[], None]) -> None:
    first, second, end = _new_name(), _new_name(), _new_name()
    _write(f"br {condition}, label %{first}, label %{second}")
    for label, write_branch in ((first, yes), (second, no)):
        _write(f"{label}:")
        write_branch()
        _write(f"br label %{end}")
    _write(f"{end}:")


@contextmanager
def repeat_while(condition: Callable[[], Expr]) -> Iterator[None]:
    test, body, end = _new_name(), _new_name(), _new_name()
    _write(f"br label %{test}", f"{test}:")
    _write(f"br {condition()}, label %{body}, label %{end}", f"{body}:")
    yield
    _write(f"br label %{test}", f"{end}:")


def loop(start: Number, stop: Number, step: Number = 1) -> Iterator[Expr]:
    """As `range` with a positive step. The body of the `for` is written once."""
    index = Local(splat(start, np.int64))
    with repeat_while(lambda: index.value < stop):
        yield index.value
        index.value += step


def function_text(body: Callable[[Expr, Expr, Expr], Expr | None], processor: Processor) -> str:
    """A module with the function `@kernel`, from three int64s to an int64 that is 0 by default."""
    listing = _FunctionText(processor)
    token = _listing.set(listing)
    try:
        result = body(*(Expr(f"%{name}", np.int64, 1) for name in "abc"))
        _write(f"ret {splat(0 if result is None else result, np.int64)}")
    finally:
        _listing.reset(token)
    bits = 32 * processor.lanes  # without these, LLVM splits 512-bit vectors in two
    widths = f'"min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
    head = f"define i64 @kernel(i64 %a, i64 %b, i64 %c) nounwind {widths} {{"
    return "\n".join(
        [*listing.declarations.values(), head, *listing.allocations, *listing.lines, "}"]
    )
