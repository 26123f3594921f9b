"""What converted models cost on Ethos-U, beside giving Vela each .tflite itself.

    python benchmarks/npu.py MODEL.tflite... [--allow-error STEPS | --io integer] [--write-docs]

Cycles and memory are Vela's own estimates, with its default system configuration for each NPU.
Memory is SRAM, DRAM and flash together. Vela does not count the operators that it leaves to the
CPU, so a ratio is given only where it maps the whole .tflite. Needs the ethos-u-vela package.
"""

import argparse
import csv
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from tosa_lower import convert
from tosa_lower.errors import UnsupportedError

PAGE = Path(__file__).resolve().parents[1] / "docs" / "ethos-u.md"
#: Each target's name in the tables, and the size of it that Vela compiles for.
NPUS = {"ethos-u55": ("U55", "ethos-u55-128"), "ethos-u85": ("U85", "ethos-u85-256")}


class Cost(NamedTuple):
    cycles: float
    kibibytes: float
    cpu_operators: int


class Comparison(NamedTuple):
    #: The cost of our file, or why there is none.
    ours: Cost | str
    #: The cost of the .tflite, or None if Vela refuses it.
    direct: Cost | None

    @property
    def ratios(self) -> tuple[float, float] | None:
        """Our cycles and our memory, over those of the .tflite."""
        ours, direct = self
        if isinstance(ours, str) or direct is None or direct.cpu_operators or not direct.cycles:
            return None
        return ours.cycles / direct.cycles, ours.kibibytes / direct.kibibytes

    def cells(self) -> list[str]:
        ours, direct = self
        cycles = ours if isinstance(ours, str) else f"{ours.cycles:,.0f}"
        if self.ratios:
            return [cycles, *(f"{ratio:.2f}" for ratio in self.ratios)]
        if direct is None:
            return [cycles, "Vela refuses the .tflite", ""]
        return [cycles, f"{direct.cpu_operators} on CPU" if direct.cpu_operators else "", ""]


def vela_cost(model: Path, target: str) -> Cost | None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "ethosu.vela", str(model), "--output-dir", folder]
        command += ["--accelerator-config", NPUS[target][1]]
        command += ["--output-format", "raw"] if model.suffix == ".tosa" else []
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if "No module named" in done.stderr:
            sys.exit("Vela is missing: pip install ethos-u-vela")
        summary = next(Path(folder).glob("*summary*.csv"), None)
        if done.returncode or summary is None:
            return None
        (row,) = csv.DictReader(summary.read_text().splitlines())
    memory = sum(float(value) for key, value in row.items() if key.endswith("_memory_used"))
    on_cpu = re.search(r"CPU operators = (\d+)", done.stdout)
    return Cost(float(row["cycles_total"]), memory, int(on_cpu[1]) if on_cpu else 0)


def our_cost(model: Path, target: str, options: dict[str, Any]) -> Cost | str:
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, "model.tosa")
        try:
            convert(model, target=target, **options).save(graph)
        except UnsupportedError:
            return "refused"
        cost = vela_cost(graph, target)
    return cost if cost and not cost.cpu_operators else "Vela fails"


def table(rows: dict[str, list[Comparison]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    titles = [text for npu, _ in NPUS.values() for text in (f"{npu} cycles", "Ratio", "Memory")]
    lines = [line(["Model", *titles]), line(["---", *["---:"] * len(titles)])]
    for name, row in rows.items():
        lines.append(line([name, *(cell for found in row for cell in found.cells())]))
    means = []
    for column in zip(*rows.values(), strict=True):
        ratios = [found.ratios for found in column if found.ratios]
        parts = [f"{geometric_mean(part):.2f}" for part in zip(*ratios, strict=True)]
        means += ["", *(parts or ["", ""])]
    return "\n".join([*lines, line(["Geometric mean", *means])] if any(means) else lines)


def write_docs(section: str, text: str) -> None:
    marked = re.compile(rf"(<!-- {section} figures -->\n).*(<!-- end of {section} figures)", re.S)
    PAGE.write_text(marked.sub(lambda m: f"{m[1]}\n{text}\n\n{m[2]}", PAGE.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.tflite")
    flags = parser.add_mutually_exclusive_group()
    flags.add_argument("--allow-error", type=int, metavar="STEPS", help="as for convert")
    flags.add_argument("--io", choices=["integer"], help="as for convert")
    parser.add_argument("--write-docs", action="store_true", help="replace the page's table")
    args = parser.parse_args()
    if missing := [model for model in args.models if not model.is_file()]:
        parser.error(f"{missing[0]} is not a file")
    options = {key: value for key in ("allow_error", "io") if (value := getattr(args, key))}
    rows = {}
    for number, model in enumerate(args.models, start=1):
        print(f"{number} of {len(args.models)}: {model.stem}", file=sys.stderr)
        rows[model.stem] = [
            Comparison(our_cost(model, target, options), vela_cost(model, target))
            for target in NPUS
        ]
    print(table(rows))
    if args.write_docs:
        write_docs(next(iter(options), "exact"), table(rows))


if __name__ == "__main__":
    main()
