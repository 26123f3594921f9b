"""Deciding which cheaper forms to take: only those whose bound holds at an operator's output."""

from collections import defaultdict
from collections.abc import Sequence

from tosa_lower import provenance
from tosa_lower.armnn_graph import Layer, Network, Tensor, Trait, layers
from tosa_lower.tosa_ir import Block, Op, Value
from tosa_lower.tosa_ir.edit import BlockEditor
from tosa_lower.tosa_mappings.context.trading import Offer

#: No element of their result is further off than the worst element of their operands.
_KEEP_ERROR = frozenset(
    {Op.RESHAPE, Op.TRANSPOSE, Op.SLICE, Op.CONCAT, Op.PAD, Op.TILE, Op.REVERSE, Op.IDENTITY}
    | {Op.CLAMP, Op.MAXIMUM, Op.MINIMUM, Op.SELECT, Op.MAX_POOL2D, Op.REDUCE_MAX, Op.REDUCE_MIN}
)


def settle(
    block: Block, results: list[Value], offers: Sequence[Offer], allowed: int
) -> list[Value]:
    """Take what offers a layer's block can, record the bound, and give the layer's results."""
    locations = {operator.location for operator in block.operators}
    if any(origin.bound for location in locations for origin in provenance.parse(location)):
        allowed = 0  # its gates are not exact, so neither is any form that was offered as such
    block.outputs = list(results)
    taken: dict[Value, int] = {}
    with BlockEditor(block) as editor:
        for exact, cheaper, steps in reversed(offers):
            reached = _reached(editor, exact)
            total = steps + max((taken.get(value, 0) for value in reached), default=0)
            if reached and total <= allowed and _comes_first(editor, cheaper, exact):
                editor.replace(exact, cheaper)
                taken[cheaper] = total
            editor.erase_unused(*filter(None, map(editor.producer, (exact, cheaper))))
    for operator in block.operators if taken else ():
        operator.location = provenance.bounded(operator.location, max(taken.values()))
    return block.outputs


def _reached(editor: BlockEditor, start: Value) -> set[Value]:
    """A value and all that is made of it; nothing if it is unused, or if its error could grow."""
    reached, pending = {start}, [start]
    while pending:
        for user in editor.users(pending.pop()):
            if user.op not in _KEEP_ERROR:
                return set()
            pending += set(user.outputs) - reached
            reached.update(user.outputs)
    return reached if any(map(editor.is_output, reached)) else set()


def _comes_first(editor: BlockEditor, cheaper: Value, exact: Value) -> bool:
    """Whether `cheaper` exists by the time that anything reads `exact`."""
    producer, users = editor.producer(cheaper), editor.users(exact)
    if producer is None:
        return True
    return producer not in users and editor.in_order([producer, *users])[0] is producer


def inner_layers(network: Network) -> set[Layer]:
    """The layers on whose results the same source operator goes on to compute, now or in a later
    run. No bound on such a layer would be one on the operator."""
    carried = defaultdict(list)
    for state in network.states.values():
        carried[state.next].append(state.current)
    #: For each tensor, the source operators that compute on it, or on what only moves it.
    computing: dict[Tensor, set[object]] = defaultdict(set)
    for _ in range(1 + bool(carried)):  # the second walk knows what the next run does with state
        for layer in reversed(network.layers):
            for tensor in layer.outputs:
                computing[tensor].update(*(computing[current] for current in carried[tensor]))
            operators = _source_operators(layer)
            later = operators & set().union(*(computing[tensor] for tensor in layer.outputs))
            for tensor in layer.inputs:
                computing[tensor] |= later if _keeps_error(layer, tensor) else operators
    return {
        layer
        for layer in network.layers
        if any(computing[tensor] & _source_operators(layer) for tensor in layer.outputs)
    }


def _source_operators(layer: Layer) -> set[object]:
    origins = provenance.parse(layer.origin)
    return {x if x.number is None else (x.role, x.number) for x in origins}


def _keeps_error(layer: Layer, operand: Tensor) -> bool:
    descriptor = layer.descriptor
    is_clamp = isinstance(descriptor, layers.Activation) and descriptor.bounds is not None
    return (
        (is_clamp or Trait.MOVES_DATA in descriptor.traits)
        and operand.info.is_quantized
        and all(operand.info.same_quantization(result.info) for result in layer.outputs)
    )
