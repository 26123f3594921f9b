"""A sample of what tools/fuzz_tflite.py runs at length."""

import random

import pytest

from testkit.damaged_tflite import damaged, finding, sound_model


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_model_converts_or_gives_a_clear_error(seed):
    rng = random.Random(seed)
    findings = [finding(damaged(sound_model(rng), rng)) for _ in range(150)]
    assert [found for found in findings if found] == []


def test_a_fault_in_a_stage_is_a_finding(monkeypatch):
    monkeypatch.setattr("tosa_lower.importers.tflite.scope.Scope.run", lambda self: [][0])
    place, _ = finding(sound_model(random.Random(0)))
    assert place.startswith("IndexError in importers")
