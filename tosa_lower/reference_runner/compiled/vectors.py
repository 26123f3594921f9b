"""Vector operations that kernels share, each as a processor's instruction or as its definition.

x86 packs and interleaves within each 16 bytes of a vector, so those operations are defined that way
for every processor. Several int32 vectors that hold a row of channels are in `packing_order`.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tosa_lower.reference_runner.compiled.language import (
    Expr,
    Local,
    Number,
    call,
    either,
    instruction,
    literal,
    load,
    maximum,
    minimum,
    pointer,
    shuffle,
    store,
    store_lanes,
    target,
    when,
    where,
)
from tosa_lower.reference_runner.compiled.processors import Dot
from tosa_lower.tosa_ir.types import Array

INT32_MIN, INT32_MAX = -(1 << 31), (1 << 31) - 1

_BLOCK_BYTES = 16


def integer(width: int) -> np.dtype[Any]:
    return np.dtype(f"i{width}")


def lane_numbers(lanes: int) -> Expr:
    return literal(range(lanes), np.int32)


def clamp(x: Expr, low: Number, high: Number) -> Expr:
    return minimum(maximum(x, low), high)


def sum_overflows(a: Expr, b: Expr) -> Expr:
    return (((a + b) ^ a) & ((a + b) ^ b)) < 0


def joined(vectors: Sequence[Expr]) -> Expr:
    """One after another. Their number is a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    first, second = joined(vectors[: len(vectors) // 2]), joined(vectors[len(vectors) // 2 :])
    return shuffle(first, second, range(2 * first.lanes))


def parts(x: Expr, lanes: int) -> list[Expr]:
    return [x[first : first + lanes] for first in range(0, x.lanes, lanes)]


def across(name: str, x: Expr) -> Expr:
    """The "add", "smax" or "smin" of all lanes of an integer vector."""
    return call(f"llvm.vector.reduce.{name}.v{x.lanes}i{8 * x.dtype.itemsize}", x.dtype, 1, x)


def gather(table: Expr, indices: Expr, dtype: DTypeLike) -> Expr:
    result = literal([0] * indices.lanes, dtype)
    first = pointer(table)
    for lane in range(indices.lanes):
        scalar = literal([0], dtype).type
        index = indices[lane].to(np.int64, unsigned=True)
        place = instruction(f"getelementptr {scalar}, {first}, {index}", np.int64)
        entry = instruction(f"load {scalar}, ptr {place.name}", dtype)
        result = instruction(f"insertelement {result}, {entry}, i32 {lane}", dtype, result.lanes)
    return result


def store_first(address: Expr, x: Expr, count: Expr) -> None:
    """Write no more than `count` lanes, since the next elements may be another thread's."""
    either(count >= x.lanes, partial(store, address, x), partial(_store_some, address, x, count))


def _store_some(address: Expr, x: Expr, count: Expr) -> None:
    if target().family == "x86" and "avx512bw" in target().features:
        store_lanes(address, x, lane_numbers(x.lanes) < count)
        return
    place = Local(address)
    while x.lanes > 1:
        half = x.lanes // 2
        low, high = (x[:half], x[half:]) if half > 1 else (x[0], x[1])
        is_wanted = (count & half) != 0
        with when(is_wanted):
            store(place.value, low)
            place.value += half * x.dtype.itemsize
        x = where(is_wanted, high, low)


def _x86_name(name: str, x: Expr, oldest: str = "sse2") -> str:
    bits = 8 * x.lanes * x.dtype.itemsize
    suffix = ".128" if bits == 128 and name != "pmadd.wd" else ".512" if bits == 512 else ""
    if bits == 512:
        name = name.replace("pmadd.wd", "pmaddw.d")
    return f"llvm.x86.{ {128: oldest, 256: 'avx2', 512: 'avx512'}[bits] }.{name}{suffix}"


def dot(kind: Dot, sums: Expr, x: Expr, weights: Expr) -> Expr:
    """Add to each int32 lane the products of the factors that lie in that lane. It wraps."""
    family, lanes, factor = target().family, sums.lanes, integer(kind.width)
    x, weights = x.view(factor), weights.view(factor)
    if family == "x86" and kind is Dot.PAIRS:
        return sums + call(_x86_name("pmadd.wd", x), np.int32, lanes, x, weights)
    if family == "x86":
        name = f"llvm.x86.avx512.vpdpbusd.{32 * lanes}"
        return call(name, np.int32, lanes, sums, x.view(np.int32), weights.view(np.int32))
    if family == "arm" and kind is Dot.SIGNED_BYTES:
        return call("llvm.aarch64.neon.sdot.v4i32.v16i8", np.int32, lanes, sums, weights, x)
    if kind is Dot.PAIRS:
        products = x.to(np.int32) * weights.to(np.int32)
        return sums + (products[::2] + products[1::2])
    for shift in (8, 0):  # the even bytes, and then the odd ones
        left, right = ((factors.view(np.int16) << shift) >> 8 for factors in (x, weights))
        sums = dot(Dot.PAIRS, sums, left & 255 if kind is Dot.UNSIGNED_BYTES else left, right)
    return sums


def packing_order(vectors: int, lanes: int) -> Array:
    """The channel that each lane of each int32 vector holds, for `packed` to put in order."""
    return np.arange(vectors * lanes).reshape(-1, vectors, 4).transpose(1, 0, 2).ravel()


def packed(vectors: Sequence[Expr]) -> Expr:
    """One or two vectors as one of half their width, saturated, taking turns by blocks."""
    first = vectors[0]
    narrow = integer(first.dtype.itemsize // 2)
    if target().family == "x86" and len(vectors) == 2:
        name = _x86_name("packssdw" if narrow == np.int16 else "packsswb", first)
        return call(name, narrow, 2 * first.lanes, *vectors)
    both = clamp(joined(vectors), np.iinfo(narrow).min, np.iinfo(narrow).max).to(narrow)
    if len(vectors) == 1:
        return both
    blocks = np.arange(both.lanes).reshape(2, -1, _BLOCK_BYTES // first.dtype.itemsize)
    return shuffle(both, both, blocks.transpose(1, 0, 2).ravel())


def _zipped(a: Expr, b: Expr) -> list[Expr]:
    halves = np.arange(a.lanes).reshape(-1, 2, _BLOCK_BYTES // a.dtype.itemsize // 2)
    picks = (np.stack([half, half + a.lanes], -1).ravel() for half in halves.transpose(1, 0, 2))
    return [shuffle(a, b, lanes).view(integer(2 * a.dtype.itemsize)) for lanes in picks]


def interleaved(rows: Sequence[Expr]) -> list[Expr]:
    """Two int16 or four int8 vectors, as int32 lanes that each hold one channel of all of them."""
    if len(rows) == 2:
        return _zipped(*rows)
    pairs = zip(_zipped(*rows[:2]), _zipped(*rows[2:]), strict=True)
    return [vector for a, b in pairs for vector in _zipped(a, b)]


def product_bits(x: Expr, multiplier: Expr, addend: Expr, shift: int = 32) -> Expr:
    """(x * multiplier + addend) >> shift, as int32. The addend is int64; the shift is up to 32."""
    if target().family != "x86" or x.dtype != np.int32:
        return ((x.to(np.int64) * multiplier.to(np.int64) + addend) >> shift).to(np.int32)

    def widened(vector: Expr, first: int) -> Expr:  # x86 multiplies the even lanes, in place
        moved = shuffle(vector, vector, np.arange(x.lanes) | 1) if first else vector
        return (moved.view(np.int64) << 32) >> 32

    sums = (widened(x, i) * widened(multiplier, i) + addend[i::2] for i in range(2))
    even, odd = (total << (32 - shift) for total in sums)
    picks = [lane + x.lanes if lane % 2 else lane + 1 for lane in range(x.lanes)]
    return shuffle(even.view(np.int32), odd.view(np.int32), picks)


def looked_up(table: Expr, codes: Expr) -> Expr:
    """The entries of a table of 256 bytes, at bytes that are read as unsigned."""
    processor = target()
    if not processor.family:
        return gather(table, codes, np.int8)
    if codes.lanes > processor.vector_bytes:
        return joined([looked_up(table, part) for part in parts(codes, processor.vector_bytes)])
    if processor.family == "arm":  # TBX reads 64 entries, and leaves the lanes that are past them
        result = codes
        for first in range(0, 256, 64):
            rows = (load(table + first + i, np.int8, 16) for i in range(0, 64, 16))
            index = codes ^ (first - 256 if first > 127 else first)
            result = call("llvm.aarch64.neon.tbx4.v16i8", np.int8, 16, result, *rows, index)
        return result

    if "avx512vbmi" in processor.features:  # VPERMI2B reads 128 entries
        a, b, c, d = (load(table + first, np.int8, 64) for first in range(0, 256, 64))
        permute = partial(call, "llvm.x86.avx512.vpermi2var.qi.512", np.int8, 64)
        return where(codes < 0, permute(c, codes, d), permute(a, codes, b))

    # PSHUFB reads 16 entries. Each of the upper four bits then chooses between two results.
    name, column = _x86_name("pshuf.b", codes, "ssse3"), codes & 15

    def among(first: int, bit: int) -> Expr:
        if bit < 4:
            row = load(table + first, np.int8, 16)
            repeated = shuffle(row, row, np.arange(codes.lanes) % 16)
            return call(name, np.int8, codes.lanes, repeated, column)
        is_set = (codes.view(np.int16) << (7 - bit)).view(np.int8) < 0
        return where(is_set, among(first + (1 << bit), bit - 1), among(first, bit - 1))

    return among(0, 7)
