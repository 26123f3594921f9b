"""Sequences of TOSA operators that mappings share, built-in ones and plug-ins alike.

Each function takes the mapping's Context first. What a module lists in `__all__` is public.
"""
