"""Conformance tests for TOSA backends: `generate` writes a suite, and `conform` runs one."""

from tosa_lower.conformance.generator import generate
from tosa_lower.conformance.harness import conform
from tosa_lower.conformance.results import Result, Results

__all__ = ["Result", "Results", "conform", "generate"]
