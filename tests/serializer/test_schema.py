"""Every field of tosa.fbs is read, refused, or harmless for a reason. flatc writes the files."""

import json
import subprocess

import pytest

from testkit import schemas
from testkit.tosa_graphs import arm_program, from_json, small_network, to_json
from tosa_lower import serializer
from tosa_lower.errors import TosaLowerError, UnsupportedError
from tosa_lower.serializer.schema import SCHEMA
from tosa_lower.tosa_ir import Op
from tosa_lower.tosa_ir.table import OPERATORS

TABLES, ENUMS = schemas.tosa()
OP_NAMES, ATTRIBUTES = ENUMS["Op"].split(), ENUMS["Attribute"].split()

HARMLESS = {
    "TosaGraph.software_version": "it names the writer",
    "SerializationCompatibility.min_reader_version": "whatever is too new is refused on its own",
    **dict.fromkeys(
        (f"SoftwareVersion.{field}" for field in ("major", "minor", "micro", "modifier")),
        "it is a part of one of those two",
    ),
}
# For each field, what to set in the first table of its kind so that the graph read is another.
READ = {
    "TosaGraph": {"version": {"_major": 1, "_minor": 1}, "regions": []},
    "Version": {"_major": 2, "_minor": 1, "_patch": 1, "_draft": True},
    "TosaRegion": {"name": "other", "blocks": []},
    "TosaBasicBlock": {
        **{field: [] for field in ("operators", "tensors", "inputs", "outputs", "shapes")},
        "name": "other",
    },
    "TosaTensor": {
        "name": "other",
        "shape": [2, 2],
        "type": "FP32",
        "data": [0] * 16,
        "variable": False,
        "variable_name": "other",
        "offset": 8,
        "size": 8,
    },
    "TosaShape": {"name": "other", "rank": 1, "data": [0] * 16},
    "TosaOperator": {
        "op": "ABS",
        "attribute_type": "Conv3dAttribute",
        "attribute": {},
        "inputs": [],
        "outputs": [],
        "location": {},
    },
    "OpLocation": {"text": "other"},
}
# What else must be set for a field to count.
GIVEN = {
    "TosaRegion.name": ("TosaBasicBlock", {"name": "block"}),
    "TosaBasicBlock.name": ("TosaRegion", {"name": ""}),
    "TosaTensor.offset": ("TosaTensor", {"size": 16}),
    "TosaTensor.size": ("TosaTensor", {"offset": 8, "size": 16}),
}
REFUSED = {
    "TosaGraph.compatibility": ({"features": 8}, "needs feature 3"),
    "SerializationCompatibility.features": (1 << 40, "needs feature 40"),
    "TosaTensor.is_unranked": (True, "has no rank"),
    "TosaTensor.scale_type": ("FP8UE8M0", "block scales"),
    "TosaTensor.scale_data": ([130], "block scales"),
    "TosaTensor.block_shape": ("BLOCK_SHAPE_32", "block scales"),
    "TosaTensor.scale_offset": (8, "block scales"),
    "TosaTensor.scale_size": (1, "block scales"),
}


def tables_of(content):
    """One table of each kind in the JSON form of a file."""
    block = content["regions"][0]["blocks"][0]
    return {
        "TosaGraph": content,
        "Version": content["version"],
        "SerializationCompatibility": content.setdefault("compatibility", {}),
        "TosaRegion": content["regions"][0],
        "TosaBasicBlock": block,
        "TosaTensor": next(entry for entry in block["tensors"] if entry["name"] == "t1"),
        "TosaShape": block["shapes"][0],
        "TosaOperator": block["operators"][4],
        "OpLocation": block["operators"][4]["location"],
        "Conv2dAttribute": block["operators"][4]["attribute"],
    }


@pytest.fixture
def content(tmp_path):
    content = to_json(serializer.to_bytes(small_network()), tmp_path)
    tables_of(content)["TosaTensor"].update(variable=True)
    return content


def outcome(data):
    try:
        graph = serializer.from_bytes(data)
    except TosaLowerError as error:
        return str(error)
    return graph.version, serializer.to_bytes(graph)


def test_our_schema_is_that_of_the_pinned_tosa_tools():
    assert (SCHEMA.tables, SCHEMA.enums) == (TABLES, ENUMS)


def test_every_field_is_accounted_for():
    listed = [*HARMLESS, *REFUSED]
    listed += [f"{table}.{field.lstrip('_')}" for table in READ for field in READ[table]]
    fields = [
        f"{table}.{field}"
        for table in TABLES
        if table not in ATTRIBUTES  # the tests of operators, below, go through those
        for field, _ in SCHEMA.fields(table)
    ]
    assert sorted(listed) == sorted(fields)


@pytest.mark.parametrize(("table", "field"), [(t, field) for t in READ for field in READ[t]])
def test_a_field_that_is_read_changes_the_graph(table, field, content, tmp_path):
    other, given = GIVEN.get(f"{table}.{field}", (table, {}))
    tables_of(content)[other].update(given)
    before = outcome(from_json(content, tmp_path))
    assert not isinstance(before, str)
    tables_of(content)[table][field] = READ[table][field]
    assert outcome(from_json(content, tmp_path)) != before


@pytest.mark.parametrize("name", REFUSED)
def test_a_field_that_is_refused(name, content, tmp_path):
    (table, field), (value, message) = name.split("."), REFUSED[name]
    tables_of(content)[table][field] = value
    with pytest.raises(UnsupportedError, match=message):
        serializer.from_bytes(from_json(content, tmp_path))


def test_harmless_fields_change_nothing(content, tmp_path):
    before = outcome(from_json(content, tmp_path))
    stamp = {"_major": 2030, "_minor": 1, "_micro": 2, "_modifier": "rc"}
    content.update(software_version=stamp, compatibility={"min_reader_version": stamp})
    assert outcome(from_json(content, tmp_path)) == before


def with_operator(content, folder, code, attributes):
    operator = {"op": OP_NAMES[code], "attribute_type": ATTRIBUTES[code], "attribute": attributes}
    tables_of(content)["TosaBasicBlock"]["operators"][-1].update(operator)
    return serializer.from_bytes(from_json(content, folder)).main.operators[-1]


def test_every_attribute_of_tosa_1_0_is_read(content, tmp_path):
    samples = {"bool": True, "string": "text", "[int32]": (3, 4), "[uint8]": [5]}
    for op in OPERATORS:
        fields = dict(SCHEMA.fields(ATTRIBUTES[op]))
        if fields and op is not Op.CAST:
            given = {name: samples.get(f.type, 1 + f.number % 2) for name, f in fields.items()}
            expected = {
                name: {"min_val": 5, "max_val": 5, "implementation_attrs": b"\5"}.get(name, value)
                for name, value in given.items()
            }
            found = with_operator(content, tmp_path, op, given).attributes
            assert list(found.items()) == list(expected.items())  # the writer relies on the order


def test_the_attribute_that_1_1_adds_to_cast_is_refused(content, tmp_path):
    assert TABLES["CastAttribute"] == "input_unsigned:bool"
    with pytest.raises(UnsupportedError, match="unsigned input"):
        with_operator(content, tmp_path, Op.CAST, {"input_unsigned": True})


def test_every_later_operator_is_refused_by_name(content, tmp_path):
    assert len(OP_NAMES) == len(ATTRIBUTES)
    for code in range(max(OPERATORS) + 1, len(OP_NAMES)):
        with pytest.raises(
            UnsupportedError, match=f"is {OP_NAMES[code]}, which is not an operator"
        ):
            with_operator(content, tmp_path, code, {})


@pytest.mark.parametrize("table", [*READ, "SerializationCompatibility", "Conv2dAttribute"])
def test_a_field_of_a_later_schema_is_refused(table, content, tmp_path):
    head, tail = schemas.TOSA_FBS.read_text().split(f"table {table} {{")
    tail = tail.replace("\n}", "\n  later: int32;\n}", 1)
    (tmp_path / "later.fbs").write_text(f"{head}table {table} {{{tail}")
    tables_of(content)[table]["later"] = 1
    (tmp_path / "made.json").write_text(json.dumps(content))
    subprocess.run([arm_program("flatc"), "-b", "later.fbs", "made.json"], cwd=tmp_path, check=True)
    number = len(TABLES[table].split())
    with pytest.raises(UnsupportedError, match=f"field {number} of {table}, which is newer"):
        serializer.read(tmp_path / "made.tosa")
