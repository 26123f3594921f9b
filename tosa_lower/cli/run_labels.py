"""`run --labels`: which output is judged, and against what."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from tosa_lower.api.boundary import Port, by_name
from tosa_lower.api.inputs.samples import Samples
from tosa_lower.api.labels.accuracy import Accuracy
from tosa_lower.api.labels.classes import Classes
from tosa_lower.api.labels.sources import labels_from_file, labels_from_subfolders
from tosa_lower.cli.console import warn
from tosa_lower.errors import InputError, naming, printable
from tosa_lower.tosa_ir.types import Array


class Grading:
    """The labels of `samples`, and the accuracy so far."""

    def __init__(self, args: argparse.Namespace, outputs: Sequence[Port], samples: Samples) -> None:
        with naming(args.graph):
            port = _judged(outputs, args.scores)
            self.accuracy, self._position = Accuracy(port), outputs.index(port)
        count, path, self.note = self.accuracy.class_count, Path(args.labels), ""
        classes = Classes.from_file(Path(args.classes), count) if args.classes else Classes(count)
        if args.labels and not path.is_dir():
            self._labels = labels_from_file(path, samples, classes, warn)
            return
        folders = [f for f in samples.folders if not args.labels or f.path.samefile(path)]
        if not folders:
            raise InputError("--labels needs a file, or an --input with a subfolder for each class")
        self._labels, self.note = labels_from_subfolders(folders[0], classes)

    def add(self, index: int, outputs: Sequence[Array]) -> None:
        self.accuracy.add(outputs[self._position], self._labels[index])


def _judged(outputs: Sequence[Port], name: str | None) -> Port:
    if name is None and len(outputs) == 1:
        return outputs[0]
    if port := by_name(outputs).get(name or ""):
        return port
    fault = "it has several outputs" if name is None else f'it has no output "{printable(name)}"'
    raise InputError(f"{fault}; give --scores one of {', '.join(map(str, outputs))}")
