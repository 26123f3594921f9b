"""Integer inputs and outputs for a quantized network that has float ones."""

from tosa_lower.armnn_graph import Network, Tensor, layers
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.errors import printable
from tosa_lower.transforms.driver import transformed
from tosa_lower.transforms.islands import dequantize_last, quantize_early
from tosa_lower.transforms.settings import Settings, made_by


def with_integer_boundary(network: Network, settings: Settings) -> Network:
    """A copy without the Quantize of each float input and the Dequantize of each output.

    Inputs and outputs keep their names and order. One that must stay float gets a note.
    """
    network = transformed(network, (dequantize_last, quantize_early), settings)
    with NetworkEditor(network) as editor:
        for name, tensor in network.inputs.items():
            if tensor.info.dtype.is_float and (why := _quantize_input(editor, tensor, settings)):
                network.notes.append(f'input "{printable(name)}" stays float, as {why}')
        for name, tensor in network.outputs.items():
            last = made_by(tensor, layers.Dequantize, settings)
            if last and last.inputs[0].info.is_quantized and last.inputs[0].info.axis is None:
                editor.set_output(name, last.inputs[0])
            elif tensor.info.dtype.is_float:
                why = "it is not dequantized from codes with one scale"
                network.notes.append(f'output "{printable(name)}" stays float, as {why}')
    return network


def _quantize_input(editor: NetworkEditor, tensor: Tensor, settings: Settings) -> str:
    """Give an input the type to which it is quantized, or say why not."""
    users = editor.users(tensor)
    if not users:
        return "nothing reads it"
    if editor.is_output(tensor):
        return "it is an output too"
    for user in users:
        if not made_by(user.outputs[0], layers.Quantize, settings):
            return f"{user.origin} reads it as floats"
    info = users[0].outputs[0].info
    if info.axis is not None or any(user.outputs[0].info != info for user in users):
        return "it is quantized with more than one scale"
    tensor.info = info
    for user in users:
        editor.forward(user, tensor)
    return ""
