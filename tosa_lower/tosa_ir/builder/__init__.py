"""Building valid TOSA, one method for each operator."""

from tosa_lower.tosa_ir.builder.control import ControlMethods
from tosa_lower.tosa_ir.builder.elementwise import ElementwiseMethods
from tosa_lower.tosa_ir.builder.layout import LayoutMethods
from tosa_lower.tosa_ir.builder.tensor import TensorMethods


class Builder(ElementwiseMethods, TensorMethods, LayoutMethods, ControlMethods):
    """Appends operators to `block` (a new one by default), each marked with `location`.

    Result types and shapes are inferred, and a call that breaks a rule raises InvalidGraphError.
    Levels and targets are left to `check`.
    """
