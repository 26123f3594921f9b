"""The layer types, and their options. A descriptor is a frozen dataclass with Arm NN's name."""

from types import ModuleType
from typing import TYPE_CHECKING

from tosa_lower.armnn_graph.descriptor import StandIn
from tosa_lower.families import search_families

if TYPE_CHECKING:
    from tosa_lower.armnn_graph.layers.activation import Activation, ActivationFunction, Prelu
    from tosa_lower.armnn_graph.layers.blocks import (
        BatchToSpaceNd,
        ChannelShuffle,
        DepthToSpace,
        SpaceToBatchNd,
        SpaceToDepth,
    )
    from tosa_lower.armnn_graph.layers.control import If, While
    from tosa_lower.armnn_graph.layers.convolution import (
        BatchMatMul,
        Convolution2d,
        Convolution3d,
        DepthwiseConvolution2d,
        FullyConnected,
        TransposeConvolution2d,
    )
    from tosa_lower.armnn_graph.layers.elementwise import (
        Addition,
        AddN,
        BinaryOperation,
        Comparison,
        ComparisonOperation,
        Division,
        ElementwiseBinary,
        ElementwiseUnary,
        Floor,
        LogicalBinary,
        LogicalBinaryOperation,
        Maximum,
        Minimum,
        Multiplication,
        Select,
        ShiftedAddition,
        Subtraction,
        UnaryOperation,
    )
    from tosa_lower.armnn_graph.layers.framework_adds import (
        MXNetQuantizedAdd,
        TensorFlowQuantizedAdd,
    )
    from tosa_lower.armnn_graph.layers.indexing import (
        Gather,
        GatherNd,
        ScatterNd,
        ScatterNdFunction,
    )
    from tosa_lower.armnn_graph.layers.layout import (
        BroadcastTo,
        Concat,
        Constant,
        Fill,
        Pad,
        PaddingMode,
        Permute,
        Rank,
        Reshape,
        ReverseV2,
        Shape,
        Slice,
        Splitter,
        Stack,
        StridedSlice,
        Tile,
        Transpose,
    )
    from tosa_lower.armnn_graph.layers.normalization import (
        BatchNormalization,
        InstanceNormalization,
        L2Normalization,
        LogSoftmax,
        Normalization,
        NormalizationChannel,
        Softmax,
    )
    from tosa_lower.armnn_graph.layers.pooling import (
        OutputShapeRounding,
        PaddingMethod,
        Pooling2d,
        Pooling3d,
        PoolingAlgorithm,
    )
    from tosa_lower.armnn_graph.layers.quantization import (
        Bitcast,
        Cast,
        ConvertFp16ToFp32,
        ConvertFp32ToFp16,
        Dequantize,
        FakeQuantization,
        Lookup,
        Quantize,
    )
    from tosa_lower.armnn_graph.layers.recurrent import (
        Lstm,
        QuantizedLstm,
        Svdf,
        UnidirectionalSequenceLstm,
    )
    from tosa_lower.armnn_graph.layers.reduction import (
        ArgMinMax,
        ArgMinMaxFunction,
        CumSum,
        Mean,
        Reduce,
        ReduceOperation,
        TopK,
    )
    from tosa_lower.armnn_graph.layers.resize import Resize, ResizeMethod
    from tosa_lower.armnn_graph.layers.spectral import RealFft2d
    from tosa_lower.armnn_graph.layers.windows import DataLayout

__all__ = [
    "Activation",
    "ActivationFunction",
    "AddN",
    "Addition",
    "ArgMinMax",
    "ArgMinMaxFunction",
    "BatchMatMul",
    "BatchNormalization",
    "BatchToSpaceNd",
    "BinaryOperation",
    "Bitcast",
    "BroadcastTo",
    "Cast",
    "ChannelShuffle",
    "Comparison",
    "ComparisonOperation",
    "Concat",
    "Constant",
    "ConvertFp16ToFp32",
    "ConvertFp32ToFp16",
    "Convolution2d",
    "Convolution3d",
    "CumSum",
    "DataLayout",
    "DepthToSpace",
    "DepthwiseConvolution2d",
    "Dequantize",
    "Division",
    "ElementwiseBinary",
    "ElementwiseUnary",
    "FakeQuantization",
    "Fill",
    "Floor",
    "FullyConnected",
    "Gather",
    "GatherNd",
    "If",
    "InstanceNormalization",
    "L2Normalization",
    "LogSoftmax",
    "LogicalBinary",
    "LogicalBinaryOperation",
    "Lookup",
    "Lstm",
    "MXNetQuantizedAdd",
    "Maximum",
    "Mean",
    "Minimum",
    "Multiplication",
    "Normalization",
    "NormalizationChannel",
    "OutputShapeRounding",
    "Pad",
    "PaddingMethod",
    "PaddingMode",
    "Permute",
    "Pooling2d",
    "Pooling3d",
    "PoolingAlgorithm",
    "Prelu",
    "Quantize",
    "QuantizedLstm",
    "Rank",
    "RealFft2d",
    "Reduce",
    "ReduceOperation",
    "Reshape",
    "Resize",
    "ResizeMethod",
    "ReverseV2",
    "ScatterNd",
    "ScatterNdFunction",
    "Select",
    "Shape",
    "ShiftedAddition",
    "Slice",
    "Softmax",
    "SpaceToBatchNd",
    "SpaceToDepth",
    "Splitter",
    "Stack",
    "StandIn",
    "StridedSlice",
    "Subtraction",
    "Svdf",
    "TensorFlowQuantizedAdd",
    "Tile",
    "TopK",
    "Transpose",
    "TransposeConvolution2d",
    "UnaryOperation",
    "UnidirectionalSequenceLstm",
    "While",
]

_FAMILIES = (
    "windows",
    "layout",
    "activation",
    "convolution",
    "quantization",
    "elementwise",
    "normalization",
    "reduction",
    "pooling",
    "resize",
    "indexing",
    "blocks",
    "control",
    "recurrent",
    "spectral",
    "framework_adds",
)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # a type checker should still flag a misspelt name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

        def own(family: ModuleType) -> object:
            found = getattr(family, name, None)
            return found if getattr(found, "__module__", "") == family.__name__ else None

        globals()[name] = search_families(__name__, _FAMILIES, own)
        return globals()[name]
