"""Part of a model, loaded into an oracle."""

from collections.abc import Mapping, Sequence

import numpy as np

from tosa_lower.errors import TosaLowerError, printable
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.sources.base import Part, Source, Tensors


class Reference:
    """Gives the expected values of `part.outputs`. State carries over between runs."""

    def __init__(
        self,
        source: Source,
        part: Part,
        oracle: str,
        *,
        unchanged: bool = False,
        shapes: Mapping[int, Shape] | None = None,
    ) -> None:
        self._source, self._inputs, self._shapes = source, part.inputs, shapes or {}
        self._is_stateful = part.is_stateful
        self._stored = {t: x for t in part.outputs if (x := source.constant(t)) is not None}
        self._computed = [
            t
            for t in dict.fromkeys(part.outputs)
            if t not in self._stored and t not in source.inputs
        ]
        part = part._replace(outputs=self._computed)
        self._oracle = None
        if self._computed:
            self._oracle = source.load(part, oracle, self._shapes, unchanged=unchanged)

    def reset(self) -> None:
        if self._oracle and self._is_stateful:
            self._oracle.reset()

    def run(self, given: Mapping[int, Array]) -> Tensors:
        """`given`, with the outputs added."""
        inputs = [np.asarray(given[tensor], order="C") for tensor in self._inputs]
        results = self._oracle.run(inputs) if self._oracle else []
        computed = {t: self._shaped(t, x) for t, x in zip(self._computed, results, strict=True)}
        return {**given, **self._stored, **computed}

    def replay(self, steps: Sequence[Mapping[int, Array]]) -> Tensors:
        """The result of the last of `steps`."""
        return [self.run(step) for step in steps][-1]

    def _shaped(self, tensor: int, array: Array) -> Array:
        shape = self._shapes.get(tensor) or self._source.info(tensor).shape
        if [n for n in shape if n != 1] != [n for n in array.shape if n != 1]:
            origin = self._source.origin(self._source.producers[tensor])
            raise TosaLowerError(
                f'{origin}: the oracle gives "{printable(self._source.tensors[tensor].name)}" the'
                f" shape {list(array.shape)}, but it is converted as {list(shape)}"
            )
        return array.reshape(shape)
