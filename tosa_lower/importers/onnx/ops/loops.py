"""Loop and Scan: a While layer where the shapes stay the same, and otherwise unrolled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from tosa_lower.armnn_graph import DataType, Network, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import resolve_axis
from tosa_lower.errors import InvalidNetworkError, LimitError, UnsupportedError
from tosa_lower.importers.budget import MAX_TIME_STEPS
from tosa_lower.importers.builder import LayerBuilder
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.scope import Held, Scope
from tosa_lower.importers.onnx.steps import add, compare, filled, moved, stacked
from tosa_lower.importers.onnx.subgraphs import InnerNetwork, data_of, form, parts_of, regrouped
from tosa_lower.importers.onnx.tensors import numpy_type

#: A loop that runs no more operators than this is unrolled, since not every target has loops.
_SHORT_LOOP = 256
_ENDLESS = (1 << 31) - 1  # exporters give a while loop the greatest count that they can
_TRUE = np.array(True)


class _BodyResults(NamedTuple):
    """What one run of the body gives."""

    goes_on: Tensor
    carried: list[Held]
    collected: list[Tensor]


class _Iteration:
    """Runs the body at most `count` times, and for as long as it says to go on.

    The body of a Scan is given one slice of each of `scanned`, and always goes on.
    """

    def __init__(self, op: Node, count: Tensor | None, scanned: Sequence[Tensor] = ()) -> None:
        self.op, self.scanned = op, scanned
        self.body: ir.Graph = op.attribute("body")
        known = None if count is None or count.data is None else int(count.data.item())
        self.known_count = None if known is None or known >= _ENDLESS else max(known, 0)
        self.count = None if known is not None and known >= _ENDLESS else count

    def results(self, starts: Tensor, carried: list[Held]) -> list[Held]:
        """The carried values after the last step, and then each collected output, stacked."""
        is_short = self.known_count is not None and self.known_count * len(self.body) <= _SHORT_LOOP
        never_starts = starts.data is not None and not starts.data.any()
        if (is_short or never_starts) and (unrolled := self._unrolled(starts, carried)):
            return unrolled
        try:
            return self._as_while(starts, carried)
        except (UnsupportedError, InvalidNetworkError):
            if not is_short and (unrolled := self._unrolled(starts, carried)):
                return unrolled
            raise

    def _step(
        self, b: LayerBuilder, scope: Scope, index: Tensor, carried: list[Held]
    ) -> _BodyResults:
        if self.scanned:
            slices = [b.layer(layers.Gather(), scope.capture(x), index) for x in self.scanned]
            results = [_TRUE, *self.op.run(scope, [*carried, *slices])]
        else:
            results = self.op.run(scope, [index, _TRUE, *carried])
        require(len(results) > len(carried), "the body has too few outputs")
        collected = [scope.tensor(x) for x in results[1 + len(carried) :]]
        return _BodyResults(scope.tensor(results[0]), results[1 : 1 + len(carried)], collected)

    def _unrolled(self, goes_on: Tensor, carried: list[Held]) -> list[Held] | None:
        """None if the number of steps depends on the data."""
        op, steps = self.op, list[list[Tensor]]()
        if self.count is not None and self.known_count is None:
            return None
        while len(steps) != self.known_count:
            if goes_on.data is None:
                return None
            if not goes_on.data.any():
                break
            if len(steps) == MAX_TIME_STEPS:
                raise LimitError(
                    "its shapes or constants change from step to step, and unrolling it passes"
                    f" the limit of {MAX_TIME_STEPS:,} steps"
                )
            op.session.budget.count_operators(1)
            index = op.constant(len(steps), DataType.SIGNED64)
            goes_on, carried, collected = self._step(op, op.inner_scope(self.body), index, carried)
            if not op.session.doubtful.isdisjoint([goes_on, *_tensors(carried), *collected]):
                return None
            steps.append(collected)
        if not steps:
            first = len(carried) + (0 if self.scanned else 1)
            return [*carried, *map(_nothing_collected, self.body.outputs[first:])]
        return [*carried, *(stacked(op, column, 0) for column in zip(*steps, strict=True))]

    def _as_while(self, starts: Tensor, carried: list[Held]) -> list[Held]:
        op, inner = self.op, InnerNetwork(self.op, self.body)
        first = [op.constant(0, DataType.SIGNED64), op.reshaped(starts, ())]
        first += [op.scope.tensor(part) for part in parts_of(carried)]
        current = list(map(inner.stand_for, first))
        index, _, *parts = current
        step = self._step(inner, inner.scope, index, regrouped(carried, parts))
        inner.check_imported([step.goes_on, *step.carried, *step.collected])
        self._check_static(starts, carried, step)
        if self._is_constant(carried, inner) and (unrolled := self._unrolled(starts, carried)):
            return unrolled
        following = [add(inner, index, 1), inner.reshaped(step.goes_on, ())]
        following += map(inner.scope.tensor, parts_of(step.carried))
        for x in step.collected:
            shape = (self.known_count or 0, *x.shape)
            first.append(filled(op, shape, 0, x.info.dtype))
            current.append(inner.stand_for(first[-1]))
            following.append(
                inner.layer(layers.ScatterNd(), current[-1], inner.reshaped(index, (1,)), x)
            )
        count = len(first)
        limit = [] if self.count is None else [op.reshaped(self.count, ())]
        first += [*limit, *inner.scope.captured]
        unchanged = [*map(inner.stand_for, limit), *inner.scope.captured.values()]
        body = inner.finish([*current, *unchanged], [*following, *unchanged])
        last = op.layers(layers.While(self._condition(first, count), body), *first)[2:count]
        return [*regrouped(carried, last), *last[len(parts) :]]

    def _check_static(self, starts: Tensor, carried: list[Held], step: _BodyResults) -> None:
        changes = list(map(form, carried)) != list(map(form, step.carried))
        if changes or any(0 in part.shape for part in parts_of(carried)):
            raise UnsupportedError(
                "the loop's tensors change shape, and its number of steps is not known"
                " while converting; TOSA's shapes are static"
            )
        never_stops = all(x.data is not None and x.data.all() for x in (starts, step.goes_on))
        if step.collected and not (self.known_count and never_stops):
            raise UnsupportedError(
                "it collects an output of each step, and its number of steps is not known"
                " while converting; TOSA's shapes are static"
            )
        if never_stops and self.count is None:
            raise LimitError("the loop never ends")

    def _is_constant(self, carried: list[Held], inner: InnerNetwork) -> bool:
        """Whether unrolling gives constants, which later shapes may depend on."""
        is_known = all(data_of(part) is not None for part in parts_of(carried))
        return is_known and not inner.scope.captured and (self.known_count or 0) <= MAX_TIME_STEPS

    def _condition(self, operands: Sequence[Tensor], limit_position: int) -> Network:
        network = Network()
        b = LayerBuilder(self.op.session, network, self.op.origin)
        given = [network.input(f"input{i}", x.info) for i, x in enumerate(operands)]
        index, goes_on = given[:2]
        if self.count is not None:
            both = layers.LogicalBinary(layers.LogicalBinaryOperation.LOGICAL_AND)
            goes_on = b.layer(both, goes_on, compare(b, "less", index, given[limit_position]))
        network.output("output", goes_on)
        return network


def _tensors(values: Sequence[Held]) -> list[Tensor]:
    return [part for part in parts_of(values) if isinstance(part, Tensor)]


def _nothing_collected(output: ir.Value) -> Held:
    sizes = [size if isinstance(size, int) and size > 0 else 0 for size in output.shape or ()]
    return np.zeros((0, *sizes), numpy_type(output.dtype or ir.DataType.FLOAT))


@reads("Loop")
def loop(op: Node) -> list[Held]:
    count, starts = op.optional(0), op.optional(1) or op.constant(True, DataType.BOOLEAN)
    for given, dtype in ((count, DataType.SIGNED64), (starts, DataType.BOOLEAN)):
        if given is not None and (given.info.size, given.info.dtype) != (1, dtype):
            raise InvalidNetworkError(f"{given.info} must be one {dtype} element")
    carried = [op.required(position) for position in range(2, len(op.source.inputs))]
    return _Iteration(op, count).results(starts, carried)


@reads("Scan")
def scan(op: Node) -> list[Held]:
    if op.opset < 9:
        return _scan_of_batches(op)
    states, scanned = _states_and_scanned(op, op.inputs())
    axes = _one_each(op, "scan_input_axes", len(scanned))
    scanned = [moved(op, x, axis, 0) for x, axis in zip(scanned, axes, strict=True)]
    results = _scanned(op, states, _directed(op, "scan_input_directions", scanned))
    collected = _directed(op, "scan_output_directions", results[len(states) :])
    axes = _one_each(op, "scan_output_axes", len(collected))
    placed = (moved(op, x, 0, axis) for x, axis in zip(collected, axes, strict=True))
    return [*results[: len(states)], *placed]


def _scan_of_batches(op: Node) -> list[Held]:
    """In opset 8 each tensor has a batch axis first, and each batch may have its own length."""
    operands = [op.input(position) for position in range(1, len(op.source.inputs))]
    states, scanned = _states_and_scanned(op, operands)
    batches, longest = scanned[0].shape[0], scanned[0].shape[resolve_axis(1, scanned[0].info.rank)]
    op.session.budget.count_steps(batches)
    lengths = (longest,) * batches if op.held(0) is None else op.integers(0, "sequence lengths")
    fits = batches and len(lengths) == batches and all(0 < n <= longest for n in lengths)
    require(fits, f"the sequence lengths do not fit {scanned[0].info}")
    rows = []
    for batch, length in enumerate(lengths):
        own = [op.layer(layers.Gather(), x, op.constant(batch)) for x in operands]
        steps = [
            op.layer(layers.Gather(), x, op.constant(range(length))) for x in own[len(states) :]
        ]
        results = _scanned(op, own[: len(states)], _directed(op, "directions", steps))
        for i, x in enumerate(results[len(states) :], start=len(states)):
            padding = ((0, longest - length), *((0, 0) for _ in x.shape[1:]))
            results[i] = op.layer(layers.Pad(padding), x)
        rows.append(results)
    return [stacked(op, column, 0) for column in zip(*rows, strict=True)]


def _states_and_scanned(op: Node, operands: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    count = op.attribute("num_scan_inputs")
    require(0 < count <= len(operands), f"it cannot have {count} inputs to scan")
    require(all(x.info.rank for x in operands[-count:]), "a scalar cannot be scanned")
    return operands[:-count], operands[-count:]


def _scanned(op: Node, states: Sequence[Tensor], scanned: Sequence[Tensor]) -> list[Tensor]:
    require(len({x.shape[0] for x in scanned}) == 1, "the scanned inputs differ in length")
    steps = _Iteration(op, op.constant(scanned[0].shape[0], DataType.SIGNED64), scanned)
    return list(map(op.scope.tensor, steps.results(op.scope.tensor(_TRUE), list(states))))


def _one_each(op: Node, name: str, count: int) -> tuple[int, ...]:
    values: tuple[int, ...] = op.attribute(name, (0,) * count)
    require(len(values) == count, f"{name} must have {count} entries")
    return values


def _directed(op: Node, name: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    pairs = zip(tensors, _one_each(op, name, len(tensors)), strict=True)
    return [op.layer(layers.ReverseV2((0,)), x) if backward else x for x, backward in pairs]
