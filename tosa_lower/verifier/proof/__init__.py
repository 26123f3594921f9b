"""Proving that a layer of a graph equals its oracle on every input."""
