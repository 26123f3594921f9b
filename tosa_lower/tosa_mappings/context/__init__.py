"""What a mapping works with."""

from collections.abc import Sequence
from copy import copy
from typing import Protocol

from tosa_lower.arithmetic import Arithmetic
from tosa_lower.armnn_graph import Descriptor, Network, TensorInfo
from tosa_lower.armnn_graph.network import output_infos
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.tosa_ir import Block, Builder, Target, Value
from tosa_lower.tosa_mappings.context.rescaling import RescalingHelpers
from tosa_lower.tosa_mappings.context.trading import Offer
from tosa_lower.tosa_mappings.operand import Operand, TensorType
from tosa_lower.tosa_mappings.registry import Registry, standard_entry


class Driver(Protocol):
    arithmetic: Arithmetic
    target: Target
    registry: Registry
    optimize: bool
    allowed_error: int

    def nested_block(self, network: Network) -> Block: ...


class Context(RescalingHelpers):
    """The first argument of a mapping: the layer's block, its result types, and helpers."""

    def __init__(
        self,
        driver: Driver,
        tosa: Builder,
        outputs: Sequence[TensorInfo],
        is_rounded: bool,
        offers: list[Offer] | None = None,
    ) -> None:
        self._driver, self.tosa, self.target = driver, tosa, driver.target
        #: The choice to make wherever frameworks' kernels differ.
        self.arithmetic = driver.arithmetic
        #: The name of that preset, such as "micro".
        self.match = driver.arithmetic.name
        #: Whether to look for a cheaper form with the same bits. If not, follow the kernel plainly.
        self.optimize = driver.optimize
        #: By how many codes the user lets a cheaper form be off; see `trade`. Usually 0.
        self.allowed_error = 0 if offers is None else driver.allowed_error
        self._offers = [] if offers is None else offers
        #: The type of each result that the mapping must return.
        self.outs = [TensorType(info) for info in outputs]
        #: Whether a float result is later rounded or compared, so that its last bit matters.
        self.is_rounded = is_rounded

    @property
    def out(self) -> TensorType:
        """The type of the only result."""
        return self.outs[0]

    def operand(self, source: Value | Array, info: TensorInfo) -> Operand:
        """A TOSA value, or an array of the network's type, as an operand of the type `info`."""
        return Operand(info.with_shape(source.shape), source, self.const)

    def match_ranks(self, *operands: Operand) -> list[Operand]:
        """The operands with leading axes added, as TOSA's broadcasting needs."""
        rank = max(x.rank for x in operands)
        return [
            x if x.rank == rank else self.operand(self.with_rank(x.value, rank), x.info)
            for x in operands
        ]

    def lower(
        self, descriptor: Descriptor, *operands: Operand, output: TensorInfo | None = None
    ) -> Operand:
        """Map another layer, which has one output, into this block.

        The standard mapping is used where there is one, so an override can build on it.
        """
        inner, infos = copy(self), output_infos(descriptor, [x.info for x in operands], output)
        inner.outs = [TensorType(info) for info in infos]
        entry = standard_entry(type(descriptor)) or self._driver.registry.find(descriptor)
        result = entry.function(inner, descriptor, *operands)
        return self.operand(result if isinstance(result, Value) else result[0], infos[0])

    def block_of(self, network: Network) -> Block:
        """Another network as a block for `tosa.cond_if` or `tosa.while_loop` to call."""
        return self._driver.nested_block(network)
