"""The TFLite importer."""

from tosa_lower.importers.tflite.entry import describe, import_model
from tosa_lower.importers.tflite.operator import Operator

__all__ = ["Operator", "describe", "import_model"]
