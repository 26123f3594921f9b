"""The ONNX importer. It needs the `onnx` extra."""

from tosa_lower.errors import import_extra

for _module in ("onnx", "onnx_ir"):
    import_extra(_module, "onnx")

from tosa_lower.importers.onnx.node import Node  # noqa: E402

__all__ = ["Node"]
