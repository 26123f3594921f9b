"""An .onnx file as a `Source`."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from onnx import NodeProto

from tosa_lower.api.plugin import converters_of
from tosa_lower.armnn_graph import Tensor, TensorInfo
from tosa_lower.errors import UnsupportedError, printable
from tosa_lower.importers.onnx.entry import imported_scope
from tosa_lower.importers.onnx.tensors import data_type, has_data_type
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.transforms.groups.labels import label_boundary
from tosa_lower.transforms.groups.leftovers import has_groups
from tosa_lower.verifier.child import StoppedError
from tosa_lower.verifier.sources.base import (
    ModelFile,
    ModelOperator,
    ModelTensor,
    OperatorTrait,
    Part,
)
from tosa_lower.verifier.sources.onnx import known
from tosa_lower.verifier.sources.onnx.excerpts import Excerpt
from tosa_lower.verifier.sources.onnx.file import OnnxFile
from tosa_lower.verifier.sources.onnx.format import INTEGER_KERNELS, OnnxFormat
from tosa_lower.verifier.sources.onnx.kernels import INTEGER_OPERATORS
from tosa_lower.verifier.sources.onnx.nodes import (
    attributes_of,
    full_type,
    kind_of,
    names_read,
    operand,
)
from tosa_lower.verifier.sources.onnx.oracle import RuntimeSession
from tosa_lower.verifier.sources.onnx.scales import (
    dequantized_operand,
    labelled,
    labels_of,
    rounded_result,
)
from tosa_lower.verifier.sources.onnx.ties import Unrounded
from tosa_lower.verifier.sources.onnx.traits import traits_of
from tosa_lower.verifier.sources.onnx.values import ModelValues

_SELECTION = ("signature", "shapes", "inputs", "outputs")


class OnnxSource(OnnxFormat):
    def __init__(self, file: ModelFile) -> None:
        options = file.options
        selection = {key: options[key] for key in _SELECTION if key in options}
        converters = converters_of(options["plugins"])
        scope = imported_scope(file.data, file.name, converters=converters, **selection)
        self._file = OnnxFile(file.data, file.name)
        self._nodes, self._values = self._file.nodes, ModelValues(self._file, scope)
        self._labels = labels_of(self._nodes, self._values)
        self._unrounded: dict[tuple[int, ...], Unrounded] = {}
        names = list(dict.fromkeys([*self._file.names, *self._values.counts.values()]))
        network, values = scope.network, self._values
        tensors = [
            ModelTensor(
                name,
                name in self._file.stored and name not in network.inputs,
                values.has(name) and has_data_type(values.dtype(name)),
            )
            for name in names
        ]
        index_of = {name: index for index, name in enumerate(names)}
        operators = [self._described(node, index_of) for node in self._nodes]
        super().__init__(file, network, tensors, operators)
        self._label_boundary()

    def declared_info(self, tensor: int) -> TensorInfo:
        name = self.tensors[tensor].name
        if not self._values.has(name):
            raise UnsupportedError(f'tensor "{printable(name)}" is not one array')
        plain = TensorInfo(self._values.shape(name), data_type(self._values.dtype(name)))
        return self._labels.get(name, plain)

    def info(self, tensor: int) -> TensorInfo:
        return self.coded.get(tensor) or self.declared_info(tensor)

    def constant(self, tensor: int) -> Array | None:
        name, is_stored, is_plain = self.tensors[tensor]
        return self._values.known(name) if is_stored and is_plain else None

    def is_folded(self, tensor: int) -> bool:
        name, is_stored, _ = self.tensors[tensor]
        return is_stored or (name in self._values.held and self._values.known(name) is not None)

    def is_needed(self, tensor: int) -> bool:
        held = self._values.held.get(self.tensors[tensor].name)
        return isinstance(held, Tensor) and held in self._needed

    def excerpt(self, part: Part) -> bytes:
        return self._excerpt(part).as_written(self._names(part.outputs))

    def load(
        self, part: Part, oracle: str, shapes: Mapping[int, Shape], *, unchanged: bool
    ) -> RuntimeSession:
        outputs = self._names(part.outputs)
        return self._excerpt(part).session(outputs, fuses_groups=oracle == INTEGER_KERNELS)

    def notes(self) -> Iterator[str]:
        return known.notes([self._nodes[index] for index in self.whole.operators], self._values)

    def index_limit(self, operator: int, tensor: int) -> int | None:
        node, values = self._nodes[operator], self._values
        has_indices = kind_of(node) in ("Gather", "GatherElements", "ScatterElements", "Scatter")
        if has_indices and operand(node, 1) == self.tensors[tensor].name:
            return int(values.shape(node.input[0])[attributes_of(node).get("axis", 0)])
        return None

    def only_copies(self, operator: int) -> bool:
        return kind_of(self._nodes[operator]) == "Concat" or super().only_copies(operator)

    def why_unverifiable(self) -> str:
        faults = ((i, known.oracle_fault(self._nodes[i])) for i in self.whole.operators)
        return next(
            (
                f"ONNX Runtime cannot judge {self.origin(index)}: {fault};"
                " cut the model before or after it with --outputs or --inputs"
                for index, fault in faults
                if fault
            ),
            "",
        )

    def known_match_difference(self, part: Part) -> tuple[str, str]:
        return known.MATCH_DIFFERENCE

    def is_packed(self, tensor: int) -> bool:
        return self.tensors[tensor].name in self._values.packed

    def may_tie(self, tensor: int) -> bool:
        if tensor not in self.producers or self.is_constant(tensor) or tensor in self.inputs:
            return False
        result = rounded_result(self._nodes[self.producers[tensor]])
        return result is not None and result.codes == self.tensors[tensor].name

    def tie_neighbours(
        self, part: Part, oracle: str, operands: list[Array]
    ) -> tuple[Array, Array] | None:
        (tensor,) = part.outputs
        node = self._nodes[self.producers[tensor]]
        is_of_input = kind_of(node) == "QuantizeLinear" and node.input[0] in self.network.inputs
        if oracle == INTEGER_KERNELS and (
            is_of_input
            or kind_of(node) in INTEGER_OPERATORS
            or self._excerpt(part).kernel_for(node)
        ):
            return None
        key, result = (tensor, *part.inputs), rounded_result(node)
        assert result is not None
        try:
            if key in self._unrounded:
                return self._unrounded[key].neighbours(operands)
        except StoppedError:  # another session has crashed the oracle's process
            pass
        nodes, inputs = [self._nodes[index] for index in part.operators], self._names(part.inputs)
        self._unrounded[key] = Unrounded(self._file, self._values, nodes, inputs, result)
        return self._unrounded[key].neighbours(operands)

    def _names(self, tensors: list[int]) -> list[str]:
        return [self.tensors[tensor].name for tensor in tensors]

    def _excerpt(self, part: Part) -> Excerpt:
        nodes = [self._nodes[index] for index in part.operators]
        return Excerpt(self._file, self._values, nodes, self._names(part.inputs))

    @cached_property
    def _needed(self) -> set[Tensor]:
        return self.network.needed()

    def _label_boundary(self) -> None:
        """Integer inputs and outputs have the scale by which a conversion describes them."""
        network = label_boundary(self.network) if has_groups(self.network) else self.network
        described = (*network.inputs.values(), *network.outputs.values())
        for tensor, x in zip((*self.inputs, *self.outputs), described, strict=True):
            self._labels[self.tensors[tensor].name] = x.info

    def _described(self, node: NodeProto, index_of: Mapping[str, int]) -> ModelOperator:
        results = [name for name in node.output if name]
        results += [self._values.counts[name] for name in results if name in self._values.counts]
        inputs = tuple(index_of[name] for name in names_read(node) if name in index_of)
        outputs = tuple(index_of[name] for name in results)
        return ModelOperator(full_type(node), inputs, outputs, self._traits(node))

    def _traits(self, node: NodeProto) -> OperatorTrait:
        if (node.domain, node.op_type) in self._file.functions:
            return (
                OperatorTrait.CURVE | OperatorTrait.NEEDS_SMALL_INTEGERS
            )  # it may have any inside
        if not kind_of(node):
            return OperatorTrait.CUSTOM
        is_quantize = kind_of(node) == "QuantizeLinear"
        scaling = rounded_result(node) if is_quantize else dequantized_operand(node)
        if scaling is None or (info := labelled(self._values, scaling)) is None:
            return traits_of(node)
        traits = OperatorTrait.QUANTIZES if is_quantize else OperatorTrait.DEQUANTIZES
        return traits | OperatorTrait.ELEMENTWISE if info.axis is None else traits
