"""No files import each other in a circle. import-linter holds the order of the packages."""

from graphlib import CycleError, TopologicalSorter

import grimp


def circle(imports):
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_no_files_import_each_other():
    """An import inside a function, or for annotations alone, counts too."""
    graph = grimp.build_graph("tosa_lower", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert circle(imports) == []
    imports["tosa_lower.errors"] = {"tosa_lower.files"}
    assert set(circle(imports)) == {"tosa_lower.errors", "tosa_lower.files"}
