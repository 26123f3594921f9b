"""The extras ask for a package only on platforms for which it has a wheel."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

EXTRAS = tomllib.loads(Path("pyproject.toml").read_text())["project"]["optional-dependencies"]
NATIVE = {"tosa-tools", "ai-edge-litert", "tflite-micro", "onnxruntime"}


def needed(extra, platform="linux", machine="x86_64"):
    for requirement in map(Requirement, EXTRAS[extra]):
        marker, place = requirement.marker, {"sys_platform": platform, "platform_machine": machine}
        if requirement.name == "tosa-lower":
            for inner in requirement.extras:
                yield from needed(inner, platform, machine)
        elif marker is None or marker.evaluate(place):
            yield requirement.name


def test_the_recommended_extra_has_all_but_arms_tools():
    assert set(needed("all")) ^ set(needed("recommended")) == {"tosa-tools"}


@pytest.mark.parametrize(
    ("platform", "machine", "without_wheels"),
    [
        ("linux", "x86_64", set()),
        ("linux", "aarch64", {"tflite-micro"}),
        ("darwin", "arm64", {"tflite-micro"}),
        ("darwin", "x86_64", NATIVE),
        ("win32", "AMD64", {"tflite-micro"}),
        ("win32", "ARM64", {"tflite-micro", "tosa-tools"}),
    ],
)
def test_markers(platform, machine, without_wheels):
    assert NATIVE - set(needed("all", platform, machine)) == without_wheels
