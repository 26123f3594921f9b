"""What a transform may ask about the conversion."""

from collections.abc import Callable
from typing import NamedTuple

from tosa_lower.arithmetic import Arithmetic
from tosa_lower.armnn_graph import Descriptor, Layer
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.tosa_ir import Target


class Settings(NamedTuple):
    target: Target
    arithmetic: Arithmetic
    #: Whether a layer has its built-in mapping. One that a plug-in maps may mean anything.
    is_standard: Callable[[Descriptor], bool]


#: Looks for one pattern that ends in the given layer, and rewrites it if it is there.
Transform = Callable[[NetworkEditor, Layer, Settings], None]
