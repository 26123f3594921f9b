"""Every field of every options table is read, refused, or harmless for a reason.

A field's witness is a model of the case table in which only that field is then changed. LiteRT
says what both models compute.
"""

import copy
import itertools
from functools import cache, partial

import numpy as np
import pytest

from testkit import schemas
from testkit.cases import CASES
from testkit.differential import oracle_stream
from testkit.tflite_builder import Model, pack, schema
from tosa_lower import convert
from tosa_lower.errors import TosaLowerError, UnsupportedError
from tosa_lower.importers.tflite.schema import SCHEMA
from tosa_lower.verifier.oracles import OracleError

OPTIONS = [
    table
    for union in ("BuiltinOptions", "BuiltinOptions2")
    for table in SCHEMA.members(union).values()
    if table != "NONE"
]
FIELDS = {f"{table}.{name}": field for table in OPTIONS for name, field in SCHEMA.fields(table)}


def each(names, value):
    return dict.fromkeys(names.split(), value)


# Tables whose operators are refused whole.
REFUSED_OPERATORS = {
    "ConcatEmbeddingsOptions": "CONCAT_EMBEDDINGS",
    "LSHProjectionOptions": "LSH_PROJECTION",
    "CallOptions": "CALL",
    "SkipGramOptions": "SKIP_GRAM",
    "EmbeddingLookupSparseOptions": "EMBEDDING_LOOKUP_SPARSE",
    "HashtableOptions": "HASHTABLE",
    "RandomOptions": "RANDOM_UNIFORM",
    "UniqueOptions": "UNIQUE",
    **{
        f"Stablehlo{name}Options": f"STABLEHLO_{schemas.snake(name).upper()}"
        for name in [
            "Concatenate",
            "BroadcastInDim",
            "Slice",
            "Convolution",
            "CustomCall",
            "Reduce",
            "Compare",
            "DynamicSlice",
            "Iota",
            "DotGeneral",
            "Sort",
            "While",
            "Transpose",
            "RngBitGenerator",
        ]
    },
}
REFUSED = {
    "FullyConnectedOptions.weights_format": "shuffled format",
    "FakeQuantOptions.narrow_range": "narrow_range",
    "StableHLOCompositeOptions.composite_attributes_format": "is newer",  # it has one value
}
# The test holds that neither LiteRT's result nor ours depends on these.
HARMLESS = {
    "DepthwiseConv2DOptions.depth_multiplier": "the kernel works it out from the shapes",
    "UnidirectionalSequenceLSTMOptions.diagonal_recurrent_tensors": "the weights' rank says it",
    "SparseToDenseOptions.validate_indices": "the kernel does not look at it",
    **each("CastOptions.in_data_type CastOptions.out_data_type", "the tensors have the types"),
    **each(
        "ArgMaxOptions.output_type ArgMinOptions.output_type ShapeOptions.out_type",
        "int32 and int64 hold the same numbers",
    ),
    **each(
        "SplitOptions.num_splits SplitVOptions.num_splits UnpackOptions.num"
        " PackOptions.values_count",
        "it must be the number of operands",
    ),
    **each(
        "StablehloGatherOptions.indices_are_sorted StablehloScatterOptions.indices_are_sorted"
        " StablehloScatterOptions.unique_indices",
        "it is a promise that would let a kernel go faster",
    ),
    **{
        f"StableHLOCompositeOptions.{field}": "it is for delegates; the decomposition is run"
        for field in ("name", "version", "composite_attributes")
    },
    **{
        name: "it only matters to dynamic-range weights, where a note says that results differ"
        for name in FIELDS
        if name.endswith(".asymmetric_quantize_inputs")
    },
}


def sum_of_powers_of_two(operator, value):
    m = Model()
    x, y = m.input("int16", (4,), 2.0**-8), m.input("int16", (4,), 2.0**-10)
    return m.output(m.op(operator, [x, y], m.like(x), pot_scale_int16=value))


def convolution_with_no_bias(value):
    m = Model()
    x, weights = m.input("int16", (1, 2, 2, 1), 0.5), m.constant([[[[3]]]], "int8", 0.37)
    options = {"stride_h": 1, "stride_w": 1, "quantized_bias_type": value}
    return m.output(m.op("CONV_2D", [x, weights, None], m.like(x), **options))


def reshape_by_its_option(value):
    m = Model()
    x = m.input("float32", (6,))
    return m.output(m.op("RESHAPE", [x], m.like(x, (2, 3)), new_shape=value))


# These matter only in models that the case table seldom draws: a builder, and two values.
RARELY_READ = {
    "AddOptions.pot_scale_int16": (partial(sum_of_powers_of_two, "ADD"), False, True),
    "SubOptions.pot_scale_int16": (partial(sum_of_powers_of_two, "SUB"), False, True),
    "Conv2DOptions.quantized_bias_type": (convolution_with_no_bias, "INT32", "INT64"),
    "ReshapeOptions.new_shape": (reshape_by_its_option, [2, 3], [3, 2]),
}
READ_ELSEWHERE = {"FullyConnectedOptions.quant_spec": "test_tflite_weights.py"}
READ = [
    name
    for name, field in FIELDS.items()
    if name.partition(".")[0] not in REFUSED_OPERATORS
    and field.type != "deprecated"
    and name not in {**REFUSED, **HARMLESS, **RARELY_READ, **READ_ELSEWHERE}
]


def options_in(tree, table):
    operators = (op for graph in tree.subgraphs for op in graph.operators)
    found = (op.builtinOptions or op.builtinOptions2 for op in operators)
    return next((options for options in found if type(options).__name__ == f"{table}T"), None)


@cache
def rows_with_options():
    """For each table, the rows of the case table whose own operator has it."""
    rows = {table: [] for table in OPTIONS}
    for case in CASES.values():
        trees = [unpacked(case.draw(case.types[0], seed)) for seed in range(2)]
        for table in OPTIONS:
            if any(options_in(tree, table) for tree in trees):
                rows[table].append(case)
    return rows


def unpacked(draw):
    tree = schema.ModelT.InitFromPackedBuf(draw.to_bytes())
    for op in tree.subgraphs[0].operators:  # the case table leaves out CAST's options
        if tree.operatorCodes[op.opcodeIndex].builtinCode == schema.BuiltinOperator.CAST:
            op.builtinOptionsType = schema.BuiltinOptions.CastOptions
            op.builtinOptions = schema.CastOptionsT()
    return tree


def other_values(value, field):
    if field.type == "bool":
        return [not value]
    if field.type == "string":
        return [b"other"]
    if field.enum == "TensorType":
        return [
            code for code in (schema.TensorType.INT32, schema.TensorType.INT64) if code != value
        ]
    if field.enum:
        return [code for code in list(SCHEMA.members(field.enum))[:4] if code != value] or [1]
    if field.type.startswith("["):
        old = [] if value is None else np.array(value).tolist()
        return [new for new in (old[::-1], [n + 1 for n in old], [*old, 1], old[1:]) if new != old]
    return [value + 1, value - 1, value + 2] if field.type != "float32" else [value / 2 + 0.125]


def changes(name):
    """Pairs of models that differ in this field alone, with inputs for them."""
    (table, attribute), field = name.split("."), FIELDS[name]
    for seed, case in itertools.product(range(12), rows_with_options()[table]):
        types = [
            t for t in case.types if t.startswith("int16") == ("int16" in name or "bias_t" in name)
        ]
        types = [t for t in types if not t.startswith("float32/") and case.only.get(t) != "micro"]
        if not types:
            continue
        draw = case.draw(types[0], seed)
        tree = unpacked(draw)
        if options := options_in(tree, table):
            key = next(key for key in vars(options) if schemas.snake(key) == attribute)
            for value in other_values(getattr(options, key), field):
                changed = copy.deepcopy(tree)
                setattr(options_in(changed, table), key, value)
                yield pack(tree), pack(changed), draw.samples(2)


def outcome(model):
    try:
        return convert(model).to_bytes()
    except TosaLowerError as error:
        return str(error)


def test_the_lists_name_real_fields():
    assert {*REFUSED, *HARMLESS, *RARELY_READ, *READ_ELSEWHERE} <= FIELDS.keys()
    assert REFUSED_OPERATORS.keys() <= set(OPTIONS)


@pytest.mark.parametrize("name", READ)
def test_a_field_that_is_read_changes_the_graph(name):
    """That the graph is then right is for the differential tests to show."""
    assert any(outcome(after) != convert(before).to_bytes() for before, after, _ in changes(name))


@pytest.mark.parametrize("name", RARELY_READ)
def test_a_field_that_is_rarely_read_changes_the_graph(name):
    build, *values = RARELY_READ[name]
    one, other = (convert(build(value).to_bytes(), match="litert").to_bytes() for value in values)
    assert one != other


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_field_changes_no_result(name):
    witnesses = list(itertools.islice(changes(name), 2))
    assert witnesses
    for before, after, stream in witnesses:
        assert convert(after).to_bytes() == convert(before).to_bytes()
        try:
            results = oracle_stream("litert", after, stream)
        except OracleError:
            continue
        for now, then in zip(results, oracle_stream("litert", before, stream), strict=True):
            np.testing.assert_equal(now, then)


@pytest.mark.parametrize("name", REFUSED)
def test_a_refused_field(name):
    _, after, _ = next(changes(name))
    with pytest.raises(TosaLowerError, match=REFUSED[name]):
        convert(after)


@pytest.mark.parametrize("operator", REFUSED_OPERATORS.values())
def test_an_operator_whose_options_nothing_reads_is_refused(operator):
    m = Model()
    x = m.input("float32", (2,))
    with pytest.raises(UnsupportedError, match=f"operator 0 {operator} "):
        convert(m.output(m.op(operator, [x], m.like(x))).to_bytes())
