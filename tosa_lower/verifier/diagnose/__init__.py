"""Explaining the first layer that differs."""
