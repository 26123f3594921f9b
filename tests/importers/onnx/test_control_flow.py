"""If, Loop, Scan, sequences and optionals. The oracle is ONNX Runtime."""

import numpy as np
import pytest

from testkit.onnx_builder import assert_matches_onnxruntime, text_model
from testkit.onnx_cases.sketch import Sketch
from tosa_lower import convert
from tosa_lower.errors import InvalidNetworkError, LimitError, UnsupportedError
from tosa_lower.tosa_ir import Op

X = np.float32([[-1, 0.5, 2], [3, -4, 5]])
YES, NO = np.array(True), np.array(False)
NUMBERS = {f"n{n}": np.int64(n) for n in (0, 1, 2, 3, 300)} | {"yes": YES, "half": np.float32(0.5)}
NUMBERS |= {"back": np.int64(-1), "endless": np.int64(2**63 - 1), "five": np.int64([5])}


def model_of(graph, opset=21):
    return text_model(graph, opset, NUMBERS)


def has(model, op):
    return any(operator.op is op for operator in convert(model).graph.main.operators)


def branches(then, otherwise, condition="c"):
    return model_of(f"""(bool c, float[2,3] x) => (float[] y) {{ u = Neg(x) y = If({condition}) <
        then_branch = a () => (float[] t) {{ {then} }},
        else_branch = b () => (float[] e) {{ {otherwise} }}> }}""")


@pytest.mark.parametrize(
    ("then", "otherwise"),
    [
        ("t = Add(x, u)", "e = Mul(u, half)"),
        ("t = Identity(u)", "e = Sub(x, half)"),
        ("t = Identity(half)", "e = Neg(half)"),
        (
            """d = Not(c) t = If(d) <then_branch = p () => (float[] v) { v = Abs(x) },
               else_branch = q () => (float[] w) { w = Relu(u) }>""",
            "e = Identity(x)",
        ),
    ],
)
def test_a_computed_condition(then, otherwise):
    assert has(branches(then, otherwise), Op.COND_IF)
    for condition in (YES, NO):
        assert_matches_onnxruntime(branches(then, otherwise), condition, X)


@pytest.mark.parametrize("untaken", ["e = Reshape(x, five)", "e = RandomNormalLike(x)"])
def test_a_known_condition_never_reads_the_other_branch(untaken):
    model = branches("t = Abs(u)", untaken, "yes")
    assert not has(model, Op.COND_IF)
    assert_matches_onnxruntime(model, NO, X)


def test_a_branch_that_cannot_run_is_left_out_with_a_note():
    model = branches("t = Reshape(x, five)", "e = Abs(u)")
    assert_matches_onnxruntime(model, NO, X)
    assert "then_branch of operator 1 If" in convert(model).notes[0]


def test_branches_that_are_refused():
    with pytest.raises(UnsupportedError, match="differ in shape"):
        convert(branches("t = Transpose(x)", "e = Abs(u)"))
    with pytest.raises(UnsupportedError, match=r"If .*RandomNormalLike .*random"):
        convert(branches("t = Abs(x)", "e = RandomNormalLike(x)"))
    with pytest.raises(InvalidNetworkError, match="cannot be reshaped"):
        convert(branches("t = Reshape(x, five)", "e = Reshape(u, five)"))


def test_a_refusal_that_only_a_branch_reads_is_reported():
    model = model_of("""(bool c, float[2,3] x) => (float[] y) { u = RandomNormalLike(x) y = If(c) <
        then_branch = a () => (float[] t) { t = Abs(u) },
        else_branch = b () => (float[] e) { e = Abs(x) }> }""")
    with pytest.raises(UnsupportedError, match=r"operator 0 RandomNormalLike .*random"):
        convert(model)


def loop(count, start, goes_on, step="next = Mul(v, half)", collects=False):
    """The body is given the step i and the value v. It sets `more` and `next`."""
    outer, inner = (", float[] all", ", float[] each") if collects else ("", "")
    return model_of(f"""(int64 n, bool c, float[2,3] x) => (float[] y {outer}) {{
        y {outer.replace("float[]", "")} = Loop({count}, {start}, x) <
        body = b (int64 i, bool on, float[] v) => (bool more, float[] next {inner}) {{
            {step} {goes_on} f = Cast <to = 1> (i) each = Add(x, f) }}> }}""")


KEEPS_ON = "more = Identity(on)"
UNTIL_SMALL = "top = ReduceMax <keepdims = 0> (next) more = Greater(top, half)"
GROWS = "next = Concat <axis = 0> (v, x)"


@pytest.mark.parametrize(
    ("model", "is_loop"),
    [
        (loop("n3", "yes", KEEPS_ON, collects=True), False),
        (loop("n300", '""', KEEPS_ON, "next = Add(v, x)", collects=True), True),
        (loop("n", "c", KEEPS_ON), True),
        (loop("n", "c", UNTIL_SMALL), True),
        (loop("n3", "yes", UNTIL_SMALL), True),
        (loop("endless", "c", UNTIL_SMALL), True),
        (loop('""', "yes", UNTIL_SMALL), True),
        (loop("n0", "yes", KEEPS_ON), False),
        (loop("endless", "yes", "more = Less(i, n3)", GROWS, collects=True), False),
    ],
    ids=range(9),
)
def test_loops(model, is_loop):
    assert has(model, Op.WHILE_LOOP) == is_loop
    for count, start in ((2, YES), (9, YES), (0, YES), (3, NO)):
        assert_matches_onnxruntime(model, np.array(count), start, X)


def test_loops_that_are_refused():
    with pytest.raises(UnsupportedError, match="change shape"):
        convert(loop("n", "yes", KEEPS_ON, GROWS))
    with pytest.raises(UnsupportedError, match="collects an output of each step"):
        convert(loop("n3", "yes", UNTIL_SMALL, collects=True))
    with pytest.raises(UnsupportedError, match=r"RandomNormalLike .*random"):
        convert(loop("n3", "yes", KEEPS_ON, "next = RandomNormalLike(v)"))
    with pytest.raises(LimitError, match="never ends"):
        convert(loop('""', "yes", KEEPS_ON))


def test_unrolling_has_a_limit(monkeypatch):
    monkeypatch.setattr("tosa_lower.importers.onnx.ops.loops.MAX_TIME_STEPS", 20)
    with pytest.raises(LimitError, match="limit of 20 steps"):
        convert(loop("n300", "yes", KEEPS_ON, GROWS))


@pytest.mark.parametrize("steps", [1, 3, 150])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_scan(steps, axis):
    d = Sketch("Scan", f"{steps} {axis}")
    x, w = d.values((2, steps, 2), np.float32, least=-1, most=1)
    x = np.moveaxis(x, 0, axis)
    model = model_of(f"""(float[2] s, float{list(x.shape)} x, float[{steps},2] w)
        => (float[] last, float[] y, float[] z) {{ last, y, z = Scan(s, x, w) <
        num_scan_inputs = 2, scan_input_axes = [{axis}, 0],
        scan_output_axes = [0, {d.choice([0, -1])}],
        scan_input_directions = {d.numbers(2, 0, 1)},
        scan_output_directions = {d.numbers(2, 0, 1)},
        body = b (float[2] v, float[2] p, float[2] q) => (float[2] next, float[2] t, float[2] d) {{
            t = Mul(v, q) next = Add(t, p) d = Sub(p, s) }}> }}""")
    assert has(model, Op.WHILE_LOOP) == (steps == 150)
    assert_matches_onnxruntime(model, X[0, :2], x, w)


def test_scan_of_opset_8_has_batches_with_lengths():
    graph = """(float[2,1] s, float[2,3,1] x) => (float[] last, float[] y) {
        last, y = Scan(lengths, s, x) <num_scan_inputs = 1, directions = [1],
        body = b (float[1] v, float[1] p) => (float[1] next, float[1] t) {
            t = Mul(v, p) next = Add(t, p) }> }"""
    model = text_model(graph, 8, {"lengths": np.int64([3, 2])})
    assert_matches_onnxruntime(model, X[:, :1], X[..., None])


@pytest.mark.parametrize(
    "steps",
    [
        "s = SplitToSequence <axis = 1, keepdims = 0> (x) t = SequenceErase(s, n1)"
        " y = ConcatFromSequence <axis = -1, new_axis = 1> (t)",
        "s = SplitToSequence <axis = -1> (x, n2) y = SequenceAt(s, back)",
        "u = Neg(x) s = SequenceConstruct(x, u) t = SequenceInsert(s, x, back) r = SequenceErase(t)"
        " y = ConcatFromSequence <axis = 0> (r)",
        "s = SplitToSequence(x) n = SequenceLength(s) f = Cast <to = 1> (n) y = Mul(x, f)",
        """s = SplitToSequence(x) t = SequenceMap(s, x) <
           body = b (float[] p, float[] q) => (float[] r) { r = Mul(p, q) }>
           y = ConcatFromSequence <axis = 1> (t)""",
        """s = SequenceEmpty() t = Loop(n3, yes, s) <
           body = b (int64 i, bool on, seq(float[]) v) => (bool more, seq(float[]) next) {
               more = Identity(on) f = Cast <to = 1> (i) p = Mul(x, f)
               next = SequenceInsert(v, p) }>
           y = ConcatFromSequence <axis = 0> (t)""",
        """m = ReduceMax <keepdims = 0> (x) c = Less(m, half) u = Neg(x) s = If(c) <
           then_branch = a () => (seq(float[]) t) { t = SequenceConstruct(x, u) },
           else_branch = b () => (seq(float[]) e) { e = SequenceConstruct(u, x) }>
           y = ConcatFromSequence <axis = 0> (s)""",
        "o = Optional(x) c = OptionalHasElement(o) v = OptionalGetElement(o) y = Where(c, v, half)",
        "o = Optional <type = float[2]> () c = OptionalHasElement(o) y = Where(c, half, x)",
    ],
    ids=range(9),
)
def test_sequences_and_optionals(steps):
    assert_matches_onnxruntime(model_of(f"(float[2,3] x) => (float[] y) {{ {steps} }}"), X)
