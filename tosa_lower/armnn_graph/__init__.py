"""A network as a graph of layers, in Arm NN's vocabulary. It knows nothing of TOSA."""

from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.descriptor import Descriptor, MultiOutputDescriptor, Trait
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.armnn_graph.network import Layer, Network, Tensor
from tosa_lower.armnn_graph.tensor_info import DataType, TensorInfo

__all__ = [
    "DataType",
    "Descriptor",
    "Layer",
    "MultiOutputDescriptor",
    "Network",
    "NetworkEditor",
    "Tensor",
    "TensorInfo",
    "Trait",
    "layers",
]
