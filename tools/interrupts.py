"""Interrupt a Runner, or fork beside it, many times, and count the runs that then go wrong.

python tools/interrupts.py signals MODEL --count 5000     real signals at random moments
python tools/interrupts.py forks MODEL --count 500        forks at random moments
python tools/interrupts.py bytecodes [MODEL] [--twice]    an interrupt before every bytecode
"""

import argparse
import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

from testkit import interrupting
from tosa_lower import convert


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kind", choices=("signals", "forks", "bytecodes"))
    parser.add_argument("model", nargs="?", help="a .tflite file; by default, a small graph")
    parser.add_argument("--engine", choices=("numpy", "compiled"), default="compiled")
    parser.add_argument("--threads", type=int, help="by default, all the cores")
    parser.add_argument("--count", type=int, default=5000, help="the most moments to try")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--twice", action="store_true", help="bytecodes: again in the clean-up")
    parser.add_argument("--first-run", action="store_true", help="bytecodes: of a new Runner")
    options = parser.parse_args()
    if options.kind == "forks" and not options.model:
        parser.error("forks needs a model, which must have no variables")

    graph = convert(options.model).to_bytes() if options.model else interrupting.two_variables()
    trial = interrupting.Trial(graph, engine=options.engine, threads=options.threads)
    trial.verdict()  # loads the kernels, so that the wait for them is not taken for a hang
    if options.kind == "signals":
        verdicts = interrupting.signal_at_random(trial, options.count, options.seed)
    elif options.kind == "forks":
        verdicts = interrupting.fork_at_random(trial, options.count, options.seed)
    else:
        rng = random.Random(options.seed)
        verdicts = interrupting.inject(
            trial,
            trial.renew if options.first_run else trial.runner.reset,
            lambda moments: rng.sample(moments, min(options.count, len(moments))),
            options.twice,
        )
    for verdict, count in verdicts.most_common():
        print(f"{count:7,} {verdict}")
    return 0 if set(verdicts) <= {"sound", "not reached"} else 1


if __name__ == "__main__":
    sys.exit(main())
