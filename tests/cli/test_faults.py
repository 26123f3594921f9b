"""Faults of the system around a command, most of which need a process of its own."""

import ctypes
import io
import json
import os
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tosa_lower import Runner, convert, serializer
from tosa_lower.api.inputs import stored
from tosa_lower.cli import main
from tosa_lower.tosa_ir import Builder, DType

EXAMPLES = Path("examples").resolve()
COMMAND = [sys.executable, "-m", "tosa_lower"]
GRAPH = convert(EXAMPLES / "digits_int8.tflite").to_bytes()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "digits_int8.tflite", "m.tflite")
    shutil.copy(EXAMPLES / "digit.npy", "in.npy")
    Path("g.tosa").write_bytes(GRAPH)
    Path("tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))


def shell(line, **options):
    """Run a line of bash, in which `$T` is the command."""
    line = line.replace("$T", shlex.join(COMMAND))
    return subprocess.run(["bash", "-c", line], capture_output=True, **options)


def assert_one_message(done, words):
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1), done.stderr
    assert done.stderr.startswith(b"tosa-lower: ") and words.encode() in done.stderr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("$T check g.tosa > /dev/full", "standard output: cannot write: No space left"),
        ("$T inspect g.tosa > /dev/full", "standard output: cannot write"),
        ("PYTHONUNBUFFERED=1 $T --version > /dev/full", "standard output: cannot write"),
        ("$T --help > /dev/full", "standard output: cannot write"),
        ("$T convert m.tflite -o /dev/stdout > /dev/full", "/dev/stdout: cannot write"),
        ("$T check g.tosa >&-", "standard output is closed"),
        ("PYTHONIOENCODING=ascii $T convert m.tflite -o 数字.tosa", "PYTHONIOENCODING=utf-8"),
    ],
)
def test_a_standard_output_that_fails(line, words):
    assert_one_message(shell(line), words)


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_a_standard_error_that_fails_changes_no_status(redirection):
    done = shell(f"$T run g.tosa -i in.npy -o out {redirection} && $T check no {redirection}")
    assert (done.returncode, done.stdout.count(b"\n")) == (2, 1)


def test_a_graph_goes_to_standard_output_behind_what_is_there():
    done = shell("echo log > log; $T convert m.tflite -o /dev/stdout >> log")
    assert Path("log").read_bytes() == b"log\n" + GRAPH
    assert done.returncode == 0 and f"{len(GRAPH):,} bytes".encode() in done.stderr


def test_a_state_goes_down_a_pipe():
    done = shell("$T run g.tosa -i in.npy -o out --save-state /dev/fd/1")
    assert "tosa-lower state" in np.load(io.BytesIO(done.stdout))["header"].item()


def _obey_permissions():
    """Root passes over them, unless it gives up CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH."""
    drop_capability = 24
    for capability in (1, 2) if os.geteuid() == 0 else ():
        assert ctypes.CDLL(None).prctl(drop_capability, capability, 0, 0, 0) == 0


@pytest.mark.parametrize(
    "line",
    [
        "$T convert m.tflite -o locked/new/g.tosa",
        "$T run g.tosa -i locked -o out",
        "$T run g.tosa -i locked/in.npy -o out",
        "$T run g.tosa -i in.npy -o locked",
        "$T conform locked/suite --command true",
    ],
)
def test_a_folder_without_permission(line):
    Path("locked").mkdir(0)
    done = shell(line, preexec_fn=_obey_permissions)
    Path("locked").chmod(0o700)
    assert_one_message(done, "ermission")


LINES = [
    "convert {m} -o {x}",
    "convert {x} -o {g}",
    "run {g} -i {i} -o {x}",
    "run {g} -i {i} --dump {x}",
    "run {g} -i {i} -o {o} --save-state {x}",
    "run {g} -i {x} -o {o}",
    "run {g} -i {i} --labels {x}",
    "verify {m} --html {x}",
    "verify {m} --reproducer {x}",
    "verify {m} --against {x}",
    "testgen -o {x} --op clz",
    "conform {x} --command true",
    "check {x}",
]


def assert_refused(line, bad, words, folder, capsys):
    paths = {"m": "m.tflite", "g": "g.tosa", "i": "in.npy", "o": "out"}
    assert main(line.format(x=bad, **{k: folder / v for k, v in paths.items()}).split()) == 2
    err = capsys.readouterr().err
    assert err.count("\n") == 1 and words in err
    assert not (folder / "out").exists()


@pytest.mark.parametrize("bad", ["x" * 300, f"new/{'x' * 300}"], ids=["here", "in a new folder"])
@pytest.mark.parametrize("line", LINES)
def test_a_name_that_is_too_long(line, bad, tmp_path, capsys):
    assert_refused(line, bad, "too long" if "/" not in bad else "x" * 300, tmp_path, capsys)
    assert not Path("new").exists()


@pytest.mark.parametrize("line", LINES)
def test_a_deleted_working_folder(line, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir("tmp")
    (tmp_path / "tmp").rmdir()
    words = "x: cannot read" if "--against" in line else "the working folder was deleted"
    assert_refused(line, "x", words, tmp_path, capsys)


def save_graph_with_hook(size):
    """A graph whose CUSTOM operator "hook" runs a plug-in's code in the middle of a run."""
    b = Builder()
    x = b.input("x", DType.INT32, (size,))
    serializer.write(b.graph(*b.custom("hook", [x], [(DType.INT32, (size,))])), "hook.tosa")


def save_hook(statement):
    Path("hook.py").write_text(
        "import os, time, numpy\nfrom tosa_lower import Plugin\nplugin = Plugin('hook')\n"
        f"@plugin.evaluates('hook')\ndef hook(inputs, _):\n    {statement}\n    return inputs\n"
    )


@pytest.mark.parametrize("change", ["os.truncate('stack.npy', 0)", "numpy.save('stack.npy', 1)"])
def test_a_large_stack_that_changes_during_the_run(change, monkeypatch, capsys):
    monkeypatch.setattr(stored, "_READ_WHOLE_BYTES", 0)
    stack = np.arange(3 << 12, dtype=np.int32).reshape(3, -1)
    np.save("stack.npy", stack)
    save_graph_with_hook(1 << 12)
    command = ["run", "hook.tosa", "-i", "stack.npy", "-o", "out", "--plugin", "hook.py"]
    save_hook("pass")
    assert main(command) == 0
    save_hook(change)
    assert main(command) == 2
    assert "stack.npy: cannot read as a .npy file: it was changed" in capsys.readouterr().err
    (kept,) = Path("out").iterdir()
    np.testing.assert_array_equal(np.load(kept), stack)


def test_a_large_graph_may_be_truncated_once_it_is_read():
    b = Builder()
    weights = b.const(np.ones(17 << 20, np.int32))
    serializer.write(b.graph(b.reduce_sum(weights, 0)), "large.tosa")
    runner = Runner("large.tosa")
    os.truncate("large.tosa", 0)
    assert runner.run()[0].item() == 17 << 20


def terminated(arguments, is_busy, *, whole_group=False):
    process = subprocess.Popen(
        [*COMMAND, *shlex.split(arguments)], stderr=subprocess.PIPE, start_new_session=True
    )
    try:
        deadline = time.monotonic() + 120
        while not is_busy():
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
        (os.killpg if whole_group else os.kill)(process.pid, signal.SIGTERM)
        assert process.communicate(timeout=120)[1].endswith(b"tosa-lower: terminated\n")
    finally:
        process.kill()
    assert process.returncode == 143
    assert not list(Path().rglob("*.partial")) and not list(Path("tmp").iterdir())
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_sigterm_leaves_no_partial_stack():
    np.save("stack.npy", np.zeros((3, 1), np.int32))
    save_graph_with_hook(1)
    save_hook("open('busy', 'w'); time.sleep(100)")
    terminated("run hook.tosa -i stack.npy -o out --plugin hook.py", Path("busy").exists)
    assert not list(Path("out").iterdir())


def test_sigterm_stops_the_backend():
    assert main(["testgen", "-o", "suite", "--op", "clz", "--kind", "invalid", "-j", "1"]) == 0
    backend = "sh -c 'echo $$ > new; mv new pid; exec sleep 100'"
    terminated(f'conform suite --command "{backend}"', Path("pid").exists)
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


def test_sigterm_stops_the_workers_of_testgen():
    terminated("testgen -o suite -j 2", lambda: any(Path("suite").glob("*/*")), whole_group=True)
    assert not json.loads(Path("suite/suite.json").read_text())["complete"]


def test_a_stack_with_more_outputs_than_files_may_be_open():
    b = Builder()
    x = b.input("x", DType.INT32, (1,))
    outputs = [b.add(x, b.const([number])) for number in range(1500)]
    for number, output in enumerate(outputs):
        output.name = f"y{number}"
    serializer.write(b.graph(*outputs), "wide.tosa")
    np.save("stack.npy", np.int32([[0], [10_000]]))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        assert main(["run", "wide.tosa", "-i", "stack.npy", "-o", "out", "--engine", "numpy"]) == 0
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    for number in (0, 1499):
        assert np.load(f"out/y{number}.npy").tolist() == [[number], [10_000 + number]]


def test_a_graph_goes_to_a_stream_without_a_temporary_copy(monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "missing")
    assert main(["convert", "m.tflite", "-o", os.devnull]) == 0
    convert("m.tflite").save(os.devnull)
