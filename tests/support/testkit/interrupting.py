"""Interrupting a Runner, or forking beside it, and checking that it is still sound.

The oracle is an undisturbed Runner on the NumPy engine.
"""

import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from queue import Empty, SimpleQueue

import numpy as np
from threadpoolctl import ThreadpoolController

from tosa_lower import Runner
from tosa_lower.tosa_ir import Builder, DType

HANG_SECONDS = 20
BLAS = ThreadpoolController().select(user_api="blas")


def two_variables(elements=8):
    """Each run adds its input to one variable, and takes it from the other."""
    b = Builder()
    x = b.input("x", DType.FP32, (elements,))
    up, down = (b.variable(name, np.zeros(elements, np.float32)) for name in ("up", "down"))
    raised, lowered = b.read(up), b.read(down)
    raised, lowered = b.add(raised, x), b.sub(lowered, x)
    b.write(up, raised)
    b.write(down, lowered)
    return b.graph(raised)


def equal(a, b):
    return len(a) == len(b) and all(map(np.array_equal, a, b))


def settings():
    """What a run changes outside its Runner, and must put back."""
    return [library.num_threads for library in BLAS.lib_controllers], np.geterr()


class Trial:
    """A run to disturb, and a run on other inputs that shows whether any harm was done."""

    def __init__(self, graph, **options):
        self.graph, self.options = graph, options
        oracle = Runner(graph, engine="numpy")
        rng = np.random.default_rng(0)
        self.first, self.second = (
            [
                rng.integers(-100, 100, value.shape).astype(value.dtype.numpy)
                for value in oracle.inputs
            ]
            for _ in range(2)
        )
        self.outcomes = []  # a state and the outputs from it: before the first run, and after
        for is_after in (False, True):
            oracle.reset()
            if is_after:
                oracle.run(self.first)
            self.outcomes.append((list(oracle.state.values()), oracle.run(self.second)))
        self.settings = settings()
        self.renew()

    def renew(self):
        self.runner = Runner(self.graph, **self.options)

    def restore_settings(self):
        threads, errors = self.settings
        np.seterr(**errors)
        for library, count in zip(BLAS.lib_controllers, threads, strict=True):
            library.set_num_threads(count)

    def run(self):
        self.runner.run(self.first)

    def verdict(self):
        """Gives "sound", "wrong" or "settings changed", and resets the Runner."""
        if settings() != self.settings:
            return "settings changed"
        state, outputs = list(self.runner.state.values()), self.runner.run(self.second)
        self.runner.reset()
        is_right = any(equal(state, s) and equal(outputs, o) for s, o in self.outcomes)
        return "sound" if is_right else "wrong"

    def verdict_elsewhere(self):
        """As `verdict`, or "hang", from a thread that would wait for any lock left held."""
        if settings() != self.settings:
            return "settings changed"
        verdicts = SimpleQueue()
        threading.Thread(target=lambda: verdicts.put(self.verdict()), daemon=True).start()
        try:
            return verdicts.get(timeout=HANG_SECONDS)
        except Empty:
            return "hang"

    def verdict_in_child(self):
        """As `verdict`, or "hang", from a forked child."""
        verdicts = ["sound", "wrong", "settings changed"]
        if (child := os.fork()) == 0:
            try:
                sys.settrace(None)
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(HANG_SECONDS)
                os._exit(verdicts.index(self.verdict()))
            finally:
                os._exit(verdicts.index("wrong"))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return "hang" if status == -signal.SIGALRM else verdicts[status] if status >= 0 else "crash"


class _Restarter:
    """When a tracer raises, Python stops tracing and drops the frame's `f_trace`.

    Put there just before, this restarts the tracing as it is dropped.
    """

    def __init__(self, frame, tracer):
        self.frame, self.tracer = frame, tracer

    def __del__(self):
        self.frame.f_trace = self.tracer
        sys.settrace(self.tracer)


def before_each_bytecode(work, step):
    """Call `work`, and `step(frame)` before each bytecode that it runs on this thread."""

    def tracer(frame, event, _):
        frame.f_trace_opcodes = True
        if event == "opcode":
            try:
                step(frame)
            except KeyboardInterrupt:
                frame.f_trace = _Restarter(frame, tracer)
                raise
        return tracer

    sys.settrace(tracer)
    try:
        work()
    finally:
        sys.settrace(None)


def interrupt_at(work, *moments):
    """Raise KeyboardInterrupt before the bytecodes with those numbers. Gives every place passed."""
    places = []

    def step(frame):
        places.append((frame.f_code, frame.f_lasti))
        if len(places) - 1 in moments:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        # An interrupt within `finally` can leave Python thinking that it is still handling an
        # exception. A generator has its own record of that, which ends with it.
        next(before_each_bytecode(work, step) for _ in range(1))
    return places


def inject(trial, prepare, choose=list, twice=False):
    """Interrupt the run after `prepare` at each bytecode that `choose` picks from a range.

    With `twice`, interrupt again at each that it picks from those of the clean-up. Counts the
    verdicts, and stops at the first bad one, which it gives with its place.
    """

    def attempt(*moments):
        prepare()
        places = interrupt_at(trial.run, *moments)
        return places, trial.verdict_elsewhere()

    verdicts = Counter()
    for first in choose(range(len(attempt()[0]))):
        plans = [(first,)]
        if twice:
            plans = [(first, second) for second in choose(range(first + 1, len(attempt(first)[0])))]
        for moments in plans:
            places, verdict = attempt(*moments)
            if verdict != "sound":
                where = [places[m][0].co_qualname for m in moments if m < len(places)]
                return verdicts + Counter([f"{verdict} after bytecodes {moments} in {where}"])
            verdicts["sound" if moments[-1] < len(places) else "not reached"] += 1
    return verdicts


def fork_beside(trial, prepare, choose=list):
    """Hold another thread's run before each chosen bytecode, and fork. Counts the verdicts."""
    prepare()
    chosen = set(choose(range(len(interrupt_at(trial.run)))))
    trial.runner.reset()
    prepare()
    held, passed = SimpleQueue(), []

    def step(_):
        if len(passed) in chosen:
            held.put(released := threading.Event())
            released.wait(0.2)  # not for ever, since a fork waits for a call into BLAS to end
        passed.append(None)

    def run():
        try:
            before_each_bytecode(trial.run, step)
        finally:
            held.put(None)

    threading.Thread(target=run, daemon=True).start()
    verdicts = Counter()
    while released := held.get():
        verdicts[verdict := trial.verdict_in_child()] += 1
        if verdict != "sound":
            chosen.clear()
        released.set()
    trial.runner.reset()
    return verdicts


def fork_at_random(trial, count, seed=0):
    """Fork while another thread runs without pause. The graph must have no variables."""
    rng, verdicts, stop = random.Random(seed), Counter(), threading.Event()

    def run():
        while not stop.is_set():
            trial.run()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    for _ in range(count):
        time.sleep(rng.uniform(0, 0.003))
        verdicts[trial.verdict_in_child()] += 1
    stop.set()
    thread.join(HANG_SECONDS)
    return verdicts + Counter(["hang in the parent"] if thread.is_alive() else [])


def signal_at_random(trial, count, seed=0):
    """Interrupt `count` runs by a real signal, half of them twice. Counts the verdicts."""
    rng, verdicts = random.Random(seed), Counter()
    durations = []
    for _ in range(5):
        start = time.perf_counter()
        trial.run()
        durations.append(time.perf_counter() - start)
        trial.runner.reset()
    pending, deadline = 0, 0.0

    def interrupt(_, frame):
        nonlocal pending
        signal.setitimer(signal.ITIMER_REAL, HANG_SECONDS)
        while frame and frame.f_code is not Trial.run.__code__:
            frame = frame.f_back
        if frame and time.monotonic() > deadline:
            raise TimeoutError
        if frame and pending:
            pending -= 1
            if pending:
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, 6e-5))
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        while verdicts.total() < count and not verdicts["hang"]:
            pending, deadline = rng.choice((1, 2)), time.monotonic() + HANG_SECONDS
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, min(durations)))
            try:
                trial.run()
            except TimeoutError:
                verdicts["hang"] += 1
            except KeyboardInterrupt:
                verdicts[trial.verdict_elsewhere()] += 1
                trial.restore_settings()  # so that one fault is counted once
            else:
                trial.runner.reset()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    return verdicts
