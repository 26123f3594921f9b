"""Non-maximum suppression, and the custom operator with which SSD networks end."""

from collections.abc import Sequence

import numpy as np

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.errors import ModelFileError, printable
from tosa_lower.importers.tflite.flexbuffer import read_map
from tosa_lower.importers.tflite.operator import Operator, reads, reads_custom

_DETECTION_DEFAULTS = {"detections_per_class": 100, "use_regular_nms": 0, "nms_score_threshold": 0}


@reads("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def non_max_suppression(op: Operator) -> Sequence[Tensor]:
    is_soft = op.type.endswith("V5")
    sigma = float(op.array(5, "sigma").sum()) if is_soft else 0.0
    layer = layers.NonMaxSuppression(op.integer(2, "number of boxes to keep"), sigma)
    results = op.layers(layer, *map(op.input, (0, 1, 3, 4)))
    return results if is_soft else results[::2]


@reads_custom("TFLite_Detection_PostProcess")
def detection_post_process(op: Operator) -> Sequence[Tensor]:
    op.check_scales()
    options = read_map(op.custom_options, "its options")

    def number(name: str) -> float:
        given = options.pop(name, None)
        value = _DETECTION_DEFAULTS.get(name) if given is None else given
        if not isinstance(value, int | float):
            raise ModelFileError(f"its option {name} is missing, or is not a number")
        return value

    def integer(name: str) -> int:
        value = number(name)
        require(abs(value) < 1 << 31, f"its option {name} cannot be {value:g}")
        return int(value)

    def real(name: str) -> float:
        with np.errstate(over="ignore"):
            return float(np.float32(number(name)))

    layer = layers.DetectionPostProcess(
        max_detections=integer("max_detections"),
        num_classes=integer("num_classes"),
        nms_iou_threshold=real("nms_iou_threshold"),
        nms_score_threshold=real("nms_score_threshold"),
        max_classes_per_detection=integer("max_classes_per_detection"),
        detections_per_class=integer("detections_per_class"),
        use_regular_nms=bool(integer("use_regular_nms")),
        scale_x=real("x_scale"),
        scale_y=real("y_scale"),
        scale_w=real("w_scale"),
        scale_h=real("h_scale"),
    )
    # Names with a leading underscore are hints that the converter left for itself.
    if unknown := [printable(name) for name in options if not name.startswith("_")]:
        op.scope.note(f"{op.origin} has unknown options, which are ignored: {', '.join(unknown)}")
    return op.layers(layer, *map(op.input, range(3)))
