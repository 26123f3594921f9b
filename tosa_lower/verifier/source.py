"""The part of a .tflite that is being verified. Tensors and operators go by their indices."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from tosa_lower.api.conversion import convert
from tosa_lower.api.plugin import converters_of, load_plugin
from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.errors import InputError, UnsupportedError, printable
from tosa_lower.files import StrPath, read_file
from tosa_lower.importers.tflite import import_model
from tosa_lower.importers.tflite.model import ABSENT, Model, SourceOperator, readable, union
from tosa_lower.importers.tflite.tensors import declare
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.objects import called_subgraphs

Tensors = dict[int, Array]

_SELECTION = ("signature", "shapes", "inputs", "outputs")


class Part(NamedTuple):
    """Some operators, the tensors that they must be given, and whether they keep state."""

    operators: list[int]
    inputs: list[int]
    outputs: list[int]
    is_stateful: bool


class Source:
    """A model as `convert` sees it under `options`, which are that function's keywords."""

    def __init__(self, model: StrPath | bytes, options: Mapping[str, Any]) -> None:
        is_path = isinstance(model, str | os.PathLike)
        self.given, self.name = model, str(model) if is_path else ""
        self.data = read_file(model) if isinstance(model, str | os.PathLike) else model
        if unknown := options.keys() - {*_SELECTION, "plugins", "target", "state", "optimize"}:
            raise InputError(f"there is no option {min(unknown)!r}")
        given = options.get("plugins", ())
        given = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        plugins = list(dict.fromkeys(map(load_plugin, given)))
        self.options = {**options, "plugins": plugins}
        selection = {key: options[key] for key in _SELECTION if key in options}
        self.network = import_model(
            self.data, self.name, converters=converters_of(plugins), **selection
        )
        self.model = Model(self.data)
        key = options.get("signature")
        self.subgraph_index = 0 if key is None else self.model.signatures[key].subgraph
        subgraph = self.model.subgraph(self.subgraph_index)
        self.tensors, self.operators = subgraph.tensors, subgraph.operators
        self.index_of = {tensor.name: index for index, tensor in enumerate(self.tensors)}
        self.producers = {t: index for index, op in enumerate(self.operators) for t in op.outputs}
        self.inputs = [self.index_of[name] for name in self.network.inputs]
        self.outputs = [self._output_index(name) for name in self.network.outputs]
        made = [tensor for layer in self.network.layers for tensor in layer.outputs]
        self._imported = {t.name: t for t in (*made, *self.network.inputs.values())}
        self.whole = self.part(self.outputs, self.inputs)

    def _output_index(self, name: str) -> int:
        while name not in self.index_of and name.endswith(":output"):
            name = name.removesuffix(":output")
        if name not in self.index_of:  # it stands for an operator that has no mapping
            convert(self.given, **self.options)
            raise UnsupportedError(f"{printable(name)} cannot be verified")
        return self.index_of[name]

    def info(self, tensor: int) -> TensorInfo:
        """A tensor's type, with the shape that follows from the shapes of the inputs."""
        if imported := self._imported.get(self.tensors[tensor].name):
            return imported.info
        declared = declare(self.model.subgraph(self.subgraph_index), tensor).info
        is_resized = self.options.get("shapes") and tensor in self.producers
        operands = self.operands(self.producers[tensor]) if is_resized else []
        # The importer has no tensor of this name, since the operator gives back its operand.
        return declared.with_shape(self.info(operands[0]).shape) if operands else declared

    def constant(self, tensor: int) -> Array | None:
        """What the file stores for a tensor."""
        if self.tensors[tensor].buffer is None or self.tensors[tensor].is_variable:
            return None
        return declare(self.model.subgraph(self.subgraph_index), tensor).data

    def is_folded(self, tensor: int) -> bool:
        """Whether a tensor is known before anything runs."""
        imported = self._imported.get(self.tensors[tensor].name)
        is_stored = self.tensors[tensor].buffer is not None
        return is_stored or (imported is not None and imported.data is not None)

    def is_needed(self, tensor: int) -> bool:
        """Whether an output depends on a tensor's elements, and not only on its shape."""
        return self.tensors[tensor].name in self._needed_names

    @cached_property
    def _needed_names(self) -> set[str]:
        return {tensor.name for tensor in self.network.needed()}

    def is_plain(self, tensor: int) -> bool:
        """Whether a tensor is one array of numbers."""
        return self.tensors[tensor].type not in ("RESOURCE", "VARIANT", "STRING", "COMPLEX64")

    def operands(self, operator: int) -> list[int]:
        """The inputs of an operator that are computed from the model's."""
        inputs = self.operators[operator].inputs
        return [t for t in inputs if t != ABSENT and self.is_plain(t) and not self.is_folded(t)]

    def origin(self, operator: int) -> str:
        """How messages and TOSA locations name an operator."""
        op = self.operators[operator]
        name = f' "{self.tensors[op.outputs[0]].name}"' if op.outputs else ""
        return printable(f"operator {operator} {op.type}{name}")

    def part(self, outputs: Iterable[int], given: Collection[int]) -> Part:
        """What computes `outputs` from those of `given` that it needs, with what sets its state."""
        outputs = list(outputs)
        pending = [self.producers[t] for t in outputs if t in self.producers]
        pending = [op for op in pending if not set(self.operators[op].outputs) <= {*self.inputs}]
        operators: set[int] = set()
        inputs = {t for t in outputs if t in self.inputs}
        is_stateful = False
        while pending:
            if (index := pending.pop()) in operators:
                continue
            operators.add(index)
            for variable in self._variables[index]:
                pending += self._writers.get(variable, ())
                is_stateful = True
            for tensor in self.operators[index].inputs:
                if tensor in given:
                    inputs.add(tensor)
                elif tensor in self.producers:
                    pending.append(self.producers[tensor])
        return Part(sorted(operators), sorted(inputs), outputs, is_stateful)

    @cached_property
    def _variables(self) -> list[set[int | str]]:
        """For each operator, the variable tensors and resource variables that it touches."""
        return [
            {t for t in op.inputs if t != ABSENT and self.tensors[t].is_variable}
            | {name for handle in self._handles(op) for name in self._resources(handle, set())}
            for op in self.operators
        ]

    @cached_property
    def _writers(self) -> dict[int | str, list[int]]:
        writers: dict[int | str, list[int]] = {}
        for index, op in enumerate(self.operators):
            for variable in self._variables[index] if op.type != "READ_VARIABLE" else ():
                writers.setdefault(variable, []).append(index)
        return writers

    def _handles(self, op: SourceOperator) -> list[SourceOperator]:
        """The operators that may name its resource variables: it may call some itself."""
        makers = [self.operators[self.producers[t]] for t in op.inputs if t in self.producers]
        return [maker for maker in makers if maker.type == "VAR_HANDLE"] + [op] * (
            op.type != "VAR_HANDLE"
        )

    def _resources(self, op: SourceOperator, visited: set[int]) -> Iterator[str]:
        if op.type == "VAR_HANDLE":
            with readable():
                yield repr(union(op.table.BuiltinOptions(), "VarHandleOptions").SharedName())
        for index in set(called_subgraphs(op)) - visited:
            visited.add(index)
            for inner in self.model.subgraph(index).operators:
                yield from self._resources(inner, visited)
