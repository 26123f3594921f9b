"""Backends here are our evaluator with a planted bug. Arm's reference model judges the graphs."""

import json
from pathlib import Path

import numpy as np
import pytest

from testkit.tosa_graphs import arm_program
from tosa_lower import serializer
from tosa_lower.cli import main
from tosa_lower.conformance import conform, fuzz, generate, shrink, suite
from tosa_lower.conformance.case import Case, Draft
from tosa_lower.conformance.fuzzing.drawing import GraphSource
from tosa_lower.conformance.fuzzing.predictability import computing_operators, is_predictable
from tosa_lower.conformance.fuzzing.shrinking import digest_of
from tosa_lower.conformance.fuzzing.steps import STEPS
from tosa_lower.conformance.fuzzing.trying import save_case
from tosa_lower.conformance.stepping import Mistake, evaluate, evaluate_with
from tosa_lower.errors import InputError
from tosa_lower.tosa_ir import DType, Op, Target, check

INT8, INT32, FP32 = DType.INT8, DType.INT32, DType.FP32
SMALL_TARGET = Path(__file__).parents[2] / "examples/small_backend/npu.toml"


def right(path, inputs):
    return evaluate(serializer.read(path), inputs)


def planted(op, compute):
    mistake = Mistake("planted", (op,), compute)
    return lambda path, inputs: evaluate_with(mistake, serializer.read(path), inputs)[0]


def drafted(build):
    draft = Draft()
    result = build(draft)
    result.name = "result-0"
    return Case(draft.graph(result), draft.arrays)


def shrunk(tmp_path, build, backend, **options):
    """The one finding for a graph, and its test."""
    save_case(tmp_path / "given", drafted(build), "0", Target())
    (finding,) = shrink(tmp_path / "given", backend, tmp_path / "found", **options).groups
    (test,) = suite.find_tests(tmp_path / "found")
    return finding, test


def test_arms_reference_model_passes_the_graphs(tmp_path):
    command = [arm_program("tosa_reference_model"), "--test_desc", "{desc}"]
    findings = fuzz(tmp_path, command, count=40)
    assert str(findings) == "40 passed, 0 failed"


def test_each_operator_can_be_drawn():
    left_out = {op.name for op in Op if op not in STEPS}
    assert left_out == {op.name for op in Op if op >= Op.CONST and op is not Op.IDENTITY}
    for op in STEPS:
        case = GraphSource(Target(), 2, [op], ()).draw(0, 0)
        assert op in {operator.op for operator in case.graph.main.operators}


@pytest.mark.parametrize("name", ["pro-int", "pro-fp-mul", "ethos-u55", str(SMALL_TARGET)])
def test_graphs_keep_to_the_target_and_the_size(name):
    target = Target.parse(name)
    graphs = [GraphSource(target, 5, (), ()).draw(1, number).graph for number in range(8)]
    assert [check(graph, target).violations for graph in graphs] == [[]] * 8
    assert max(len(computing_operators(graph)) for graph in graphs) in (4, 5)


def test_a_graph_depends_only_on_the_seed_and_its_number():
    source = GraphSource(Target(), 8, (), ())
    digests = [digest_of(source.draw(*key)) for key in [(0, 1), (0, 2), (1, 1), (0, 1)]]
    assert digests[0] == digests[3] and len(set(digests)) == 3


@pytest.mark.parametrize(
    "build",
    [
        lambda b: b.add(b.feed([2**31 - 1], INT32), b.const([1])),
        lambda b: b.reciprocal(b.maximum(b.feed([0.0], FP32), b.const([-0.0]))),
        lambda b: b.reduce_product(b.feed([3e38, 4, 0.01], FP32), 0),
        lambda b: b.abs(b.reduce_sum(b.feed([3e38, 3e38, -3e38], FP32), 0)),
        lambda b: b.clz(b.cast(b.add(b.feed([2.5], FP32), b.const([1e-8])), INT32)),
    ],
)
def test_what_right_backends_may_disagree_on_is_unpredictable(build):
    with np.errstate(all="ignore"):
        assert not is_predictable(drafted(build))


def wraps_constants(step):
    x, y = step.operator.inputs[:2]
    if x.is_constant and y.is_constant and x.dtype is INT8:
        return step.correct().astype(np.int8)
    return None


def test_a_folding_bug_is_found_grouped_and_saved_as_a_test(tmp_path):
    backend, folder = planted(Op.MUL, wraps_constants), tmp_path / "found"
    findings = fuzz(folder, backend, count=25, operators=["mul", "pad"], types=["int8"], jobs=2)
    (finding,) = findings.groups
    assert (finding.outcome, finding.operators) == ("mismatch", ["MUL int8"])
    assert findings.total == 25 and findings.failed == len(finding.sources) > 1
    (test,) = suite.find_tests(folder)
    x, y, _ = (v.data.item() for v in test.graph().main.operators[-1].inputs)
    assert finding.trace == [f"MUL: {x}, {y} -> {x * y}"]
    assert json.loads((folder / "findings.json").read_text())["groups"][0]["test"] == test.name
    assert [failure.name for failure in conform(folder, backend).failures] == [finding.test]
    assert conform(folder, right).passed


def layer(b, channels=8):
    x = b.pad(b.sample(INT8, (2, 7, 9, channels)), [(0, 0), (1, 1), (1, 1), (0, 0)])
    weights, bias = b.const(b.rng.integers(1, 99, (5, 3, 3, channels)), INT8), b.const(range(5))
    sums = b.conv2d(x, weights, bias, stride=(2, 2), input_zp=3)
    scaled = b.rescale(sums, INT8, [1 << 30] * 5, [40] * 5)
    return b.reshape(b.clamp(b.clamp(scaled, -100, 20), -5, 100), (2, -1))


def test_a_size_bug_shrinks_to_the_size_at_which_it_starts(tmp_path):
    def drops_late_channels(step):
        x, weights, *rest = step.inputs
        return step.correct([x, np.where(np.arange(x.shape[3]) < 64, weights, 0), *rest])

    backend = planted(Op.CONV2D, drops_late_channels)
    finding, test = shrunk(tmp_path, lambda b: layer(b, channels=150), backend)
    assert finding.operators == ["CONV2D int8"] and finding.is_minimal
    assert [x.shape for x in test.inputs()] == [(1, 1, 1, 65)]
    assert "... (65 products) + bias 0 = " in finding.trace[-1]


def test_a_bug_in_merging_keeps_both_operators(tmp_path):
    def forgets_the_first(step):
        before = step.producer(0)
        return step.correct(before.inputs) if before and before.operator.op is Op.CLAMP else None

    finding, test = shrunk(tmp_path, layer, planted(Op.CLAMP, forgets_the_first))
    assert finding.operators == ["CLAMP int8", "CLAMP int8"]
    assert test.inputs()[0].size == 1


def test_lists_windows_and_indexed_rows_shrink(tmp_path):
    def build(b):
        rows = b.gather(b.sample(INT8, (1, 9, 4)), b.feed([[8, 3, 5]], INT32))
        image = b.reshape(b.concat([rows, b.sample(INT8, (1, 2, 4)), rows], 1), (1, 4, 2, 4))
        return b.max_pool2d(image, kernel=(3, 2), pad=(2, 0, 1, 1))

    def needs_all(path, inputs):
        ops = {operator.op for operator in serializer.read(path).main.operators}
        return [
            ~x if {Op.GATHER, Op.CONCAT, Op.MAX_POOL2D} <= ops else x for x in right(path, inputs)
        ]

    _, test = shrunk(tmp_path, build, needs_all)
    tensors = [v for o in computing_operators(test.graph()) for v in (o.inputs[0], *o.outputs)]
    assert {value.size for value in tensors} == {1}


def test_an_operator_between_the_guilty_ones_goes(tmp_path):
    def wrong_after_clz(path, inputs):
        ops = {operator.op for operator in serializer.read(path).main.operators}
        is_chain = len(inputs) == 1 and {Op.CLZ, Op.ABS} <= ops
        return [~x if is_chain else x for x in right(path, inputs)]

    def build(b):
        return b.identity(b.abs(b.bitwise_not(b.clz(b.feed([7], INT32)))))

    assert shrunk(tmp_path, build, wrong_after_clz)[0].operators == ["CLZ int32", "ABS int32"]


def test_a_refusal_does_not_slip_into_another(tmp_path):
    def choosy(path, inputs):
        operators = computing_operators(serializer.read(path))
        if any(operator.op is Op.RESCALE for operator in operators):
            raise ValueError(f"{path}: cannot scale {list(inputs[0].shape)}")
        raise ValueError("nothing to scale")

    finding, test = shrunk(tmp_path, layer, choosy)
    assert (finding.outcome, finding.operators) == ("refused", ["RESCALE int32"])
    assert test.inputs()[0].size == 1


@pytest.mark.parametrize(("words", "groups"), [("failed", 2), ("no buffer is left for it", 1)])
def test_refusals_are_alike_if_a_telling_message_is(tmp_path, words, groups):
    for op in (Op.ABS, Op.CLZ):
        case = drafted(lambda b, op=op: b.apply(op, b.feed([1], INT32)))
        save_case(tmp_path / "given", case, "0", Target())
    command = ["sh", "-c", f"echo {{desc}}: {words}; echo Warning: this is an old file; exit 1"]
    assert len(shrink(tmp_path / "given", command, tmp_path / "found").groups) == groups


def test_with_no_time_a_failure_is_saved_whole(tmp_path):
    backend = planted(Op.CLAMP, lambda step: step.inputs[0])
    finding, _ = shrunk(tmp_path, layer, backend, shrink_seconds=0)
    assert len(finding.operators) == 6 and "the time for shrinking ran out" in str(finding)


def test_tests_with_control_flow_and_variables_shrink_too(tmp_path):
    ops = ["cond_if", "variable"]
    names = generate(tmp_path / "suite", operators=ops, kinds=["operator"], types=["int8"])

    def wrong(path, inputs):
        return [~x if x.dtype == np.int8 else x for x in right(path, inputs)]

    findings = shrink(tmp_path / "suite", wrong, tmp_path / "found", names=names[:2] + names[-2:])
    assert findings.failed > len(findings.groups) > 0
    assert conform(tmp_path / "found", right).passed
    assert len(conform(tmp_path / "found", wrong).failures) == len(findings.groups)


def test_conform_works_through_a_wrong_element(tmp_path):
    case = drafted(lambda b: b.sub(b.feed([4, 9], INT32), b.const([1, 2])))
    save_case(tmp_path, case, "0", Target())
    results = conform(tmp_path, lambda path, inputs: [np.array([3, 8], np.int32)])
    assert str(results).splitlines()[-3:-1] == ['    input "input-0": 9', "    SUB: 9, 2 -> 7"]


def test_a_wrong_command_is_no_finding(tmp_path):
    with pytest.raises(InputError, match=r"ran none of the first 20 graphs .*exit status 1"):
        fuzz(tmp_path / "found", "false", size=1)
    with pytest.raises(InputError, match="ran none of the first 2 graphs"):
        fuzz(tmp_path / "found", "false", size=1, count=2)
    assert not (tmp_path / "found").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 0}, "must be above 0"),
        ({"seconds": float("nan")}, "must be above 0"),
        ({"size": 65}, "the size 1 to 64"),
        ({"shrink_seconds": -1}, "0 or more"),
        ({"operators": ["while_loop"]}, "unknown operator 'while_loop'"),
        ({"target": "pro-int", "types": ["fp32"]}, "runs none of these operators on these types"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        fuzz(tmp_path, right, **options)


def test_a_folder_of_other_files_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds no earlier findings"):
        fuzz(tmp_path, right, count=1)


def test_the_commands(tmp_path, capsys):
    found, again = str(tmp_path / "found"), str(tmp_path / "again")
    assert main(["fuzz", "--command", "true", "--accept-only", "--time", "0.05", "-o", found]) == 0
    assert capsys.readouterr().out.endswith(" passed, 0 failed\n")
    arguments = ["--count", "1", "--op", "clz", "--json", "-o", found]
    lacks_clz = """sh -c 'cd "$0"; grep -q CLZ manifest.json || cp expected-0.npy result-0.npy' """
    assert main(["fuzz", "--command", lacks_clz + "{test.folder}", *arguments]) == 1
    assert json.loads(capsys.readouterr().out)["groups"][0]["outcome"] == "no output"
    assert main(["conform", found, "--command", "false", "--shrink", again]) == 1
    report = capsys.readouterr().out
    assert "refused: CLZ int32 (from shrunk/clz/clz_" in report
    assert report.endswith(f"1 of 1 failures shrunk into {again}\n")
    assert main(["conform", found, "--command", "false", "--shrink", f"{found}/inner"]) == 2
