"""Finding the float results whose last bit matters, because integers are made of them."""

from tosa_lower.armnn_graph import Network, Tensor, Trait

# Any other layer adds rounding errors of its own.
_KEEPS_LAST_BIT = Trait.ELEMENTWISE | Trait.MOVES_DATA


def rounded_tensors(network: Network) -> set[Tensor]:
    """The float tensors from which something is quantized, rounded, compared or ranked."""
    found: set[Tensor] = set()
    for layer in reversed(network.layers):
        floats = [tensor for tensor in layer.inputs if tensor.info.dtype.is_float]
        if not floats:
            continue
        traits = layer.descriptor.traits
        rounds = Trait.ROUNDS in traits or not all(t.info.dtype.is_float for t in layer.outputs)
        if rounds or (traits & _KEEPS_LAST_BIT and not found.isdisjoint(layer.outputs)):
            found.update(floats)
    return found
