"""One verification on one oracle, from the graph to the report."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from tosa_lower import serializer
from tosa_lower.api.conversion import convert
from tosa_lower.api.runner import Serializable
from tosa_lower.errors import InputError, naming, printable
from tosa_lower.files import StrPath, read_file
from tosa_lower.tosa_mappings.context import Match
from tosa_lower.verifier import remarks
from tosa_lower.verifier.arm_check import ArmCheck
from tosa_lower.verifier.comparison import Difference, Judge
from tosa_lower.verifier.diagnosis import Diagnosis
from tosa_lower.verifier.dumps import Dump
from tosa_lower.verifier.exhaustive import Proof, Prover
from tosa_lower.verifier.known import oracle_overflow
from tosa_lower.verifier.listing import Listing
from tosa_lower.verifier.oracles import OracleError, OracleName
from tosa_lower.verifier.pairing import Pairing
from tosa_lower.verifier.probe import Settings
from tosa_lower.verifier.reference import Reference
from tosa_lower.verifier.report import Report
from tosa_lower.verifier.reproducer import write_reproducer
from tosa_lower.verifier.source import Source, Tensors
from tosa_lower.verifier.streams import Streams
from tosa_lower.verifier.subjects import Dumped, Evaluated
from tosa_lower.verifier.survey import Survey

Progress = Callable[[str, int, int], None]


@dataclass
class Job:
    source: Source
    graph: StrPath | bytes | Serializable | None
    streams: Streams
    judge: Judge
    settings: Settings
    against: str | None
    dumps: list[Dump]
    exhaustive: bool
    arm: bool
    reproducer: StrPath | None
    progress: Progress

    def run(self, oracle: OracleName, match: Match) -> Report:
        """`match` matters only if there is no graph. Raises OracleError if the oracle fails."""
        name, data = self._graph_file(match)
        graph = serializer.from_bytes(data, name or "the graph", self.settings.limits)
        with naming(name):
            pairing = Pairing(self.source, graph, self.settings.limits)
            if self.dumps:
                self._keep_dumped(pairing)
            subject = Dumped(pairing, oracle) if self.dumps else Evaluated(pairing, self.settings)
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
        survey = Survey(pairing, self.judge, partial(oracle_overflow, self.source))
        arm = ArmCheck(pairing, bytes(data), self.judge, self.settings) if self.arm else None
        for number, right in enumerate(self._right_tensors(pairing, oracle, report)):
            sample, step = divmod(number, self.streams.steps)
            if step == 0:
                subject.reset()
            if isinstance(subject, Dumped):
                survey.add(
                    subject.observe(right, self.dumps[number].tensors(pairing)), sample, step
                )
            else:
                survey.add(subject.observe(right), sample, step)
            if arm and not (step and self.source.whole.is_stateful):
                arm.add(right)
        report.arm = arm.result if arm else None
        proofs = dict(self._proofs(pairing, oracle, survey)) if self.exhaustive else {}
        self._conclude(report, pairing, oracle, survey, proofs)
        return report

    def _graph_file(self, match: Match) -> tuple[str, bytes | memoryview]:
        graph = self.graph
        if graph is None:
            graph = convert(self.source.given, match=match, **self.source.options)
        if isinstance(graph, str | os.PathLike):
            return str(graph), read_file(graph)
        return "", graph if isinstance(graph, bytes | bytearray | memoryview) else graph.to_bytes()

    def _keep_dumped(self, pairing: Pairing) -> None:
        pairing.keep_only(tap.tensor for tap in self.dumps[0].find(pairing))
        if not pairing.taps:
            example = self.source.tensors[self.source.outputs[0]].name
            raise InputError(
                printable(
                    f"no file in {self.dumps[0].folder} is named after a layer's output, such as"
                    f' "{example}"; `tosa-lower run --dump` shows the layout'
                )
            )

    def _right_tensors(
        self, pairing: Pairing, oracle: OracleName, report: Report
    ) -> Iterator[Tensors]:
        source, streams = self.source, self.streams
        part = source.part([tap.tensor for tap in pairing.taps], source.inputs)
        references = [Reference(source, part, oracle)]
        if remarks.has_dynamic_range(source):
            references.append(Reference(source, part, oracle, float_weights=False))
        gap = Difference()
        for number, inputs in enumerate(streams):
            self.progress("inputs", number, len(streams))
            for reference in references if number and number % streams.steps == 0 else ():
                reference.reset()
            with self._blaming_input(number):
                right, *unchanged = (reference.run(inputs) for reference in references)
            for tensors in unchanged:
                outputs = [tensor for tensor in source.outputs if tensor in right]
                gap = sum((self.judge.compare(t, right[t], tensors) for t in outputs), gap)
            yield right
        self.progress("inputs", len(streams), len(streams))
        if len(references) > 1:
            report.notes.append(remarks.dynamic_range_note(gap))

    @contextmanager
    def _blaming_input(self, number: int) -> Iterator[None]:
        try:
            yield
        except OracleError as problem:
            advice = "; if the model needs other values, give them with --input"
            raise OracleError(
                f"on input {number}, {problem}{advice * (self.streams.seed is not None)}"
            ) from None

    def _proofs(
        self, pairing: Pairing, oracle: OracleName, survey: Survey
    ) -> Iterator[tuple[int, Proof]]:
        progress = partial(self.progress, "runs to prove one layer")
        prover = Prover(pairing, oracle, self.judge, self.settings, progress)
        for done, tap in enumerate(pairing.taps, start=1):
            if proof := prover.prove(tap):
                yield self.source.producers[tap.tensor], proof
                if proof.fault:
                    survey.add_fault(proof.fault)
            self.progress("proving layers", done, len(pairing.taps))

    def _conclude(
        self,
        report: Report,
        pairing: Pairing,
        oracle: OracleName,
        survey: Survey,
        proofs: dict[int, Proof],
    ) -> None:
        listing = Listing(pairing)
        report.outputs, report.layers = survey.outputs(), list(survey.layers())
        for layer in report.layers:
            layer.tosa = listing.by_layer[layer.operator]
            if layer.evidence is None:
                layer.remark = remarks.why_not_compared(pairing, layer, bool(self.dumps))
            elif proof := proofs.get(layer.operator):
                is_proved = proof.is_proved and layer.status not in ("differs", "excused")
                layer.evidence, layer.remark = "proved" if is_proved else "sampled", proof.remark
        if fault := survey.first_fault:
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
        report.warnings += remarks.warnings(pairing, report)
