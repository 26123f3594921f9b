"""Sequences of TOSA operators that several mappings share."""
