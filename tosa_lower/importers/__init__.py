"""Readers of model files. Each gives a Network, and none knows of TOSA."""
