"""What the importers' fuzzers share: their command line, and keeping what they find."""

import argparse
import re
from pathlib import Path


class Findings:
    """Keeps the smallest file of each kind of finding in `folder`."""

    def __init__(self, folder, suffix):
        self._folder, self._suffix = folder, suffix
        self._smallest, self._runs = {}, 0

    def add(self, data, result):
        """`result` is the place and the message of a finding, or None."""
        self._runs += 1
        if not result:
            return
        place, message = result
        path = self._folder / (re.sub(r"\W+", "_", place) + self._suffix)
        if place not in self._smallest:
            print(f"{path}: {message[:300]}", flush=True)
        if len(data) < self._smallest.get(place, len(data) + 1):
            self._smallest[place] = len(data)
            self._folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)

    def report(self):
        """Print the summary, and give the exit status."""
        print(f"{self._runs} files, {len(self._smallest)} kinds of finding", flush=True)
        return 1 if self._smallest else 0


def replay(paths, finding):
    found = [(path, result) for path in paths if (result := finding(path.read_bytes()))]
    for path, (place, message) in found:
        print(f"{path}: {place}: {message[:300]}")
    print(f"{len(found)} of {len(paths)} files still fail")
    return 1 if found else 0


def arguments(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", type=Path, default=Path("findings"))
    parser.add_argument("--replay", type=Path, nargs="+", metavar="FILE", help="try these again")
    return parser.parse_args()
