"""`Runner`: a TOSA graph, prepared for evaluation."""

import difflib
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast, get_args, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

import tosa_lower.serializer.reader  # noqa: F401 (now, so that no fork finds it half imported)
from tosa_lower import serializer
from tosa_lower.api.boundary import Port, by_name, ports_of
from tosa_lower.api.inputs.fitting import fitted, unsigned_warning
from tosa_lower.errors import InputError, printable
from tosa_lower.files import StrPath, is_folder
from tosa_lower.reference_runner.boundary import Inputs, accepted, in_order
from tosa_lower.reference_runner.engines import Engine
from tosa_lower.reference_runner.evaluator import CustomFunctions
from tosa_lower.reference_runner.interrupts import Turns
from tosa_lower.reference_runner.prepared import Prepared
from tosa_lower.tosa_ir import Description, DType, Graph, Limits, Value, check
from tosa_lower.tosa_ir.naming import assign_names
from tosa_lower.tosa_ir.types import Array, Shape

if TYPE_CHECKING:
    from tosa_lower.api.parts import PartBackend, Partition
    from tosa_lower.api.plugin import Plugin

__all__ = ["Runner"]


@runtime_checkable
class Serializable(Protocol):
    def to_bytes(self) -> bytes: ...


Source = Graph | Serializable | StrPath | bytes | bytearray | memoryview


class Runner:
    """Evaluates a TOSA graph: a path, a file's bytes, a `Graph`, or what `convert` returns.

    `engine` is "numpy", "compiled", or "auto" to use the compiled one where it is installed and
    pays off; the results are the same. `threads` bounds the cores used. `custom` maps the name of
    a CUSTOM operator, or its (domain, name), to `function(inputs, attributes) -> outputs`, and
    `plugins` adds the functions of plug-ins.

    A `Partition`, or its folder, runs as one graph. `backend(part)` is then called once for each of
    the target's parts. It returns a function from the part's inputs to its outputs, or None to
    leave the part to this Runner. `backend` may also map the names of any parts to such functions.

    Variables keep their values from one run to the next. Separate Runners work from separate
    threads, and calls on one Runner take turns. After Ctrl-C, or in a forked child, a Runner still
    works, and its variables are those from before the unfinished run or those from after it.
    """

    def __init__(
        self,
        graph: "Source | Partition",
        *,
        engine: Engine = "auto",
        threads: int | None = None,
        limits: Limits | None = None,
        custom: CustomFunctions | None = None,
        plugins: "Iterable[Plugin | str | Path]" = (),
        backend: "PartBackend | None" = None,
    ) -> None:
        if engine not in get_args(Engine):
            raise InputError(f"engine must be one of {', '.join(get_args(Engine))}, not {engine!r}")
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise InputError(f"threads must be a whole number from 1 up, not {threads!r}")
        self._engine, self._threads = engine, threads
        self._limits = limits or Limits()
        self._custom = dict(custom or {})
        if plugins:
            from tosa_lower.api.plugin import functions_of, load_plugins  # it loads the converter

            self._custom = functions_of(load_plugins(plugins)) | self._custom
        self._graph, part_functions = _load(graph, self._limits, backend)
        self._custom.update(part_functions)
        self._turns = Turns()
        self._prepared: Prepared | None = None
        self._runs_expected: int | None = None
        if "main" not in self._graph.blocks:
            check(self._graph).raise_if_invalid()
        self._input_ports, self._output_ports = ports_of(self._graph)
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

    def run(self, inputs: Inputs = (), *, real: bool = False) -> list[Array]:
        """The outputs for `inputs`: a list in the graph's order, or a mapping by name.

        Signature names will do as names. With `real`, inputs hold real values, which are quantized
        and may lack their batch axis, and quantized outputs come back as float32 real values.
        """

        def run_once() -> list[Array]:
            arrays, prepared = self._accept(inputs, real)
            return self._evaluate(prepared, arrays, prepared.graph.main.outputs)

        outputs = self._turns.take(run_once)
        return list(map(Port.to_real, self._output_ports, outputs)) if real else outputs

    def run_tensors(
        self, inputs: Inputs = (), names: Iterable[str] | None = None, *, real: bool = False
    ) -> dict[str, Array]:
        """Run once, as `run` does, and give any tensors of the entry block by name.

        Without `names`, give the inputs and every tensor that the graph computes. With `real`,
        the graph's inputs and outputs are real values; other tensors' scales are unknown.
        """
        ports = by_name([*self._input_ports, *self._output_ports])

        def run_once() -> dict[str, Array]:
            arrays, prepared = self._accept(inputs, real)
            if names is None:
                wanted = inner_tensors(prepared.graph)
            else:
                wanted = _named(prepared.graph, [names] if isinstance(names, str) else names, ports)
            held = sum(value.nbytes for value in wanted.values())
            self._limits.require("memory_bytes", held, "the bytes of the tensors asked for")
            results = self._evaluate(prepared, arrays, list(wanted.values()))
            return dict(zip(wanted, results, strict=True))

        tensors = self._turns.take(run_once)
        for name in tensors.keys() & ports.keys() if real else ():
            tensors[name] = ports[name].to_real(tensors[name])
        return tensors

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

    def _accept(self, inputs: Inputs, real: bool) -> tuple[list[Array], Prepared]:
        if not real and self._prepared and self._prepared.takes_as_they_are(inputs):
            return cast("list[Array]", inputs), self._prepared
        ports = self._input_ports
        given = in_order(self._graph.main.inputs, _under_own_names(inputs, ports))
        for port in (*ports, *self._output_ports) if real else ():
            port.require_meaning()
        arrays = list(map(_from_real if real else _from_codes, ports, given))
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


def _load(
    source: "Source | Partition", limits: Limits, backend: "PartBackend | None"
) -> tuple[Graph, CustomFunctions]:
    """The graph, and the functions that stand in it for the parts which `backend` takes."""
    if (graph := _whole_graph(source, limits)) is not None:
        if backend is not None:
            raise InputError("a backend takes the parts of a partition, and this is a whole graph")
        return graph, {}
    from tosa_lower.api.parts import Partition, runnable  # most runs never need it

    if isinstance(source, str | os.PathLike):
        source = Partition.load(source, limits)
    if not isinstance(source, Partition):
        raise InputError(
            "a Runner takes a path, bytes, a Graph or convert's result, or else a Partition, "
            f"not {type(source).__name__}"
        )
    return runnable(source, backend)


def _whole_graph(source: object, limits: Limits) -> Graph | None:
    if isinstance(source, Graph):
        return source
    if isinstance(source, str | os.PathLike) and not is_folder(source):
        return serializer.read(source, limits)
    if isinstance(source, bytes | bytearray | memoryview):
        return serializer.from_bytes(bytes(source), limits=limits)
    if isinstance(source, Serializable) and not isinstance(source, int):
        return serializer.from_bytes(source.to_bytes(), limits=limits)
    return None


def _under_own_names(inputs: Inputs, ports: Sequence[Port]) -> Inputs:
    if not isinstance(inputs, Mapping):
        return inputs
    known, renamed = by_name(ports), {}
    for name, array in inputs.items():
        own = known[name].value.name if name in known else name
        if own in renamed:
            raise InputError(f"input {known[name]} is given twice")
        renamed[own] = array
    return renamed


def _from_codes(port: Port, given: ArrayLike) -> Array:
    if isinstance(given, np.ndarray) and port.changes_meaning_of(given):
        warnings.warn(unsigned_warning(port, given, "real=True"), stacklevel=2)
    return accepted(port.value, given)


def _from_real(port: Port, given: ArrayLike) -> Array:
    try:
        array = np.asarray(given)
    except ValueError as problem:
        raise InputError(f"input {port}: {problem}") from None
    return fitted(port, array, real=True, warn=lambda _, text: warnings.warn(text, stacklevel=2))


def _tensors(graph: Graph) -> dict[str, Value]:
    """By the names that a file gives them, and so `inspect` shows."""
    return {name: value for value, name in assign_names(graph.main, count()).items()}


def inner_tensors(graph: Graph) -> dict[str, Value]:
    """The inputs and every tensor that the entry block computes, by name."""
    named = _tensors(graph)
    inner = {
        name: value
        for name, value in named.items()
        if not value.is_constant and value.variable is None and value.dtype is not DType.SHAPE
    }
    return inner | {name: value for name, value in named.items() if value in graph.main.outputs}


def _named(graph: Graph, names: Iterable[str], ports: Mapping[str, Port]) -> dict[str, Value]:
    """A signature name is that of an output before an input's, and wins over an inner tensor's."""
    values = _tensors(graph) | {value.name: value for value in graph.main.outputs}
    values |= {name: values[port.value.name] for name, port in ports.items() if name}
    chosen = {}
    for name in names:
        if name not in values:
            similar = difflib.get_close_matches(name, values, n=1)
            hint = f"; did you mean {similar[0]!r}?" if similar else ""
            raise InputError(f"the graph has no tensor {name!r}{hint}")
        chosen[name] = values[name]
    return chosen
