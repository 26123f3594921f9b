"""Finding the values of a graph that hold the source's inner tensors.

A conversion may have fused, folded, cancelled, shared or reordered layers. Nothing here knows
how. A tensor is tapped only where the graph's names and locations leave no doubt: a missing tap
only makes the compared unit larger, but a wrong one fails a sound graph.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tosa_lower import provenance
from tosa_lower.provenance import Holding, LayoutStep
from tosa_lower.tosa_ir import Op, Value
from tosa_lower.tosa_ir.edit import BlockEditor
from tosa_lower.tosa_mappings.operand import TensorType
from tosa_lower.verifier.compare.locations import Group, Locations, has_role
from tosa_lower.verifier.compare.tap import Tap, shapes_along
from tosa_lower.verifier.sources.base import OperatorTrait, Source

_REARRANGING = (Op.RESHAPE, Op.TRANSPOSE, Op.IDENTITY)
# A dequantizing and a quantizing cancel where the layers between them only move codes.
_MAY_LEAVE_NO_OPERATOR = (
    OperatorTrait.TRANSPOSES
    | OperatorTrait.RESHAPES
    | OperatorTrait.QUANTIZES
    | OperatorTrait.DEQUANTIZES
)


class TapSearch:
    """Goes through the source's operators in order, and tries four ways to tap their results."""

    def __init__(
        self,
        source: Source,
        editor: BlockEditor,
        locations: Locations,
        inputs: Sequence[Tap],
        outputs: Sequence[Tap],
    ) -> None:
        self._source, self._editor, self._locations = source, editor, locations
        self._outputs = {tap.value for tap in outputs}
        #: Every inner tap. A tensor that the graph holds in two layouts has two.
        self.found: list[Tap] = []
        #: By source tensor, the taps at which the graph can be taken apart.
        self.cuts = {tap.tensor: tap for tap in inputs}
        #: The first tap of each tensor, and the first tap at each value.
        self._by_tensor = dict(self.cuts)
        self._by_value = {tap.value: tap for tap in inputs}
        self._named: dict[int, list[tuple[Value, Holding]]] = defaultdict(list)
        #: By the last source operator of a group, the values that the group computes for others.
        self._exits: dict[int, list[Value]] = defaultdict(list)
        self._read_graph()
        for index in source.whole.operators if not locations.foreign else ():
            self._tap_results(index)

    def root(self, value: Value) -> Value:
        """What a layer computed before it reshaped it. Later layers may read either."""
        while (producer := self._editor.producer(value)) and producer.op is Op.RESHAPE:
            earlier, group = self._editor.producer(producer.inputs[0]), self._group(value)
            is_computed = earlier and earlier.inputs  # other layers may share a constant
            if not is_computed or not group or self._locations.group(earlier) != group:
                break
            value = producer.inputs[0]
        return value

    def _group(self, value: Value) -> Group:
        return self._locations.group(self._editor.producer(value))

    def _read_graph(self) -> None:
        results = [value for op in self._editor.block.operators for value in op.outputs]
        computed = [value for value in results if value.data is None and value.variable is None]
        index_of = self._source.index_of
        leaving: dict[Value, None] = {}
        ruled_out: set[Value] = set()
        for value in computed:
            group, root = self._group(value), self.root(value)
            for holding in provenance.holdings(value.name, index_of):
                tensor = index_of[holding.source]
                self._named[tensor].append((value, holding))
                is_own = self._source.producers.get(tensor) in group
                if OperatorTrait.TRANSPOSES in self._source.traits(tensor) and not is_own:
                    ruled_out.add(root)  # the transpose cancelled out, or changed places
            readers = [op for op in self._editor.users(value) if not has_role(op, "state")]
            others = {self._locations.group(reader) for reader in readers} - {group}
            if any(other & group for other in others):
                ruled_out.add(root)  # a reader does more of the same operator's work
            elif group and (others or value in self._outputs):
                leaving[root] = None
        for value in leaving:
            if value not in ruled_out:
                self._exits[max(self._group(value))].append(value)

    def _tap_results(self, index: int) -> None:
        source = self._source
        results = [
            tensor
            for tensor in source.operators[index].outputs
            if source.is_plain(tensor)
            and not source.is_folded(tensor)
            and tensor not in source.inputs
        ]
        for tensor in results:
            for tap in self._by_name(tensor):
                self._add(tap)
        missing = [t for t in results if t not in self._by_tensor and source.is_needed(t)]
        for way in (self._by_twin, self._by_position, self._by_operand):
            if missing and (taps := way(index, missing)):
                for tap in taps:
                    self._add(tap)
                return

    def _add(self, tap: Tap) -> None:
        if tap.tensor not in self._by_tensor and tap.value not in self._by_value:
            self.cuts[tap.tensor] = tap
        self._by_tensor.setdefault(tap.tensor, tap)
        self._by_value.setdefault(tap.value, tap)
        self.found.append(tap)

    def _fits(self, value: Value, tensor: int) -> bool:
        info = self._source.info(tensor)
        return value.dtype is TensorType(info).dtype and value.size == info.size

    def _by_name(self, tensor: int) -> Iterator[Tap]:
        """The values that are named as holding a tensor."""
        info = self._source.info(tensor)
        for value, holding in self._named.get(tensor, ()):
            shapes = shapes_along(info.shape, holding.steps)
            if not shapes or holding.is_shifted != TensorType(info).is_unsigned:
                continue
            if self._fits(value, tensor) and self._is_vouched_for(value, tensor, shapes[-1]):
                yield Tap(tensor, info, self.root(value), holding.is_shifted, holding.steps)

    def _is_vouched_for(self, value: Value, tensor: int, shape: tuple[int, ...]) -> bool:
        """Whether the locations bear out a value's name: a temporary may have it by chance."""
        source, producer = self._source, self._editor.producer(value)
        if not self._locations.exist:
            return value.shape == shape
        if source.producers[tensor] in self._group(value):
            return True
        if producer and has_role(producer, "state"):
            return OperatorTrait.READS_STATE in source.traits(tensor)
        # A layer and a transpose may have changed places, so look past rearrangements on each side.
        in_graph = set(self._group(value))
        earlier = value
        while (step := self._editor.producer(earlier)) and step.op in _REARRANGING:
            earlier = step.inputs[0]
            in_graph |= self._group(earlier)
        while source.producers.get(tensor) not in in_graph:
            if not source.traits(tensor) & _MAY_LEAVE_NO_OPERATOR:
                return False
            tensor = source.operators[source.producers[tensor]].inputs[0]
        return value.shape == shape

    def _by_twin(self, index: int, missing: list[int]) -> list[Tap]:
        """Two equal operators may share one result, whose location then lists both."""
        source, op = self._source, self._source.operators[index]
        for group in self._locations.groups_with.get(index, ()):
            for other in sorted(group):
                twin = source.operators[other]
                if other >= index or (twin.type, len(twin.outputs)) != (op.type, len(op.outputs)):
                    continue
                taps = {
                    tensor: tap
                    for tensor, twins in zip(op.outputs, twin.outputs, strict=True)
                    if (tap := self._by_tensor.get(twins))
                    and tap.info == source.info(tensor)
                    and index in self._group(tap.value)
                }
                if taps.keys() >= {*missing} and self._held(other) == self._held(index):
                    return [
                        replace(taps[tensor], tensor=tensor, is_shared=True) for tensor in missing
                    ]
        return []

    def _held(self, index: int) -> list[Value | int]:
        """An operator's operands, each as the value that holds it, if one does."""
        taps = self._by_tensor
        return [taps[t].value if t in taps else t for t in self._source.operands(index)]

    def _by_position(self, index: int, missing: list[int]) -> list[Tap]:
        """A reshape that was merged away took the name along, but its input is still there."""
        exits = [value for value in self._exits.get(index, ()) if value not in self._by_value]
        if len(exits) != len(missing) or not all(map(self._fits, exits, missing)):
            return []
        if not all(map(self._is_in_place, exits, missing)):
            return []
        infos = map(self._source.info, missing)
        return [
            Tap(tensor, info, value, TensorType(info).is_unsigned)
            for tensor, info, value in zip(missing, infos, exits, strict=True)
        ]

    def _is_in_place(self, value: Value, tensor: int) -> bool:
        """Whether a value's group does just what the source does between its taps and `tensor`."""
        source, group = self._source, self._group(value)
        groups_with = self._locations.groups_with
        part = source.part([tensor], self._by_tensor)
        if part.is_stateful:
            return True
        for index in source.computing(part):
            traits = source.operators[index].traits
            if OperatorTrait.TRANSPOSES in traits and group != {index}:
                return False
            if any(map(source.is_transposed_back, source.operators[index].outputs)):
                return False
            if index not in group and index in groups_with and OperatorTrait.RESHAPES not in traits:
                return False
        operands = [self._by_tensor[operand] for operand in part.inputs]
        if any(tap.is_transposed for tap in operands):
            return False
        return self._reads_only(value, {tap.value for tap in operands})

    def _reads_only(self, value: Value, operands: set[Value]) -> bool:
        """Whether the graph computes a value from `operands`, with no other group's arithmetic."""
        group = self._group(value)
        for operator in self._editor.upstream([value], operands):
            other = self._locations.group(operator)
            reads_data = any(operand.data is None for operand in operator.inputs)
            if other and not other & group and reads_data and operator.op is not Op.RESHAPE:
                return False
        return True

    def _by_operand(self, index: int, missing: list[int]) -> list[Tap]:
        """An operator that moves no element leaves nothing in a graph but its operand."""
        source, op = self._source, self._source.operators[index]
        if OperatorTrait.MOVES not in op.traits or len(op.outputs) != 1:
            return []
        if not (operand := self._by_tensor.get(op.inputs[0])):
            return []
        info = source.info(missing[0])
        before, after = ([n for n in i.shape if n != 1] for i in (operand.info, info))
        left_nothing = self._locations.exist and index not in self._locations.groups_with
        may_swap_axes = OperatorTrait.TRANSPOSES in op.traits and len(set(after)) < len(after)
        is_idle = left_nothing and before == after and not may_swap_axes
        if not (is_idle or OperatorTrait.RESHAPES in op.traits):
            return []
        steps = (
            (LayoutStep("reshaped", operand.info.shape), *operand.steps) if operand.steps else ()
        )
        return [Tap(missing[0], info, operand.value, operand.is_shifted, steps)]
