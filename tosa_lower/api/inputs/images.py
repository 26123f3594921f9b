"""PNG and JPEG images as the input of a model."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tosa_lower.api.boundary import Port
from tosa_lower.errors import InputError, import_extra, printable
from tosa_lower.tosa_ir import DType
from tosa_lower.tosa_ir.types import Array

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
OTHER_IMAGE_SUFFIXES = (".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".heic", ".avif")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


class ImageScaling(NamedTuple):
    """Pixels 0 to 255 span `real_range`; then `mean` is subtracted, and `deviation` divides.

    The last two have one number, or one for each channel. With none of the three, pixels span an
    integer input's codes. Otherwise the range is 0 to 1 by default.
    """

    real_range: tuple[float, float] | None = None
    mean: tuple[float, ...] = ()
    deviation: tuple[float, ...] = ()


class ImageInput:
    """Loads images for one input."""

    def __init__(self, port: Port, scaling: ImageScaling) -> None:
        self._port, self._scaling, dtype = port, scaling, port.value.dtype
        shape = port.value.shape
        self._shape = (1, *shape[1:]) if shape[:1] == (-1,) else shape
        sizes = self._shape[1:] if self._shape[:1] == (1,) and len(shape) > 2 else self._shape
        sizes = (*sizes, 1) if len(sizes) == 2 else sizes
        is_numeric = dtype.is_float or dtype in (DType.INT8, DType.INT16)
        is_image = len(sizes) == 3 and -1 not in sizes and {sizes[0], sizes[2]} & _MODES.keys()
        if not is_numeric or not is_image:
            raise InputError(f"input {port} is not one image of a fixed size")
        self._is_planar = sizes[2] not in _MODES
        self._height, self._width, self._depth = (
            (*sizes[1:], sizes[0]) if self._is_planar else sizes
        )
        self._is_real = any(scaling) or dtype.is_float
        self._range = (scaling.real_range or (0, 1)) if self._is_real else port.limits
        if self._is_real:
            port.require_meaning()
            self._check_normalization()

    def _check_normalization(self) -> None:
        real_range, mean, deviation = self._scaling
        for flag, numbers in (("--image-mean", mean), ("--image-std", deviation)):
            if len(numbers) not in (0, 1, self._depth):
                raise InputError(
                    f"{flag} has {len(numbers)} numbers; give one, or one for each channel of"
                    f" {self._port}, which has {self._depth}"
                )
        if min(deviation, default=1) <= 0:
            raise InputError("--image-std must be above 0")
        if real_range is None and max((*mean, *deviation), default=0) > 1:
            raise InputError(
                "the mean or deviation is above 1, but pixels span 0 to 1;"
                " say which range is meant, as with --image-range 0 255"
            )

    def __str__(self) -> str:
        (low, high), (_, mean, deviation) = self._range, self._scaling
        values = f"{'the real values' if self._is_real else 'the codes'} {low:g} to {high:g}"
        for words, numbers in (("less", mean), ("divided by", deviation)):
            if numbers:
                values += f", {words} {' '.join(f'{number:g}' for number in numbers)}"
        return (
            f'images for "{self._port.value.name}" are resized to {self._width}x{self._height}'
            f" {'grey' if self._depth == 1 else _MODES[self._depth]}, and pixels 0 to 255 become"
            f" {values}; --image-range changes that"
        )

    def load(self, path: Path) -> Array:
        """The image as the graph takes it."""
        port, (low, high), (_, mean, deviation) = self._port, self._range, self._scaling
        values = low + self._pixels(path) * (high - low) / 255
        values = (values - np.array(mean or 0)) / np.array(deviation or 1)
        values = (values.transpose(2, 0, 1) if self._is_planar else values).reshape(self._shape)
        try:
            if port.value.dtype.is_float or (self._is_real and port.is_quantized):
                return port.from_real(values)
            return port.from_numbers(np.clip(np.rint(values), *port.limits))
        except ValueError as problem:
            raise InputError(f"{printable(str(path))}: input {port}: {problem}") from None

    def _pixels(self, path: Path) -> Array:
        pil, operations = (import_extra(f"PIL.{name}", "images") for name in ("Image", "ImageOps"))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", pil.DecompressionBombWarning)
                with pil.open(path, formats=("PNG", "JPEG")) as opened:
                    image = operations.exif_transpose(opened)
            if image.mode.startswith("I"):  # 16 bits, which Pillow would clip
                image = pil.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert(_MODES[self._depth])
            image = image.resize((self._width, self._height), pil.Resampling.BILINEAR)
        except (OSError, ValueError, SyntaxError, Warning, pil.DecompressionBombError) as problem:
            reason = getattr(problem, "strerror", None) or problem
            raise InputError(printable(f"{path}: cannot read as PNG or JPEG: {reason}")) from None
        return np.asarray(image, np.float64).reshape(self._height, self._width, self._depth)
