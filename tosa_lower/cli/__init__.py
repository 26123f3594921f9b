"""The `tosa-lower` command. Each subcommand is a module, imported only when it is called.

A subcommand's module has `configure(parser)`, and `main(args)`, which returns the exit status.
"""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import NoReturn

from tosa_lower import __version__
from tosa_lower.cli.console import Terminated, checked_output, complain, interrupted_by_termination
from tosa_lower.errors import TosaLowerError, printable
from tosa_lower.files import cause_of, descriptor_named

__all__ = ["main"]

_COMMANDS = {
    "convert": "convert .tflite and .onnx models to .tosa",
    "run": "evaluate a .tosa graph, or a partition",
    "verify": "compare a model with its TOSA graph, layer by layer",
    "inspect": "describe a model or a graph",
    "check": "check a graph against the TOSA specification",
    "partition": "split a model or a graph between a target and its host",
    "testgen": "generate a conformance suite",
    "conform": "run a backend over a conformance suite",
    "testexport": "write a conformance suite for an RTL testbench or firmware",
    "fuzz": "run a backend on random graphs, and shrink its failures",
}
_FILE_FLAGS = ("output", "save_state", "html", "junit")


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
        with interrupted_by_termination(), checked_output():
            return _run(_parse(sys.argv[1:] if argv is None else argv))
    except TosaLowerError as error:
        complain(str(error))
        return error.exit_status
    except MemoryError:
        complain("out of memory")
        return 2
    except BrokenPipeError:  # as under `| head`
        return 141
    except OSError as problem:
        place = f"{problem.filename}: " if problem.filename else ""
        complain(printable(place + cause_of(problem)))
        return 2
    except UnicodeEncodeError as problem:
        complain(f"{problem.object}: the system's encoding lacks its characters; set PYTHONUTF8=1")
        return 2
    except Terminated as signal:
        complain("terminated")
        return 128 + signal.number
    except KeyboardInterrupt:
        complain("interrupted")
        return 130


def _run(args: argparse.Namespace) -> int:
    """When a file is written to standard output, the report makes way for it."""
    files = filter(None, (getattr(args, flag, None) for flag in _FILE_FLAGS))
    is_taken = any(descriptor_named(file) == 1 for file in files)
    with redirect_stdout(sys.stderr if is_taken else sys.stdout):
        return int(args.subcommand(args))
