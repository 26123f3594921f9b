"""Inner tensors of 2 or 4 bits. Each code takes a byte here, so no extension of TOSA is needed."""

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.tflite.operator import Operator

_LIMITS = {"INT4": (-8, 7), "UINT4": (0, 15), "INT2": (-2, 1)}
# These only pass codes on, so their results are in range.
_MOVES = {
    *("CONCATENATION", "DENSIFY", "DYNAMIC_UPDATE_SLICE", "EMBEDDING_LOOKUP", "EXPAND_DIMS"),
    *("GATHER", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE"),
    *("IF", "WHILE", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE", "READ_VARIABLE"),
}


def within_range(op: Operator, result: Tensor, type_name: str) -> Tensor:
    """An operator's result, which has 8 bits, saturated to the tensor type that the file states."""
    if type_name not in _LIMITS or op.type in _MOVES:
        return result
    if op.type not in ("QUANTIZE", "CAST"):
        raise UnsupportedError(f"its result is {type_name}, which only QUANTIZE and CAST compute")
    least, most = _LIMITS[type_name]
    clamp = layers.Activation(layers.ActivationFunction.BOUNDED_RELU, most, least)
    codes = op.codes(result)
    return op.layer(clamp, codes, like=codes.info)
