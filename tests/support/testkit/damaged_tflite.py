"""Damage a .tflite in many ways, and judge how `convert` takes it."""

import struct
from contextlib import suppress

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from testkit import findings
from testkit.cases import CASES
from testkit.findings import FLOATS, INTEGERS, SECONDS, limits
from testkit.tflite_builder import Model, pack


def _specially_stored(rng):
    """A FULLY_CONNECTED with block_shape or quant_spec, which the case table does not draw."""
    m, codes, options = Model(), np.arange(128).reshape(4, 32) % 4 - 2, {}
    if rng.random() < 0.5:
        grid = np.ones((2, 4), np.float32)
        weights = m.block_shaped_constant(codes, "int4", (2, 8), grid, rng.choice((grid, None)))
    else:
        weights = m.constant(codes, "int2", [0.5, 1, 2, 4])
        spec = flexbuffers.Dumps({"spec": "cint2_fp32_int4_e8m0_drq", "act_dilation": 0.5})
        options["quant_spec"] = np.frombuffer(spec, np.uint8)
    operands = [m.input("float32", (1, 32)), weights, None]
    return m.output(m.op("FULLY_CONNECTED", operands, m.tensor("float32", (1, 4)), **options))


def sound_model(rng):
    if rng.random() < 0.04:
        return _specially_stored(rng).to_bytes()
    case = rng.choice(list(CASES.values()))
    return case.draw(rng.choice(case.types), rng.randrange(1000)).to_bytes()


def damaged(data, rng):
    """`data` with a few wrong fields or bytes. `rng` is a `random.Random`."""
    if rng.random() < 0.85 and len(data) < 1 << 16:
        # The schema's classes fail in many ways on a file that is already damaged.
        with suppress(Exception), limits(seconds=1, memory_bytes=1 << 28):
            model = schema.ModelT.InitFromPackedBuf(data)
            for _ in range(rng.choice((1, 1, 1, 2, 3))):
                _damage_field(model, rng)
            return pack(model)
    raw = bytearray(data.ljust(8))
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(raw) - 3)
        if rng.random() < 0.5:
            raw[at] ^= 1 << rng.randrange(8)
        else:
            struct.pack_into("<i", raw, at & ~3, rng.choice(INTEGERS))
    return bytes(raw[: rng.randrange(len(raw))] if rng.random() < 0.1 else raw)


def _changed(value, rng):
    if isinstance(value, bool):
        return not value
    if isinstance(value, float):
        return rng.choice(FLOATS)
    if isinstance(value, int):
        return rng.choice((value + 1, value - 1, rng.randrange(8), rng.choice(INTEGERS)))
    if isinstance(value, bytes):
        return rng.choice((b"", b"t0", b"../\x1b[2J\xff"))
    if not isinstance(value, list | np.ndarray):
        return None
    items = value.tolist() if isinstance(value, np.ndarray) else list(value)
    if not items:
        return [rng.choice(INTEGERS)]
    at, kind = rng.randrange(len(items)), rng.random()
    if kind < 0.7:
        items[at] = _changed(items[at], rng) if np.isscalar(items[at]) else rng.choice(items)
    else:
        items[at : at + 1] = [items[at]] * rng.choice((0, 2))
    return items


def _damage_field(model, rng):
    graph = rng.choice(model.subgraphs)
    tensor, operator = rng.choice(graph.tensors), rng.choice(graph.operators)
    options, buffer = (
        operator.builtinOptions or operator.builtinOptions2,
        model.buffers[tensor.buffer],
    )
    kind = rng.randrange(12)
    if kind == 0:
        code = rng.choice(model.operatorCodes)
        code.builtinCode = getattr(schema.BuiltinOperator, rng.choice(list(CASES)), 0)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    elif kind == 1:
        old, new = tensor.type, rng.choice((0, 1, 2, 3, 4, 6, 7, 9, rng.randrange(24)))
        for other in graph.tensors if rng.random() < 0.5 else [tensor]:
            other.type = new if other.type == old else other.type
    elif kind == 2:  # a size changes everywhere, so that shapes still agree
        old, new = rng.choice(list(tensor.shape)), rng.choice(INTEGERS)
        for other in graph.tensors:
            other.shape = [new if n == old and not other.buffer else n for n in other.shape]
    elif kind == 3:
        tensor.shape = _changed(tensor.shape, rng)
    elif kind == 4:
        operator.inputs = _changed(operator.inputs, rng)
    elif kind == 5 and buffer.data is not None:
        dtype = {0: "<f4", 2: "<i4", 4: "<i8"}.get(tensor.type, "<i1")
        buffer.data = np.array(_changed(buffer.data.view(dtype), rng)).astype(dtype).view(np.uint8)
    elif kind == 6 and buffer.data is not None:  # a constant becomes an input
        graph.inputs, tensor.buffer = [*graph.inputs, graph.tensors.index(tensor)], 0
    else:
        sparse = tensor.sparsity and [tensor.sparsity, *tensor.sparsity.dimMetadata]
        tables = [options] * 5 + [tensor.quantization] * 4 + [tensor, tensor, operator, graph]
        tables += [tensor.quantization and tensor.quantization.details] * 6
        table = rng.choice([t for t in (*tables, model, buffer, *(sparse or ())) if t and vars(t)])
        field = rng.choice(list(vars(table)))
        setattr(table, field, _changed(getattr(table, field), rng))


def finding(data, seconds=SECONDS):
    """What went wrong as (place, message), or None if it converted or gave a clear error."""
    # Options come from the bytes, so that a file alone reproduces its finding.
    match, state = ("micro", "litert")[len(data) >> 2 & 1], ("variables", "io")[len(data) >> 3 & 1]
    return findings.finding(data, seconds, match=match, state=state)
