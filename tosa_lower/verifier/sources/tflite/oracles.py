"""The programs that say what a .tflite computes: LiteRT and TFLite Micro.

Both print, and abort or crash on some models, so each runs in a child process.
"""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from tosa_lower.errors import InputError, import_extra
from tosa_lower.verifier.child import Child

OracleName = Literal["micro", "litert", "litert-optimized", "xnnpack"]

TITLES: dict[OracleName, str] = {
    "micro": "TFLite Micro",
    "litert": "LiteRT (reference kernels)",
    "litert-optimized": "LiteRT (optimized kernels)",
    "xnnpack": "LiteRT (XNNPACK)",
}
_RESOLVERS = {
    "litert": "BUILTIN_REF",
    "litert-optimized": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "xnnpack": "BUILTIN",
}
#: Long enough for any model that the reference kernels can finish; it only ends endless loops.
TIMEOUT_SECONDS = 900
# Pages of the arena that a model does not touch cost nothing.
_MICRO_ARENA_BYTES = 1 << 30

_children = {name: Child(title, {"OPENBLAS_NUM_THREADS": "1"}) for name, title in TITLES.items()}


class Oracle:
    """A model loaded into an oracle. Its state carries over from one `run` to the next.

    Raises OracleError, with the oracle's reason, when that refuses the model, crashes, or takes
    more than `timeout` seconds over one call.
    """

    def __init__(self, name: OracleName, model: bytes, timeout: float | None = None) -> None:
        if name not in TITLES:
            raise InputError(f"no oracle {name!r}; choose from {', '.join(get_args(OracleName))}")
        self.name, self.title, self._timeout = name, TITLES[name], timeout
        load = (_Micro,) if name == "micro" else (_LiteRT, _RESOLVERS[name])
        self._remote = _children[name].create(*load, bytes(model), timeout=timeout)

    def run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        """One step. Arrays have the model's order, shapes and types."""
        outputs: list[NDArray[Any]] = self._remote.call("run", list(inputs), timeout=self._timeout)
        return outputs

    def reset(self) -> None:
        """Go back to the state that the model starts with."""
        self._remote.call("load", timeout=self._timeout)


# What follows runs in the child. Each resets by loading again: the libraries' own resets miss
# resource variables.


class _LiteRT:
    def __init__(self, resolver: str, model: bytes) -> None:
        self._resolver, self._model = resolver, model
        self.load()

    def load(self) -> None:
        litert = import_extra("ai_edge_litert.interpreter", "litert")
        self._interpreter = litert.Interpreter(
            model_content=self._model,
            experimental_op_resolver_type=litert.OpResolverType[self._resolver],
            num_threads=1,
        )
        self._interpreter.allocate_tensors()
        self._inputs = [detail["index"] for detail in self._interpreter.get_input_details()]
        self._outputs = [detail["index"] for detail in self._interpreter.get_output_details()]

    def run(self, inputs: list[NDArray[Any]]) -> list[NDArray[Any]]:
        _check_count(inputs, len(self._inputs))
        for index, value in zip(self._inputs, inputs, strict=True):
            self._interpreter.set_tensor(index, value)
        self._interpreter.invoke()
        return [np.array(self._interpreter.get_tensor(index)) for index in self._outputs]


class _Micro:
    def __init__(self, model: bytes) -> None:
        self._model = model
        self.load()

    def load(self) -> None:
        runtime = import_extra("tflite_micro.python.tflite_micro.runtime", "micro")
        self._interpreter = runtime.Interpreter.from_bytes(
            self._model, arena_size=_MICRO_ARENA_BYTES
        )
        graph = runtime.schema_fb.Model.GetRootAs(self._model).Subgraphs(0)
        self._input_count, self._output_count = graph.InputsLength(), graph.OutputsLength()

    def run(self, inputs: list[NDArray[Any]]) -> list[NDArray[Any]]:
        _check_count(inputs, self._input_count)
        for index, value in enumerate(inputs):
            self._interpreter.set_input(value, index)
        self._interpreter.invoke()
        return [np.array(self._interpreter.get_output(i)) for i in range(self._output_count)]


def _check_count(inputs: Sequence[object], expected: int) -> None:
    if len(inputs) != expected:
        raise InputError(f"the model takes {expected} inputs, but got {len(inputs)}")
