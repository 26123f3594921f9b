"""Splitting a graph into parts for a target and parts for its host, and joining them again."""
