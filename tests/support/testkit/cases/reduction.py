import math

from testkit.cases import narrowings
from testkit.cases.draw import between, noise, reach, wide
from testkit.cases.micro import has_gap
from testkit.cases.table import INTEGERS, QUANTIZED, case


def reduced(d, x):
    """The operands, the shape left, how many values go into each result, and the options."""
    rank, keep = len(x.shape), d.chance()
    axes = [1, 2] if rank == 4 and d.chance(0.4) else d.axes(rank)
    if d.large and rank > 1:
        axes = [a for a in axes if a] or [rank - 1]
    written = [a - rank * d.chance(0.2) for a in axes] + axes[:1] * d.chance(0.1)
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keep or a not in axes]
    operand = d.constant(written[0] if len(written) == 1 and d.chance() else written)
    return [x, operand], shape, math.prod(x.shape[a] for a in axes), {"keep_dims": keep}


@case("MEAN SUM", f"float32 {QUANTIZED} {INTEGERS}")
def total(d):
    d.prepare_sums(terms=2**11)
    x = d.main(1, shape=d.choice(d.shape(1), (d.int(1, 2), *d.ints(3, 1, 8))))
    operands, shape, count, options = reduced(d, x)
    gain = count**0.5 if d.operator == "SUM" else 0.7
    y = d.like(x, shape) if d.chance(0.25) else d.result(shape, reach(x) * gain)
    d.emit(operands, y, **options)


@case("REDUCE_MAX REDUCE_MIN", f"float32 {QUANTIZED} {INTEGERS}", exact=True)
@case("REDUCE_ANY REDUCE_ALL", "bool")
def extreme(d):
    x = d.main(1, values=wide)
    operands, shape, _, options = reduced(d, x)
    if d.dtype == "float32" and math.prod(shape) == 1:
        d.omit(narrowings.FIRST_ELEMENT, "nan", "infinite")
    d.emit(operands, d.like(x, shape), **options)


@case("REDUCE_PROD", f"float32 int8 int16 {INTEGERS}")
def product(d):
    d.prepare_sums()
    values = (
        between(-10, 10) if d.dtype in INTEGERS and d.avoids(narrowings.INT32_OVERFLOW) else noise
    )
    x = d.x(d.ints(d.int(1, 3), 1, 2) if d.chance() else d.ints(2, 1, 3), values=values, reach=1.5)
    operands, shape, count, options = reduced(d, x)
    d.emit(operands, d.result(shape, reach(x) ** count), **options)


@case("ARG_MAX ARG_MIN", "float32 int8 uint8 int32 bool")
def arg_extreme(d):
    x = d.main(1, values=d.choice(wide, between(0, 1 if d.dtype == "bool" else 3)))
    (axis, written), dtype = d.axis(len(x.shape)), d.choice("int32", "int64")
    y = d.tensor(dtype, x.shape[:axis] + x.shape[axis + 1 :])
    d.emit([x, d.indices(d.choice(written, [written]))], y, output_type=dtype)
    if has_gap(d):
        d.omit(narrowings.LEADING_NAN, "nan")


@case(
    "CUMSUM",
    f"float32 int8 {INTEGERS}",
    only={"int8": "micro"},
)
def cumsum(d):
    d.prepare_sums(terms=40)
    is_centred = d.dtype == "int8" and d.avoids(narrowings.CUMSUM_ZERO_POINT)
    x = d.main(1, 4, **{"scale": d.scale(0.02)} if is_centred else {})
    axis = d.constant(d.axis(len(x.shape))[1])
    d.emit([x, axis], d.result(x.shape, 3 * reach(x)), exclusive=d.chance(), reverse=d.chance())


@case("TOPK_V2", f"float32 {QUANTIZED} {INTEGERS}", exact=True)
def top_k(d):
    d.omit(narrowings.UNORDERED, "nan")
    x = d.main(1, 3, values=d.choice(wide, between(0, 3)))
    shape = (*x.shape[:-1], d.int(1, x.shape[-1]))
    d.emit([x, d.constant(shape[-1])], [d.like(x, shape), d.tensor("int32", shape)])


@case("SEGMENT_SUM", "float32 int32", note="Segment numbers must be constant.")
def segment_sum(d):
    d.prepare_sums(terms=40)
    x = d.main(1, 3)
    ids = [0]
    while len(ids) < x.shape[0]:
        ids.append(ids[-1] + d.int(0, 1 if d.avoids(narrowings.SEGMENT_GAPS) else 2))
    d.emit([x, d.constant(ids)], d.like(x, (ids[-1] + 1, *x.shape[1:])))


@case(
    "UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN",
    "float32 int32",
)
def unsorted_segment(d):
    values = noise
    if d.operator.endswith(("SUM", "PROD")):
        d.prepare_sums(terms=16)
    if d.operator.endswith("PROD") and d.avoids(narrowings.INT32_OVERFLOW):
        values = between(-3, 3)
    x, segments = d.x(d.ints(d.int(1, 3), 1, 4), values=values), d.int(1, 4)
    rank = d.int(1, min(2, len(x.shape)))
    ids = d.operand(x.shape[:rank], "int32", between(-1, segments - 1))
    d.emit([x, ids, d.constant([segments])], d.like(x, (segments, *x.shape[rank:])))
