"""`run` on real values, images and labels. The oracle is LiteRT on its reference kernels."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from PIL import Image

from testkit.tflite_builder import Model
from tosa_lower import Runner, convert
from tosa_lower.cli import main
from tosa_lower.errors import InputError

EXAMPLES, RELEASE = Path("examples").resolve(), Path("tests/releases/0.1.0").resolve()
DIGITS = (EXAMPLES / "digits_int8.tflite").read_bytes()
CODES = np.load(EXAMPLES / "digit.npy")
PIXELS = CODES.view(np.uint8) ^ 128


def litert(model, *inputs):
    kernels = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


@pytest.fixture(scope="module")
def graph():
    return convert(DIGITS, match="litert").to_bytes()


@pytest.fixture
def run(graph, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("digits.tosa").write_bytes(graph)

    def call(arguments, status=0, command="run"):
        capsys.readouterr()
        assert main([command, *shlex.split(arguments)]) == status
        return capsys.readouterr()

    return call


def test_probabilities_from_float64_without_a_batch_axis(run):
    np.save("real.npy", PIXELS[0] / 255)
    out, err = run("digits.tosa --input real.npy --real -o out")
    assert (out, err) == ('out/scores.npy: "scores" fp32[1, 10]\n', "")
    expected = (litert(DIGITS, CODES)[0].astype(np.float32) + 128) / 256
    np.testing.assert_array_equal(np.load("out/scores.npy"), expected, strict=True)
    assert expected.argmax() == 6


@pytest.mark.parametrize(
    ("dtype", "scale", "zero_point"),
    [("int8", 0.25, -3), ("int8", 0.0173, 127), ("uint8", 1 / 127.5, 128), ("int16", 0.003, 0)],
)
def test_real_values_are_quantized_and_dequantized_as_litert_does(dtype, scale, zero_point):
    steps = np.arange(-520, 520) / 2
    ties = (steps * np.float32(scale)).astype(np.float32)
    x = np.concatenate(
        [ties, np.nextafter(ties, 9), np.nextafter(ties, -9), np.float32([1e3, -1e3])]
    )
    whole, core = Model(), Model()
    codes = whole.tensor(dtype, x.shape, scale, zero_point)
    whole.op("QUANTIZE", [whole.input("float32", x.shape)], codes)
    whole.output(whole.op("DEQUANTIZE", [codes], whole.tensor("float32", x.shape)))
    runner = Runner(convert(core.output(core.input(dtype, x.shape, scale, zero_point)).to_bytes()))
    with pytest.warns(UserWarning, match="which saturate"):
        (result,) = runner.run([x], real=True)
    np.testing.assert_array_equal(result, litert(whole.to_bytes(), x)[0], strict=True)
    with pytest.warns(UserWarning, match="which saturate"):
        assert runner.run([np.full(x.shape, np.inf)], real=True)[0][0] == result.max()
    with pytest.raises(InputError, match="NaN"):
        runner.run([x * np.nan], real=True)


@pytest.mark.parametrize(
    ("name", "array", "flags"),
    [
        ("x.npy", CODES[0], ""),
        ("x.npy", CODES[0, :, :, 0], ""),
        ("x.npy", CODES[..., 0], ""),
        ("x.npy", CODES.astype(np.int64), ""),
        ("x.npy", np.asfortranarray(CODES.astype(">i4")), ""),
        ("x.bin", CODES, ""),
        ("x.bin", (PIXELS / 255).astype(np.float32), "--real"),
        ("x.png", PIXELS[0, :, :, 0], ""),
        ("x.png", PIXELS[0, :, :, 0], "--image-range 0 1"),
        ("x.png", PIXELS[0, :, :, 0], "--image-range 10 520 --image-mean 10 --image-std 510"),
    ],
)
def test_forms_of_one_input(run, name, array, flags):
    writers = {
        "npy": np.save,
        "bin": lambda n, a: a.tofile(n),
        "png": lambda n, a: Image.fromarray(a).save(n),
    }
    writers[name[-3:]](name, array)
    assert run(f"digits.tosa -i {name} --dump dump {flags}").err == ""
    np.testing.assert_array_equal(np.load("dump/image.npy"), CODES, strict=True)


@pytest.mark.parametrize(
    ("array", "flags", "remedy"),
    [
        (PIXELS / 255, "", "got float64; if these are real values, use --real"),
        (PIXELS.astype(np.int64), "", "does not fit int8; if these are real values, use --real"),
        (CODES.transpose(0, 3, 1, 2), "", "channels first; save array.transpose(0, 2, 3, 1)"),
        (CODES.reshape(64), "", "save array.reshape(1, 8, 8, 1)"),
        (np.zeros((5, 64), np.int8), "", "save array.reshape(-1, 1, 8, 8, 1)"),
        (CODES * 1j, "--real", "no real numbers"),
        (CODES.astype(str), "--real", "no real numbers"),
    ],
)
def test_what_is_ambiguous_gets_a_remedy(run, array, flags, remedy):
    np.save("x.npy", array)
    assert remedy in run(f"digits.tosa -i x.npy -o out {flags}", 2).err


def test_raw_floats_are_not_taken_for_four_samples(run):
    CODES.astype(np.float32).tofile("x.bin")
    assert "as float32, use --real" in run("digits.tosa -i x.bin -o out", 2).err


def test_float64_for_a_float_input_must_fit(run):
    m = Model()
    m.output(m.op("NEG", [m.input("float32", (1, 2))], m.tensor("float32", (1, 2), name="y")))
    convert(m.to_bytes()).save("neg.tosa")
    np.save("x.npy", [0.1, np.inf])
    run("neg.tosa -i x.npy -o out")
    np.testing.assert_array_equal(np.load("out/y.npy"), -np.float32([[0.1, np.inf]]), strict=True)
    np.save("x.npy", [0.1, 1e39])
    assert "1e+39 does not fit fp32" in run("neg.tosa -i x.npy -o out", 2).err


def test_uint8_for_int8_is_the_same_bytes_with_one_warning(run, graph):
    np.save("x.npy", PIXELS.repeat(3, axis=0))
    err = run("digits.tosa -i x.npy -o out").err
    assert err.count("\n") == 1 and "warning" in err and "--real" in err
    (expected,) = litert(DIGITS, PIXELS.view(np.int8))
    np.testing.assert_array_equal(np.load("out/scores.npy")[:1], expected)
    with pytest.warns(UserWarning, match="real=True"):
        Runner(graph).run([PIXELS])
    assert run(f"{RELEASE}/digits.tosa -i x.npy -o out").err == ""
    convert(RELEASE / "uint8.tflite").save("uint8.tosa")
    assert run(f"uint8.tosa -i {RELEASE}/uint8.npz -o out").err == ""


def test_a_graph_without_a_sound_description_gives_no_real_values(run, graph):
    np.save("real.npy", PIXELS / 255)
    Image.fromarray(PIXELS[0, :, :, 0]).save("x.png")
    Path("damaged.tosa").write_bytes(graph.replace(b'"zero_point":-128', b'"zero_point":-127'))
    for name, why in ((RELEASE / "digits.tosa", "no description"), ("damaged.tosa", "or damaged")):
        assert why in run(f"{name} -i real.npy --real -o out", 2).err
        assert why in run(f"{name} -i x.png --image-range 0 1 -o out", 2).err
        run(f"{name} -i x.png -o out")
        assert np.load("out/scores.npy").argmax() == 6
    assert "description is not used" in run("damaged.tosa -i x.png -o out").err
    assert "description is not used" in run("damaged.tosa", command="inspect").out


@pytest.mark.parametrize("is_described", [True, False])
def test_a_uint8_model_gets_its_pixels_and_ranks_its_scores_unsigned(run, is_described):
    m = Model()
    x = m.input("uint8", (1, 2, 2, 1), 0.5, 3, name="x")
    m.output(m.op("RESHAPE", [x, m.constant([1, 4], "int32")], m.like(x, (1, 4), name="y")))
    converted = convert(m.to_bytes())
    converted.graph.description = converted.description if is_described else None
    converted.save("g.tosa")
    Image.fromarray(np.uint8([[0, 127], [200, 5]])).save("x.png")
    Path("labels.txt").write_text("2")
    assert "top-1 accuracy: 100.00%" in run("g.tosa -i x.png -o out --labels labels.txt").out
    assert np.load("out/y.npy").view(np.uint8).tolist() == [[0, 127, 200, 5]]


def test_signature_names_do_wherever_names_do(run):
    m = Model()
    a, b = (m.input("float32", (2,), name=f"serving_default_args_{i}:0") for i in range(2))
    y, z = (m.tensor("float32", (2,), name=f"PartitionedCall:{i}") for i in range(2))
    m.output(m.op("SUB", [a, b], y), m.op("NEG", [b], z))
    m.signature("step", {"token": a, "cache": b}, {"logits": y, "cache": z}).save(Path("m.tflite"))
    given = {"cache": np.float32([1, 2]), "token": np.float32([10, 30])}
    expected = Interpreter("m.tflite").get_signature_runner()(**given)

    report = json.loads(run("m.tflite -o g.tosa --json", command="convert").out)["models"][0]
    assert [entry["signature_name"] for entry in report["outputs"]] == ["logits", "cache"]
    for file in ("m.tflite", "g.tosa"):
        assert 'signature name "token"' in run(f"{file} --summary", command="inspect").out
    runner = Runner("g.tosa")
    np.testing.assert_equal(runner.run_tensors(given, ["cache", "logits"]), expected)
    with pytest.raises(InputError, match="given twice"):
        runner.run({**given, a.name: given["token"]})
    np.savez("both.npz", **given)
    for name, array in given.items():
        np.save(f"{name}.npy", array)
    for inputs in ("-i both.npz", "-i cache=cache.npy -i token=token.npy"):
        run(f"g.tosa {inputs} -o out --signature-names")
        np.testing.assert_equal({name: np.load(f"out/{name}.npy") for name in expected}, expected)
        run(f"m.tflite g.tosa {inputs}", command="verify")
    np.save("label.npy", 1)
    assert "--scores" in run("g.tosa -i both.npz --labels label.npy", 2).err
    assert "(1 of 1)\ntop-5" in run("g.tosa -i both.npz --labels label.npy --scores logits").out


def test_folders_that_share_only_some_names_get_a_warning(run):
    m = Model()
    inputs = [m.input("float32", (1,)) for _ in range(2)]
    convert(m.output(m.op("SUB", inputs, m.tensor("float32", (1,)))).to_bytes()).save("g.tosa")
    for folder, names in {"a": "123", "same": "123", "other": "xyz", "part": "134"}.items():
        Path(folder).mkdir()
        for name in names:
            np.save(f"{folder}/{name}.npy", np.float32([1]))
    assert run("g.tosa -i a -i same -o out").err == run("g.tosa -i a -i other -o out").err == ""
    assert "a/2.npy goes with part/3.npy" in run("g.tosa -i a -i part -o out").err


def test_names_in_any_script_survive(run):
    names = ["猫", "犬", "кошка", "बिल्ली", "café", "می\u200cرود", "字" * 80]
    Path("in").mkdir()
    for name in names:
        np.save(f"in/{name}.npy", CODES)
    run("digits.tosa -i in -o out")
    assert {path.name for path in Path("out").iterdir()} == {name[:76] for name in names}


def oracle_ranks():
    """Where LiteRT puts the right class of each of the example's digits."""
    rows = [line.split(",") for line in (EXAMPLES / "labels.csv").read_text().split()[1:]]
    for file, label in rows:
        pixels = np.asarray(Image.open(EXAMPLES / "digits" / file))
        (scores,) = litert(DIGITS, (pixels ^ 128).view(np.int8).reshape(CODES.shape))
        yield (
            file,
            label,
            np.argsort(-scores[0].astype(int), kind="stable").tolist().index(int(label)),
        )


def test_the_documented_accuracy_is_the_oracles(run):
    page = (EXAMPLES.parent / "docs" / "real-data.md").read_text()
    Path("examples").symlink_to(EXAMPLES)
    for line in page.split("```sh\n")[1].split("```")[0].splitlines():
        _, command, arguments = line.split(maxsplit=2)
        out = run(arguments, command=command).out
    assert out == page.split("```text\n")[1].split("```")[0]
    ranks = np.array([rank for _, _, rank in oracle_ranks()])
    assert 0 < np.mean(ranks < 1) < 1
    for k in (1, 5):
        assert (
            f"top-{k} accuracy: {np.mean(ranks < k):.2%} ({np.sum(ranks < k)} of {ranks.size})"
            in out
        )


WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


@pytest.mark.parametrize(
    ("folder_of", "flags"),
    [
        (str, "-i in --labels"),
        (str, "--labels in"),
        (lambda label: f"{label}_{WORDS[label]}", "-i in --labels in"),
        (WORDS.__getitem__, "-i in --labels --classes names.txt"),
    ],
)
def test_class_subfolders(run, folder_of, flags):
    ranks = list(oracle_ranks())
    for file, label, _ in ranks:
        Path("in", folder_of(int(label))).mkdir(parents=True, exist_ok=True)
        shutil.copy(EXAMPLES / "digits" / file, Path("in", folder_of(int(label))))
    Path("names.txt").write_text("\n".join(WORDS))
    accuracy = json.loads(run(f"digits.tosa --json {flags}").out)["accuracy"]
    assert accuracy["top1"] == np.mean([rank < 1 for _, _, rank in ranks])
    assert accuracy["top5_correct"] == sum(rank < 5 for _, _, rank in ranks)


@pytest.mark.parametrize("separator", [",", ": ", ":"])
def test_one_image_finds_its_row_of_the_labels(run, separator):
    Image.fromarray(PIXELS[0, :, :, 0]).save("six.png")
    Path("labels.txt").write_text(f"one.png{separator}1\nsix.png{separator}6\n")
    assert "top-1 accuracy: 100.00%" in run("digits.tosa -i six.png --labels labels.txt").out


def test_formats_that_are_not_read_get_a_remedy(run):
    Image.fromarray(PIXELS[0, :, :, 0]).save("six.bmp")
    np.savez("both.npz", x=CODES, y=[6])
    np.save("x.npy", CODES)
    assert "only PNG and JPEG" in run("digits.tosa -i six.bmp -o out", 2).err
    assert "under the name of its input" in run("digits.tosa -i both.npz -o out", 2).err
    assert "as .csv or .npy" in run("digits.tosa -i x.npy --labels both.npz", 2).err
