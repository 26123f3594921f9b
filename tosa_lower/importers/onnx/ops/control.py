"""If: the branch that is taken where the condition is known, and otherwise both."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.errors import InvalidNetworkError, UnsupportedError
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.scope import Held
from tosa_lower.importers.onnx.subgraphs import (
    InnerNetwork,
    Part,
    data_of,
    form,
    parts_of,
    regrouped,
)

_BRANCHES = ("then_branch", "else_branch")


class _Branch(NamedTuple):
    inner: InnerNetwork
    results: list[Held]


@reads("If")
def if_(op: Node) -> list[Held]:
    graphs = {name: op.attribute(name) for name in _BRANCHES}
    condition = op.input(0)
    require(condition.info.size == 1, f"the condition must be one element, not {condition.info}")
    if condition.data is not None:
        return _inlined(op, graphs["then_branch" if condition.data.any() else "else_branch"])
    branches, faults = {}, {}
    for name, graph in graphs.items():
        inner = InnerNetwork(op, graph)
        try:
            branches[name] = _Branch(inner, op.run(inner.scope, []))
        except InvalidNetworkError as fault:
            faults[name] = fault
    if not branches:
        raise faults["then_branch"]
    for name, reason in faults.items():
        # The source fails on any input that takes this branch, so no result is lost.
        op.session.note(f"the {name} of {op.origin} cannot run, so the other always does: {reason}")
        return _inlined(op, graphs[next(iter(branches))])
    return _either(op, *branches.values())


def _inlined(op: Node, graph: ir.Graph) -> list[Held]:
    return op.run(op.inner_scope(graph), [])


def _either(op: Node, then: _Branch, otherwise: _Branch) -> list[Held]:
    branches = then, otherwise
    for inner, results in branches:
        inner.check_imported(results)
    if list(map(form, then.results)) != list(map(form, otherwise.results)):
        raise UnsupportedError(
            "the branches' results differ in shape, and TOSA's shapes are static;"
            " export the model with the condition fixed"
        )
    parts = [parts_of(branch.results) for branch in branches]
    varying = [i for i, pair in enumerate(zip(*parts, strict=True)) if not _is_fixed(*pair)]
    operands = list(then.inner.scope.captured | otherwise.inner.scope.captured)
    networks = [
        inner.finish(
            list(map(inner.scope.capture, operands)), [inner.scope.tensor(own[i]) for i in varying]
        )
        for (inner, _), own in zip(branches, parts, strict=True)
    ]
    outputs = op.layers(layers.If(*networks), op.input(0), *operands) if varying else ()
    found: dict[int, Part | None] = dict(enumerate(map(data_of, parts[0])))
    found.update(zip(varying, outputs, strict=True))
    return regrouped(then.results, (part for part in found.values() if part is not None))


def _is_fixed(first: Part, second: Part) -> bool:
    """Whether both branches give one constant, which later shapes may then depend on."""
    one, other = data_of(first), data_of(second)
    return one is not None and other is not None and np.array_equal(one, other)
