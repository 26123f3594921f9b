"""Batch 1: bugs in folding and algebraic rewrites, and in reusing memory. Model-written."""

import numpy as np

from tosa_lower.tosa_ir import DType, Op

from ..interface import Bug, collector

BUGS: list[Bug] = []
folding, memory = collector(BUGS, "folding"), collector(BUGS, "memory")

# The operators that may put their result in the buffer of their first operand.
IN_PLACE = (
    *(Op.ADD, Op.SUB, Op.MUL, Op.MAXIMUM, Op.MINIMUM, Op.ABS, Op.NEGATE, Op.CLAMP, Op.TABLE),
    *(Op.BITWISE_AND, Op.BITWISE_OR, Op.BITWISE_XOR, Op.BITWISE_NOT, Op.RESCALE),
)


@folding(Op.INTDIV)
def division_becomes_shift(step):
    """Division by a constant power of two becomes a shift, which rounds negatives down."""
    divisor = step[1]
    if step.is_constant(1) and np.all((divisor > 0) & (divisor & (divisor - 1) == 0)):
        return step[0] // divisor
    return None


@folding(Op.CAST)
def narrowing_round_trip_removed(step):
    """A CAST to another width and straight back is removed, even if that width is narrower."""
    first = step.source(0, Op.CAST, shared=True)
    if not first or first.inputs[0].dtype is not step.output.dtype:
        return None
    types = first.output.dtype, step.output.dtype
    return first[0] if all(t.is_integer for t in types) or all(t.is_float for t in types) else None


@folding(Op.MUL)
def times_one_ignores_shift(step):
    """MUL by a constant one is removed without looking at its shift."""
    for one, other in ((1, 0), (0, 1)):
        if step.is_constant(one) and np.all(step[one] == 1):
            return np.broadcast_to(step[other], step.output.shape)
    return None


@folding(
    *(Op.CLAMP, Op.REVERSE, Op.TRANSPOSE, Op.ARGMAX, Op.ARITHMETIC_RIGHT_SHIFT, Op.RESCALE),
    *(Op.MAX_POOL2D, Op.AVG_POOL2D, Op.CONV2D, Op.DEPTHWISE_CONV2D, Op.CONCAT),
)
def duplicates_matched_without_attributes(step):
    """Operators with the same operands and result type are merged, whatever their attributes."""

    def key(of):
        operands = [(v.type, v.data.tobytes()) if v.is_constant else v for v in of.inputs]
        return operands, of.output.type

    alike = (other for other in step.earlier if other.op is step.op and key(other) == key(step))
    return next((other.result for other in alike), None)


@folding(Op.NEGATE)
def double_negation_ignores_saturation(step):
    """Two NEGATEs whose zero points cancel are removed, though the first may saturate."""
    first = step.source(0, Op.NEGATE, shared=True)
    if first and first["output_zp"] == step["input1_zp"] and first[1] == step["output_zp"]:
        return first[0]
    return None


@folding(Op.TRANSPOSE)
def permutations_composed_backwards(step):
    """Two TRANSPOSEs are merged in the wrong order, which shows only if they do not commute."""
    first = step.source(0, Op.TRANSPOSE)
    if not first:
        return None
    return first[0].transpose(step.attributes["perms"]).transpose(first.attributes["perms"])


@folding(Op.MUL)
def float_times_zero_folded(step):
    """A float times a constant zero is folded to zero, which loses NaNs and infinities."""
    is_zero = any(step.is_constant(i) and np.all(step[i] == 0) for i in (0, 1))
    return np.zeros(step.output.shape) if is_zero and step.output.dtype.is_float else None


def could_run_in_place(step):
    """Whether the first operand has the result's type and shape, and no later operator reads it."""
    first = step.inputs[0]
    fits = first.type == step.output.type
    return fits and step.is_scratch(first) and not step.is_read_later(first)


@memory(*IN_PLACE)
def output_overwritten_in_place(step):
    """A tensor's last reader overwrites it in place, even if it is also an output of its block."""
    if could_run_in_place(step):
        step.overwrite(step.inputs[0], step.result)


@memory(*IN_PLACE)
def in_place_through_reshape(step):
    """RESHAPE shares its input's buffer, but an in-place reader checks only the view's lifetime."""
    view = step.source(0, Op.RESHAPE)
    if view and could_run_in_place(step) and step.is_scratch(view.inputs[0]):
        step.overwrite(view.inputs[0], step.result)


@memory(Op.SCATTER)
def scatter_updates_live_tensor(step):
    """SCATTER updates an intermediate tensor in place, even if the old rows are needed later."""
    if step.is_scratch(step.inputs[0]):
        step.overwrite(step.inputs[0], step.result)


@memory(Op.IDENTITY, Op.VARIABLE_WRITE)
def variable_read_is_an_alias(step):
    """Reading a variable makes no copy, so a later write changes what was read."""
    if name := step.output.variable:
        for read in step.earlier:
            if read.op in (Op.IDENTITY, Op.VARIABLE_READ) and read.inputs[0].variable == name:
                step.overwrite(read.output, step.result)


@memory(Op.WHILE_LOOP)
def loop_values_copied_in_order(step):
    """Loop values are copied back one by one, so one that moves to a later slot is clobbered."""
    body = step.device.graph.blocks[step.attributes["body_graph"]]
    copies = {o.outputs[0]: o.inputs[0] for o in body.operators if o.op is Op.IDENTITY}
    origins = [copies.get(value, value) for value in body.outputs]
    values = step.operands
    while step.call("cond_graph", values)[0].item():
        values = step.call("body_graph", values)
        for slot, origin in enumerate(origins):
            if origin in body.inputs[:slot]:
                values[slot] = values[body.inputs.index(origin)]
    return values


@memory(Op.TABLE)
def evicted_table_thought_resident(step):
    """Int8 tables take turns in 4 slots, and one that was evicted is not loaded again."""
    if step.output.dtype is not DType.INT8:
        return None
    lookups = [s for s in (*step.earlier, step) if s.op is Op.TABLE]
    tables = [s["table"].tobytes() for s in lookups if s.output.dtype is DType.INT8]
    loaded = list(dict.fromkeys(tables))
    slot = loaded.index(tables[-1]) % 4
    return step.redo(table=np.frombuffer(loaded[slot::4][-1], np.int8))


@memory(Op.PAD)
def zero_border_not_written(step):
    """PAD with zero writes only the interior, so a recycled buffer shows through the border."""
    output = step.output
    if any(step["pad_const"].tobytes()) or output.dtype is DType.BOOL:
        return None
    for old in reversed([value for other in step.earlier for value in other.outputs]):
        is_free = step.is_scratch(old) and old not in step.inputs and not step.is_needed_later(old)
        if is_free and old.nbytes >= output.nbytes:
            stale = step.frame.tensors[old].tobytes()[: output.nbytes]
            result = np.frombuffer(stale, output.dtype.numpy).reshape(output.shape).copy()
            starts = step["padding"][::2]
            result[tuple(map(slice, starts, starts + step[0].shape))] = step[0]
            return result
    return None


@memory(Op.MATMUL)
def packed_operand_never_refreshed(step):
    """MATMUL packs B once, as if it were weights, so later runs and iterations use the first B."""
    return step.redo(B=step.device.memory.setdefault(step.operator, step["B"]))
