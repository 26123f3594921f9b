"""The dimensions of a model's inputs that are left open."""

from collections.abc import Collection, Sequence

from tosa_lower.importers.formats import DynamicInput
from tosa_lower.importers.tflite.model import Model
from tosa_lower.importers.tflite.scope import ModelSession, SubgraphScope


def dynamic_inputs(
    data: bytes | memoryview, signature: str | None, cut_at: Sequence[str], shaped: Collection[str]
) -> list[DynamicInput]:
    """The inputs with dynamic axes, except those that are `shaped` already."""
    model = Model(data)
    session = ModelSession(model, {}, is_cut=False)
    chosen = None if signature is None else model.signatures[signature]
    scope = SubgraphScope(session, chosen.subgraph if chosen else 0, session.root)
    tensors = scope.subgraph.tensors
    cuts = [index for index, tensor in enumerate(tensors) if tensor.name in cut_at]
    indices = list(dict.fromkeys([*cuts, *scope.subgraph.inputs]))
    if not set(shaped) <= {tensors[index].name for index in indices}:
        return []  # a shape is given by another name, so any of them may have one
    found = []
    for index in indices:
        name, default = tensors[index].name, tuple(max(n, 1) for n in tensors[index].shape)
        axes = tuple(axis for axis, size in enumerate(scope.sizes(index)) if size is None)
        if axes and name not in shaped:
            found.append(DynamicInput(name, default, axes))
    return found
