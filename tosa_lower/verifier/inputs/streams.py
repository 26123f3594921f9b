"""Which inputs are run, and in how many streams. State starts afresh with each stream."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import islice
from typing import Protocol

import numpy as np

from tosa_lower.errors import InputError
from tosa_lower.reference_runner.boundary import Inputs, accepted, in_order
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_mappings.operand import TensorType
from tosa_lower.verifier.arrays import from_boundary, is_float
from tosa_lower.verifier.inputs.dumps import Dump
from tosa_lower.verifier.inputs.sampling import sampled_inputs
from tosa_lower.verifier.sources.base import Source, Tensors

DEFAULT_COUNT = 8


class Data(Protocol):
    """The inputs of several runs, which can be gone through more than once."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Inputs]: ...


def input_values(source: Source) -> list[Value]:
    """The inputs that the model has once it is converted."""
    infos = {source.tensors[tensor].name: source.info(tensor) for tensor in source.inputs}
    return [Value(name, TensorType(info).dtype, info.shape) for name, info in infos.items()]


class Streams:
    """`samples` streams of `steps` inputs. A model with state gets one long stream by default."""

    def __init__(
        self,
        source: Source,
        data: Data | None,
        dumps: Sequence[Dump],
        samples: int | None,
        steps: int | None,
        seed: int,
    ) -> None:
        for name, number, least in (
            ("samples", samples, 1),
            ("steps", steps, 1),
            ("seed", seed, 0),
        ):
            if number is not None and number < least:
                raise InputError(f"{name} must be {least} or more, not {number}")
        if data is not None and not len(data):
            raise InputError("no inputs are given")
        if data is not None and dumps and len(data) != len(dumps):
            raise InputError(f"there are {len(data)} inputs, but dumps of {len(dumps)} runs")
        self._source, self._data, self._dumps = source, data, dumps
        given = len(dumps) or (0 if data is None else len(data))
        self.seed = None if given else seed
        if steps is None and source.whole.is_stateful:
            steps = max(1, given // (samples or 1)) if given else DEFAULT_COUNT
        self.steps = steps or 1
        self.samples = samples or max(1, (given or (0 if steps else DEFAULT_COUNT)) // self.steps)
        if dumps and len(self) > given:
            raise InputError(f"{len(self)} runs are asked for, but there are dumps of {given}")
        self._given, self._is_positive = given, False

    def __len__(self) -> int:
        return self.samples * self.steps

    def __iter__(self) -> Iterator[Tensors]:
        source, values = self._source, input_values(self._source)
        for inputs in islice(self._endless(), len(self)):
            given = {}
            for tensor, value, array in zip(
                source.inputs, values, in_order(values, inputs), strict=True
            ):
                array = accepted(value, array).reshape(value.shape)
                given[tensor] = from_boundary(array, source.info(tensor).dtype.numpy)
            yield given

    def positive(self) -> "Streams":
        """The same sampled streams with no negative float, for layers such as a square root."""
        streams = copy(self)
        streams._is_positive = True
        return streams

    def notes(self) -> Iterator[str]:
        if self._given and self._given != len(self):
            use = "used again in turn" if self._given < len(self) else "cut short"
            yield f"the {self._given} given inputs were {use}, to make {len(self)} runs"

    def _endless(self) -> Iterator[Inputs]:
        while self._data is not None:
            yield from self._data
        yield from (dump.inputs(self._source) for dump in self._dumps)
        for arrays in sampled_inputs(self._source, self.seed or 0):
            yield [np.abs(x) if self._is_positive and is_float(x) else x for x in arrays]
