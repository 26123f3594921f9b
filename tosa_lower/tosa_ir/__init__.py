"""TOSA 1.0 in memory: types, the operator table, a builder, a checker and a printer."""

from tosa_lower.tosa_ir.graph import Block, Graph, Operator, Value
from tosa_lower.tosa_ir.types import DType, NanMode, Op, ResizeMode, RoundingMode

__all__ = [
    "Block",
    "DType",
    "Graph",
    "NanMode",
    "Op",
    "Operator",
    "ResizeMode",
    "RoundingMode",
    "Value",
]
