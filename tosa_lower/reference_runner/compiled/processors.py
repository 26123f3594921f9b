"""The kinds of processor that kernels are shaped for."""

import os
import sys
from ctypes import CDLL
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache

import llvmlite.binding as llvm

from tosa_lower.errors import InputError
from tosa_lower.reference_runner.interrupts import loaded_once


class Dot(Enum):
    """What a dot product multiplies in each int32 lane. None of them saturates.

    That rules out x86's PMADDUBSW, whose sum of two products can pass int16.
    """

    PAIRS = "two int16s by two int16s"
    SIGNED_BYTES = "four int8s by four int8s"
    UNSIGNED_BYTES = "four uint8s by four int8s"

    @property
    def terms(self) -> int:
        return 2 if self is Dot.PAIRS else 4

    @property
    def width(self) -> int:
        """Of one factor, in bytes."""
        return 4 // self.terms

    @property
    def offset(self) -> int:
        """What is added to an int8 to make it a left-hand factor."""
        return 128 if self is Dot.UNSIGNED_BYTES else 0


@dataclass(frozen=True)
class Processor:
    """`lanes` is how many int32s a vector holds, and `features` are LLVM's names.

    Kernels use the instructions of their `family`, "x86" or "arm". With no family, they use each
    instruction's definition in portable operations instead.
    """

    lanes: int
    registers: int
    dot: Dot
    family: str = ""
    features: tuple[str, ...] = ()
    triple: str = ""

    @property
    def vector_bytes(self) -> int:
        return 4 * self.lanes


_AT_HWCAP, _HWCAP_ASIMDDP = 16, 1 << 20
_AVX2 = ("avx2", "fma", "f16c", "bmi2")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512cd")
_AVX512_VNNI = (*_AVX512, "avx512vnni")
# The best comes first.
PROCESSORS = {
    "avx512-vbmi": Processor(16, 32, Dot.UNSIGNED_BYTES, "x86", (*_AVX512_VNNI, "avx512vbmi")),
    "avx512-vnni": Processor(16, 32, Dot.UNSIGNED_BYTES, "x86", _AVX512_VNNI),
    "avx512": Processor(16, 32, Dot.PAIRS, "x86", _AVX512),
    "avx-vnni": Processor(8, 16, Dot.UNSIGNED_BYTES, "x86", (*_AVX2, "avxvnni")),
    "avx2": Processor(8, 16, Dot.PAIRS, "x86", _AVX2),
    "neon-dot": Processor(4, 32, Dot.SIGNED_BYTES, "arm", ("neon", "dotprod")),
    "neon": Processor(4, 32, Dot.PAIRS, "arm", ("neon",)),
    "portable": Processor(4, 16, Dot.PAIRS),
}


def _has_arm_dot_product() -> bool:
    """LLVM does not report it."""
    if sys.platform == "linux":
        return bool(CDLL(None).getauxval(_AT_HWCAP) & _HWCAP_ASIMDDP)
    return sys.platform == "darwin"


@loaded_once
def _host() -> tuple[str, frozenset[str]]:
    triple = llvm.get_process_triple()
    try:
        features = {name for name, present in llvm.get_host_cpu_features().items() if present}
    except RuntimeError:  # LLVM cannot tell on every system
        features = set()
    if triple.startswith(("aarch64", "arm64")):
        features |= {"neon", "dotprod"} if _has_arm_dot_product() else {"neon"}
    return triple, frozenset(features)


def chosen_processor() -> Processor:
    """The best kind that this machine is, or the one that TOSA_LOWER_PROCESSOR names."""
    return _on_this_machine(os.environ.get("TOSA_LOWER_PROCESSOR", ""))


@cache
def _on_this_machine(name: str) -> Processor:
    """A kind that this machine is not keeps its shapes, and runs as portable operations."""
    triple, features = _host()
    native = [kind for kind in PROCESSORS.values() if features.issuperset(kind.features)]
    if name and name not in PROCESSORS:
        raise InputError(
            f"TOSA_LOWER_PROCESSOR must be one of {', '.join(PROCESSORS)}, not {name!r}"
        )
    kind = PROCESSORS[name] if name else native[0]
    if kind not in native:
        kind = replace(kind, family="", features=native[0].features)
    return replace(kind, triple=triple)
