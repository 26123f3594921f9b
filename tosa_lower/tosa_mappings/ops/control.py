"""If and While."""

from tosa_lower.armnn_graph import layers
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.registry import standard


@standard.maps(layers.If)
def if_(b: Context, layer: layers.If, condition: Operand, *inputs: Operand) -> list[Value]:
    """COND_IF, with a block for each branch."""
    branches = b.block_of(layer.then), b.block_of(layer.otherwise)
    return b.tosa.cond_if(b.reshape(condition.value, ()), [x.value for x in inputs], *branches)


@standard.maps(layers.While)
def while_(b: Context, layer: layers.While, *inputs: Operand) -> list[Value]:
    """WHILE_LOOP, with a block for the condition and one for the body."""
    blocks = b.block_of(layer.condition), b.block_of(layer.body)
    return b.tosa.while_loop([x.value for x in inputs], *blocks)
