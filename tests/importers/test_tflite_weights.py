"""Blockwise weights and `quant_spec`. The oracle is LiteRT's reference kernels."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from testkit.tflite_builder import Model
from tosa_lower import Runner, convert
from tosa_lower.errors import InvalidNetworkError, ModelFileError, UnsupportedError
from tosa_lower.verifier.oracles import Oracle

ROWS, COLUMNS = 8, 64
SPEC = {"spec": "cint2_fp32_int4_e8m0_drq", "act_dilation": 0.0}


def both(model, *inputs):
    data = model.to_bytes()
    return Runner(convert(data)).run(inputs)[0], Oracle("litert", data).run(inputs)[0]


def blockwise(m, block, dtype="int4", scale_type="float32", zero_type=None):
    rng = np.random.default_rng(0)
    grid = -(-ROWS // block[0]), -(-COLUMNS // block[1])
    codes = rng.integers(-2, 2, (ROWS, COLUMNS)) + (130 if dtype == "uint8" else 0)
    zero_points = zero_type and rng.uniform(-3, 3, grid).astype(zero_type)
    scales = rng.uniform(0.1, 1, grid).astype(scale_type)
    return m.block_shaped_constant(codes, dtype, block, scales, zero_points)


FORMS = [
    {"block": (1, 32)},
    {"block": (4, 1), "dtype": "int2", "scale_type": "float16"},
    {"block": (2, 16), "dtype": "int8", "zero_type": "int8"},
    {"block": (3, 24), "dtype": "int16", "zero_type": "int32"},
    {"block": (100, 2), "dtype": "uint8"},
    {"block": (1, 32), "zero_type": "float32"},
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("output", ["float32", "float16"])
def test_blockwise_embedding_lookup(form, output):
    m = Model()
    operands = [m.input("int32", (ROWS,)), blockwise(m, **form)]
    m.output(m.op("EMBEDDING_LOOKUP", operands, m.tensor(output, (ROWS, COLUMNS))))
    np.testing.assert_array_equal(*both(m, np.arange(ROWS, dtype=np.int32)[::-1].copy()))


@pytest.mark.parametrize("form", FORMS)
def test_blockwise_dequantize(form):
    m = Model()
    m.output(m.op("DEQUANTIZE", [blockwise(m, **form)], m.tensor("float32", (ROWS, COLUMNS))))
    np.testing.assert_array_equal(*both(m))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float16", 2e-3)])
def test_blockwise_fully_connected(form, dtype, tolerance):
    """LiteRT's rounding of the activations to int8 leaves rows of 0 and 1 as they are."""
    m = Model()
    operands = [m.input(dtype, (COLUMNS, COLUMNS)), blockwise(m, **form), None]
    m.output(m.op("FULLY_CONNECTED", operands, m.tensor(dtype, (COLUMNS, ROWS))))
    np.testing.assert_allclose(*both(m, np.eye(COLUMNS, dtype=dtype)), rtol=tolerance)


def lookup(change):
    m = Model()
    table = blockwise(m, (1, 32), scale_type="float16", zero_type="float32")
    change(table.raw.quantization.details)
    result = m.tensor("float32", (1, COLUMNS))
    return m.output(m.op("EMBEDDING_LOOKUP", [m.input("int32", (1,)), table], result))


@pytest.mark.parametrize("zero_points", [-1, 0])
def test_blocks_of_the_older_form(zero_points):
    older = {"blockShape": None, "blockSize": 32, "zeroPoints": zero_points}
    np.testing.assert_array_equal(*both(lookup(lambda d: vars(d).update(older)), np.int32([5])))


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"blockShape": None, "blockSize": 32}, UnsupportedError, "zero points but no block_shape"),
        ({"blockShape": None, "blockSize": 0}, ModelFileError, "damaged blockwise"),
        ({"blockShape": [32]}, ModelFileError, "damaged blockwise"),
        ({"blockShape": [0, 32]}, ModelFileError, "damaged blockwise"),
        ({"blockShape": [4, 8]}, ModelFileError, "damaged blockwise"),
        ({"scales": 99}, ModelFileError, "damaged blockwise"),
        ({"zeroPoints": 99}, ModelFileError, "damaged blockwise"),
    ],
)
def test_blocks_that_cannot_be_read(fields, error, message):
    with pytest.raises(error, match=message):
        convert(lookup(lambda details: vars(details).update(fields)).to_bytes())


def with_spec(shape, spec, dtype="int2", bias=None, **options):
    """Row i of the weights is 0.5 everywhere, but 1.5 at column i."""
    m, depth = Model(), shape[-1]
    weights = m.constant(np.eye(depth), dtype, 2.0 ** (np.arange(depth) % 3))
    operands = [m.input("float32", shape), weights, None if bias is None else m.constant(bias)]
    stored = np.frombuffer(flexbuffers.Dumps(spec), np.uint8)
    result = m.tensor("float32", shape)
    return m.output(m.op("FULLY_CONNECTED", operands, result, quant_spec=stored, **options))


@pytest.mark.parametrize("dilation", [0, 0.3, 1.5, 3.0])
def test_quant_spec_rounds_activations_as_litert_does(dilation):
    """With ties, saturation, a block of zeros, and magnitudes at which the scale doubles."""
    rng, reach = np.random.default_rng(0), np.float32(7) + np.float32(dilation)
    exponents = np.repeat([-100, -10, -1, 0, 3, 10, 40, 100], 40)[:, None]
    x = (rng.integers(-28, 29, (len(exponents), 32)) / 4 * 2.0**exponents).astype(np.float32)
    edges = (reach * 2.0 ** exponents[:, 0]).astype(np.float32).view(np.int32)
    x[:, 0] = (edges + np.arange(len(x), dtype=np.int32) % 40 - 2).view(np.float32)
    x[::2] *= -1
    x[0] = 0
    np.testing.assert_array_equal(*both(with_spec(x.shape, SPEC | {"act_dilation": dilation}), x))


def test_quant_spec_with_a_bias_an_activation_and_several_blocks():
    x = np.random.default_rng(0).normal(size=(2, 3, 96)).astype(np.float32)
    options = {"keep_num_dims": True, "fused_activation_function": "RELU"}
    model = with_spec(x.shape, SPEC, bias=np.arange(96, dtype=np.float32) - 48, **options)
    np.testing.assert_array_equal(*both(model, x))


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (with_spec((1, 32), SPEC | {"spec": "later"}), UnsupportedError, 'quant_spec "later"'),
        (with_spec((1, 32), SPEC | {"more": 1}), UnsupportedError, 'entry "more"'),
        (with_spec((1, 32), SPEC | {"act_dilation": -1}), InvalidNetworkError, "act_dilation"),
        (with_spec((1, 32), SPEC, "int8"), InvalidNetworkError, "INT2 weights"),
        (with_spec((2, 16), SPEC), InvalidNetworkError, "multiple of 32"),
        (with_spec((1, 32), [1]), ModelFileError, "FlexBuffer map"),
    ],
)
def test_a_quant_spec_that_cannot_be_followed(model, error, message):
    with pytest.raises(error, match=message):
        convert(model.to_bytes())
