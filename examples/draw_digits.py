"""Draw 30 shaky digits as 8x8 PNG files in `digits`, and write their `labels.csv`.

pip install ".[images]"
python examples/draw_digits.py
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

HERE = Path(__file__).resolve().parent
# The path of the pen for each digit. A point is its x and then its y, each from 0 to 9.
PATHS = [
    "40 22 26 49 68 75 61 40",
    "32 50 59",
    "21 40 61 54 38 39 79",
    "21 40 61 44 76 68 49 28",
    "40 15 26 75 63 49",
    "70 30 24 54 66 58 39",
    "50 32 26 39 69 76 55 26",
    "20 60 64 34 74 54 39",
    "40 22 67 59 39 37 62 40",
    "61 40 22 34 64 61 77 59 39",
]


def drawn(digit: int, rng: np.random.Generator) -> Image.Image:
    points = np.array([list(map(int, point)) for point in PATHS[digit].split()], float)
    points += rng.normal(0, 0.45, points.shape)
    image = Image.new("L", (64, 64))
    path = [(x, y) for x, y in (points * 6.2 + 4).tolist()]
    ImageDraw.Draw(image).line(path, fill=255, width=10, joint="curve")
    return image.reduce(8)


if __name__ == "__main__":
    rng, rows = np.random.default_rng(0), ["file,label"]
    (HERE / "digits").mkdir(exist_ok=True)
    for number, digit in enumerate(rng.permutation(30) % 10):
        drawn(digit, rng).save(HERE / "digits" / f"{number:02}.png")
        rows.append(f"{number:02}.png,{digit}")
    (HERE / "labels.csv").write_text("\n".join(rows) + "\n")
