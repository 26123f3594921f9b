"""A format is one folder in `sources`: nothing else in the verifier names its parts."""

import ast
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

import tosa_lower

PACKAGE = Path(tosa_lower.__file__).parent
# The table of formats, and the public path of TFLite's oracles.
MAY_IMPORT_A_FORMAT = {"verifier/sources/formats.py", "verifier/oracles.py"}
OPERATORS = {name for name in vars(schema.BuiltinOperator) if name.isupper()}
WORDS = ("tflite", "litert", "xnnpack", "micro")


def formats_words(path):
    """The strings and imports of a file that belong to TFLite. Docstrings may give examples."""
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
        yield from (t for t in texts if t in OPERATORS or any(w in t.lower() for w in WORDS))


def test_only_its_own_folder_names_tflites_operators_oracles_or_modules():
    files = {p.relative_to(PACKAGE).as_posix(): p for p in (PACKAGE / "verifier").rglob("*.py")}
    found = {name for name, path in files.items() if any(formats_words(path))}
    own = {name for name in found if name.startswith("verifier/sources/tflite/")}
    assert "verifier/sources/tflite/traits.py" in own
    assert found - own == MAY_IMPORT_A_FORMAT
