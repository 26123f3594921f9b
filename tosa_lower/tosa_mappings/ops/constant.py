"""Constants. The driver hands their data to mappings, so this serves only `b.lower`."""

from tosa_lower.armnn_graph import layers
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.registry import standard


@standard.maps(layers.Constant)
def constant(b: Context, layer: layers.Constant) -> Value:
    """One CONST."""
    return b.operand(layer.data, b.out.info).value
