"""Some of a model's nodes as a model of their own: for a reproducer, or for the oracle."""

from collections.abc import Sequence
from copy import deepcopy

from onnx import NodeProto, TensorProto, ValueInfoProto, helper

from tosa_lower.verifier.sources.onnx.file import OnnxFile
from tosa_lower.verifier.sources.onnx.kernels import KernelFinder
from tosa_lower.verifier.sources.onnx.nodes import needed_nodes
from tosa_lower.verifier.sources.onnx.oracle import RuntimeSession
from tosa_lower.verifier.sources.onnx.rewriting import for_any_processor
from tosa_lower.verifier.sources.onnx.values import ModelValues


class Excerpt:
    """Nodes read an input even where one of them computes that tensor too."""

    def __init__(
        self,
        file: OnnxFile,
        values: ModelValues,
        nodes: Sequence[NodeProto],
        inputs: Sequence[str],
    ) -> None:
        self._file, self._values, self._nodes, self._inputs = file, values, nodes, inputs

    def as_written(self, outputs: Sequence[str]) -> bytes:
        """With static shapes, ready to be converted."""
        counted = {count: rows for rows, count in self._values.counts.items()}
        outputs = list(dict.fromkeys(counted.get(name, name) for name in outputs))
        ends = [self._declared(name, self._own(name), is_static=True) for name in outputs]
        starts = [self._declared(name, name, is_static=True) for name in self._inputs]
        return self._file.model_of(list(map(self._renamed, self._nodes)), starts, ends)

    def kernel_for(self, last: NodeProto) -> list[NodeProto]:
        """The integer kernel for the group that ends in a node, if all of that is here."""
        return self._finder().in_place_of(last)

    def session(self, outputs: Sequence[str], *, fuses_groups: bool = False) -> RuntimeSession:
        """It takes arrays of any size, and has a byte for each code of fewer bits."""
        nodes, packed = self._nodes, self._values.packed
        if fuses_groups:
            finder = self._finder()
            nodes = [new for node in nodes for new in finder.in_place_of(node) or [node]]
        nodes = list(map(self._renamed, for_any_processor(nodes, self._values)))
        starts, ends, casts = [], [], []
        for name in self._inputs:
            given = f"{name}#given" if name in packed else name
            starts.append(self._declared(name, given, is_static=False))
            if name in packed:
                dtype = helper.np_dtype_to_tensor_dtype(packed[name])
                casts.append(helper.make_node("Cast", [given], [name], to=dtype))
        for name in outputs:
            ends.append(f"{name}#byte" if name in packed else self._own(name))
            if name in packed:
                dtype = helper.np_dtype_to_tensor_dtype(self._values.dtype(name))
                nodes.append(helper.make_node("Cast", [self._own(name)], ends[-1:], to=dtype))
        results = [ValueInfoProto(name=name) for name in ends]
        model = self._file.model_of(needed_nodes([*casts, *nodes], ends), starts, results)
        return RuntimeSession(model)

    def _finder(self) -> KernelFinder:
        given = set(self._inputs)
        producers = {n: node for node in self._nodes for n in node.output if n not in given}
        return KernelFinder(producers, self._values)

    def _own(self, name: str) -> str:
        """The name under which a tensor is computed here."""
        return f"{name}#own" if name in self._inputs else name

    def _renamed(self, node: NodeProto) -> NodeProto:
        if (names := list(map(self._own, node.output))) != list(node.output):
            node = deepcopy(node)
            node.output[:] = names
        return node

    def _declared(self, tensor: str, name: str, *, is_static: bool) -> ValueInfoProto:
        """With open sizes, ONNX Runtime does not hold an If's other branch to these shapes."""
        values = self._values
        if not values.has(tensor):
            return helper.make_tensor_value_info(name, TensorProto.UNDEFINED, None)
        dtype = (is_static and values.packed.get(tensor)) or values.dtype(tensor)
        shape = [size if is_static else None for size in values.shape(tensor)]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
