"""Tests of each layer of a user's network, with its real weights and scales."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import cast

import numpy as np
from numpy.random import Generator

from tosa_lower import provenance, serializer
from tosa_lower.api.conversion import convert
from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Case, NoTestError, Recipe
from tosa_lower.conformance.solving import aim_at_rounding_steps, decided
from tosa_lower.conformance.stepping import evaluate
from tosa_lower.errors import UnpredictableError, naming
from tosa_lower.files import read_file
from tosa_lower.serializer.schema import IDENTIFIER
from tosa_lower.tosa_ir import (
    Block,
    DType,
    Graph,
    Limits,
    Op,
    Operator,
    Target,
    Value,
    check,
    resolve_shapes,
)
from tosa_lower.tosa_ir.types import Array
from tosa_lower.tosa_mappings.context import Match

_CONSTANTS = (Op.CONST, Op.CONST_SHAPE)
_FIT_FOR_A_FILE_NAME = re.compile(r"\w{1,40}", re.ASCII)


def _load(path: str, target: Target, match: str) -> Graph:
    data = read_file(path)
    if data[4:8] != IDENTIFIER:
        return convert(path, target=target, match=cast(Match, match)).graph
    graph = serializer.from_bytes(data, path)
    with naming(path):
        graph = resolve_shapes(graph)
        check(graph, target).raise_if_invalid()
        Limits().enforce(graph)
    return graph


def _layers(block: Block) -> list[list[Operator]]:
    """Runs of operators that came from one source operator."""
    runs: list[list[Operator]] = []
    for operator in block.operators:
        if operator.op in _CONSTANTS:
            continue
        previous = runs[-1][-1] if runs else None
        if previous is None:
            continues = False
        elif operator.location not in ("", "loc(unknown)"):
            continues = operator.location == previous.location
        else:  # with no locations to go by, keep together what backends fuse
            continues = (
                operator.op in (Op.RESCALE, Op.CLAMP) and operator.inputs[0] in previous.outputs
            )
        if continues:
            runs[-1].append(operator)
        else:
            runs.append([operator])
    return runs


def _called(graph: Graph, operators: list[Operator]) -> dict[str, Block]:
    found: dict[str, Block] = {}
    pending = list(operators)
    while pending:
        for name in pending.pop().called_blocks:
            if name not in found:
                found[name] = graph.blocks[name]
                pending += found[name].operators
    return found


def _cut(graph: Graph, operators: list[Operator], wanted: list[Value]) -> tuple[Graph, list[Value]]:
    """A graph of these operators alone, and the tensors of the whole that are its inputs."""
    block, sources = Block(), list[Value]()
    copies: dict[Value, Value] = {}
    for operator in operators:
        for value in (*operator.inputs, *operator.outputs):
            if value in copies:
                continue
            copy = copies[value] = replace(value, name="")
            if value.is_constant:
                op = Op.CONST_SHAPE if value.dtype is DType.SHAPE else Op.CONST
                block.operators.append(Operator(op, [], [copy]))
            elif value.variable is None and value not in operator.outputs:
                copy.name = f"input-{len(sources)}"
                block.inputs.append(copy)
                sources.append(value)
        inputs, outputs = ([copies[v] for v in vs] for vs in (operator.inputs, operator.outputs))
        block.operators.append(replace(operator, inputs=inputs, outputs=outputs))
    for index, value in enumerate(wanted):
        copies[value].name = f"result-{index}"
        block.outputs.append(copies[value])
    return Graph({"main": block, **_called(graph, operators)}), sources


def _model_input(rng: Generator, value: Value) -> Array:
    if value.dtype is DType.BOOL:
        return samples.anything(rng, value.dtype, value.shape)
    if value.dtype.is_integer and value.dtype.bits > 16:  # probably indices
        return rng.integers(0, 2, value.shape).astype(value.dtype.numpy)
    return samples.moderate(rng, value.dtype, value.shape, 1.0).astype(value.dtype.numpy)


def _activations(graph: Graph, wanted: list[Value], path: str, seed: int) -> dict[Value, Array]:
    """The `wanted` tensors in one run of the whole network on random inputs."""
    rng = np.random.default_rng(seed)
    with naming(path):
        inputs = [_model_input(rng, value) for value in graph.main.inputs]
        return dict(zip(wanted, evaluate(graph, inputs, wanted), strict=False))


def _case(
    graph: Graph,
    sources: list[Value],
    activations: Callable[[], dict[Value, Array]],
    variant: str,
    rng: Generator,
) -> Case:
    case = Case(graph, [activations()[value] for value in sources])
    if variant == "activations":
        return decided(rng, case)
    if solved := aim_at_rounding_steps(rng, case):
        return solved
    narrow = [value.dtype in (DType.INT8, DType.INT16) for value in sources]
    if not any(narrow):
        raise NoTestError
    inputs = [
        samples.spanning(rng, *value.dtype.limits, value.shape).astype(x.dtype) if replaced else x
        for value, x, replaced in zip(sources, case.inputs, narrow, strict=True)
    ]
    try:
        return decided(rng, Case(graph, inputs))
    except UnpredictableError:  # the layer relies on what comes before it
        raise NoTestError from None


def model_recipes(path: str, target: Target, match: str, seed: int) -> list[Recipe]:
    """For each layer, a test on the network's own activations, and one on solved inputs."""
    graph = _load(path, target, match)
    layers = _layers(graph.main)
    owners = {v: index for index, run in enumerate(layers) for o in run for v in o.outputs}
    shared = set(graph.main.outputs)
    for index, run in enumerate(layers):
        shared.update(v for operator in run for v in operator.inputs if owners.get(v) != index)
    crossing = [v for v in (*graph.main.inputs, *owners) if v in shared and v.variable is None]
    activations = cache(partial(_activations, graph, crossing, path, seed))
    recipes = []
    for index, run in enumerate(layers):
        wanted = [v for operator in run for v in operator.outputs if v in shared and not v.variable]
        if not wanted:
            continue
        types = [o.type for o in provenance.parse(run[0].location) if o.role == "operator"]
        source = _FIT_FOR_A_FILE_NAME.match("_".join(types))
        subject = source[0] if source else run[0].op.name
        layer, sources = _cut(graph, run, wanted)
        for variant in ("activations", "solved"):
            make = partial(_case, layer, sources, activations, variant)
            recipes.append(Recipe("model", subject, f"{index:04}_{variant}", make))
    return recipes
