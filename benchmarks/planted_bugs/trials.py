"""The valid tests of a suite, and whether each notices a bug."""

import json
from functools import cached_property

import numpy as np
from planted_bugs.whole_graph import interface

from tosa_lower import serializer
from tosa_lower.cli.progress import tracked
from tosa_lower.conformance.stepping import evaluate_with
from tosa_lower.conformance.suite import as_type, find_tests
from tosa_lower.conformance.tolerance.expectation import expectations
from tosa_lower.errors import UnpredictableError


class Trial:
    """One test, loaded only as far as the bugs tried on it need.

    A subclass gives the `inputs` and what is `expected`, each as a list with an entry for each run.
    """

    def __init__(self, name, graph):
        self.name, self.graph = name, graph
        self.operators = [o for block in graph.blocks.values() for o in block.operators]
        self.ops = {operator.op for operator in self.operators}

    def _outputs(self, bug):
        """Those of each run; none at all if the bug never acts."""
        if not isinstance(bug, interface.Bug):
            outputs, changed = evaluate_with(bug, self.graph, self.inputs[0])
            return [outputs] if changed else []
        device = interface.Device(bug, self.graph)
        return [device.run(inputs) for inputs in self.inputs]

    def _allows(self, run, outputs):
        pairs = zip(self.expected[run], outputs, strict=True)
        return not any(expected.mismatches(output).any() for expected, output in pairs)

    def notices(self, bug):
        if self.ops.isdisjoint(bug.ops):
            return False
        try:
            runs = self._outputs(bug)
        except UnpredictableError:  # the wrong values stop the backend, which fails the test too
            return True
        return not all(self._allows(run, outputs) for run, outputs in enumerate(runs))


class OurTrial(Trial):
    def __init__(self, test):
        super().__init__(test.name, test.graph())
        self._runs = test.runs()

    @cached_property
    def inputs(self):
        return [run.inputs() for run in self._runs]

    @cached_property
    def expected(self):
        return [run.expectations() for run in self._runs]


class ArmTrial(Trial):
    def __init__(self, folder, description):
        super().__init__(folder.name, serializer.read(folder / description["tosa_file"]))
        files = zip(description["ifm_name"], description["ifm_file"], strict=True)
        self._files = {name: folder / file for name, file in files}

    @cached_property
    def inputs(self):
        return [[as_type(np.load(self._files[v.name]), v.dtype) for v in self.graph.main.inputs]]

    @cached_property
    def expected(self):
        return [expectations(self.graph, self.inputs[0])]

    @cached_property
    def _right(self):
        return interface.run_with(None, self.graph, self.inputs[0])

    def _allows(self, run, outputs):
        """The limits of a large float sum are slow to work out, and seldom needed."""
        pairs = zip(outputs, self._right, strict=True)
        return all(x.tobytes() == y.tobytes() for x, y in pairs) or super()._allows(run, outputs)


def our_trials(folder):
    return (OurTrial(test) for test in tracked(find_tests(folder), "our suite") if test.is_valid)


def arm_trials(folder):
    """The smallest first, since a bug that is caught is not tried again."""

    def size(descriptor):
        return sum(f.stat().st_size for f in descriptor.parent.iterdir() if f.stem[:6] != "result")

    for path in tracked(sorted(folder.rglob("desc.json"), key=size), "Arm's suite"):
        description = json.loads(path.read_text())
        if not description["expected_failure"]:
            yield ArmTrial(path.parent, description)
