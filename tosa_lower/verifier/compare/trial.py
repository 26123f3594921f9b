"""Running one layer, as the file has it and on its oracle, on operands that are made for it."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.arrays import from_boundary
from tosa_lower.verifier.compare.layer_graph import LayerGraph
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.probe import EvaluatorSettings, Probe
from tosa_lower.verifier.compare.tally import Fault
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.compare.tie_rule import TieRule
from tosa_lower.verifier.compare.tolerance import Judge
from tosa_lower.verifier.sources.base import Part
from tosa_lower.verifier.sources.panel import Panel
from tosa_lower.verifier.sources.reference import Reference


class Bench(NamedTuple):
    """What it takes to run and judge any layer."""

    pairing: Pairing
    panel: Panel
    judge: Judge
    settings: EvaluatorSettings


class Trial:
    """A layer with no state. By default its source operators are those that lead from the cuts."""

    def __init__(self, bench: Bench, tap: Tap, part: Part | None = None) -> None:
        self._bench, self._tap = bench, tap
        self._part = part or bench.pairing.part(tap)
        self._reference = Reference(bench.panel, self._part)
        self._tie_rule = TieRule(bench.panel)

    def run(self, operands: Mapping[int, Array]) -> Fault | None:
        """The fault that these operands show, if any. One that is left out is all zeros."""
        pairing, tap, layer = self._bench.pairing, self._tap, self._layer
        tensors = {*self._part.inputs, *pairing.part(tap).inputs, *(t.tensor for t in layer.inputs)}
        infos = {tensor: pairing.source.info(tensor) for tensor in tensors}
        given = {t: np.zeros(info.shape, info.dtype.numpy) for t, info in infos.items()}
        given.update(operands)
        right, output = self._reference.run(given), layer.graph.main.outputs[0]
        values, _, failures = self._probe.step(layer.arguments([given])[0], [output])
        actual = from_boundary(values[output], right[tap.tensor].dtype)
        right[tap.tensor] = self._tie_rule.settled(tap.tensor, given, right[tap.tensor], actual)
        difference = self._bench.judge.compare(tap.tensor, actual, right)
        if undefined := failures.get(output, ""):
            difference = difference.undefined()
        if not difference.differing:
            return None
        return Fault(tap, None, 0, [given], right[tap.tensor], actual, difference, undefined)

    @cached_property
    def _layer(self) -> LayerGraph:
        return LayerGraph(self._bench.pairing, self._tap)

    @cached_property
    def _probe(self) -> Probe:
        return Probe(self._layer.graph, [], self._bench.settings)
