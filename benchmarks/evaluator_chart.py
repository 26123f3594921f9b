"""The evaluator benchmark's chart: a dot for each network's ratio, on a logarithmic axis."""

from html import escape
from math import ceil, floor, log2

WIDTH, LEFT, RIGHT, ROW = 760, 230, 60, 19
INK, MUTED, GRID, ACCENT = "#1f2328", "#6e7781", "#e3e6ea", "#0b62d6"


def _text(x: float, y: float, words: str, fill: str = INK, extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{fill}" {extra}>{escape(words)}</text>'


def chart(groups: dict[str, dict[str, float]]) -> str:
    """`groups` holds our time over the peer's, by heading and network."""
    octaves = [0, *(log2(ratio) for group in groups.values() for ratio in group.values())]
    low, high = floor(min(octaves)), ceil(max(octaves))

    def position(ratio: float) -> float:
        return LEFT + (log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    bold, marks, y = 'font-weight="600"', [], 50
    for heading, group in groups.items():
        y += ROW + 8
        marks.append(_text(16, y, heading, extra=bold))
        for network, ratio in group.items():
            y += ROW
            x = position(ratio)
            marks += [
                _text(LEFT - 10, y, network, MUTED, 'text-anchor="end"'),
                f'<circle cx="{x:.0f}" cy="{y - 4}" r="5" fill="{ACCENT}"/>',
                _text(x + 10, y, f"{ratio:.2f}", ACCENT),
            ]
    title = "The compiled engine's time over its peer's, at one thread each (left is faster)"
    axis = [_text(16, 24, title, extra=bold)]
    for octave in range(low, high + 1):
        x = position(2**octave)
        axis.append(f'<path d="M{x:.0f} 56V{y + 10}" stroke="{GRID if octave else MUTED}"/>')
        label = f"{2**octave}" if octave >= 0 else f"1/{2**-octave}"
        axis.append(_text(x, 48, label, MUTED, 'text-anchor="middle"'))
    size = f'width="{WIDTH}" height="{y + 24}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *axis, *marks, "</svg>", ""])
