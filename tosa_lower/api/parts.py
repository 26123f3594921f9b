"""`Partition`: a graph in parts, to save, to load and to run."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from tosa_lower.api.manifest import MANIFEST, StoredPartition, read_folder, write_folder
from tosa_lower.errors import InputError, InvalidGraphError, ModelFileError, naming, printable
from tosa_lower.files import StrPath
from tosa_lower.partitioning.joining import PART_DOMAIN, joined
from tosa_lower.partitioning.parts import CarriedState, GraphPart
from tosa_lower.partitioning.report import report_lines, report_of
from tosa_lower.reference_runner.boundary import accepted
from tosa_lower.reference_runner.evaluator import CustomFunction, CustomFunctions
from tosa_lower.tosa_ir import Graph, Limits, Operator
from tosa_lower.tosa_ir.types import Array

#: Runs one part: from the arrays of its inputs to those of its outputs.
PartFunction = Callable[[list[Array]], Sequence[ArrayLike]]
#: Gives the function for a part of the target's, or None. Or else, functions by the parts' names.
PartBackend = Callable[[GraphPart], PartFunction | None] | Mapping[str, PartFunction]


class Partition:
    """A graph in parts for a target and parts for its host. `Runner` runs them as one.

    Printing it gives the report for people.
    """

    def __init__(self, stored: StoredPartition, notes: Sequence[str] = ()) -> None:
        self._stored = stored
        #: In the order in which they run.
        self.parts: tuple[GraphPart, ...] = tuple(stored.wiring.parts)
        #: The variables that no one part holds, which go from part to part as plain tensors.
        self.state: tuple[CarriedState, ...] = tuple(stored.wiring.state)
        #: What the conversion of the model had to say. A folder does not keep them.
        self.notes = tuple(notes)

    @classmethod
    def load(cls, folder: StrPath, limits: Limits | None = None) -> "Partition":
        """Read what `save` wrote. Raises ModelFileError if the parts do not fit together."""
        partition = cls(read_folder(Path(folder), limits))
        with naming(str(Path(folder, MANIFEST))):
            try:
                _ = partition.graph
            except InvalidGraphError as error:
                raise ModelFileError(f"{error}; partition the model again") from None
        return partition

    def save(self, folder: StrPath) -> None:
        """Write NAME.tosa for each part, and manifest.json. It replaces an earlier partition."""
        write_folder(Path(folder), self._stored)

    @property
    def graph(self) -> Graph:
        """A copy of the parts, as they are when this is first read, joined into one graph."""
        return self._joined[0]

    def part_of(self, operator: Operator) -> GraphPart | None:
        """The part of an operator of `graph`. Those that only carry `state` have none."""
        return self._joined[1].get(operator)

    def report(self) -> dict[str, Any]:
        """As JSON: the parts, the share of the work, what crosses, and why operators stayed."""
        return report_of(self._stored.wiring, self._stored.target)

    def __str__(self) -> str:
        return "\n".join(report_lines(self.report()))

    @cached_property
    def _joined(self) -> tuple[Graph, dict[Operator, GraphPart]]:
        return self._with_calls({})

    def _with_calls(
        self, parts: Mapping[GraphPart, object]
    ) -> tuple[Graph, dict[Operator, GraphPart]]:
        graph, owners = joined(self._stored.wiring, parts)
        graph.description = self._stored.description
        return graph, owners


def runnable(partition: Partition, backend: PartBackend | None) -> tuple[Graph, CustomFunctions]:
    """One graph with a CUSTOM for each part that the backend takes, and their functions."""
    by_name = {part.name: part for part in partition.parts}
    if isinstance(backend, Mapping):
        if unknown := [name for name in backend if name not in by_name]:
            raise InputError(f"there is no part {unknown[0]!r}; there are {', '.join(by_name)}")
        functions = {by_name[name]: function for name, function in backend.items()}
    elif backend is None or callable(backend):
        answers = {part: backend(part) for part in partition.parts if backend and part.on_target}
        functions = {part: answer for part, answer in answers.items() if answer is not None}
    else:
        raise InputError(f"a backend is a function or a mapping, not {type(backend).__name__}")
    graph, _ = partition._with_calls(functions)
    return graph, {(PART_DOMAIN, x.name): _checked(x, run) for x, run in functions.items()}


def _checked(part: GraphPart, function: PartFunction) -> CustomFunction:
    owner = f"the backend of part {printable(part.name)}"
    if not callable(function):
        raise InputError(f"{owner} gave {type(function).__name__}, not a function to run it")

    def run(inputs: list[Array], _: bytes) -> list[Array]:
        results = function(inputs)
        with naming(owner):
            if not isinstance(results, list | tuple) or len(results) != len(part.outputs):
                raise InputError(f"it must return a list of arrays, of length {len(part.outputs)}")
            return [accepted(x, y, "output") for x, y in zip(part.outputs, results, strict=True)]

    return run
