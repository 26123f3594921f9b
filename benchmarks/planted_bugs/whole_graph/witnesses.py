"""For each bug, a small valid graph whose result it changes. Model-written.

Running this module checks them all. Each function builds the witness of the bug with its name.
"""

import numpy as np

from tosa_lower import Runner
from tosa_lower.tosa_ir import Builder, DType, ResizeMode, check

from .batch1 import folding_and_memory as folding_and_memory_1
from .batch1 import tiling_and_fusion as tiling_and_fusion_1
from .batch2 import folding_and_memory as folding_and_memory_2
from .batch2 import tiling_and_fusion as tiling_and_fusion_2
from .interface import Device

BATCHES = {
    "batch1": tiling_and_fusion_1.BUGS + folding_and_memory_1.BUGS,
    "batch2": tiling_and_fusion_2.BUGS + folding_and_memory_2.BUGS,
}
INT8, INT16, INT32, FP32 = DType.INT8, DType.INT16, DType.INT32, DType.FP32
SAME = (1, 1, 1, 1)  # the padding with which a 3 x 3 window keeps the shape
BORDER = [(0, 0), (1, 1), (1, 1), (0, 0)]
WITNESSES = {}


class Sketch(Builder):
    """A builder that also keeps the data for its graph's inputs."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.random = np.random.default_rng(0)
        self.data = []
        #: A second run is given the inputs of the first with their elements reversed.
        self.runs = 1

    def given(self, elements, dtype=INT8):
        self.data.append(np.array(elements, dtype.numpy))
        return self.input(f"x{len(self.data)}", dtype, self.data[-1].shape)

    def noise(self, *shape, dtype=INT8):
        return self.given(self.random.integers(-100, 100, shape), dtype)

    def fixed(self, *shape, dtype=INT8):
        return self.const(self.random.integers(-100, 100, shape), dtype)

    def intermediate(self, *shape, dtype=INT8):
        return self.bitwise_not(self.noise(*shape, dtype=dtype))

    def convolve(self, x, kernel=3, channels=2, **options):
        weight = self.fixed(channels, kernel, kernel, x.shape[-1])
        return self.conv2d(x, weight, self.fixed(channels, dtype=INT32), **options)

    def scale(self, x, power_of_two, dtype=INT8, **options):
        return self.rescale(x, dtype, 1 << 30, 30 - power_of_two, **options)


def witness(build):
    WITNESSES[build.__name__] = build
    return build


# Batch 1


@witness
def halo_ignores_dilation(t):
    return t.convolve(t.noise(1, 24, 5, 1), dilation=(2, 1))


@witness
def bias_added_in_every_pass(t):
    return t.convolve(t.noise(1, 1, 1, 130), kernel=1)


@witness
def scale_buffer_not_refilled(t):
    return t.rescale(t.noise(1, 260), INT8, (np.arange(260) + 100) << 21, [30] * 260)


@witness
def later_chunk_wins_ties(t):
    return t.argmax(t.given([np.arange(100) % 50]), axis=1)


@witness
def left_padding_in_every_tile(t):
    return t.avg_pool2d(t.noise(1, 3, 36, 1), kernel=(3, 3), pad=SAME)


@witness
def resize_phase_lost_between_tiles(t):
    return t.resize(t.noise(1, 2, 24, 1), scale=(1, 1, 3, 1), mode=ResizeMode.BILINEAR)


@witness
def broadcast_restarts_in_each_block(t):
    return t.add(t.noise(1400, 3, dtype=INT32), t.noise(1, 3, dtype=INT32))


@witness
def transpose_skips_corner_block(t):
    return t.transpose(t.noise(18, 19), (1, 0))


@witness
def pad_value_lost_in_convolution(t):
    return t.convolve(t.pad(t.noise(1, 3, 3, 1), BORDER, 0), input_zp=-10)


@witness
def clamp_fused_into_shared_rescale(t):
    x = t.scale(t.noise(8), -1)
    return t.bitwise_xor(t.clamp(x, 0, 127), x)


@witness
def rescale_pair_skips_saturation(t):
    return t.scale(t.scale(t.noise(8), 2), -2)


@witness
def transposed_operand_matched_by_shape(t):
    return t.matmul(t.noise(2, 3, 2), t.transpose(t.noise(2, 2, 2), (1, 0, 2)))


@witness
def padding_reads_beyond_fused_slice(t):
    return t.convolve(t.slice(t.noise(1, 5, 5, 1), (0, 1, 1, 0), (1, 3, 3, 1)), pad=SAME)


@witness
def table_applied_after_pooling(t):
    return t.max_pool2d(t.table(t.noise(1, 4, 4, 1), abs(np.arange(-128, 128)) // 2), kernel=(2, 2))


@witness
def fused_shift_always_rounds(t):
    product = t.mul(t.noise(8, dtype=INT32), t.noise(8, dtype=INT32))
    return t.arithmetic_right_shift(product, t.const([4]))


@witness
def division_becomes_shift(t):
    return t.intdiv(t.given([7, -7], INT32), t.const([4]))


@witness
def narrowing_round_trip_removed(t):
    return t.cast(t.cast(t.given([5, 300], INT32), INT8), INT32)


@witness
def times_one_ignores_shift(t):
    return t.mul(t.noise(4, dtype=INT32), t.const([1]), shift=2)


@witness
def duplicates_matched_without_attributes(t):
    x = t.noise(2, 3)
    return t.reverse(x, 0), t.reverse(x, 1)


@witness
def double_negation_ignores_saturation(t):
    return t.negate(t.negate(t.given([5, -128])))


@witness
def permutations_composed_backwards(t):
    return t.transpose(t.transpose(t.noise(2, 3, 4), (1, 0, 2)), (0, 2, 1))


@witness
def float_times_zero_folded(t):
    return t.mul(t.given([1, np.inf], FP32), t.const([0.0]))


@witness
def output_overwritten_in_place(t):
    x = t.intermediate(8)
    return x, t.clamp(x, 0, 127)


@witness
def in_place_through_reshape(t):
    x = t.intermediate(2, 4)
    return t.negate(t.reshape(x, (8,))), t.reverse(x, 0)


@witness
def scatter_updates_live_tensor(t):
    values, indices = t.intermediate(1, 4, 2), t.const([[2]])
    return t.scatter(values, indices, t.noise(1, 1, 2)), t.gather(values, indices)


@witness
def variable_read_is_an_alias(t):
    state = t.variable("state", [1, 2], INT8)
    old = t.read(state)
    t.write(state, t.noise(2))
    return t.bitwise_not(old)


@witness
def loop_values_copied_in_order(t):
    condition, body = t.nested("condition"), t.nested("body")
    names = ("current", "previous")
    current, _ = (condition.input(name, INT32, (1,)) for name in names)
    condition.block.outputs.append(condition.greater(condition.const([20]), current))
    current, previous = (body.input(name, INT32, (1,)) for name in names)
    body.block.outputs += [body.add(current, previous), body.identity(current)]
    return t.while_loop([t.given([1], INT32), t.given([1], INT32)], condition.block, body.block)


@witness
def evicted_table_thought_resident(t):
    x, tables = t.noise(4), [t.fixed(256) for _ in range(5)]
    for table in (*tables, tables[0]):
        x = t.table(x, table)
    return x


@witness
def zero_border_not_written(t):
    return t.pad(t.max_pool2d(t.intermediate(1, 4, 4, 1), kernel=(2, 2), stride=(2, 2)), BORDER)


@witness
def packed_operand_never_refreshed(t):
    t.runs = 2
    return t.matmul(t.noise(1, 2, 3), t.noise(1, 3, 2))


# Batch 2


@witness
def odd_tile_left_in_double_buffer(t):
    return t.matmul(t.noise(1, 2, 140), t.noise(1, 140, 2))


@witness
def stripe_overlap_overwritten(t):
    weight, bias = t.fixed(1, 3, 3, 1), t.fixed(1, dtype=INT32)
    return t.transpose_conv2d(t.noise(1, 18, 2, 1), weight, bias, stride=(2, 2))


@witness
def partial_subkernel_dropped(t):
    return t.max_pool2d(t.given(np.arange(10).reshape(1, 1, 10, 1)), kernel=(1, 10))


@witness
def reversed_remainder_stays_last(t):
    return t.reverse(t.noise(70), 0)


@witness
def gather_offset_wraps(t):
    return t.gather(t.noise(1, 1100, 16, dtype=INT32), t.given([[3, 1050]], INT32))


@witness
def multiplier_counter_reset_by_block(t):
    return t.depthwise_conv2d(t.noise(1, 2, 2, 8), t.fixed(2, 2, 8, 3), t.fixed(24, dtype=INT32))


@witness
def overlapping_last_tile_counted_twice(t):
    return t.reduce_sum(t.noise(2, 150, dtype=INT32), 1)


@witness
def fused_pad_left_out_of_average(t):
    return t.avg_pool2d(t.pad(t.noise(1, 3, 3, 1), BORDER), kernel=(3, 3))


@witness
def any_vector_taken_for_bias(t):
    return t.add(t.convolve(t.noise(1, 4, 4, 1)), t.fixed(1, 2, 1, 1, dtype=INT32))


@witness
def scaled_subtraction_swapped(t):
    return t.sub(t.scale(t.noise(4), 1, INT32), t.scale(t.noise(4), 2, INT32))


@witness
def fused_accumulator_cut_to_32_bits(t):
    a, b = t.given([[[30000] * 4]], INT16), t.given([[[30000]] * 4], INT16)
    return t.rescale(t.matmul(a, b), INT16, 1 << 14, 34, scale32=False)


@witness
def threshold_taken_for_maximum(t):
    x = t.noise(8, dtype=INT32)
    return t.select(t.greater(x, t.const([10])), x, t.const([0]))


@witness
def cascade_pads_with_first_zero_point(t):
    hidden = t.scale(t.convolve(t.noise(1, 4, 4, 1), input_zp=3), -8, output_zp=-128)
    return t.convolve(hidden, pad=SAME, input_zp=-128)


@witness
def leaky_relu_with_any_slope(t):
    x = t.given([-3, 5], FP32)
    return t.maximum(x, t.mul(x, t.const([2.0])))


@witness
def floor_and_cast_truncate(t):
    return t.cast(t.floor(t.given([1.25, -1.25], FP32)), INT32)


@witness
def disjoint_clamps_intersected(t):
    return t.clamp(t.clamp(t.noise(4), -50, 0), 10, 60)


@witness
def slice_cancels_pad_by_shape(t):
    return t.slice(t.pad(t.noise(4), [(1, 0)]), (0,), (4,))


@witness
def constants_merged_by_prefix(t):
    x, codes = t.given([-20, 20, 100]), np.arange(-128, 128)
    return t.table(x, codes.clip(0, 127)), t.table(x, codes.clip(0, 48))


@witness
def unit_rescale_removed(t):
    return t.scale(t.noise(4), 0, input_zp=5, output_zp=-3)


@witness
def folded_cast_rounds_halves_away(t):
    return t.add(t.noise(2, dtype=INT32), t.cast(t.const([1.25, 2.5]), INT32))


@witness
def merged_shift_amount_wraps(t):
    amount = t.const([5], INT8)
    return t.logical_left_shift(t.logical_left_shift(t.noise(4), amount), amount)


@witness
def folded_logical_shift_extends_sign(t):
    mask = t.logical_right_shift(t.const([-1], INT8), t.const([4], INT8))
    return t.bitwise_and(t.noise(4), mask)


@witness
def zero_point_folded_despite_padding(t):
    return t.convolve(t.noise(1, 3, 3, 1), pad=SAME, input_zp=7)


@witness
def widening_in_place_overruns_input(t):
    return t.cast(t.intermediate(300), INT32)


@witness
def pooling_in_place_reads_own_output(t):
    return t.avg_pool2d(t.intermediate(1, 10, 3, 1), kernel=(3, 3), pad=SAME)


@witness
def equal_variables_share_a_buffer(t):
    hidden, cell = (t.variable(name, [0, 0], INT8) for name in ("hidden", "cell"))
    t.write(hidden, t.noise(2))
    return t.read(hidden), t.read(cell)


@witness
def only_first_write_is_saved(t):
    t.runs = 2
    state = t.variable("state", [0, 0], INT8)
    old = t.read(state)
    t.write(state, t.noise(2))
    t.write(state, t.bitwise_not(t.read(state)))
    return old


@witness
def tensor_placed_in_one_concat_only(t):
    x = t.intermediate(3)
    return t.concat([x, t.noise(2)], 0), t.concat([t.noise(2), x], 0)


@witness
def shared_weights_bring_their_bias(t):
    x, weight = t.noise(1, 2, 2, 1), t.fixed(2, 1, 1, 1)
    return [t.conv2d(x, weight, t.fixed(2, dtype=INT32)) for _ in range(2)]


@witness
def branch_reuses_callers_buffer(t):
    then, otherwise = t.nested("then"), t.nested("otherwise")
    then.block.outputs.append(then.negate(then.input("x", INT8, (4,))))
    otherwise.block.outputs.append(otherwise.identity(otherwise.input("x", INT8, (4,))))
    x = t.intermediate(4)
    (chosen,) = t.cond_if(t.given([True], DType.BOOL), [x], then.block, otherwise.block)
    return t.bitwise_xor(chosen, x)


def built(build):
    """The graph that `build` describes, checked, and the inputs for each of its runs."""
    sketch = Sketch()
    outputs = build(sketch)
    graph = sketch.graph(*(outputs if isinstance(outputs, list | tuple) else [outputs]))
    check(graph).raise_if_invalid()
    return graph, [sketch.data, [np.flip(x) for x in sketch.data]][: sketch.runs]


def outputs_of(runner, runs):
    return [output for inputs in runs for output in runner.run(inputs)]


def agree(these, those):
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(these, those, strict=True))


def fault_of(bug):
    """Why the bug's witness does not prove it, or None if it does."""
    graph, runs = built(WITNESSES[bug.name])
    expected = outputs_of(Runner(graph, engine="numpy"), runs)
    if not agree(outputs_of(Device(None, graph), runs), expected):
        return "the device is wrong without the bug"
    if agree(outputs_of(Device(bug, graph), runs), expected):
        return "the bug changes nothing"
    return None


def main():
    faults = {bug.name: fault_of(bug) for bugs in BATCHES.values() for bug in bugs}
    failed = {name: fault for name, fault in faults.items() if fault}
    for name, fault in failed.items():
        print(f"{name}: {fault}")
    print(f"{len(faults) - len(failed)} of {len(faults)} bugs are proved")
    return 1 if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())
