"""A sample of what tools/fuzz_tflite.py runs at length."""

import random

import numpy as np
import pytest

from testkit.damaged_tflite import damaged, finding, sound_model
from testkit.tflite_builder import Model
from tosa_lower import convert
from tosa_lower.errors import TosaLowerError


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_model_converts_or_gives_a_clear_error(seed):
    rng = random.Random(seed)
    findings = [finding(damaged(sound_model(rng), rng)) for _ in range(150)]
    assert [found for found in findings if found] == []


def test_a_fault_in_a_stage_is_a_finding(monkeypatch):
    monkeypatch.setattr("tosa_lower.importers.tflite.entry.import_operators", lambda scope: [][0])
    place, _ = finding(sound_model(random.Random(0)))
    assert place.startswith("IndexError in importers")


@pytest.mark.parametrize(
    ("operator", "constants", "message"),
    [
        ("CONV_2D", [np.zeros((1, 0, 1, 1), np.float32)], "kernel of .* is empty"),
        ("BROADCAST_TO", [[1] * 40], "rank 40 is past the limit"),
        ("PADV2", [[[0, 1]] * 4, True], "differ in type"),
        ("ADD", [np.zeros((0, 1 << 20, 1 << 20, 1), np.float32)], "past the limit"),
    ],
)
def test_operands_that_no_kernel_takes(operator, constants, message):
    m = Model()
    x = m.input("float32", (1, 2, 2, 1))
    options = {"padding": "VALID", "stride_h": 1, "stride_w": 1} if operator == "CONV_2D" else {}
    m.output(m.op(operator, [x, *map(m.constant, constants)], m.like(x), **options))
    with pytest.raises(TosaLowerError, match=message):
        convert(m.to_bytes())


def test_a_range_that_its_type_cannot_hold():
    m = Model()
    m.output(m.op("RANGE", [m.constant(n) for n in (-1, 3, 1)], m.tensor("uint8", [4])))
    with pytest.raises(TosaLowerError, match="share one signed type"):
        convert(m.to_bytes())


def test_an_unknown_operator_is_named_when_only_its_shape_is_used():
    m = Model()
    x = m.input("float32", (4,))
    unknown = m.custom("Mystery", [x], m.tensor("float32", (3,)))
    shape = m.op("SHAPE", [unknown], m.tensor("int32", (1,)))
    zeros = m.op("FILL", [shape, m.constant(np.float32(0))], m.like(unknown))
    m.output(m.op("ADD", [x, zeros], m.like(x)))
    with pytest.raises(TosaLowerError, match="operator 0 Mystery"):
        convert(m.to_bytes())
