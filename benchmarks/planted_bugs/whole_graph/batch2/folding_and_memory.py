"""Batch 2: bugs in folding and algebraic rewrites, and in reusing memory. Model-written."""

import numpy as np

from tosa_lower.reference_runner.ops.arithmetic import widened
from tosa_lower.tosa_ir import Op

from ..interface import Bug, collector, padded

BUGS: list[Bug] = []
folding, memory = collector(BUGS, "folding"), collector(BUGS, "memory")


@folding(Op.CLAMP)
def disjoint_clamps_intersected(step):
    """Two CLAMPs become one over the intersection of their ranges, even if that is empty."""
    first = step.source(0, Op.CLAMP)
    if not first:
        return None
    low = max(first.attributes["min_val"], step.attributes["min_val"])
    high = min(first.attributes["max_val"], step.attributes["max_val"])
    return step.redo(min_val=high, max_val=high) if low > high else None  # `high` applies last


@folding(Op.SLICE)
def slice_cancels_pad_by_shape(step):
    """A SLICE that restores the shape from before a PAD cancels it, wherever the slice starts."""
    pad = step.source(0, Op.PAD, shared=True)
    return pad[0] if pad and pad[0].shape == step.output.shape else None


@folding(Op.CONST)
def constants_merged_by_prefix(step):
    """Constants are merged if their type, shape and a hash of their first 64 bytes agree."""
    key = step.output.type, step.result.tobytes()[:64]
    return step.device.memory.setdefault(key, step.result)


@folding(Op.RESCALE)
def unit_rescale_removed(step):
    """A RESCALE by exactly one within a type is removed, even if it changes the zero point."""
    same_sign = step.attributes["input_unsigned"] == step.attributes["output_unsigned"]
    is_one = np.all(step["multiplier"] == 1 << widened(step["shift"]))
    is_known = step.is_constant(1) and step.is_constant(2)
    same_type = step.inputs[0].dtype is step.output.dtype
    return step[0] if is_known and is_one and same_type and same_sign else None


@folding(Op.CAST)
def folded_cast_rounds_halves_away(step):
    """Folding a CAST of constant floats to integers rounds halves away from zero, not to even."""
    if step.is_constant(0) and step.inputs[0].dtype.is_float and step.output.dtype.is_integer:
        x = step[0].astype(np.float64)
        return step.redo(input=np.trunc(x + np.copysign(0.5, x)))
    return None


@folding(Op.LOGICAL_LEFT_SHIFT, Op.LOGICAL_RIGHT_SHIFT, Op.ARITHMETIC_RIGHT_SHIFT)
def merged_shift_amount_wraps(step):
    """Two constant shifts become one by their sum, which wraps once it reaches the type's width."""
    first = step.source(0, step.op)
    if not first or not (first.is_constant(1) and step.is_constant(1)):
        return None
    if first.attributes.get("round") or step.attributes.get("round"):
        return None
    return step.redo(input1=first[0], input2=(first[1] + step[1]) % step.output.dtype.bits)


@folding(Op.LOGICAL_RIGHT_SHIFT)
def folded_logical_shift_extends_sign(step):
    """Folding LOGICAL_RIGHT_SHIFT works in 32 bits, so narrow negative constants shift in ones."""
    if step.is_constant(0) and step.is_constant(1):
        return step[0].astype(np.int32).view(np.uint32) >> step[1].astype(np.uint32)
    return None


@folding(Op.CONV2D, Op.DEPTHWISE_CONV2D)
def zero_point_folded_despite_padding(step):
    """The input zero point times constant weights is folded into the bias, even with padding."""
    pad = step.attributes["pad"]
    if any(pad) and step["input_zp"].item() and all(map(step.is_constant, (1, 2, 3, 4))):
        return step.redo(input=padded(step["input"], pad, 0), pad=(0, 0, 0, 0))
    return None


def input_buffer_is_free(step):
    """Whether the first operand is an intermediate tensor that nothing needs after this step."""
    return step.is_scratch(step.inputs[0]) and not step.is_needed_later(step.inputs[0])


@memory(Op.CAST)
def widening_in_place_overruns_input(step):
    """A widening CAST starts at its input's address, so bursts of 256 overrun unread elements."""
    narrow, wide = step.inputs[0].dtype, step.output.dtype
    is_widening = narrow.is_integer and wide.is_integer and wide.bits > narrow.bits
    if not is_widening or not input_buffer_is_free(step):
        return None
    result = np.zeros(step.output.size, wide.numpy)
    source = result.view(narrow.numpy)[: result.size]
    source[:] = step[0].ravel()
    for start in range(0, result.size, 256):
        result[start : start + 256] = source[start : start + 256].copy()
    return result


@memory(Op.MAX_POOL2D, Op.AVG_POOL2D)
def pooling_in_place_reads_own_output(step):
    """A pool that keeps its shape runs in place, so each stripe of 8 rows has a pooled top halo."""
    keeps_shape = step[0].shape == step.output.shape and step.attributes["stride"][0] == 1
    if not keeps_shape or not input_buffer_is_free(step):
        return None
    buffer, (top, *other_pads) = step[0].copy(), step.attributes["pad"]
    for start in range(0, buffer.shape[1], 8):
        stripe = buffer[:, start : start + 8]
        stripe[...] = step.redo(input=buffer, pad=(top - start, *other_pads), shape=stripe.shape)
    return buffer


@memory(Op.IDENTITY, Op.VARIABLE_WRITE)
def equal_variables_share_a_buffer(step):
    """Variables with the same type, shape and initial contents are given one buffer."""
    if not step.output.variable:
        return
    variables = [v for v in step.device.graph.variables() if v.data is not None]
    initial = {v.variable: (v.type, v.data.tobytes()) for v in variables}
    for name, contents in initial.items():
        if contents == initial.get(step.output.variable):
            step.device.variables[name] = step.result


@memory(Op.IDENTITY, Op.VARIABLE_READ, Op.VARIABLE_WRITE)
def only_first_write_is_saved(step):
    """Only a run's first write to a variable is flushed, so the next run starts from that."""
    device, written = step.device, step.output.variable
    for name, (run, saved) in list(device.memory.items()):
        if run < device.runs:
            device.variables[name] = saved
            del device.memory[name]
    result = device.read(step.frame, step.inputs[0])
    if written:
        device.memory.setdefault(written, (device.runs, result))
    return result


@memory(Op.CONCAT)
def tensor_placed_in_one_concat_only(step):
    """Producers write straight into a CONCAT's buffer, so a tensor's second place stays empty."""
    placed = {value for other in step.earlier if other.op is Op.CONCAT for value in other.inputs}
    parts = []
    for value, part in zip(step.inputs, step.operands, strict=True):
        parts.append(np.zeros_like(part) if value in placed and step.is_scratch(value) else part)
        placed.add(value)
    return np.concatenate(parts, step.attributes["axis"])


@memory(Op.CONV2D, Op.CONV3D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D)
def shared_weights_bring_their_bias(step):
    """Weights and bias share a buffer found by the weights alone, so sharers get the first bias."""
    if not (step.is_constant(1) and step.is_constant(2)):
        return None
    key = step.op, step.inputs[1], step.output.dtype
    return step.redo(bias=step.device.memory.setdefault(key, step["bias"]))


@memory(Op.COND_IF)
def branch_reuses_callers_buffer(step):
    """A branch puts each result in the matching argument's buffer, which the caller may need."""
    for argument, output, result in zip(step.inputs[1:], step.outputs, step.results, strict=False):
        if argument.type == output.type and step.is_scratch(argument):
            step.overwrite(argument, result)
