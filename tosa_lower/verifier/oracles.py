"""Running a whole model on an oracle, for scripts and tests."""

from tosa_lower.verifier.child import OracleError
from tosa_lower.verifier.sources.tflite.oracles import TITLES, Oracle, OracleName

__all__ = ["TITLES", "Oracle", "OracleError", "OracleName"]
