import numpy as np
from flatbuffers import flexbuffers

from testkit.cases import narrowings
from testkit.cases.draw import Final, between, noise
from testkit.cases.table import case, micro_is_wrong

DETECTION = "TFLite_Detection_PostProcess"


def few_values(levels):
    """Scores from 0 to 1, or codes, of which many are equal."""

    def sample(rng, tensor):
        steps = rng.integers(0, levels, tensor.shape, endpoint=True)
        return steps / levels if tensor.dtype == "float32" else steps * 255 // levels

    return sample


@case(
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5",
    "float32",
    note="Keeps a constant number of boxes, up to 1,000. See [Detection](detection.md).",
)
def non_max_suppression(d):
    count, kept, is_soft = d.int(1, 40), d.int(1, 12), d.operator.endswith("V5")
    d.omit(narrowings.UNORDERED, "nan")

    def with_area(rng, tensor):
        return (2 * rng.integers(0, 4, tensor.shape) + [0, 0, 1, 1]) / 3

    boxes = d.x((count, 4), values=Final(with_area) if d.avoids(narrowings.EMPTY_BOXES) else noise)
    scores = d.x((count,), values=few_values(d.choice(1, 5, 20, 2**20)))
    limits = [kept, d.choice(0.25, 1 / 3, 0.5, 1.0), d.choice(-1.0, 0.0, 0.4)]
    limits += [d.choice(0.0, 0.5)] * is_soft
    results = [d.tensor("int32", (kept,)), d.tensor("float32", (kept,)), d.tensor("int32", ())]
    d.emit([boxes, scores, *map(d.constant, limits)], results if is_soft else results[::2])


def detection_options(**changes):
    return {
        "max_detections": 10,
        "max_classes_per_detection": 1,
        "num_classes": 3,
        "nms_iou_threshold": 0.6,
        "nms_score_threshold": 0.3,
        "y_scale": 10.0,
        "x_scale": 10.0,
        "h_scale": 5.0,
        "w_scale": 5.0,
        **changes,
    }


def add_detection(m, operands, options, has_shapes=True):
    """Add the operator to a model, and return its four outputs."""
    rows = options["max_detections"] * options["max_classes_per_detection"]
    shapes = (1, rows, 4), (1, rows), (1, rows), (1,)
    results = [m.tensor("float32", shape if has_shapes else ()) for shape in shapes]
    return m.custom(DETECTION, operands, results, bytes(flexbuffers.Dumps(options)))


def without_stale_rows(m, results, options):
    """The outputs with zeros in the rows that the oracles never write."""
    most, per_box = options["max_detections"], options["max_classes_per_detection"]
    row = np.arange(most * per_box)
    if options.get("use_regular_nms"):
        needed = np.where(row < most, -1, np.inf)
    else:
        needed = np.where(row % per_box < options["num_classes"], row // per_box, np.inf)
    cleared = []
    for result, width in zip(results[:3], [(4,), (), ()], strict=True):
        shape = (1, row.size, *width)
        limits = m.constant(needed.repeat(np.prod(width, dtype=int)).reshape(shape), "float32")
        is_written = m.op("LESS", [limits, results[3]], m.tensor("bool", shape))
        zeros = m.constant(np.zeros(shape, np.float32))
        cleared.append(m.op("SELECT_V2", [is_written, result, zeros], m.tensor("float32", shape)))
    return [*cleared, results[3]]


def micro_misplaces_rows(d):
    return d.options["max_classes_per_detection"] > 1 and not d.options.get("use_regular_nms")


def grid(rng, tensor):
    """Anchors on a coarse grid, whose overlaps often equal the threshold."""
    eighths = np.hstack([rng.integers(low, 5, (tensor.shape[0], 2)) for low in (0, 1)])
    return eighths / 8 if tensor.dtype == "float32" else eighths * 32


@case(
    DETECTION,
    "float32 uint8 uint8/float32 float32/uint8",
    exact=True,
    steps=3,
    note="A custom operator; a/b is the type of the boxes and of the scores. "
    "See [Detection](detection.md).",
    known=(
        micro_is_wrong(
            "With several classes for each detection, TFLite Micro's fast suppression skips rows "
            "and writes past the end of its outputs.",
            micro_misplaces_rows,
        ),
    ),
)
def detection_post_process(d):
    d.hybrid = False
    count, classes, on_grid = d.int(1, 60), d.choice(1, 3, d.int(2, 20)), d.chance()
    score_type = d.other_type or d.dtype

    def coded(dtype, scale, zero_point=0):
        return {"scale": scale, "zero_point": zero_point} if dtype == "uint8" else {}

    shape, zero = (1, count, d.choice(4, 4, 10)), 128 if d.dtype == "uint8" else 0
    moves = between(zero, zero) if on_grid else noise
    if d.type == "float32" and d.avoids(narrowings.INVERTED_BOXES):
        moves = Final(moves)  # an extreme one can leave a box with no size
    elif d.dtype == "float32" and d.avoids(narrowings.HUGE_SHIFTS):
        moves = d.replacing(moves, lambda x, _: np.isfinite(x) & (abs(x) > 2**16), lambda _: 0)
    encodings = d.x(shape, values=moves, **coded(d.dtype, d.scale(0.03), zero))
    is_regular, levels = d.chance(0.4), few_values(d.choice(2, 4, 16, 255))
    if not is_regular and d.avoids(narrowings.UNORDERED_CLASSES):
        levels = d.replacing(levels, lambda x, _: np.isnan(x), lambda _: 0)
    if not is_regular and d.avoids(narrowings.INFINITE_CLASSES):
        levels = d.replacing(levels, lambda x, _: np.isinf(x), lambda _: 0)
    scores = d.x(
        (1, count, classes + d.int(0, 1)),
        score_type,
        levels,
        **coded(score_type, d.choice(1 / 255, 1 / 256), d.choice(0, 0, 100)),
    )
    anywhere = between(1, 255) if d.dtype == "uint8" else between(0.01, 1)
    anchor_scale = 1 / 256 if on_grid else d.scale(1 / 256)
    places = grid if on_grid else anywhere
    if d.avoids(narrowings.INVERTED_BOXES):
        places = Final(places)
    anchors = d.operand((count, 4), values=places, **coded(d.dtype, anchor_scale))
    options = detection_options(
        max_detections=d.int(1, 12),
        max_classes_per_detection=d.choice(1, 1, 2, d.int(2, 9)),
        num_classes=classes,
        nms_iou_threshold=d.choice(0.25, 1 / 3, 0.5, 0.6, 0.1, 1.0),
        nms_score_threshold=d.choice(-20.0, 0.0, 0.25, 0.5, 0.75, 1.0),
        x_scale=d.choice(10.0, 8.0, 3.7),
        w_scale=d.choice(5.0, 4.0, 6.1),
    )
    if is_regular or d.chance():
        options["use_regular_nms"] = is_regular
    if d.chance(0.7):
        options["detections_per_class"] = d.int(1, 5)
    d.operands, d.options = [encodings, scores, anchors], options
    d.results = add_detection(d, d.operands, options)
    d.output(*without_stale_rows(d, d.results, options))
