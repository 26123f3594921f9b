"""The Ethos-U presets against Vela 5.2: its documented limits, and what it really programs.

`python tools/check_ethos.py` tries every case of `testkit.ethos_limits`; this takes a sample.
"""

from functools import partial

import numpy as np
import pytest

from testkit import ethos_limits as cases
from testkit.arm import run_on_arm
from testkit.ethos_limits import I8, I16, I32, I48, LONG, graph_of, name_of
from testkit.ethos_trials import fitted, random_inputs, try_operator
from testkit.vela import NPUS, compiled
from tosa_lower import serializer
from tosa_lower.tosa_ir import ResizeMode, RoundingMode, check

U55, U85 = NPUS


def one(method, shape, dtype=I8, **options):
    return partial(cases.unary, method=method, dtype=dtype, shape=shape, **options)


def convolution(method, shape, kernel, **options):
    return partial(cases.convolution, method=method, shape=shape, kernel=kernel, **options)


def enlargement(factor, mode=ResizeMode.NEAREST):
    geometry = {"scale": (2 * factor, 2) * 2, "offset": [1 - factor] * 2}
    shape, border = (1, 3, 4, 2), [factor - 1] * 2
    return partial(cases.resize, dtype=I8, shape=shape, mode=mode, border=border, **geometry)


def padded_average(size):
    return one("avg_pool2d", (1, 10, 11, 2), kernel=(size, size), pad=[3] * 4)


def strided(method, step):
    shape = (1, 2 + 2 * step, 2 + step, 2)
    if method.endswith("pool2d"):
        return one(method, shape, kernel=(2, 2), stride=(step, step))
    return convolution(method, shape, (2, 2, 2, 2), stride=(step, step))


def transposed_convolution(**options):
    return convolution("transpose_conv2d", (1, 3, 4, 2), (2, 3, 3, 2), **options)


def signed_then(b, method, **options):
    x = b.input("x", I8, (1, 4, 4, 2))
    signed = b.rescale(x, I8, 1 << 30, 30, input_zp=128, input_unsigned=True)
    return getattr(b, method)(signed, **options)


def flat_minimum(b, shape):
    least = b.reduce_min(b.input("x", I8, shape), 3)
    return b.reshape(least, (least.size,))


DOUBLING = {"scale": (4, 2, 4, 2), "offset": (-1, -1), "border": (1, 1)}

#: For each limit, the NPU, a case within it, and one just past it.
LIMITS = [
    (U55, padded_average(8), padded_average(9)),
    (U55, one("argmax", (3, 127), axis=1), one("argmax", (3, 128), axis=1)),
    (U55, one("argmax", (3, 4, 5), axis=2), one("argmax", (3, 4, 5), axis=1)),
    (U55, one("argmax", (1, 3, 4, 5), axis=3), one("argmax", (2, 3, 4, 5), axis=3)),
    (U55, one("reverse", (3, 4, 5), axis=1), one("reverse", (3, 4, 5), axis=2)),
    (U55, one("reverse", (3, 4, 5), I16, axis=0), one("reverse", (3, 4, 5), I32, axis=0)),
    (U85, transposed_convolution(), transposed_convolution(computed=["weights"])),
    (U55, transposed_convolution(stride=(2, 2)), transposed_convolution(stride=(3, 3))),
    (U55, transposed_convolution(), transposed_convolution(dtype=I16)),
    (U55, *(convolution("conv3d", (1, 3, 4, 4, 2), (2, d, 2, 2, 2)) for d in (1, 2))),
    (U55, *(convolution("conv2d", (1, 66, 3, 2), (2, h, 2, 2)) for h in (64, 65))),
    (U55, *(convolution("conv2d", (1, 3, 3, 2), (2,) * 4, computed=c) for c in ([], ["weights"]))),
    (U85, *(convolution("conv2d", (1, 1, 1, n), (2, 1, 1, n)) for n in (LONG, LONG + 1))),
    (U55, *(one("avg_pool2d", (n, 3, 3, 2), kernel=(2, 2)) for n in (1, 2))),
    (U55, *(one("transpose", (2, n), perms=(1, 0)) for n in (LONG, LONG + 1))),
    (U55, *(one("transpose", (3, 4, 5), I32, perms=p) for p in ((0, 2, 1), (2, 0, 1)))),
    (U55, *(one("reduce_sum", (2, n), I32, axis=1) for n in (LONG, LONG + 1))),
    (U55, *(one("reduce_max", (2, 5), dtype, axis=1) for dtype in (I16, I32))),
    (U55, *(partial(flat_minimum, shape=(2,) * rank) for rank in (4, 5))),
    (U55, one("reduce_min", (2, 5), axis=1), partial(signed_then, method="reduce_min", axis=1)),
    (
        U55,
        enlargement(2),
        partial(signed_then, method="resize", mode=ResizeMode.NEAREST, **DOUBLING),
    ),
    *(
        (U55, strided(method, 3), strided(method, 4))
        for method in ("conv2d", "depthwise_conv2d", "avg_pool2d", "max_pool2d")
    ),
]


@pytest.mark.parametrize(("npu", "within", "past"), LIMITS, ids=[name_of(x[2]) for x in LIMITS])
def test_a_case_within_a_limit_compiles_and_one_past_it_is_replaced(npu, within, past):
    assert try_operator(within, npu) == ("taken", "")
    assert try_operator(past, npu) == ("replaced", "")


@pytest.mark.parametrize(
    ("maker", "is_taken"),
    [
        (enlargement(2), True),
        (enlargement(8), True),
        (enlargement(3), False),
        (enlargement(2, ResizeMode.BILINEAR), False),
    ],
)
def test_the_u55_takes_just_the_resizes_that_vela_compiles(maker, is_taken):
    graph = graph_of(maker)
    assert (not check(graph, U55).violations) == is_taken
    assert (not compiled(serializer.to_bytes(graph), U55).problem) == is_taken


@pytest.mark.parametrize("npu", NPUS)
def test_a_sample_of_all_cases(npu):
    small = [maker for maker in cases.makers() if "655" not in name_of(maker)]
    verdicts = {name_of(maker): try_operator(maker, npu) for maker in small[5::60]}
    assert {name: verdict for name, verdict in verdicts.items() if verdict.problem} == {}
    assert sum(verdict.kind != "refused" for verdict in verdicts.values()) > 10


# Graphs that Vela compiles, with no warning, into something else.

IMAGE, UNIT, ODD = (1, 4, 4, 8), (1 << 30, 30), 0x41234567


def image(b, dtype, name="x"):
    return b.input(name, dtype, IMAGE)


def convolved(b, x, **options):
    bias = b.const([0], I48 if x.dtype is I16 else I32)
    return b.conv2d(x, b.const(np.ones((8, 3, 3, 8), np.int8)), bias, **options)


def saturated_sums(b):
    return b.rescale(convolved(b, image(b, I8)), I8, *UNIT)


def doubled(b, x, mode=ResizeMode.NEAREST):
    return b.resize(x, mode=mode, **DOUBLING)


def uneven_sum(b):
    x, y = (b.rescale(image(b, I8, name), I32, n << 20, 20) for name, n in (("x", 3), ("y", 5)))
    return b.rescale(b.add(x, y), I8, ODD, 33)


def first(register, value):
    """The sign of a fault: the first operation has this value in a register."""
    return lambda program: program.operations[0][register].endswith(str(value))


def operations(count):
    return lambda program: len(program.operations) == count


MISCOMPILED = {
    "a truncating shift rounds": (
        [U55],
        partial(cases.shift, method="arithmetic_right_shift", dtype=I32, round=False),
        lambda program: (
            len(program.operations) == 1
            and "TRUNCATE" not in program.operations[0]["OFM_PRECISION.round_mode"]
        ),
    ),
    "a narrowing CAST saturates": (
        [U55],
        lambda b: b.cast(image(b, I16), I8),
        first("ACTIVATION_MAX.clip_boundary", 127),
    ),
    "MUL rounds twice": (
        NPUS,
        lambda b: b.mul(image(b, I32), image(b, I32, "y"), 40),
        lambda program: any(
            step["OFM_SCALE.shift"] == "40"
            and step.get("OFM_SCALE.round_mode", step.get("OFM_PRECISION.round_mode")).endswith(
                ("DBL", "DOUBLE_SYMMETRIC")
            )
            for step in program.operations
        ),
    ),
    "a multiplier is cut to 15 bits": (
        [U85],
        lambda b: b.rescale(
            b.rescale(convolved(b, image(b, I16)), I32, 1 << 14, 14, scale32=False), I16, ODD, 40
        ),
        lambda program: bytes([0x67, 0x45, 40]) in program.constants,
    ),
    "a unit RESCALE does not saturate before another": (
        NPUS,
        lambda b: b.rescale(saturated_sums(b), I8, ODD, 33),
        operations(1),
    ),
    "a RESCALE does not saturate before a unit one": (
        NPUS,
        lambda b: b.rescale(b.rescale(image(b, I16), I8, ODD, 33), I8, *UNIT, output_zp=5),
        first("OFM_ZERO_POINT.zero_point", 5),
    ),
    "NEGATE does not saturate": (
        NPUS,
        lambda b: b.rescale(b.negate(image(b, I8)), I8, *UNIT, output_zp=-5),
        operations(1),
    ),
    "CAST does not wrap": (
        [U85],
        lambda b: b.rescale(b.cast(image(b, I16), I8), I8, ODD, 33),
        operations(1),
    ),
    "a wider result is clipped to the narrow type": (
        [U85],
        lambda b: b.rescale(b.max_pool2d(image(b, I8), kernel=(2, 2)), I16, 1 << 30, 24),
        lambda program: program.operations[-1]["ACTIVATION_MAX.clip_boundary"] == "127",
    ),
    "an unsigned result is clipped to 127": (
        NPUS,
        lambda b: b.rescale(
            b.rescale(image(b, I16), I8, ODD, 38), I8, *UNIT, output_zp=128, output_unsigned=True
        ),
        lambda program: program.operations[-1]["ACTIVATION_MAX.clip_boundary"] == "127",
    ),
    "a convolution after PAD loses its zero point": (
        NPUS,
        lambda b: convolved(b, b.pad(image(b, I8), [(0, 0), (1, 1), (1, 1), (0, 0)]), input_zp=4),
        lambda program: program.operations[-1]["IFM_ZERO_POINT.zero_point"] == "0",
    ),
    "a RESCALE after RESIZE is lost": (
        [U55],
        lambda b: b.rescale(doubled(b, image(b, I8)), I8, *UNIT, output_zp=5),
        lambda program: program.operations[-1]["OFM_ZERO_POINT.zero_point"] == "0",
    ),
    "a zero point is added before REDUCE_MIN's last subtraction": (
        [U55],
        lambda b: b.rescale(b.reduce_min(image(b, I8), 2), I8, *UNIT, output_zp=5),
        lambda program: program.operations[-1]["OFM_ZERO_POINT.zero_point"] == "0",
    ),
    "a RESCALE after RESIZE rounds once": (
        [U85],
        lambda b: b.rescale(
            doubled(b, image(b, I8), ResizeMode.BILINEAR),
            *(I8, 1 << 30, 34),
            rounding_mode=RoundingMode.DOUBLE_ROUND,
        ),
        first("OFM_SCALE.shift", 20),  # the second rounding needs a shift over 31
    ),
    "an addition takes one of two scales": (
        [U55],
        uneven_sum,
        first("IFM_PRECISION.scale_mode", "OPA_32"),
    ),
}


@pytest.mark.parametrize(
    ("fault", "npu"), [(fault, npu) for fault, row in MISCOMPILED.items() for npu in row[0]]
)
def test_what_vela_programs_wrongly_is_refused_and_replaced(fault, npu):
    _, maker, shows_fault = MISCOMPILED[fault]
    graph = graph_of(maker)
    data = serializer.to_bytes(graph)
    assert check(graph, npu).violations
    program = compiled(data, npu, registers=True)
    assert not program.problem and shows_fault(program)

    assert not check(fitted(graph, npu), npu).violations
    program = compiled(serializer.to_bytes(graph), npu, registers=True)
    assert not program.problem and not shows_fault(program)
    inputs = random_inputs(graph)
    np.testing.assert_equal(*(run_on_arm(x, inputs) for x in (data, serializer.to_bytes(graph))))
