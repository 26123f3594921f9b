"""TOSA graphs for the tests of the reader, writer and checker, and ways to look at their files."""

import json
import subprocess
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tosa_lower import serializer
from tosa_lower.conformance.recipes import default_recipes
from tosa_lower.errors import TosaLowerError
from tosa_lower.tosa_ir import Builder, DType, Limits, RoundingMode, Target, check, resolve_shapes
from tosa_lower.tosa_ir.printer import summarize, to_text


def arm_program(name):
    """A program of tosa-tools, without its Python launcher."""
    return Path(find_spec("tosa_tools").submodule_search_locations[0], "bin", name)


def small_network(location='operator 0 CONV_2D "stem"'):
    """Operators 4, 9, 10 and 12 are CONV2D, RESCALE, CLAMP and RESHAPE; the rest are constants."""
    b = Builder(location=location)
    x = b.input("x", DType.INT8, (1, 6, 6, 32))
    weights = (np.arange(4 * 3 * 3 * 32) % 251 - 125).reshape(4, 3, 3, 32)
    y = b.conv2d(x, b.const(weights, DType.INT8), b.const([1, -2, 3, 4]), input_zp=-3)
    y = b.rescale(y, DType.INT8, [1 << 30] * 4, [41] * 4, rounding_mode=RoundingMode.DOUBLE_ROUND)
    y = b.reshape(b.clamp(y, -100, 100), (1, -1))
    y.name = "y"
    return b.graph(y)


@cache
def _recipes():
    return {recipe.name: recipe for recipe in default_recipes(Target())}


def recipe_names(prefix=""):
    return [name for name in _recipes() if name.startswith(prefix)]


def make_case(name, seed=0):
    with np.errstate(all="ignore"):
        return _recipes()[name].make(np.random.default_rng(seed))


def one_test_per_operator():
    return list({name.split("/")[1]: name for name in recipe_names("operator/")}.values())


def to_json(data, folder):
    """A file as flatc reads it with Arm's schema."""
    (folder / "dump.tosa").write_bytes(data)
    _flatc(
        folder,
        "--json",
        "--strict-json",
        "--defaults-json",
        arm_program("tosa.fbs"),
        "--",
        "dump.tosa",
    )
    return json.loads((folder / "dump.json").read_text())


def from_json(content, folder):
    """A file as flatc writes it with Arm's schema."""
    (folder / "made.json").write_text(json.dumps(content))
    _flatc(folder, "--binary", arm_program("tosa.fbs"), "made.json")
    return (folder / "made.tosa").read_bytes()


def _flatc(folder, *arguments):
    subprocess.run([arm_program("flatc"), *arguments], cwd=folder, check=True)


def seed_files():
    """Small valid files that hold every operator, and one with a dimension of -1."""
    unsized = small_network()
    for value in [
        *unsized.main.inputs,
        *(o.outputs[0] for o in unsized.main.operators if o.inputs),
    ]:
        value.shape = (-1, *value.shape[1:])
    unsized.main.operators[-1].inputs[1].data = np.array([-1, 64])
    graphs = [
        small_network(),
        unsized,
        *(make_case(name).graph for name in one_test_per_operator()),
    ]
    return [data for data in map(serializer.to_bytes, graphs) if len(data) < 8000]


def exercise_file(data):
    """Do all that `check` and `inspect` do; True if the file is valid. Catches only our errors."""
    try:
        graph = serializer.from_bytes(data)
        to_text(graph)
        json.dumps(summarize(graph))
        check(graph)
        shapes = [[2 if size == -1 else size for size in v.shape] for v in graph.main.inputs]
        graph = resolve_shapes(graph, shapes)
        report = check(graph, "ethos-u55")
        json.dumps([violation.to_json() for violation in report.violations], allow_nan=False)
        check(graph).raise_if_invalid()
        Limits().enforce(graph)
    except TosaLowerError:
        return False
    assert not check(serializer.from_bytes(serializer.to_bytes(graph))).violations
    return True
