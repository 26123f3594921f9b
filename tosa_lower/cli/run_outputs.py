"""Where `run` writes: the outputs in the layout of the inputs, the dump, and the state."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tosa_lower.api.arrays import (
    DUMP_FORMAT,
    MANIFEST,
    earlier_dumps,
    safe_file_names,
    save_npy,
    save_stacks,
)
from tosa_lower.api.inputs.samples import Samples
from tosa_lower.cli.destinations import Destinations
from tosa_lower.files import StrPath, writing
from tosa_lower.tosa_ir.types import Array, Shape


def check_destinations(
    args: argparse.Namespace,
    graph_files: Sequence[StrPath],
    samples: Samples,
    files: Sequence[str],
    dumped: Iterable[str],
) -> None:
    """`files` are those of the outputs, and `dumped` names the tensors of a dump."""
    read = [*graph_files, args.load_state, args.labels, args.classes, *samples.paths()]
    destinations = Destinations(read, args.plugin)
    destinations.file("--save-state", args.save_state, updates=args.load_state)
    # Both write an output to a file of its name, which is harmless while it holds the same.
    is_shared = args.output == args.dump and not args.real
    output_flag, dump_flag = ("-o and --dump", "-o and --dump") if is_shared else ("-o", "--dump")
    if args.output:
        destinations.folder(output_flag, args.output)
        for folder in _at_risk(args.output, samples.names if samples.layout == "folder" else [""]):
            destinations.folder(output_flag, folder, files)
    if args.dump:
        destinations.folder(dump_flag, args.dump)
        destinations.record(dump_flag, args.dump / MANIFEST, DUMP_FORMAT)
        dump_files = safe_file_names(dumped)
        for folder in _at_risk(args.dump, samples.names):
            destinations.folder(dump_flag, folder, dump_files)
            destinations.record(dump_flag, folder / MANIFEST, DUMP_FORMAT)
        for path in earlier_dumps(args.dump):
            destinations.file(dump_flag, path)


def _at_risk(folder: Path, names: Sequence[str]) -> list[Path]:
    """Of the samples' subfolders, the first and those that exist. The others are like the first."""
    with writing(folder):
        return [folder / name for name in names if name == names[0] or (folder / name).exists()]


def remove_earlier_dumps(folder: Path) -> None:
    """`verify --against` would take what is left of them for a part of the new one."""
    for path in earlier_dumps(folder):
        with writing(path):
            path.unlink(missing_ok=True)
        if path.name == MANIFEST and path.parent != folder:
            with suppress(OSError):  # it also has files that are not ours
                path.parent.rmdir()


def write_outputs(
    results: Iterator[list[Array]], samples: Samples, folder: Path | None, files: Sequence[str]
) -> list[Shape]:
    """Go through all the results, and give the shapes in the files."""
    if folder is not None and samples.layout in ("stack", "batch"):
        paths = [folder / file for file in files]
        return save_stacks(paths, results, len(samples), along_batch=samples.layout == "batch")
    for name, outputs in zip(samples.names, results, strict=True):
        if folder is not None:
            for file, output in zip(files, outputs, strict=True):
                save_npy(folder / name / file, output)
    return [output.shape for output in outputs]
