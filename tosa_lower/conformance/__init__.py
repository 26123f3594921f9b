"""Tests for TOSA backends: `generate` writes a suite, `conform` runs one, and `fuzz` draws more."""

from tosa_lower.conformance.export import export_tests
from tosa_lower.conformance.fuzzing.campaign import fuzz, shrink
from tosa_lower.conformance.fuzzing.findings import Finding, Findings
from tosa_lower.conformance.generator import generate
from tosa_lower.conformance.harness import conform
from tosa_lower.conformance.results import Result, Results
from tosa_lower.conformance.selection import list_tests

__all__ = [
    "Finding",
    "Findings",
    "Result",
    "Results",
    "conform",
    "export_tests",
    "fuzz",
    "generate",
    "list_tests",
    "shrink",
]
