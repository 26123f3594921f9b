"""Tests of each layer of a user's network, with its real weights and scales."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import cast

import numpy as np
from numpy.random import Generator

from tosa_lower import provenance, serializer
from tosa_lower.api.conversion import convert
from tosa_lower.api.plugin import Plugin, functions_of
from tosa_lower.arithmetic import Match
from tosa_lower.conformance import samples
from tosa_lower.conformance.case import RUNS, Case, NoTestError, Recipe
from tosa_lower.conformance.solving import aim_at_rounding_steps, decided
from tosa_lower.conformance.stepping import evaluate
from tosa_lower.conformance.tolerance.expectation import expectations
from tosa_lower.errors import InputError, UnpredictableError, naming, printable
from tosa_lower.files import read_file
from tosa_lower.reference_runner.evaluator import CustomFunctions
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
from tosa_lower.tosa_ir.edit import BlockEditor
from tosa_lower.tosa_ir.types import Array

_CONSTANTS = (Op.CONST, Op.CONST_SHAPE)
_FIT_FOR_A_FILE_NAME = re.compile(r"\w{1,40}", re.ASCII)

Shapes = Mapping[str, Sequence[int]] | None


def _load(
    path: str, target: Target, match: str, plugins: Sequence[Plugin], shapes: Shapes
) -> Graph:
    data = read_file(path)
    if data[4:8] != IDENTIFIER:
        mode = cast(Match, match)
        return convert(path, target=target, match=mode, plugins=plugins, shapes=shapes).graph
    if shapes:
        raise InputError(f"{printable(path)}: --shape applies to a model, not to a .tosa file")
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


def _subject(first: Operator) -> str:
    """A layer's source operators, without their domains or the roundings around them."""
    origins = provenance.parse(first.location)
    types = [origin.type.rpartition(".")[2] for origin in origins if origin.role == "operator"]
    inner = [name for name in types if name not in ("QuantizeLinear", "DequantizeLinear")]
    source = _FIT_FOR_A_FILE_NAME.match("_".join(inner or types))
    return source[0] if source else first.op.name


def _cut(
    graph: Graph, run: list[Operator], wanted: list[Value], whole: BlockEditor
) -> tuple[Graph, list[Value]]:
    """A graph of this run alone, and the tensors of the whole graph that are its inputs."""
    made = {value for operator in run for value in operator.outputs}
    read = dict.fromkeys(v for operator in run for v in operator.inputs if v not in made)
    sources = [value for value in read if not value.is_constant and value.variable is None]
    constants = filter(None, (whole.producer(value) for value in read if value.is_constant))
    # Extracting from the whole block would bring other layers' writes to a variable along.
    layer = BlockEditor(Block(operators=[*constants, *run]))
    part, copies = layer.extract(sources, wanted, graph.blocks)
    for copy in copies.values():
        copy.name = ""
    for role, values in (("input", part.main.inputs), ("result", part.main.outputs)):
        for index, value in enumerate(values):
            value.name = f"{role}-{index}"
    return part, sources


def _model_input(rng: Generator, value: Value) -> Array:
    if value.dtype is DType.BOOL:
        return samples.anything(rng, value.dtype, value.shape)
    if value.dtype.is_integer and value.dtype.bits > 16:  # probably indices
        return rng.integers(0, 2, value.shape).astype(value.dtype.numpy)
    return samples.moderate(rng, value.dtype, value.shape, 1.0).astype(value.dtype.numpy)


def _activations(
    graph: Graph, wanted: list[Value], custom: CustomFunctions, path: str, seed: int
) -> dict[Value, Array]:
    """The `wanted` tensors in one run of the whole network on random inputs."""
    rng = np.random.default_rng(seed)
    with naming(path):
        inputs = [_model_input(rng, value) for value in graph.main.inputs]
        return dict(zip(wanted, evaluate(graph, inputs, wanted, custom), strict=False))


def _case(
    graph: Graph,
    sources: list[Value],
    activations: Callable[[], dict[Value, Array]],
    custom: CustomFunctions,
    variant: str,
    rng: Generator,
) -> Case:
    case = Case(graph, [activations()[value] for value in sources])
    if variant == "activations":
        return decided(rng, case, custom)
    if solved := aim_at_rounding_steps(rng, case, custom):
        return solved
    narrow = [value.dtype in (DType.INT8, DType.INT16) for value in sources]
    if not any(narrow):
        raise NoTestError
    inputs = [
        samples.spanning(rng, *value.dtype.limits, value.shape).astype(x.dtype) if replaced else x
        for value, x, replaced in zip(sources, case.inputs, narrow, strict=True)
    ]
    try:
        return decided(rng, Case(graph, inputs), custom)
    except UnpredictableError:  # the layer is defined only on what earlier layers can produce
        raise NoTestError from None


def _whole(graph: Graph, custom: CustomFunctions, path: str, rng: Generator) -> Case:
    """The network as it will be deployed, where its layers share memory and may be fused."""
    inputs = [_model_input(rng, value) for value in graph.main.inputs]
    # Few distinct floats, so that none is likely to leave the rounding of a Quantize open.
    inputs = [
        (np.rint(x * 64) / 64).astype(x.dtype) if value.dtype.is_float else x
        for x, value in zip(inputs, graph.main.inputs, strict=True)
    ]
    with naming(path):
        expected = expectations(graph, inputs, custom)
    if all(output.allows_anything for output in expected):
        raise NoTestError
    return Case(graph, inputs)


def model_recipes(
    path: str,
    target: Target,
    match: str,
    seed: int,
    plugins: Sequence[Plugin] = (),
    shapes: Shapes = None,
) -> list[Recipe]:
    """A test of each layer on the network's activations, one on solved inputs, and one of all."""
    graph, custom = _load(path, target, match, plugins, shapes), functions_of(plugins)
    layers, editor = _layers(graph.main), BlockEditor(graph.main)
    owners = {v: index for index, run in enumerate(layers) for o in run for v in o.outputs}
    shared = set(graph.main.outputs)
    for index, run in enumerate(layers):
        shared.update(v for operator in run for v in operator.inputs if owners.get(v) != index)
    crossing = [v for v in (*graph.main.inputs, *owners) if v in shared and v.variable is None]
    activations = cache(partial(_activations, graph, crossing, custom, path, seed))
    recipes = []
    for index, run in enumerate(layers):
        wanted = [v for operator in run for v in operator.outputs if v in shared and not v.variable]
        if not wanted:
            continue
        subject = _subject(run[0])
        layer, sources = _cut(graph, run, wanted, editor)
        for variant in ("activations", "solved"):
            make = partial(_case, layer, sources, activations, custom, variant)
            recipes.append(Recipe("model", subject, f"{index:04}_{variant}", make, custom))
    whole, runs = partial(_whole, graph, custom, path), RUNS if graph.variables() else 1
    return [*recipes, Recipe("model", "NETWORK", "whole", whole, custom, runs)]
