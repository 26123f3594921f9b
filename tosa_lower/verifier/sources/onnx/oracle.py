"""ONNX Runtime, in a child process, as it can crash on a model."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tosa_lower.errors import import_extra
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.child import Child, OracleError

_TIMEOUT_SECONDS = 900  # it only ends endless loops
_FATAL_ONLY = 4  # any other error is raised, so it need not be logged too
_ERROR_CODE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : ")
_FAILED_NODE = re.compile(r"Non-zero status code returned while running (\w+) node.*? Message: ")

_child = Child("ONNX Runtime", {"OPENBLAS_NUM_THREADS": "1"})


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except OracleError as problem:
        raise type(problem)(
            _FAILED_NODE.sub(r"in \1: ", _ERROR_CODE.sub("", str(problem)))
        ) from None


class RuntimeSession:
    """A model in ONNX Runtime. Raises OracleError when that refuses it, or crashes."""

    @_plain_errors()
    def __init__(self, model: bytes) -> None:
        self._remote = _child.create(_SessionInChild, model, timeout=_TIMEOUT_SECONDS)

    @_plain_errors()
    def run(self, inputs: Sequence[Array]) -> list[Array]:
        outputs: list[Array] = self._remote.call("run", list(inputs), timeout=_TIMEOUT_SECONDS)
        return outputs


class _SessionInChild:
    def __init__(self, model: bytes) -> None:
        runtime = import_extra("onnxruntime", "onnxruntime")
        options = runtime.SessionOptions()
        # Its optimizer picks kernels by the processor, and quantizes weights that are floats.
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_ONLY
        # It would take open axes of one name to have one size, but some exporters name all "?".
        options.enable_mem_reuse = False
        options.enable_cpu_mem_arena = False  # many sessions live at once
        self._session = runtime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def run(self, inputs: list[Array]) -> list[Array]:
        names = [value.name for value in self._session.get_inputs()]
        return list(self._session.run(None, dict(zip(names, inputs, strict=True))))
