"""`Runner`: a TOSA graph, prepared for evaluation."""

import difflib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, get_args, runtime_checkable

from numpy.typing import ArrayLike

import tosa_lower.serializer.reader  # noqa: F401 (now, so that no fork finds it half imported)
from tosa_lower import serializer
from tosa_lower.errors import InputError, printable
from tosa_lower.files import StrPath
from tosa_lower.reference_runner.boundary import Inputs, accepted, in_order
from tosa_lower.reference_runner.engines import Engine
from tosa_lower.reference_runner.evaluator import CustomFunctions
from tosa_lower.reference_runner.interrupts import Turns
from tosa_lower.reference_runner.prepared import Prepared
from tosa_lower.tosa_ir import Description, DType, Graph, Limits, Value, check
from tosa_lower.tosa_ir.types import Array, Shape

__all__ = ["Runner"]


@runtime_checkable
class Serializable(Protocol):
    def to_bytes(self) -> bytes: ...


Source = Graph | Serializable | StrPath | bytes | bytearray | memoryview


class Runner:
    """Evaluates a TOSA graph: a path, a file's bytes, a `Graph`, or what `convert` returns.

    `engine` is "numpy", "compiled", or "auto" to use the compiled one where it is installed and
    pays off; the results are the same. `threads` bounds the cores used. `custom` maps the name of
    a CUSTOM operator, or its (domain, name), to `function(inputs, attributes) -> outputs`.

    Variables keep their values from one run to the next. Separate Runners work from separate
    threads, and calls on one Runner take turns. After Ctrl-C, or in a forked child, a Runner still
    works, and its variables are those from before the unfinished run or those from after it.
    """

    def __init__(
        self,
        graph: Source,
        *,
        engine: Engine = "auto",
        threads: int | None = None,
        limits: Limits | None = None,
        custom: CustomFunctions | None = None,
    ) -> None:
        if engine not in get_args(Engine):
            raise InputError(f"engine must be one of {', '.join(get_args(Engine))}, not {engine!r}")
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise InputError(f"threads must be a whole number from 1 up, not {threads!r}")
        self._engine, self._threads = engine, threads
        self._limits = limits or Limits()
        self._custom = dict(custom or {})
        self._graph = _load(graph, self._limits)
        self._turns = Turns()
        self._prepared: Prepared | None = None
        self._runs_expected: int | None = None
        if "main" not in self._graph.blocks:
            check(self._graph).raise_if_invalid()
        if not any(-1 in value.shape for value in self.inputs):
            self._prepare([value.shape for value in self.inputs])
        self._declared: dict[str, Value] = {}
        for value in self._graph.variables():
            if value.data is not None or value.variable not in self._declared:
                self._declared[value.variable or ""] = value
        self._variables: dict[str, Array] = {}
        self.reset()

    @property
    def inputs(self) -> list[Value]:
        """The graph's inputs in order, each with a `name`, a `dtype` and a `shape`."""
        return list(self._graph.main.inputs)

    @property
    def outputs(self) -> list[Value]:
        """The graph's outputs in order."""
        return list(self._graph.main.outputs)

    @property
    def description(self) -> Description | None:
        """Each input's and output's source type, scale, zero point and signature name, if known."""
        return self._graph.current_description()

    @property
    def engine(self) -> str:
        """The engine now in use: "numpy" or "compiled"."""
        is_compiled = self._prepared.is_compiled if self._prepared else self._engine == "compiled"
        return "compiled" if is_compiled else "numpy"

    def expect_runs(self, count: int) -> None:
        """Say how many runs are coming, so that the "auto" engine need not guess."""
        self._runs_expected = count

    def run(self, inputs: Inputs = ()) -> list[Array]:
        """The outputs for `inputs`: a list in the graph's order, or a mapping by name."""

        def run_once() -> list[Array]:
            arrays, prepared = self._accept(inputs)
            return self._evaluate(prepared, arrays, prepared.graph.main.outputs)

        return self._turns.take(run_once)

    def run_tensors(
        self, inputs: Inputs = (), names: Iterable[str] | None = None
    ) -> dict[str, Array]:
        """Run once, as `run` does, and give any tensors of the entry block by name.

        Without `names`, give the inputs and every tensor that the graph computes.
        """

        def run_once() -> dict[str, Array]:
            arrays, prepared = self._accept(inputs)
            wanted = _named(prepared.graph, [names] if isinstance(names, str) else names)
            held = sum(value.nbytes for value in wanted.values())
            self._limits.require("memory_bytes", held, "the bytes of the tensors asked for")
            results = self._evaluate(prepared, arrays, list(wanted.values()))
            return dict(zip(wanted, results, strict=True))

        return self._turns.take(run_once)

    @property
    def state(self) -> dict[str, Array]:
        """A copy of the variables, by name. Assign such a mapping to set them."""
        variables = self._turns.take(lambda: self._variables)
        return {name: array.copy() for name, array in variables.items()}

    @state.setter
    def state(self, variables: Mapping[str, ArrayLike]) -> None:
        if unknown := [name for name in variables if name not in self._declared]:
            raise InputError(f"the graph has no variable {unknown[0]!r}")
        if missing := [name for name in self._initial_state() if name not in variables]:
            raise InputError(f"variable {missing[0]!r} is missing")
        checked = {
            name: accepted(self._declared[name], array, "variable").copy()
            for name, array in variables.items()
        }
        self._replace_state(checked)

    def reset(self) -> None:
        """Give the variables their initial values."""
        self._replace_state(self._initial_state())

    def save_state(self, path: StrPath) -> None:
        """Write the variables to a file, which appears only once it is complete."""
        from tosa_lower.api.state_file import write_state

        write_state(path, self.state)

    def load_state(self, path: StrPath) -> None:
        """Set the variables from a file that `save_state` wrote. A refused file changes none."""
        from tosa_lower.api.state_file import read_state

        variables = read_state(path)
        try:
            self.state = variables
        except InputError as problem:
            raise InputError(f"{printable(str(path))}: {problem}") from None

    def _replace_state(self, variables: dict[str, Array]) -> None:
        def replace() -> None:
            self._variables = variables

        self._turns.take(replace)

    def _initial_state(self) -> dict[str, Array]:
        return {name: v.data for name, v in self._declared.items() if v.data is not None}

    def _accept(self, inputs: Inputs) -> tuple[list[Array], Prepared]:
        declared = self._graph.main.inputs
        arrays = list(map(accepted, declared, in_order(declared, inputs)))
        return arrays, self._prepare([array.shape for array in arrays])

    def _prepare(self, shapes: list[Shape]) -> Prepared:
        if self._prepared is None or self._prepared.shapes != shapes:
            options = self._engine, self._threads, self._limits, self._custom
            self._prepared = Prepared(self._graph, shapes, *options)
        return self._prepared

    def _evaluate(
        self, prepared: Prepared, arrays: list[Array], wanted: Sequence[Value]
    ) -> list[Array]:
        variables = dict(self._variables)  # so that a run changes all of them or none
        results = prepared.run(arrays, variables, wanted, self._runs_expected)
        self._variables = variables
        return results


def _load(source: Source, limits: Limits) -> Graph:
    if isinstance(source, Graph):
        return source
    if isinstance(source, str | os.PathLike):
        return serializer.read(source, limits)
    if isinstance(source, bytes | bytearray | memoryview):
        return serializer.from_bytes(bytes(source), limits=limits)
    if isinstance(source, Serializable) and not isinstance(source, int):
        return serializer.from_bytes(source.to_bytes(), limits=limits)
    raise InputError(
        f"a Runner takes a path, bytes, a Graph or convert's result, not {type(source).__name__}"
    )


def _named(graph: Graph, names: Iterable[str] | None) -> dict[str, Value]:
    computed = [value for operator in graph.main.operators for value in operator.outputs]
    values = {value.name: value for value in (*graph.main.inputs, *computed) if value.name}
    if names is None:
        inner = {
            name: value
            for name, value in values.items()
            if not value.is_constant and value.variable is None and value.dtype is not DType.SHAPE
        }
        return inner | {value.name: value for value in graph.main.outputs}
    values |= {value.name: value for value in graph.main.outputs}
    chosen = {}
    for name in names:
        if name not in values:
            similar = difflib.get_close_matches(name, values, n=1)
            hint = f"; did you mean {similar[0]!r}?" if similar else ""
            raise InputError(f"the graph has no tensor {name!r}{hint}")
        chosen[name] = values[name]
    return chosen
