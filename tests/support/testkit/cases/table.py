"""What a row of the case table is."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from testkit.cases.draw import Draw

MODES = ("litert", "micro")

# Sets of types. "a/b" has activations a and weights b; "a>b" converts a to b.
FLOATS = "float32 float16"
QUANTIZED = "int8 uint8 int16"
INTEGERS = "int32 int64"
EVERY_TYPE = f"{FLOATS} {QUANTIZED} {INTEGERS} bool"


@dataclass(frozen=True)
class Known:
    """A known difference from an oracle, on the models for which `when` holds.

    `bound` counts steps of an integer output, or is a share of a float output's largest magnitude.
    """

    reason: str
    when: Callable[[Draw], bool] = lambda d: True
    bound: float = 0
    modes: tuple = MODES
    oracle: str | None = None  # the bound holds only against this one
    micro_is_wrong: bool = False  # so both modes are held to LiteRT
    float_twin: bool = False  # the same model with float weights must match as usual


def micro_is_wrong(reason, when=lambda d: True):
    return Known(reason, when, modes=("micro",), micro_is_wrong=True)


HYBRID = Known(
    "With float32 activations and integer weights, LiteRT quantizes the activations while it "
    "runs. Here the weights become float32, and results equal LiteRT's for those float32 weights.",
    lambda d: d.hybrid,
    bound=0.1,
    micro_is_wrong=True,
    float_twin=True,
)


@dataclass(frozen=True)
class Case:
    operator: str
    types: tuple
    build: Callable[[Draw], object]
    exact: bool = False  # floats must be equal, not just close
    plain: bool = False  # narrow integers have no quantization
    steps: int = 2  # inputs to run, one after another
    only: dict = field(default_factory=dict)  # for a type that just one oracle has, that oracle
    target: str = "all"
    note: str = ""
    known: tuple = ()

    @property
    def family(self):
        return self.build.__module__.rpartition(".")[2]

    def draw(self, type_name, seed, **variant):
        """A random model. It depends on nothing but the operator, the type and the seed."""
        rng = np.random.default_rng([zlib.crc32(f"{self.operator} {type_name}".encode()), seed])
        d = Draw(self.operator, type_name, rng, self.plain, **variant)
        self.build(d)
        return d


ROWS = []


def case(operators, types, **properties):
    """Add a row for each of `operators`, built by the decorated function."""

    def add(build):
        ROWS.extend(
            Case(operator, tuple(types.split()), build, **properties)
            for operator in operators.split()
        )
        return build

    return add
