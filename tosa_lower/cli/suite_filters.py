"""The flags that choose among a suite's tests."""

import argparse
from typing import Any


def add_filters(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("choosing tests").add_argument
    filters = {
        "--name": "names, folders or patterns, such as 'operator/rescale/*int16*'",
        "--kind": "kinds, such as operator or invalid",
        "--op": "operators or layers, such as rescale; also the layers that use those operators",
        "--type": "types of a test's inputs or outputs, such as int8",
    }
    for flag, meaning in filters.items():
        add(flag, nargs="+", action="extend", default=[], help=f"only these: {meaning}")
    add("--target", help="only what this target runs, such as pro-int or npu.toml")
    add("--sample", type=int, metavar="N", help="only N of those tests, drawn at random")
    add("--seed", type=int, default=0, metavar="N", help="the same seed gives the same sample")


def split_at_commas(values: list[str]) -> list[str]:
    return [word for value in values for word in value.split(",")]


def filters_of(args: argparse.Namespace) -> dict[str, Any]:
    """As keyword arguments."""
    lists = {"names": args.name, "kinds": args.kind, "operators": args.op, "types": args.type}
    words = {key: split_at_commas(given) for key, given in lists.items()}
    return {**words, "target": args.target, "sample": args.sample, "seed": args.seed}
