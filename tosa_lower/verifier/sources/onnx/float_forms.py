"""ONNX Runtime's quantized operators, written with the float operators that they stand for."""

from onnx import NodeProto, helper

from tosa_lower.verifier.sources.onnx.nodes import MICROSOFT, attributes_of, kind_of, operand
from tosa_lower.verifier.sources.onnx.values import ModelValues

_PRODUCTS = ("Conv", "MatMul", "Gemm")
_BIASES = {"Conv": 8, "Gemm": 6}
_SOFTMAX_ON_ONE_AXIS = 13  # the opset from which it no longer flattens the later axes


class FloatForm:
    """`nodes` work out the result of a node that rounds, up to the rounding, as `result`."""

    def __init__(self, node: NodeProto, values: ModelValues) -> None:
        self._node, self._values = node, values
        self._settings = attributes_of(node)
        self.nodes: list[NodeProto] = []
        kind = kind_of(node)
        is_plain = kind.endswith("QuantizeLinear")
        self.result = node.input[0] if is_plain else self._computed(kind.removeprefix("QLinear"))

    def _add(self, kind: str, *inputs: str, **settings: object) -> str:
        name = f"{self._node.output[0]}#float{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **settings))  # type: ignore[arg-type]
        return name

    def _real(self, place: int, axis: int = 1) -> str:
        """Microsoft's DequantizeLinear takes a scale for each channel in every opset."""
        codes, scale, zero_point = (operand(self._node, place + i) for i in range(3))
        shape = self._values.shape(scale) if self._values.has(scale) else ()
        if len(shape) <= 1:
            return self._add(
                "DequantizeLinear", codes, scale, zero_point, domain=MICROSOFT, axis=axis
            )
        steps = self._add("Cast", codes, to=1)  # the parameters broadcast
        if zero_point:
            steps = self._add("Sub", steps, self._add("Cast", zero_point, to=1))
        return self._add("Mul", steps, scale)

    def _computed(self, kind: str) -> str:
        kind, settings = kind.removeprefix("Q"), self._settings
        rank = len(self._values.shape(self._node.output[0]))
        if kind == "Softmax":
            return self._softmax(rank)
        operands = self._operands(kind)
        if kind == "Gemm":
            settings["beta"] = settings.get("alpha", 1.0)
        if not settings.pop("channels_last", 0):
            return self._add(kind, *operands, **settings)
        first = self._add("Transpose", operands[0], perm=[0, rank - 1, *range(1, rank - 1)])
        result = self._add(kind, first, *operands[1:], **settings)
        return self._add("Transpose", result, perm=[0, *range(2, rank), 1])

    def _operands(self, kind: str) -> list[str]:
        node = self._node
        if kind == "Where":
            return [node.input[0], self._real(1), self._real(4)]
        if kind not in _PRODUCTS:
            parts = range(2, len(node.input), 3) if kind == "Concat" else [0]
            return [self._real(place) for place in ((0, 3) if kind in ("Add", "Mul") else parts)]
        is_by_row = kind == "Conv" or self._settings.get("transB")
        operands = [self._real(0, -2), self._real(3, 0 if is_by_row else -1)]
        if kind in _BIASES and (bias := operand(node, _BIASES[kind])):
            unit = self._add("Mul", node.input[1], node.input[4])
            operands.append(self._add("Mul", self._add("Cast", bias, to=1), unit))
        return operands

    def _softmax(self, rank: int) -> str:
        """It is taken over the rows of a matrix, which means the same in every opset."""
        axis, x = self._settings.get("axis", -1) % rank, self._real(0)
        order = list(range(rank))
        if self._settings.get("opset", _SOFTMAX_ON_ONE_AXIS) >= _SOFTMAX_ON_ONE_AXIS:
            order[axis], order[-1], axis = order[-1], order[axis], rank - 1
        x = self._add("Transpose", x, perm=order)
        rows = self._add("Softmax", self._add("Flatten", x, axis=axis), axis=1)
        return self._add("Transpose", self._add("Reshape", rows, self._add("Shape", x)), perm=order)
