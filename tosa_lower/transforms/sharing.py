"""Work that is done twice is done once."""

from collections.abc import Hashable

from tosa_lower.armnn_graph import Descriptor, Layer, Tensor
from tosa_lower.armnn_graph.edit import NetworkEditor, joint_origin
from tosa_lower.transforms.settings import Settings

_MOST_COMPARED = 256  # elements of a constant; a larger one equals only itself


def share_repeated_work(
    editor: NetworkEditor, settings: Settings, kind: type[Descriptor] = Descriptor
) -> None:
    """Keep the first of layers that have the same type, parameters, inputs and quantization."""
    first: dict[Hashable, Layer] = {}
    for layer in editor.nodes():
        computed = next((x for x in layer.inputs if x.data is None), None)
        if computed is None or layer not in editor or editor.only_user(computed):
            continue
        if not (isinstance(layer.descriptor, kind) and settings.is_standard(layer.descriptor)):
            continue
        infos = tuple(x.info for x in layer.outputs)
        twin = first.setdefault((layer.descriptor, *map(_identity, layer.inputs), infos), layer)
        # Their text tells 0.0 from -0.0, which compare equal.
        if twin is not layer and repr(twin.descriptor) == repr(layer.descriptor):
            twin.origin = joint_origin(twin, layer)
            editor.forward(layer, *twin.outputs)


def _identity(tensor: Tensor) -> Hashable:
    data = tensor.data
    return tensor if data is None or data.size > _MOST_COMPARED else (tensor.info, data.tobytes())
