"""Run the examples in the docs, and follow their links."""

import re
import shutil
from pathlib import Path

import pytest

from testkit.pages import run_examples, steps

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
#: tools/check_pytorch.py runs the one page that needs PyTorch.
RUNNABLE = [page for page in PAGES if any(steps(page)) and page.name != "from-pytorch.md"]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda p: p.name)
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    problem = run_examples(page, tmp_path)
    assert not problem, problem


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
