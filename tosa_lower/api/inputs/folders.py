"""The samples in a folder, or in its subfolders, and how several folders pair up."""

from collections.abc import Sequence
from pathlib import Path

from tosa_lower.api.arrays import natural_order, reading, safe_file_names
from tosa_lower.api.inputs.fitting import Warn
from tosa_lower.api.inputs.images import IMAGE_SUFFIXES, OTHER_IMAGE_SUFFIXES
from tosa_lower.api.inputs.stored import RAW_SUFFIXES
from tosa_lower.errors import InputError, printable

_ARRAY_SUFFIXES = (".npy", ".npz")


class SampleFolder:
    """A sample for each file. If it has none itself, those of its subfolders, one for each class.

    Files come in the order 1, 2, 10. Hidden ones, and those in `ignored`, are passed over.
    """

    def __init__(self, path: Path, warn: Warn, ignored: Sequence[Path] = ()) -> None:
        self.path, self._warn, self._ignored = path, warn, ignored
        self.files, self.subfolders = self._samples_in(path), list[Path]()
        if not self.files:
            with reading(path, "a folder", is_folder=True):
                self.subfolders = [entry for entry in _entries(path) if entry.is_dir()]
            self.files = [file for folder in self.subfolders for file in self._samples_in(folder)]
        if not self.files:
            raise InputError(
                printable(f"{path}: this folder has no .npy or .npz file, no .bin and no image")
            )

    def stems(self) -> list[str]:
        """Each file's path within the folder, without its suffix."""
        return [file.relative_to(self.path).with_suffix("").as_posix() for file in self.files]

    def output_names(self) -> list[str]:
        """A folder's name for each sample's results."""
        return safe_file_names(self.stems(), "")

    def _samples_in(self, folder: Path) -> list[Path]:
        entries = [entry for entry in _entries(folder) if not self._is_ignored(entry)]
        arrays, images, raw, unread = (
            [entry for entry in entries if entry.suffix.lower() in suffixes]
            for suffixes in (_ARRAY_SUFFIXES, IMAGE_SUFFIXES, RAW_SUFFIXES, OTHER_IMAGE_SUFFIXES)
        )
        if arrays and images:
            raise InputError(printable(f"{folder}: this folder has both images and arrays"))
        if unread and not arrays:
            message = f"{unread[0]} and its like are left out: only PNG and JPEG images are read"
            self._warn(f"unread {self.path}", printable(message))
        return arrays or images or raw

    def _is_ignored(self, entry: Path) -> bool:
        return any(
            entry.name == path.name and entry.resolve() == path.resolve() for path in self._ignored
        )


def _entries(folder: Path) -> list[Path]:
    with reading(folder, "a folder", is_folder=True):
        return sorted((path for path in folder.iterdir() if path.name[0] != "."), key=natural_order)


def warn_of_doubtful_pairs(folders: Sequence[SampleFolder], warn: Warn) -> None:
    """Folders pair in order. Names that overlap in part suggest that a file is missing in each."""
    for other in folders[1:]:
        ours, theirs = folders[0].stems(), other.stems()
        if set(ours) & set(theirs) and set(ours) != set(theirs):
            first = next(i for i, stem in enumerate(ours) if stem != theirs[i])
            message = (
                f"{folders[0].path} and {other.path} share only some of their file names, and are"
                f" paired in order: {folders[0].files[first]} goes with {other.files[first]}"
            )
            warn(f"pairs {other.path}", printable(message))
