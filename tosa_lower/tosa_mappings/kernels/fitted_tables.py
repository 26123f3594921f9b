"""A function of one int16 as a single TABLE, whose entries are fitted to all 65,536 results."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tosa_lower import provenance
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale import apply_scaling, scale32
from tosa_lower.rescale.interpolation import Fit, fit_table
from tosa_lower.tosa_ir import DType, Op, Value
from tosa_lower.tosa_mappings.context import Context

__all__ = ["approximate_gate", "or_one_table"]

_CODES_BETWEEN_ENTRIES = 128
_GATE_EXPONENT = -12  # of the scale at which int16 just spans a gate's curved part, from -8 to 8


class _FittedTable(NamedTuple):
    """The input is first multiplied by `gain`, so that no entries are spent on flat ends."""

    gain: float
    fit: Fit

    def apply(self, b: Context, x: Value) -> Value:
        if self.gain > 1:
            x = b.rescale(x, self.gain, DType.INT16, double_round=False)
        return rounded_table(b, x, self.fit.entries)


def rounded_table(b: Context, x: Value, entries: Array) -> Value:
    """An int16 TABLE without its seven bits of fraction. An NPU does this in one pass."""
    return b.rescale(b.tosa.table(x, entries), 2.0**-7, DType.INT16, double_round=False)


def or_one_table(
    b: Context, x: Value, results: Array, exact: Value, *, natural_gain: float = 1
) -> Value:
    """The int16 `exact`, or one TABLE where that is equal to it or the user allows its error.

    `results` has what `exact` is for each code of the int16 `x`, from the least up. If those
    are themselves interpolated, `natural_gain` is the factor that puts their knots 128 apart.
    """
    if not (b.optimize and b.target.allows(Op.TABLE, DType.INT16)):
        return exact
    table = _best_table(results.astype(np.int64), b.allowed_error, natural_gain)
    if table is None:
        return exact
    cheaper = table.apply(b, x)
    return b.trade(exact, cheaper, table.fit.error) if table.fit.error else cheaper


def approximate_gate(
    b: Context, x: Value, results: Array, gate: tuple[str, str, int]
) -> Value | None:
    """An activation inside an LSTM as one TABLE, or None unless the user allows its error.

    `results` are for each code of the int16 `x`. `gate` says whose they are, for `verify`: the
    kernel ("interpolated" or "gemmlowp"), the function ("logistic" or "tanh"), and the exponent
    of the scale of `x`. The graph records a bound on the gate, and none on the layer's output.
    """
    if not (b.allowed_error and b.target.allows(Op.TABLE, DType.INT16)):
        return None
    named, location = provenance.Gate(*gate), b.tosa.location
    gain = min(1 << max(named.exponent - _GATE_EXPONENT, 0), _CODES_BETWEEN_ENTRIES)
    table = _fitted(results.astype(np.int16).tobytes(), gain)
    if table is None or table.fit.error > b.allowed_error:
        return None
    if table.fit.error:
        b.tosa.location = provenance.bounded(location, table.fit.error, named)
    result = table.apply(b, x)
    b.tosa.location = location
    return result


def _best_table(results: Array, allowed: int, natural_gain: float) -> _FittedTable | None:
    widest = _widest_gain(results)
    rounds: list[list[float]] = []
    if widest == _CODES_BETWEEN_ENTRIES:  # each code that matters has an entry of its own
        rounds = [[widest]]
    elif allowed:
        # With no gain, the TABLE can be part of the pass that computes its input. A gain that is
        # not whole comes last, since it rounds the input.
        rounds = [[1], [gain for gain in (widest, widest + 1) if gain > 1]]
        rounds += [[natural_gain]] if 1 < natural_gain < _CODES_BETWEEN_ENTRIES else []
    for gains in rounds:
        tables = [_fitted(results.astype(np.int16).tobytes(), gain) for gain in gains]
        best = min(filter(None, tables), key=lambda table: table.fit.error, default=None)
        if best and best.fit.error <= allowed:
            return best
    return None


@lru_cache(maxsize=8)  # each step of an LSTM asks for the same few
def _fitted(results: bytes, gain: float) -> _FittedTable | None:
    scaled = apply_scaling(np.arange(-1 << 15, 1 << 15), scale32(gain), double_round=False)
    positions = np.clip(scaled, *DType.INT16.limits)
    fit = fit_table(positions, np.frombuffer(results, np.int16).astype(np.int64))
    return None if fit is None else _FittedTable(gain, fit)


def _widest_gain(results: Array) -> int:
    """The largest gain that saturates only codes beyond which the results no longer change."""
    changes = np.flatnonzero(np.diff(results)) + 1 - (1 << 15)
    reach = max(1 - changes.min(initial=0), changes.max(initial=0))
    return min((1 << 15) // int(reach), _CODES_BETWEEN_ENTRIES)
