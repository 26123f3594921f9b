"""Random TOSA graphs and targets to partition, and a runner of folders that shares no code."""

import json
from pathlib import Path

import numpy as np

from testkit.arm import run_on_arm
from tosa_lower import Target, provenance
from tosa_lower.tosa_ir import Builder, DType, RoundingMode

SHAPE = (1, 4, 4, 2)
_UNIT = 1 << 30
_AVOIDABLE = """add cast clamp concat conv2d cond_if greater identity max_pool2d mul pad rescale
    rescale:int32 rescale:int48 reshape reverse select slice table transpose while_loop"""


class RandomGraph:
    """Layers from int8 tensors of SHAPE to another. With `located`, each has a location."""

    def __init__(self, seed, *, nested_state=True):
        self.rng, self.b = np.random.default_rng(seed), Builder()
        self.tensors = [self.b.input(f"x{i}", DType.INT8, SHAPE) for i in range(2)]
        self.weights = self.b.const(self._codes((2, 3, 3, 2)), DType.INT8)
        self.shared = self.b.const(self._codes(SHAPE), DType.INT8)
        self.variables = [self.b.variable(f"v{i}", self._codes(SHAPE)) for i in range(2)]
        kinds = [name for name in vars(RandomGraph) if name.startswith("layer_")]
        kinds = [name for name in kinds if nested_state or name != "layer_branch_with_state"]
        is_located = self.rng.random() < 0.6
        for index in range(self.rng.integers(1, 16)):
            kind = self.rng.choice(kinds)
            self.b.location = provenance.of_layer(index, kind, "") if is_located else ""
            self.tensors.append(getattr(self, kind)(self._pick()))
        outputs = [self.tensors[-1], *(self._pick() for _ in range(self.rng.integers(3)))]
        self.graph = self.b.graph(*(self.b.identity(x) for x in outputs))
        for index, output in enumerate(self.graph.main.outputs):
            output.name = f"y{index}"

    def inputs(self):
        return [self._codes(SHAPE) for _ in self.graph.main.inputs]

    def _codes(self, shape):
        return self.rng.integers(-128, 128, shape).astype(np.int8)

    def _pick(self):
        return self.tensors[-min(self.rng.geometric(0.4), len(self.tensors))]

    def layer_convolution(self, x):
        b, rounding = self.b, RoundingMode(self.rng.choice([1, 3]))
        sums = b.conv2d(x, self.weights, b.const([5, -7]), pad=[1] * 4, input_zp=3)
        return b.clamp(b.rescale(sums, DType.INT8, _UNIT, 39, rounding_mode=rounding), -90, 100)

    def layer_int48_convolution(self, x):
        b, bias = self.b, self.b.const([1 << 20, -9], DType.INT48)
        sums = b.conv2d(b.rescale(x, DType.INT16, _UNIT, 23), self.weights, bias, pad=[1] * 4)
        return b.rescale(
            b.rescale(sums, DType.INT16, 1 << 14, 23, scale32=False), DType.INT8, _UNIT, 37
        )

    def layer_addition(self, x):
        b, other = self.b, self.shared if self.rng.random() < 0.3 else self._pick()
        wide = [b.rescale(value, DType.INT32, _UNIT + 99, 20) for value in (x, other)]
        return b.rescale(b.add(*wide), DType.INT8, _UNIT, 41)

    def layer_unsigned(self, x):
        b = self.b
        unsigned = b.rescale(x, DType.INT8, _UNIT, 30, output_zp=128, output_unsigned=True)
        moved = b.reverse(unsigned, 1)
        return b.rescale(moved, DType.INT8, _UNIT, 30, input_zp=100, input_unsigned=True)

    def layer_pool(self, x):
        return self.b.max_pool2d(x, kernel=(3, 3), pad=[1] * 4)

    def layer_table(self, x):
        return self.b.table(x, self._codes(256))

    def layer_floats(self, x):
        return self.b.cast(self.b.abs(self.b.cast(x, DType.FP32)), DType.INT8)

    def layer_selection(self, x):
        b, other = self.b, self._pick()
        return b.select(b.greater(*(b.cast(v, DType.INT32) for v in (x, other))), x, self.shared)

    def layer_moves(self, x):
        both = self.b.transpose(self.b.concat([x, self._pick()], 1), (0, 2, 1, 3))
        return self.b.slice(both, (0, 0, 2, 0), SHAPE)

    def layer_reshapes(self, x):
        return self.b.reshape(self.b.reshape(x, (4, 8)), SHAPE)

    def layer_read(self, _):
        return self.b.read(self.variables[self.rng.integers(2)])

    def layer_exchange(self, x):
        variable = self.variables[self.rng.integers(2)]
        earlier = self.b.read(variable)
        self.b.write(variable, x)
        return earlier

    def layer_branch(self, x, variable=None):
        b, blocks = self.b, []
        for name in ("then", "else"):
            inner = b.nested(f"{name}{len(self.tensors)}")
            y = inner.table(inner.input("", DType.INT8, SHAPE), self._codes(256))
            if variable and name == "then":
                y, written = inner.read(variable), y
                inner.write(variable, written)
            inner.block.outputs.append(y)
            blocks.append(inner.block)
        first = b.reshape(b.slice(self._pick(), (0,) * 4, (1,) * 4), (1,))
        condition = b.greater(b.cast(first, DType.INT32), b.const([0]))
        return b.cond_if(condition, [x], *blocks)[0]

    def layer_branch_with_state(self, x):
        return self.layer_branch(x, self.variables[0])

    def layer_loop(self, x):
        test, body = (self.b.nested(f"{name}{len(self.tensors)}") for name in ("test", "body"))
        (count, _), (step, y) = (
            (b.input("", DType.INT32, (1,)), b.input("", DType.INT8, SHAPE)) for b in (test, body)
        )
        test.block.outputs.append(test.greater(test.const([2]), count))
        body.block.outputs += [body.add(step, body.const([1])), body.table(y, self._codes(256))]
        return self.b.while_loop([self.b.const([0]), x], test.block, body.block)[1]


def random_target(seed):
    rng = np.random.default_rng([seed, 1])
    bases = ["all", "ethos-u55", "ethos-u85", "pro-int", "all-variable", "all-doubleround"]
    limits = [{}, {}, {"kernel": 2}, {"tensor_bytes": 64}, {"rescale": {"shift": 38}}]
    after_pool = {"operators": ["table"], "quantity": "producer.operator", "one_of": ["max_pool2d"]}
    return Target.define(
        f"random {seed}",
        base=str(rng.choice(bases)),
        avoid=rng.choice(_AVOIDABLE.split(), rng.integers(4)).tolist(),
        limits=limits[rng.integers(len(limits))],
        constraints=[after_pool] if rng.random() < 0.2 else [],
        predicate=(lambda op: "3 layer" not in op.location) if rng.random() < 0.3 else None,
    )


def run_folder_on_arm(folder, inputs):
    """The first run, as a deployment would do it: by the manifest, on Arm's reference model."""
    manifest = json.loads(Path(folder, "manifest.json").read_text())
    tensors = dict(zip((x["name"] for x in manifest["inputs"]), inputs, strict=True))
    if manifest["state"]:
        with np.load(Path(folder, "initial-state.npz")) as stored:
            for index, state in enumerate(x for x in manifest["state"] if x["initial"]):
                tensors[state["current"]["name"]] = stored[f"arr_{index}"]
    for part in manifest["parts"]:
        if part["outputs"]:
            operands = [tensors[x["name"]] for x in part["inputs"]]
            results = run_on_arm(Path(folder, part["file"]).read_bytes(), operands)
            tensors.update(zip((x["name"] for x in part["outputs"]), results, strict=True))
    return [tensors[x["name"]] for x in manifest["outputs"]]
