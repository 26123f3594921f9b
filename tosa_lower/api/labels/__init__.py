"""The right class of each sample, and how often a graph finds it."""
