"""A complete backend for npu.toml: it compiles each part to C. It needs `cc`.

python examples/small_backend/backend.py    # runs the digits network, then the conformance tests
"""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tosa_lower import Runner, Target, convert, partition
from tosa_lower.conformance import conform, generate
from tosa_lower.tosa_ir import BlockEditor, Op, RoundingMode

HERE = Path(__file__).parent
TARGET = Target.parse(HERE / "npu.toml")
PRELUDE = """#include <stdint.h>
#define FOR(i, count) for (int i = 0; i < (count); i++)
static int64_t clamp(int64_t x, int low, int high) { return x < low ? low : x > high ? high : x; }
static int64_t scale(int64_t x, int64_t multiplier, int shift, int twice) {
    int64_t half = (int64_t)1 << (shift - 1);
    if (twice && shift > 31) half += x < 0 ? -(1 << 30) : 1 << 30;
    return (x * multiplier + half) >> shift;
}"""


def windows(op, names, kernel, start, step, finish):
    """C that goes over each result's window. `step` reads the pixel `in`, and updates `sum`."""
    x, (_, height, width, depth) = names[op.inputs[0]], op.inputs[0].shape
    pad = op.attributes["pad"]
    stride, dilation = op.attributes["stride"], op.attributes.get("dilation", (1, 1))
    batch, rows, columns, channels = op.outputs[0].shape
    return f"""
    FOR(n, {batch}) FOR(row, {rows}) FOR(column, {columns}) FOR(c, {channels}) {{
        int64_t sum = {start}, at = ((n * {rows} + row) * {columns} + column) * {channels} + c;
        FOR(i, {kernel[0]}) FOR(j, {kernel[1]}) {{
            int y = row * {stride[0]} + i * {dilation[0]} - {pad[0]}, tap = i * {kernel[1]} + j;
            int x = column * {stride[1]} + j * {dilation[1]} - {pad[2]};
            if (y < 0 || y >= {height} || x < 0 || x >= {width}) continue;
            const int8_t *in = {x} + ((n * {height} + y) * {width} + x) * {depth};
            {step};
        }}
        {finish};
    }}"""


def convolution(names, conv, rescale, clamp=None):
    """The pattern CONV2D or DEPTHWISE_CONV2D, RESCALE, and perhaps CLAMP, as one loop."""

    def per_channel(op, operand):
        return f"{names[op.operand(operand)]}[c % {op.operand(operand).size}]"

    weights, shape = names[conv.operand("weight")], conv.operand("weight").shape
    x_zp, w_zp = per_channel(conv, "input_zp"), per_channel(conv, "weight_zp")
    if conv.op is Op.CONV2D:
        kernel, weight = shape[1:3], f"(c * {shape[1] * shape[2]} + tap) * {shape[3]} + k"
        step = f"FOR(k, {shape[3]}) sum += (in[k] - {x_zp}) * ({weights}[{weight}] - {w_zp})"
    else:
        kernel, weight = shape[:2], f"tap * {shape[2] * shape[3]} + c"
        step = f"sum += (in[c / {shape[3]}] - {x_zp}) * ({weights}[{weight}] - {w_zp})"
    twice = int(rescale.attributes["rounding_mode"] is RoundingMode.DOUBLE_ROUND)
    multiplier, shift, zp = (per_channel(rescale, x) for x in ("multiplier", "shift", "output_zp"))
    low, high = (clamp.attributes["min_val"], clamp.attributes["max_val"]) if clamp else (-128, 127)
    result = f"clamp(scale(sum, {multiplier}, {shift}, {twice}) + {zp}, {low}, {high})"
    finish = f"{names[(clamp or rescale).outputs[0]]}[at] = {result}"
    return windows(conv, names, kernel, per_channel(conv, "bias"), step, finish)


def single(names, op):
    """MAX_POOL2D, CLAMP or RESHAPE."""
    x, y = names[op.inputs[0]], names[op.outputs[0]]
    if op.op is Op.MAX_POOL2D:
        step = "if (in[c] > sum) sum = in[c]"
        return windows(op, names, op.attributes["kernel"], -128, step, f"{y}[at] = sum")
    low, high = op.attributes.get("min_val", -128), op.attributes.get("max_val", 127)
    return f"    FOR(i, {op.outputs[0].size}) {y}[i] = clamp({x}[i], {low}, {high});"


def to_c(block):
    """A function `run`, which takes a pointer for each input and then for each output."""
    boundary = [*block.inputs, *block.outputs]
    inner = [value for op in block.operators for value in op.outputs if value not in boundary]
    names = {value: f"t{index}" for index, value in enumerate(boundary + inner)}
    lines = [PRELUDE]
    for value in inner:
        data = "0" if value.data is None else ", ".join(map(str, value.data.flat))
        lines.append(f"static {value.dtype.numpy}_t {names[value]}[{value.size}] = {{{data}}};")
    lines.append(f"void run({', '.join(f'int8_t *{names[value]}' for value in boundary)}) {{")
    first = {Op.CONV2D, Op.DEPTHWISE_CONV2D}
    chains = list(BlockEditor(block).chains(first, Op.RESCALE, optional=[Op.CLAMP]))
    chain_of = {op: chain for chain in chains for op in chain}
    for op in block.operators:
        if op.op in first:
            lines.append(convolution(names, *chain_of[op]))
        elif op.inputs and op not in chain_of:
            lines.append(single(names, op))
    return "\n".join([*lines, "}"])


def compile_part(part):
    """What `Runner` asks of a backend: for a part, a function from its inputs to its outputs."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-shared", "-fPIC", "-O1", "-xc", "-", "-o", f"{folder}/part.so"]
        subprocess.run(command, input=to_c(part.graph.main), text=True, check=True)
        library = ctypes.CDLL(command[-1])

    def run(inputs):
        outputs = [np.empty(value.shape, np.int8) for value in part.outputs]
        arrays = [*map(np.ascontiguousarray, inputs), *outputs]
        library.run(*(array.ctypes.data_as(ctypes.c_void_p) for array in arrays))
        return outputs

    return run


def run_test(path, inputs):
    """What `conform` asks of a backend: the outputs of a .tosa file."""
    return Runner(partition(path, TARGET), backend=compile_part).run(inputs)


def main():
    model, image = HERE.parent / "digits_int8.tflite", np.load(HERE.parent / "digit.npy")
    parts = partition(model, TARGET)
    (scores,) = Runner(parts, backend=compile_part).run([image])
    assert (scores == Runner(convert(model)).run([image])[0]).all()
    print(f"{parts}\nthe digit is {scores.argmax()}")
    with tempfile.TemporaryDirectory() as suite:
        subjects = ["conv2d_rescale", "depthwise_conv2d_rescale", "clamp", "max_pool2d", "reshape"]
        generate(suite, target=TARGET, operators=subjects)
        print(results := conform(suite, run_test, jobs=2))
    return 0 if results.passed else 1


if __name__ == "__main__":
    raise SystemExit(main())
