"""One verification on one panel of oracles, from the graph to the report."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tosa_lower import serializer
from tosa_lower.api.conversion import convert
from tosa_lower.arithmetic import Match
from tosa_lower.errors import InputError, naming, printable
from tosa_lower.files import StrPath
from tosa_lower.verifier.child import LoadError, OracleError
from tosa_lower.verifier.compare.arm_check import ArmCheck
from tosa_lower.verifier.compare.bounds import Bounds
from tosa_lower.verifier.compare.comparison import LayerComparison
from tosa_lower.verifier.compare.dumped import files_of_taps
from tosa_lower.verifier.compare.float_weights import FloatWeightsGap
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.probe import EvaluatorSettings
from tosa_lower.verifier.compare.tally import Tally
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.compare.ties import input_quantizers, try_ties
from tosa_lower.verifier.compare.tolerance import Judge
from tosa_lower.verifier.compare.trial import Bench
from tosa_lower.verifier.compare.units import add_units
from tosa_lower.verifier.diagnose.diagnosis import Diagnosis
from tosa_lower.verifier.diagnose.drift import output_drift
from tosa_lower.verifier.diagnose.reproducer import write_reproducer
from tosa_lower.verifier.graph_file import GraphFile
from tosa_lower.verifier.inputs.dumps import Dump
from tosa_lower.verifier.inputs.streams import Streams
from tosa_lower.verifier.proof.network import NetworkProof
from tosa_lower.verifier.report import caveats
from tosa_lower.verifier.report.listing import Listing
from tosa_lower.verifier.report.report import Report
from tosa_lower.verifier.results import Difference
from tosa_lower.verifier.sources.base import Source, Tensors
from tosa_lower.verifier.sources.panel import Panel

Progress = Callable[[str, int, int], None]


@dataclass
class Pipeline:
    """The options of `verify`, ready to run on one panel or another."""

    source: Source
    graph: GraphFile | None
    streams: Streams
    judge: Judge
    settings: EvaluatorSettings
    against: str | None
    dumps: list[Dump]
    exhaustive: bool
    arm: bool
    reproducer: StrPath | None
    progress: Progress

    def run(self, panel: Panel, match: Match) -> Report:
        """`match` matters only if there is no graph. Raises OracleError if the oracles fail."""
        source, streams = self.source, self.streams
        file = self.graph or GraphFile.of(convert(source.given, match=match, **source.options))
        graph = serializer.from_bytes(file.data, file.name or "the graph", self.settings.limits)
        with naming(file.name):
            pairing = Pairing(source, graph, self.settings.limits)
            if self.dumps:
                self._keep_dumped(pairing)
            bounds = Bounds(pairing, of_dumps=bool(self.dumps))
            judge = self.judge.allowing(bounds.steps)
            comparison = LayerComparison(
                pairing,
                panel,
                judge,
                self.settings,
                of_dumps=bool(self.dumps),
                bounds=bounds,
                tolerates_ties=file.match != source.match_for_ties,
            )
        bench, tally = Bench(pairing, panel, judge, self.settings), comparison.tally
        report = Report(
            model=source.name,
            graph=file.name or None,
            against=self.against,
            oracle=panel.leader,
            match=match if self.graph is None else None,
            samples=streams.samples,
            steps=streams.steps,
            seed=streams.seed,
            tolerance=self.judge.tolerance,
        )
        self._sample(bench, comparison, file, report)
        at_ties = dict(self._ties(bench, tally, file)) if streams.seed is not None else {}
        proof = NetworkProof(bench, tally, self.progress) if self.exhaustive else None
        report.outputs, report.layers = tally.outputs(), list(tally.layers())
        bounds.apply(report, source.options.get("allow_error"))
        self._complete_layers(report, bench, tally, proof)
        if streams.seed is not None:
            caveats.add_ties(report, pairing, at_ties)
        self._explain(report, bench, tally)
        report.proved = bool(proof and report.verdict == "exact" and proof.is_whole(report.layers))
        if report.ok:  # a wrong layer, where there is one, tells more
            with naming(file.name):
                pairing.check_description()
        report.notes += [*caveats.notes(report, panel, file), *streams.notes()]
        report.warnings += caveats.warnings(pairing, report)
        return report

    def _keep_dumped(self, pairing: Pairing) -> None:
        pairing.keep_only(tap.tensor for tap in files_of_taps(self.dumps[0], pairing, pairing.taps))
        if not pairing.taps:
            example = self.source.tensors[self.source.outputs[0]].name
            raise InputError(
                printable(
                    f"no file in {self.dumps[0].folder} is named after a layer's output, such as"
                    f' "{example}"; `tosa-lower run --dump` shows the layout'
                )
            )

    def _compare(
        self, comparison: LayerComparison, streams: Streams, first: int, arm: ArmCheck | None
    ) -> Iterator[tuple[Tensors, Tensors]]:
        """Run the streams, numbered from `first`. Gives each run's inputs and right outputs."""
        for number, inputs in enumerate(streams):
            self.progress("inputs", number, len(streams))
            sample, step = divmod(number, streams.steps)
            dump = self.dumps[number] if self.dumps else None
            with self._blaming_input(number):
                right = comparison.add(inputs, first + sample, step, dump)
            if arm and not (step and self.source.whole.is_stateful):
                arm.add(inputs)
            yield inputs, right
        self.progress("inputs", len(streams), len(streams))

    def _sample(
        self, bench: Bench, comparison: LayerComparison, file: GraphFile, report: Report
    ) -> None:
        source, streams, tally = self.source, self.streams, comparison.tally
        arm = ArmCheck(bench, bytes(file.data)) if self.arm else None
        gap = FloatWeightsGap(bench) if source.has_float_weights else None
        for number, (inputs, right) in enumerate(self._compare(comparison, streams, 0, arm)):
            if gap:
                gap.add(inputs, right, number % streams.steps)
        if tally.blind and not tally.first_fault and streams.seed is not None:
            list(self._compare(comparison, streams.positive(), streams.samples, None))
            report.samples += streams.samples
            report.notes.append("some layers gave only NaN, so positive inputs were sampled too")
        if gap:
            report.notes.append(gap.note())
        report.arm, report.oracle = arm.result if arm else None, bench.panel.leader

    @contextmanager
    def _blaming_input(self, number: int) -> Iterator[None]:
        try:
            yield
        except OracleError as problem:
            if isinstance(problem, LoadError):
                raise
            is_sampled = self.streams.seed is not None
            advice = "; if the model needs other values, give them with --input"
            raise OracleError(
                f"on input {number}, {problem}{advice if is_sampled else ''}"
            ) from None

    def _ties(
        self, bench: Bench, tally: Tally, file: GraphFile
    ) -> Iterator[tuple[Tap, Difference]]:
        for tap in input_quantizers(bench.pairing):
            result = try_ties(bench, tap, must_be_exact=file.match == self.source.match_for_ties)
            if result.fault:
                tally.add_fault(result.fault)
            yield tap, result.at_ties

    def _complete_layers(
        self, report: Report, bench: Bench, tally: Tally, proof: NetworkProof | None
    ) -> None:
        pairing = bench.pairing
        if proof:
            proof.mark_tapped(report.layers)
        add_units(pairing, report.layers)
        if proof:
            proof.mark_untapped(report.layers)
        for layer in report.layers:
            if layer.evidence:
                layer.oracle = bench.panel.judges.get(layer.operator, report.oracle)
            else:
                layer.remark = caveats.why_not_compared(pairing, layer, tally, bool(self.dumps))
        report.unchecked = [self.source.tensors[tensor].name for tensor in sorted(tally.blind)]

    def _explain(self, report: Report, bench: Bench, tally: Tally) -> None:
        pairing, fault = bench.pairing, tally.first_fault
        listing = Listing(pairing)
        for layer in report.layers:
            layer.tosa = listing.by_layer[layer.operator]
        if fault and not fault.steps:
            report.first_divergence = output_drift(pairing, fault, report.layers)
        elif fault:
            run = (fault.sample or 0) * self.streams.steps + fault.step
            diagnosis = Diagnosis(bench, fault, self.dumps[run] if self.dumps else None)
            report.first_divergence = diagnosis.divergence(listing)
            if self.reproducer is not None and not fault.is_drift:
                write_reproducer(self.reproducer, pairing, fault, report)
                report.reproducer = str(self.reproducer)
        if self.reproducer is not None and report.reproducer is None:
            report.notes.append("no layer is wrong, so no reproducer was written")
