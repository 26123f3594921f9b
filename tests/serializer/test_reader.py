import copy
import random

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.tosa_graphs import (
    exercise_file,
    from_json,
    make_case,
    seed_files,
    small_network,
    to_json,
)
from tosa_lower import Runner, serializer
from tosa_lower.errors import InvalidGraphError, LimitError, ModelFileError, UnsupportedError
from tosa_lower.serializer.packer import Packer
from tosa_lower.tosa_ir import Builder, DType, Limits, Op, check

DATA = serializer.to_bytes(small_network())
X = (np.arange(6 * 6 * 32) % 255 - 127).astype(np.int8).reshape(1, 6, 6, 32)


@pytest.fixture
def edited(tmp_path):
    """The file after `edit(content, block)` has changed its JSON form."""

    def apply(edit, data=DATA):
        content = to_json(data, tmp_path)
        edit(content, content["regions"][0]["blocks"][0])
        return from_json(content, tmp_path)

    return apply


def tensor(block, name):
    return next(entry for entry in block["tensors"] if entry["name"] == name)


def pad_everything(content, block):
    clamp = block["operators"][10]["attribute"]
    for data in (
        clamp["min_val"],
        clamp["max_val"],
        *(t["data"] for t in block["tensors"] if "data" in t),
    ):
        data += [0] * (-len(data) % 8)


@pytest.mark.parametrize(
    "edit",
    [
        pad_everything,
        lambda content, block: content["version"].update(_draft=True),
        lambda content, block: content["version"].update(_minor=1, _draft=True),
        lambda content, block: content.update(software_version={"_major": 2026}),
        lambda content, block: content["regions"][0].update(name="region0"),
        lambda content, block: block["operators"].reverse(),
        lambda content, block: block["tensors"].append({"name": "unused", "type": "INT8"}),
        lambda content, block: tensor(block, "t4").update(shape=[-1, 4, 4, 4]),
    ],
)
def test_what_other_writers_do_is_accepted(edit, edited):
    np.testing.assert_array_equal(Runner(edited(edit)).run([X])[0], Runner(DATA).run([X])[0])


def test_called_blocks_may_share_the_main_region(edited):
    def merge(content, block):
        content["regions"] = [
            {"name": "main", "blocks": [r["blocks"][0] for r in content["regions"]]}
        ]

    data = serializer.to_bytes(make_case("operator/cond_if/cond_if_int8_then").graph)
    assert serializer.to_bytes(serializer.from_bytes(edited(merge, data))) == data


def test_variable_operators_read_as_identities(edited):
    def use_codes(content, block):
        write, read = block["operators"]
        write.update(op="VARIABLE_WRITE", attribute_type="VariableWriteAttribute")
        read.update(op="VARIABLE_READ", attribute_type="VariableReadAttribute")
        block["operators"].insert(0, {"op": "VARIABLE", "outputs": ["first"]})

    data = serializer.to_bytes(make_case("operator/variable_write/variable_write_int8_once").graph)
    assert serializer.to_bytes(serializer.from_bytes(edited(use_codes, data))) == data


def test_only_indices_may_be_int64(edited):
    b = Builder()
    indices = b.argmax(b.input("x", DType.INT8, (2, 3)), 1)
    data = serializer.to_bytes(b.graph(b.reshape(indices, (2, 1))))

    def widen(content, block):
        for entry in block["tensors"][1:]:
            entry["type"] = "INT64"

    graph = serializer.from_bytes(edited(widen, data))
    assert graph.main.outputs[0].dtype is DType.INT32
    assert not check(graph).violations


def with_weight_zero_points(stored):
    def edit(content, block):
        tensor(block, block["operators"][4]["inputs"][4])["data"] = stored

    return edit


@pytest.mark.parametrize("engine", ["numpy", "compiled"])
@pytest.mark.parametrize("stored", [[0] * 16, [3] * 4, [3] * 64, [3] * 12 + [0] * 4, [3] + [0] * 7])
def test_a_zero_point_repeated_for_each_channel(stored, engine, edited):
    """As ExecuTorch writes it. The oracle is Arm's reference model."""
    data = edited(with_weight_zero_points(stored))
    (expected,) = run_on_arm(data, [X])
    np.testing.assert_array_equal(Runner(data, engine=engine).run([X])[0], expected)


@pytest.mark.parametrize(
    "stored", [[0, 0, 1, 0], [3, 3, 3, 0], [0] * 15 + [1], [3] * 8 + [0] * 8, [3, 0, 3] + [0] * 5]
)
def test_zero_points_that_differ_by_channel(stored, edited):
    with pytest.raises(UnsupportedError, match=f"holds {len(stored)} values that differ"):
        serializer.from_bytes(edited(with_weight_zero_points(stored)))


@pytest.mark.parametrize("byte", [0x08, 0x80])
def test_int4_has_no_minus_eight(byte, edited):
    b = Builder()
    data = serializer.to_bytes(b.graph(b.const([-7, 7], DType.INT4)))
    assert not check(serializer.from_bytes(data)).violations
    with pytest.raises(InvalidGraphError, match="holds -8"):
        serializer.from_bytes(edited(lambda c, b: b["tensors"][0].update(data=[byte]), data))


@pytest.mark.parametrize("side", ["inputs", "outputs"])
def test_a_shape_at_the_boundary(side, edited):
    data = edited(lambda content, block: block[side].append(block["shapes"][0]["name"]))
    with pytest.raises(InvalidGraphError, match="must be tensors, not shapes"):
        Runner(data)


def test_constants_are_read_only_views():
    weights = serializer.from_bytes(DATA).main.operators[0].outputs[0].data
    assert np.shares_memory(weights, np.frombuffer(DATA, np.uint8))
    assert not weights.flags.writeable


@pytest.mark.parametrize(
    ("edit", "error", "message"),
    [
        (lambda c, b: c["version"].update(_major=0, _minor=80), ModelFileError, "TOSA 0.80.0"),
        (
            lambda c, b: tensor(b, "t1")["data"].pop(),
            ModelFileError,
            r'"t1" int32\[4\] needs 16 bytes of data, but has 15',
        ),
        (lambda c, b: tensor(b, "t1")["data"].extend([0] * 8), ModelFileError, "but has 24"),
        (lambda c, b: tensor(b, "t1").update(shape=[2**31 - 1] * 6), ModelFileError, "needs"),
        (
            lambda c, b: tensor(b, "t1").update(offset=2**63, size=16),
            ModelFileError,
            "at offset 9,223",
        ),
        (
            lambda c, b: b["operators"][4]["inputs"].append("ghost\x1b"),
            InvalidGraphError,
            r'operator 4 CONV2D: the name "ghost\\x1b" is not defined',
        ),
        (
            lambda c, b: b["operators"][10].update(inputs=["y"]),
            InvalidGraphError,
            "operator 10 CLAMP is in a cycle",
        ),
        (
            lambda c, b: b["tensors"].append(copy.copy(b["tensors"][0])),
            InvalidGraphError,
            'two tensors are named "x"',
        ),
        (lambda c, b: c.update(regions=[]), InvalidGraphError, 'no block is named "main"'),
        (lambda c, b: tensor(b, "x").update(shape=[1] * 65), InvalidGraphError, "rank 65"),
        (
            lambda c, b: b["operators"][10].update(op="ARGMIN"),
            UnsupportedError,
            "operator 10 is ARGMIN, which is not an operator of TOSA 1.0",
        ),
        (lambda c, b: tensor(b, "x").update(type="INT64"), UnsupportedError, '"x" is int64'),
        (lambda c, b: tensor(b, "x").update(type="MXINT8"), UnsupportedError, '"x" is mxint8'),
        (lambda c, b: tensor(b, "x").update(is_unranked=True), UnsupportedError, "static shapes"),
    ],
)
def test_each_fault_has_its_message(edit, error, message, edited):
    with pytest.raises(error, match=f"^bad.tosa: .*{message}"):
        serializer.from_bytes(edited(edit), "bad.tosa")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"hello", "not a TOSA"),
        (b"\0\0\0\0TFL3", "TFLite model"),
        (DATA[:-1], "truncated"),
    ],
)
def test_files_of_other_kinds(data, message):
    with pytest.raises(ModelFileError, match=message):
        serializer.from_bytes(data)


def test_limits_on_constants():
    with pytest.raises(LimitError, match='constant "t0"'):
        serializer.from_bytes(DATA, limits=Limits(tensor_bytes=1000))
    with pytest.raises(LimitError, match="--max-memory-bytes"):
        serializer.from_bytes(DATA, limits=Limits(memory_bytes=1160))


def test_shared_tables_cannot_multiply_the_work():
    p = Packer()
    name, main = p.string("x"), p.string("main")
    operator = p.table((0, "I", Op.CONCAT), (3, "@", p.references([name] * 5000)))
    tensors = p.references([p.table((0, "@", name), (2, "I", DType.INT8))])
    block = p.table((0, "@", main), (1, "@", p.references([operator] * 5000)), (2, "@", tensors))
    region = p.table((1, "@", p.references([block])))
    root = p.table((0, "@", p.table((0, "i", 1), (1, "i", 0))), (1, "@", p.references([region])))
    with pytest.raises(ModelFileError, match="tables overlap"):
        serializer.from_bytes(p.finish(root, b"TOSA"))


def test_no_truncated_file_is_taken_for_a_whole_one():
    assert not any(exercise_file(DATA[:size]) for size in range(0, len(DATA), 7))


def test_damaged_files_raise_only_our_errors():
    rng, seeds, verdicts = random.Random(0), seed_files(), []
    assert all(map(exercise_file, seeds))
    for _ in range(6000):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data) // 4) * 4
            word = int.from_bytes(data[at : at + 4], "little")
            word = rng.choice([0, -1, 2**31 - 1, word + 1, word - 4, word + 4, rng.randrange(80)])
            data[at : at + 4] = (word % 2**32).to_bytes(4, "little")
        verdicts.append(exercise_file(bytes(data)))
    assert 0.02 < np.mean(verdicts) < 0.6
