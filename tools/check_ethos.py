"""Hold the Ethos-U presets to Vela. It takes some minutes.

python tools/check_ethos.py [--seeds N]

First come single TOSA operators on both sides of each limit, then random models of each TFLite
operator with integer types. Vela must compile all that a preset takes, and no result may change.
"""

import argparse
import sys
from collections import Counter
from functools import partial
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

from testkit.cases import CASES
from testkit.cases.table import MODES
from testkit.ethos_limits import makers, name_of
from testkit.ethos_trials import try_model, try_operator
from testkit.vela import NPUS
from tosa_lower.cli.progress import tracked


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=2, help="models for each operator and type")
    seeds = range(parser.parse_args().seeds)
    trials = [("operators", name_of(maker), partial(try_operator, maker)) for maker in makers()]
    for case, seed in product(CASES.values(), seeds):
        for name in (name for name in case.types if "float" not in name):
            trial = partial(try_model, case, name, seed, mode=MODES[seed % len(MODES)])
            trials.append(("models", f"{case.operator} {name} seed {seed}", trial))
    counts: Counter[tuple[str, str, str]] = Counter()
    for (part, name, trial), npu in tracked(list(product(trials, NPUS)), "cases"):
        kind, problem = trial(npu)
        counts[part, npu, "FAILED" if problem else kind] += 1
        if problem:
            print(f"{npu}: {name}: {problem}", flush=True)
    for (part, npu, kind), count in sorted(counts.items()):
        print(f"{npu}: {count} {part} {kind}")
    return int(any(kind == "FAILED" for *_, kind in counts))


if __name__ == "__main__":
    sys.exit(main())
