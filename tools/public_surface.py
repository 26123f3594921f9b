"""Write tests/public_surface.txt and docs/api.md from the source, after a deliberate change."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

from testkit import surface

if __name__ == "__main__":
    surface.PIN.write_text(surface.pin(), encoding="utf-8")
    surface.PAGE.write_text(surface.page(), encoding="utf-8")
