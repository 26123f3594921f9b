"""Conformance tests for TOSA backends."""
