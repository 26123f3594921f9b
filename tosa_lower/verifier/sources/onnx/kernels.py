"""The groups of a QDQ model for which ONNX Runtime has an integer kernel.

Its optimizer would fuse them, but by rules that depend on the processor.
"""

from collections.abc import Mapping

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.sources.onnx.nodes import MICROSOFT, attributes_of, kind_of, operand
from tosa_lower.verifier.sources.onnx.scales import (
    ScaledCodes,
    dequantized_operand,
    labelled,
    rounded_result,
)
from tosa_lower.verifier.sources.onnx.values import ModelValues

#: They sum integers and round in float32, alike on every processor.
INTEGER_OPERATORS = ("QLinearConv", "QLinearMatMul", "QGemm", "QLinearGlobalAveragePool")
_TYPE_PAIRS = (("uint8", "uint8"), ("uint8", "int8"), ("int8", "int8"))  # of input and weights


class KernelFinder:
    """`producers` has the nodes that may be part of a group, by the names of their results."""

    def __init__(self, producers: Mapping[str, NodeProto], values: ModelValues) -> None:
        self._producers, self._values = producers, values

    def in_place_of(self, last: NodeProto) -> list[NodeProto]:
        """The kernel for the group that ends in `last`, after the constants that it needs."""
        result = rounded_result(last) if kind_of(last) == "QuantizeLinear" else None
        if result is None or not (info := self._with_one_scale(result)):
            return []
        core = self._producers.get(last.input[0])
        if core and self._is_idle_clamp(core, info):
            core = self._producers.get(core.input[0])
        x = self._codes(operand(core, 0)) if core else None
        if core is None or x is None or not self._with_one_scale(x):
            return []
        if self._type(x) != self._type(result) or self._type(x) not in ("int8", "uint8"):
            return []
        constants: list[NodeProto] = []
        x, result = (self._with_zero_point(s, result.codes, constants) for s in (x, result))
        if kind_of(core) == "GlobalAveragePool":
            inputs = [*x[:3], *result[1:3]]
            pool = "QLinearGlobalAveragePool"
            return [*constants, helper.make_node(pool, inputs, last.output, domain=MICROSOFT)]
        kernel = self._product(core, x, result, constants)
        return [*constants, kernel] if kernel else []

    def _product(
        self, core: NodeProto, x: ScaledCodes, result: ScaledCodes, constants: list[NodeProto]
    ) -> NodeProto | None:
        kind, settings, values = kind_of(core), attributes_of(core), self._values
        weights = self._codes(operand(core, 1)) if kind in ("Conv", "MatMul", "Gemm") else None
        if weights is None or (self._type(x), self._type(weights)) not in _TYPE_PAIRS:
            return None
        scales, rank = values.known(weights.scale), len(values.shape(weights.codes))
        if scales is None or scales.dtype != np.float32 or weights.block:
            return None
        axis = 0 if kind == "Conv" or settings.get("transB") else 1
        if scales.size > 1 and (weights.axis % rank != axis or (kind != "Conv" and rank != 2)):
            return None
        if (settings.pop("alpha", 1), settings.pop("beta", 1)) != (1, 1):
            return None
        bias = self._codes(operand(core, 2))
        channels = values.shape(weights.codes)[axis] if rank > axis else 1
        unit = np.asarray(values.known(x.scale)) * scales
        if operand(core, 2) and not (bias and self._is_sum_in(bias, unit, channels)):
            return None
        factors = [*x[:3], *self._with_zero_point(weights, result.codes, constants)[:3]]
        if kind == "Gemm":
            inputs = [*factors, bias.codes if bias else "", *result[1:3]]
            return helper.make_node("QGemm", inputs, [result.codes], domain=MICROSOFT, **settings)
        inputs = [*factors, *result[1:3], *([bias.codes] if bias else [])]
        return helper.make_node(f"QLinear{kind}", inputs, [result.codes], **settings)

    def _is_sum_in(self, bias: ScaledCodes, unit: Array, channels: int) -> bool:
        """Whether a bias is int32, in the units of the sums of products."""
        values = self._values
        codes, scale = values.known(bias.codes), values.known(bias.scale)
        zero = values.known(bias.zero_point) if bias.zero_point else np.zeros(())
        if codes is None or scale is None or zero is None or bias.block or zero.any():
            return False
        if codes.dtype != np.int32 or codes.shape != (channels,):
            return False
        return bool((np.abs(codes * (scale.astype(np.float64) / unit) - codes) < 0.25).all())

    def _is_idle_clamp(self, node: NodeProto, result: TensorInfo) -> bool:
        """Whether it only cuts off what quantizing saturates anyway."""
        if kind_of(node) not in ("Relu", "Clip"):
            return False
        settings = attributes_of(node) if kind_of(node) == "Clip" else {"min": 0.0}
        least, most = (
            self._values.known(name) if (name := operand(node, place)) else settings.get(key, end)
            for place, key, end in ((1, "min", -np.inf), (2, "max", np.inf))
        )
        if least is None or most is None:
            return False
        steps = np.rint(np.append(least, most) / np.asarray(result.scale)) + result.offset
        return bool(steps[0] <= result.dtype.limits[0] and steps[1] >= result.dtype.limits[1])

    def _codes(self, name: str) -> ScaledCodes | None:
        return dequantized_operand(self._producers[name]) if name in self._producers else None

    def _type(self, scaling: ScaledCodes) -> str:
        return self._values.type_name(scaling.codes)

    def _with_one_scale(self, scaling: ScaledCodes) -> TensorInfo | None:
        info = labelled(self._values, scaling)
        is_float32 = self._values.type_name(scaling.scale) == "float32"
        return info if info and info.axis is None and is_float32 else None

    def _with_zero_point(
        self, scaling: ScaledCodes, stem: str, constants: list[NodeProto]
    ) -> ScaledCodes:
        if scaling.zero_point:
            return scaling
        zeros = np.zeros(self._values.shape(scaling.scale), self._type(scaling))
        constants.append(constant_node(f"{stem}#zero{len(constants)}", zeros))
        return scaling._replace(zero_point=constants[-1].output[0])


def constant_node(name: str, value: Array) -> NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))
