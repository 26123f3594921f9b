"""One verification on one oracle, from the graph to the report."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from tosa_lower import serializer
from tosa_lower.api.conversion import convert
from tosa_lower.api.runner import Serializable
from tosa_lower.arithmetic import Match
from tosa_lower.errors import InputError, naming, printable
from tosa_lower.files import StrPath, read_file
from tosa_lower.verifier.child import OracleError
from tosa_lower.verifier.compare.arm_check import ArmCheck
from tosa_lower.verifier.compare.dumped import dumped_tensors, files_of_taps
from tosa_lower.verifier.compare.exhaustive import Proof, Prover
from tosa_lower.verifier.compare.observers import DumpObserver, GraphObserver
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.probe import EvaluatorSettings
from tosa_lower.verifier.compare.tally import Tally
from tosa_lower.verifier.compare.tolerance import Judge
from tosa_lower.verifier.compare.units import add_units
from tosa_lower.verifier.diagnose.diagnosis import Diagnosis
from tosa_lower.verifier.diagnose.reproducer import write_reproducer
from tosa_lower.verifier.inputs.dumps import Dump
from tosa_lower.verifier.inputs.streams import Streams
from tosa_lower.verifier.report import caveats
from tosa_lower.verifier.report.listing import Listing
from tosa_lower.verifier.report.report import Report
from tosa_lower.verifier.results import Difference
from tosa_lower.verifier.sources.base import Source, Tensors
from tosa_lower.verifier.sources.reference import Reference

Progress = Callable[[str, int, int], None]


@dataclass
class Pipeline:
    """The options of `verify`, ready to run on one oracle or another."""

    source: Source
    graph: StrPath | bytes | Serializable | None
    streams: Streams
    judge: Judge
    settings: EvaluatorSettings
    against: str | None
    dumps: list[Dump]
    exhaustive: bool
    arm: bool
    reproducer: StrPath | None
    progress: Progress

    def run(self, oracle: str, match: Match) -> Report:
        """`match` matters only if there is no graph. Raises OracleError if the oracle fails."""
        name, data = self._graph_file(match)
        graph = serializer.from_bytes(data, name or "the graph", self.settings.limits)
        with naming(name):
            pairing = Pairing(self.source, graph, self.settings.limits)
            if self.dumps:
                self._keep_dumped(pairing)
            observer = (
                DumpObserver(pairing, oracle)
                if self.dumps
                else GraphObserver(pairing, self.settings)
            )
        report = Report(
            model=self.source.name,
            graph=name or None,
            against=self.against,
            oracle=oracle,
            match=match if self.graph is None else None,
            samples=self.streams.samples,
            steps=self.streams.steps,
            seed=self.streams.seed,
            tolerance=self.judge.tolerance,
        )
        tally = Tally(pairing, self.judge)
        arm = ArmCheck(pairing, bytes(data), self.judge, self.settings) if self.arm else None
        for number, right in enumerate(self._right_tensors(pairing, oracle, report)):
            sample, step = divmod(number, self.streams.steps)
            if step == 0:
                observer.reset()
            if isinstance(observer, DumpObserver):
                dumped = dumped_tensors(self.dumps[number], pairing)
                tally.add(observer.observe(right, dumped), sample, step)
            else:
                tally.add(observer.observe(right), sample, step)
            if arm and not (step and self.source.whole.is_stateful):
                arm.add(right)
        report.arm = arm.result if arm else None
        proofs = dict(self._proofs(pairing, oracle, tally)) if self.exhaustive else {}
        self._conclude(report, pairing, oracle, tally, proofs)
        return report

    def _graph_file(self, match: Match) -> tuple[str, bytes | memoryview]:
        graph = self.graph
        if graph is None:
            graph = convert(self.source.given, match=match, **self.source.options)
        if isinstance(graph, str | os.PathLike):
            return str(graph), read_file(graph)
        return "", graph if isinstance(graph, bytes | bytearray | memoryview) else graph.to_bytes()

    def _keep_dumped(self, pairing: Pairing) -> None:
        pairing.keep_only(tap.tensor for tap in files_of_taps(self.dumps[0], pairing))
        if not pairing.taps:
            example = self.source.tensors[self.source.outputs[0]].name
            raise InputError(
                printable(
                    f"no file in {self.dumps[0].folder} is named after a layer's output, such as"
                    f' "{example}"; `tosa-lower run --dump` shows the layout'
                )
            )

    def _right_tensors(self, pairing: Pairing, oracle: str, report: Report) -> Iterator[Tensors]:
        source, streams = self.source, self.streams
        part = source.part([tap.tensor for tap in pairing.taps], source.inputs)
        unchanged = []
        if source.has_float_weights:
            with suppress(OracleError):  # it only measures a gap for a note
                unchanged.append(Reference(source, part, oracle, unchanged=True))
        references = [Reference(source, part, oracle), *unchanged]
        gap = Difference()
        for number, inputs in enumerate(streams):
            self.progress("inputs", number, len(streams))
            for reference in references if number and number % streams.steps == 0 else ():
                reference.reset()
            with self._blaming_input(number):
                right, *others = (reference.run(inputs) for reference in references)
            for tensors in others:
                outputs = [tensor for tensor in source.outputs if tensor in right]
                gap = sum((self.judge.compare(t, right[t], tensors) for t in outputs), gap)
            yield right
        self.progress("inputs", len(streams), len(streams))
        if source.has_float_weights:
            report.notes.append(caveats.float_weights_note(gap if unchanged else None))

    @contextmanager
    def _blaming_input(self, number: int) -> Iterator[None]:
        try:
            yield
        except OracleError as problem:
            is_sampled = self.streams.seed is not None
            advice = "; if the model needs other values, give them with --input"
            raise OracleError(
                f"on input {number}, {problem}{advice if is_sampled else ''}"
            ) from None

    def _proofs(self, pairing: Pairing, oracle: str, tally: Tally) -> Iterator[tuple[int, Proof]]:
        progress = partial(self.progress, "runs to prove one layer")
        prover = Prover(pairing, oracle, self.judge, self.settings, progress)
        for done, tap in enumerate(pairing.taps, start=1):
            if proof := prover.prove(tap):
                yield self.source.producers[tap.tensor], proof
                if proof.fault:
                    tally.add_fault(proof.fault)
            self.progress("proving layers", done, len(pairing.taps))

    def _conclude(
        self,
        report: Report,
        pairing: Pairing,
        oracle: str,
        tally: Tally,
        proofs: dict[int, Proof],
    ) -> None:
        listing = Listing(pairing)
        report.outputs, report.layers = tally.outputs(), list(tally.layers())
        for layer in report.layers:
            layer.tosa = listing.by_layer[layer.operator]
            if layer.evidence and (proof := proofs.get(layer.operator)):
                is_proved = proof.is_proved and layer.status not in ("differs", "excused")
                layer.evidence, layer.remark = "proved" if is_proved else "sampled", proof.remark
        add_units(pairing, report.layers)
        for layer in report.layers:
            if layer.evidence is None:
                layer.remark = caveats.why_not_compared(pairing, layer, bool(self.dumps))
        if fault := tally.first_fault:
            run = (fault.sample or 0) * self.streams.steps + fault.step
            dump = self.dumps[run] if self.dumps else None
            diagnosis = Diagnosis(pairing, fault, oracle, self.judge, self.settings, dump)
            report.first_divergence = diagnosis.divergence(listing)
            if self.reproducer is not None and not fault.is_drift:
                write_reproducer(self.reproducer, pairing, fault, report)
                report.reproducer = str(self.reproducer)
        if self.reproducer is not None and report.reproducer is None:
            report.notes.append("no layer is wrong, so no reproducer was written")
        report.notes += self.streams.notes()
        if self.exhaustive and not proofs:
            report.notes.append(
                "no layer is an elementwise function of integers, so none is proved"
            )
        report.warnings += caveats.warnings(pairing, report)
