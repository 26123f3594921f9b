"""Exact forms of the integer TOSA operators that a target refuses, from operators that it takes."""
