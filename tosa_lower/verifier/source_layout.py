"""A graph of `--layout nhwc`, given back the layout of its model for comparing the two."""

from collections.abc import Collection, Sequence

from tosa_lower import provenance
from tosa_lower.tosa_ir import BlockEditor, Graph, Value
from tosa_lower.tosa_ir.description import BoundaryTensor, Description
from tosa_lower.transforms.transposes import to_channels_first, to_channels_last


def restore_source_layout(graph: Graph, description: Description, names: Collection[str]) -> None:
    """Put a TRANSPOSE at each of these inputs and outputs, which have their channels last."""
    main = graph.main
    with BlockEditor(main) as editor:
        for place, old in enumerate(main.inputs):
            if old.name in names and old.rank > 2:
                shape = tuple(old.shape[axis] for axis in to_channels_first(old.rank))
                main.inputs[place] = new = Value(old.name, old.dtype, shape)
                with editor.building(before=editor.nodes()[0]) as tosa:
                    tosa.location = provenance.of_tensor("input", old.name)
                    held = tosa.transpose(new, to_channels_last(old.rank))
                editor.replace(old, held)
                held.name = provenance.transposed(old.name, to_channels_last(old.rank))
        for place, old in enumerate(main.outputs):
            if old.name in names and old.rank > 2:
                with editor.building() as tosa:
                    tosa.location = provenance.of_tensor("output", old.name)
                    main.outputs[place] = new = tosa.transpose(old, to_channels_first(old.rank))
                new.name = old.name
                old.name = provenance.transposed(old.name, to_channels_last(old.rank))
    options = {k: v for k, v in description.conversion.items() if k != "channels_last"}
    graph.description = Description(
        _reshaped(description.inputs, main.inputs),
        _reshaped(description.outputs, main.outputs),
        options,
    )


def _reshaped(
    tensors: Sequence[BoundaryTensor], values: Sequence[Value]
) -> tuple[BoundaryTensor, ...]:
    pairs = zip(tensors, values, strict=True)
    return tuple(tensor._replace(shape=value.shape) for tensor, value in pairs)
