"""The HTML report, as headless Chromium lays it out."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest

from testkit.verifying import damaged, two_dense_layers
from tosa_lower.tosa_ir import Op
from tosa_lower.verifier import verify

NAMES = (
    "../x",
    "<script>document.title='run'</script>",
    '"></pre><img src=x onerror=alert(1)>\x1b',
)

# The report forbids scripts, so this page looks at it from outside.
INSPECTOR = """<iframe width=1200 height=900></iframe><output></output><script>
const frame = document.querySelector("iframe");
frame.onload = () => {
  const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
  const shown = () => all("details pre").filter(x => x.checkVisibility()).map(x => x.textContent);
  const heights = query => all(query).map(x => x.getBoundingClientRect().height);
  const before = shown();
  all("summary")[0].click();
  document.querySelector("output").textContent = JSON.stringify({
    before, after: shown(), title: page.title, text: page.body.innerText,
    foreign: all("script, img, link, iframe, [src], [href]:not([href^='#'])").length,
    broken: all("a").filter(a => !page.querySelector(a.getAttribute("href"))).length,
    wrong: heights("#error rect.differs"), inherited: heights("#error rect.inherits"),
    saturated: heights("#saturation rect.highest"),
    colour: frame.contentWindow.getComputedStyle(all("#verdict")[0]).color,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  });
};
frame.src = "report.html";
</script>"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    if not (shutil.which("chromium") or os.environ.get("CI")):  # pip cannot install it
        pytest.skip("chromium is not on PATH")
    folder, model = tmp_path_factory.mktemp("page"), two_dense_layers(NAMES)
    graph = damaged(model, 0, Op.CONV2D, 1, np.negative)
    verify(model, graph, samples=32).save_html(folder / "report.html")
    (folder / "inspector.html").write_text(INSPECTOR)
    flags = ["--headless", "--allow-file-access-from-files", "--dump-dom"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)  # as root it will not start otherwise
    flags += ["--disable-background-networking", f"--user-data-dir={folder / 'profile'}"]
    command = ["chromium", *flags, (folder / "inspector.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(unescape(re.search("<output>(.+?)</output>", dom)[1]))


def test_the_verdict_and_the_charts_are_drawn(seen):
    assert "differs: the graph departs from TFLite Micro at operator 0" in seen["text"]
    assert seen["colour"] == "rgb(196, 38, 46)"
    assert [len(seen[bars]) for bars in ("wrong", "inherited")] == [1, 2]
    assert min(seen["wrong"] + seen["inherited"]) > 50
    assert seen["saturated"]
    assert not seen["overflows"]


def test_a_click_shows_a_layers_tosa(seen):
    assert (seen["before"], seen["broken"]) == ([], 0)
    assert ["CONV2D(" in text for text in seen["after"]] == [True]


def test_names_stay_text_and_nothing_is_fetched(seen):
    assert (seen["foreign"], seen["title"]) == (0, "tosa-lower verify: a model")
    assert all(name.replace("\x1b", "\\x1b") in seen["text"] for name in NAMES)
