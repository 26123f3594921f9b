"""Lowering a network: a fresh block for each layer, spliced into one."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Literal, NamedTuple

import numpy as np

from tosa_lower import provenance
from tosa_lower.arithmetic import Arithmetic
from tosa_lower.armnn_graph import Descriptor, Layer, Network, Tensor, layers
from tosa_lower.errors import (
    InvalidNetworkError,
    LimitError,
    MappingError,
    UnsupportedError,
    printable,
)
from tosa_lower.tosa_ir import Block, Builder, Graph, Operator, Target, Value
from tosa_lower.tosa_mappings.boundary import Variable, to_signed, to_unsigned
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.context.trading import Offer
from tosa_lower.tosa_mappings.high_rank import limit_rank
from tosa_lower.tosa_mappings.operand import Operand, TensorType
from tosa_lower.tosa_mappings.registry import Entry, Mappings, Registry, standard
from tosa_lower.tosa_mappings.rounded import rounded_tensors
from tosa_lower.tosa_mappings.trades import inner_layers, settle

StateForm = Literal["variables", "io"]

#: With state as inputs and outputs, each state's output has its name with this suffix.
NEXT_SUFFIX = ":next"


class Refusal(NamedTuple):
    origin: str
    reason: str


class RefusedError(UnsupportedError):
    """Every layer of a network that could not be lowered."""

    def __init__(self, refusals: Sequence[Refusal]) -> None:
        super().__init__(refusals)
        self.refusals = refusals


class Lowering:
    """The settings of one conversion, and the blocks that it has made."""

    def __init__(
        self,
        arithmetic: Arithmetic,
        target: Target,
        plugins: Iterable[Mappings] = (),
        progress: Callable[[int, int], None] | None = None,
        *,
        optimize: bool = True,
        allow_error: int = 0,
        has_host: bool = False,
    ) -> None:
        self.progress, self.optimize = progress, optimize
        self.allowed_error = allow_error if optimize else 0
        self.arithmetic, self.target, self.registry = arithmetic, target, Registry(plugins)
        self.blocks: dict[str, Block] = {}
        self.refusals: list[Refusal] = []
        #: Whether a host runs what the target cannot.
        self.has_host = has_host

    def for_host(self) -> "Lowering":
        """The same conversion, with the same blocks and refusals, for a layer on the host."""
        other = copy(self)
        other.target, other.has_host = Target(level=self.target.level), False
        return other

    def graph(self, network: Network, state: StateForm = "variables") -> Graph:
        if not network.outputs:
            raise InvalidNetworkError("the network has no output")
        with np.errstate(all="ignore"):  # tables are filled as C would fill them
            main = _Splicer(self, network, Block()).run(state)
        if self.refusals:
            raise RefusedError(self.refusals)
        for block in (main, *self.blocks.values()):
            limit_rank(block, self.target)
        return Graph({"main": main, **self.blocks})

    def nested_block(self, network: Network) -> Block:
        if network.states:
            raise UnsupportedError("a network that another calls cannot have state")
        block = Block(f"block{len(self.blocks)}")
        self.blocks[block.name] = block
        return _Splicer(self, network, block).run("io")


class _Splicer:
    """Lowers one network into one block."""

    def __init__(self, lowering: Lowering, network: Network, block: Block) -> None:
        self.lowering, self.network, self.block = lowering, network, block
        self.is_main = block.name == "main"
        self.values: dict[Tensor, Value] = {}
        #: The operator with which a layer's block ends, by its results.
        self.last_operators: dict[Value, Operator] = {}
        self.needed, self.rounded = network.needed(), rounded_tensors(network)
        self.inner_layers = inner_layers(network) if lowering.allowed_error else set()

    def run(self, form: StateForm) -> Block:
        network = self.network
        states = {k: state for k, state in network.states.items() if state.current in self.needed}
        variables = {}
        for name, tensor in network.inputs.items():
            self._add_input(name, tensor)
        for name, state in states.items():
            if form == "io":
                self._add_input(name, state.current)
            else:
                b = self._context("state", name, state.current)
                variables[name] = Variable(b, name, state.initial)
                self.values[state.current] = variables[name].read(b)
        for done, layer in enumerate(network.layers, start=1):
            is_constant = isinstance(layer.descriptor, layers.Constant)
            if not is_constant and not self.needed.isdisjoint(layer.outputs):
                self._add_layer(layer, self.lowering)
            if self.is_main and self.lowering.progress:
                self.lowering.progress(done, len(network.layers))
        for name, tensor in network.outputs.items():
            self._add_output(name, tensor)
        for name, state in states.items():
            if form == "io":
                self._add_output(name + NEXT_SUFFIX, state.next)
            else:
                b = self._context("state", name, state.next)
                variables[name].write(b, self._operand(b, state.next).value)
        return self.block

    def _context(
        self, role: Literal["input", "output", "state"], name: str, tensor: Tensor
    ) -> Context:
        if not tensor.info.size and not self.lowering.refusals:
            raise UnsupportedError(
                f'{role} "{printable(name)}" is empty, and no TOSA tensor may be'
            )
        tosa = Builder(self.block, provenance.of_tensor(role, name))
        return Context(self.lowering, tosa, [tensor.info], is_rounded=False)

    def _operand(self, b: Context, tensor: Tensor) -> Operand:
        data = tensor.data
        return Operand(tensor.info, self.values[tensor] if data is None else data, b.const)

    def _add_input(self, name: str, tensor: Tensor) -> None:
        b = self._context("input", name, tensor)
        value = b.tosa.input(name if self.is_main else "", b.out.dtype, tensor.shape)
        if b.out.is_unsigned and self.is_main:
            value = to_signed(b.tosa, value)
            value.name = provenance.shifted(name, value.dtype.bits)
        self.values[tensor] = value

    def _add_output(self, name: str, tensor: Tensor) -> None:
        if self.lowering.refusals:
            self.block.outputs.append(Value(name, TensorType(tensor.info).dtype, tensor.shape))
            return
        b = self._context("output", name, tensor)
        value, name = self._operand(b, tensor).value, name if self.is_main else ""
        is_taken = value in self.block.inputs or value in self.block.outputs
        if b.out.is_unsigned and self.is_main:
            value = to_unsigned(b.tosa, value, self.last_operators.get(value))
        elif is_taken or value.data is not None or value.name not in ("", name):
            value = b.tosa.identity(value)
        value.name = name
        self.block.outputs.append(value)

    def _add_layer(self, layer: Layer, lowering: Lowering) -> None:
        descriptor, inputs = layer.descriptor, layer.inputs
        if lowering.has_host and not lowering.target.has("pro-fp") and _has_floats(layer):
            lowering = lowering.for_host()
        tosa = Builder(Block(), layer.origin)
        tosa.blocks = lowering.blocks
        is_rounded = not self.rounded.isdisjoint(layer.outputs)
        offers: list[Offer] = []
        infos = [tensor.info for tensor in layer.outputs]
        # A nested block may run many times, so no bound in it is one on the layer that calls it.
        b = Context(lowering, tosa, infos, is_rounded, offers if self.is_main else None)
        results = [Value("", out.dtype, out.shape) for out in b.outs]
        try:
            if isinstance(descriptor, layers.StandIn):
                raise UnsupportedError(descriptor.reason)
            if any(tensor.info.size for tensor in layer.outputs):
                results = _mapped(
                    b,
                    lowering.registry.find(descriptor),
                    descriptor,
                    [self._operand(b, tensor) for tensor in inputs],
                )
                if offers:
                    allowed = 0 if layer in self.inner_layers else b.allowed_error
                    results = settle(tosa.block, results, offers, allowed)
                self.block.operators += tosa.block.operators
                for operator in tosa.block.operators[-1:]:
                    self.last_operators.update(dict.fromkeys(operator.outputs, operator))
        except UnsupportedError as refusal:
            if lowering.has_host:
                self._add_layer(layer, lowering.for_host())
                return
            lowering.refusals.append(Refusal(layer.origin, str(refusal)))
        except (InvalidNetworkError, LimitError, MappingError) as problem:
            if not lowering.refusals:  # after a refusal, shapes and types are only guesses
                raise type(problem)(f"{layer.origin}: {problem}") from problem.__cause__
        for tensor, out, value in zip(layer.outputs, b.outs, results, strict=True):
            if self.is_main and tensor.name and not value.name and value.data is None:
                shifted = provenance.shifted(tensor.name, out.dtype.bits)
                value.name = shifted if out.is_unsigned else tensor.name
            self.values[tensor] = value


def _has_floats(layer: Layer) -> bool:
    return any(tensor.info.dtype.is_float for tensor in (*layer.inputs, *layer.outputs))


def _mapped(b: Context, entry: Entry, descriptor: Descriptor, inputs: list[Operand]) -> list[Value]:
    """The results of a mapping, which is blamed for anything but a refusal."""
    owner = "tosa-lower" if entry.owner is standard else f'plug-in "{entry.owner.name}"'
    blame = f"a bug in {owner}: its mapping of {type(descriptor).__name__}"
    try:
        returned = entry.function(b, descriptor, *inputs)
    except (UnsupportedError, InvalidNetworkError, LimitError, MappingError, MemoryError):
        raise
    except Exception as bug:
        raise MappingError(f"{blame} raised {type(bug).__name__}: {bug}") from bug
    results = list(returned) if isinstance(returned, Sequence) else [returned]
    if not all(isinstance(result, Value) for result in results):
        raise MappingError(f"{blame} returned {type(returned).__name__}, not TOSA values")
    if [(v.dtype, tuple(v.shape)) for v in results] != [(t.dtype, t.shape) for t in b.outs]:
        found, expected = ([f"{t.dtype}{list(t.shape)}" for t in ts] for ts in (results, b.outs))
        raise MappingError(f"{blame} returned {', '.join(found)}, not {', '.join(expected)}")
    if entry.owner is not standard and _has_stray_value(b.tosa.block, inputs, results):
        raise MappingError(f"{blame} used a value that is neither an operand nor made in its block")
    return results


def _has_stray_value(block: Block, inputs: list[Operand], results: list[Value]) -> bool:
    used = [*results, *(value for operator in block.operators for value in operator.inputs)]
    made = {value for operator in block.operators for value in operator.outputs}
    return any(v.size and v not in made and not any(x.holds(v) for x in inputs) for v in used)
