"""Choosing among overlapping boxes."""

from tosa_lower.armnn_graph.descriptor import MultiOutputDescriptor, parameters, require
from tosa_lower.armnn_graph.tensor_info import DataType, TensorInfo
from tosa_lower.errors import LimitError

MAX_BOXES_KEPT = 1000


def check_count(name: str, count: int) -> None:
    require(count > 0, f"{name} must be positive, not {count}")
    if count > MAX_BOXES_KEPT:
        raise LimitError(f"{name} is {count}, which is past the limit of {MAX_BOXES_KEPT}")


@parameters
class NonMaxSuppression(MultiOutputDescriptor):
    """Up to `count` of the boxes [n, 4], each given by two opposite corners, best score first.

    The other inputs are the scores [n], the overlap at which a box is dropped, and the score that
    a box must exceed. With a positive `sigma`, a smaller overlap lowers the score. The outputs are
    the indices [count], their scores [count], and how many there are. Unused entries are zero.
    """

    count: int
    sigma: float = 0

    def infer(
        self, boxes: TensorInfo, scores: TensorInfo, overlap: TensorInfo, least: TensorInfo
    ) -> list[TensorInfo]:
        check_count("the number of boxes to keep", self.count)
        require(
            scores.rank == 1 and scores.size and boxes.shape == (*scores.shape, 4),
            f"the boxes {boxes} do not fit the scores {scores}",
        )
        _check_numbers(boxes, scores, overlap, least)
        indices = TensorInfo((self.count,), DataType.SIGNED32)
        return [indices, scores.with_shape(indices.shape), indices.with_shape(())]


@parameters
class PerClassSuppression(MultiOutputDescriptor):
    """For each image and class, up to `count` of the image's boxes, best score first.

    The boxes [images, n, 4] are given by their least corner and their greatest. The other inputs
    are the scores [images, classes, n], the overlap above which a box is dropped, and the score
    that a box must exceed. Of equal scores, the first box's is best. The outputs are rows of
    (image, class, box), as [images * classes * count, 3], and how many are used. The rest are -1.
    """

    count: int

    def infer(
        self, boxes: TensorInfo, scores: TensorInfo, overlap: TensorInfo, least: TensorInfo
    ) -> list[TensorInfo]:
        check_count("the number of boxes to keep", self.count)
        require(
            scores.rank == 3 and scores.size and boxes.shape == (*scores.shape[::2], 4),
            f"the boxes {boxes} do not fit the scores {scores}",
        )
        _check_numbers(boxes, scores, overlap, least)
        rows = TensorInfo((scores.shape[0] * scores.shape[1] * self.count, 3), DataType.SIGNED32)
        return [rows, rows.with_shape(())]


def _check_numbers(
    boxes: TensorInfo, scores: TensorInfo, overlap: TensorInfo, least: TensorInfo
) -> None:
    require(overlap.size == least.size == 1, "each threshold must be one number")
    for info in (boxes, scores, overlap, least):
        require(info.dtype is DataType.FLOAT32, f"the inputs must be float32, but one is {info}")
