"""The profiles, extensions and levels of TOSA 1.0."""

from typing import NamedTuple

PRO_INT, PRO_FP = PROFILES = ("PRO-INT", "PRO-FP")

# Each extension, and the profile that it extends (None for either).
EXTENSIONS = {
    "EXT-INT16": PRO_INT,
    "EXT-INT4": PRO_INT,
    "EXT-BF16": PRO_FP,
    "EXT-FP8E4M3": PRO_FP,
    "EXT-FP8E5M2": PRO_FP,
    "EXT-FFT": PRO_FP,
    "EXT-VARIABLE": None,
    "EXT-CONTROLFLOW": None,
    "EXT-DYNAMIC": None,
    "EXT-DOUBLEROUND": PRO_INT,
    "EXT-INEXACTROUND": PRO_INT,
}


class Level(NamedTuple):
    """The greatest sizes that a level of the specification allows."""

    rank: int
    kernel: int
    stride: int
    scale: int
    tensor_bytes: int
    nesting: int
    list_size: int


LEVELS = {
    "8K": Level(6, 8192, 8192, 256, 2**31 - 1, 6, 64),
    "none": Level(32, 2**31 - 1, 2**31 - 1, 2048, 2**63 - 1, 256, 256),
}
