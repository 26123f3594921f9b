import re
from pathlib import Path

from tosa_lower import Target
from tosa_lower.tosa_ir.quantities import QUANTITIES

PAGE = (Path(__file__).parents[2] / "docs" / "targets.md").read_text()


def test_each_file_in_the_guide_is_a_target(tmp_path):
    files = re.findall(r"^```toml\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    assert files
    for text in files:
        (tmp_path / "npu.toml").write_text(text)
        assert Target.parse(tmp_path / "npu.toml").constraints


def test_each_quantity_in_the_guide_exists():
    rows = PAGE.split("## Quantities")[1].split("##")[0].splitlines()
    names = {x for row in rows if "|" in row for x in re.findall(r"`(\w+)`", row.split("|")[1])}
    assert len(names) > 30 and names <= QUANTITIES
