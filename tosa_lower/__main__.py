"""`python -m tosa_lower` is the `tosa-lower` command."""

from tosa_lower.cli import command

command()
