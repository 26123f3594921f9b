"""A graph made ready for inputs of particular shapes."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from tosa_lower.errors import MissingExtraError
from tosa_lower.reference_runner.engines import (
    GUESSED_RUNS,
    Engine,
    compiled_engine,
    depends_on_engine,
    is_compiling_disabled,
    pays_off,
    saving_per_run,
)
from tosa_lower.reference_runner.evaluator import ANY_LEVEL, CustomFunctions, Evaluator, Variables
from tosa_lower.reference_runner.schedule import WholeRun, whole_run
from tosa_lower.reference_runner.threads import with_blas_threads
from tosa_lower.tosa_ir import DType, Graph, Limits, Value, check, resolve_shapes
from tosa_lower.tosa_ir.types import Array, Shape

_CHECKED_BY_ELEMENT = (DType.BOOL, DType.INT4, DType.INT48)


class Prepared:
    """Checks the graph and its limits, then runs it on the engine that suits."""

    def __init__(
        self,
        graph: Graph,
        shapes: list[Shape],
        engine: Engine,
        threads: int | None,
        limits: Limits,
        custom: CustomFunctions,
    ) -> None:
        self.shapes = shapes
        self.graph = resolve_shapes(graph, shapes)
        check(self.graph, ANY_LEVEL).raise_if_invalid()
        limits.enforce(self.graph)
        self.is_compiled = False
        self._may_compile = engine == "auto"
        self._saving = saving_per_run(self.graph) if self._may_compile else 0.0
        self._threads = self._blas_threads = threads
        self._evaluator = Evaluator(self.graph, limits, custom)
        self._limits = limits
        self._runs = 0
        self._whole_run: WholeRun | None = None
        self._forms = [
            None if value.dtype in _CHECKED_BY_ELEMENT else (value.dtype.numpy, value.shape)
            for value in self.graph.main.inputs
        ]
        if engine == "compiled":
            self._compile()

    def run(
        self,
        inputs: Sequence[Array],
        variables: Variables,
        wanted: Sequence[Value],
        runs_expected: int | None,
    ) -> list[Array]:
        """New arrays of the `wanted` tensors."""
        are_outputs = wanted is self.graph.main.outputs
        if self._whole_run and are_outputs and (outputs := self._whole_run(inputs)) is not None:
            return outputs
        if self._may_compile:
            self._choose_engine(runs_expected)
        self._runs += 1
        results = with_blas_threads(
            self._blas_threads, lambda: self._evaluator.run(inputs, variables, wanted)
        )
        if self.is_compiled and are_outputs and (plan := self._evaluator.schedule_for_outputs()):
            self._whole_run = whole_run(self.graph.main, plan)
        return [np.array(x, order="C") for x in results]

    def takes_as_they_are(self, inputs: object) -> bool:
        """A quick test for the usual case, which needs no conversion and no other check."""
        if type(inputs) is not list or len(inputs) != len(self._forms):
            return False
        for x, form in zip(inputs, self._forms, strict=True):
            if type(x) is not np.ndarray or (x.dtype, x.shape) != form:
                return False
        return True

    def _choose_engine(self, runs_expected: int | None) -> None:
        """The choice is final if a later change could give the same inputs other results."""
        is_final = self._runs == 0 and depends_on_engine(self.graph)
        if is_final and runs_expected is None:
            runs_expected = GUESSED_RUNS
        if pays_off(self._saving, self._runs, runs_expected):
            with suppress(MissingExtraError):
                self._compile()
            is_final = True
        self._may_compile = not is_final  # last, so that an interrupted attempt is made again

    def _compile(self) -> None:
        if is_compiling_disabled():
            return
        fuse, self._blas_threads = compiled_engine(self.graph, self._threads, self._limits)
        self._evaluator.use(fuse)
        self.is_compiled = True
