"""Making a failing test small, by trying smaller ones and keeping each that fails the same way."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tosa_lower import serializer
from tosa_lower.conformance.case import Case
from tosa_lower.conformance.fuzzing import cropping, cutting
from tosa_lower.conformance.fuzzing.predictability import is_predictable
from tosa_lower.conformance.fuzzing.trying import BackendUnderTest, Observed
from tosa_lower.tosa_ir import check


def digest_of(case: Case) -> str:
    parts = serializer.to_bytes(case.graph), *(array.tobytes() for array in case.inputs)
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _amounts(length: int) -> Iterator[int]:
    """How much to take off an axis. The last few are all tried, as a stride may allow only one."""
    amount = length // 2
    while amount:
        yield amount
        amount = amount // 2 if amount > 8 else amount - 1


class Shrinker:
    """`smallest` is the best so far. After `seconds`, nothing more is tried."""

    def __init__(
        self, backend: BackendUnderTest, failure: Observed, seconds: float, tick: Callable[[], None]
    ) -> None:
        self.smallest = failure
        #: Whether time ran out with candidates left.
        self.was_cut_short = False
        self._backend, self._tick, self._deadline = backend, tick, time.monotonic() + seconds
        self._tried = {digest_of(failure.case)}

    def drop_operators(self) -> None:
        """This alone tells what kind of failure it is."""
        self._exhaust(lambda case: cutting.with_fewer_operators(case, self._wrong_output()))
        self._try_any(cutting.with_an_input(self._case))

    def drop_elements(self) -> None:
        before = None
        while before is not self.smallest and not self.was_cut_short:
            before = self.smallest
            self._crop()
            self._exhaust(cropping.with_plainer_windows)
            self._exhaust(cropping.with_shorter_lists)
            self.drop_operators()
        self._exhaust(cutting.with_zeros)

    @property
    def _case(self) -> Case:
        return self.smallest.case

    def _wrong_output(self) -> int | None:
        return self.smallest.wrong.output if self.smallest.wrong else None

    def _crop(self) -> None:
        place = 0
        while place < len(dimensions := cropping.dimensions(self._case)):
            length = cropping.length_of(dimensions[place])
            at = self._place_of_fault(dimensions[place])
            if length > 1 and not self._try_ranges(place, (at, at + 1)):
                for amount in _amounts(length):
                    while self._try_ranges(place, (0, -amount), (amount, None)):
                        pass
            place += 1

    def _place_of_fault(self, dimension: cropping.Dimension) -> int:
        """Where the first wrong element lies along a dimension, or 0 if that is not known."""
        if (wrong := self.smallest.wrong) is None:
            return 0
        output = self._case.graph.main.outputs[wrong.output]
        return next((wrong.position[axis] for value, axis in dimension if value is output), 0)

    def _try_ranges(self, place: int, *bounds: tuple[int, int | None]) -> bool:
        dimensions = cropping.dimensions(self._case)
        if place >= len(dimensions):  # cropping has tied two dimensions together
            return False
        whole = range(cropping.length_of(dimensions[place]))
        kept = [whole[start:end] for start, end in bounds]
        return self._try_any(
            cropping.cropped(self._case, dimensions[place], part) for part in kept if part
        )

    def _exhaust(self, smaller: Callable[[Case], Iterable[Case | None]]) -> None:
        while self._try_any(smaller(self._case)):
            pass

    def _try_any(self, candidates: Iterable[Case | None]) -> bool:
        """Keep the first that fails as the original did."""
        for case in filter(None, candidates):
            if time.monotonic() >= self._deadline:
                self.was_cut_short = True
                return False
            if self._is_worth_trying(case):
                observed = self._backend.run(case)
                self._tick()
                if observed.symptom == self.smallest.symptom:
                    self.smallest = observed
                    return True
        return False

    def _is_worth_trying(self, case: Case) -> bool:
        if not case.graph.main.outputs or check(case.graph, self._backend.target).violations:
            return False
        if (digest := digest_of(case)) in self._tried:
            return False
        self._tried.add(digest)
        with np.errstate(all="ignore"):
            return is_predictable(case)
