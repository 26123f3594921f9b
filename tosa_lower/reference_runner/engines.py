"""Choosing between the NumPy engine and the compiled one, and sharing out the cores."""

import os
from collections.abc import Callable
from math import prod
from typing import Literal

from tosa_lower.errors import import_extra
from tosa_lower.reference_runner.interrupts import uninterrupted
from tosa_lower.reference_runner.schedule import Fuser
from tosa_lower.reference_runner.threads import available_cores
from tosa_lower.tosa_ir import DType, Graph, Limits, Op, Operator

Engine = Literal["auto", "numpy", "compiled"]

_PRODUCTS = (Op.CONV2D, Op.CONV3D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D, Op.MATMUL)
_INEXACT = (*_PRODUCTS, Op.AVG_POOL2D, Op.REDUCE_SUM, Op.EXP, Op.LOG, Op.SIGMOID, Op.TANH, Op.ERF)
_COMPILED_TYPES = (DType.INT8, DType.INT16, DType.INT32, DType.INT48, DType.FP32)
#: How many runs to plan for, where the engine must be chosen before the first and nobody has said.
GUESSED_RUNS = 100
# Rough costs in seconds. Only their order of magnitude matters.
_NUMPY_OPERATOR, _NUMPY_ELEMENT, _NUMPY_PRODUCT = 2e-5, 4e-9, 1e-10
_LOADING_KERNELS = 1.0
_NOTICEABLE_RUN = 5e-4


def _products(op: Operator) -> int:
    if op.op not in _PRODUCTS:
        return 0
    result = op.outputs[0]
    batches = result.shape[0] if op.op is Op.MATMUL else 1
    return prod(result.shape[:-1]) * op.inputs[1].size // batches


def _is_left_to_blas(op: Operator) -> bool:
    return op.op in _PRODUCTS and op.inputs[0].dtype not in _COMPILED_TYPES


def _operators(graph: Graph) -> list[Operator]:
    return [op for block in graph.blocks.values() for op in block.operators if op.inputs]


def saving_per_run(graph: Graph) -> float:
    """About how many seconds the compiled engine would save."""
    return sum(
        _NUMPY_OPERATOR + _NUMPY_ELEMENT * op.outputs[0].size + _NUMPY_PRODUCT * _products(op)
        for op in _operators(graph)
        if op.outputs and op.inputs[0].dtype in _COMPILED_TYPES
    )


def depends_on_engine(graph: Graph) -> bool:
    """Whether the last bits of some float result may."""
    return any(op.op in _INEXACT and op.inputs[0].dtype is DType.FP32 for op in _operators(graph))


def pays_off(saving: float, runs_done: int, runs_expected: int | None) -> bool:
    """Whether to start the compiled engine now.

    One run never repays loading it. A caller who comes back for a second is taken to be in a loop.
    """
    if runs_expected is not None:
        return saving * max(runs_expected, runs_done) >= _LOADING_KERNELS
    return runs_done > 0 and (saving >= _NOTICEABLE_RUN or saving * runs_done >= _LOADING_KERNELS)


def is_compiling_disabled() -> bool:
    """By the switch that Python's users know for turning off compilation at run time."""
    return os.environ.get("NUMBA_DISABLE_JIT", "").strip() not in ("", "0")


def _import_compiler() -> Callable[[int, int], Fuser]:
    import_extra("llvmlite", "fast")
    import_extra("threadpoolctl", "fast")
    from tosa_lower.reference_runner.compiled.fusion import Compiler

    return Compiler


def compiled_engine(graph: Graph, threads: int | None, limits: Limits) -> tuple[Fuser, int | None]:
    """The engine, and the limit on BLAS's threads to run it under.

    Both keep their threads spinning between jobs, so only the one with more to do gets several.
    """
    compiler = uninterrupted(_import_compiler)
    # The tables hold pixel indices as int32, which is enough while they stay under 8 GiB.
    table_bytes = min(limits.memory_bytes // 4, 4 << 30)
    operators = _operators(graph)
    for_blas = sum(_products(op) for op in operators if _is_left_to_blas(op))
    if 2 * for_blas > sum(map(_products, operators)):
        return compiler(1, table_bytes), threads
    cores = min(threads or available_cores(), available_cores())
    return compiler(cores, table_bytes), 1 if for_blas else threads
