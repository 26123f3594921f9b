"""Ctrl-C and fork leave a Runner sound. The oracle is an undisturbed Runner on the NumPy engine.

These try samples of the moments; tools/interrupts.py tries them all.
"""

import os
import random
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from testkit import interrupting
from testkit.evaluation import ENGINES, graph_of
from testkit.interrupting import Trial, interrupt_at, two_variables
from tosa_lower.reference_runner.compiled import dispatch
from tosa_lower.reference_runner.interrupts import Turns, loaded_once, uninterrupted

SHARED_OUT = 1 << 18  # enough elements for the compiled engine to use a helper


@pytest.fixture(autouse=True)
def blas_is_not_at_the_limit():
    with threadpool_limits(3):
        yield


def sample(count):
    rng = random.Random(0)
    return lambda moments: rng.sample(moments, min(count, len(moments)))


def ready(graph, **options):
    trial = Trial(graph, **options)
    assert trial.verdict() == "sound"
    return trial


def long_chain():
    def chain(b, x):
        return b.abs(b.sub(b.add(x, x), b.abs(x)))

    return graph_of(chain, np.zeros(SHARED_OUT, np.int32))


def printed_by(code):
    path = os.pathsep.join([str(Path(interrupting.__file__).parents[1]), *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=300,
    )
    return done.stdout or done.stderr


def assert_sound(verdicts, at_least):
    assert set(verdicts) <= {"sound", "not reached"} and verdicts["sound"] >= at_least, verdicts


@pytest.mark.parametrize("engine", ENGINES)
def test_an_interrupt_at_any_bytecode(engine):
    trial = ready(two_variables(), engine=engine, threads=1)

    def ends_and_some_between(moments):  # the ends take and give back the lock and BLAS
        return [*moments[:150], *sample(100)(moments), *moments[-300:]]

    assert_sound(interrupting.inject(trial, trial.runner.reset, ends_and_some_between), 500)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_second_interrupt_in_the_clean_up(engine):
    trial = ready(two_variables(), engine=engine, threads=1)
    assert_sound(interrupting.inject(trial, trial.runner.reset, sample(15), twice=True), 150)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_interrupt_while_the_first_run_is_planned(engine):
    trial = ready(two_variables(), engine=engine, threads=1)
    assert_sound(interrupting.inject(trial, trial.renew, sample(40)), 35)


def test_an_interrupted_switch_of_engine_is_made_again():
    trial = ready(graph_of(lambda b, x: b.abs(x), np.zeros(8, np.int32)))
    for moment in range(0, 1000, 20):
        trial.renew()
        trial.runner.expect_runs(10**9)
        interrupt_at(trial.run, moment)
        assert (trial.verdict_elsewhere(), trial.runner.engine) == ("sound", "compiled")


def test_interrupts_with_helper_threads():
    trial = ready(long_chain(), engine="compiled", threads=2)
    assert_sound(interrupting.inject(trial, trial.runner.reset, sample(100)), 95)
    assert_sound(interrupting.signal_at_random(trial, 100), 100)


def test_a_helper_writes_nothing_unless_its_caller_is_at_work(monkeypatch):
    """Helpers are held back until after the interrupt, as on a busy machine."""
    monkeypatch.setattr("tosa_lower.reference_runner.engines.available_cores", lambda: 2)
    trial, late_jobs = ready(long_chain(), engine="compiled", threads=2), []

    def offer_and_interrupt(jobs):
        late_jobs.extend(jobs)
        raise KeyboardInterrupt

    ((_, schedule),) = trial.runner._prepared._evaluator._schedules.values()
    ((segment, _),) = schedule.steps
    monkeypatch.setattr(dispatch._helpers, "offer", offer_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        trial.run()
    for tensor in segment._results:
        tensor[...] = 0
    assert late_jobs
    for job in late_jobs:
        job()
    assert not any(tensor.any() for tensor in segment._results)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_fork_while_another_thread_is_at_any_bytecode(engine):
    trial = ready(two_variables(), engine=engine, threads=1)
    assert_sound(interrupting.fork_beside(trial, trial.runner.reset, sample(20)), 20)
    assert_sound(interrupting.fork_beside(trial, trial.renew, sample(5)), 5)


def test_a_fork_while_helpers_are_at_work():
    assert_sound(interrupting.fork_at_random(ready(long_chain(), engine="compiled"), 10), 10)


def test_a_fork_while_blas_is_at_work():
    """In a process of its own, since OpenBLAS would hang the one that forks."""
    code = """
import numpy as np
from threadpoolctl import threadpool_limits
from testkit.evaluation import graph_of
from testkit.interrupting import Trial, fork_at_random

threadpool_limits(2)
square = graph_of(lambda b, x: b.matmul(x, x), np.zeros((1, 256, 256), np.int8))
print(dict(fork_at_random(Trial(square, engine="numpy"), 10)))
"""
    assert printed_by(code) == "{'sound': 10}\n"


def test_turns_are_taken_one_at_a_time_and_may_nest():
    turns, order = Turns(), []
    other = threading.Thread(target=turns.take, args=[lambda: order.append("other")])

    def first():
        other.start()
        turns.take(lambda: order.append("nested"))
        other.join(0.05)
        order.append("first")

    turns.take(first)
    other.join()
    assert order == ["nested", "first", "other"]


def test_loading_happens_once_and_whole_wherever_it_is_interrupted():
    for moment in range(len(interrupt_at(loaded_once(list)))):
        steps = []
        get = loaded_once(lambda steps=steps: [steps.append(n) for n in range(3)])
        interrupt_at(get, moment)
        assert (len(get()), steps) == (3, [0, 1, 2])


def test_a_fork_waits_for_loading():
    started, finished = threading.Event(), []

    def load():
        started.set()
        threading.Event().wait(0.05)
        finished.append(True)

    threading.Thread(target=uninterrupted, args=[load]).start()
    started.wait()
    if (child := os.fork()) == 0:
        os._exit(0 if finished and uninterrupted(lambda: True) else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_signals_throughout_the_import_of_the_compiler():
    code = """
import signal
from testkit.interrupting import Trial, two_variables

def interrupt(_, frame):
    while frame and frame.f_code.co_name != "renew":
        frame = frame.f_back
    if frame:
        raise KeyboardInterrupt

trial, interrupts = Trial(two_variables(), engine="numpy"), 0
trial.options["engine"] = "compiled"
signal.signal(signal.SIGALRM, interrupt)
signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
while interrupts < 10 and trial.runner.engine != "compiled":
    try:
        trial.renew()
    except KeyboardInterrupt:
        interrupts += 1
signal.setitimer(signal.ITIMER_REAL, 0)
trial.renew()
print(interrupts > 0, trial.verdict())
"""
    assert printed_by(code) == "True sound\n"
