"""Convert each model of a folder or a manifest, and verify the file against its oracles.

    python tools/verify_models.py FOLDER
    python tools/verify_models.py MANIFEST.tsv [SET_OR_NAME...]

A folder's .tflite files are verified against LiteRT, and its .onnx files against ONNX Runtime.
A manifest is tab-separated, and NAME.tflite or NAME.onnx lies beside it. Its columns are name, and
optionally set, oracles (such as "micro,litert" or "ort,ort-integer", or "-" to leave the model
out), tolerance (for floats) and shapes (for --shape, with spaces between them).
NAME.npz, if there is one, holds a model's inputs.
"""

import argparse
import csv
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tosa_lower.errors import printable

Row = dict[str, str]
#: A manifest's short names for the oracles of an .onnx, each with its --match and its --oracle.
ONNX_ORACLES = {
    "ort": ("onnx", "onnxruntime"),
    "ort-integer": ("onnxruntime", "onnxruntime-integer"),
}


def listed(place: Path) -> list[Row]:
    if place.is_dir():
        return [
            {"name": model.stem, "oracles": oracle}
            for pattern, oracle in (("*.tflite", "litert"), ("*.onnx", "ort"))
            for model in sorted(place.glob(pattern))
        ]
    rows = csv.DictReader(place.read_text().splitlines(), delimiter="\t")
    return [row for row in rows if row.get("oracles") != "-"]


def tosa_lower(*words: object) -> tuple[bool, str]:
    """Whether the command succeeded, and the line that says why."""
    command = [sys.executable, "-m", "tosa_lower", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    lines = done.stdout.splitlines()[-1:] or done.stderr.splitlines()[:1]
    return done.returncode == 0, lines[0] if lines else f"exit status {done.returncode}"


def verify(model: Path, row: Row, oracle: str, samples: int) -> tuple[bool, str]:
    shapes = [shape for shape in row.get("shapes", "").split() if shape != "-"]
    match, oracle = ONNX_ORACLES.get(oracle, (oracle, oracle))
    options = [f"--match={match}", *(f"--shape={shape}" for shape in shapes)]
    inputs = model.with_suffix(".npz")
    checks = [f"--input={inputs}" if inputs.exists() else f"--samples={samples}"]
    if float(row.get("tolerance") or 0):
        checks.append(f"--tolerance={row['tolerance']}")
    with TemporaryDirectory() as scratch:
        graph = Path(scratch, "graph.tosa")
        passed, line = tosa_lower("convert", model, "-o", graph, *options)
        if passed:
            passed, line = tosa_lower(
                "verify", model, graph, f"--oracle={oracle}", *options, *checks
            )
    return passed, line.replace(str(graph), "the graph")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("place", type=Path, metavar="FOLDER_OR_MANIFEST")
    parser.add_argument("only", nargs="*", metavar="SET_OR_NAME")
    parser.add_argument("--samples", type=int, default=2, help="inputs for each model (default 2)")
    args = parser.parse_args()
    if not args.place.exists():
        parser.error(f"{args.place} does not exist")
    folder = (args.place if args.place.is_dir() else args.place.parent).absolute()
    rows = listed(args.place)
    if args.only:
        rows = [row for row in rows if {row["name"], row.get("set")} & set(args.only)]
    passes = 0
    for row in rows:
        verdicts = []
        for oracle in (row.get("oracles") or "litert").split(","):
            suffix = ".onnx" if oracle in ONNX_ORACLES else ".tflite"
            passed, line = verify(folder / f"{row['name']}{suffix}", row, oracle, args.samples)
            verdicts.append(passed)
            status = "pass" if passed else "FAIL"
            print(printable(f"{status} {row['name']:28} {oracle:7} {line}"), flush=True)
        passes += all(verdicts)
    print(f"{passes} of {len(rows)} models pass")
    return 0 if rows and passes == len(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
