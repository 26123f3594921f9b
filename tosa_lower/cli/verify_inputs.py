"""What `verify --input` names: all that `run` takes, and images."""

from collections.abc import Sequence
from pathlib import Path

from tosa_lower.api.arrays import natural_order, save_stacks
from tosa_lower.api.inputs.images import SUFFIXES, ImageInput, Range
from tosa_lower.api.inputs.samples import Samples, split_argument
from tosa_lower.cli.progress import tracked
from tosa_lower.errors import InputError, printable
from tosa_lower.verifier.inputs.streams import input_values
from tosa_lower.verifier.sources.base import Source


def given_inputs(
    source: Source, arguments: Sequence[str], real_range: Range | None, scratch: Path
) -> tuple[Samples | None, list[str]]:
    """The samples, and how any images were scaled. Images become arrays in `scratch`."""
    values, notes = input_values(source), []
    split = [split_argument(argument, values) for argument in arguments]
    unnamed = iter([value for value in values if all(value is not named for named, _ in split)])
    rewritten = list(arguments)
    for position, (named, path) in enumerate(split):
        value = named or next(unnamed, None)
        if not (files := _images_at(path)):
            continue
        if value is None:
            raise InputError(f"{printable(str(path))}: no input is left for it")
        image = ImageInput(value.name, source.info(source.index_of[value.name]), real_range)
        arrays = ([image.load(file)] for file in tracked(files, "reading images"))
        stack = scratch / f"images{position}.npy"
        save_stacks([stack], arrays, len(files), along_batch=value.shape[:1] == (1,))
        rewritten[position] = f"{value.name}={stack}"
        notes.append(str(image))
    if real_range and not notes:
        raise InputError("--image-range needs a PNG or JPEG image as --input")
    return Samples(values, rewritten) if arguments else None, notes


def _images_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.suffix.lower() in SUFFIXES else []
    files = [file for file in path.glob("[!.]*") if file.suffix.lower() in SUFFIXES]
    if files and any(path.glob("*.np[yz]")):
        raise InputError(f"{printable(str(path))}: this folder has both images and arrays")
    return sorted(files, key=natural_order)
