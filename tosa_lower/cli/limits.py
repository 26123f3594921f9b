"""The flags that adjust `Limits`, for every command that reads a .tosa file."""

import argparse
import re

from tosa_lower.tosa_ir import Limits

_MEANINGS = {
    "tensor_bytes": "bytes of one tensor",
    "memory_bytes": "bytes of all tensors held at once",
    "nesting": "depth of nested control flow",
    "loop_iterations": "loop iterations",
}


def _amount(text: str) -> int:
    match = re.fullmatch(r"(\d{1,30})([KMGT]?)", text.upper())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number such as 1000 or 4G")
    return int(match[1]) << (10 * " KMGT".index(match[2] or " "))


def add_limit_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("limits (K, M, G and T multiply by powers of 1024)")
    for name, meaning in _MEANINGS.items():
        default = getattr(Limits, name)
        group.add_argument(
            f"--max-{name.replace('_', '-')}",
            type=_amount,
            default=default,
            metavar="N",
            help=f"{meaning} (default {default:,})",
        )


def limits_from(args: argparse.Namespace) -> Limits:
    return Limits(**{name: getattr(args, f"max_{name}") for name in _MEANINGS})
