"""Choosing tests, known failures, and adapters that are broken, compile only, or keep state.

The oracles are backends whose behaviour each test sets, and Python's shlex for command lines.
"""

import json
import shlex
import shutil
import sys
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pytest

from tosa_lower import Runner, serializer
from tosa_lower.cli import main
from tosa_lower.conformance import conform, generate, list_tests, shrink
from tosa_lower.conformance.commands import split_command
from tosa_lower.errors import InputError

RANK0 = "operator/clz/clz_int32_rank0"
# A right backend that starts at once. It fails on invalid tests, which have nothing to copy.
COPY = ["sh", "-c", 'cd "$0" && cp expected-0.npy result-0.npy', "{test.folder}"]


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    folder = tmp_path_factory.mktemp("master")
    generate(folder, operators=["clz", "ceil", "variable"], kinds=["operator", "invalid"])
    return folder


@pytest.fixture
def suite(master, tmp_path):
    """Three valid tests and two invalid ones."""
    for kind in ("operator", "invalid"):
        shutil.copytree(master / kind / "clz", tmp_path / "suite" / kind / "clz")
    shutil.copy(master / "suite.json", tmp_path / "suite")
    return tmp_path / "suite"


def right(graph, inputs):
    return Runner(graph, engine="numpy").run(inputs)


def wrong_on_scalars(graph, inputs):
    (result,) = right(graph, inputs)
    return [result + np.int32(result.ndim == 0)]


def outcomes(results):
    return [test.outcome for test in results.tests]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_name_does_not_depend_on_the_folder_given(suite, tmp_path, monkeypatch):
    for part in ("", "operator", "operator/clz", RANK0):
        assert list_tests(suite / part)[RANK0] == suite / RANK0
    monkeypatch.chdir(suite / RANK0)
    assert list(list_tests(".")) == [RANK0]
    shutil.copytree(suite / "operator", tmp_path / "moved")
    assert RANK0 in list_tests(tmp_path / "moved")
    assert len(list_tests(tmp_path)) == 8  # twins are told apart by their paths


def test_filters_choose_what_testgen_would(master, tmp_path):
    base = {"operators": ["clz", "ceil", "variable"], "kinds": ["operator", "invalid"]}
    choices = [{"types": ["fp16"]}, {"target": "pro-int"}, {"operators": ["CEIL"]}]
    for index, choice in enumerate([*choices, {"kinds": ["invalid"]}]):
        chosen = set(list_tests(master, **choice))
        assert chosen == set(generate(tmp_path / str(index), **base | choice))
        assert chosen < set(list_tests(master))


def test_names_are_patterns(suite):
    for pattern in (RANK0, "clz_int32_rank0", "*rank0", "operator/*/*k0"):
        assert list(list_tests(suite, names=[pattern])) == [RANK0]
    for folder in ("operator/clz/", "operator\\clz"):
        assert len(list_tests(suite, names=folder)) == 3


def test_a_sample_follows_its_seed_and_grows_in_place(master):
    five = set(list_tests(master, sample=5))
    assert len(five) == 5
    assert five < set(list_tests(master, sample=9))
    assert five != set(list_tests(master, sample=5, seed=1))


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"names": ["*rank0", "typo"]}, "no test is named 'typo'"),
        ({"names": ["rank0"]}, r"try '\*rank0\*'"),
        ({"names": ["suite/operator/clz/"]}, "try 'operator/clz'"),
        ({"operators": ["conv9d"]}, "unknown operator"),
        ({"types": ["fp16"]}, "no test passes"),
        ({"sample": 0}, "1 test or more"),
    ],
)
def test_choosing_nothing_is_no_success(suite, choice, message):
    with pytest.raises(InputError, match=message):
        conform(suite, COPY, **choice)


def test_stopping_at_the_first_unexpected_failure(suite, tmp_path):
    assert str(conform(suite, "true", fail_fast=True)).endswith("0 passed, 1 failed, 4 not run")
    (tmp_path / "known").write_text("invalid")
    results = conform(suite, "true", fail_fast=True, expect=tmp_path / "known")
    assert outcomes(results) == ["accepted", "accepted", "no output"]


def test_known_failures_gate_a_run(suite, tmp_path, capsys):
    known = tmp_path / "known.txt"
    assert not conform(suite, wrong_on_scalars, write_expect=known).passed
    assert known.read_text().splitlines()[1].startswith(f"{RANK0} mismatch  # result-0.npy differs")
    results = conform(suite / "operator", wrong_on_scalars, expect=known)
    assert (results.passed, str(results)) == (True, "2 passed, 0 failed, 1 failed as expected")
    assert len(ElementTree.fromstring(results.to_junit()).findall(".//skipped")) == 1
    assert not conform(suite / RANK0, "false", expect=known).passed  # it fails in a new way

    line = ["conform", str(suite), "--command", shlex.join(COPY), "--expect", str(known)]
    assert main(line) == 0
    assert f"{RANK0}: passed, but was expected to fail (result" in capsys.readouterr().out
    assert main([*line, "--strict", "--json", "--write-expect", str(known)]) == 1
    assert [t["name"] for t in json.loads(capsys.readouterr().out)["unexpected_passes"]] == [RANK0]
    assert 'failures="1"' in (suite / "results.xml").read_text()
    assert main([*line, "--strict"]) == 0


def test_updating_keeps_reasons_comments_and_tests_that_did_not_run(suite, tmp_path):
    known, text = tmp_path / "known.txt", "# ours\n\ninvalid/* # no checks\nlayer/a/b crash # 12\n"
    known.write_text(text)
    conform(suite, "true", write_expect=known)
    assert known.read_text().startswith(text)
    assert known.read_text().count(" no output  # ") == 3 == len(known.read_text().splitlines()) - 4
    assert conform(suite, "true", expect=known).passed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_as_editors_save_it(suite, tmp_path, encoding):
    text = "operator\\clz\tNo  output, crash # später\r\n\r\n  invalid"
    (tmp_path / "known").write_bytes(text.encode(encoding))
    results = conform(suite, "true", expect=tmp_path / "known")
    assert [test.expected for test in results.expected_failures] == [""] * 2 + ["später"] * 3


@pytest.mark.parametrize("option", ["expect", "write_expect"])
def test_a_file_that_is_no_list_is_refused_and_kept(suite, tmp_path, option):
    (tmp_path / "notes").write_text("\ninvalid we check nothing")
    with pytest.raises(InputError, match=r"notes, line 2: 'we check nothing' .* put # before"):
        conform(suite, "true", **{option: tmp_path / "notes"})


def test_results_outside_leave_the_suite_untouched(suite, tmp_path):
    before, first, second = contents(suite), tmp_path / "first", tmp_path / "second"
    assert conform(suite, COPY, results=first).passed
    assert len(conform(suite, wrong_on_scalars, results=second, jobs=2).failures) == 1
    assert contents(suite) == before
    assert [path.name for path in (first / RANK0).iterdir()] == ["result-0.npy"]
    assert list(list_tests(second)) == [RANK0]  # a failed test stays whole
    assert outcomes(conform(suite, COPY, results=second, rerun_failed=True)) == ["pass"]


def test_results_never_replace_tests(suite, master, tmp_path):
    shutil.copytree(suite / "operator", tmp_path / "part" / "operator")
    before = contents(tmp_path)
    for place in (suite / "out", master, tmp_path / "part"):
        with pytest.raises(InputError, match="cannot write"):
            conform(suite, COPY, results=place)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["results.json", "results.xml"])
def test_the_report_of_another_program_is_kept(suite, tmp_path, name):
    (tmp_path / name).write_text("mine")
    for folder, results in ((suite, tmp_path), (tmp_path, None)):
        with pytest.raises(InputError, match=f"{name}: cannot write: conform did not make it"):
            conform(folder, COPY, results=results)
    assert (tmp_path / name).read_text() == "mine"


def test_testgen_keeps_tests_that_it_cannot_make_again(suite):
    (finding,) = shrink(suite, wrong_on_scalars, suite / "findings").groups
    with pytest.raises(InputError, match="overlaps a suite"):
        conform(suite / "operator", COPY, results=suite / "findings")
    shutil.copytree(suite / "findings" / "shrunk", suite / "shrunk")
    shutil.copytree(suite / RANK0, suite / "ours" / "edited")
    made = generate(suite, operators=["ceil"], kinds=["invalid"])
    kept = [finding.test, f"findings/{finding.test}", "ours/edited"]
    assert set(list_tests(suite).values()) == {suite / name for name in made + kept}


def test_an_interrupt_leaves_no_copy_that_looks_like_a_failure(suite, tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        conform(suite / "invalid", "false", results=tmp_path / "out", jobs=2, progress=interrupt)
    assert [path.name for path in contents(tmp_path / "out")] == ["copies.json"]


def test_a_rerun_remembers_the_failures_that_it_did_not_reach(suite):
    assert len(conform(suite, "true").failures) == 5
    assert len(conform(suite, "true", rerun_failed=True, fail_fast=True).tests) == 1
    assert outcomes(conform(suite, COPY, rerun_failed=True, names=[RANK0])) == ["pass"]
    assert outcomes(conform(suite, COPY, rerun_failed=True)) == ["pass"] * 4
    assert not conform(suite, COPY, rerun_failed=True).tests


def test_a_compiler_that_runs_nothing(suite):
    def compiler(graph, inputs):
        right(graph, inputs)

    assert conform(suite, compiler, accept_only=True).passed
    accepts_all = ["accepted"] * 2 + ["pass"] * 3
    assert outcomes(conform(suite, "test -f {test.tosa}", accept_only=True)) == accepts_all
    assert outcomes(conform(suite, lambda *_: None, accept_only=True)) == accepts_all


@pytest.mark.parametrize(
    "broken",
    [[sys.executable, "-S", "/nonexistent.py", "{desc}"], "sh -c no-such-program", lambda: None],
)
def test_a_broken_adapter_does_not_pass(suite, tmp_path, broken):
    (tmp_path / "known").write_text("*")
    results = conform(suite / "invalid", broken, expect=tmp_path / "known")
    assert (outcomes(results), results.passed) == (["error"] * 2, False)
    assert b'errors="2"' in results.to_junit()


def test_a_broken_adapter_cannot_hide_behind_known_refusals(suite, tmp_path):
    def all_but_clz(graph, inputs):
        assert serializer.read(graph).main.operators[-1].op.name != "CLZ"
        return right(graph, inputs)

    known, written = tmp_path / "known", tmp_path / "written"
    known.write_text("* refused  # only wrong results matter")
    assert conform(suite / RANK0, all_but_clz, expect=known).passed
    assert outcomes(conform(suite / RANK0, "false", expect=known)) == ["error"]
    assert outcomes(conform(suite / RANK0, "false", write_expect=written)) == ["error"]
    assert RANK0 not in written.read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("./npu.py {desc}", "./npu.py is not executable; put its interpreter"),
        ("npu.py {desc}", "give ./npu.py"),
        ("DEBUG=1 npu {desc}", "put `env` before it"),
        ("~/npu {desc}", "no shell to expand ~/npu"),
        (r"C:\npu\sim.exe {desc}", r"no program is named 'C:\npu\sim.exe'"),
        ("false {desc.json}", "not told which test to run; put {desc}"),
    ],
)
def test_a_mistaken_command_is_explained(suite, tmp_path, monkeypatch, capsys, command, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "npu.py").touch()
    assert main(["conform", str(suite / RANK0), "--command", command]) != 0
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("returned", [None, {"result-0": 1}, np.zeros(7)])
def test_a_function_is_told_what_to_return(suite, returned):
    (failure,) = conform(suite / RANK0, lambda *_: returned).failures
    assert "must return a list of the graph's 1 output" in failure.message


def test_a_backend_of_one_operator_passes_its_invalid_tests(suite):
    def only_clz(graph, inputs):
        assert serializer.read(graph).main.operators[-1].op.name == "CLZ"
        return right(graph, inputs)

    assert outcomes(conform(suite / "invalid", only_clz)) == ["pass"] * 2


def test_a_crash_behind_a_shell_is_no_refusal(suite):
    command = ["sh", "-c", "sh -c 'kill -KILL $$'; exit $?"]
    assert outcomes(conform(suite / "invalid", command)) == ["crash"] * 2


@pytest.mark.parametrize("file", ["manifest.json", "desc.json", "test.tosa", "input-0.npy"])
@pytest.mark.parametrize("kind", ["operator", "invalid"])
def test_a_missing_file_is_an_error(suite, kind, file):
    next(suite.glob(f"{kind}/*/*/{file}")).unlink()
    with pytest.raises(InputError, match=f"{file}: it is missing"):
        conform(suite, COPY)


def test_state_must_last_from_run_to_run(master, tmp_path):
    runner_of = cache(lambda graph: Runner(graph, engine="numpy"))
    options = {"names": ["*int8*history_runs"], "results": tmp_path}
    assert conform(master, lambda g, x: runner_of(g).run(x), stateful=True, **options).passed
    assert conform(master, right, **options).passed  # only the first run is asked of it
    forgetful = conform(master, right, stateful=True, **options)
    assert set(outcomes(forgetful)) == {"mismatch"}
    assert all(".run-" in failure.message for failure in forgetful.failures)


def test_a_command_finds_the_runs_beside_the_descriptor(master, tmp_path):
    script = """if True:
        import json, pathlib, sys, numpy, tosa_lower
        folder = pathlib.Path(sys.argv[1]).parent
        runner = tosa_lower.Runner(folder / "test.tosa", engine="numpy")
        for run in json.loads((folder / "runs.json").read_text())["runs"]:
            outputs = runner.run([numpy.load(folder / name) for name in run["ifm_file"]])
            for name, output in zip(run["ofm_file"], outputs):
                numpy.save(folder / name, output)
    """
    options = {"names": ["*int8*history_runs"], "sample": 1, "results": tmp_path, "stateful": True}
    assert conform(master, [sys.executable, "-c", script, "{desc}"], **options).passed
    assert outcomes(conform(master, COPY, **options)) == ["no output"]


@pytest.mark.parametrize(
    "words",
    [
        [r"C:\Python\python.exe", r"tools\run.py", r".\a", r"..\_b", "{desc}"],
        [r"\\server\share\npu.exe", "--out=D:\\", r"-IC:\include", r"{test.folder}\out"],
    ],
)
def test_a_windows_path_keeps_its_backslashes(words):
    assert split_command(" ".join(words)) == words
    assert split_command(" ".join(f'"{word}"' for word in words)) == words
    assert split_command(r'"C:\Program Files\a.exe" --x="C:\a b\"') == [
        r"C:\Program Files\a.exe",
        "--x=C:\\a b\\",
    ]


def test_other_commands_split_as_in_a_shell():
    for line in (r"my\ npu 'a\b' \$x \; a\\b", r'sh -c "echo \"a b\" \n" ""', "a'b c'\"d\"\n#e"):
        assert split_command(line) == shlex.split(line)


def test_manifests_give_shapes_and_signs(tmp_path):
    generate(tmp_path, operators=["rescale"], kinds=["operator"], types=["int8"], shard=(1, 6))
    seen = set()
    for name, folder in list_tests(tmp_path).items():
        manifest = json.loads((folder / "manifest.json").read_text())
        for side, file in (("input", "input-0.npy"), ("output", "expected-0.npy")):
            entry = manifest[f"{side}s"][0]
            assert entry["shape"] == list(np.load(folder / file).shape)
            assert entry["signed"] == (f"unsigned_{side}" not in name)
            seen.add((side, entry["signed"]))
    assert len(seen) == 4
