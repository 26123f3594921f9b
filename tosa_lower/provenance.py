"""Where a layer, a TOSA operator or a tensor came from: the records, and their text.

A .tosa file has room only for a location on each operator and a name on each tensor, so
`Layer.origin`, `Operator.location` and names are strings. Only this module writes and reads them.

    operator 17 ADD "block3/add"                     one operator of a model
    operator 3 IF "y", subgraph 1 operator 0 NEG "n" one inside another
    layer 3 Addition "x"                             a layer of a network that was built by hand
    input "x"                                        also output, state and tensor
    fused: operator 0 PAD "p" + operator 1 CONV_2D "c"
    within 2 codes: operator 4 TANH "t"              it is not exact, and this is its bound
    within 1 code of interpolated logistic(x * 2**-12): operator 0 LSTM "h"      one of its gates

    x                                                the source tensor x
    x:transposed(0,2,3,1)                            numpy.transpose(x, (0, 2, 3, 1))
    x:reshaped(4,8)                                  numpy.reshape(x, (4, 8))
    x:int8                                           uint8 codes as int8, 128 lower
    x:int16                                          uint16 codes as int16, 32768 lower

A model may put anything in a name. So a location is told by how it starts, before any name, and a
tensor's name is read against the names that the model has.
"""

import re
from collections.abc import Container, Iterator, Sequence
from typing import Literal, NamedTuple

from tosa_lower.errors import printable

_FUSED, _JOINT = "fused: ", " + "
_MOST_AT_EACH_END = 32
_NUMBERED = re.compile(r"(operator|layer) (0|[1-9][0-9]{0,8}) (.*)", re.DOTALL)
_NAMED = re.compile(r'(input|output|state|tensor) (".*")', re.DOTALL)
_BOUNDED = re.compile(
    r"within ([1-9][0-9]{0,9}) codes?"
    r"(?: of (interpolated|gemmlowp) (logistic|tanh)\(x \* 2\*\*(0|-1?[1-9]|-[12]0)\))?: (.+)",
    re.DOTALL,
)
_MEMBER = re.compile(r"((?:[^\\+]|\\.)+?)(?: \+ |\Z)", re.DOTALL)
_SHIFTED = re.compile(r":int(8|16)\Z")
_STEP = re.compile(r"(transposed|reshaped)\(((?:[0-9]{1,10}(?:,[0-9]{1,10})*)?)\)")


class Gate(NamedTuple):
    """An activation inside an integer LSTM: the `function` of an int16 times 2**`exponent`."""

    kernel: str  # "interpolated" or "gemmlowp"
    function: str  # "logistic" or "tanh"
    exponent: int

    def __str__(self) -> str:
        return f"{self.kernel} {self.function}(x * 2**{self.exponent})"


class Bound(NamedTuple):
    """How many codes a layer's output is off at most, or with `gate`, that gate's result."""

    steps: int
    gate: Gate | None = None

    def __str__(self) -> str:
        text = f"within {self.steps} code{'' if self.steps == 1 else 's'}"
        return f"{text} of {self.gate}" if self.gate else text


class Origin(NamedTuple):
    """One part of the source. `str` gives its text.

    An operator inside a subgraph has the `number` of the outermost operator that calls it.
    """

    #: "operator", "layer", "input", "output", "state", "tensor", or "" for any other text.
    role: str
    number: int | None
    #: The rest of the text. Quotes in a name are not escaped, so it is compared, never split.
    detail: str
    #: None where the graph does this part's work exactly.
    bound: Bound | None = None

    def __str__(self) -> str:
        return f"{self.bound}: {self.name}" if self.bound else self.name

    @property
    def name(self) -> str:
        """Its text without the bound."""
        if not self.role:
            return self.detail
        number = "" if self.number is None else f" {self.number}"
        return f"{self.role}{number} {self.detail}"

    @property
    def type(self) -> str:
        """An operator's or layer's type, for labels; a custom one's may be cut short."""
        return "" if self.number is None else re.split(r' "|, subgraph ', self.detail)[0]

    def is_within(self, outer: str) -> bool:
        """Whether this is the operator `outer`, or one in a subgraph which that calls."""
        return self.name == outer or self.name.startswith(f"{outer}, subgraph ")


def of_operator(
    index: int, kind: str, output: str | None, *, caller: str = "", subgraph: int = 0
) -> str:
    """An operator of a model, with its first output's name. `caller` runs its `subgraph`."""
    name = "" if output is None else f' "{output}"'
    prefix = f"{caller}, subgraph {subgraph} " if caller else ""
    return prefix + printable(f"operator {index} {kind}{name}")


def of_layer(index: int, kind: str, name: str) -> str:
    """A layer of a network that was built by hand."""
    return printable(f'layer {index} {kind} "{name}"' if name else f"layer {index} {kind}")


def of_tensor(role: Literal["input", "output", "state", "tensor"], name: str) -> str:
    """What is done for a tensor itself, such as converting an input or storing a constant."""
    return f'{role} "{printable(name)}"'


def relative_to(origin: str, caller: str) -> str:
    """An operator in a subgraph, for a message that has named its `caller` already."""
    return origin.removeprefix(f"{caller}, ")


def merged(*origins: str) -> str:
    """The origin of a layer that does the work of all these. Each is listed once, in order.

    Of very many only the first and the last are kept, so that merging a chain takes linear time.
    """
    members = list(dict.fromkeys(str(member) for text in origins for member in parse(text)))
    del members[_MOST_AT_EACH_END:-_MOST_AT_EACH_END]
    if len(members) == 1 and not members[0].startswith(_FUSED):
        return members[0]
    escaped = [member.replace("\\", "\\\\").replace("+", "\\+") for member in members]
    return _FUSED + _JOINT.join(escaped) if members else ""


def bounded(location: str, steps: int, gate: Gate | None = None) -> str:
    """A layer's location with a bound. The last part that it lists has the layer's output."""
    *others, last = parse(location)
    return merged(*map(str, others), str(last._replace(bound=Bound(steps, gate))))


def without_bounds(location: str) -> str:
    return merged(*(origin.name for origin in parse(location)))


def parse(location: str) -> tuple[Origin, ...]:
    """Everything that a location or a layer's origin lists. Any text can be parsed."""
    return tuple(map(_origin, _members(location))) if location else ()


def _members(location: str) -> list[str]:
    if not location.startswith(_FUSED):
        return [location]
    members, position = [], len(_FUSED)
    while found := _MEMBER.match(location, position):
        members.append(re.sub(r"\\(.)", r"\1", found[1], flags=re.DOTALL))
        position = found.end()
    return members if members and position == len(location) else [location]


def _origin(text: str) -> Origin:
    if found := _BOUNDED.fullmatch(text):
        gate = Gate(found[2], found[3], int(found[4])) if found[2] else None
        return _unbounded(found[5])._replace(bound=Bound(int(found[1]), gate))
    return _unbounded(text)


def _unbounded(text: str) -> Origin:
    if found := _NUMBERED.fullmatch(text):
        return Origin(found[1], int(found[2]), found[3])
    if found := _NAMED.fullmatch(text):
        return Origin(found[1], None, found[2])
    return Origin("", None, text)


class LayoutStep(NamedTuple):
    """One rearrangement of a tensor: a permutation of its axes, or a new shape."""

    kind: str  # "transposed" or "reshaped"
    numbers: tuple[int, ...]

    def __str__(self) -> str:
        return f":{self.kind}({','.join(map(str, self.numbers))})"


class Holding(NamedTuple):
    """How a tensor holds the elements of the source tensor `source`. `str` gives its name."""

    source: str
    #: What was done to the source tensor, in order.
    steps: tuple[LayoutStep, ...] = ()
    #: Unsigned codes are held as signed ones of so many `bits`, lower by half their range.
    is_shifted: bool = False
    bits: int = 8

    def __str__(self) -> str:
        suffix = f":int{self.bits}" if self.is_shifted else ""
        return f"{self.source}{''.join(map(str, self.steps))}{suffix}"


def transposed(name: str, permutation: Sequence[int]) -> str:
    """The name for `numpy.transpose(tensor, permutation)`. A nameless tensor stays so."""
    return name and f"{name}{LayoutStep('transposed', tuple(permutation))}"


def reshaped(name: str, shape: Sequence[int]) -> str:
    """The name for a tensor's elements in another shape."""
    return name and f"{name}{LayoutStep('reshaped', tuple(shape))}"


def shifted(name: str, bits: int = 8) -> str:
    """The name for an unsigned tensor that is held as a signed one. It is the last suffix."""
    return name and f"{name}:int{bits}"


def unshifted(name: str) -> str:
    """A name without the suffix that `shifted` adds."""
    return _SHIFTED.sub("", name)


def has_steps(name: str) -> bool:
    """Whether a name may say that its tensor is transposed or reshaped, and so must not be lost."""
    return bool(_STEP.fullmatch(unshifted(name).rpartition(":")[2]))


def holdings(name: str, sources: Container[str]) -> Iterator[Holding]:
    """Each way to read a name as one of `sources`, the most literal first.

    There are several only if a model's own names look like suffixes. The location of the
    tensor's producer then says which is meant.
    """
    yield from _rearrangements(name, sources, is_shifted=False)
    if suffix := _SHIFTED.search(name):
        for holding in _rearrangements(unshifted(name), sources, is_shifted=True):
            yield holding._replace(bits=int(suffix[1]))


def _rearrangements(name: str, sources: Container[str], *, is_shifted: bool) -> Iterator[Holding]:
    steps: tuple[LayoutStep, ...] = ()
    while True:
        if name in sources:
            yield Holding(name, steps, is_shifted)
        name, _, suffix = name.rpartition(":")
        if not name or not (found := _STEP.fullmatch(suffix)):
            return
        numbers = tuple(int(number) for number in found[2].split(",") if number)
        steps = (LayoutStep(found[1], numbers), *steps)
