"""Targets from files and from `Target.define`, and the commands that obey them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tosa_lower
from testkit.arm import run_on_arm
from testkit.tosa_graphs import small_network
from tosa_lower import Target, convert, serializer, supports
from tosa_lower.armnn_graph import DataType, TensorInfo, layers
from tosa_lower.cli import main
from tosa_lower.conformance import generate
from tosa_lower.errors import InputError, UnsupportedError
from tosa_lower.tosa_ir import Builder, DType, Op, check

DIGITS = Path(__file__).parents[2] / "examples" / "digits_int8.tflite"
PRESETS = Path(tosa_lower.__file__).parent / "tosa_ir" / "presets"
RULE = '[[constraints]]\noperators = ["conv2d"]\n'


@pytest.fixture
def written(tmp_path):
    def write(text, name="npu.toml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(tmp_path / name)

    return write


def refused(target):
    """Of CONV2D (3 by 3, from 32 channels to 4, with 1,152 weights), RESCALE, CLAMP and RESHAPE."""
    violations = check(small_network(), target).violations
    assert {violation.kind for violation in violations} <= {"target"}
    return " ".join(dict.fromkeys(violation.op.name.lower() for violation in violations))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('operators = ["conv2d", "RESCALE:int32", "clamp:int16"]', "clamp reshape"),
        ('avoid = ["clamp"]', "clamp"),
        ('operators = []\nallow = ["clamp"]', "conv2d rescale reshape"),
        ('types = ["int8"]', "conv2d rescale"),
        ('types = ["int8", "int32"]', ""),
        ("[limits]\nkernel = 3\nstride = 1\nrank = 4\nchannels = 32\ntensor_bytes = 1152", ""),
        ("[limits]\nkernel = 2", "conv2d"),
        ("[limits]\nstride = 0", "conv2d"),
        ("[limits]\nrank = 3", "conv2d rescale clamp reshape"),
        ("[limits]\nchannels = 31", "conv2d"),
        ("[limits]\nchannels = 3", "conv2d rescale clamp"),
        ("[limits]\ntensor_bytes = 255", "conv2d rescale"),
        ("[limits]\ntensor_elements = 64", "conv2d"),
        ('[limits."clamp reshape"]\nrank = 3', "clamp reshape"),
        ("[limits.conv2d]\nuser.rank = 3", "conv2d"),
        (RULE + 'quantity = "channels"\nmultiple_of = 64', "conv2d"),
        (RULE + 'quantity = "channels"\nmultiple_of = 16', ""),
        (RULE + 'quantity = "kernel"\nleast = 4', "conv2d"),
        (RULE + 'quantity = "stride"\none_of = [1, 2]', ""),
        (RULE + 'quantity = "stride"\nnone_of = [1]', "conv2d"),
        (RULE + 'quantity = "acc_type"\none_of = ["INT32"]', ""),
        (RULE + 'quantity = "kernel"\nmost = 1\nwhen.user.operator = "rescale"', "conv2d"),
    ],
)
def test_each_key_takes_effect(written, text, expected):
    assert refused(written(f'base = "all"\n{text}')) == expected


def test_a_target_from_nothing_has_what_its_types_need(written):
    target = Target.parse(written('types = ["int8", "int16", "int32"]\nextensions = "doubleround"'))
    assert (target.name, target.profiles) == ("npu", {"PRO-INT"})
    assert target.extensions == {"EXT-INT16", "EXT-DOUBLEROUND"}
    assert target == Target.define(
        "npu", types=["int8", DType.INT16, "int32"], extensions=["doubleround"]
    )
    assert not Target.define("x", base="all", types=["int8"]).has("pro-fp")


def test_a_base_is_found_beside_the_file_and_changes_may_follow(written):
    written('base = "ethos-u55+gather"\navoid = ["table"]', "first-one.toml")
    path = written(b'\xef\xbb\xbfbase = "first-one.toml-abs"\r\nallow = ["table:int8"]\r\n')
    target = Target.parse(f"{path}+scatter-clz")
    assert target.name == "npu+scatter-clz"
    assert [target.allows(op) for op in (Op.GATHER, Op.SCATTER, Op.ABS, Op.CLZ)] == [1, 1, 0, 0]
    assert target.allows(Op.TABLE, DType.INT8) and not target.allows(Op.TABLE, DType.INT16)
    assert Target.parse(Path(path)) == Target.parse(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("operater = []", '"operater" is no key of a target; did you mean "operators"'),
        (
            'operators = ["conv2"]',
            'operators: "conv2" is no operator of TOSA; did you mean "conv2d"',
        ),
        ('operators = ["conv2d:int32"]\nbase = "all"', "TOSA has no CONV2D with an input of int32"),
        ('avoid = ["add:int8"]', "avoid: TOSA has no ADD with an input of int8"),
        ('types = ["float32"]', 'did you mean "fp32"'),
        ("[limits.conv2d]\ninput_channels = 8", 'did you mean "channels"'),
        ('types = ["uint8"]', 'types: "uint8" is no type'),
        ("types = 8", "types: expected a list"),
        ('types = ["int8"]\nprofiles = ["pro-fp"]', "lists none for PRO-FP"),
        ('extensions = ["int15"]', 'did you mean "int16"'),
        ('constant_weights = "no"', "constant_weights: expected true or false"),
        ('base = "u55"', 'base: target "u55"'),
        ('base = "npu.toml"', "form a circle"),
        ('base = "other.toml"', "other.toml: cannot read"),
        ("", "it has no profile"),
        ("\n\nbase = all", "not valid TOML.*line 3"),
        ('base = "all"'.encode("utf-16"), "not in UTF-8"),
        ("[limits]\nkernal = 3", 'limits: "kernal" is no quantity.*did you mean "kernel"'),
        ('[limits]\nkernel = "3"', "must be a whole number"),
        ("[limits]\nkernel = [3, 3]", "must be a whole number"),
        ("[limits]\nkernel = -1", "negative"),
        ("[limits]\nmode = 1", "not a number"),
        ('[limits]\navoid = ["add"]', "move it above"),
        ("[limits.add]\nkernel = 3", 'limits: add: ADD has no "kernel"'),
        ("[constraints]\nmost = 3", r"write \[\[constraints\]\]"),
        (RULE + 'quantity = "kernel"\nmots = 3', 'number 1: "mots" is no key of a constraint'),
        (RULE + "most = 3", 'lacks the key "quantity"'),
        (RULE + 'quantity = "acc_type"\none_of = ["int23"]', 'did you mean "int32"'),
        (RULE + 'quantity = "padded"\none_of = ["false"]', "true or false"),
        (RULE + 'quantity = "stride"\none_of = 2', "must be a list"),
    ],
)
def test_a_mistake_is_named(written, text, message):
    with pytest.raises(InputError, match=rf"npu\.toml: .*{message}"):
        Target.parse(written(text))


@pytest.mark.parametrize("name", ["ethos-u55", "ethos-u85"])
def test_a_copy_of_a_preset_is_the_preset(written, name):
    copy = written((PRESETS / f"{name}.toml").read_text(), f"{name}.toml")
    assert Target.parse(copy) == Target.parse(name)


def test_the_presets_agree_on_what_they_share():
    first, second = (
        path.read_text().split("# Limits ")[1] for path in sorted(PRESETS.glob("*.toml"))
    )
    assert first == second and "[[constraints]]" in first


def test_the_default_target_reads_no_toml():
    code = f"import sys, tosa_lower as t; t.convert({str(DIGITS)!r}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "tosa_lower.tosa_ir.target" in loaded
    assert not [name for name in loaded if "toml" in name or "partition" in name]


class WithoutClamp(Target):
    def allows(self, op, dtype=None):
        return op is not Op.CLAMP and super().allows(op, dtype)


WITHOUT_CLAMP = [
    WithoutClamp(),
    Target.define("mine", base="all", predicate=lambda op: op.op is not Op.CLAMP or "no clamps"),
    Target.define("mine", base="all", limits={"clamp": {"rank": 0}}),
]


@pytest.mark.parametrize("target", WITHOUT_CLAMP, ids=["subclass", "predicate", "limit"])
def test_everything_obeys_a_target(target, tmp_path):
    assert refused(target) == "clamp"
    relu, info = (
        layers.Activation(layers.ActivationFunction.RELU),
        TensorInfo((4,), DataType.FLOAT32),
    )
    assert supports(relu, info) and "CLAMP" in supports(relu, info, target=target).reason
    chosen = {"kinds": ["operator"], "operators": ["clamp", "abs"], "types": ["fp16"]}
    everything = generate(tmp_path, target=Target(target.name), **chosen)
    names = generate(tmp_path, target=target, jobs=2 if target.predicate else 1, **chosen)
    assert names and len(names) < len(everything)
    for path in tmp_path.rglob("*.tosa"):
        assert check(serializer.read(path), target).violations == []


def test_predicates_add_up_and_must_answer():
    both = Target.define("x", base=WITHOUT_CLAMP[1], predicate=lambda op: op.op is not Op.RESHAPE)
    assert refused(both) == "clamp reshape"
    assert "refuses it: no clamps" in str(check(small_network(), both).violations[0])
    with pytest.raises(InputError, match="returned None for CONV2D"):
        refused(Target(predicate=lambda op: None))


def test_an_operator_that_a_predicate_refuses_takes_another_form():
    """The oracle is Arm's reference model."""
    b = Builder()
    graph = b.graph(b.bitwise_not(b.input("x", DType.INT32, (3,))))
    target = Target(predicate=lambda op: op.op is not Op.BITWISE_NOT)
    (part,) = tosa_lower.partition(graph, target).parts
    (result,) = run_on_arm(serializer.to_bytes(part.graph), [np.array([0, -5, 7], np.int32)])
    assert part.on_target and result.tolist() == [-1, 4, -8]


def test_the_commands_take_a_file(written, tmp_path, capsys):
    graph, path = str(tmp_path / "m.tosa"), written('base = "pro-int"\nlimits.kernel = 2')
    assert main(["convert", str(DIGITS), "-o", graph]) == 0
    capsys.readouterr()
    assert main(["check", graph, "--target", f"{path}+doubleround", "--json"]) == 1
    violations = json.loads(capsys.readouterr().out)["violations"]
    assert {v["op"] for v in violations} >= {"CONV2D"}
    assert all("kernel to be at most 2" in v["rule"] for v in violations)
    with pytest.raises(UnsupportedError, match="kernel to be at most 2"):
        convert(DIGITS, target=path)
    roomy = written('base = "all"\nlimits.kernel = 9')
    assert "target" not in convert(DIGITS, target=roomy).description.conversion
