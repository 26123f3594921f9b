import inspect
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from testkit.tosa_graphs import arm_program, make_case, recipe_names, small_network
from tosa_lower import Runner, serializer
from tosa_lower.armnn_graph import Descriptor, layers
from tosa_lower.conformance import conform, generate, list_tests
from tosa_lower.conformance.case import Case, Recipe
from tosa_lower.conformance.mistakes import MISTAKES
from tosa_lower.conformance.recipes import default_recipes
from tosa_lower.conformance.runs import later_runs
from tosa_lower.conformance.solving import aim_at_rounding_steps
from tosa_lower.conformance.stepping import evaluate, evaluate_with
from tosa_lower.conformance.suite import find_tests
from tosa_lower.conformance.tolerance.expectation import expectations
from tosa_lower.errors import InputError, ModelFileError
from tosa_lower.tosa_ir import Op, Target, check
from tosa_lower.tosa_ir.table import OPERATORS

EXAMPLE = Path(__file__).parents[2] / "examples" / "digits_int8.tflite"
# With no PATH, the reference model cannot start a debugger.
ARM = ["env", "PATH=", arm_program("tosa_reference_model"), "--test_desc", "{desc}"]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "suite.json")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_every_type_row_has_a_test():
    covered = set()
    for name in recipe_names("operator/"):
        op = Op[name.split("/")[1].upper()]
        if OPERATORS[op].rows and op not in (
            Op.CONST_SHAPE,
            Op.VARIABLE,
            Op.VARIABLE_READ,
            Op.VARIABLE_WRITE,
        ):
            last = make_case(name).graph.main.operators[-1]
            source = (last.inputs or last.outputs)[OPERATORS[op].typed_input or 0].dtype
            weight = last.inputs[1].dtype if OPERATORS[op].rows[0].weight else None
            covered.add(
                (op, source, last.outputs[0].dtype, weight, last.attributes.get("acc_type"))
            )
    rows = {
        (op, r.input, r.output, r.weight, r.accumulator)
        for op, s in OPERATORS.items()
        for r in s.rows
        if op < Op.VARIABLE
    }
    assert covered == rows
    subjects = {name.split("/")[1].upper() for name in recipe_names("operator/")}
    assert set(Op.__members__) - subjects == {"CUSTOM"}


def test_no_two_tests_have_one_name():
    assert len(recipe_names()) == len(default_recipes(Target()))


def test_every_operator_has_large_tests():
    names = recipe_names("size/")
    subjects = {name.split("/")[1].upper() for name in names}
    small = {"CUSTOM", "CONST_SHAPE", "VARIABLE_READ", "VARIABLE_WRITE"}
    assert set(Op.__members__) - subjects == small


@pytest.mark.parametrize(
    "name",
    [
        "conv2d/conv2d_int8_to_int32_depth",
        "conv2d/conv2d_fp32_channels",
        "matmul/matmul_fp32_channels",
        "reduce_sum/reduce_sum_fp32_over_channels",
    ],
)
def test_a_long_sum_notices_the_loss_of_any_one_term(name):
    graph, (x, *others) = make_case(f"size/{name}")
    (expected,) = expectations(graph, [x, *others])
    operands = graph.main.operators[-1].inputs
    zero_point = operands[3].data.item() if "int8" in name else 0
    for place in np.random.default_rng(0).integers(0, x.size, 20):
        lacking = x.copy()
        lacking.flat[place] = zero_point
        assert expected.mismatches(evaluate(graph, [lacking, *others])[0]).any()


def test_each_place_wins_a_search():
    (winners,) = evaluate(*make_case("size/argmax/argmax_int8_to_int32_every_place"))
    assert sorted(winners) == list(range(259))


def test_folded_tests_have_no_inputs_and_keep_their_results():
    name = "conv2d/conv2d_int16_by_int8_to_int48_uneven"
    folded = make_case(f"compiler/{name}_constants")
    assert not folded.graph.main.inputs
    assert np.array_equal(evaluate(*folded), evaluate(*make_case(f"operator/{name}")))


def test_every_layer_type_has_a_test_that_converts():
    names = recipe_names("layer/")
    assert all(make_case(name).graph for name in names)
    subjects = {name.split("/")[1] for name in names}
    public = [getattr(layers, name) for name in layers.__all__]
    types = [t for t in public if inspect.isclass(t) and issubclass(t, Descriptor)]
    untested = [
        t for t in types if not any(base.__name__.lower() in subjects for base in t.__mro__)
    ]
    assert untested == [layers.StandIn]


def test_arms_reference_model_agrees_with_a_slice_of_the_suite(tmp_path):
    names = generate(tmp_path, seed=1, shard=(1, 13))
    results = conform(tmp_path, ARM, jobs=2)
    assert len(results.tests) == len(names) > 400
    assert results.passed, str(results)


def test_arms_runner_takes_the_layout(tmp_path):
    names = generate(tmp_path / "suite", shard=(3, 109))
    runner = Path(sys.executable).with_name("tosa_verif_run_tests")
    module = "tosa_lower.conformance.arm_sut"
    command = [runner, "-r", "-t", "suite", "--sut-module", module, "--xunit-file", "arm.xml"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    invalid = sum(name.startswith("invalid") for name in names)
    assert (
        f"({module}): {len(names) - invalid} expected_pass, {invalid} expected_failure," in report
    )
    for test in find_tests(tmp_path / "suite"):
        assert test.is_valid == ("meta" in json.loads((test.folder / "desc.json").read_text()))


def test_a_seed_gives_the_same_bytes_however_the_work_is_split(tmp_path):
    options = {"operators": ["avg_pool2d", "exp"], "kinds": ["operator", "invalid"], "seed": 5}
    generate(tmp_path / "whole", **options)
    generate(tmp_path / "jobs", jobs=2, **options)
    parts = [generate(tmp_path / "shards", shard=(part, 3), **options) for part in (1, 2, 3)]
    assert sum(map(len, parts)) == len(find_tests(tmp_path / "whole"))
    assert (
        contents(tmp_path / "whole") == contents(tmp_path / "jobs") == contents(tmp_path / "shards")
    )
    generate(tmp_path / "other", operators=["exp"], kinds=["operator"], seed=6)
    assert not contents(tmp_path / "other").items() <= contents(tmp_path / "whole").items()


def test_filters(tmp_path):
    names = generate(tmp_path, operators=[Op.MATMUL], types=["int8"], target="pro-int")
    assert {name.split("/")[0] for name in names} == {
        "operator",
        "invalid",
        "layer",
        "size",
        "compiler",
    }
    for test in find_tests(tmp_path):
        assert not test.is_valid or not check(test.graph(), "pro-int").violations
        assert any(operator.op is Op.MATMUL for operator in test.graph().main.operators)
    with pytest.raises(InputError, match="no test passes"):
        generate(tmp_path, operators=["exp"], kinds=["operator"], types=["int8"])
    assert len(find_tests(tmp_path)) == len(names)


def test_a_pair_counts_for_the_operators_in_its_name(tmp_path):
    names = generate(tmp_path, operators=["bitwise_not", "floor"], kinds=["compiler"])
    subjects = {name.split("/")[1] for name in names}
    assert {"floor", "floor_cast", "bitwise_not_bitwise_not"} <= subjects
    assert {name for name in names if "floor" in name} == set(
        list_tests(tmp_path, operators="floor")
    )
    with pytest.raises(InputError, match="no test passes"):
        list_tests(tmp_path, operators="clamp")  # floor_cast has one


def test_only_an_earlier_suite_is_replaced(tmp_path):
    (tmp_path / "suite.json").write_text("{}")
    with pytest.raises(InputError, match="testgen did not make it"):
        generate(tmp_path, operators=["clz"])
    generate(tmp_path / "ours", operators=["clz"], kinds=["operator"])
    (tmp_path / "ours" / "operator" / "notes.txt").write_text("mine")
    generate(tmp_path / "ours", operators=["erf"], kinds=["operator"])
    assert sorted(path.name for path in (tmp_path / "ours" / "operator").iterdir()) == [
        "erf",
        "notes.txt",
    ]


def notices(name, case):
    mistake = next(mistake for mistake in MISTAKES if mistake.name == name)
    return not np.array_equal(evaluate_with(mistake, *case)[0], evaluate(*case))


@pytest.mark.parametrize(
    "mistake",
    [
        "rounds once where DOUBLE_ROUND is asked for",
        "rounds ties to even",
        "rounds ties away from zero",
        "computes in float32",
    ],
)
def test_the_rescale_after_a_convolution_is_tested_at_its_ties(mistake):
    cases = [
        make_case(name) for name in recipe_names("operator/rescale/rescale_int32_to_int8_double")
    ]
    assert sum(notices(mistake, case) for case in cases) >= 20


def test_inputs_are_solved_for_given_weights():
    graph = small_network()
    graph.main.operators[9].inputs[2].data[:] = 44  # one sum in 8192 tells the roundings apart
    rng = np.random.default_rng(0)
    sampled = [Case(graph, [rng.integers(-128, 128, (1, 6, 6, 32), np.int8)]) for _ in range(40)]
    solved = [aim_at_rounding_steps(rng, case) for case in sampled]
    mistake = "rounds once where DOUBLE_ROUND is asked for"
    assert sum(notices(mistake, case) for case in sampled) <= 2
    assert sum(notices(mistake, case) for case in solved) >= 10


def test_each_layer_of_a_model_is_tested_with_its_own_weights(tmp_path):
    names = generate(tmp_path, model=EXAMPLE)
    assert {name.split("/")[1] for name in names} >= {
        "conv_2d",
        "depthwise_conv_2d",
        "add",
        "fully_connected",
        "softmax",
        "network",
    }
    first = json.loads((tmp_path / names[0] / "manifest.json").read_text())
    assert first["source"] == 'operator 0 CONV_2D "stem"'
    results = conform(tmp_path, ARM)
    assert results.passed, str(results)


def test_a_tosa_file_can_be_the_model(tmp_path):
    serializer.write(small_network(location=""), tmp_path / "m.tosa")
    names = generate(tmp_path / "suite", model=tmp_path / "m.tosa")
    assert [name.split("/")[1] for name in names] == ["conv2d"] * 2 + ["reshape"] * 2 + ["network"]
    with pytest.raises(ModelFileError):
        generate(tmp_path / "none", model=tmp_path / "suite" / "suite.json")
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize("name", recipe_names("operator/variable/variable_int8_")[1:])
def test_later_runs_follow_the_runner_and_notice_forgotten_state(name):
    case = make_case(name)
    runner = Runner(case.graph, engine="numpy")
    runner.run(case.inputs)
    runs = later_runs(Recipe("operator", "", "", None, runs=5), case)
    assert len(runs) == 4
    forgotten = []
    for inputs, expected in runs:
        kept = runner.run(inputs)
        assert not any(e.mismatches(x).any() for e, x in zip(expected, kept, strict=True))
        afresh = evaluate(case.graph, inputs)
        forgotten += [e.mismatches(x).any() for e, x in zip(expected, afresh, strict=True)]
    assert any(forgotten) == ("never_written" not in name)


def test_the_base_install_is_enough(tmp_path):
    extras = ["llvmlite", "threadpoolctl", "tosa_tools", "ai_edge_litert", "tflite_micro", "PIL"]
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({extras}));"
        "from tosa_lower.conformance import generate; generate(sys.argv[1], shard=(1, 181))"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert len(find_tests(tmp_path)) > 30
