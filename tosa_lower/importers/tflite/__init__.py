"""The TFLite importer."""

# Importing a family registers its operators.
from tosa_lower.importers.tflite import (  # noqa: F401
    activation,
    control,
    convolution,
    elementwise,
    indexing,
    layout,
    normalization,
    pooling,
    quantization,
    recurrent,
    reduction,
    resize,
    shapes,
    spectral,
    stablehlo,
    suppression,
)
from tosa_lower.importers.tflite.entry import describe, import_model
from tosa_lower.importers.tflite.operator import Operator

__all__ = ["Operator", "describe", "import_model"]
