"""How far rounding can put each float, found by disturbing what it is computed from.

A sum that cancels keeps the rounding error of its terms, so an element's own magnitude allows too
little. Its tensor's largest magnitude allows too much: beside a mask of -1e9, any error would
pass. So the operands are moved by a small random share of themselves, and each element may be as
far off as that moves it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from tosa_lower.tosa_ir import Operator, Value
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.arrays import gaps, is_float, magnitudes
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.probe import EvaluatorSettings, Probe
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.compare.tolerance import Judge
from tosa_lower.verifier.sources.base import Tensors

# One disturbance may leave an element almost in place by chance. They end once all is explained.
_MOST_DISTURBANCES = 16
# The tolerance is far above real rounding. For whole networks it is scaled down to near that.
_ROUNDING_SHARE = 1 / 20
_MARGIN = 6
_ELEMENTS_AT_ONCE = 1 << 16


def disturbed(array: Array, share: float, rng: np.random.Generator, floor: float = 0) -> Array:
    """Each float moved by up to `share` of its magnitude, or of `floor`.

    Half of that is common to a row, as is the error of a sum by which a softmax divides its row.
    """
    if not is_float(array):
        return array
    rows = array.reshape(-1, array.shape[-1] if array.ndim else 1)
    moved, step = rows.copy(), max(_ELEMENTS_AT_ONCE // rows.shape[1], 1)
    for start in range(0, len(rows), step):
        part = moved[start : start + step]
        change = rng.random(part.shape, np.float32) - rng.random((len(part), 1), np.float32)
        with np.errstate(over="ignore"):
            changed = part + change * share * np.maximum(magnitudes(part), floor)
            np.copyto(part, changed, "unsafe", np.isfinite(changed.astype(part.dtype, copy=False)))
    return moved.reshape(array.shape)


def widen(
    allowed: dict[Tap, Array],
    found: Mapping[Tap, Array],
    movements: Iterable[Mapping[Tap, Array]],
) -> None:
    """Raise `allowed` to each of `movements` in turn, until it covers the gaps in `found`."""
    rounds = islice(movements, _MOST_DISTURBANCES)
    while pending := [tap for tap, gap in found.items() if (gap > allowed[tap]).any()]:
        if (moved := next(rounds, None)) is None:
            return
        for tap in pending:
            allowed[tap] = np.maximum(allowed[tap], moved[tap])


class NetworkRounding:
    """How far the rounding of all the layers together can put a network's float outputs."""

    def __init__(self, pairing: Pairing, judge: Judge, settings: EvaluatorSettings) -> None:
        self._pairing, self._judge, self._settings = pairing, judge, settings
        self._rng = np.random.default_rng(0)
        self._stream: list[list[Array]] = []
        #: The graph itself and then its disturbed copies, each with the steps that it has taken.
        self._copies: list[_Disturbed] = []

    def start_run(self, inputs: Tensors, step: int) -> None:
        if step == 0 or not self._pairing.source.whole.is_stateful:
            self._stream, self._copies = [], []
        self._stream.append([tap.to_graph(inputs[tap.tensor]) for tap in self._pairing.inputs])

    def allow(
        self,
        allowed: dict[Tap, Array],
        found: Mapping[Tap, Array],
        inexact: Collection[Tap],
        has_flips: bool,
    ) -> None:
        """Widen the gaps `allowed` to some outputs. Only the `inexact` layers round differently.

        `has_flips` says that rounding has changed an integer. Which outputs such a change reaches
        is down to chance, so then each may move as far as any does.
        """

        def movements() -> Iterator[dict[Tap, Array]]:
            shaken = self._rounded_values(inexact)
            steady = self._outputs(0, {}, found)
            for number in range(1, _MOST_DISTURBANCES + 1):
                moved = self._outputs(number, shaken, found)
                moves = {tap: _MARGIN * gaps(moved[tap], steady[tap]) for tap in found}
                yield {tap: x.max() if has_flips else x for tap, x in moves.items()}

        widen(allowed, found, movements())

    def _rounded_values(self, inexact: Collection[Tap]) -> dict[Value, float]:
        """The operands and results of the inexact layers, each with its least magnitude."""
        pairing = self._pairing
        cuts = {tap.value: tap for tap in pairing.all_cuts}
        taps = set(inexact)
        for tap in inexact:
            before = {cut.value for cut in pairing.cuts_read(tap)}
            operators = pairing.editor.upstream([tap.value], before)
            taps.update(cuts[v] for op in operators for v in op.inputs if v in cuts)
        return {tap.value: self._judge.curve_floor(tap.tensor) for tap in taps}

    def _outputs(
        self, number: int, shaken: Mapping[Value, float], wanted: Collection[Tap]
    ) -> dict[Tap, Array]:
        if number == len(self._copies):
            self._copies.append(_Disturbed(self._pairing, self._judge, self._settings, self._rng))
        values = self._copies[number].catch_up(self._stream, shaken, [t.value for t in wanted])
        return {tap: tap.to_source(values[tap.value]) for tap in wanted}


class _Disturbed(Probe):
    """The whole graph, with some values disturbed as they are computed."""

    def __init__(
        self, pairing: Pairing, judge: Judge, settings: EvaluatorSettings, rng: np.random.Generator
    ) -> None:
        super().__init__(pairing.graph, pairing.states, settings)
        self._judge, self._rng = judge, rng
        self._shaken: Mapping[Value, float] = {}
        self._steps_taken = 0

    def catch_up(
        self, stream: Sequence[Sequence[Array]], shaken: Mapping[Value, float], wanted: list[Value]
    ) -> dict[Value, Array]:
        """The `wanted` values after the last step of a stream."""
        self._shaken = shaken
        for inputs in stream[self._steps_taken :]:
            values = self.step(self._shake(self.graph.main.inputs, inputs), wanted).values
        self._steps_taken = len(stream)
        return values

    def compute(self, operator: Operator, operands: list[Array]) -> Sequence[Array]:
        return self._shake(operator.outputs, super().compute(operator, operands))

    def _shake(self, values: Sequence[Value], arrays: Sequence[Array]) -> list[Array]:
        shaken = list(arrays)
        for position, (value, array) in enumerate(zip(values, arrays, strict=False)):
            if value in self._shaken:
                share = self._judge.share(array) * (_ROUNDING_SHARE if array.itemsize > 2 else 0.5)
                shaken[position] = disturbed(array, share, self._rng, self._shaken[value])
        return shaken
