"""Fuzz the .tosa reader, checker and printer with atheris, starting from our own files.

    python tools/fuzz_tosa.py [--seconds 600] [--work FOLDER]

Any exception that is not one of ours, and any input that takes 10 s or 2 GB, stops the run and
leaves that input in the work folder.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

with atheris.instrument_imports(include=["tosa_lower.serializer", "tosa_lower.tosa_ir"]):
    import tosa_lower.serializer.reader
    import tosa_lower.tosa_ir.printer  # noqa: F401

from testkit.tosa_graphs import exercise_file, seed_files


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--work", type=Path, help="keeps the corpus between runs")
    args = parser.parse_args()
    work = args.work or Path(tempfile.mkdtemp(prefix="fuzz_tosa_"))
    corpus = work / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for index, data in enumerate(seed_files()):
        (corpus / f"seed{index}.tosa").write_bytes(data)
    options = [f"-max_total_time={args.seconds}", "-timeout=10", "-rss_limit_mb=2048"]
    atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={work}/", *options], exercise_file)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
