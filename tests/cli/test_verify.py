import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from testkit.verifying import DIGITS, adder, damaged, running_sum, two_dense_layers
from tosa_lower import Runner, convert
from tosa_lower.cli import main
from tosa_lower.tosa_ir import Op


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DIGITS, "m.tflite")
    convert(DIGITS).save("m.tosa")
    Path("bad.tosa").write_bytes(damaged(DIGITS, 2, Op.CONV2D, 1, np.negative))
    images = np.random.default_rng(0).integers(-128, 128, (3, 1, 8, 8, 1), np.int8)
    np.save("stack.npy", images)
    np.savez("one.npz", image=images[0])
    for folder in ("arrays", "pictures"):
        Path(folder).mkdir()
    for number, image in enumerate(images[:2]):
        np.save(f"arrays/{number}.npy", image)
        Image.fromarray(image.view("u1").reshape(8, 8) ^ 128).save(f"pictures/{number}.png")


@pytest.fixture
def run(capsys):
    def call(arguments, status=0):
        capsys.readouterr()
        assert main(["verify", *shlex.split(arguments)]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else out + err

    return call


def test_a_right_file(run):
    assert run("m.tflite m.tosa").endswith(
        "exact: m.tosa equals TFLite Micro on 8 inputs (sampled, seed 0);"
        " 0 layers proved, 8 sampled, 0 not compared\n"
    )
    report = run("m.tflite m.tosa --json")
    assert (report["version"], report["verdict"], report["first_divergence"]) == (1, "exact", None)


def test_a_wrong_file(run):
    found = run("m.tflite bad.tosa --json --html out/r.html", 1)["first_divergence"]
    assert (found["operator"], found["type"], found["name"]) == (2, "CONV_2D", "pointwise")
    assert "operator 2 CONV_2D" in Path("out/r.html").read_text()
    text, element = run("m.tflite bad.tosa --layers", 1), found["element"]
    for part in (
        'first divergence: operator 2 CONV_2D "pointwise"',
        f"{found['difference']['differing']:,} of 1,024 elements differ",
        f"expected {element['expected']}, actual {element['actual']}",
        f"multiplier {element['multiplier']} / 2^shift {element['shift']}",
        "= CONV2D(%depthwise",
        "3 ADD                  inherits",
    ):
        assert part in text


def test_match_follows_the_oracle_unless_it_is_given(run):
    Path("dense.tflite").write_bytes(two_dense_layers())
    assert run("dense.tflite --oracle litert --json")["match"] == "litert"
    text = run("dense.tflite --oracle litert --match micro", 1)
    assert "fully-connected rounding" in text
    assert "Convert with --match litert" in text


@pytest.mark.parametrize(
    ("given", "samples"),
    [("stack.npy", 3), ("one.npz", 1), ("arrays", 2), ("pictures", 2), ("image=pictures/0.png", 1)],
)
def test_inputs(run, given, samples):
    report = run(f"m.tflite --input {given} --json")
    assert (report["samples"], report["seed"]) == (samples, None)


def test_images_are_scaled_as_stated(run):
    arrays, pictures = (run(f"m.tflite -i {x} --json") for x in ("arrays", "pictures"))
    assert arrays["layers"] == pictures["layers"]
    assert "pixels 0 to 255 become the codes -128 to 127" in pictures["notes"][0]
    dim = run("m.tflite -i pictures --image-range -1 0.5 --json")
    assert "the real values -1 to 0.5" in dim["notes"][0]
    assert dim["layers"] != arrays["layers"]


def test_what_run_dumps_can_be_verified(run):
    assert main(["run", "bad.tosa", "-i", "stack.npy", "--dump", "dump"]) == 0
    report = run("m.tflite m.tosa --against dump --json", 1)
    assert (report["samples"], report["first_divergence"]["operator"]) == (3, 2)


def test_steps(run):
    Path("sum.tflite").write_bytes(running_sum())
    assert "on 1 stream of 20 steps" in run("sum.tflite --steps 20 --state io")


def reproduce(run, monkeypatch):
    """What the command in a reproducer's README finds."""
    monkeypatch.chdir("bug")
    lines = Path("README.txt").read_text().splitlines()
    (command,) = (line for line in lines if line.startswith("  tosa-lower verify "))
    return run(command.removeprefix("  tosa-lower verify ") + " --json", 1)


def test_a_reproducer_holds_one_layer_that_fails_the_same_way(run, monkeypatch):
    found = run("m.tflite bad.tosa --reproducer bug --json", 1)["first_divergence"]
    again = reproduce(run, monkeypatch)
    assert [layer["name"] for layer in again["layers"]] == ["pointwise"]
    assert again["first_divergence"]["element"] == found["element"]
    assert Path("layer.tflite").stat().st_size < DIGITS.stat().st_size / 4
    (actual,) = Runner("layer.tosa").run([np.load("input0.npy")])
    np.testing.assert_array_equal(actual, np.load("actual.npy"))
    assert np.count_nonzero(actual != np.load("expected.npy")) == found["difference"]["differing"]


@pytest.mark.parametrize(
    ("model", "damage"),
    [
        (adder("uint8"), (1, Op.RESCALE, 1, lambda multiplier: multiplier // 2)),
        (two_dense_layers(("../x", "../../\x1b[2J", "<script>")), (1, Op.CONV2D, 1, np.negative)),
        (running_sum(), (3, Op.MUL, 1, np.negative)),
    ],
    ids=["uint8", "names", "state"],
)
def test_reproducers_of_inner_layers(run, monkeypatch, tmp_path, model, damage):
    Path("x.tflite").write_bytes(model)
    Path("x.tosa").write_bytes(damaged(model, *damage))
    before = {*tmp_path.parent.glob("*"), *tmp_path.glob("*")}
    assert "\x1b" not in run("x.tflite x.tosa --reproducer bug --layers", 1)
    assert {*tmp_path.parent.glob("*"), *tmp_path.glob("*")} - before == {tmp_path / "bug"}
    assert [layer["status"] for layer in reproduce(run, monkeypatch)["layers"]] == ["differs"]


def test_a_backends_fault_is_reproduced_from_its_dump(run, monkeypatch):
    assert main(["run", "bad.tosa", "-i", "one.npz", "--dump", "dump"]) == 0
    run("m.tflite m.tosa --against dump --reproducer bug", 1)
    assert reproduce(run, monkeypatch)["first_divergence"]["name"] == "pointwise"


def test_no_reproducer_is_written_for_a_right_file(run):
    assert "no reproducer was written" in run("m.tflite --reproducer bug")
    assert not Path("bug").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.tflite", "absent.tflite: cannot read"),
        ("m.tosa m.tflite", "m.tosa: this is a TOSA graph"),
        ("m.tflite m.tflite", "m.tflite: "),
        ("m.tflite --against absent", "absent: cannot read"),
        ("m.tflite --against arrays --exhaustive", "cannot go with --against"),
        ("m.tflite -i absent.png", "absent.png: cannot read"),
        ("m.tflite -i stack.npy -i pictures", "no input is left"),
        ("m.tflite --image-range 0 1", "needs a PNG or JPEG"),
        ("m.tflite m.tosa --html m.tosa", "being verified"),
        ("m.tflite --reproducer m.tosa", "must name a folder"),
    ],
)
def test_a_wrong_call_gets_one_message(run, arguments, message):
    text = run(arguments, 2)
    assert message in text
    assert text.count("\n") == 1
