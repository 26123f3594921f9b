"""The operators that have kernels of their own. Elementwise ones are chained instead."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from tosa_lower.reference_runner.compiled import (
    gathering,
    movement,
    pooling,
    products,
    real_reductions,
    real_windows,
    reductions,
    resize,
)
from tosa_lower.reference_runner.compiled.program import Program
from tosa_lower.tosa_ir import Op, Operator

# Gives the operator that alone reads an operator's result, if one does.
OnlyUser = Callable[[Operator], Operator | None]


class KernelFamily(NamedTuple):
    """`plan` adds the tasks for what `fusable` gives: an operator, and any that it absorbs."""

    ops: Collection[Op]
    takes: Callable[[Operator], bool]
    plan: Callable[[Program, list[Operator]], None]
    table_bytes: Callable[[Operator], int] = lambda op: 0
    fusable: Callable[[Operator, OnlyUser], list[Operator]] = lambda op, only_user: [op]
    #: Whether the kernel of the first operator can do the second, a chained one, as it ends.
    absorbs: Callable[[Operator, Operator], bool] = lambda op, follower: False


FAMILIES = (
    KernelFamily(
        products.OPS, products.takes, products.plan, products.table_bytes, products.fusable
    ),
    KernelFamily(pooling.OPS, pooling.takes, pooling.plan, pooling.table_bytes),
    KernelFamily(reductions.OPS, reductions.takes, reductions.plan),
    KernelFamily(
        real_windows.OPS,
        real_windows.takes,
        real_windows.plan,
        real_windows.table_bytes,
        absorbs=real_windows.absorbs,
    ),
    KernelFamily(real_reductions.OPS, real_reductions.takes, real_reductions.plan),
    KernelFamily((Op.RESIZE,), resize.takes, resize.plan, fusable=resize.fusable),
    KernelFamily((Op.GATHER,), gathering.takes, gathering.plan, gathering.table_bytes),
    KernelFamily(movement.ASSEMBLIES, movement.takes_assembly, movement.plan_assembly),
)


def family_of(op: Operator) -> KernelFamily | None:
    """The first that takes `op`."""
    return next((family for family in FAMILIES if op.op in family.ops and family.takes(op)), None)
