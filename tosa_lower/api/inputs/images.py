"""PNG and JPEG images as the input of a model."""

import warnings
from pathlib import Path

import numpy as np

from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.errors import InputError, import_extra, printable
from tosa_lower.tosa_ir.types import Array

SUFFIXES = (".png", ".jpg", ".jpeg")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}

#: The real values that black and white stand for.
Range = tuple[float, float]


class ImageInput:
    """Without `real_range`, pixels span an integer input's codes, or 0 to 1 for a float input."""

    def __init__(self, name: str, info: TensorInfo, real_range: Range | None) -> None:
        self._name, self._info = name, info
        self._range = real_range or ((0, 1) if info.dtype.is_float else None)
        sizes = info.shape[1:] if info.shape[:1] == (1,) and info.rank > 2 else info.shape
        sizes = (*sizes, 1) if len(sizes) == 2 else sizes
        is_numeric = info.dtype.is_float or info.dtype.is_narrow
        if len(sizes) != 3 or not is_numeric or not {sizes[0], sizes[2]} & _MODES.keys():
            held = f"{info.dtype.numpy}{list(info.shape)}"
            raise InputError(f'input "{printable(name)}" is {held}, which is not one image')
        self._is_planar = sizes[2] not in _MODES
        self._height, self._width, self._depth = (
            (*sizes[1:], sizes[0]) if self._is_planar else sizes
        )

    def __str__(self) -> str:
        low, high = self._range or self._info.dtype.limits
        values = "the real values" if self._range else "the codes"
        return (
            f'images for "{self._name}" are resized to {self._width}x{self._height}'
            f" {'grey' if self._depth == 1 else _MODES[self._depth]}, and pixels 0 to 255 become"
            f" {values} {low:g} to {high:g}; --image-range changes that"
        )

    def load(self, path: Path) -> Array:
        info, pixels = self._info, self._pixels(path)
        pixels = (pixels.transpose(2, 0, 1) if self._is_planar else pixels).reshape(info.shape)
        low, high = self._range or info.dtype.limits
        values = low + pixels * ((high - low) / 255)
        if self._range and info.is_quantized:
            values = values / info.along_axis(info.scale) + info.along_axis(info.offset)
        if not info.dtype.is_float:
            values = np.clip(np.rint(values), *info.dtype.limits)
        return np.asarray(values.astype(info.dtype.numpy))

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
