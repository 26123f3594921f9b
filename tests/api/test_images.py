import numpy as np
import pytest
from PIL import Image

from tosa_lower.api.boundary import described_port
from tosa_lower.api.describing import boundary_tensor
from tosa_lower.api.inputs.images import ImageInput, ImageScaling
from tosa_lower.armnn_graph import DataType, TensorInfo
from tosa_lower.errors import InputError
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_mappings.operand import TensorType

PIXELS = np.uint8([[[0, 51, 255], [255, 102, 0]]])


def loaded(path, info, *scaling):
    """The image in the source's type."""
    value = Value("x", TensorType(info).dtype, info.shape)
    port = described_port(value, boundary_tensor("x", info, {}))
    return ImageInput(port, ImageScaling(*scaling)).load(path).view(info.dtype.numpy)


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
    array = loaded(png, TensorInfo((1, 1, 2, 3), dtype, *quantization), real_range)
    np.testing.assert_array_equal(array[0, 0, 0], np.array(expected, dtype.numpy), strict=True)


@pytest.mark.parametrize("shape", [(1, 1, 2, 3), (1, 3, 1, 2)])
def test_a_mean_and_a_deviation_for_each_channel(png, shape):
    mean, deviation = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    expected = (PIXELS / 255 - mean) / deviation
    expected = expected.transpose(2, 0, 1) if shape[1] == 3 else expected
    array = loaded(png, TensorInfo(shape, DataType.FLOAT32), None, mean, deviation)
    np.testing.assert_array_equal(array[0], expected.astype(np.float32))
    codes = loaded(png, TensorInfo(shape, DataType.QASYMM_S8, 0.0187, -14), None, mean, deviation)
    np.testing.assert_array_equal(codes[0], np.rint(expected / 0.0187) - 14)


@pytest.mark.parametrize(
    ("scaling", "complaint"),
    [
        ((None, (0.5, 0.5)), "has 2 numbers"),
        ((None, (), (0,)), "above 0"),
        ((None, (127.5,), (127.5,)), "--image-range 0 255"),
    ],
)
def test_a_doubtful_mean_or_deviation_is_refused(png, scaling, complaint):
    with pytest.raises(InputError, match=complaint):
        loaded(png, TensorInfo((1, 1, 2, 3), DataType.FLOAT32), *scaling)


def test_channels_may_come_first(png):
    Image.fromarray(np.resize(PIXELS, (2, 5, 3))).save(png)
    array = loaded(png, TensorInfo((1, 3, 2, 5), DataType.QASYMM_U8))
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
    array = loaded(tmp_path / name, TensorInfo((1, 6, 5), DataType.QASYMM_U8))
    np.testing.assert_array_equal(array, np.full((1, 6, 5), 200))


def test_what_is_no_image_is_refused(png):
    with pytest.raises(InputError, match="not one image"):
        loaded(png, TensorInfo((2, 8, 8, 3), DataType.FLOAT32))
    png.write_bytes(png.read_bytes()[:40])
    with pytest.raises(InputError, match=r"x\.png: cannot read as PNG or JPEG"):
        loaded(png, TensorInfo((1, 8, 8, 3), DataType.FLOAT32))
