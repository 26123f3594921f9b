import sys
from dataclasses import dataclass

import numpy as np
import pytest

from testkit.layer_check import F32, S8, check, network_of, sample
from testkit.tflite_builder import Model
from tosa_lower import Plugin, Runner, convert, supports
from tosa_lower.armnn_graph import Descriptor, layers
from tosa_lower.cli import main
from tosa_lower.errors import InputError, MappingError, UnsupportedError

X = sample(F32, (2, 3))
SOURCE = """
from tosa_lower import Plugin
from tosa_lower.armnn_graph import layers

plugin = Plugin("ceiling")
plugin.maps(layers.ElementwiseUnary, override=True)(lambda b, layer, x: b.tosa.ceil(x.value))
"""


@dataclass(frozen=True)
class Scale(Descriptor):
    factor: float

    def infer(self, x):
        return x


def scaled(b, layer, x):
    return b.mul(x.value, layer.factor)


def mapping(name, layer_type, function, **options):
    plugin = Plugin(name)
    plugin.maps(layer_type, **options)(function)
    return plugin


def importing(name, operator, function, **options):
    plugin = Plugin(name)
    plugin.imports(operator, **options)(function)
    return plugin


def model(operator="FLOOR"):
    m = Model()
    ends = [m.input("float32", (2, 3))], m.tensor("float32", (2, 3))
    return m.output(
        m.op(operator, *ends) if operator.isupper() else m.custom(operator, *ends, b"\3")
    )


def result(source, *plugins):
    return Runner(convert(source.to_bytes(), plugins=plugins)).run([X.data])[0]


def test_a_new_layer_is_known_only_where_its_plugin_is_passed():
    plugin = mapping("scale", Scale, scaled)
    check(Scale(2.0), lambda x: 2 * x, X, plugins=[plugin], steps=0)
    assert supports(Scale(2.0), X.info, plugins=[plugin, plugin])
    assert supports(Scale(2.0), X.info).reason == "Scale has no mapping"


def test_a_custom_operator_can_bring_its_own_layer():
    plugin = mapping("scale", Scale, scaled)
    plugin.imports("Times")(lambda op: op.result(Scale(op.custom_options[0]), op.input(0)))
    np.testing.assert_array_equal(result(model("Times"), plugin), 3 * X.data)
    with pytest.raises(UnsupportedError, match="Times"):
        result(model("Times"))


@pytest.mark.parametrize("layer_type", [layers.ElementwiseUnary, layers.Floor])
def test_an_override_must_say_so_and_can_build_on_the_standard_mapping(layer_type):
    def plus_one(b, layer, x):
        return b.add(b.lower(layer, x).value, 1.0)

    net = network_of(layers.Floor(), X)
    before = convert(net).to_bytes()
    with pytest.raises(InputError, match=r'"mine" maps .* must say override=True'):
        convert(net, plugins=[mapping("mine", layer_type, plus_one)])
    plugin = mapping("mine", layer_type, plus_one, override=True)
    check(layers.Floor(), lambda x: np.floor(x) + 1, X, plugins=[plugin], steps=0)
    assert convert(net).to_bytes() == before


@pytest.mark.parametrize("match", ["micro", "litert"])
def test_an_override_is_used_for_quantized_layers_too(match):
    plugin = mapping("first", layers.Division, lambda b, layer, x, y: x.value, override=True)
    x = sample(S8, (2, 3))
    check(layers.Division(), lambda x, y: x, x, x, output=x.info, plugins=[plugin], match=match)


def test_a_builtin_operator_is_replaced_only_explicitly():
    def negated(op):
        return op.result(layers.ElementwiseUnary("neg"), op.input(0))

    with pytest.raises(InputError, match="override=True"):
        importing("mine", "FLOOR", negated)
    plugin = importing("mine", "FLOOR", negated, override=True)
    np.testing.assert_array_equal(result(model(), plugin), -X.data)
    np.testing.assert_array_equal(result(model()), np.floor(X.data))


@pytest.mark.parametrize(
    "make",
    [
        lambda name: mapping(name, Scale, scaled),
        lambda name: mapping(name, layers.Floor, scaled, override=True),
        lambda name: importing(name, "Times", print),
    ],
)
def test_two_plugins_may_not_claim_the_same_thing(make):
    with pytest.raises(InputError, match=r'"one".*"two"|"two".*"one"'):
        result(model(), make("one"), make("two"))


def test_one_plugin_may_not_claim_a_thing_twice():
    with pytest.raises(InputError, match="maps Scale twice"):
        mapping("one", Scale, scaled).maps(Scale)(scaled)
    with pytest.raises(InputError, match="imports Times, which is imported already"):
        importing("one", "Times", print).imports("Times")
    with pytest.raises(InputError, match="not a Descriptor class"):
        mapping("one", Scale(1.0), scaled)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda b, layer, x: 1 / 0, "raised ZeroDivisionError"),
        (lambda b, layer: None, "raised TypeError"),
        (lambda b, layer, x: b.tosa.bitwise_not(x.value), "raised InvalidGraphError: BITWISE_NOT"),
        (lambda b, layer, x: None, "returned NoneType, not TOSA values"),
        (lambda b, layer, x: x, "returned Operand"),
        (lambda b, layer, x: b.reshape(x.value, [6]), r"returned \w+\[6\], not \w+\[2, 3\]"),
        (lambda b, layer, x: [x.value, x.value], "returned"),
        (lambda b, layer, x: type(x.value)("", x.dtype, x.shape), "used a value that is neither"),
    ],
)
def test_a_mappings_bug_is_reported_with_the_plugins_name(function, message):
    blame = f'layer 0 Scale: a bug in plug-in "buggy": its mapping of Scale {message}'
    plugins = [mapping("buggy", Scale, function)]
    with pytest.raises(MappingError, match=blame):
        convert(network_of(Scale(1.0), X), plugins=plugins)
    with pytest.raises(MappingError, match="buggy"):
        supports(Scale(1.0), X.info, plugins=plugins)


def test_a_mappings_refusal_is_no_bug():
    def refusing(b, layer, x):
        raise UnsupportedError("only on Tuesdays")

    answer = supports(Scale(1.0), X.info, plugins=[mapping("picky", Scale, refusing)])
    assert answer == (False, "only on Tuesdays")


@pytest.mark.parametrize(
    ("function", "message"), [(lambda op: {}[0], "raised KeyError"), (lambda op: 1, "returned int")]
)
def test_an_imports_bug_is_reported_with_the_plugins_name(function, message):
    with pytest.raises(MappingError, match=f'plug-in "buggy": its import of Times {message}'):
        result(model("Times"), importing("buggy", "Times", function))


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A distribution whose entry point "ceiling" is the plug-in of `SOURCE`."""
    (tmp_path / "ceiling_module.py").write_text(SOURCE)
    (metadata := tmp_path / "ceiling-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: ceiling\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "[tosa_lower.plugins]\nceiling = ceiling_module:plugin\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield
    sys.modules.pop("ceiling_module", None)


def test_an_installed_plugin_changes_nothing_until_it_is_chosen(installed):
    np.testing.assert_array_equal(result(model()), np.floor(X.data))
    assert "ceiling_module" not in sys.modules
    np.testing.assert_array_equal(result(model(), "ceiling"), np.ceil(X.data))
    np.testing.assert_array_equal(result(model()), np.floor(X.data))


@pytest.mark.parametrize(
    "name", ["ceiling", "ceiling_module", "ceiling_module:plugin", "ceiling_module.py"]
)
def test_the_flag_takes_an_entry_point_a_module_or_a_file(installed, tmp_path, name):
    model().save(tmp_path / "m.tflite")
    assert main(["convert", "m.tflite", "-o", "m.tosa", "--plugin", name]) == 0
    np.testing.assert_array_equal(Runner("m.tosa").run([X.data])[0], np.ceil(X.data))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot load plug-in"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("", "must give one Plugin, but gives 0"),
        (SOURCE + "other = Plugin('other')", "must give one Plugin, but gives 2"),
    ],
)
def test_a_plugin_that_cannot_be_loaded_is_a_wrong_call(tmp_path, capsys, text, message):
    if text is not None:
        (tmp_path / "p.py").write_text(text)
    source, output = model().save(tmp_path / "m.tflite"), tmp_path / "m.tosa"
    assert (
        main(["convert", str(source), "-o", str(output), "--plugin", str(tmp_path / "p.py")]) == 2
    )
    assert message in capsys.readouterr().err
    assert not output.exists()
