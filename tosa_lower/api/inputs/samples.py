"""What `--input` names: one sample, a stack of them in an array, or a folder of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from tosa_lower.api.arrays import load_npz, reading
from tosa_lower.api.boundary import Port, by_name
from tosa_lower.api.inputs.fitting import Warn, fitted, layout_of
from tosa_lower.api.inputs.folders import SampleFolder, warn_of_doubtful_pairs
from tosa_lower.api.inputs.images import (
    IMAGE_SUFFIXES,
    OTHER_IMAGE_SUFFIXES,
    ImageInput,
    ImageScaling,
)
from tosa_lower.api.inputs.stored import RAW_SUFFIXES, StoredArray, load_raw
from tosa_lower.errors import InputError, naming, printable
from tosa_lower.tosa_ir.types import Array

_NO_SCALING = ImageScaling()


class _Feed:
    """One --input, and the inputs of the graph that it feeds."""

    def __init__(self, path: Path, folder: SampleFolder | None, ports: list[Port]) -> None:
        self.path, self.folder, self.ports = path, folder, ports
        #: What a single file holds for each port. A folder's files are read as they are needed.
        self.arrays: list[Array | StoredArray] = []


class Samples:
    """The inputs of each run. Whatever is given once is used for every sample.

    `layout` is "single", "folder", "stack" for arrays with an extra first axis, or "batch" for
    arrays whose first axis is longer than the graph's batch of 1. With `real`, arrays hold real
    values. `warn` hears of each doubt once. In a folder, the files in `ignored` are no samples.
    """

    def __init__(
        self,
        ports: Sequence[Port],
        arguments: Sequence[str],
        *,
        real: bool = False,
        scaling: ImageScaling = _NO_SCALING,
        warn: Callable[[str], None],
        ignored: Sequence[Path] = (),
    ) -> None:
        self._ports, self._real, self._scaling = ports, real, scaling
        self._warn = _once(warn)
        self._images: dict[Port, ImageInput] = {}
        self._feeds = self._assigned(arguments, ignored)
        self.folders = [feed.folder for feed in self._feeds if feed.folder]
        self.layout, self.names = self._layout_and_names()
        warn_of_doubtful_pairs(self.folders, self._warn)

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[list[Array]]:
        for index in range(len(self)):
            sample = {port: x for feed in self._feeds for port, x in self._sample(feed, index)}
            yield [sample[port] for port in self._ports]

    @property
    def image_notes(self) -> list[str]:
        """How the images for each input are scaled."""
        return list(map(str, self._images.values()))

    def paths(self) -> Iterator[Path]:
        """Every file and folder that is read."""
        yield from (feed.path for feed in self._feeds)
        for folder in self.folders:
            yield from (*folder.subfolders, *folder.files)

    def _assigned(self, arguments: Sequence[str], ignored: Sequence[Path]) -> list[_Feed]:
        """Inputs given by name come first; the other arguments fill the rest in order."""
        waiting, feeds = list(self._ports), []
        split = [_split(argument, self._ports) for argument in arguments]
        for named, path in sorted(split, key=lambda pair: pair[0] is None):
            with reading(path, "an input", is_folder=True):
                folder = SampleFolder(path, self._warn, ignored) if path.is_dir() else None
            first = folder.files[0] if folder else path
            archive = load_npz(first) if first.suffix.lower() == ".npz" else None
            if named and named not in waiting:
                raise InputError(f"input {named} is given twice")
            ports = [named] if named else _wanted(archive, waiting)
            if not ports:
                takes = _takes(self._ports)
                raise InputError(f"{printable(str(path))}: no input is left for it; {takes}")
            feed = _Feed(path, folder, ports)
            if not folder:
                feed.arrays = self._load(path, ports, archive)
            elif first.suffix.lower() in IMAGE_SUFFIXES:
                self._image_input(first, ports[0])
            feeds.append(feed)
            waiting = [port for port in waiting if port not in ports]
        if waiting:
            raise InputError(f"no --input is given for {_listed(waiting)}")
        return feeds

    def _image_input(self, path: Path, port: Port) -> ImageInput:
        if port not in self._images:
            with naming(str(path)):
                self._images[port] = ImageInput(port, self._scaling)
        return self._images[port]

    def _load(
        self, path: Path, ports: Sequence[Port], archive: Mapping[str, Array] | None = None
    ) -> list[Array | StoredArray]:
        suffix = path.suffix.lower()
        if suffix == ".npz":
            return list(_matched(path, load_npz(path) if archive is None else archive, ports))
        if len(ports) > 1:
            raise InputError(printable(f"{path}: it holds one array, for {_listed(ports)}"))
        if suffix in IMAGE_SUFFIXES:
            return [self._image_input(path, ports[0]).load(path)]
        if suffix in OTHER_IMAGE_SUFFIXES:
            raise InputError(printable(f"{path}: only PNG and JPEG images are read; save it so"))
        if suffix in RAW_SUFFIXES and not _is_npy(path):
            return [load_raw(path, ports[0], real=self._real)]
        return [StoredArray(path)]

    def _layout_and_names(self) -> tuple[str, list[str]]:
        counts, layouts = {str(folder.path): len(folder.files) for folder in self.folders}, []
        for feed in self._feeds:
            for port, array in zip(feed.ports, feed.arrays, strict=False):
                if (layout := layout_of(port.value, array.shape)) != "single":
                    counts[f"{feed.path} for {port}"] = array.shape[0]
                    layouts.append(layout)
        if len(set(counts.values())) > 1 or 0 in counts.values():
            found = printable(", ".join(f"{count} in {where}" for where, count in counts.items()))
            raise InputError(f"every input needs the same number of samples, 1 or more: {found}")
        if self.folders:
            return "folder", self.folders[0].output_names()
        if layouts:
            return layouts[0], [str(index) for index in range(max(counts.values()))]
        return "single", [""]

    def _sample(self, feed: _Feed, index: int) -> Iterator[tuple[Port, Array]]:
        path = feed.folder.files[index] if feed.folder else feed.path
        arrays = self._load(path, feed.ports) if feed.folder else feed.arrays
        # An image has been quantized already.
        real = self._real and path.suffix.lower() not in IMAGE_SUFFIXES
        for port, stored in zip(feed.ports, arrays, strict=True):
            layout = "single" if feed.folder else layout_of(port.value, stored.shape)
            if layout == "single":
                array = stored.whole() if isinstance(stored, StoredArray) else stored
            else:
                array = stored[index : index + 1]
                array = array[0, ...] if layout == "stack" else array
            with naming(str(path)):
                array = fitted(port, array, real=real, warn=self._warn)
            yield port, array


def _once(warn: Callable[[str], None]) -> Warn:
    topics: set[str] = set()

    def warn_once(topic: str, message: str) -> None:
        if topic not in topics:
            topics.add(topic)
            warn(message)

    return warn_once


def _is_npy(path: Path) -> bool:
    with reading(path, "raw bytes"), path.open("rb") as file:
        return file.read(6) == b"\x93NUMPY"


def _listed(ports: Sequence[Port]) -> str:
    return ", ".join(map(str, ports))


def _takes(ports: Sequence[Port]) -> str:
    return f"the graph takes {_listed(ports) or 'no inputs'}"


def _split(argument: str, ports: Sequence[Port]) -> tuple[Port | None, Path]:
    """Names and paths may both contain "=", so the graph's own names decide."""
    names = by_name(ports)
    for name in sorted(names, key=len, reverse=True):
        if argument.startswith(f"{name}="):
            return names[name], Path(argument.removeprefix(f"{name}=")).expanduser()
    if "=" in argument and not Path(argument).exists():
        name = argument.partition("=")[0]
        raise InputError(printable(f'there is no input "{name}"; {_takes(ports)}'))
    return None, Path(argument)


def _wanted(archive: Mapping[str, Array] | None, waiting: list[Port]) -> list[Port]:
    """The inputs that a file without NAME= feeds: those that it names, or else the next ones."""
    if archive is None:
        return waiting[:1]
    named = {port for name, port in by_name(waiting).items() if name in archive}
    return [port for port in waiting if port in named] or waiting[: len(archive)]


def _matched(path: Path, archive: Mapping[str, Array], ports: Sequence[Port]) -> list[Array]:
    """An archive's arrays for `ports`: by name, or in order if it uses none of their names."""
    named = {port: archive[name] for name, port in by_name(ports).items() if name in archive}
    if len(named) == len(ports):
        return [named[port] for port in ports]
    if named or len(archive) != len(ports):
        held = f"it holds the arrays {list(archive)}, for {_listed(ports)}"
        raise InputError(printable(f"{path}: {held}; save each under the name of its input"))
    return list(archive.values())
