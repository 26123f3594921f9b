"""The layer with which a detection network ends."""

import math

from tosa_lower.armnn_graph.descriptor import (
    MultiOutputDescriptor,
    parameters,
    require,
    require_rank,
    require_real,
)
from tosa_lower.armnn_graph.layers.suppression import check_count
from tosa_lower.armnn_graph.tensor_info import DataType, TensorInfo


@parameters
class DetectionPostProcess(MultiOutputDescriptor):
    """The end of an SSD network: it decodes boxes, and keeps the best that do not overlap.

    The inputs are the box encodings [1, anchors, 4 or more], the scores [1, anchors, classes], and
    the anchors [anchors, 4]. Encodings and anchors are (y, x, height, width). If the scores have
    one column more than `num_classes`, the first is the background, and is ignored.

    Regular suppression treats each class apart, and keeps up to `detections_per_class` of it. Fast
    suppression ranks each box by its best class, and gives it `max_classes_per_detection` rows.

    The outputs are float32: corners [1, rows, 4] as (top, left, bottom, right), classes [1, rows],
    scores [1, rows], and the number of detections [1]. There are `max_detections` times
    `max_classes_per_detection` rows, and unused ones are zero.
    """

    max_detections: int
    num_classes: int
    nms_iou_threshold: float
    nms_score_threshold: float = 0
    max_classes_per_detection: int = 1
    detections_per_class: int = 1
    use_regular_nms: bool = False
    scale_x: float = 1
    scale_y: float = 1
    scale_w: float = 1
    scale_h: float = 1

    def infer(
        self, encodings: TensorInfo, scores: TensorInfo, anchors: TensorInfo
    ) -> list[TensorInfo]:
        self._check_parameters()
        for info in (encodings, scores, anchors):
            require_real(info)
        require_rank(encodings, 3, "the box encodings")
        batch, count, length = encodings.shape
        require(
            batch == 1 and count > 0 and length >= 4,
            f"the box encodings must be [1, anchors, 4 or more], but are {encodings}",
        )
        classes = self.num_classes
        require(
            scores.shape in ((1, count, classes), (1, count, classes + 1)),
            f"the scores must be [1, {count}, {classes} or {classes + 1}], but are {scores}",
        )
        require(anchors.shape == (count, 4), f"the anchors must be [{count}, 4], but are {anchors}")
        rows = self.max_detections * self.max_classes_per_detection
        shapes = (1, rows, 4), (1, rows), (1, rows), (1,)
        return [TensorInfo(shape, DataType.FLOAT32) for shape in shapes]

    def _check_parameters(self) -> None:
        check_count("max_detections", self.max_detections)
        check_count("max_classes_per_detection", self.max_classes_per_detection)
        require(self.num_classes > 0, f"num_classes must be positive, not {self.num_classes}")
        require(
            self.detections_per_class > 0 or not self.use_regular_nms,
            f"detections_per_class must be positive, not {self.detections_per_class}",
        )
        require(
            0 < self.nms_iou_threshold <= 1,
            f"nms_iou_threshold must be above 0 and at most 1, not {self.nms_iou_threshold:g}",
        )
        for scale in (self.scale_x, self.scale_y, self.scale_w, self.scale_h):
            require(scale and math.isfinite(scale), f"a box's scale cannot be {scale:g}")
