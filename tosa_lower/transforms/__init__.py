"""Rewrites from Network to Network, between import and lowering. None changes a result."""

from tosa_lower.transforms.settings import Settings, made_by, pattern

__all__ = ["Settings", "made_by", "pattern"]
