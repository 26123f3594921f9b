"""What a release wrote and printed, kept in tests/releases so that later code can be held to it."""

import io
import json
import shlex
import shutil
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from testkit import verifying
from testkit.tflite_builder import Model
from tosa_lower import cli, serializer
from tosa_lower.tosa_ir import Op

RELEASES = Path(__file__).resolve().parents[2] / "releases"
GRAPHS = ("digits", "uint8", "control", "stateful")

# Backends for `conform`. The second rounds once where it should round twice.
_ARM = f"{shlex.quote(str(Path(sys.executable).with_name('tosa_reference_model')))} --test_desc"
_ROUNDS_ONCE = """
import sys, pathlib, numpy
from tosa_lower import Runner, serializer
from tosa_lower.tosa_ir import RoundingMode
folder = pathlib.Path(sys.argv[1]).parent
graph = serializer.read(folder / "test.tosa")
graph.main.operators[-1].attributes["rounding_mode"] = RoundingMode.SINGLE_ROUND
numpy.save(folder / "result-0.npy", Runner(graph).run([numpy.load(folder / "input-0.npy")])[0])
"""
_BACKENDS = {
    "ARM": f"{_ARM} {{desc}}",
    "ROUNDS_ONCE": shlex.join([sys.executable, "-c", _ROUNDS_ONCE, "{desc}"]),
    "REFUSES": "false {desc}",
    "DOES_NOTHING": "true {desc}",
}

# The commands to record. They run in this order, in a copy of the release's files.
CALLS = """
convert digits.tflite -o out/digits.tosa --json
convert stateful.tflite -o out/io.tosa --state io --json
convert digits.tflite custom.tflite -o out --json
convert stateful.tflite -o out/integer.tosa --target pro-int --json
convert absent.tflite -o out/absent.tosa --json
convert junk.bin -o out/junk.tosa --json
convert digits.tflite -o out/digits.tosa --target nothing
convert digits.tflite
check digits.tosa --json
check uint8.tosa --json
check control.tosa --json
check stateful.tosa --json
check stateful.tosa --target pro-int --json
check invalid.tosa --json
check junk.bin --json
check absent.tosa
inspect digits.tosa --json
inspect uint8.tosa --json
inspect control.tosa --json
inspect stateful.tosa --json
inspect invalid.tosa --json
inspect digits.tflite --json
inspect custom.tflite --json
inspect control.tosa
inspect junk.bin --json
run digits.tosa -i digits.npz -o out/run --json
run digits.tosa -i samples --dump out/dump --json
run stateful.tosa -i stateful.npz --load-state saved.state --save-state out/state -o out/run --json
run io.tosa -i x=x.npy -i io.state.npz -o out/run --json
run control.tosa -i overflow.npz -o out/run --json
run invalid.tosa -i uint8.npz -o out/run --json
run digits.tosa -i x.npy -o out/run --json
run digits.tosa -i digits.npz -o out/run --max-tensor-bytes 8
run stateful.tosa -i stateful.npz --load-state junk.bin -o out/run
verify digits.tflite digits.tosa --arm --json
verify uint8.tflite uint8.tosa --match litert --exhaustive --json
verify control.tflite control.tosa --match litert -i control.npz --json
verify stateful.tflite stateful.tosa --steps 3 --json
verify uint8.tflite uint8.tosa --match litert --against uint8.dump --json
verify uint8.tflite uint8.tosa --match litert --against wrong.dump --json
verify uint8.tflite wrong.tosa --match litert --reproducer out/reproducer --json
verify ties.tflite --oracle litert --match micro --json
verify custom.tflite --json
verify digits.tflite absent.tosa --json
testgen -o out/suite --op clz -j 1 --json
testgen -o out/layers --from uint8.tosa -j 1 --json
testgen -o samples --op clz --json
testgen -o out/none --op nothing --json
conform suite --command ARM --rerun-failed --json
conform suite --command ARM --json
conform suite --command REFUSES --json
conform suite --command DOES_NOTHING --json
conform suite/operator/rescale --command ROUNDS_ONCE --json
conform samples --command ARM --json
nothing
""".strip().splitlines()

# Objects whose keys are data, such as the names of operators, and not fields.
_TABLES = (".operator_counts", ".kinds", ".operators", ".values", ".element.inputs")
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}
_TYPES |= {list: "array", dict: "object"}
# The fields that give a command's answer, whose values are kept as well as their types.
_ANSWERS = [
    ".valid",
    ".verdict",
    ".samples",
    ".total",
    ".passed",
    ".failed",
    ".failures[].outcome",
    ".first_divergence.operator",
    ".first_divergence.known.kind",
    ".violations[].kind",
]


def _walk(item, path=""):
    yield path, item
    if isinstance(item, list):
        for element in item:
            yield from _walk(element, f"{path}[]")
    elif isinstance(item, dict):
        for key, value in item.items():
            yield from _walk(value, f"{path}[]" if path.endswith(_TABLES) else f"{path}.{key}")


def call(line):
    """Run a command in this process. Gives its exit status and the JSON that it printed, if any."""
    words, printed = [_BACKENDS.get(word, word) for word in line.split()], io.StringIO()
    with redirect_stdout(printed), redirect_stderr(io.StringIO()):
        try:
            status = cli.main(words)
        except SystemExit as refusal:
            status = refusal.code
    has_json = "--json" in words and printed.getvalue()
    return status, json.loads(printed.getvalue()) if has_json else None


def observe(line):
    """A command's exit status, the types of its JSON fields, and its answers."""
    status, report = call(line)
    types, answers = {}, {}
    for path, item in _walk(report) if report else ():
        types.setdefault(path, set()).add(_TYPES[type(item)])
        if path in _ANSWERS:
            answers.setdefault(path, set()).add(item)
    layers = (report or {}).get("layers", [])
    return {
        "status": status,
        "answers": {path: sorted(values, key=str) for path, values in answers.items()},
        "compared": [layer["operator"] for layer in layers if layer["status"] != "not compared"],
        "fields": {path: " ".join(sorted(names)) for path, names in types.items() if path},
    }


def observe_all(release, lines):
    with TemporaryDirectory() as scratch:
        shutil.copytree(release, scratch, dirs_exist_ok=True)
        with chdir(scratch):
            return {line: observe(line) for line in lines}


def contents(path):
    """Each block's operators, with their locations and the names of their results."""
    return {
        name: [
            " | ".join([op.op.name, op.location, *(v.variable or v.name for v in op.outputs)])
            for op in block.operators
        ]
        for name, block in serializer.read(path).blocks.items()
    }


def _control_flow():
    """Doubles x three times in a WHILE. An IF then adds x to that, or subtracts it."""
    m = Model()

    def arithmetic(graph, operator, a, b, **keywords):
        return graph.op(operator, [a, b], graph.like(a, **keywords), pot_scale_int16=False)

    x, flag = m.input("int32", (1, 4), name="x"), m.input("bool", (1,), name="flag")
    condition, body, then, otherwise = (m.subgraph() for _ in range(4))
    count, _ = condition.input("int32", (1,)), condition.input("int32", (1, 4))
    goes_on = condition.tensor("bool", (1,))
    condition.output(condition.op("LESS", [count, condition.constant([3])], goes_on))
    count, value = body.input("int32", (1,)), body.input("int32", (1, 4))
    count = arithmetic(body, "ADD", count, body.constant([1]))
    body.output(count, arithmetic(body, "ADD", value, value))
    for branch, operator in ((then, "ADD"), (otherwise, "SUB")):
        a, b = (branch.input("int32", (1, 4)) for _ in range(2))
        branch.output(arithmetic(branch, operator, a, b))
    results = [m.tensor("int32", (1,), name="count"), m.like(x, name="doubled")]
    loop = {"cond_subgraph_index": condition, "body_subgraph_index": body}
    m.op("WHILE", [m.constant([0]), x], results, **loop)
    branches = {"then_subgraph_index": then, "else_subgraph_index": otherwise}
    return m.output(m.op("IF", [flag, results[1], x], m.like(x, name="y"), **branches)).to_bytes()


def _custom_tail():
    m = Model()
    x = m.input("float32", (1, 4), name="x")
    negated, y = m.op("NEG", [x], m.like(x, name="negated")), m.like(x, name="y")
    m.custom("Unknown", [negated], [y])
    m.signature("serve", {"x": x}, {"y": y})
    return m.output(y).to_bytes()


def _write_sources():
    """The models and inputs."""
    models = {
        "digits": verifying.DIGITS.read_bytes(),
        "uint8": verifying.adder("uint8"),
        "control": _control_flow(),
        "stateful": verifying.running_sum(),
        "ties": verifying.two_dense_layers(),
        "custom": _custom_tail(),
    }
    for name, data in models.items():
        Path(f"{name}.tflite").write_bytes(data)
    Path("junk.bin").write_text("This is no model, graph or state file.\n")
    rng, x = np.random.default_rng(0), np.float32([[1, -2, 0.5, 8]])
    image = np.load(verifying.DIGITS.with_name("digit.npy"))
    np.savez("digits.npz", image=image)
    np.savez("uint8.npz", **{name: rng.integers(0, 256, (1, 16), np.uint8) for name in "ab"})
    np.savez("control.npz", x=np.int32([[1, -2, 3, 40]]), flag=[True])
    np.savez("overflow.npz", x=np.full((1, 4), 1 << 30, np.int32), flag=[True])
    np.savez("stateful.npz", x=x)
    np.save("x.npy", x)
    Path("samples").mkdir()
    for number in range(2):
        np.save(f"samples/{number}.npy", np.roll(image, number))


def _succeed(line):
    assert call(line)[0] == 0, line


def _write_suite():
    """One small test of each sort, and the results of a backend that fails the valid ones."""
    _succeed("testgen -o suite --op rescale exp clz --kind operator invalid -j 1")
    _succeed("testgen -o layers --from uint8.tosa -j 1")
    Path("layers/model").rename("suite/model")
    shutil.rmtree("layers")
    sorts = (
        "operator/rescale/*int32_to_int8_double_scale32_shift33*",
        "operator/exp/*fp32*",
        "invalid/clz/*",
    )

    def size(folder):
        return sum(file.stat().st_size for file in folder.iterdir()), folder

    kept = [min(Path("suite").glob(sort), key=size) for sort in (*sorts, "model/add/*")]
    for folder in set(Path("suite").glob("*/*/*")) - set(kept):
        shutil.rmtree(folder)
    for folder in Path("suite").glob("*/*"):
        if not any(folder.iterdir()):
            folder.rmdir()
    assert call("conform suite --command REFUSES")[0] == 1


def record(folder):
    """Write a release's files with the code that is imported now, and what its commands print."""
    folder.mkdir(parents=True)
    with chdir(folder):
        _write_sources()
        for name in GRAPHS:
            match = "litert" if name in ("uint8", "control") else "micro"
            _succeed(f"convert {name}.tflite -o {name}.tosa --match {match}")
            _succeed(f"run {name}.tosa -i {name}.npz -o {name}.outputs")
        _succeed("convert stateful.tflite -o io.tosa --state io")
        _succeed("run stateful.tosa -i stateful.npz -o stateful.outputs --save-state saved.state")
        _succeed("run stateful.tosa -i stateful.npz -o resumed.outputs --load-state saved.state")
        wrong = verifying.damaged(
            "uint8.tflite", 1, Op.RESCALE, 2, lambda shift: shift + 1, match="litert"
        )
        Path("wrong.tosa").write_bytes(wrong)
        invalid = serializer.read("uint8.tosa")
        invalid.main.outputs[0].shape = (1, 17)
        serializer.write(invalid, "invalid.tosa")
        for name in ("uint8", "wrong"):
            _succeed(f"run {name}.tosa -i uint8.npz --dump {name}.dump")
        _write_suite()
        graphs = {name: contents(f"{name}.tosa") for name in GRAPHS}
    for name, content in (("graphs", graphs), ("commands", observe_all(folder, CALLS))):
        (folder / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")
