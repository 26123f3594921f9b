"""Arrays as a testbench or firmware loads them: raw bytes, text for `$readmemh`, and C."""

import re
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.tosa_ir import DType
from tosa_lower.tosa_ir.types import Array

_NUMBERS_PER_LINE = 12


class MemoryImage(NamedTuple):
    """`elements` has the NumPy type of `dtype`, even where it is not `signed`."""

    dtype: DType
    signed: bool
    elements: Array

    def to_json(self) -> dict[str, Any]:
        return {
            "type": str(self.dtype),
            "shape": list(self.elements.shape),
            "signed": self.signed,
            "bits": self.dtype.bits,
            "bytes": self.dtype.itemsize,
        }

    def integers(self) -> Array:
        """In row-major order. A float is the unsigned integer with the same bits."""
        kind = "i" if self.dtype.is_integer and self.signed else "u"
        return np.ravel(self.elements).view(f"{kind}{self.dtype.itemsize}")

    def raw(self) -> bytes:
        integers = self.integers()
        return integers.astype(integers.dtype.newbyteorder("<")).tobytes()

    def hex(self) -> bytes:
        mask, digits = (1 << self.dtype.bits) - 1, self.dtype.bits // 4
        return "".join(f"{n & mask:0{digits}x}\n" for n in self.integers().tolist()).encode()


def _c_array(name: str, image: MemoryImage) -> Iterator[str]:
    integers, shape = image.integers(), list(image.elements.shape)
    numbers = list(map(hex if image.dtype.is_float else str, integers.tolist())) or ["0"]
    yield ""
    yield f"/* {image.dtype}{shape}{', as bit patterns' if image.dtype.is_float else ''} */"
    yield f"enum {{ {name}_count = {integers.size}, {name}_rank = {len(shape)} }};"
    # C has no empty arrays.
    yield f"static const int32_t {name}_shape[] = {{{', '.join(map(str, shape or [1]))}}};"
    yield f"static const {integers.dtype.name}_t {name}[] = {{"
    for start in range(0, len(numbers), _NUMBERS_PER_LINE):
        yield f"    {', '.join(numbers[start : start + _NUMBERS_PER_LINE])},"
    yield "};"


def c_header(test_name: str, images: Mapping[str, MemoryImage]) -> bytes:
    """Names begin with the test's, so that one program can include many headers."""
    prefix = "tosa_" + re.sub(r"[^A-Za-z0-9]", "_", test_name)
    if re.search(r"[^a-z0-9_/]", test_name):  # or two names could become one
        prefix += f"_{zlib.crc32(ascii(test_name).encode()):08x}"
    guard = f"{prefix.upper()}_H"
    lines = [
        "/* A test from tosa-lower. test.json describes its operators. */",
        "#undef TOSA_TEST",
        f"#define TOSA_TEST(name) {prefix}_##name",
        "",
        f"#ifndef {guard}",
        f"#define {guard}",
        "#include <stdint.h>",
    ]
    for name, image in images.items():
        lines += _c_array(f"{prefix}_{name}", image)
    return "\n".join([*lines, "", "#endif", ""]).encode()
