"""`run --profile`: timing the source layers on one sample, and the table of their times."""

import argparse
from collections.abc import Iterator, Sequence

from tosa_lower.api.plugin import functions_of, load_plugins
from tosa_lower.errors import abridged
from tosa_lower.reference_runner.engines import compiled_engine
from tosa_lower.reference_runner.evaluator import Variables
from tosa_lower.reference_runner.profiling import LayerTime, layer_times
from tosa_lower.reference_runner.threads import with_blas_threads
from tosa_lower.tosa_ir import Graph, Limits, resolve_shapes
from tosa_lower.tosa_ir.types import Array

_MOST_ROWS = 30


def profile(
    graph: Graph,
    inputs: Sequence[Array],
    variables: Variables,
    engine: str,
    limits: Limits,
    args: argparse.Namespace,
) -> list[LayerTime]:
    graph = resolve_shapes(graph, [x.shape for x in inputs])
    fuse, threads = (
        compiled_engine(graph, 1, limits) if engine == "compiled" else (None, args.threads)
    )
    custom = functions_of(load_plugins(args.plugin))
    return with_blas_threads(
        threads, lambda: layer_times(graph, inputs, variables, fuse, limits, custom)
    )


def profile_lines(rows: Sequence[LayerTime]) -> Iterator[str]:
    total = sum(row.seconds for row in rows)
    yield f"the operators of one run take {1e3 * total:,.3f} ms"
    yield f"{'ms':>10}  share  {'engine':8}  layer"
    for row in rows[:_MOST_ROWS]:
        first, *others = row.layers
        layers = f"{first}, with {len(others)} more" if others else first
        share = row.seconds / total if total else 0
        yield abridged(f"{1e3 * row.seconds:10,.3f}  {share:5.1%}  {row.engine:8}  {layers}")
    if rest := rows[_MOST_ROWS:]:
        seconds = sum(row.seconds for row in rest)
        where = f"in {len(rest):,} more, which --json lists"
        yield f"{1e3 * seconds:10,.3f}  {seconds / total:5.1%}  {where}"
