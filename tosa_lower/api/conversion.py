"""`convert`, and what it returns."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from tosa_lower import passes as tosa_passes
from tosa_lower import serializer
from tosa_lower.api.describing import description_of, recorded_options
from tosa_lower.api.plugin import Plugin, converters_of, load_plugins
from tosa_lower.api.refusals import UnsupportedLayersError, refusals_of
from tosa_lower.api.settings import ConversionSettings
from tosa_lower.api.trades import Trade, checked_allowance, trades_of
from tosa_lower.arithmetic import DEFAULT_MATCH, Arithmetic, Match, arithmetic_for, arithmetic_of
from tosa_lower.armnn_graph import Network
from tosa_lower.armnn_graph.accumulators import overflows
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import (
    InputError,
    InvalidNetworkError,
    TosaLowerError,
    UnsupportedError,
    naming,
)
from tosa_lower.files import StrPath, read_file
from tosa_lower.importers.formats import format_of
from tosa_lower.tosa_ir import Description, Graph, Target, check
from tosa_lower.tosa_mappings.driver import Lowering, Refusal, RefusedError, StateForm
from tosa_lower.transforms.boundary import with_integer_boundary
from tosa_lower.transforms.driver import transformed, transforms_for
from tosa_lower.transforms.settings import Transform

Plugins = Iterable[Plugin | str | Path]


class Converted:
    """A TOSA graph that has passed the checker, with its needs and notes."""

    def __init__(
        self,
        graph: Graph,
        profiles: tuple[str, ...],
        extensions: tuple[str, ...],
        notes: Sequence[str],
        initial_state: dict[str, Array],
    ) -> None:
        self.graph = graph
        #: The profiles and extensions needed, such as ("PRO-INT",) and ("EXT-DOUBLEROUND",).
        self.profiles, self.extensions = profiles, extensions
        #: Where results will differ from the source's, and other things to tell a user.
        self.notes = tuple(notes)
        #: With `state="io"`, what to give each extra input in the first run.
        self.initial_state = initial_state

    @property
    def description(self) -> Description | None:
        """Each input's and output's source type, scale, zero point and signature name."""
        return self.graph.current_description()

    @property
    def trades(self) -> tuple[Trade, ...]:
        """The layers that `allow_error` let be inexact, each with its bound."""
        return trades_of(self.graph)

    def __str__(self) -> str:
        return str(self.graph)

    def to_bytes(self) -> bytes:
        """The bytes of the .tosa file. The same input always gives the same bytes.

        If `graph` has been edited into an invalid one, this raises InvalidGraphError.
        """
        return serializer.to_bytes(self)

    def save(self, path: StrPath, *, format: serializer.FileFormat | None = None) -> None:
        """Write `to_bytes()` to `path`, which is replaced only once the file is complete.

        A name that ends in .mlir gets MLIR, unless `format` is "tosa", "mlir" or "mlir-generic".
        """
        serializer.write(self, path, format=format)


class _OwnRewrites(NamedTuple):
    """The caller's."""

    transforms: tuple[Transform, ...]
    passes: tuple[tosa_passes.Pass, ...]


def convert(
    source: Network | StrPath | bytes,
    *,
    match: Match | Arithmetic = DEFAULT_MATCH,
    target: Target | str = "all",
    plugins: Plugins = (),
    state: StateForm = "variables",
    io: Literal["source", "integer"] = "source",
    layout: Literal["source", "nhwc"] = "source",
    shapes: Mapping[str, Sequence[int]] | None = None,
    signature: str | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    optimize: bool = True,
    allow_error: int = 0,
    transforms: Iterable[Transform] = (),
    passes: Iterable[tosa_passes.Pass] = (),
    host: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Converted:
    """Lower a Network, or a .tflite or .onnx model given by its path or its bytes, to TOSA 1.0.

    `match` says whose integer arithmetic to reproduce: "micro" or "litert" for a .tflite, and
    "onnx" or "onnxruntime" for an .onnx. Left out, it is the first of each pair. `state` keeps
    state in TOSA variables, or makes it extra inputs and outputs. For a model, `shapes` gives the
    shapes of inputs or the sizes of named axes, `signature` picks a graph, and `inputs` and
    `outputs` cut it at named tensors. `progress` is called with the layers done, and their total.
    `io="integer"` drops the Quantize of float inputs and the Dequantize of outputs.
    `layout="nhwc"` gives inputs and outputs that are channels-first images their channels last.

    `allow_error` lets a layer take a cheaper form that is proved to be at most so many codes off.
    Like every other saving, it has no effect with `optimize=False`.

    Your own `transforms` rewrite the network along with ours, and your `passes` rewrite the TOSA
    graph after ours. The result is checked as usual.

    Raises UnsupportedError with every layer that cannot be lowered for the target. With `host`, as
    `partition` gives it, the graph keeps what the target refuses, for a host to run.
    """
    arithmetic = arithmetic_of(match)
    if state not in ("variables", "io"):
        raise InputError(f"state must be 'variables' or 'io', not {state!r}")
    if io not in ("source", "integer"):
        raise InputError(f"io must be 'source' or 'integer', not {io!r}")
    if layout not in ("source", "nhwc"):
        raise InputError(f"layout must be 'source' or 'nhwc', not {layout!r}")
    loaded, target = load_plugins(plugins), Target.parse(target)
    steps, own = checked_allowance(allow_error), _OwnRewrites(tuple(transforms), tuple(passes))
    if not isinstance(source, Network):
        name, data = _name_and_bytes(source)
        kind = format_of(data, name)
        with naming(name):
            arithmetic = arithmetic_for(match, kind.title, kind.matches)
    lowering = Lowering(
        arithmetic, target, loaded, progress, optimize=optimize, allow_error=steps, has_host=host
    )
    options = recorded_options(
        lowering,
        **({"allow_error": steps} if steps else {}),
        state=state,
        io=io,
        **({} if layout == "source" else {"layout": layout}),
        shapes={key: np.asarray(shape).tolist() for key, shape in (shapes or {}).items()},
        signature=signature,
        inputs=[inputs] if isinstance(inputs, str) else list(inputs),
        outputs=[outputs] if isinstance(outputs, str) else list(outputs),
    )
    if isinstance(source, Network):
        if shapes or signature or inputs or outputs:
            raise InputError("shapes, signature, inputs and outputs apply only to a model file")
        return _lowered(source, lowering, state, options, own)
    importer = kind.importer

    def imported_with(more_shapes: Mapping[str, Sequence[int]]) -> Network:
        return importer.import_model(
            data,
            name,
            signature=signature,
            shapes={**(shapes or {}), **more_shapes},
            inputs=inputs,
            outputs=outputs,
            converters=converters_of(loaded),
        )

    network = None
    try:
        network = imported_with({})
        with naming(name):
            return _lowered(network, lowering, state, options, own)
    except (InvalidNetworkError, UnsupportedError) as error:
        from tosa_lower.api.dynamic_shapes import advise

        dynamic = importer.dynamic_inputs(data, signature, inputs, shapes or {})
        advise(error, network, dynamic, imported_with)
        raise


def _name_and_bytes(source: StrPath | bytes) -> tuple[str, bytes | memoryview]:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source), read_file(source)
    if not isinstance(source, bytes | bytearray | memoryview):
        raise InputError(f"cannot convert a {type(source).__name__}: give a Network or a model")
    return "", source


def _lowered(
    network: Network,
    lowering: Lowering,
    state: StateForm,
    options: Mapping[str, Any],
    own: _OwnRewrites,
) -> Converted:
    settings = ConversionSettings(lowering)
    transforms = [*own.transforms, *transforms_for(settings, optimize=lowering.optimize)]
    warnings = dict(overflows(network))
    fused = network
    if lowering.arithmetic.fuses_groups:
        from tosa_lower.transforms.groups.driver import with_groups_fused

        fused = with_groups_fused(network, settings, optimize=lowering.optimize)
    is_integer = options["io"] == "integer"
    final = with_integer_boundary(fused, settings) if is_integer else fused
    if options.get("layout") == "nhwc":
        from tosa_lower.transforms.layout import with_channels_last_boundary

        final, images = with_channels_last_boundary(final)
        options = {**options, "channels_last": images}
    try:
        final = transformed(final, transforms, settings)
        graph = lowering.graph(final, state)
    except RefusedError as refused:
        explained = [
            Refusal(origin, f"{reason}; {warnings[origin]}" if origin in warnings else reason)
            for origin, reason in refused.refusals
        ]
        error = UnsupportedLayersError(network, explained)
        if _converts_for_host(final, lowering, state):
            error.point_to_partition()
        raise error from None
    chosen = tosa_passes.PASSES if lowering.optimize else [tosa_passes.remove_dead_operators]
    tosa_passes.optimize(graph, chosen, lowering.target)
    if own.passes:
        tosa_passes.optimize(
            graph, [*own.passes, tosa_passes.remove_dead_operators], lowering.target
        )
        check(graph, Target(level="none")).raise_if_invalid()
    _fit_to_target(graph, lowering)
    report = check(graph, Target(level="none") if lowering.has_host else lowering.target)
    if refusals := refusals_of(report):
        from tosa_lower.api.float_advice import advise_on_floats

        def with_integer_io() -> Network:
            return transformed(with_integer_boundary(fused, settings), transforms, settings)

        error = UnsupportedLayersError(network, refusals)
        advise_on_floats(error, final, with_integer_io)
        if all(violation.kind == "target" for violation in report.violations):
            error.point_to_partition()
        raise error
    report.raise_if_invalid()
    # `verify` finds source tensors by name, so one that was rewritten away must have no namesake.
    graph.main.reserved_names = frozenset(x.name for y in network.layers for x in y.outputs)
    graph.description = description_of(final, graph.main, network.signature_names, options)
    names = [value.name for value in graph.main.inputs[len(network.inputs) :]]
    initial = {name: network.states[name].initial for name in names}
    notes = [*final.notes, *(f"{origin}: {text}" for origin, text in warnings.items())]
    return Converted(graph, report.profiles, report.extensions, notes, initial)


def _converts_for_host(network: Network, lowering: Lowering, state: StateForm) -> bool:
    """Whether it is only the target that keeps the mappings from lowering a network."""
    host = lowering.for_host()
    if lowering.has_host or host.target == lowering.target:
        return False
    host.refusals, host.progress = [], None
    try:
        host.graph(network, state)
    except TosaLowerError:
        return False
    return True


def _fit_to_target(graph: Graph, lowering: Lowering) -> None:
    target = lowering.target
    if target.is_selective and not lowering.has_host:
        from tosa_lower.tosa_mappings.alternatives.driver import fit_to_target

        if fit_to_target(graph, lowering):
            tosa_passes.optimize(
                graph, [tosa_passes.remove_dead_operators, tosa_passes.merge_duplicate_constants]
            )
