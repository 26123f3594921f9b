"""The limits of Ethos-U55 and Ethos-U85, as Vela 5.2 compiles TOSA for them."""

from tosa_lower.tosa_ir.constraint import Constraint

U55_CONSTRAINTS = (
    Constraint(["arithmetic_right_shift"], "round", one_of=[True], reason="Vela always rounds"),
)
