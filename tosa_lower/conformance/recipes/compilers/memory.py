"""Graphs that go wrong if a buffer is reused too early, or two things are taken for one."""

from collections.abc import Callable, Iterator
from itertools import product

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft, Recipe, drafted
from tosa_lower.conformance.recipes import control
from tosa_lower.conformance.recipes.compilers.identities import Form
from tosa_lower.conformance.recipes.compilers.links import INT8, INT32, customary
from tosa_lower.conformance.recipes.sizes.edges import VOLUME
from tosa_lower.tosa_ir import DType, Op, Value
from tosa_lower.tosa_ir.types import Shape

_IMAGE = (2, 4, 4, 4)
# A backend may give these results no memory of their own.
_VIEWS: dict[str, Form] = {
    "itself": lambda d, x: x,
    "identity": lambda d, x: d.identity(x),
    "reshape": lambda d, x: d.reshape(x, (1, 8, 4, 4)),
    "two_reshapes": lambda d, x: d.reshape(d.reshape(x, (8, 16)), (4, 2, 4, 4)),
    "slice": lambda d, x: d.slice(x, (1, 0, 0, 0), (1, 4, 4, 4)),
    "transpose": lambda d, x: d.transpose(x, (0, 2, 1, 3)),
    "concat": lambda d, x: d.concat([x, _scrambled(d, x)], 0),
    "pad": lambda d, x: d.pad(x, [(1, 0), (0, 0), (0, 0), (0, 0)]),
}


def _fed(d: Draft, dtype: DType, shape: Shape = _IMAGE) -> Value:
    return d.feed(customary(d, dtype, shape), dtype)


def _scrambled(d: Draft, x: Value) -> Value:
    """An elementwise step that loses nothing, and that could overwrite its operand."""
    if x.dtype is INT8:
        return d.table(x, samples.table(d.rng, INT8))
    constant = d.const(customary(d, x.dtype, (1,) * len(x.shape)), x.dtype)
    return d.sub(x, constant) if d.rng.random() < 0.7 else d.sub(constant, x)


def _mixed(d: Draft, x: Value, y: Value) -> Value:
    return d.bitwise_xor(x, y) if x.dtype is INT8 else d.add(x, y)


def _through_a_view(d: Draft, dtype: DType, view: Form) -> list[Value]:
    """A tensor is needed after its view's last use, and then a view after its tensor's."""
    results = []
    for view_dies_first in (True, False):
        x = _scrambled(d, _fed(d, dtype))
        dying, living = [view(d, x), x][:: 1 if view_dies_first else -1]
        results.append(_scrambled(d, _scrambled(d, _scrambled(d, dying))))
        results.append(_scrambled(d, living))
    return results


def _skip(d: Draft, dtype: DType, length: int, shape: Shape) -> Value:
    """A residual connection around a chain."""
    x = skipped = _scrambled(d, _fed(d, dtype, shape))
    for step in range(length):
        x = d.reverse(x, step % 3 + 1) if step % 2 else _scrambled(d, x)
    return _mixed(d, x, skipped)


def _same_size(d: Draft, op: Op, x: Value) -> Value:
    pad, channels = (1, 1, 1, 1), x.shape[-1]
    if op is Op.TRANSPOSE:
        return d.transpose(x, (0, 2, 1, 3))
    if op is Op.REVERSE:
        return d.reverse(x, 1)
    if op in (Op.MAX_POOL2D, Op.AVG_POOL2D):
        pooled: Value = d.apply(op, x, kernel=(3, 3), pad=pad)
        return pooled
    shape = (3, 3, channels, 1) if op is Op.DEPTHWISE_CONV2D else (channels, 3, 3, channels)
    weights = d.const(customary(d, INT8, shape), INT8)
    sums = d.apply(op, x, weights, d.const([0]), pad=pad, input_zp=d.rng.integers(-50, 50))
    return d.rescale(sums, INT8, 3 << 29, 39)


def _cascade(d: Draft, op: Op) -> Value:
    """Steps that could work in place or through a few rolling rows, on an image of many stripes."""
    x = _scrambled(d, _fed(d, INT8, (1, 69, 69, 2)))
    return _same_size(d, op, _scrambled(d, _same_size(d, op, _same_size(d, op, x))))


def _many_alive(d: Draft, dtype: DType, count: int) -> Value:
    x = _fed(d, dtype, (1, 1, 2, 9))
    alive = [x := _scrambled(d, x) for _ in range(count)]
    while alive:
        x = _mixed(d, _scrambled(d, x), alive.pop(d.rng.integers(len(alive))))
    return x


def _tangle(d: Draft, dtype: DType) -> list[Value]:
    """Random steps on random earlier tensors. Some of those are outputs, in any order."""
    made, unread = [_fed(d, dtype) for _ in range(2)], set[int]()
    steps: list[Callable[[Value, Value], Value]] = [
        lambda x, y: _scrambled(d, x),
        lambda x, y: _mixed(d, _scrambled(d, x), y),
        lambda x, y: _mixed(d, d.slice(x, (0, 1, 0, 0), (2, 1, 4, 4)), y),
        lambda x, y: d.transpose(x, (0, *d.rng.permutation([1, 2, 3]))),
        lambda x, y: d.reshape(d.reverse(d.reshape(x, (8, 16)), 0), _IMAGE),
        lambda x, y: d.slice(d.concat([x, y], 2), (0, 0, 1, 0), _IMAGE),
    ]
    for _ in range(24):
        first, second = (
            int(d.rng.integers(max(0, len(made) - 3), len(made))),
            int(d.rng.integers(len(made))),
        )
        made.append(steps[d.rng.integers(len(steps))](made[first], made[second]))
        unread = (unread - {first}) | {len(made) - 1}
    joined = d.concat([*made[:2], *(made[index] for index in sorted(unread))], 0)
    return [joined, *(made[index] for index in 2 + d.rng.permutation(24)[:3])]


def _outputs(d: Draft, dtype: DType) -> list[Value]:
    """Outputs that are made early, that are read again, that repeat, and that copy an input."""
    x = _fed(d, dtype)
    early = _scrambled(d, x)
    middle = _scrambled(d, early)
    last = _scrambled(d, _scrambled(d, _scrambled(d, middle)))
    return [last, d.identity(x), middle, d.identity(last), early]


def _dead_code(d: Draft, dtype: DType) -> Value:
    x = _scrambled(d, _fed(d, dtype))
    _scrambled(d, _scrambled(d, x))
    return _scrambled(d, x)


def _shared_constant(d: Draft, dtype: DType) -> list[Value]:
    """It is the first operand, and as large as the result, so it could be overwritten."""
    constant = d.const(customary(d, dtype, _IMAGE), dtype)
    results = [_mixed(d, constant, _fed(d, dtype)) for _ in range(2)]
    return [*results, _mixed(d, d.transpose(constant, (0, 2, 1, 3)), results[0])]


def _similar_constants(d: Draft, dtype: DType) -> list[Value]:
    """Equal but for their shapes, their order, or one element."""
    x, numbers = _fed(d, dtype, (1, 1, 1, 1)), customary(d, dtype, (1, 1, 1, 1031))
    similar = [numbers, numbers.reshape(1, 1, -1, 1), numbers[..., ::-1]]
    for place in (-1, 515):
        similar.append(numbers.copy())
        similar[-1].flat[place] = 1 if numbers.flat[place] == 0 else 0
    results = [_mixed(d, x, d.const(array, dtype)) for array in similar]
    return [results.pop(1), d.concat(results, 0)]


def _across_control_flow(d: Draft, looping: bool) -> list[Value]:
    """Tensors that are needed after a branch or a loop, whether it was given them or not."""
    given, other = (_scrambled(d, _fed(d, INT32)) for _ in range(2))
    if looping:
        results = control.repeated(
            d, 3, [given], lambda body, old: [body.add(body.reverse(old[0], 1), old[0])]
        )
    else:
        results = control.branch(d, d.feed([True], DType.BOOL), given, _fed(d, INT32))
    return [*results, d.sub(given, other)]


def _revisited(d: Draft, op: Op, count: int) -> Value:
    """More sets of constants than a device keeps at once, each needed again after the others."""
    sets: list[list[object]]
    if op is Op.TABLE:
        sets = [[d.const(samples.table(d.rng, INT8), INT8)] for _ in range(count)]
    elif op is Op.RESCALE:
        scales = d.rng.integers(1 << 29, 1 << 31, (count, 4))
        sets = [[INT8, d.const(multipliers), [31] * 4] for multipliers in scales]
    else:
        shapes = {INT8: (4, 1, 1, 4), INT32: (4,)}
        sets = [[d.const(customary(d, t, shapes[t]), t) for t in shapes] for _ in range(count)]
    x, order = _fed(d, INT8, (1, 2, 2, 4)), [*range(count), *d.rng.permutation(count)]
    return d.concat([d.apply(op, x, *sets[index]) for index in order], 0)


def _shared_weights(d: Draft, op: Op) -> list[Value]:
    """Convolutions of one input by one set of weights, each with one thing changed."""
    x = _fed(d, INT8, (1, 5, 5, 3))
    weights = d.const(customary(d, INT8, (3, 3, 3, 1 if op is Op.DEPTHWISE_CONV2D else 3)), INT8)
    bias, other_bias = (d.const(customary(d, INT32, (3,))) for _ in range(2))
    pad = "out_pad" if op is Op.TRANSPOSE_CONV2D else "pad"
    plain = {pad: (1, 1, 1, 1), "input_zp": 7}
    changes: tuple[dict[str, object], ...] = (
        {},
        {"input_zp": -50},
        {"weight_zp": 3},
        {pad: (2, 0, 0, 2)},
        {"stride": (2, 2)},
    )
    results = [d.apply(op, x, weights, bias, **(plain | change)) for change in changes]
    return [*results, d.apply(op, x, weights, other_bias, **plain)]


def _twins(d: Draft, op: Op) -> list[Value]:
    """The same operator on the same operands, but for their order or an attribute."""
    x, y = (_fed(d, INT32) for _ in range(2))
    if op is Op.ARITHMETIC_RIGHT_SHIFT:
        places = d.const([[[[3]]]])
        return [d.arithmetic_right_shift(x, places, rounds) for rounds in (False, True)]
    if op is Op.MUL:
        return [d.mul(x, y, shift) for shift in (0, 9)]
    if op is Op.CONCAT:
        return [d.concat(parts, axis) for parts, axis in (([x, y], 1), ([y, x], 1), ([x, y], 2))]
    if op is Op.CAST:
        return [d.cast(x, dtype) for dtype in (INT8, DType.INT16, DType.BOOL)]
    return [d.apply(op, x, y), d.apply(op, y, x)]


def recipes() -> Iterator[Recipe]:
    def memory(variant: str, *arguments: object) -> Recipe:
        return drafted("compiler", "MEMORY", variant, *arguments)  # type: ignore[arg-type]

    for dtype in (INT8, INT32, DType.FP32):
        for name, view in _VIEWS.items():
            yield memory(f"{dtype}_view_{name}", _through_a_view, dtype, view)
        for length in (2, 5, 19, 70, 300):
            yield memory(f"{dtype}_skip_{length}", _skip, dtype, length, _IMAGE)
        for count in (9, 70):
            yield memory(f"{dtype}_{count}_alive", _many_alive, dtype, count)
        for draft in (_outputs, _dead_code, _shared_constant, _similar_constants):
            yield memory(f"{dtype}{draft.__name__}", draft, dtype)
    for dtype, turn in product((INT8, INT32), range(8)):
        yield memory(f"{dtype}_tangle_{turn}", _tangle, dtype)
    for dtype in (INT8, INT32):
        yield memory(f"{dtype}_skip_volume", _skip, dtype, 6, VOLUME)
    for op in (
        Op.CONV2D,
        Op.DEPTHWISE_CONV2D,
        Op.MAX_POOL2D,
        Op.AVG_POOL2D,
        Op.TRANSPOSE,
        Op.REVERSE,
    ):
        yield memory(f"int8_{op.name.lower()}_cascade", _cascade, op)
    for op, count in product((Op.TABLE, Op.RESCALE, Op.CONV2D), (3, 9, 32)):
        yield memory(f"{count}_{op.name.lower()}s_revisited", _revisited, op, count)
    for name, looping in (("branch", False), ("loop", True)):
        yield memory(f"int32_across_{name}", _across_control_flow, looping)
    for op in (Op.CONV2D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D):
        yield drafted("compiler", op.name, "int8_shared_weights", _shared_weights, op)
    for op in (Op.SUB, Op.GREATER, Op.ARITHMETIC_RIGHT_SHIFT, Op.MUL, Op.CONCAT, Op.CAST):
        yield drafted("compiler", op.name, "int32_twins", _twins, op)
