"""Write docs/operators.md and docs/onnx-operators.md, from the tables that the tests run."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests" / "support"))

from testkit import onnx_operators_page, operators_page  # noqa: E402

if __name__ == "__main__":
    for name, source in (("operators", operators_page), ("onnx-operators", onnx_operators_page)):
        (ROOT / "docs" / f"{name}.md").write_text(source.page(), encoding="utf-8")
