import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from tosa_lower import Runner, serializer
from tosa_lower.conformance import conform, generate
from tosa_lower.conformance.mistakes import MISTAKES
from tosa_lower.conformance.stepping import evaluate_with
from tosa_lower.errors import InputError
from tosa_lower.tosa_ir import Op


@pytest.fixture
def suite(tmp_path):
    """Three valid tests and two invalid ones, in a folder whose name a shell would misread."""
    folder = tmp_path / "a suite; $(exit 1) 'x"
    assert len(generate(folder, operators=["clz"], kinds=["operator", "invalid"])) == 5
    return folder


def right(graph, inputs):
    return Runner(graph, engine="numpy").run(inputs)


def outcomes(results):
    return [test.outcome for test in results.tests]


def test_a_right_function_passes(suite):
    results = conform(suite, right, jobs=3)
    assert results.passed
    assert str(results) == "5 passed, 0 failed"


def test_a_command_gets_the_descriptor_as_one_argument(suite):
    script = (
        "import json, pathlib, shutil, sys; desc = pathlib.Path(sys.argv[1][7:]);"
        "test = json.loads(desc.read_text()); assert not test['expected_failure'];"
        "shutil.copy(desc.with_name('expected-0.npy'), desc.with_name(test['ofm_file'][0]))"
    )
    assert conform(suite, f'{sys.executable} -c "{script}" --desc={{desc}}').passed


def test_outputs_of_an_earlier_run_never_count(suite):
    assert conform(suite, right).passed
    assert outcomes(conform(suite, "true {desc}")) == ["accepted"] * 2 + ["no output"] * 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: y + 1, "differs in"),
        (lambda y: y[None], "is int32[1"),
        (lambda y: y.astype(np.float32), "is float32"),
        (lambda y: y.astype(np.int64) + (1 << 32), "is int64"),
    ],
)
def test_wrong_outputs(suite, change, message):
    failures = conform(suite, lambda *test: [change(right(*test)[0])]).failures
    assert [(f.outcome, message in f.message) for f in failures] == [("mismatch", True)] * 3


def test_a_crash_fails_even_an_invalid_test(suite):
    results = conform(suite, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    assert {(test.outcome, test.message) for test in results.tests} == {
        ("crash", "ended by SIGKILL")
    }


def test_a_hang_is_stopped_with_all_that_it_started(suite, tmp_path):
    late = tmp_path / "late"
    command = ["sh", "-c", '(sleep 1; touch "$0") & wait', late]
    assert outcomes(conform(suite, command, timeout=0.2, jobs=5)) == ["timeout"] * 5
    time.sleep(1.2)
    assert not late.exists()
    assert (
        outcomes(conform(suite, lambda *_: time.sleep(99), timeout=0.1, jobs=5)) == ["timeout"] * 5
    )


def test_junit_holds_any_output_and_only_failures_rerun(suite):
    def fails_on_scalars(graph, inputs):
        if inputs[0].ndim == 0:
            raise ValueError("<bad> \x00\x1b[31m")
        return right(graph, inputs)

    (failure,) = conform(suite, fails_on_scalars).failures
    assert (failure.name, failure.outcome) == ("operator/clz/clz_int32_rank0", "refused")
    report = ElementTree.parse(suite / "results.xml")
    assert len(report.findall(".//testcase")) == 5
    assert "<bad> \\x00" in report.find(".//failure").get("message")
    assert outcomes(conform(suite, fails_on_scalars, rerun_failed=True)) == ["refused"]
    assert outcomes(conform(suite, right, rerun_failed=True)) == ["pass"]
    assert outcomes(conform(suite, right, rerun_failed=True)) == []


def test_a_part_of_a_suite_can_be_moved_and_run(suite, tmp_path):
    shutil.move(suite / "operator", tmp_path / "part")
    assert outcomes(conform(tmp_path / "part", right)) == ["pass"] * 3


def test_unusable_calls_are_refused(suite, tmp_path):
    for arguments, options, message in [
        ((tmp_path / "absent", right), {}, "holds no tests"),
        ((suite, "no-such-backend {desc}"), {}, "no program is named 'no-such-backend'"),
        ((suite, "true 'unclosed"), {}, "cannot read the command"),
        ((suite, right), {"rerun_failed": True}, "no results of an earlier run"),
        ((suite, right), {"timeout": 0}, "above 0"),
    ]:
        with pytest.raises(InputError, match=message):
            conform(*arguments, **options)
    manifest = next(suite.glob("operator/*/*/manifest.json"))
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 2}))
    with pytest.raises(InputError, match="format version is 2"):
        conform(suite, right)


def test_an_interrupted_suite_is_not_run(tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        generate(tmp_path, operators=["clz"], progress=interrupt)
    with pytest.raises(InputError, match="did not finish"):
        conform(tmp_path, right)


@pytest.mark.parametrize(
    ("op", "mistake", "site"),
    [
        (Op.RESCALE, "rounds ties to even", "RESCALE int32 -> int8"),
        (Op.RESCALE, "rounds once where DOUBLE_ROUND is asked for", "RESCALE int32 -> int8"),
        (Op.RESCALE, "computes in float32", "RESCALE int32 -> int8"),
        (Op.CONV2D, "pads with 0 instead of the zero point", "CONV2D int8 -> int32"),
    ],
)
def test_the_likely_cause_is_named(op, mistake, site, tmp_path):
    wrong = next(m for m in MISTAKES if m.name == mistake and op in m.ops)
    generate(tmp_path, operators=["conv2d_rescale"], types=["int8"], shard=(1, 3))

    def backend(graph: Path, inputs):
        return evaluate_with(wrong, serializer.read(graph), inputs)[0]

    results = conform(tmp_path, backend)
    assert results.to_json()["operators"]["CONV2D_RESCALE"]["likely_causes"] == [
        f"{mistake} in {site}"
    ]
    assert f"  likely cause: {mistake} in {site}\n" in str(results)


def test_an_unknown_cause_is_not_guessed(tmp_path):
    generate(tmp_path, operators=["matmul_rescale"], shard=(1, 2))
    failures = conform(tmp_path, lambda *test: [right(*test)[0] ^ 1]).failures
    assert {failure.cause for failure in failures} == {None}
