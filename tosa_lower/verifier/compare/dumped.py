"""Finding the file of a dump that holds each tapped tensor."""

from collections.abc import Sequence
from pathlib import Path

from tosa_lower.api.arrays import safe_file_names
from tosa_lower.errors import InputError, printable
from tosa_lower.provenance import Holding
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.inputs.dumps import Dump, read_array
from tosa_lower.verifier.sources.base import Tensors


def files_of_taps(dump: Dump, pairing: Pairing, taps: Sequence[Tap]) -> dict[Tap, tuple[str, Path]]:
    """The name and file of each tap that the dump has: by the source's name, or the graph's."""
    source = pairing.source
    names = list(source.index_of)
    # Names that differ only in punctuation would share a file, so these get numbers.
    stems = dict(zip(names, safe_file_names(names, ""), strict=True))
    found = {}
    for tap in taps:
        name = source.tensors[tap.tensor].name
        candidates = [] if pairing.is_namesake(name, tap) else [name]
        if tap.is_shifted or tap.steps:
            candidates.append(str(Holding(name, tap.steps, tap.is_shifted)))
        if pairing.is_cut(tap):
            candidates.append(tap.value.name)
        is_numbered = not dump.has_manifest and stems[name] != safe_file_names([name], "")[0]
        for candidate in candidates:
            if path := dump.file(stems[name] if candidate == name and is_numbered else candidate):
                found[tap] = candidate, path
                break
    return found


def dumped_tensors(dump: Dump, pairing: Pairing, taps: Sequence[Tap]) -> Tensors:
    """The tensors of these taps, in the source's own type and layout."""
    found, tensors = files_of_taps(dump, pairing, taps), {}
    for tap in taps:
        wanted, dtype = pairing.source.tensors[tap.tensor].name, tap.info.dtype.numpy
        if tap not in found:
            raise InputError(printable(f'{dump.folder}: it has no file for "{wanted}"'))
        name, path = found[tap]
        if name == wanted:
            tensors[tap.tensor] = read_array(path, name, dtype, tap.info.shape)
        else:
            tensors[tap.tensor] = tap.to_source(read_array(path, name, dtype, tap.held_shape))
    return tensors
