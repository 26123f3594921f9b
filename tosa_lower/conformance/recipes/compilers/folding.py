"""Operator tests with constants for inputs, whose results a compiler works out itself."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from tosa_lower.conformance.case import Case, Recipe
from tosa_lower.tosa_ir import Builder, Op, Operator, Value

# The tests that hold an elementwise operator's edge cases, in vectors of one length.
_VECTORS = re.compile(
    r"_(pairs|edges|round|shift(1|15|31|47)|zp(01|33))$|^operator/(clamp.*inner|m..imum.*ignore_nan)"
)
# For each other operator, a test or two in which its attributes all matter.
_OTHERS = re.compile(
    r"_(uneven|batched|3x7x19_axis1|ties_axis2|nan_axis0|3x4x8|image|flatten|each_axis"
    r"|cube|to_nchw|then|else|20_passes)$|^operator/(concat.*channels|"
    r"(sub|mul|greater|select)/.*32.*crossed|reverse.*axis1|slice.*inner"
    r"|table.*random|select.*same|rescale.*(to_int8_..*le_scale.._per_channel_1"
    r"|int8_single_scale32_(1|unsigned_.*put_1)|int32_(to_int8_)?double_scale32_(shift32_0|0)))$"
)
_RARE_TYPES = re.compile("bf16|fp8|^int4_|^int48_edges")
_MOST_ELEMENTS, _SPLATS, _SPLAT_LENGTH = 1000, 48, 3


def _freeze(case: Case) -> Case:
    block = case.graph.main
    for value, array in zip(block.inputs, case.inputs, strict=True):
        value.name, value.data, value.shape = "", array, array.shape
    block.operators[:0] = [Operator(Op.CONST, [], [value], {}) for value in block.inputs]
    block.inputs = []
    return Case(case.graph, [])


def _constants(source: Recipe, rng: Generator) -> Case:
    return _freeze(source.make(rng))


def _constant_vectors(source: Recipe, rng: Generator) -> Case:
    graph, arrays = source.make(rng)
    kept = rng.permutation(len(arrays[0]))[:_MOST_ELEMENTS]
    graph.main.outputs[0].shape = kept.shape
    return _freeze(Case(graph, [array[kept] for array in arrays]))


def _splat(source: Recipe, rng: Generator) -> Case:
    """Compilers hold a constant whose elements are all equal as one element, and fold it apart."""
    graph, arrays = source.make(rng)
    splats = [np.full_like(array, rng.choice(array.ravel())) for array in arrays]
    if source.subject == Op.SCATTER.name:  # its indices must differ
        splats[0] = arrays[0]
    return _freeze(Case(graph, splats))


def _many_splats(source: Recipe, rng: Generator) -> Case:
    """A splat tries only one element, so the operator is repeated, and the results are joined."""
    graph, arrays = source.make(rng)
    operator, builder = graph.main.operators[-1], Builder()
    builder.block.operators += graph.main.operators[:-1]
    results = []
    for place in rng.integers(0, len(arrays[0]), _SPLATS):
        splats = {
            value: builder.const(np.full(_SPLAT_LENGTH, array[place]), value.dtype)
            for value, array in zip(graph.main.inputs, arrays, strict=True)
        }
        results.append(Value("", operator.outputs[0].dtype, (_SPLAT_LENGTH,)))
        operands = [splats.get(value, value) for value in operator.inputs]
        builder.block.operators.append(replace(operator, inputs=operands, outputs=results[-1:]))
    joined = builder.concat(results, 0)
    joined.name = "result-0"
    return Case(builder.graph(joined), [])


def _makers(source: Recipe) -> dict[str, Callable[[Recipe, Generator], Case]]:
    if _RARE_TYPES.search(source.variant):
        return {}
    is_main = "fp16" not in source.variant and not source.variant.startswith("int16")
    if _VECTORS.search(source.name):
        return {"constants": _constant_vectors, **({"splats": _many_splats} if is_main else {})}
    if _OTHERS.search(source.name) and not source.variant.startswith("fp16"):
        return {"constants": _constants, **({"splat": _splat} if is_main else {})}
    return {}


def recipes(operator_tests: Sequence[Recipe]) -> Iterator[Recipe]:
    for source in operator_tests:
        for name, make in _makers(source).items():
            variant = f"{source.variant}_{name}"
            yield Recipe("compiler", source.subject, variant, partial(make, source))
