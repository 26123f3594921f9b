"""The floats of a model that `--io integer` turns into codes."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.tosa_ir import Description
from tosa_lower.verifier.sources.base import OperatorTrait, Source


def coded_tensors(source: Source, description: Description) -> dict[int, TensorInfo]:
    """The floats between an integer boundary and the model's own Quantize or Dequantize.

    The graph says only which of its inputs and outputs are integers. The scales are the model's.
    """
    users = defaultdict(list)
    for index in source.whole.operators:
        for tensor in source.operands(index):
            users[tensor].append(source.operators[index])

    def following(tensor: int) -> Iterable[int]:
        readers = [op for op in users[tensor] if op.traits & _PASSING]
        return [result for op in readers for result in op.outputs]

    def preceding(tensor: int) -> Iterable[int]:
        is_passed = source.traits(tensor) & _PASSING
        return source.operands(source.producers[tensor]) if is_passed else ()

    coded: dict[int, TensorInfo] = {}
    for tensors, described, neighbours in (
        (source.inputs, description.inputs, following),
        (source.outputs, description.outputs, preceding),
    ):
        for tensor, held in zip(tensors, described, strict=False):
            if source.info(tensor).dtype.is_float and held.scale is not None:
                coded |= _up_to_codes(source, tensor, neighbours)
    return coded


_PASSING = OperatorTrait.COPIES | OperatorTrait.QUANTIZES | OperatorTrait.DEQUANTIZES


def _up_to_codes(
    source: Source, start: int, neighbours: Callable[[int], Iterable[int]]
) -> dict[int, TensorInfo]:
    """The floats on the way from `start` to quantized tensors, each with the type of the first."""
    floats, codes = [start], []
    for tensor in floats:  # it grows
        for other in neighbours(tensor):
            if not source.info(other).dtype.is_float:
                codes.append(source.info(other))
            elif other not in floats:
                floats.append(other)
    codes = [info for info in codes if info.is_quantized and info.axis is None]
    return {t: codes[0].with_shape(source.info(t).shape) for t in floats} if codes else {}
