"""TFLite tables as objects that can be changed and packed again."""

from functools import cache
from importlib.util import find_spec
from typing import Any

from tosa_lower.errors import import_extra
from tosa_lower.importers.tflite.model import SourceOperator, readable

_CALLING = ("IF", "WHILE", "CALL_ONCE", "REDUCE_WINDOW")


@cache
def schema() -> Any:
    """The schema's object API, which comes with either oracle."""
    if not find_spec("ai_edge_litert") and find_spec("tflite_micro"):
        return import_extra("tflite_micro.python.tflite_micro.runtime", "micro").schema_fb
    return import_extra("ai_edge_litert.schema_py_generated", "litert")


def unpacked(kind: str, table: Any) -> Any:
    """The object for an accessor of the table `kind`."""
    accessor = getattr(schema(), kind)()
    accessor.Init(table._tab.Bytes, table._tab.Pos)
    return getattr(schema(), f"{kind}T").InitFromObj(accessor)


def subgraph_fields(operator: Any) -> dict[str, Any]:
    """Those options of an unpacked operator that hold a subgraph's index, or a list of them."""
    options = operator.builtinOptions or operator.builtinOptions2
    fields = vars(options) if options else {}
    return {k: v for k, v in fields.items() if "SubgraphInd" in k and v is not None}


def called_subgraphs(op: SourceOperator) -> list[int]:
    if op.is_custom or not (op.type in _CALLING or op.type.startswith("STABLEHLO_")):
        return []
    with readable():
        fields = subgraph_fields(unpacked("Operator", op.table)).values()
    return [int(i) for field in fields for i in ([field] if isinstance(field, int) else field)]
