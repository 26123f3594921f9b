"""The layer types, and their options. A descriptor is a frozen dataclass with Arm NN's name."""

from typing import TYPE_CHECKING

from tosa_lower.armnn_graph.constant import Constant as Constant
from tosa_lower.armnn_graph.descriptor import StandIn as StandIn

if TYPE_CHECKING:
    from tosa_lower.armnn_graph.layers.activation import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.blocks import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.control import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.convolution import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.detection import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.elementwise import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.framework_adds import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.indexing import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.layout import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.normalization import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.pooling import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.quantization import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.recurrent import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.reduction import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.resize import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.scaled_sum import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.softmax import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.spectral import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.suppression import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.unary import *  # noqa: F403
    from tosa_lower.armnn_graph.layers.windows import *  # noqa: F403
else:
    from tosa_lower.armnn_graph.descriptor import Choice, Descriptor
    from tosa_lower.families import import_families

    # Every descriptor and option that a file of this folder defines, unless its name is private.
    _found = {
        name: member
        for family in import_families(__name__)
        for name, member in vars(family).items()
        if isinstance(member, type)
        and issubclass(member, Descriptor | Choice)
        and member.__module__ == family.__name__
        and not name.startswith("_")
    }
    globals().update(_found)
    __all__ = sorted(["Constant", "StandIn", *_found])
    del Choice, Descriptor, import_families  # programs list the layers by walking this module
