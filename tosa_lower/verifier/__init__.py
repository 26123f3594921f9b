"""Checks of a converted graph against programs that share no code with this one."""
