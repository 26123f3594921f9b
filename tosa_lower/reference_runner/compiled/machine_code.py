"""From a kernel's Python function to the address of its machine code.

Each variant of each kernel is compiled alone, when a graph first needs it. Object code is cached on
disk under a digest of its IR, so a file can never be out of date.
"""

import os
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec

import llvmlite.binding as llvm

from tosa_lower.errors import InputError
from tosa_lower.files import write_chunks
from tosa_lower.reference_runner.compiled.language import Expr, function_text
from tosa_lower.reference_runner.compiled.processors import Processor
from tosa_lower.reference_runner.interrupts import uninterrupted

P = ParamSpec("P")

_DIGEST_BYTES = 32
# Each kernel takes two of a process's memory maps, which are freed only with the whole linker.
_MOST_LOADED = 4096


class Variant(NamedTuple):
    """A kernel, with the choices that are fixed in its code."""

    function: Callable[..., Expr | None]
    choices: tuple[Hashable, ...]

    def text(self, processor: Processor) -> str:
        return function_text(lambda *given: self.function(*given, *self.choices), processor)


def kernel(
    function: Callable[Concatenate[Expr, Expr, Expr, P], Expr | None],
) -> Callable[P, Variant]:
    """Make a kernel of `function(details, chunk, scratch, *choices)`.

    It does one chunk of the task whose record is at `details`, with its thread's scratch memory,
    and may return whether a REQUIRE failed. Calling the result with the choices names a variant.
    """

    def variant(*choices: P.args, **_: P.kwargs) -> Variant:
        return Variant(function, choices)

    return variant


class MachineCode(NamedTuple):
    """The code stays at its address for as long as this is kept."""

    address: int
    linker: Any


_loaded: dict[tuple[Variant, Processor], MachineCode] = {}


def machine_code(variant: Variant, processor: Processor) -> MachineCode:
    return _loaded.get((variant, processor)) or uninterrupted(lambda: _load(variant, processor))


@cache
def target_machine(processor: Processor) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    features = ",".join(f"+{name}" for name in processor.features)
    # The features alone say what may be used. A virtual machine can hide some of its model's.
    return llvm.Target.from_triple(processor.triple).create_target_machine(
        features=features, opt=2, jit=True
    )


def optimized(text: str, processor: Processor) -> Any:
    machine, module = target_machine(processor), llvm.parse_assembly(text)
    module.triple, module.data_layout = processor.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module


@cache
def _linker() -> Any:
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


def _load(variant: Variant, processor: Processor) -> MachineCode:
    text, machine = variant.text(processor), target_machine(processor)
    digest = sha256(f"{llvm.llvm_version_info} {processor} {text}".encode()).hexdigest()
    name = f"{variant.function.__name__.strip('_')}_{digest[:32]}"
    if len(_loaded) >= _MOST_LOADED:
        _loaded.clear()
        _linker.cache_clear()
    linker = _linker()
    if not linker.get_function_address(name):
        if (code := _cached(name)) is None:
            code = machine.emit_object(optimized(text.replace("@kernel(", f"@{name}("), processor))
            _keep(name, code)
        linker.add_object_file(llvm.ObjectFileRef.from_data(code))
        linker.finalize_object()
    loaded = _loaded[variant, processor] = MachineCode(linker.get_function_address(name), linker)
    return loaded


def _cache_folders() -> list[Path]:
    """In order of preference."""
    if chosen := os.environ.get("TOSA_LOWER_CACHE_DIR") or os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen) / "tosa-lower-kernels"]
    folders = [Path(__file__).parent / "__pycache__" / "kernels"]
    with suppress(RuntimeError):  # the user has no home
        own = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folders.append(Path(own) / "tosa-lower-kernels")
    return folders


def _checksum(name: str, code: bytes) -> bytes:
    return sha256(name.encode() + code).digest()


def _cached(name: str) -> bytes | None:
    """A damaged file counts as missing, and so it is written again."""
    for folder in _cache_folders():
        with suppress(OSError):
            data = (folder / name).read_bytes()
            if data[:_DIGEST_BYTES] == _checksum(name, data[_DIGEST_BYTES:]):
                return data[_DIGEST_BYTES:]
    return None


def _keep(name: str, code: bytes) -> None:
    for folder in _cache_folders():
        with suppress(InputError):
            write_chunks(folder / name, [_checksum(name, code), code])
            return
