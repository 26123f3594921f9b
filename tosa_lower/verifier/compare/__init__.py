"""Pairing the tensors of a model and a graph, and holding each pair together."""
