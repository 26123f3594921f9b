"""The oracle is Python's own arithmetic, on the sums as they are printed."""

import numpy as np
import pytest

from tosa_lower.conformance.case import Case, Draft
from tosa_lower.conformance.diagnosis import explanations, mistakes_giving
from tosa_lower.conformance.fuzzing.trying import save_case
from tosa_lower.conformance.stepping import evaluate
from tosa_lower.conformance.tracing import WrongElement, trace
from tosa_lower.tosa_ir import DType, Target

INT8, INT32 = DType.INT8, DType.INT32


def traces(build):
    """The lines and the right result of each element of the output."""
    draft = Draft()
    case = Case(draft.graph(build(draft)), draft.arrays)
    (result,) = evaluate(*case)
    return [(trace(case, WrongElement(0, at)), number) for at, number in np.ndenumerate(result)]


def convolution(name, image, kernel, **geometry):
    def build(b):
        x, w = b.sample(INT8, image), b.const(b.rng.integers(-99, 99, kernel), INT8)
        return getattr(b, name)(x, w, b.const([-7, 5], INT32), input_zp=-3, weight_zp=2, **geometry)

    return build


@pytest.mark.parametrize(
    "build",
    [
        convolution("conv2d", (1, 3, 3, 1), (2, 2, 2, 1), pad=(1, 0, 0, 1), dilation=(2, 1)),
        convolution("conv3d", (1, 2, 2, 3, 1), (2, 2, 1, 2, 1), pad=(1, 0, 0, 0, 0, 1)),
        convolution("depthwise_conv2d", (1, 3, 3, 1), (2, 2, 1, 2)),
        convolution(
            "transpose_conv2d", (1, 2, 3, 1), (2, 3, 2, 1), stride=(2, 3), out_pad=(-1, 0, 1, 0)
        ),
        lambda b: b.matmul(b.sample(INT8, (2, 2, 5)), b.sample(INT8, (2, 5, 3)), a_zp=4, b_zp=-9),
    ],
)
def test_a_printed_sum_adds_up(build):
    for lines, number in traces(build):
        terms, total = lines[-1].partition(": ")[2].replace("bias ", "").split(" = ")
        assert eval(terms) == int(total) == number


@pytest.mark.parametrize(
    "move",
    [
        lambda b, x: b.slice(x, (1, 1), (1, 2)),
        lambda b, x: b.tile(x, (2, 2)),
        lambda b, x: b.reverse(b.transpose(x, (1, 0)), 0),
        lambda b, x: b.concat([b.sample(INT8, (2, 1)), x, b.reshape(x, (2, 3))], 1),
        lambda b, x: b.reshape(b.slice(x, (1, 1), (1, 1)), ()),
    ],
)
def test_a_moved_element_is_followed_to_its_input(move):
    for (line,), number in traces(lambda b: move(b, b.sample(INT8, (2, 3)))):
        assert line.startswith('input "input-') and line.endswith(f": {number}")


def test_padding_has_no_input():
    found = traces(lambda b: b.pad(b.feed([5], INT8), [(1, 0)], 9))
    assert [lines for lines, _ in found] == [["PAD: element [0] is 9"], ['input "input-0": 5']]


def test_a_reduction_lists_its_row():
    rows = [[1, 9], [4, 2]]
    assert (
        traces(lambda b: b.reduce_sum(b.feed(rows, INT32), 0))[1][0][-1] == "REDUCE_SUM: 9, 2 -> 11"
    )
    assert traces(lambda b: b.argmax(b.feed(rows, INT8), 1))[0][0][-1] == "ARGMAX: 1, 9 -> 1"


def test_no_cause_is_named_for_a_run_that_was_right(tmp_path):
    """A test of state may fail in a later run. Here the CLAMP hides any wrong rounding."""
    b = Draft()
    halved = b.rescale(b.feed([1, 3, -1], INT32), INT8, [1 << 30], [31])
    case = Case(b.graph(b.clamp(halved, 5, 9)), b.arrays)
    right = evaluate(*case)
    assert mistakes_giving(right, *case)
    test = save_case(tmp_path, case, "hidden", Target())
    np.save(test.result_files[0], right[0])
    assert explanations(test) == []


def test_negation_shows_its_zero_points():
    ((lines, _),) = traces(lambda b: b.negate(b.feed([5], INT8), input_zp=-3, output_zp=2))
    assert lines[-1] == "NEGATE: -(5 - (-3)) + 2 -> -6"
