"""Conformance tests for TOSA backends: `generate` writes a suite, and `conform` runs one."""

from tosa_lower.conformance.generator import generate
from tosa_lower.conformance.harness import conform
from tosa_lower.conformance.results import Result, Results
from tosa_lower.conformance.selection import list_tests

__all__ = ["Result", "Results", "conform", "generate", "list_tests"]
