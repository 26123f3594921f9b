"""Arm's reference model as an oracle: `run_on_arm(data, arrays)` gives the outputs or raises."""

from tosa_lower.verifier.arm_model import run_on_arm
from tosa_lower.verifier.child import OracleError

__all__ = ["OracleError", "run_on_arm"]
