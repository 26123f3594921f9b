"""Write docs/operators.md from the case table that the differential test runs."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests" / "support"))

from testkit.operators_page import page  # noqa: E402

if __name__ == "__main__":
    (ROOT / "docs" / "operators.md").write_text(page(), encoding="utf-8")
