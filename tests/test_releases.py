"""The two promises: stored files keep opening, and what is public keeps working.

The oracle is each release itself, as tools/record_release.py kept it in tests/releases.
"""

import json
import re
import shutil
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from testkit import releases, surface
from testkit.compatibility import broken_lines, lost_fields
from testkit.releases import GRAPHS, call
from tosa_lower import Runner

RELEASES = sorted(folder for folder in releases.RELEASES.iterdir() if folder.is_dir())
#: Answers that a release got wrong, and the right ones.
CORRECTED = {
    # A backend that refuses everything was said to pass the invalid graph.
    ("0.1.0", "conform suite --command REFUSES --json"): {
        ".passed": [0],
        ".failed": [4],
        ".failures[].outcome": ["error", "refused"],
    },
}


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_text())


@cache
def today(release):
    return releases.observe_all(release, recorded(release, "commands"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def in_a_copy(release, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(release, tmp_path / "release"))


def arrays_in(folder):
    arrays = {path.name: np.load(path) for path in Path(folder).glob("*.npy")}
    assert arrays
    return {name: (array.dtype, array.tolist()) for name, array in arrays.items()}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_opens_with_its_locations_and_names(release, name):
    assert releases.contents(release / f"{name}.tosa") == recorded(release, "graphs")[name]


@pytest.mark.parametrize("engine", ["numpy", "compiled"])
@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_gives_the_same_outputs(in_a_copy, name, engine):
    assert call(f"run {name}.tosa -i {name}.npz -o out --engine {engine}")[0] == 0
    assert arrays_in("out") == arrays_in(f"{name}.outputs")


def test_a_graph_gives_the_same_dump(in_a_copy):
    assert call("run uint8.tosa -i uint8.npz --dump out")[0] == 0
    assert arrays_in("out") == arrays_in("uint8.dump")


@pytest.mark.parametrize("is_converted_again", [False, True])
def test_a_saved_state_resumes_its_stream(in_a_copy, is_converted_again):
    if is_converted_again:
        assert call("convert stateful.tflite -o stateful.tosa")[0] == 0
    assert call("run stateful.tosa -i stateful.npz -o out --load-state saved.state")[0] == 0
    assert arrays_in("out") == arrays_in("resumed.outputs") != arrays_in("stateful.outputs")
    runner = Runner("stateful.tosa")
    runner.load_state("saved.state")
    assert [array.tolist() for array in runner.state.values()] == [[[1.5, -1.5, 1, 8.5]]]


def test_an_initial_state_starts_its_stream(in_a_copy):
    assert call("run io.tosa -i x=x.npy -i io.state.npz -o out")[0] == 0
    assert arrays_in("out")["y.npy"] == arrays_in("stateful.outputs")["y.npy"]


def test_commands_keep_their_exit_statuses_and_answers(release):
    """Among them are `verify` of the stored graphs and dumps, and `conform` of the stored suite."""
    for line, then in recorded(release, "commands").items():
        now = today(release)[line]
        answers = then["answers"] | CORRECTED.get((release.name, line), {})
        assert (now["status"], now["answers"]) == (then["status"], answers), line
        assert set(now["compared"]) >= set(then["compared"]), line


def test_json_keeps_its_fields_and_their_types(release):
    by_command = defaultdict(list)
    for line, then in recorded(release, "commands").items():
        by_command[line.split()[0]].append((then["fields"], today(release)[line]["fields"]))
    assert {command: lost_fields(pairs) for command, pairs in by_command.items()} == {
        command: [] for command in by_command
    }


def test_the_public_surface_keeps_every_line(release):
    then = (release / "public_surface.txt").read_text()
    assert broken_lines(then, surface.PIN.read_text()) == []


def test_the_files_name_no_place_on_the_machine_that_made_them(release):
    rooted = re.compile(rb"""(^|[\s"'=(])/[a-z]{3,}/[\w.-]{2,}""")
    files = (path for path in release.rglob("*") if path.is_file())
    assert [path.name for path in files if rooted.search(path.read_bytes())] == []


@pytest.mark.parametrize(
    ("then", "now", "is_kept"),
    [
        ("m.f(a, b=1)", "m.f(a, b=1, c=2, *, d=3)", True),
        ("m.f(a, *, b=1)", "m.f(a=0, *, c=2, b=1)", True),
        ("m.f(a, b=1)", "m.f(a, c=2, b=1)", False),
        ("m.f(a, b=1)", "m.f(a, b=2)", False),
        ("m.f(a, b=1)", "m.f(a, *, b=1)", False),
        ("m.f(a)", "m.f(a, /)", False),
        ("m.f(a)", "m.f(a, *, b)", False),
        ("m.f(*a)", "m.f()", False),
        ("m.f(a)", "m.g(a)", False),
        ("m.C.size", "m.C.size()", False),
        ("m.E: A, B", "m.E: A, C, B", True),
        ("m.E: A, B", "m.E: A", False),
        ("tosa-lower c --m {a,b} default=a", "tosa-lower c -m --m {a,b,c} default=a", True),
        ("tosa-lower c --m {a,b} default=a", "tosa-lower c --m {a,c} default=a", False),
        ("tosa-lower c --m {a,b} default=a", "tosa-lower c --m {a,b} default=b", False),
        ("tosa-lower c -o --out required", "tosa-lower c --out required", False),
        ("tosa-lower c --m", "tosa-lower c --m required", False),
        ("tosa-lower c --m", "tosa-lower c --m\ntosa-lower c --new required", False),
    ],
)
def test_which_changes_to_the_surface_are_allowed(then, now, is_kept):
    assert (broken_lines(then, now) == []) is is_kept


@pytest.mark.parametrize(
    ("now", "lost"),
    [
        ({".a": "array", ".a[]": "object", ".a[].b": "integer", ".new": "string"}, []),
        ({".a": "array", ".a[]": "object", ".a[].b": "string"}, [".a[].b"]),
        ({".a": "array", ".a[]": "object"}, [".a[].b"]),
        ({".a": "array"}, [".a[].b"]),
    ],
)
def test_which_changes_to_json_are_allowed(now, lost):
    assert lost_fields([({".a": "array", ".a[]": "object", ".a[].b": "number"}, now)]) == lost
