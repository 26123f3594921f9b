"""The evaluator of TOSA graphs. `tosa_lower.Runner` is its public face."""
