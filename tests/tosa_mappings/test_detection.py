"""DetectionPostProcess against LiteRT and Arm's reference model, beyond what its cases draw."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from testkit.arm import run_on_arm
from testkit.cases import CASES
from testkit.cases.detection import DETECTION, add_detection, detection_options, without_stale_rows
from testkit.differential import Trial, difference, oracle_stream, runner_stream
from testkit.tflite_builder import Model
from tosa_lower import Plugin, Runner, convert
from tosa_lower.armnn_graph import DataType, Network, TensorInfo, layers
from tosa_lower.errors import InvalidNetworkError, LimitError, ModelFileError
from tosa_lower.importers.tflite.entry import describe
from tosa_lower.verifier import verify

SCALES = 0.04, 1 / 256, 1 / 255


def model_for(arrays, has_shapes=True, **changes):
    """A model whose inputs are like the encodings, scores and anchors in `arrays`."""
    m, options = Model(), detection_options(**changes)
    operands = []
    for array, scale, zero_point in zip(arrays, SCALES, (128, 0, 0), strict=True):
        lower = 128 if array.dtype == np.int8 else 0
        quantization = () if array.dtype == np.float32 else (scale, zero_point - lower)
        operands.append(m.input(array.dtype, array.shape, *quantization))
    results = add_detection(m, operands, options, has_shapes)
    return m.output(*without_stale_rows(m, results, options)).to_bytes()


def as_litert(arrays, **changes):
    """Our outputs, which must equal LiteRT's bit for bit."""
    model = model_for(arrays, **changes)
    got = runner_stream(convert(model), [arrays])
    assert not difference(got, oracle_stream("litert", model, [arrays]), exact=True)
    return got[0]


def random_codes(anchors, columns, levels=256):
    rng = np.random.default_rng(anchors)
    scores = 255 - rng.integers(0, levels, (1, anchors, columns))
    arrays = rng.integers(0, 256, (1, anchors, 4)), scores, rng.integers(1, 256, (anchors, 4))
    return [np.uint8(array) for array in arrays]


def unmoved(anchors, scores):
    """Inputs whose boxes are their anchors."""
    encodings = np.zeros((1, len(anchors), 4), np.float32)
    return [encodings, np.float32(scores).reshape(1, len(anchors), -1), np.float32(anchors)]


@pytest.mark.parametrize("is_regular", [False, True])
@pytest.mark.parametrize(("anchors", "columns", "count"), [(1917, 91, 10), (19206, 90, 100)])
def test_the_sizes_of_ssd_and_efficientdet(anchors, columns, count, is_regular):
    arrays = random_codes(anchors, columns)
    options = {"num_classes": 90, "max_detections": count, "use_regular_nms": is_regular}
    assert as_litert(arrays, has_shapes=False, **options)[3] == count
    assert len(convert(model_for(arrays, **options)).to_bytes()) < 150_000


@pytest.mark.parametrize("per_box", [2, 3, 7, 16, 30])
def test_equal_classes_are_in_the_order_of_litert(per_box):
    arrays = random_codes(50, 30, levels=4)
    as_litert(arrays, num_classes=30, max_detections=40, max_classes_per_detection=per_box)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_every_corner_is_exact(dtype):
    arrays, rng = random_codes(1000, 3), np.random.default_rng(0)
    if dtype is np.float32:
        encodings = rng.normal(0, 1, (1, 1000, 4)) * rng.choice([1e-6, 1, 30], (1, 1000, 4))
        arrays[0], arrays[2] = np.float32(encodings), np.float32(rng.uniform(0, 1, (1000, 4)))
    keep_all = {"nms_iou_threshold": 1.0, "nms_score_threshold": 0.0}
    assert as_litert(arrays, max_detections=1000, **keep_all)[3] == 1000


@pytest.mark.parametrize("threshold", [0.3, 0.5, 0.6])
def test_overlaps_a_step_from_the_threshold(threshold):
    """Each class has two boxes, one inside the other."""
    rng, pairs = np.random.default_rng(0), 150
    anchors = np.zeros((pairs, 2, 4))
    anchors[..., 2:] = rng.uniform(0.5, 2, (pairs, 1, 2))
    anchors[:, 1, 3] *= threshold * (1 + rng.integers(-2, 3, pairs) * 2.0**-24)
    arrays = unmoved(anchors.reshape(-1, 4), np.eye(pairs).repeat(2, 0))
    options = {"num_classes": pairs, "max_detections": 2 * pairs, "use_regular_nms": True}
    found = as_litert(arrays, nms_iou_threshold=threshold, **options)[3]
    assert 1.2 * pairs < found < 1.8 * pairs


@pytest.mark.parametrize("is_regular", [False, True])
def test_boxes_without_area_and_numbers_that_are_not_finite(is_regular):
    anchors = [[0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 0], *[[0, 0, 1, 1]] * 6]
    arrays = unmoved(anchors, np.ones((9, 3)))
    arrays[0][0, 4:, 2] = [np.nan, np.inf, -np.inf, 1e30, -1e30]
    arrays[1][0, :4, 0] = [np.nan, np.inf, -np.inf, np.nan]
    assert as_litert(arrays, max_detections=30, use_regular_nms=is_regular)[3] >= 9


@pytest.mark.parametrize("is_regular", [False, True])
@pytest.mark.parametrize("found", [0, 1])
def test_unused_rows_are_zero(found, is_regular):
    net, arrays = Network(), unmoved([[1, 1, 1, 1], [5, 5, 1, 1]], [[0, 0], [0, found]])
    inputs = [
        net.input(f"x{i}", TensorInfo(x.shape, DataType.FLOAT32)) for i, x in enumerate(arrays)
    ]
    layer = layers.DetectionPostProcess(2, 1, 0.5, 0.5, 2, use_regular_nms=is_regular)
    for i, result in enumerate(net.add(layer, *inputs)):
        net.output(f"y{i}", result)
    boxes, classes, scores, count = run_on_arm(convert(net).to_bytes(), arrays)
    assert boxes.tolist() == [[[found * x for x in (4.5, 4.5, 5.5, 5.5)], *[[0] * 4] * 3]]
    assert (classes.tolist(), scores.tolist()) == ([[0] * 4], [[found, 0, 0, 0]])
    assert count.tolist() == [found]


def test_int8_gives_what_litert_gives_for_the_same_values_in_uint8():
    arrays = random_codes(40, 4)
    signed = [(array ^ 128).view(np.int8) for array in arrays]
    got = runner_stream(convert(model_for(signed)), [signed])
    assert not difference(got, oracle_stream("litert", model_for(arrays), [arrays]), exact=True)


@pytest.mark.parametrize("seed", range(6))
def test_it_is_unrolled_for_a_target_without_loops(seed):
    trial = Trial(CASES[DETECTION], "uint8", seed)
    got = runner_stream(convert(trial.model, target="pro-int+pro-fp"), trial.stream)
    assert not difference(got, oracle_stream("litert", trial.model, trial.stream), exact=True)


def with_options(options):
    m = Model()
    operands = [m.input("float32", shape) for shape in [(1, 5, 4), (1, 5, 3), (5, 4)]]
    results = [m.tensor("float32", ()) for _ in range(4)]
    return m.output(*m.custom(DETECTION, operands, results, bytes(options))).to_bytes()


def changed(**changes):
    return with_options(flexbuffers.Dumps(detection_options(**changes)))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"num_classes": None}, ModelFileError, "num_classes is missing"),
        ({"y_scale": "ten"}, ModelFileError, "y_scale is missing, or is not a number"),
        ({"num_classes": 5}, InvalidNetworkError, r"scores must be \[1, 5, 5 or 6\]"),
        ({"max_detections": 0}, InvalidNetworkError, "max_detections must be positive"),
        ({"max_detections": np.inf}, InvalidNetworkError, "max_detections cannot be inf"),
        ({"max_detections": 10**9}, LimitError, "past the limit of 1000"),
        ({"nms_iou_threshold": 0.0}, InvalidNetworkError, "above 0 and at most 1"),
        ({"h_scale": 0.0}, InvalidNetworkError, "scale cannot be 0"),
    ],
)
def test_wrong_options_are_named(changes, error, message):
    with pytest.raises(error, match=f"{DETECTION}.*{message}"):
        convert(changed(**changes))


def test_an_unknown_option_is_noted():
    (note,) = convert(changed(use_soft_nms=True, _output_quantized=True)).notes
    assert note.endswith("ignored: use_soft_nms")


def test_damaged_options_convert_or_get_a_message():
    rng, options = np.random.default_rng(0), flexbuffers.Dumps(detection_options())
    messages = set()
    for _ in range(60):
        damaged = np.frombuffer(options, np.uint8).copy()
        damaged[rng.integers(-90, 0, 3)] = rng.integers(0, 256, 3)
        try:
            convert(with_options(damaged[: rng.choice([0, 2, 100, *[damaged.size] * 9])]))
        except (ModelFileError, InvalidNetworkError, LimitError) as error:
            messages.add(str(error))
    assert any("FlexBuffer" in message for message in messages)


@pytest.mark.parametrize(
    ("changes", "title"),
    [
        ({}, "TFLite Micro"),
        ({"use_regular_nms": True, "max_classes_per_detection": 2}, "TFLite Micro"),
        ({"max_classes_per_detection": 4}, "LiteRT"),
    ],
)
def test_verify_is_not_misled_by_rows_that_the_oracle_leaves_unwritten(changes, title, tmp_path):
    model, graph = tmp_path / "m.tflite", tmp_path / "m.tosa"
    model.write_bytes(changed(**changes))
    convert(model).save(graph)
    arrays = unmoved(np.arange(20).reshape(5, 4) + 1, np.eye(5, 3))
    report = verify(model, graph, data=[[arrays[0], arrays[1] + 1, arrays[2]], arrays])
    assert report.ok, report
    assert f"equals {title}" in str(report)


def test_a_plugin_takes_the_operator_without_saying_override():
    plugin = Plugin("own")
    plugin.imports(DETECTION)(lambda op: [op.input(2)] * 4)
    arrays = unmoved(np.arange(20).reshape(5, 4), np.zeros(15))
    outputs = Runner(convert(changed(), plugins=[plugin])).run(arrays)
    assert [y.tolist() for y in outputs] == [arrays[2].tolist()] * 4


def test_inspect_does_not_call_it_unmapped():
    model = model_for(random_codes(8, 4), num_classes=3)
    assert describe(model)["unmapped_operators"] == []
