"""The recipes of the default suite, in a fixed order."""

from tosa_lower.conformance.case import Recipe
from tosa_lower.conformance.recipes import (
    compilers,
    control,
    elementwise,
    fused,
    invalid,
    layers,
    layout,
    quantization,
    sizes,
    systems,
    tensor,
)
from tosa_lower.tosa_ir import Target


def default_recipes(target: Target) -> list[Recipe]:
    families = (elementwise, tensor, layout, quantization, control)
    operators = [recipe for family in families for recipe in family.recipes()]
    lowerings = [*layers.recipes(target), *layers.recipes_of(systems.entries(), target)]
    return [
        *operators,
        *invalid.recipes(operators),
        *fused.recipes(),
        *lowerings,
        *sizes.recipes(),
        *compilers.recipes(operators),
    ]
