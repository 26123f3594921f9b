"""Build .tflite models for tests.

    m = Model()
    x = m.input("int8", (1, 4), scale=0.5, zero_point=-3)
    w = m.constant(np.ones((2, 4), np.int8), scale=[0.1, 0.2])
    y = m.op("FULLY_CONNECTED", [x, w, None], m.tensor("int8", (1, 2), scale=1.0),
             fused_activation_function="RELU")
    data = m.output(y).to_bytes()

Types, options and enumerators have the names of TFLite's schema. Nothing is checked, so that
tests can also build wrong models.
"""

import re
from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

# Options tables that are not named after their operator.
_OPTIONS = {
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "Conv3D": "CONV_3D_TRANSPOSE",
    "Random": "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL MULTINOMIAL",
}
_TABLE_OF = {op: table for table, ops in _OPTIONS.items() for op in ops.split()}
_UNIONS = {"builtinOptions": schema.BuiltinOptions, "builtinOptions2": schema.BuiltinOptions2}
_TABLES = {
    name.lower().removesuffix("options"): (field, name)
    for field, union in _UNIONS.items()
    for name in vars(union)
    if name.endswith("Options")
}
_ENUMS = {
    "padding": schema.Padding,
    "fused_activation_function": schema.ActivationFunctionType,
    "weights_format": schema.FullyConnectedOptionsWeightsFormat,
    "kernel_type": schema.LSTMKernelType,
    "mode": schema.MirrorPadMode,
    "reduce_function": schema.ReduceWindowFunction,
    **dict.fromkeys(
        ("output_type", "out_type", "in_data_type", "out_data_type", "quantized_bias_type"),
        schema.TensorType,
    ),
}


@dataclass(eq=False)
class Tensor:
    index: int
    name: str
    dtype: str
    shape: tuple
    scale: object
    zero_point: object
    values: np.ndarray | None
    raw: schema.TensorT

    @property
    def quantization(self):
        """Keywords that give another tensor the same scale and zero point."""
        return {"scale": self.scale, "zero_point": self.zero_point}

    def __str__(self):
        text = f"{self.dtype}{list(self.shape)}".replace(" ", "")
        if self.scale is not None:
            scale = "per-axis" if np.ndim(self.scale) else f"{self.scale:.4g}"
            text += f"({scale},{np.ravel(self.zero_point)[0]})"
        if self.values is None:
            return text
        if self.values.size <= 8:
            return (
                f"{text}={np.round(self.values.astype(float), 4).tolist()}".replace(".0,", ",")
                .replace(".0]", "]")
                .replace(" ", "")
            )
        return f"const {text}"


class Subgraph:
    def __init__(self, model, name):
        self.model, self.index = model, len(model.subgraphs)
        self.inputs, self.outputs, self.lines = [], [], []
        self.raw = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[], name=name)
        model.subgraphs.append(self)

    def tensor(self, dtype, shape, scale=None, zero_point=0, *, axis=0, name=None, signature=None):
        """A tensor for an operator to write. `signature` has -1 for each dynamic dimension."""
        index, shape = len(self.raw.tensors), tuple(map(int, shape))
        dtype = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        raw = schema.TensorT(
            shape=list(shape),
            type=getattr(schema.TensorType, dtype.upper()),
            name=f"t{index}" if name is None else name,
            shapeSignature=signature and list(signature),
            hasRank=True,
        )
        if scale is not None:
            scales = np.asarray(scale, np.float32)
            scale = scales.tolist()
            raw.quantization = schema.QuantizationParametersT(
                scale=scales.ravel(),
                zeroPoint=np.broadcast_to(zero_point, scales.shape).astype(np.int64).ravel(),
                quantizedDimension=axis,
            )
        self.raw.tensors.append(raw)
        return Tensor(index, raw.name, dtype, shape, scale, zero_point, None, raw)

    def like(self, other, shape=None, **keywords):
        """A tensor of the type and quantization of `other`."""
        shape = other.shape if shape is None else shape
        return self.tensor(other.dtype, shape, **other.quantization, **keywords)

    def input(self, *arguments, **keywords):
        tensor = self.tensor(*arguments, **keywords)
        self.inputs.append(tensor)
        self.raw.inputs.append(tensor.index)
        return tensor

    def variable(self, *arguments, **keywords):
        """State that a recurrent operator updates in place."""
        tensor = self.tensor(*arguments, **keywords)
        tensor.raw.isVariable = True
        return tensor

    def constant(self, values, dtype=None, *arguments, outside=False, **keywords):
        """Python numbers become int32 or float32. `outside` stores it behind the flatbuffer."""
        bits = {"int4": 4, "int2": 2}.get(dtype)
        if dtype is None and not isinstance(values, np.ndarray | np.generic):
            dtype = {"f": "float32", "b": "bool"}.get(np.asarray(values).dtype.kind, "int32")
        values = np.asarray(values, "int8" if bits else dtype)
        tensor = self.tensor(dtype or values.dtype, values.shape, *arguments, **keywords)
        tensor.values = values
        tensor.raw.buffer = self.model.buffer(_packed(values, bits) if bits else values, outside)
        return tensor

    def sparse_constant(self, values, block=None, compressed=None, index_type="int32", **keywords):
        """A constant for DENSIFY.

        `block` gives each axis a block size, and `compressed` lists the axes stored as CSR:
        by default the last.
        """
        tensor = self.tensor(values.dtype, values.shape, **keywords)
        tensor.values = values
        block = block or (1,) * values.ndim
        compressed = (values.ndim - 1,) if compressed is None else compressed
        tensor.raw.sparsity, kept = _compress(values, block, compressed, index_type)
        tensor.raw.buffer = self.model.buffer(kept)
        return tensor

    def blockwise_constant(self, values, scales, dtype="int4"):
        """Weights whose last axis has one float16 scale for each block."""
        tensor = self.constant(values, dtype)
        details = schema.BlockwiseQuantizationT(
            scales=self.constant(scales, "float16").index,
            zeroPoints=-1,
            blockSize=values.shape[-1] // np.shape(scales)[-1],
        )
        tensor.raw.quantization = schema.QuantizationParametersT(
            detailsType=schema.QuantizationDetails.BlockwiseQuantization, details=details
        )
        return tensor

    def block_shaped_constant(self, values, dtype, block, scales, zero_points=None):
        """Weights with a scale, and perhaps a zero point, for each block of the shape `block`."""
        tensor = self.constant(values, dtype)
        details = schema.BlockwiseQuantizationT(
            scales=self.constant(scales).index,
            zeroPoints=-1 if zero_points is None else self.constant(zero_points).index,
            blockShape=list(block),
        )
        tensor.raw.quantization = schema.QuantizationParametersT(
            detailsType=schema.QuantizationDetails.BlockwiseQuantization, details=details
        )
        return tensor

    def op(self, operator, inputs, outputs, /, *, intermediates=(), version=1, **options):
        """Add a builtin and return `outputs`: a tensor or a list. None omits an input."""
        raw = self._operator(self.model.opcode(operator, version), inputs, outputs)
        raw.intermediates = [t.index for t in intermediates] or None
        if options:
            field, name = _TABLES[_TABLE_OF.get(operator, operator).replace("_", "").lower()]
            setattr(raw, f"{field}Type", getattr(_UNIONS[field], name))
            fields = {_camel(key): _option(key, value) for key, value in options.items()}
            setattr(raw, field, getattr(schema, f"{name}T")(**fields))
        self.lines.append((operator, inputs, outputs, options))
        return outputs

    def custom(self, name, inputs, outputs, options=b""):
        raw = self._operator(self.model.opcode("CUSTOM", 1, name), inputs, outputs)
        raw.customOptions = np.frombuffer(options, np.uint8)
        self.lines.append((name, inputs, outputs, {}))
        return outputs

    def handle(self, name):
        """A resource variable, for READ_VARIABLE and ASSIGN_VARIABLE."""
        return self.op("VAR_HANDLE", [], self.tensor("resource", ()), shared_name=name)

    def output(self, *tensors):
        self.outputs += tensors
        self.raw.outputs += [t.index for t in tensors]
        return self

    def signature(self, key, inputs=None, outputs=None):
        """Publish this subgraph. `inputs` and `outputs` map names to tensors."""

        def entries(named, default):
            named = named or {t.name: t for t in default}
            return [schema.TensorMapT(name, t.index) for name, t in named.items()]

        ends = entries(inputs, self.inputs), entries(outputs, self.outputs)
        self.model.signatures.append(schema.SignatureDefT(*ends, key, subgraphIndex=self.index))
        return self

    def _operator(self, opcode, inputs, outputs):
        raw = schema.OperatorT(
            opcodeIndex=opcode,
            inputs=[-1 if t is None else t.index for t in inputs],
            outputs=[t.index for t in _listed(outputs)],
        )
        self.raw.operators.append(raw)
        return raw

    def __str__(self):
        return "; ".join(
            f"{name}({', '.join('-' if t is None else str(t) for t in inputs)}"
            + "".join(f", {key}={value}" for key, value in options.items())
            + f") -> {', '.join(map(str, _listed(outputs)))}"
            for name, inputs, outputs, options in self.lines
        )


class Model(Subgraph):
    """A model, which is also its own first subgraph."""

    def __init__(self, name="main"):
        self.subgraphs, self.signatures = [], []
        self._buffers, self._outside, self._opcodes = [schema.BufferT()], [], {}
        super().__init__(self, name)

    def subgraph(self, name=None):
        return Subgraph(self, name or f"subgraph{len(self.subgraphs)}")

    def buffer(self, values, outside=False):
        data = np.frombuffer(values.tobytes(), np.uint8)
        self._buffers.append(schema.BufferT(offset=2, size=data.size) if outside else _Buffer(data))
        if outside:
            self._outside.append((self._buffers[-1], data.tobytes()))
        return len(self._buffers) - 1

    def opcode(self, operator, version, custom=None):
        code = getattr(schema.BuiltinOperator, operator)
        version = max(version, 2) if operator == "BROADCAST_TO" else version  # it has no version 1
        return self._opcodes.setdefault((min(code, 127), custom, version, code), len(self._opcodes))

    def to_object(self):
        """The schema's object tree, for tests that damage it before `pack`."""
        return schema.ModelT(
            version=3,
            operatorCodes=[schema.OperatorCodeT(*fields) for fields in self._opcodes],
            subgraphs=[graph.raw for graph in self.subgraphs],
            buffers=self._buffers,
            signatureDefs=self.signatures or None,
        )

    def to_bytes(self):
        head, tail = pack(self.to_object()), b""
        if not self._outside:
            return head
        for buffer, data in self._outside:
            tail += bytes(-(len(head) + len(tail)) % 16)
            buffer.offset = len(head) + len(tail)
            tail += data
        return pack(self.to_object()) + tail

    def save(self, path):
        path.write_bytes(self.to_bytes())
        return path


def pack(model):
    """The bytes of a `schema.ModelT`."""
    builder = flatbuffers.Builder(4096)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class _Buffer(schema.BufferT):
    """Aligns its data as the schema asks, which the generated class does not."""

    def Pack(self, builder):
        builder.Prep(16, len(self.data))
        return super().Pack(builder)


def _listed(tensors):
    return [tensors] if isinstance(tensors, Tensor) else tensors


def _camel(name):
    return re.sub("_(.)", lambda match: match[1].upper(), name)


def _option(key, value):
    if isinstance(value, str) and key in _ENUMS:
        return getattr(_ENUMS[key], value.upper())
    return value.index if isinstance(value, Subgraph) else value


def _packed(values, bits):
    digits = np.unpackbits(values.astype(np.uint8).reshape(-1, 1), 1, bits, bitorder="little")
    return np.packbits(digits, bitorder="little")


def _compress(values, block, compressed, index_type):
    """TFLite's sparse encoding: its parameters, and the values that it stores."""
    rank, blocked = values.ndim, [axis for axis, size in enumerate(block) if size > 1]
    split = [
        n for size, step in zip(values.shape, block, strict=True) for n in (size // step, step)
    ]
    tiles = values.reshape(split).transpose([*range(0, 2 * rank, 2), *range(1, 2 * rank, 2)])
    rows = tiles.reshape(1, *tiles.shape[:rank], *(block[axis] for axis in blocked))
    vector = f"{index_type.capitalize()}Vector"
    kind, table = getattr(schema.SparseIndexVector, vector), getattr(schema, f"{vector}T")
    levels = []
    for level, size in enumerate(rows.shape[1:]):
        if level in compressed:
            live = rows.any(axis=tuple(range(2, rows.ndim)))
            segments, indices = [0, *np.cumsum(live.sum(1)).tolist()], live.nonzero()[1].tolist()
            levels.append(
                schema.DimensionMetadataT(1, 0, kind, table(segments), kind, table(indices))
            )
            rows = rows[live]
        else:
            levels.append(schema.DimensionMetadataT(0, size))
            rows = rows.reshape(len(rows) * size, *rows.shape[2:])
    return schema.SparsityParametersT(list(range(len(levels))), blocked, levels), rows
