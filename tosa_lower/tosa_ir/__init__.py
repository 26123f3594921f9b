"""TOSA 1.0 in memory: types, the operator table, a builder, a checker and a printer."""

from tosa_lower.tosa_ir.builder import Builder
from tosa_lower.tosa_ir.checker import check, check_operator
from tosa_lower.tosa_ir.constraint import Constraint
from tosa_lower.tosa_ir.description import BoundaryTensor, Description
from tosa_lower.tosa_ir.edit import BlockEditor, Extracted
from tosa_lower.tosa_ir.graph import Block, Graph, Operator, Value
from tosa_lower.tosa_ir.limits import Limits
from tosa_lower.tosa_ir.report import Report, Violation
from tosa_lower.tosa_ir.shapes import resolve_shapes
from tosa_lower.tosa_ir.target import Target
from tosa_lower.tosa_ir.types import DType, NanMode, Op, ResizeMode, RoundingMode

__all__ = [
    "Block",
    "BlockEditor",
    "BoundaryTensor",
    "Builder",
    "Constraint",
    "DType",
    "Description",
    "Extracted",
    "Graph",
    "Limits",
    "NanMode",
    "Op",
    "Operator",
    "Report",
    "ResizeMode",
    "RoundingMode",
    "Target",
    "Value",
    "Violation",
    "check",
    "check_operator",
    "resolve_shapes",
]
