"""Parts give the whole graph's outputs. The oracles are Arm's reference model, and Vela."""

from itertools import pairwise

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.partitions import RandomGraph, random_target, run_folder_on_arm
from testkit.vela import compiled
from tosa_lower import Partition, Runner, partition, serializer
from tosa_lower.tosa_ir import Op, check


def assert_equal(found, wanted):
    assert len(found) == len(wanted)
    for x, y in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(x, y, strict=True)


def assert_sound(parts, target):
    sides = [part.on_target for part in parts.parts]
    assert all(x != y for x, y in pairwise(sides))
    for part in parts.parts:
        graph = serializer.from_bytes(serializer.to_bytes(part.graph))
        assert check(graph, target if part.on_target else "all").violations == []
        for operator in [] if part.on_target else part.graph.main.operators:
            assert operator in part.reasons or operator.op in (Op.CONST, Op.CONST_SHAPE)


@pytest.mark.parametrize("seed", range(80))
def test_parts_run_as_the_whole_does_over_several_steps(seed, tmp_path):
    """The oracle is our evaluator on the whole graph, as Arm's keeps no state between runs."""
    random, target = RandomGraph(seed), random_target(seed)
    before = serializer.to_bytes(random.graph)
    partition(random.graph, target, rewrite=bool(seed % 3)).save(tmp_path)
    assert serializer.to_bytes(random.graph) == before
    assert_sound(Partition.load(tmp_path), target)
    whole, joined = Runner(before), Runner(tmp_path)
    separate = Runner(tmp_path, backend=lambda part: Runner(part.graph).run)
    for _ in range(3):
        inputs = random.inputs()
        wanted = whole.run(inputs)
        assert_equal(joined.run(inputs), wanted)
        assert_equal(separate.run(inputs), wanted)
    assert_equal(list(joined.state.values()), [whole.state[name] for name in joined.state])


@pytest.mark.parametrize("seed", range(100, 130))
def test_parts_run_as_the_whole_does_on_arms_model(seed, tmp_path):
    random = RandomGraph(seed, nested_state=False)  # Arm's model has variables in one block only
    partition(random.graph, random_target(seed)).save(tmp_path)
    inputs = random.inputs()
    wanted = run_on_arm(serializer.to_bytes(random.graph), inputs)
    assert_equal(run_folder_on_arm(tmp_path, inputs), wanted)


@pytest.mark.parametrize("npu", ["ethos-u55", "ethos-u85"])
@pytest.mark.parametrize("seed", range(200, 212))
def test_vela_compiles_every_part_for_the_target(seed, npu):
    parts = partition(RandomGraph(seed, nested_state=False).graph, npu)
    assert_sound(parts, npu)
    for part in parts.parts:
        if part.on_target:
            assert compiled(serializer.to_bytes(part.graph), npu).problem == ""
