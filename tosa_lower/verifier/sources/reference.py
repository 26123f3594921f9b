"""Part of a model, loaded into the oracles that judge it."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tosa_lower.errors import MissingExtraError, TosaLowerError, printable
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.child import LoadError, OracleError, StoppedError
from tosa_lower.verifier.sources.base import LoadedPart, OperatorTrait, Part, Source, Tensors
from tosa_lower.verifier.sources.panel import Panel


class Reference:
    """Gives the expected values of `part.outputs`. State carries over between runs.

    One oracle runs all of the part if it can. Otherwise each operator runs on its own oracle.
    """

    def __init__(
        self,
        panel: Panel,
        part: Part,
        *,
        unchanged: bool = False,
        shapes: Mapping[int, Shape] | None = None,
    ) -> None:
        self._panel, self._source = panel, panel.source
        self._unchanged, self._shapes = unchanged, shapes or {}
        source = self._source
        self._stored = {t: x for t in part.outputs if (x := source.constant(t)) is not None}
        computed = [t for t in part.outputs if t not in self._stored and t not in source.inputs]
        self._part = part._replace(outputs=list(dict.fromkeys(computed)))
        self._stages: list[_Stage] = []

    def reset(self) -> None:
        for stage in self._stages:
            stage.reset()

    def unload(self) -> None:
        """Free the oracles' memory until the next run."""
        for stage in self._stages:
            stage.unload()

    def run(self, given: Mapping[int, Array]) -> Tensors:
        """`given`, with the outputs added."""
        computed: Tensors = {}
        known = ChainMap({tensor: given[tensor] for tensor in self._part.inputs}, computed)
        if self._stages:
            for stage in self._stages:
                computed |= stage.run(known)
        elif self._part.outputs:
            self._stages = self._first_run(known, computed)
        for stage in self._stages:
            stage.remember(known)
        return {**given, **self._stored, **{t: computed[t] for t in self._part.outputs}}

    def replay(self, steps: Sequence[Mapping[int, Array]]) -> Tensors:
        """The result of the last of `steps`."""
        return [self.run(step) for step in steps][-1]

    def _first_run(self, known: Mapping[int, Array], computed: Tensors) -> list["_Stage"]:
        """An oracle may refuse an operator only when it runs, so the stages are found by trying."""
        panel = self._panel
        while name := panel.for_whole(self._part):
            try:
                return [self._tried(name, self._part, known, computed)]
            except MissingExtraError:
                if not panel.do_without(name):
                    raise
            except OracleError:
                if len(panel.names) == 1:
                    raise
                break
        return [self._on_any_oracle(*piece, known, computed) for piece in self._pieces()]

    def _pieces(self) -> Iterator[tuple[int, Part]]:
        """Each operator, with whatever prepares its constants or keeps its state."""
        source, part = self._source, self._part
        read = {tensor for index in part.operators for tensor in source.operands(index)}
        read &= source.producers.keys()  # a variable that is a tensor stays with its operator
        handed = read.union(part.inputs)
        wanted = read.difference(part.inputs).union(part.outputs)
        for index in part.operators:
            if outputs := [t for t in source.operators[index].outputs if t in wanted]:
                yield index, source.part(outputs, handed)

    def _on_any_oracle(
        self, operator: int, part: Part, known: Mapping[int, Array], computed: Tensors
    ) -> "_Stage":
        panel, source = self._panel, self._source
        problems: dict[str, OracleError] = {}
        for name in panel.for_operator(operator):
            try:
                if refusal := source.foreseen_refusal(name, part):
                    raise LoadError(f"{source.oracles[name].title} failed: {refusal}")
                stage = self._tried(name, part, known, computed)
            except MissingExtraError:
                if not panel.do_without(name):
                    raise
            except OracleError as problem:
                # A copy has no traceback, whose frames would keep the window's tensors alive.
                problems[name] = type(problem)(str(problem))
            else:
                for first in list(problems.values())[:1]:
                    panel.refusals.setdefault(operator, source.refusal_cause(str(first)))
                return stage
        plain = [str(p) for name, p in problems.items() if not source.oracles[name].is_optimized]
        kind = (
            LoadError if all(isinstance(p, LoadError) for p in problems.values()) else OracleError
        )
        reasons = "; and ".join(plain or map(str, problems.values()))
        raise kind(f"no oracle runs {source.origin(operator)}: {reasons}")

    def _tried(
        self, name: str, part: Part, known: Mapping[int, Array], computed: Tensors
    ) -> "_Stage":
        stage = _Stage(self._source, part, name, self._shapes, unchanged=self._unchanged)
        computed |= stage.run(known)
        self._panel.appoint(name, part)
        return stage


class _Stage:
    """Operators in one oracle. It keeps a stream's inputs, so that it can restore its state."""

    def __init__(
        self,
        source: Source,
        part: Part,
        oracle: str,
        shapes: Mapping[int, Shape],
        *,
        unchanged: bool,
    ) -> None:
        self._source, self._part, self._oracle = source, part, oracle
        self._shapes, self._unchanged = shapes, unchanged
        self._loaded: LoadedPart | None = None
        self._history: list[list[Array]] = []

    def unload(self) -> None:
        self._loaded = None

    def reset(self) -> None:
        if self._part.is_stateful:
            self._history.clear()
            self.unload()

    def remember(self, known: Mapping[int, Array]) -> None:
        """Keep a step's inputs, once all are known."""
        if not self._part.is_stateful:
            return
        source = self._source
        readers = [source.operators[i] for i in self._part.operators if source.operands(i)]
        if readers and all(OperatorTrait.OVERWRITES_STATE in op.traits for op in readers):
            self._history.clear()
        self._history.append(self._inputs(known))

    def run(self, known: Mapping[int, Array]) -> Tensors:
        """A variable is read before its next value is known, so zeros stand in for that."""
        try:
            results = self._restored().run(self._inputs(known))
        except StoppedError:  # another stage has crashed the oracle's process
            self.unload()
            results = self._restored().run(self._inputs(known))
        if any(tensor not in known for tensor in self._part.inputs):
            self.unload()
        return {t: self._result(t, x) for t, x in zip(self._part.outputs, results, strict=True)}

    def _restored(self) -> LoadedPart:
        if self._loaded is None:
            try:
                self._loaded = self._source.load(
                    self._part, self._oracle, self._shapes, unchanged=self._unchanged
                )
            except OracleError as problem:
                raise LoadError(str(problem)) from None
            for inputs in self._history:
                self._loaded.run(inputs)
        return self._loaded

    def _inputs(self, known: Mapping[int, Array]) -> list[Array]:
        arrays = []
        for tensor in self._part.inputs:
            info = self._source.info(tensor)
            array = known[tensor] if tensor in known else np.zeros(info.shape, info.dtype.numpy)
            if tensor in self._source.coded:
                array = info.dequantize(array).astype(np.float32)
            arrays.append(np.asarray(array, order="C"))
        return arrays

    def _result(self, tensor: int, array: Array) -> Array:
        source = self._source
        info = source.info(tensor)
        shape = self._shapes.get(tensor) or info.shape
        if [n for n in shape if n != 1] != [n for n in array.shape if n != 1]:
            raise TosaLowerError(
                f"{source.origin(source.producers[tensor])}: the oracle gives"
                f' "{printable(source.tensors[tensor].name)}" the shape {list(array.shape)},'
                f" but it is converted as {list(shape)}"
            )
        if tensor in source.coded:
            codes = np.rint(array.astype(np.float64) / np.asarray(info.scale)) + info.offset
            array = np.asarray(np.clip(codes, *info.dtype.limits)).astype(info.dtype.numpy)
        return array.reshape(shape)
