"""Calls that would destroy a user's file. Each must exit 2 and leave every file as it was."""

import os
import shlex
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

from tosa_lower import convert
from tosa_lower.api.arrays import read_dump
from tosa_lower.cli import main

EXAMPLES = Path("examples").resolve()


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name in ("m.tflite", "other.tflite", "model.bin"):
        shutil.copy(EXAMPLES / "digits_int8.tflite", folder / name)
    for name in ("g.tosa", "other.tosa"):
        convert(folder / "m.tflite").save(folder / name)
    for name in ("in.npy", "samples/0.npy", "out/scores.npy", "out/image.npy", "nest/a/a.npy"):
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        shutil.copy(EXAMPLES / "digit.npy", folder / name)
    for count in (2, 3):
        np.save(folder / f"{count}.npy", np.load(folder / "in.npy").repeat(count, axis=0))
    for name, text in {
        "app/manifest.json": '{"name": "my app"}',
        "apps/1/manifest.json": "not JSON",
        "project/README.txt": "mine",
        "pointer.tflite": "version https://git-lfs",
        "labels.txt": "6",
        "plugin.py": "from tosa_lower import Plugin\nplugin = Plugin('empty')",
    }.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text)
    (folder / "link").symlink_to("in.npy")
    suite = ["-o", str(folder / "suite"), "--op", "clz", "--kind", "invalid", "-j", "1"]
    assert main(["testgen", *suite]) == 0
    return folder


@pytest.fixture(autouse=True)
def files(template, tmp_path, monkeypatch):
    shutil.copytree(template, tmp_path, dirs_exist_ok=True, symlinks=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)


def call(command):
    return main(shlex.split(command))


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("run g.tosa -i in.npy -o new --save-state g.tosa", "an input"),
        ("run g.tosa -i in.npy -o new --save-state ./samples/../link", "in.npy, which is an input"),
        ("run g.tosa -i in.npy -o new --save-state other.tosa", "a TOSA graph"),
        ("run g.tosa -i in.npy -o new --save-state other.tflite", "a model"),
        ("run g.tosa -i in.npy -o new --save-state new/scores.npy", "both --save-state and -o"),
        ("run g.tosa -i samples -o new --save-state samples/0.npy", "an input"),
        ("run g.tosa -i in.npy --labels labels.txt --save-state labels.txt", "an input"),
        ("run g.tosa -i in.npy -o new --plugin plugin.py --save-state plugin.py", "an input"),
        ("run g.tosa -i samples -o samples", "an input"),
        ("run g.tosa -i samples --dump samples/", "an input"),
        ("run g.tosa -i nest/a -o nest", "an input"),
        ("run g.tosa -i out/scores.npy -o out", "an input"),
        ("run g.tosa -i out/image.npy --dump out", "an input"),
        ("run g.tosa -i in.npy -o in.npy", "must name a folder"),
        ("run g.tosa -i in.npy -o in.npy/out", "not a folder"),
        ("run g.tosa -i in.npy --dump app", 'not of the format "tosa-lower dump"'),
        ("run g.tosa -i 2.npy --dump apps", "apps/1/manifest.json"),
        ("verify m.tflite -i in.npy --html in.npy", "an input"),
        ("verify m.tflite -i samples --html samples/0.npy", "an input"),
        ("verify m.tflite --against out --html out/image.npy", "an input"),
        ("verify m.tflite --html other.tflite", "a model"),
        ("verify m.tflite --reproducer project", "README.txt: cannot write: it is not ours"),
        ("convert m.tflite -o m.tflite", "a model to convert"),
        ("convert m.tflite -o other.tflite", "it is a model, which would be lost"),
        ("convert m.tflite -o model.bin", "it is a model"),
        ("convert m.tflite -o pointer.tflite", "it is a model"),
        ("convert m.tflite -o plugin.py --plugin plugin.py:plugin", "a plug-in"),
        ("conform suite --command true --junit suite/suite.json", "an input"),
        ("conform suite --command 'true plugin.py' --junit plugin.py", "an input"),
        ("conform suite --command true --junit m.tflite", "a model"),
        ("testgen -o suite --from suite/invalid/clz/clz_output_type/test.tosa", "holds the input"),
    ],
)
def test_it_is_refused_before_any_work(command, reason, capsys):
    before = contents()
    assert call(command) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1) and reason in err
    assert contents() == before


@pytest.mark.parametrize(
    "command",
    [
        "convert m.tflite -o g.tosa",
        "run g.tosa -i in.npy -o .",
        "run g.tosa -i in.npy -o new --dump new",
        "run g.tosa -i samples -o samples/results",
        "run g.tosa -i in.npy -o new --load-state state --save-state state",
    ],
)
def test_what_loses_nothing_may_be_done_again_and_again(command):
    assert call("run g.tosa -i in.npy -o first --save-state state") == 0
    assert (call(command), call(command)) == (0, 0)


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o775])
def test_a_replaced_file_keeps_its_mode(mode):
    for name, command in {
        "g.tosa": "convert m.tflite -o g.tosa --match litert",
        "out/scores.npy": "run g.tosa -i 2.npy -o out",
    }.items():
        before = Path(name).read_bytes()
        Path(name).chmod(mode)
        assert call(command) == 0
        assert Path(name).read_bytes() != before
        assert stat.S_IMODE(Path(name).stat().st_mode) == mode


def test_a_new_file_follows_the_umask():
    previous = os.umask(0o027)
    try:
        assert call("convert m.tflite -o new.tosa") == 0
    finally:
        os.umask(previous)
    assert stat.S_IMODE(Path("new.tosa").stat().st_mode) == 0o640


def test_a_dump_replaces_earlier_ones_and_nothing_else():
    assert call("run g.tosa -i in.npy --dump dump") == 0
    Path("dump/mine.npy").write_text("mine")
    assert call("run g.tosa -i 3.npy --dump dump") == 0
    assert names_in("dump") == ["0", "1", "2", "mine.npy"]
    Path("dump/1/notes.txt").write_text("mine")
    assert call("run g.tosa -i 2.npy --dump dump") == 0
    assert names_in("dump") == ["0", "1", "mine.npy"]
    assert call("run g.tosa -i dump/0/image.npy --dump dump") == 2
    assert call("run g.tosa -i in.npy --dump dump") == 0
    assert "scores" in read_dump("dump") and not Path("dump/0").exists()
    assert names_in("dump/1") == ["notes.txt"]
