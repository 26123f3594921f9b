"""The `tosa-lower` command. Each subcommand is a module, imported only when it is called.

A subcommand's module has `configure(parser)`, and `main(args)`, which returns the exit status.
"""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from tosa_lower import __version__
from tosa_lower.errors import TosaLowerError, printable

__all__ = ["main"]

_COMMANDS = {
    "convert": "convert .tflite models to .tosa",
    "run": "evaluate a .tosa graph",
    "verify": "compare a model with its TOSA graph, layer by layer",
    "inspect": "describe a model or a graph",
    "check": "check a graph against the TOSA specification",
    "testgen": "generate a conformance suite",
    "conform": "run a backend over a conformance suite",
}


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tosa-lower", description="Lower neural networks to TOSA 1.0, bit for bit."
    )
    parser.add_argument("--version", action="version", version=f"tosa-lower {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if arguments and arguments[0] == name:
            module = import_module(f"{__name__}.{name}")
            module.configure(command)
            command.set_defaults(subcommand=module.main)
    return parser.parse_args(arguments)


def complain(message: str) -> None:
    """Print an error on standard error."""
    print("tosa-lower:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def command() -> NoReturn:
    """`main` as a process of its own, which need not collect its garbage as it ends."""
    if sys.argv[1:2] == ["convert"]:  # idle threads and early collections would slow it most
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line. 0 is success, 1 is "no", and 2 is a wrong call or unreadable file."""
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
        status: int = args.subcommand(args)
        sys.stdout.flush()
    except TosaLowerError as error:
        complain(str(error))
        return error.exit_status
    except MemoryError:
        complain("out of memory")
        return 2
    except BrokenPipeError:  # as under `| head`; keep the interpreter's last flush quiet too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        complain("interrupted")
        return 130
    return status
