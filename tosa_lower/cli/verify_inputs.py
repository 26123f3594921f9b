"""What `verify --input` names. It is read as `run` reads it, with the model's own scales."""

import argparse

from tosa_lower.api.boundary import described_port
from tosa_lower.api.describing import boundary_tensor
from tosa_lower.api.inputs.samples import Samples
from tosa_lower.cli.input_options import samples_from
from tosa_lower.errors import InputError
from tosa_lower.verifier.inputs.streams import input_values
from tosa_lower.verifier.sources.base import Source


def given_inputs(source: Source, args: argparse.Namespace) -> Samples | None:
    """None if inputs are to be sampled."""
    if not args.input:
        if args.real:
            raise InputError("--real needs an --input")
        samples_from(args, [])  # which refuses the flags for images
        return None
    aliases = source.network.signature_names
    ports = [
        described_port(value, boundary_tensor(value.name, source.info(tensor), aliases))
        for value, tensor in zip(input_values(source), source.inputs, strict=True)
    ]
    return samples_from(args, ports)
