"""A long stack of samples is shared out among Runners, and nothing else changes."""

import numpy as np
import pytest

from testkit.evaluation import graph_of, i32
from testkit.interrupting import two_variables
from tosa_lower import serializer
from tosa_lower.cli import main, run
from tosa_lower.cli.side_by_side import runners_worth_having, side_by_side
from tosa_lower.errors import InputError
from tosa_lower.tosa_ir import Limits

DOUBLING = graph_of(lambda b, x: b.add(x, x), i32(0, 0))
STACK = np.arange(2000, dtype=np.int32).reshape(-1, 2)


@pytest.fixture
def run_stack(tmp_path, monkeypatch):
    counts = []

    def counted(new_runner, count, samples):
        counts.append(count)
        return side_by_side(new_runner, count, samples)

    def run_it(stack):
        np.save(tmp_path / "x.npy", stack)
        (tmp_path / "g.tosa").write_bytes(serializer.to_bytes(DOUBLING))
        status = main(["run", "g.tosa", "--input", "x.npy", "-o", "out", "--engine", "compiled"])
        assert counts == [3]
        return status

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "available_cores", lambda: 4)
    monkeypatch.setattr(run, "side_by_side", counted)
    return run_it


def test_the_outputs_keep_their_order(run_stack, tmp_path):
    assert run_stack(STACK) == 0
    (file,) = (tmp_path / "out").iterdir()
    np.testing.assert_array_equal(np.load(file), 2 * STACK)


def test_the_first_sample_that_fails_is_named(run_stack, capsys):
    stack = STACK.copy()
    stack[[500, 520]] = 1 << 30
    assert run_stack(stack) == 1
    assert "sample 500: operator 0 ADD" in capsys.readouterr().err


def test_the_samples_before_an_unreadable_one_are_kept():
    def samples():
        yield from ([x] for x in STACK[:40])
        raise InputError("unreadable")

    got = []
    with pytest.raises(InputError, match="unreadable"):
        got.extend(side_by_side(lambda: run.Runner(DOUBLING), 2, samples()))
    np.testing.assert_array_equal(np.concatenate(got), 2 * STACK[:40])


def test_a_stream_of_samples_has_one_runner():
    assert runners_worth_having(two_variables(), 10_000, 8, Limits()) == 1
    assert runners_worth_having(DOUBLING, 10_000, 8, Limits()) == 8
