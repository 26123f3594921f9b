"""The Constant layer. It is not in `layers/`, because Network itself needs it."""

import numpy as np
from numpy.typing import ArrayLike

from tosa_lower.armnn_graph.descriptor import Descriptor, parameters, require
from tosa_lower.armnn_graph.tensor_info import Array, TensorInfo, data_type_of


def checked_array(data: ArrayLike, info: TensorInfo) -> Array:
    """`data` in the type of `info`. Floats may round, but no integer may change."""
    given = np.asarray(data)
    require(given.shape == info.shape, f"data of shape {list(given.shape)} does not fit {info}")
    with np.errstate(invalid="ignore"):
        array = given.astype(info.dtype.numpy, copy=False)
    exact = array is given or info.dtype.is_float or np.array_equal(array, given)
    require(exact, f"the data has values that {info.dtype} cannot hold")
    return array


@parameters
class Constant(Descriptor):
    """A tensor that is known in advance. `Network.constant` adds one."""

    data: Array

    def infer(self) -> TensorInfo:
        require(isinstance(self.data, np.ndarray), "the data must be a NumPy array")
        return TensorInfo(self.data.shape, data_type_of(self.data))
