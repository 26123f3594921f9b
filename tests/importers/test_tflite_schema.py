"""Every field of LiteRT's schema is read, refused, or harmless for a reason.

A field is read if changing it alone changes what a model converts to. The options tables are in
test_tflite_options.py.
"""

import random
from unittest import mock

import numpy as np
import pytest

from testkit import schemas
from testkit.tflite_builder import Model, pack, schema
from tosa_lower import Plugin, convert
from tosa_lower.armnn_graph import layers
from tosa_lower.errors import TosaLowerError, UnsupportedError
from tosa_lower.flatbuffer import Buffer, Table
from tosa_lower.importers.tflite.schema import NEWEST_VERSIONS, SCHEMA

UNIONS = "BuiltinOptions", "BuiltinOptions2"
OPTIONS = {table for union in UNIONS for table in SCHEMA.members(union).values()}

PLUGIN = Plugin("echo")


@PLUGIN.imports("Echo")
def echo(op):
    return op.layer(layers.Addition(), op.input(0), op.constant(sum(op.custom_options)))


class Specimen:
    """A model with a table of every kind, which `tables` has by name."""

    def __init__(self):
        m, window = Model(), {"stride_h": 1, "stride_w": 1}
        x = m.input("int8", (1, 2, 2, 2), 0.5, 1, name="x")
        weights = m.constant(np.arange(4).reshape(2, 1, 1, 2), "int8", [0.5, 0.25])
        y = m.op("CONV_2D", [x, weights, m.constant([1, 2])], m.like(x), **window)
        count = m.input("int32", (2,), name="count")
        m.output(y, m.custom("Echo", [count], m.like(count), b"\1"))
        shaped = m.tensor("int8", (8, 1), 0.5, 1)
        m.output(m.op("RESHAPE", [x, count], shaped))
        edges = {"edge_padding_low": [1], "edge_padding_high": [0], "interior_padding": [0]}
        m.output(m.op("STABLEHLO_PAD", [count, m.constant(0)], m.tensor("int32", (3,)), **edges))
        codes, halves = np.arange(16).reshape(2, 8) - 8, np.float16([[1, 2], [3, 4]])
        dense = np.float32([[0, 1, 0, 0], [2, 3, 0, 0], [0, 0, 0, 0], [0, 0, 4, 0]])
        stored = [
            m.block_shaped_constant(codes, "int4", (1, 4), halves, np.float32(halves)),
            m.blockwise_constant(codes, halves),
            *(m.sparse_constant(dense, (1, 2), index_type=t) for t in ("int32", "uint16", "uint8")),
        ]
        for tensor in stored:
            m.output(m.op("DENSIFY", [tensor], m.tensor("float32", tensor.shape)))
        m.output(m.constant([7]))
        m.signature("serve", inputs={"image": x})
        other = m.subgraph()
        other.output(other.input("int8", x.shape, name="other"))
        self.tree = tree = m.to_object()
        tree.metadata = [schema.MetadataT("min_runtime_version", 0)]
        tree.externalBuffers = [schema.ExternalBufferT()]
        tree.externalBufferGroups = [schema.ExternalBufferGroupT()]
        tree.buffers.append(schema.BufferT(offset=4, size=4))  # the identifier, as a number
        tree.subgraphs[0].tensors[m.outputs[-1].index].buffer = len(tree.buffers) - 1
        weights.raw.variantTensors = [schema.VariantSubTypeT()]
        sparse = [tensor.raw.sparsity for tensor in stored[2:]]
        operators = tree.subgraphs[0].operators
        operators[1].largeCustomOptionsOffset, operators[1].largeCustomOptionsSize = 4, 4
        self.tables = {
            "Model": tree,
            "OperatorCode": tree.operatorCodes[0],
            "custom code": tree.operatorCodes[1],
            "SubGraph": tree.subgraphs[0],
            "Tensor": weights.raw,
            "sparse": stored[2].raw,
            "shaped": shaped.raw,
            "Buffer": tree.buffers[weights.raw.buffer],
            "outside": tree.buffers[-1],
            "Operator": operators[0],
            "custom": operators[1],
            "stablehlo": operators[3],
            "Conv2DOptions": operators[0].builtinOptions,
            "QuantizationParameters": weights.raw.quantization,
            "per tensor": x.raw.quantization,
            "blockwise": stored[0].raw.quantization,
            "BlockwiseQuantization": stored[0].raw.quantization.details,
            "older blocks": stored[1].raw.quantization.details,
            "SparsityParameters": sparse[0],
            "DimensionMetadata": sparse[0].dimMetadata[1],
            "dense level": sparse[0].dimMetadata[0],
            "Int32Vector": sparse[0].dimMetadata[1].arrayIndices,
            "Uint16Vector": sparse[1].dimMetadata[1].arrayIndices,
            "Uint8Vector": sparse[2].dimMetadata[1].arrayIndices,
            "SignatureDef": tree.signatureDefs[0],
            "TensorMap": tree.signatureDefs[0].inputs[0],
            "Metadata": tree.metadata[0],
            "VariantSubType": weights.raw.variantTensors[0],
            "ExternalBuffer": tree.externalBuffers[0],
            "ExternalBufferGroup": tree.externalBufferGroups[0],
        }

    def set(self, name, value, where=None):
        kind, field = name.split(".")
        table = self.tables[where or kind]
        setattr(table, next(key for key in vars(table) if schemas.snake(key) == field), value)
        return self

    def converted(self):
        options = {"signature": "serve", "shapes": {"image": (1, 2, 2, 2)}, "plugins": PLUGIN}
        return convert(pack(self.tree), **options)

    def outcome(self):
        try:
            converted = self.converted()
        except TosaLowerError as error:
            return str(error)
        return converted.to_bytes(), converted.notes


# Each field's other value; or that and the table to set it in, if it is not the first of its kind.
READ = {
    "Model": {
        "version": 4,
        **{f: [] for f in ("operator_codes", "subgraphs", "buffers", "signature_defs")},
    },
    "OperatorCode": {
        "deprecated_builtin_code": 4,
        "builtin_code": 4,
        "version": 99,
        "custom_code": ("Other", "custom code"),
    },
    "SubGraph": {"tensors": [], "inputs": [0], "outputs": [0], "operators": []},
    "Tensor": {
        "shape": [1, 1, 1, 2],
        "type": schema.TensorType.INT4,
        "buffer": 2,
        "name": ("other", "shaped"),
        "quantization": None,
        "is_variable": True,
        "sparsity": (None, "sparse"),
        "shape_signature": ([-1, 1], "shaped"),
    },
    "Buffer": {"data": np.uint8([4, 3, 2, 1]), "offset": (3, "outside"), "size": (3, "outside")},
    "Operator": {
        "opcode_index": 2,
        "inputs": [0, 1],
        "outputs": [],
        "builtin_options_type": 0,
        "builtin_options": schema.Conv2DOptionsT(strideW=2, strideH=2),
        "builtin_options2_type": (0, "stablehlo"),
        "builtin_options2": (schema.StablehloPadOptionsT([0], [1], [0]), "stablehlo"),
        "large_custom_options_offset": (5, "custom"),
        "large_custom_options_size": (3, "custom"),
    },
    "QuantizationParameters": {
        "scale": [1.0, 1.0],
        "zero_point": ([2], "per tensor"),
        "quantized_dimension": 3,
        "details_type": (0, "blockwise"),
        "details": (None, "blockwise"),
    },
    "BlockwiseQuantization": {
        "scales": 0,
        "zero_points": -1,
        "block_shape": [2, 2],
        "block_size": (2, "older blocks"),
    },
    "SparsityParameters": {"traversal_order": [1, 0, 2], "block_map": [0], "dim_metadata": []},
    "DimensionMetadata": {
        "format": 0,
        "dense_size": (3, "dense level"),
        "array_segments_type": 0,
        "array_segments": schema.Int32VectorT([0, 1, 2, 3, 3]),
        "array_indices_type": 0,
        "array_indices": schema.Int32VectorT([1, 1, 1]),
    },
    **{f"{kind}Vector": {"values": [1, 1, 1]} for kind in ("Int32", "Uint16", "Uint8")},
    "SignatureDef": {"inputs": [], "signature_key": "other", "subgraph_index": 1},
    "TensorMap": {"name": "other", "tensor_index": 1},
}
# Tests of their own, below, change these.
READ_IN_OTHER_MODELS = "Operator.custom_options", "Operator.intermediates", "SignatureDef.outputs"
REFUSED = {
    "Tensor.external_buffer": (1, "stored in another file"),
    "Model.metadata": ([schema.MetadataT("COMPRESSION_METADATA")], "compressed for TFLite Micro"),
    "Metadata.name": ("COMPRESSION_METADATA", "compressed for TFLite Micro"),
    "Operator.custom_options_format": (1, "value 1 of Operator.custom_options_format is newer"),
}
REFUSED_TABLES = "CustomQuantization", "MultiAxisQuantization"
_EXTERNAL, _VARIANT = "a tensor that refers to one is refused", "a list's elements show their type"
HARMLESS = {
    "Model.description": ("other", "it is for people"),
    "Model.metadata_buffer": ([1], "it is for tools"),
    "Metadata.buffer": (1, "no kernel reads metadata, but for compression, which is refused"),
    "SubGraph.name": ("other", "signatures and operators go by index"),
    "SubGraph.debug_metadata_index": (1, "it is for debuggers"),
    "Operator.debug_metadata_index": (1, "it is for debuggers"),
    "Operator.mutating_variable_inputs": ([True] * 3, "each kernel knows what it updates"),
    "Tensor.has_rank": (False, "shapes are inferred from those of the inputs"),
    "Tensor.variant_tensors": ([], _VARIANT),
    "VariantSubType.shape": ([1], _VARIANT),
    "VariantSubType.type": (2, _VARIANT),
    "VariantSubType.has_rank": (True, _VARIANT),
    "QuantizationParameters.min": ([-1.0], "kernels use the scale and zero point"),
    "QuantizationParameters.max": ([1.0], "kernels use the scale and zero point"),
    "Model.external_buffers": ([], _EXTERNAL),
    "Model.external_buffer_groups": ([], _EXTERNAL),
    "ExternalBufferGroup.name": ("other", _EXTERNAL),
    "ExternalBuffer.packing": ("other", _EXTERNAL),
    **{f"ExternalBuffer.{field}": (1, _EXTERNAL) for field in ("id", "group", "offset", "length")},
}


@pytest.fixture(scope="module")
def unchanged():
    converted = Specimen().converted()
    return converted.to_bytes(), converted.notes


def test_our_schema_is_that_of_the_pinned_litert():
    assert (SCHEMA.tables, SCHEMA.enums) == schemas.tflite()
    assert schemas.litert_versions() == NEWEST_VERSIONS


def assert_same(ours, theirs):
    if isinstance(ours, Table):
        assert type(theirs).__name__ == f"{ours.kind}T"
        for key, value in vars(theirs).items():
            assert_same(getattr(ours, schemas.snake(key)), value)
    elif isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif theirs is None:
        assert ours is None or len(ours) == 0
    else:
        np.testing.assert_equal(ours, theirs.decode() if isinstance(theirs, bytes) else theirs)


def test_we_read_a_file_as_litert_s_own_accessors_do():
    """With every options table twice: empty, and with a random value in each field."""
    rng, tree = random.Random(0), Specimen().tree
    for union in UNIONS:
        for code, kind in list(SCHEMA.members(union).items())[1:]:
            filled = getattr(schema, f"{kind}T")()
            for key in vars(filled):
                type_ = dict(SCHEMA.fields(kind))[schemas.snake(key)].type
                other = {"string": "text", "bool": True, "[bool]": [True]}.get(type_)
                number = rng.randrange(2, 100)
                setattr(filled, key, other or ([number] if "[" in type_ else number))
            for options in (filled, type(filled)()):
                field = union.replace("B", "b")
                tree.subgraphs[1].operators.append(
                    schema.OperatorT(**{f"{field}Type": code, field: options})
                )
    data = pack(tree)
    ours = SCHEMA.root("Model", Buffer(memoryview(data)))
    assert_same(ours, schema.ModelT.InitFromPackedBuf(data))


def test_every_field_is_accounted_for():
    listed = [f"{table}.{field}" for table in READ for field in READ[table]]
    fields = [
        f"{table}.{name}"
        for table in SCHEMA.tables.keys() - OPTIONS - set(REFUSED_TABLES)
        for name, field in SCHEMA.fields(table)
        if field.type != "deprecated"
    ]
    assert sorted([*listed, *READ_IN_OTHER_MODELS, *REFUSED, *HARMLESS]) == sorted(fields)


@pytest.mark.parametrize(("table", "field"), [(t, field) for t in READ for field in READ[t]])
def test_a_field_that_is_read(table, field, unchanged):
    change = READ[table][field]
    change = change if isinstance(change, tuple) else (change,)
    assert Specimen().set(f"{table}.{field}", *change).outcome() != unchanged


def test_custom_options_are_read():
    def outcome(options):
        specimen = Specimen().set("Operator.large_custom_options_offset", 0, "custom")
        return specimen.set("Operator.custom_options", options, "custom").converted().to_bytes()

    assert outcome([1]) != outcome([2])


def test_intermediates_are_read():
    from testkit.cases import CASES

    case = CASES["UNIDIRECTIONAL_SEQUENCE_LSTM"]
    data = case.draw(next(t for t in case.types if t.startswith("int8")), 0).to_bytes()
    tree = schema.ModelT.InitFromPackedBuf(data)
    convert(pack(tree))
    tree.subgraphs[0].operators[-1].intermediates = [0] * 12
    with pytest.raises(UnsupportedError, match="8-bit gates"):
        convert(pack(tree))


def test_a_signature_s_input_and_output_may_share_a_name():
    m = Model()
    x = m.input("float32", (1, 3), name="x")
    y = m.op("NEG", [x], m.like(x, name="y"))
    data = m.output(y).signature("serve", {"state": x}, {"state": y}).to_bytes()
    main = convert(data, shapes={"state": (2, 3)}, inputs=["state"], outputs=["state"]).graph.main
    assert [(v.name, v.shape) for v in main.inputs + main.outputs] == [("x", (2, 3)), ("y", (2, 3))]


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_field(name, unchanged):
    assert Specimen().set(name, HARMLESS[name][0]).outcome() == unchanged


@pytest.mark.parametrize("name", REFUSED)
def test_a_refused_field(name):
    value, message = REFUSED[name]
    with pytest.raises(UnsupportedError, match=message):
        Specimen().set(name, value).converted()


@pytest.mark.parametrize("table", REFUSED_TABLES)
def test_a_refused_kind_of_quantization(table):
    specimen = Specimen().set("QuantizationParameters.details", getattr(schema, f"{table}T")())
    specimen.set("QuantizationParameters.details_type", getattr(schema.QuantizationDetails, table))
    with pytest.raises(UnsupportedError, match=f"has a {table}"):
        specimen.converted()


@pytest.mark.parametrize("table", [*READ, "Metadata", "Conv2DOptions"])
def test_a_field_of_a_later_schema(table):
    """One in a table that says what numbers mean is refused. Any other is warned of."""
    number = len(SCHEMA.numbers(table))

    def start(builder):
        builder.StartObject(number + 1)
        builder.PrependInt32Slot(number, 1, 0)

    with mock.patch.object(schema, f"{table}Start", start):
        outcome = Specimen().outcome()
    is_refused = isinstance(outcome, str)
    assert f"field {number} of {table} is newer" in (outcome if is_refused else outcome[1][0])
    assert is_refused == table.endswith(("Options", "Parameters", "ization", "Vector", "nMetadata"))


@pytest.mark.parametrize(
    "name",
    [
        "Tensor.type",
        "Operator.builtin_options_type",
        "Operator.builtin_options2_type",
        "QuantizationParameters.details_type",
        "DimensionMetadata.format",
        "DimensionMetadata.array_indices_type",
        "Conv2DOptions.padding",
        "Conv2DOptions.fused_activation_function",
    ],
)
def test_a_value_of_a_later_schema(name):
    with pytest.raises(UnsupportedError, match=f"the value 127 of {name} is newer"):
        Specimen().set(name, 127).converted()


def test_an_operator_of_a_later_schema():
    with pytest.raises(UnsupportedError, match=r"operator 0 #999 .*its code is newer"):
        Specimen().set("OperatorCode.builtin_code", 999).converted()


def test_a_later_version_of_an_operator(unchanged):
    newest = NEWEST_VERSIONS["CONV_2D"]
    assert Specimen().set("OperatorCode.version", newest).outcome() == unchanged
    notes = Specimen().set("OperatorCode.version", newest + 1).converted().notes
    assert notes[0].startswith(f"version {newest + 1} of CONV_2D is newer")


def test_options_keep_the_forms_that_plug_ins_know():
    seen, plugin = {}, Plugin("spy")

    @plugin.imports("STABLEHLO_CUSTOM_CALL")
    def spy(op):
        options = op.options("StablehloCustomCallOptions")
        names = "call_target_name backend_config has_side_effect custom_attributes"
        seen.update({name: getattr(options, name) for name in names.split()})
        seen["computations"] = options.called_computations
        seen["default"] = op.options("Conv2DOptions").dilation_w_factor
        return op.input(0)

    m = Model()
    x = m.input("float32", (1,))
    options = {"call_target_name": b"\xff", "has_side_effect": True, "custom_attributes": [1, 2]}
    m.output(m.op("STABLEHLO_CUSTOM_CALL", [x], m.like(x), **options))
    convert(m.to_bytes(), plugins=plugin)
    assert repr(list(seen.values())) == repr([b"\xff", None, True, (1, 2), (), 1])
