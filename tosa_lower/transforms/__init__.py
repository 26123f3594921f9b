"""Rewrites from Network to Network, between import and lowering. None changes a result."""
