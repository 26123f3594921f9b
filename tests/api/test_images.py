import numpy as np
import pytest
from PIL import Image

from tosa_lower.api.inputs.images import ImageInput
from tosa_lower.armnn_graph import DataType, TensorInfo
from tosa_lower.errors import InputError

PIXELS = np.uint8([[[0, 51, 255], [255, 102, 0]]])


@pytest.fixture
def png(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "x.png")
    return tmp_path / "x.png"


@pytest.mark.parametrize(
    ("dtype", "quantization", "real_range", "expected"),
    [
        (DataType.QASYMM_U8, (0.5, 3), None, [0, 51, 255]),
        (DataType.QASYMM_S8, (0.5, 3), None, [-128, -77, 127]),
        (DataType.QASYMM_S8, (0.01, 3), (-1, 1), [-97, -57, 103]),
        (DataType.QASYMM_S8, (1.0, 0), (0, 255), [0, 51, 127]),
        (DataType.FLOAT32, (), None, [0, 0.2, 1]),
        (DataType.FLOAT32, (), (-1, 1), [-1, -0.6, 1]),
    ],
)
def test_scaling(png, dtype, quantization, real_range, expected):
    array = ImageInput("x", TensorInfo((1, 1, 2, 3), dtype, *quantization), real_range).load(png)
    np.testing.assert_array_equal(array[0, 0, 0], np.array(expected, dtype.numpy), strict=True)


def test_channels_may_come_first(png):
    Image.fromarray(np.resize(PIXELS, (2, 5, 3))).save(png)
    array = ImageInput("x", TensorInfo((1, 3, 2, 5), DataType.QASYMM_U8), None).load(png)
    np.testing.assert_array_equal(array[0].transpose(1, 2, 0), np.resize(PIXELS, (2, 5, 3)))


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.jpg", np.full((20, 30, 3), 200, np.uint8)),
        ("a.png", np.full((9, 9), 200 << 8, np.uint16)),
    ],
)
def test_an_image_is_resized_and_made_grey(tmp_path, name, pixels):
    Image.fromarray(pixels).save(tmp_path / name)
    array = ImageInput("x", TensorInfo((1, 6, 5), DataType.QASYMM_U8), None).load(tmp_path / name)
    np.testing.assert_array_equal(array, np.full((1, 6, 5), 200))


def test_what_is_no_image_is_refused(png):
    with pytest.raises(InputError, match="not one image"):
        ImageInput("x", TensorInfo((2, 8, 8, 3), DataType.FLOAT32), None)
    png.write_bytes(png.read_bytes()[:40])
    with pytest.raises(InputError, match=r"x\.png: cannot read as PNG or JPEG"):
        ImageInput("x", TensorInfo((1, 8, 8, 3), DataType.FLOAT32), None).load(png)
