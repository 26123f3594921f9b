"""The differences that have names in every format, and the flags that remove them."""

from tosa_lower.arithmetic import Match
from tosa_lower.verifier.results import Known
from tosa_lower.verifier.sources.base import Part, Source


def match_difference(source: Source, part: Part, oracle: str, cured_by: Match) -> Known:
    """For a result that one conversion gives, where another gives the oracle's."""
    kind, cause = source.known_match_difference(part)
    cure = f"Convert with --match {cured_by} to remove it."
    if source.oracles[oracle].match != cured_by:
        followed = source.oracles[source.matches[cured_by]]
        cure += f" The other layers then follow {followed.title} too."
    return Known(kind, f"{cause} {cure}", f"--match {cured_by}")


def oracle_difference(source: Source, oracle: str, other: str, is_dumped: bool) -> Known:
    """For a result that no conversion changes into the oracle's, and that `other` gives."""
    flag, used, agreeing = f"--oracle {other}", source.oracles[oracle], source.oracles[other]
    # A graph follows an optimized kernel only where the reference kernel is at fault.
    if not used.is_optimized and not (agreeing.is_optimized and is_dumped):
        cause = f"The oracles disagree here: the result equals that of {agreeing.title}."
        return Known("oracles-disagree", f"{cause} Compare with {flag}.", flag)
    optimized = agreeing if agreeing.is_optimized else used
    cause = (
        f"{optimized.title} rounds in its own way, for speed, and no --match follows it."
        f" The result is that of {agreeing.title}."
    )
    return Known("optimized-kernels", f"{cause} Compare with {flag}.", flag)


def float_drift() -> Known:
    return Known(
        "float-drift",
        "Every layer is right when it is given the right inputs. Floats before this one are within"
        " tolerance but not equal, and that was enough to change an integer output.",
        None,
    )
