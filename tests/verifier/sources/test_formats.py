"""A format is one folder in `sources`: nothing else in the verifier names its parts."""

import ast
from pathlib import Path

import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

import tosa_lower

PACKAGE = Path(tosa_lower.__file__).parent
TABLE = "verifier/sources/formats.py"
# Each format's operators and words, and the other files that may name it.
FORMATS = {
    "tflite": (
        {name for name in vars(schema.BuiltinOperator) if name.isupper()},
        ("tflite", "litert", "xnnpack", "micro"),
        {TABLE, "verifier/oracles.py"},  # the public path of its oracles
    ),
    "onnx": ({operator.name for operator in onnx.defs.get_all_schemas()}, ("onnx",), {TABLE}),
}


def formats_words(path, operators, words):
    """The strings and imports of a file that belong to a format. Docstrings may give examples."""
    tree = ast.parse(path.read_text())
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            texts = [node.module, *(alias.name for alias in node.names)]
        elif isinstance(node, ast.Import):
            texts = [alias.name for alias in node.names]
        elif isinstance(node, ast.Constant) and node not in docstrings:
            texts = [str(node.value)]
        else:
            continue
        if isinstance(node, ast.Constant) and texts[0] in operators:
            yield texts[0]
        yield from (text for text in texts if any(word in text.lower() for word in words))


@pytest.mark.parametrize("name", FORMATS)
def test_only_its_own_folder_names_a_formats_operators_oracles_or_modules(name):
    operators, words, others = FORMATS[name]
    files = {p.relative_to(PACKAGE).as_posix(): p for p in (PACKAGE / "verifier").rglob("*.py")}
    found = {key for key, path in files.items() if any(formats_words(path, operators, words))}
    folders = tuple(f"verifier/sources/{folder}/" for folder in FORMATS)
    assert f"verifier/sources/{name}/traits.py" in found
    assert {key for key in found if not key.startswith(folders)} == others
