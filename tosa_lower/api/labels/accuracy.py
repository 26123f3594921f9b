"""Top-1 and top-5 accuracy."""

from typing import Any

import numpy as np

from tosa_lower.api.boundary import Port
from tosa_lower.errors import InputError
from tosa_lower.tosa_ir import DType
from tosa_lower.tosa_ir.types import Array


class Accuracy:
    """Judges the output `port`: a score for each class, or the number of the class itself."""

    def __init__(self, port: Port) -> None:
        self.port, value = port, port.value
        sizes = [size for size in value.shape if size not in (1, -1)]
        is_index = not sizes and value.dtype is DType.INT32 and not port.is_quantized
        if len(sizes) != 1 and not is_index:
            raise InputError(
                f"--labels needs an output with a score for each class, or with the number of one"
                f" class; {port} is neither"
            )
        self.class_count = sizes[0] if sizes else None
        self.samples = self._top1 = self._top5 = 0

    def add(self, output: Array, label: int) -> None:
        """Of equal scores the first class ranks higher, as with argmax. A NaN is never right."""
        if output.size != (self.class_count or 1):
            raise InputError(f"--labels needs one sample in a run, but {self.port} holds several")
        scores = self.port.to_real(output).astype(np.float64).ravel()
        self.samples += 1
        if self.class_count is None:
            self._top1 += int(scores[0] == label)
        elif not np.isnan(scores[label]):
            rank = np.sum(scores > scores[label]) + np.sum(scores[:label] == scores[label])
            self._top1 += int(rank < 1)
            self._top5 += int(rank < 5)

    def __str__(self) -> str:
        counts = {1: self._top1, 5: self._top5} if self.class_count else {1: self._top1}
        return "\n".join(
            f"top-{k} accuracy: {right / self.samples:.2%} ({right:,} of {self.samples:,})"
            for k, right in counts.items()
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "output": self.port.value.name,
            "top1": self._top1 / self.samples,
            "top5": self._top5 / self.samples if self.class_count else None,
            "top1_correct": self._top1,
            "top5_correct": self._top5 if self.class_count else None,
        }
