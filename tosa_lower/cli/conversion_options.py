"""The flags that say how to convert a model, which `convert` and `verify` share."""

import argparse
from typing import Any

from tosa_lower.arithmetic import DEFAULT_MATCH, PRESETS
from tosa_lower.errors import InputError, printable


def add_conversion_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("conversion")
    group.add_argument(
        "--match",
        choices=tuple(PRESETS),
        default=DEFAULT_MATCH,
        help="whose arithmetic to reproduce. For a .tflite: TFLite Micro's (the default) or"
        " LiteRT's reference. For an .onnx: onnx (the default) is ONNX Runtime's up to ties, and"
        " onnxruntime is exact",
    )
    group.add_argument(
        "--target",
        default="all",
        help="all (the default), pro-int, pro-fp, ethos-u55, ethos-u85 or a .toml file, then"
        " +EXTENSION, -EXTENSION, +OPERATOR or -OPERATOR as needed",
    )
    group.add_argument(
        "--allow-error",
        type=int,
        metavar="STEPS",
        help="let a layer take a cheaper form that is proved to be at most this many codes off",
    )
    group.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=1,224,224,3",
        help="another shape for an input, where NAME= may be left out if there is only one;"
        " or for an .onnx the size of a named axis, as in batch=4",
    )
    group.add_argument(
        "--state",
        choices=("variables", "io"),
        default="variables",
        help="keep state in TOSA variables (the default), or as extra inputs and outputs",
    )
    group.add_argument(
        "--io",
        choices=("source", "integer"),
        default="source",
        help="keep the types of inputs and outputs (the default), or drop the QUANTIZE of float"
        " inputs and the DEQUANTIZE of outputs",
    )
    group.add_argument(
        "--layout",
        choices=("source", "nhwc"),
        default="source",
        help="keep the layout of inputs and outputs (the default), or give images their channels"
        " last, which drops their TRANSPOSE",
    )
    group.add_argument("--signature", metavar="KEY", help="the graph to take, if there are several")
    for flag, edge in (("--inputs", "start"), ("--outputs", "end")):
        group.add_argument(
            flag,
            action="extend",
            nargs="+",
            default=[],
            metavar="TENSOR",
            help=f"{edge} the network at these tensors",
        )
    group.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE_OR_MODULE",
        help="run a plug-in's code, and use its operators and mappings",
    )


def conversion_arguments(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `convert` that the flags stand for."""
    from tosa_lower.api.plugin import load_plugin
    from tosa_lower.api.trades import checked_allowance

    steps = args.allow_error
    return {
        **({} if steps is None else {"allow_error": checked_allowance(steps)}),
        "match": args.match,
        "target": args.target,
        "state": args.state,
        "io": args.io,
        **({} if args.layout == "source" else {"layout": args.layout}),
        "shapes": dict(map(named_shape, args.shape)),
        "signature": args.signature,
        "inputs": args.inputs,
        "outputs": args.outputs,
        "plugins": [load_plugin(source) for source in args.plugin],
    }


def named_shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    try:
        return name, [int(size) for size in sizes.strip("[]() ").replace("x", ",").split(",")]
    except ValueError:
        raise InputError(f"--shape {printable(text)}: write it as NAME=1,224,224,3") from None
