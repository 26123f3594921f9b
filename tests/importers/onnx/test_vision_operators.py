"""Sampling, regions, suppression and unpooling. The oracle is ONNX Runtime."""

from math import prod

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from testkit.onnx_builder import text_model
from testkit.onnx_single import Fixed, Single, floats, pick, seeded, sizes
from tosa_lower import Runner, convert
from tosa_lower.errors import UnsupportedError


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@seeded(2)
def test_grid_sample(mode, padding, rng):
    count = 2 if mode == "cubic" else pick(rng, 2, 3)
    x = floats(rng, 2, 3, *sizes(rng, count, 2, 5))
    grid = floats(rng, 2, *sizes(rng, count, 2), count, spread=2.5)
    grid[0] = np.round(grid[0] * 4) / 4  # ties, and the very edges
    opset = pick(rng, 16, 20) if count == 2 else 22
    mode = f"bi{mode}" if opset == 16 and mode != "nearest" else mode
    options = {"mode": mode, "padding_mode": padding, "align_corners": pick(rng, 0, 1)}
    Single("GridSample", x, grid, opset=opset, **options).check()


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_no_grid_reads_outside_the_image(padding):
    grid = np.float32([np.nan, 0, 1e30, -np.inf, 0, 0]).reshape(1, 1, 3, 2)
    x = np.ones((1, 1, 1, 3), np.float32)
    (y,) = Single("GridSample", x, grid, padding_mode=padding, align_corners=1).ours()
    assert y[0, 0, 0, 2] == 1


@seeded(6)
def test_affine_grid(rng):
    count = pick(rng, 2, 3)
    size, theta = Fixed([2, 3, *sizes(rng, count, 2)]), floats(rng, 2, count, count + 1)
    Single("AffineGrid", theta, size, opset=20, align_corners=pick(rng, 0, 1)).check()


def windows(rng, count):
    kernel, strides, dilations = (sizes(rng, count, 1, most) for most in (3, 2, 2))
    pads, image = sizes(rng, 2 * count, 0, 2), sizes(rng, count, 5, 7)
    spans = zip(image, kernel, strides, dilations, pads, pads[count:], strict=False)
    counts = [(n + a + b - (k - 1) * d - 1) // s + 1 for n, k, s, d, a, b in spans]
    return image, kernel, counts, {"strides": strides, "dilations": dilations, "pads": pads}


@seeded(8)
def test_deform_conv(rng):
    image, kernel, counts, options = windows(rng, 2)
    groups, offset_groups = pick(rng, 1, 2), pick(rng, 1, 2, 4)
    places = offset_groups * prod(kernel)
    Single(
        "DeformConv",
        floats(rng, 2, 4, *image),
        Fixed(floats(rng, 6, 4 // groups, *kernel)),
        floats(rng, 2, 2 * places, *counts, spread=3),
        pick(rng, None, Fixed(floats(rng, 6))),
        pick(rng, None, floats(rng, 2, places, *counts)),
        group=groups,
        offset_group=offset_groups,
        **options,
    ).check()


@seeded(8)
def test_col2im(rng):
    image, kernel, counts, options = windows(rng, pick(rng, 1, 2, 3))
    x = floats(rng, 2, 2 * prod(kernel), prod(counts))
    single = Single("Col2Im", x, Fixed(image), Fixed(kernel), opset=18, **options)
    if len(image) != 2 and max(options["dilations"]) > 1:  # ONNX Runtime gets these wrong
        single.check(ReferenceEvaluator(single.model).run(None, {"x0": x}))
    else:
        single.check()


def regions(rng, count):
    """Some reach outside an image of 9 x 9, by far or a little, and one has no extent."""
    corners = np.sort(rng.uniform(-3, 12, (count, 2, 2)), 1).reshape(count, 4).astype(np.float32)
    corners[0], corners[1], corners[2] = (2, 3, 2, 3), (-40, -30, 50, 60), np.round(corners[2])
    return corners


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
@seeded(3)
def test_roi_align(mode, ratio, rng):
    opset, (height, width) = pick(rng, 10, 16), sizes(rng, 2, 1, 3)
    coordinates = None if opset == 10 else pick(rng, "half_pixel", "output_half_pixel")
    Single(
        "RoiAlign",
        floats(rng, 2, 2, *sizes(rng, 2, 7, 9)),
        regions(rng, 6),
        rng.integers(0, 2, 6),
        opset=opset,
        mode=mode,
        sampling_ratio=ratio,
        output_height=height,
        output_width=width,
        spatial_scale=pick(rng, 1.0, 0.5),
        coordinate_transformation_mode=coordinates,
    ).check()


@seeded(6)
def test_max_roi_pool(rng):
    rois = np.float32(np.column_stack([rng.integers(0, 2, 6), regions(rng, 6)]))
    options = {"pooled_shape": sizes(rng, 2, 1, 7), "spatial_scale": pick(rng, 1.0, 0.5)}
    Single("MaxRoiPool", floats(rng, 2, 2, 9, 8), rois, opset=21, **options).check(exact=True)


@pytest.mark.parametrize("channels", [2, 1200])
@seeded(3)
def test_max_unpool(channels, rng):
    count = pick(rng, 1, 2, 3)
    kernel, strides = sizes(rng, count, 2, 3), sizes(rng, count, 1, 2)
    options = {"kernel_shape": kernel, "strides": strides, "pads": sizes(rng, 2 * count, 0, 1)}
    ends = np.reshape(options["pads"], (2, count)).sum(0)
    image = floats(rng, 2, channels, *(2 * np.array(strides) + kernel - ends))
    x, indices = Single("MaxPool", image, outputs=2, **options).theirs()
    Single("MaxUnpool", x, indices, Fixed(image.shape), **options).check(exact=True)


def test_max_unpool_to_another_shape_is_refused():
    x, indices = np.ones((1, 1, 2), np.float32), np.int64([[[0, 2]]])
    with pytest.raises(UnsupportedError, match="read the indices differently"):
        Single("MaxUnpool", x, indices, Fixed([1, 1, 5]), kernel_shape=[2], strides=[2]).ours()


@seeded(12)
def test_non_max_suppression(rng):
    """Boxes and scores lie on coarse grids, so that scores tie and overlaps meet the threshold."""
    (images, classes), most = sizes(rng, 2, 1, 3), pick(rng, 1, 4, 2**63 - 1)
    single = Single(
        "NonMaxSuppression",
        np.float32(rng.integers(0, 5, (images, 12, 4))),
        np.float32(rng.integers(-1, 5, (images, classes, 12)) / 4),
        Fixed([most]),
        pick(rng, None, np.float32([0.5]), Fixed([1 / 3], np.float32)),
        pick(rng, None, np.float32([0.5]), np.float32([2])),
        center_point_box=pick(rng, 0, 1),
    )
    (rows, count), (expected,) = single.ours(), single.theirs()
    assert rows.shape == (images * classes * min(most, 12), 3)
    np.testing.assert_array_equal(rows[:count], expected)
    assert (rows[count:] == -1).all()


def test_padded_boxes_can_be_gathered_and_are_counted():
    graph = """(float[1,3,4] boxes, float[1,1,3] scores) => (float[] best) {
        rows = NonMaxSuppression(boxes, scores, most) column = Gather <axis = 1> (rows, two)
        best = Gather <axis = 1> (boxes, column) }"""
    converted = convert(text_model(graph, weights={"most": np.int64([3]), "two": np.int64(2)}))
    assert [value.name for value in converted.graph.main.outputs] == ["best", "rows:count"]
    assert "padded to 3 rows" in converted.notes[0]
    boxes = np.float32([[[0, 0, 1, 1], [0, 0, 1, 1], [5, 5, 6, 6]]])
    best, count = Runner(converted).run([boxes, np.float32([[[1, 2, 3]]])])
    np.testing.assert_array_equal(best[:, :count], boxes[:, [2, 1]])
