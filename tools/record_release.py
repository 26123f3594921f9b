"""Keep a release's files, exit statuses, JSON fields and public names in tests/releases/NAME.

    PYTHONPATH=CHECKOUT python tools/record_release.py NAME

CHECKOUT holds the released code. A record is never changed, so NAME must be new.
"""

import argparse
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

import tosa_lower
from testkit import releases


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", metavar="NAME")
    folder = releases.RELEASES / parser.parse_args().name
    if folder.exists():
        parser.error(f"{folder} exists already")
    releases.record(folder)
    shutil.copy(Path(tosa_lower.__file__).parents[1] / "tests" / "public_surface.txt", folder)


if __name__ == "__main__":
    main()
