"""The other code that a rounding may give, where the unrounded value is right at a tie."""

from collections.abc import Sequence

import numpy as np
from onnx import NodeProto, TensorProto, helper

from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.sources.onnx.excerpts import Excerpt
from tosa_lower.verifier.sources.onnx.file import OnnxFile
from tosa_lower.verifier.sources.onnx.float_forms import FloatForm
from tosa_lower.verifier.sources.onnx.nodes import kind_of
from tosa_lower.verifier.sources.onnx.scales import ScaledCodes
from tosa_lower.verifier.sources.onnx.values import PACKED_LIMITS, ModelValues

#: By the bytes of a code, how many steps from halfway between two codes still count as a tie.
#: This covers the oracle's own error, as it works out the unrounded value in float32.
TIE_WIDTH = {1: 2.0**-10, 2: 2.0**-3}
_EPSILON = 2.0**-23  # of float32


class Unrounded:
    """Has the oracle work out what the last of `nodes` rounds, from the same `inputs`."""

    def __init__(
        self,
        file: OnnxFile,
        values: ModelValues,
        nodes: Sequence[NodeProto],
        inputs: Sequence[str],
        result: ScaledCodes,
    ) -> None:
        self._result, self._dtype = result, values.dtype(result.codes)
        limits = np.iinfo(self._dtype)
        self._limits = PACKED_LIMITS.get(values.type_name(result.codes), (limits.min, limits.max))
        form = FloatForm(next(node for node in nodes if result.codes in node.output), values)
        parameters = [name for name in (result.scale, result.zero_point) if name]
        self._parameter_count = len(parameters)
        addends = _addends(form.result, [*nodes, *form.nodes], inputs)
        seen = [
            helper.make_node("Cast", [name], [f"{result.codes}#seen{i}"], to=TensorProto.FLOAT)
            for i, name in enumerate((form.result, *parameters, *addends))
        ]
        excerpt = Excerpt(file, values, [*nodes, *form.nodes, *seen], inputs)
        self._session = excerpt.session([node.output[0] for node in seen])

    def neighbours(self, operands: Sequence[Array]) -> tuple[Array, Array]:
        """The codes with every tie rounded down, and with every tie rounded up."""
        real, *others = (x.astype(np.float64) for x in self._session.run(operands))
        parameters, addends = others[: self._parameter_count], others[self._parameter_count :]
        scale, *zero_point = (self._spread(x, real.shape) for x in parameters)
        with np.errstate(all="ignore"):
            steps = np.nan_to_num(real / scale + sum(zero_point), nan=self._limits[0])
            # Addends that nearly cancel leave their own rounding in the oracle's sum.
            cancelled = np.nan_to_num(_EPSILON * sum(map(np.abs, addends)) / np.abs(scale))
        width = np.clip(cancelled, TIE_WIDTH[self._dtype.itemsize], 0.5)
        low, high = (np.rint(steps + side).clip(*self._limits) for side in (-width, width))
        return np.asarray(low).astype(self._dtype), np.asarray(high).astype(self._dtype)

    def _spread(self, parameter: Array, shape: tuple[int, ...]) -> Array:
        if parameter.size == 1:
            return parameter.reshape(())
        axis = self._result.axis % len(shape)
        if block := self._result.block:
            return parameter.take(np.arange(shape[axis]) // block, axis)
        return parameter.reshape((-1,) + (1,) * (len(shape) - axis - 1))


def _addends(name: str, nodes: Sequence[NodeProto], inputs: Sequence[str]) -> list[str]:
    """The operands of the sum or difference that `nodes` compute as `name`, clamped or not."""
    for node in reversed(nodes):
        if name in node.output and name not in inputs:
            if kind_of(node) in ("Add", "Sub", "Sum"):
                return list(node.input)
            if kind_of(node) in ("Relu", "Clip"):
                name = node.input[0]
    return []
