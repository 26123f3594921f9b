"""Finding each sample's label: in its subfolder's name, in an array, or in a text file."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from unicodedata import normalize

import numpy as np

from tosa_lower.api.arrays import load_npy
from tosa_lower.api.inputs.folders import SampleFolder
from tosa_lower.api.inputs.samples import Samples
from tosa_lower.api.labels.classes import Classes, whole_number
from tosa_lower.api.labels.table import LabelTable, SampleFinder
from tosa_lower.errors import InputError, printable


def labels_from_subfolders(folder: SampleFolder, classes: Classes) -> tuple[list[int], str]:
    """The labels, and a note if they rest on the order of the subfolders' names."""
    name, note = printable(str(folder.path)), ""
    names = sorted(subfolder.name for subfolder in folder.subfolders)
    used = [file.parent.name for file in folder.files]
    if not names:
        raise InputError(
            f"{name}: its samples are not in a subfolder for each class; give --labels a file"
        )
    if not classes.has_names and not all(map(classes.may_be_label, used)):
        if classes.count not in (None, len(names)):
            raise InputError(
                f"{name}: it has {len(names)} subfolders, but the graph scores {classes.count}"
                " classes; name them by number, or list every class's name with --classes"
            )
        classes = Classes(classes.count, [normalize("NFC", text) for text in names])
        note = (
            f'classes are numbered in the order of their names, from "{names[0]}" to'
            f' "{names[-1]}"; --classes changes that'
        )
    try:
        return list(map(classes.number_of, used)), note
    except ValueError as problem:
        raise InputError(f"{name}: of its subfolders, {printable(str(problem))}") from None


def labels_from_file(
    path: Path, samples: Samples, classes: Classes, warn: Callable[[str], None]
) -> list[int]:
    name, folder = printable(str(path)), next(iter(samples.folders), None)
    remark = ""
    if path.suffix.lower() in (".npz", ".json", ".xlsx"):
        raise InputError(f"{name}: labels are not read from this format; save them as .csv or .npy")
    if path.suffix.lower() == ".npy":
        labels = _from_array(path, classes, len(samples))
    else:
        table = LabelTable(path, classes)
        if named := table.named(*_finder(samples)):
            return named
        if folder and (cell := table.foreign_name()):
            fault = f'it names files such as "{cell}", but not each of those in {folder.path}'
            raise InputError(f"{name}: {printable(fault)}")
        remark = printable(table.header_remark())
        labels = table.in_order(len(samples))
    if len(labels) != len(samples):
        raise InputError(
            f"{name}: it has {len(labels):,} labels, for {len(samples):,} samples{remark}; give"
            " one for each in order, or a table of file names and labels"
        )
    if folder and folder.files != sorted(folder.files):
        warn(f"{name} names no files, so its labels go with them in the order 1, 2, 10")
    return labels


def _from_array(path: Path, classes: Classes, count: int) -> list[int]:
    """Class numbers or names, or one-hot rows."""
    array, name = load_npy(path), printable(str(path))
    if array.dtype.kind in "biuf" and array.shape == (count, classes.count) and classes.count != 1:
        if not (np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all()):
            raise InputError(f"{name}: each of its rows must have a single 1, and else zeros")
        array = array.argmax(axis=1)
    if array.squeeze().ndim > 1:
        raise InputError(f"{name}: it has the shape {list(array.shape)}, not [{count}]")
    try:
        numbers = array.astype(np.uint8) if array.dtype == bool else array
        return [classes.number_of(str(label)) for label in numbers.ravel().tolist()]
    except ValueError as problem:
        raise InputError(f"{name}: {printable(str(problem))}") from None


def _finder(samples: Samples) -> tuple[SampleFinder, list[str]]:
    """How a table may name a sample: by its place in a stack, or by any end of its file's path."""
    if samples.layout in ("stack", "batch"):
        count = len(samples)
        places = {index: index for index in range(count)}
        return lambda cell: places.get(_or_minus_one(cell)), [f"sample {i}" for i in places]
    if samples.folders:
        folder = samples.folders[0]
        paths = [file.relative_to(folder.path) for file in folder.files]
    else:
        paths = [Path(file.name) for file in samples.paths()][:1]
    has_subfolders = any(len(path.parts) > 1 for path in paths)
    spellings = [
        {
            normalize("NFC", text)
            for text in (p.as_posix(), p.with_suffix("").as_posix(), p.name, p.stem)
        }
        for p in paths
    ]
    uses = Counter(text for texts in spellings for text in texts)
    owners = {text: i for i, texts in enumerate(spellings) for text in texts if uses[text] == 1}
    # A spreadsheet drops the zeros of 0007.
    numbers = [_or_minus_one(path.stem) for path in paths]
    if -1 not in numbers and len(set(numbers)) == len(numbers):
        owners = {str(number): index for index, number in enumerate(numbers)} | owners

    def find(cell: str) -> int | None:
        parts = PurePosixPath(cell.replace("\\", "/")).parts
        ends = ["/".join(parts[-2:])]
        if len(parts) < 2 or not has_subfolders:
            ends.append("".join(parts[-1:]))
        return next((owners[end] for end in ends if end in owners), None)

    return find, [path.as_posix() for path in paths]


def _or_minus_one(text: str) -> int:
    number = whole_number(text)
    return -1 if number is None else number
