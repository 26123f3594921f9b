"""`partition`, and its folder as `run`, `inspect` and `Runner` take it."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.partitions import run_folder_on_arm
from testkit.vela import compiled
from tosa_lower import Partition, Plugin, Runner, convert, partition, serializer
from tosa_lower.armnn_graph import DataType, Network, TensorInfo, layers
from tosa_lower.cli import main
from tosa_lower.errors import InputError, ModelFileError, TosaLowerError, UnsupportedError
from tosa_lower.tosa_ir import Builder, DType

ROOT = Path(__file__).parents[2]
DIGITS, DIGIT = (str(ROOT / "examples" / name) for name in ("digits_int8.tflite", "digit.npy"))
TARGET = "all-max_pool2d"
PARTS = ["00-target.tosa", "01-host.tosa", "02-target.tosa"]


@pytest.fixture(scope="module")
def digits():
    return partition(DIGITS, TARGET)


@pytest.fixture
def folder(digits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    digits.save("parts")
    return Path("parts")


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_a_model_and_its_graph_give_the_same_parts_and_results(folder, capsys):
    """The oracle is Arm's reference model on the whole graph."""
    convert(DIGITS).save("whole.tosa")
    (wanted,) = run_on_arm(Path("whole.tosa").read_bytes(), [np.load(DIGIT)])
    for source, output in ((DIGITS, "a"), ("whole.tosa", "b")):
        assert main(["partition", source, "--target", TARGET, "-o", output, "--json"]) == 0
        report = json.loads(capsys.readouterr().out)
        assert sorted(files(output)) == [*PARTS, "manifest.json"]
        assert all(files(output)[name] == files(folder)[name] for name in PARTS)
        assert report["share_on_target"] == 1
        assert report["crossing_bytes"] == sum(np.prod(x["shape"]) for x in report["crossing"]) > 0
        assert [x["op"] for x in report["on_host"]] == ["MAX_POOL2D"]
        assert main(["run", output, "--input", DIGIT, "-o", "out"]) == 0
        assert (np.load("out/scores.npy") == wanted).all()
        assert (run_folder_on_arm(output, [np.load(DIGIT)])[0] == wanted).all()
        capsys.readouterr()
    real = np.full((8, 8, 1), 0.5, np.float32)
    assert (
        Runner(folder).run([real], real=True)[0] == Runner("whole.tosa").run([real], real=True)[0]
    ).all()


def test_inspect_reports_and_draws(folder, capsys):
    assert main(["inspect", "parts"]) == 0
    out = capsys.readouterr().out
    assert "2 parts for all-max_pool2d, 1 for the host" in out and "on the target: 100%" in out
    assert "MAX_POOL2D: target all-max_pool2d lacks this operator" in out
    assert main(["inspect", "parts", "--dot"]) == 0
    drawing = capsys.readouterr().out
    assert all(Path(name).stem in drawing for name in PARTS)
    assert main(["inspect", DIGITS, "--dot", "--target", TARGET]) == 0
    assert capsys.readouterr().out == drawing
    assert main(["inspect", DIGITS, "--target", TARGET]) == 2


def test_a_refusal_points_to_a_command_that_works(folder, capsys):
    assert main(["convert", DIGITS, "-o", "m.tosa", "--target", TARGET, "--match", "litert"]) == 1
    command = shlex.split(capsys.readouterr().err.splitlines()[-1])
    assert command[:2] == ["tosa-lower", "partition"] and "litert" in command
    assert main(command[1:]) == 0
    assert Runner("digits_int8_parts").description.conversion["match"] == "litert"


def test_uint8_and_floats_go_to_the_host():
    net = Network()
    codes = TensorInfo((1, 4), DataType.QASYMM_U8, scale=0.5, offset=100)
    x = net.input("x", codes)
    net.output("y", net.add(layers.Dequantize(), net.add(layers.Addition(), x, x, output=codes)))
    parts = partition(net, "ethos-u55")
    assert [part.name for part in parts.parts] == ["00-target", "01-host"]
    assert compiled(serializer.to_bytes(parts.parts[0].graph), "ethos-u55").problem == ""
    (y,) = Runner(parts).run([np.array([[0, 90, 130, 255]], np.uint8)])
    assert y.tolist() == [[-50, -10, 30, 77.5]]


def test_a_layer_whose_mapping_refuses_the_target_is_lowered_for_the_host():
    plugin = Plugin("needs floats")

    @plugin.maps(layers.Softmax, override=True)
    def softmax(b, layer, x):
        if not b.target.has("pro-fp"):
            raise UnsupportedError("it needs floats")
        return b.tosa.cast(b.tosa.cast(x.value, DType.FP32), DType.INT8)

    with pytest.raises(UnsupportedError, match="it needs floats") as refusal:
        convert(DIGITS, target="ethos-u85", plugins=[plugin])
    assert "tosa_lower.partition" in refusal.value.__notes__[0]
    report = partition(DIGITS, "ethos-u85", plugins=[plugin]).report()
    assert [(x["part"], x["op"]) for x in report["on_host"]] == [("01-host", "CAST")] * 2


def test_an_earlier_partition_is_replaced_and_nothing_else(folder, capsys):
    (folder / "notes.txt").write_text("mine")
    assert main(["partition", DIGITS, "--target", "all", "-o", "parts"]) == 0
    assert sorted(files(folder)) == ["00-target.tosa", "manifest.json", "notes.txt"]
    (folder / "01-host.tosa").write_text("mine")
    Path("other").mkdir()
    Path("other/manifest.json").write_text("{}")
    before = files(folder)
    for call in (
        ["partition", DIGITS, "--target", TARGET, "-o", "parts"],
        ["partition", DIGITS, "--target", TARGET, "-o", "other"],
        ["partition", "parts/00-target.tosa", "--target", "all", "-o", "parts"],
        ["partition", DIGITS, "-o", "parts"],
        ["run", "parts", "--input", DIGIT, "--dump", "parts"],
        ["run", "parts", "--input", DIGIT, "-o", "out", "--save-state", "parts/manifest.json"],
    ):
        assert main(call) == 2
        assert files(folder) == before and files("other") == {"manifest.json": b"{}"}


def test_a_backend_gets_the_parts_that_it_asks_for(digits):
    """The oracle is Arm's reference model, as the backend."""
    offered, x = [], [np.load(DIGIT)]

    def backend(part):
        offered.append(part.name)
        return lambda inputs: run_on_arm(serializer.to_bytes(part.graph), inputs)

    (wanted,) = Runner(convert(DIGITS)).run(x)
    assert (Runner(digits, backend=backend).run(x)[0] == wanted).all()
    assert offered == ["00-target", "02-target"]
    assert (Runner(digits, backend=lambda part: None).run(x)[0] == wanted).all()
    blank = {"01-host": lambda _: [np.zeros(digits.parts[1].outputs[0].shape, np.uint8)]}
    assert (Runner(digits, backend=blank).run(x)[0] != wanted).any()
    for wrong, message in (
        ({"01-host": lambda inputs: inputs}, "the backend of part 01-host: output .* got shape"),
        ({"01-host": lambda inputs: inputs[0]}, "must return a list"),
        ({"01-target": print}, "there is no part '01-target'"),
        (lambda part: "code", "not a function"),
    ):
        with pytest.raises(InputError, match=message):
            Runner(digits, backend=wrong).run(x)


def edited(path, keys, value):
    manifest = place = json.loads(path.read_text())
    for key in keys[:-1]:
        place = place[key]
    place[keys[-1]] = value(place[keys[-1]]) if callable(value) else value
    path.write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["version"], 2, "its version is 2, and this release reads 1"),
        (["format"], "dump", "not of the format"),
        (["parts", 0, "file"], "../00-target.tosa", "a part's name must be"),
        (["parts", 0, "name"], "../x", "a part's name must be"),
        (["parts"], lambda parts: parts * 2, "lists a part twice"),
        (["parts"], lambda parts: parts[::-1], "which nothing before it gives"),
        (["parts"], lambda parts: parts[:2], 'outputs takes "scores"'),
        (["parts", 1, "inputs", 0, "dtype"], "int16", "its file has other inputs"),
        (["inputs", 0, "shape"], [1, 9], r"but it is int8\[1, 9\]"),
        (["inputs", 0, "shape"], [-1, 8, 8, 1], "not a list of sizes"),
        (["inputs"], lambda inputs: inputs * 2, "given already"),
        (["description", "inputs", 0, "scale"], -1, "description cannot be used"),
    ],
)
def test_a_damaged_manifest_is_refused(folder, keys, value, message):
    edited(folder / "manifest.json", keys, value)
    with pytest.raises(ModelFileError, match=rf"manifest\.json: .*{message}"):
        Partition.load(folder)


def places(fields, keys=()):
    yield keys
    if isinstance(fields, dict | list):
        for key in fields if isinstance(fields, dict) else range(min(1, len(fields))):
            yield from places(fields[key], (*keys, key))


def test_any_field_may_be_of_any_type(tmp_path):
    b = Builder()
    x, variable = b.input("x", DType.INT8, (2,)), b.variable("v", np.int8([1, 2]))
    y = b.negate(b.reverse(b.bitwise_xor(x, b.read(variable)), 0))
    b.write(variable, y)
    partition(b.graph(y), "all-bitwise_xor").save(tmp_path)
    path = tmp_path / "manifest.json"
    sound, refusals = path.read_text(), 0
    for keys in list(places(json.loads(sound)))[1:]:
        for value in (None, True, 1 << 70, "\x1b", [[]], {}):
            path.write_text(sound)
            edited(path, keys, value)
            try:
                parts = Partition.load(tmp_path)
                assert "\x1b" not in str(parts)
                Runner(parts).run([[3, 4]])
            except TosaLowerError as error:
                assert "\x1b" not in str(error)
                refusals += 1
    assert refusals > 150


def test_a_missing_part_or_manifest_is_named(folder, capsys):
    for name in ("01-host.tosa", "manifest.json"):
        (folder / name).unlink()
        assert main(["run", "parts", "--input", DIGIT, "-o", "out"]) == 2
        assert name in capsys.readouterr().err


def test_a_part_that_is_a_link_stays_one(folder, digits):
    (folder / PARTS[0]).rename("kept.tosa")
    (folder / PARTS[0]).symlink_to("../kept.tosa")
    digits.save(folder)
    assert (folder / PARTS[0]).is_symlink() and len(Partition.load(folder).parts) == 3


def test_a_folder_may_move(folder):
    shutil.move(folder, "elsewhere")
    assert Runner("elsewhere").run([np.load(DIGIT)])[0].argmax() == 6


def test_parts_that_were_edited_wrongly_are_not_saved(folder):
    parts, before = Partition.load(folder), files(folder)
    block = parts.parts[0].graph.main
    convolution = next(x for x in block.operators if "stride" in x.attributes)
    convolution.attributes["stride"] = (0, 1)
    with pytest.raises(TosaLowerError, match=r"part 00-target: .*stride must be at least 1"):
        parts.save(folder)
    convolution.attributes["stride"], block.outputs[0].name = (1, 1), "renamed"
    with pytest.raises(TosaLowerError, match="which nothing before it gives"):
        parts.save(folder)
    assert files(folder) == before


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("inspect m.mlir", "this is MLIR"),
        ("check generic.mlir", "this is MLIR"),
        ("partition m.mlir --target all -o other", "this is MLIR"),
        ("run parts/manifest.json -o out", "give its folder"),
        ("convert parts/01-host.tosa -o x.mlir --target pro-int", "`check` and `partition`"),
        (f"inspect {DIGITS} --dot", "convert the model first"),
    ],
)
def test_the_wrong_kind_of_file_gets_advice(folder, digits, capsys, command, advice):
    serializer.write(digits.parts[1].graph, "m.mlir")
    serializer.write(digits.parts[1].graph, "generic.mlir", format="mlir-generic")
    assert main(command.split()) == 2
    assert advice in capsys.readouterr().err
