"""Limits that keep a small file from asking for endless time or memory."""

from math import prod

from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.errors import LimitError

MAX_TENSOR_BYTES = (1 << 31) - 1  # TOSA's level 8K
MAX_DIMENSION = 1 << 24  # of a computed tensor: mappings build index tables as long as an axis
MAX_NESTING = 16
MAX_MADE_BYTES, MAX_GROWTH = 1 << 30, 32  # the second is a multiple of the file's size
MAX_OPERATORS = 200_000  # counting a subgraph once for each time that it is called
MAX_TIME_STEPS = 4000  # of all recurrent layers together


def check_size(info: TensorInfo, *, computed: bool = True) -> None:
    # An empty tensor's other dimensions count too, since NumPy limits those as well.
    if prod(filter(None, info.shape)) * info.dtype.numpy.itemsize > MAX_TENSOR_BYTES:
        raise LimitError(f"a tensor of {info} is past the limit of 2 GiB")
    if max(info.shape, default=0) > (MAX_DIMENSION if computed else MAX_TENSOR_BYTES):
        raise LimitError(f"a dimension of {info} is past the limit of {MAX_DIMENSION}")


class Budget:
    """What the import of one file may still make."""

    def __init__(self, file_bytes: int) -> None:
        self._bytes_left = self._most_bytes = MAX_MADE_BYTES + MAX_GROWTH * file_bytes
        self._operators_left, self._steps_left = MAX_OPERATORS, MAX_TIME_STEPS

    def allow_for(self, file_bytes: int) -> None:
        """Count a further file of the model."""
        self._bytes_left += MAX_GROWTH * file_bytes
        self._most_bytes += MAX_GROWTH * file_bytes

    def reserve(self, size: int) -> None:
        """Count the bytes of constants that are about to be computed, not read from the file."""
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise LimitError(f"its constants would pass the limit of {self._most_bytes:,} bytes")

    def count_operators(self, count: int) -> None:
        self._operators_left -= count
        if self._operators_left < 0:
            raise LimitError(f"the model is past the limit of {MAX_OPERATORS} operators")

    def count_steps(self, count: int) -> None:
        """Count the time steps of a recurrent layer that will be unrolled."""
        self._steps_left -= count
        if self._steps_left < 0:
            raise LimitError(f"the model is past the limit of {MAX_TIME_STEPS} unrolled time steps")
