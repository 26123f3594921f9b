"""The flags that say what to run on, which `run` and `verify` share."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

from tosa_lower.api.boundary import Port
from tosa_lower.api.inputs.images import ImageScaling
from tosa_lower.api.inputs.samples import Samples
from tosa_lower.cli.console import warn
from tosa_lower.errors import InputError


def add_input_options(parser: argparse.ArgumentParser, real_help: str) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("inputs")
    group.add_argument(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]PATH",
        help="a .npy, .npz, raw .bin, PNG or JPEG file, or a folder of them;"
        " an array may be a stack of samples",
    )
    group.add_argument("--real", action="store_true", help=real_help)
    group.add_argument(
        "--image-range",
        type=_number,
        nargs=2,
        metavar=("BLACK", "WHITE"),
        help="the real values of pixels 0 and 255 (default: all the integer codes, or 0 1)",
    )
    for flag, use in (("--image-mean", "subtract this from"), ("--image-std", "then divide")):
        group.add_argument(
            flag,
            type=_numbers,
            nargs="+",
            default=[],
            metavar="X",
            help=f"{use} an image's real values: one number, or one for each channel",
        )
    return group


def samples_from(
    args: argparse.Namespace, ports: Sequence[Port], ignored: Sequence[Path] = ()
) -> Samples:
    mean, deviation = (
        tuple(number for word in words for number in word)
        for words in (args.image_mean, args.image_std)
    )
    scaling = ImageScaling(args.image_range and tuple(args.image_range), mean, deviation)
    samples = Samples(
        ports, args.input, real=args.real, scaling=scaling, warn=warn, ignored=ignored
    )
    if any(scaling) and not samples.image_notes:
        raise InputError("an image's range, mean or deviation needs a PNG or JPEG image as --input")
    return samples


def _number(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a finite number")


def _numbers(text: str) -> list[float]:
    return [_number(word) for word in text.strip(",").split(",")]
