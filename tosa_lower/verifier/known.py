"""The differences that have names, and the flags that remove them."""

import numpy as np

from tosa_lower.tosa_mappings.context import Match
from tosa_lower.verifier.objects import unpacked
from tosa_lower.verifier.oracles import TITLES, OracleName
from tosa_lower.verifier.report import Known
from tosa_lower.verifier.source import Part, Source
from tosa_lower.verifier.survey import Fault

# What the two modes do differently, by source operator.
_BETWEEN_MODES = {
    "FULLY_CONNECTED": (
        "fully-connected-rounding",
        "This is the fully-connected rounding: LiteRT rounds the scaled sum once, and TFLite Micro"
        " rounds it twice.",
    ),
    "QUANTIZE": (
        "quantize-tie",
        "This is a Quantize tie: by default the input is multiplied by 1/scale and a tie goes to"
        " the even code, where TFLite divides and rounds a tie away from zero.",
    ),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (
        "lstm-arithmetic",
        "LiteRT and TFLite Micro round the gates of a fused LSTM differently.",
    ),
}
_ARITHMETIC: dict[str, np.ufunc] = {"MUL": np.multiply, "DIV": np.divide}
_ACTIVATIONS = {1: (0, np.inf), 2: (-1, 1), 3: (0, 6)}  # RELU, RELU_N1_TO_1, RELU6
_ANY_OTHER = ("kernel-rounding", "LiteRT and TFLite Micro round this operator differently.")


def mode_difference(source: Source, part: Part, oracle: OracleName, cured_by: Match) -> Known:
    """For a result that one mode gives, where the other mode gives the oracle's."""
    operators = [source.operators[index] for index in part.operators]
    types = [
        op.type
        for op in operators
        if op.type != "QUANTIZE" or source.info(op.inputs[0]).dtype.is_float
    ]
    kind, cause = next((v for name, v in _BETWEEN_MODES.items() if name in types), _ANY_OTHER)
    cure = f"Convert with --match {cured_by} to remove it."
    if (oracle == "micro") != (cured_by == "micro"):
        cure += f" The other layers then follow {TITLES[cured_by]} too."
    return Known(kind, f"{cause} {cure}", f"--match {cured_by}")


def oracle_difference(oracle: OracleName, other: OracleName, is_dumped: bool) -> Known:
    """For a result that no mode changes into the oracle's, and that `other` gives."""
    flag = f"--oracle {other}"
    # A graph follows a fast kernel only where the reference kernel is at fault.
    if oracle in ("micro", "litert") and (other in ("micro", "litert") or not is_dumped):
        cause = f"The oracles disagree here: the result equals that of {TITLES[other]}."
        return Known("oracles-disagree", f"{cause} Compare with {flag}.", flag)
    fast = oracle if other in ("micro", "litert") else other
    cause = (
        f"{TITLES[fast]} rounds in its own way, for speed, and no --match follows it."
        f" The result is that of {TITLES[other]}."
    )
    return Known("optimized-kernels", f"{cause} Compare with {flag}.", flag)


def oracle_overflow(source: Source, fault: Fault) -> Known | None:
    """For quantized arithmetic whose result is the true one wherever the oracle's is far off."""
    index, info = source.producers.get(fault.tap.tensor), fault.tap.info
    op = None if index is None else source.operators[index]
    if op is None or op.type not in _ARITHMETIC or not info.is_quantized:
        return None
    codes = [fault.steps[-1].get(tensor, source.constant(tensor)) for tensor in op.inputs]
    pairs = zip(op.inputs, codes, strict=True)
    real = [source.info(tensor).dequantize(x) for tensor, x in pairs if x is not None]
    if len(real) != 2:
        return None
    options = unpacked("Operator", op.table).builtinOptions
    bounds = _ACTIVATIONS.get(options and options.fusedActivationFunction, (-np.inf, np.inf))
    with np.errstate(all="ignore"):
        steps = np.clip(_ARITHMETIC[op.type](*real, dtype=np.float64), *bounds) / info.scale
        true = np.clip(steps + info.offset, *info.dtype.limits)
    is_ours_off = (abs(fault.actual - true) > 1) & (fault.actual != fault.expected)
    if is_ours_off.any() or not (abs(fault.expected - true) > 1).any():
        return None
    return Known(
        "oracle-overflow",
        f"The oracle is wrong here: with these scales, its quantized {op.type} overflows 32 bits."
        " The graph gives the true result.",
        None,
    )


def float_drift() -> Known:
    return Known(
        "float-drift",
        "Every layer is right when it is given the right inputs. Floats before this one are within"
        " tolerance but not equal, and that was enough to change an integer output.",
        None,
    )
