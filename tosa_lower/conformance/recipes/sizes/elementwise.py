"""Large operands for the operators that work element by element, and for control flow."""

from collections.abc import Iterator

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft, Recipe, drafted, row_recipe
from tosa_lower.conformance.recipes import control
from tosa_lower.conformance.recipes.operands import BINARY, UNARY, elementwise
from tosa_lower.conformance.recipes.sizes.edges import (
    BATCH,
    CHANNELS,
    DEPTH,
    IMAGES,
    LIKE_ANOTHER,
    LONG,
    SIDE,
    VOLUME,
    main_rows,
    size_recipes,
)
from tosa_lower.conformance.rounding import pick_scale
from tosa_lower.tosa_ir import DType, Op, Value
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Shape

# An operand is repeated along a long axis, or is the only one that has it.
_BROADCASTS = {
    "per_channel": ((1, 1, 2, CHANNELS), (1, 1, 1, CHANNELS)),
    "per_row": ((1, SIDE, 1, 1), (1, SIDE, 3, 1)),
    "along_columns": ((1, 2, SIDE, 2), (1, 2, 1, 2)),
}
# The operators that networks use most have more tests.
_COMMON = (Op.ADD, Op.MUL, Op.CLAMP, Op.TABLE, Op.CAST, Op.SELECT)
_MAIN_CASTS = {(DType.INT8, DType.INT32), (DType.INT32, DType.INT8), (DType.FP32, DType.INT8)}


def _operator_recipes(op: Op) -> Iterator[Recipe]:
    count = 3 if op is Op.SELECT else 2 if op in BINARY else 1
    variants = {name: ((shape,) * count,) for name, shape in IMAGES.items()}
    if count > 1:
        variants |= {name: ((*pair, pair[0])[:count],) for name, pair in _BROADCASTS.items()}
    rows, main = OPERATORS[op].rows, main_rows(op)
    if op is Op.CAST:
        main = [row for row in rows if (row.input, row.output) in _MAIN_CASTS]
    if op not in _COMMON:
        main = main[:1]
        for name in ("whole_tiles", "per_row", "along_columns"):
            variants.pop(name, None)
    yield from size_recipes(op, elementwise, variants, [], main)
    for row in rows:
        if row not in main and not {row.input, row.output} & LIKE_ANOTHER:
            yield row_recipe(op, row, "vector", elementwise, ((CHANNELS,),) * count, kind="size")
    bulky: dict[str, tuple[Shape, ...]] = {"volume": (VOLUME,) * count}
    if op in _COMMON:
        bulky["long"] = ((LONG,),) * count
    if count == 2:  # a small operand halves the test's size
        bulky["volume"] = VOLUME, (1, 1, 1, VOLUME[-1])
    narrowest = rows[0] if main[0].input.is_float else main[0]
    for name, shapes in bulky.items():
        for row in main if (op, name) == (Op.ADD, "volume") else [narrowest]:
            yield row_recipe(op, row, name, elementwise, shapes, kind="size")


def _rescale(d: Draft, op: Op, row: Row, shape: Shape, per_channel: bool) -> Value:
    """Each channel has a multiplier and a shift of its own, and few results saturate."""
    scale32, width = row.input is not DType.INT48, min(row.input.bits, 20)
    bits = 31 if scale32 else 15
    shifts = bits + max(width - row.output.bits, -8) + d.rng.integers(0, 3, shape[-1])
    scales = [
        pick_scale(d.rng, int(shift), bits, 3, (0, 0))
        for shift in shifts[: None if per_channel else 1]
    ]
    x = d.feed(
        samples.between(d.rng, -(1 << (width - 1)), (1 << (width - 1)) - 1, shape), row.input
    )
    output_zp = samples.zero_point(d.rng, row.output, 3) // 8
    return d.rescale(
        x, row.output, *zip(*scales, strict=True), output_zp=output_zp, scale32=scale32
    )


def _cond_if(d: Draft, taken: bool) -> list[Value]:
    x, y = (d.sample(DType.INT8, (BATCH, BATCH)) for _ in range(2))
    return control.branch(d, d.feed([taken], DType.BOOL), x, y)


def _while_loop(d: Draft, passes: int, shape: Shape) -> list[Value]:
    x = d.feed(samples.between(d.rng, -999, 999, shape), DType.INT32)
    return control.repeated(d, passes, [x], lambda body, old: [body.add(old[0], body.const([3]))])


def _variable(d: Draft, op: Op, row: Row, shape: Shape) -> list[Value]:
    state = d.variable("state", samples.anything(d.rng, row.input, shape), row.input)
    before = d.read(state)
    d.write(state, d.sample(row.input, shape))
    return [before, d.read(state)]


def recipes() -> Iterator[Recipe]:
    for op in (*UNARY, *BINARY, Op.SELECT):
        yield from _operator_recipes(op)
    shapes = {**IMAGES, "volume": VOLUME}
    variants = {f"{name}_per_channel": (shape, True) for name, shape in shapes.items()}
    variants |= {name: (shape, False) for name, shape in shapes.items()}
    variants |= {"long": ((LONG,), False), "depth_per_channel": ((2, DEPTH), True)}
    rows = OPERATORS[Op.RESCALE].rows
    main = [row for row in rows if row.output is DType.INT8 and row.input.bits in (8, 32)][::-1]
    few = ["channels_per_channel"]
    yield from size_recipes(Op.RESCALE, _rescale, variants, few, main)
    states = {"volume": (VOLUME,), "channels": (IMAGES["channels"],)}
    yield from size_recipes(Op.VARIABLE, _variable, states, ["channels"])
    for name, taken in (("then", True), ("else", False)):
        yield drafted("size", Op.COND_IF.name, f"volume_{name}", _cond_if, taken)
    for name, passes, length in (("passes", 1031, 3), ("long", 3, LONG)):
        yield drafted("size", Op.WHILE_LOOP.name, name, _while_loop, passes, (length,))
