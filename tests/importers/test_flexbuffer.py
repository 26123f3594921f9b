"""The oracle is the flatbuffers package's own FlexBuffer writer."""

import random
from contextlib import suppress

import pytest
from flatbuffers import flexbuffers

from tosa_lower.errors import ModelFileError
from tosa_lower.importers.tflite.flexbuffer import read_map

MAPS = [
    {},
    {"small": -3, "flag": True, "off": False, "text": "ab"},
    {"wide": -40000, "real": 0.5, "long": "x" * 300},
    {"huge": 2**40, "double": 0.1},
]


@pytest.mark.parametrize("entries", MAPS)
def test_maps_of_each_width(entries):
    assert read_map(bytes(flexbuffers.Dumps(entries)), "it") == entries


def test_indirect_numbers_and_vectors():
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.IndirectInt("int", -70000)
        builder.IndirectUInt("uint", 200)
        builder.IndirectFloat("float", 0.1)
        builder.VectorFromElements("vector", [1, 2])
    expected = {"int": -70000, "uint": 200, "float": 0.1, "vector": None}
    assert read_map(bytes(builder.Finish()), "it") == expected


@pytest.mark.parametrize("data", [b"", b"\0", b"not a map", bytes(flexbuffers.Dumps([1]))])
def test_what_is_no_map(data):
    with pytest.raises(ModelFileError, match="the options must be a FlexBuffer map"):
        read_map(data, "the options")


def test_damage_raises_only_our_error():
    rng, read = random.Random(0), 0
    for _ in range(3000):
        data = bytearray(flexbuffers.Dumps(rng.choice(MAPS[1:])))
        data[-rng.randint(1, 30)] = rng.randrange(256)
        with suppress(ModelFileError):
            read += isinstance(read_map(bytes(data), "it"), dict)
    assert 0 < read < 3000
