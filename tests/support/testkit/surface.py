"""The public surface, read from the source: as a pin of names and parameters, and as a page."""

import argparse
import ast
import dataclasses
import enum
import inspect
import textwrap
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import tosa_lower
from tosa_lower import cli
from tosa_lower.arithmetic import DEFAULT_MATCH
from tosa_lower.armnn_graph import Descriptor, layers
from tosa_lower.families import import_families

ROOT = Path(__file__).resolve().parents[3]
PIN, PAGE = ROOT / "tests" / "public_surface.txt", ROOT / "docs" / "api.md"

_INTRODUCTION = """\
# API reference

<!-- Written by tools/public_surface.py from the docstrings. -->

Every public name is here; anything else may change. [library.md](library.md) and
[writing-a-mapping.md](writing-a-mapping.md) show them in use.
"""
# Of a built-in layer's members, only these are for its users.
_OF_LAYERS = ("infer", "output_range")
# What only the package itself calls, by module and class. "()" is the constructor.
_INTERNAL = {
    "context.Context": "()",
    "conversion.Converted": "()",
    "edit.BlockEditor": "in_order move",
    "edit.NetworkEditor": "in_order move insert set_inputs reshaped set_output",
    "limits.Limits": "require",
    "network.Layer": "()",
    "network.Network": "append needed",
    "network.Tensor": "()",
    "node.Node": (
        "() scope session source schema given seen held required listed_integers ignore"
        " inner_scope run relabelled codes dequantized"
    ),
    "operand.Operand": "() holds",
    "operand.TensorType": "()",
    "operator.Operator": (
        "() scope session source check_scales keep weights relabelled codes dequantized"
    ),
    "parts.Partition": "()",
    "plugin.Plugin": "entries converters",
}


class Entry(NamedTuple):
    name: str
    pinned: str = ""  # what a caller depends on
    shown: str = ""  # the same, with types
    doc: str = ""
    members: tuple = ()


def public_modules():
    """Each package and each of these modules, if it has an `__all__`."""
    folder = Path(tosa_lower.__file__).parent
    packages = sorted(
        path.parent.relative_to(folder.parent) for path in folder.rglob("__init__.py")
    )
    modules = [import_module(".".join(package.parts)) for package in packages]
    modules += map(import_module, ["tosa_lower.arithmetic", "tosa_lower.errors"])
    for package in ("tosa_lower.rescale", "tosa_lower.tosa_mappings.kernels"):
        modules += import_families(package)
    return [module for module in modules if hasattr(module, "__all__")]


@cache
def _source(thing):
    text = textwrap.dedent(inspect.getsource(thing))
    return ast.parse(text).body[0], text.splitlines()


def _function(name, node):
    doc = ast.get_docstring(node) or ""
    returns = ast.unparse(node.returns).strip("'") if node.returns else "None"
    if any("property" in ast.unparse(decorator) for decorator in node.decorator_list):
        return Entry(name, "", f": {returns}", doc)
    written = ast.unparse(node.args).replace("DEFAULT_MATCH", repr(DEFAULT_MATCH))  # its value
    arguments = ast.parse(f"def f({written}): pass").body[0].args
    arguments.args = [a for a in arguments.args if a.arg not in ("self", "cls")]
    shown = f"({ast.unparse(arguments)})" + f" -> {returns}" * (returns != "None")
    for argument in ast.walk(arguments):
        argument.annotation = None
    return Entry(name, f"({ast.unparse(arguments)})", shown, doc)


def _attributes(statement, lines):
    """The attributes that a statement declares, with the `#:` comment above it."""
    if isinstance(statement, ast.AnnAssign):
        targets, shown = [statement.target], f": {ast.unparse(statement.annotation)}"
    else:
        targets, shown = getattr(statement, "targets", []), ""
    comment, row = [], statement.lineno - 2
    while lines[row].strip().startswith("#:"):
        comment, row = [lines[row].strip()[3:], *comment], row - 1
    for node in (node for target in targets for node in ast.walk(target)):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
            yield Entry(node.attr, "", shown, " ".join(comment))
        elif isinstance(node, ast.Name) and statement.col_offset == 4 and shown:
            yield Entry(node.id, "", shown, " ".join(comment))


def _members(cls):
    found = {}
    for owner in reversed(cls.__mro__):
        if not owner.__module__.startswith("tosa_lower"):
            continue
        tree, lines = _source(owner)
        for node in tree.body:
            is_function = isinstance(node, ast.FunctionDef)
            if is_function and not any("setter" in ast.unparse(d) for d in node.decorator_list):
                found[node.name] = _function(node.name, node)
            inner = node.body if is_function and node.name == "__init__" else [node]
            for entry in (entry for part in inner for entry in _attributes(part, lines)):
                found.setdefault(entry.name, entry)
    return found


def _written(value):
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, frozenset):
        return "{...}" if value else "frozenset()"
    return "..." if repr(value).startswith("<") else repr(value)


def _constructor(cls, members):
    """Its own `__init__`, or the one that is made from its fields."""
    if "__init__" in members:
        return members["__init__"]
    if not (dataclasses.is_dataclass(cls) or issubclass(cls, tuple)):
        return Entry("")
    pinned, shown = [], []
    for name, parameter in inspect.signature(cls).parameters.items():
        default = "" if parameter.default is parameter.empty else f"={_written(parameter.default)}"
        field = members[name] if members[name].doc else members.pop(name)
        pinned.append(name + default)
        shown.append(name + field.shown + default)
    return Entry("", f"({', '.join(pinned)})", f"({', '.join(shown)})")


def _class(name, cls):
    doc = ast.get_docstring(_source(cls)[0]) or ""
    internal = _INTERNAL.get(f"{cls.__module__.rpartition('.')[2]}.{name}", "").split()
    members = {key: entry for key, entry in _members(cls).items() if key not in internal}
    if issubclass(cls, enum.Enum):
        names = f": {', '.join(cls.__members__)}"
        signature = Entry("", names, names)
    else:
        signature = Entry("") if "()" in internal else _constructor(cls, members)
    is_layer = issubclass(cls, Descriptor) and name in layers.__all__
    public = [
        entry
        for key, entry in members.items()
        if (key in _OF_LAYERS if is_layer else not key.startswith("_"))
    ]
    return Entry(name, signature.pinned, signature.shown, doc, tuple(public))


def _entries():
    homes = {}
    for module in public_modules():
        entries = []
        for name in sorted(module.__all__):
            thing = getattr(module, name)
            if (home := homes.setdefault(id(thing), module.__name__)) != module.__name__:
                entries.append(Entry(name, doc=f"The same as `{home}.{name}`."))
            elif inspect.isclass(thing):
                entries.append(_class(name, thing))
            elif inspect.isfunction(thing):
                entries.append(_function(name, _source(thing)[0]))
            else:
                entries.append(Entry(name, doc="See below." if inspect.ismodule(thing) else ""))
        yield module, entries


def _flags():
    for command in cli._COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"tosa_lower.cli.{command}").configure(parser)
        for action in parser._actions:
            words = [*(action.option_strings or [action.dest.upper()])]
            words += [f"nargs={action.nargs}"] * (action.nargs is not None)
            words += [f"{{{','.join(action.choices)}}}"] if action.choices else []
            words += [f"default={action.default}"] * bool(action.default)
            yield " ".join(["tosa-lower", command, *words, *["required"] * action.required])


def pin():
    lines = list(_flags())
    for module, entries in _entries():
        for entry in entries:
            lines.append(f"{module.__name__}.{entry.name}{entry.pinned}")
            lines += [f"{module.__name__}.{entry.name}.{m.name}{m.pinned}" for m in entry.members]
    return "\n".join(sorted(lines)) + "\n"


def page():
    parts = [_INTRODUCTION]
    for module, entries in _entries():
        parts.append(f"## {module.__name__}\n\n{inspect.getdoc(module)}\n")
        for entry in entries:
            lines = [f"### {entry.name}\n"]
            lines += [f"`{entry.name}{entry.shown}`\n"] * bool(entry.shown)
            lines += [f"{entry.doc}\n"] * bool(entry.doc)
            for member in entry.members:
                lines.append(
                    f"- `{member.name}{member.shown}` {' '.join(member.doc.split())}".strip()
                )
            parts.append("\n".join(lines).rstrip() + "\n")
    return "\n".join(parts)
