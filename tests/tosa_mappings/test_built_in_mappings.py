"""Rules for the built-in mappings, read from their source.

Taken with their descriptors, they are a plug-in like any other: `layers/` and `ops/` may import
each other's helpers, but from the rest of the package only what is public.
"""

import ast
import inspect
import typing
from importlib import import_module
from pathlib import Path

import pytest

from testkit import surface
from tosa_lower.families import import_families
from tosa_lower.tosa_mappings.registry import standard

OPS, LAYERS = "tosa_lower.tosa_mappings.ops", "tosa_lower.armnn_graph.layers"
MODULES = import_families(OPS)
PUBLIC = {
    (name, id(getattr(module, name)))
    for module in surface.public_modules()
    for name in module.__all__
}
PINNED = {line.partition("(")[0] for line in surface.PIN.read_text().splitlines()}
# The names that mappings give to objects of the package, with their classes.
OBJECTS = {
    "b": "tosa_mappings.Context",
    "b.tosa": "tosa_ir.Builder",
    "b.target": "Target",
    "b.out": "tosa_mappings.TensorType",
    "b.arithmetic": "arithmetic.Arithmetic",
}


def is_open(home, name):
    thing = getattr(import_module(home), name, None) or import_module(f"{home}.{name}")
    return (
        home.startswith((OPS, LAYERS))
        or inspect.ismodule(thing)  # what is read from it is checked
        or typing.get_origin(thing) is not None  # an alias for annotations
        or thing is standard  # a plug-in has its own
        or (name, id(thing)) in PUBLIC
    )


def is_pinned(attribute):
    owner = OBJECTS.get(ast.unparse(attribute.value))
    if owner == OBJECTS["b.arithmetic"]:  # its fields are pinned as its constructor's
        return True
    return not owner or f"tosa_lower.{owner}.{attribute.attr}" in PINNED


def private_uses(text):
    nodes, imported = list(ast.walk(ast.parse(text))), {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tosa_lower"):
            for alias in node.names:
                if not is_open(node.module, alias.name):
                    yield alias.name
                thing = getattr(import_module(node.module), alias.name)
                if inspect.ismodule(thing):
                    imported[alias.asname or alias.name] = thing.__name__
    for node in (node for node in nodes if isinstance(node, ast.Attribute)):
        owner = ast.unparse(node.value)
        is_hidden = node.attr.startswith("_") and node.attr != "_replace"
        is_own = owner in ("self", "super()")
        is_closed = owner in imported and not is_open(imported[owner], node.attr)
        if (is_hidden and not is_own) or is_closed or not is_pinned(node):
            yield ast.unparse(node)


def preset_names(text):
    for node in ast.walk(ast.parse(text)):
        is_read = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
        if is_read and ast.unparse(node).endswith(("b.match", "b.arithmetic.name")):
            yield node.lineno
        if isinstance(node, ast.Constant) and node.value in ("micro", "litert"):
            yield node.lineno
        if isinstance(node, ast.alias) and node.name in ("MICRO", "LITERT", "PRESETS"):
            yield node.lineno


def test_they_use_only_what_a_plug_in_can():
    """A helper for mappings goes in `ops/`, or is made public in `kernels/`."""
    found = {m.__name__: list(private_uses(inspect.getsource(m))) for m in MODULES}
    assert {name: uses for name, uses in found.items() if uses} == {}


@pytest.mark.parametrize(
    "text",
    [
        "from tosa_lower.tosa_mappings.kernels.long_multiply import scaled_sum",
        "from tosa_lower.tosa_mappings.kernels import floats\nfloats._halves",
        "from tosa_lower.rescale import fixed_point\nfixed_point.ONE",
        "b._emit",
        "b.target.no_such_thing",
    ],
)
def test_a_private_use_is_found(text):
    assert len(list(private_uses(text))) == 1


def test_each_has_a_docstring():
    functions = {entry.function for entry in standard.entries.values()}
    assert len(functions) > 60
    assert [function.__name__ for function in functions if not function.__doc__] == []


def test_no_mapping_or_transform_asks_which_preset_is_in_use():
    package = Path(surface.ROOT, "tosa_lower")
    paths = [*package.glob("tosa_mappings/**/*.py"), *package.glob("transforms/*.py")]
    assert [f"{path.name}:{n}" for path in paths for n in preset_names(path.read_text())] == []
    assert list(preset_names("b.match == 'micro'")) == [1, 1]
