"""The evaluator benchmark's chart: a dot for each time, on a logarithmic axis."""

from html import escape
from math import ceil, floor, log10

WIDTH, LEFT, RIGHT, ROW = 760, 215, 70, 19
INK, MUTED, GRID, ACCENT = "#1f2328", "#6e7781", "#e3e6ea", "#0b62d6"


def _text(x: float, y: float, words: str, fill: str = INK, extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{fill}" {extra}>{escape(words)}</text>'


def chart(times: dict[str, dict[str, float]], ours: tuple[str, ...]) -> str:
    """`times` is seconds by model and contestant. Names that start as in `ours` stand out."""
    decades = [log10(1e3 * seconds) for row in times.values() for seconds in row.values()]
    low, high = floor(min(decades)), ceil(max(decades))

    def position(milliseconds: float) -> float:
        return LEFT + (log10(milliseconds) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    bold, marks, y = 'font-weight="600"', [], 50
    for model, row in times.items():
        y += ROW + 8
        marks.append(_text(16, y, model, extra=bold))
        for name, seconds in sorted(row.items(), key=lambda entry: entry[1]):
            y += ROW
            x, colour = position(1e3 * seconds), ACCENT if name.startswith(ours) else MUTED
            marks += [
                _text(LEFT - 10, y, name, colour, 'text-anchor="end"'),
                f'<circle cx="{x:.0f}" cy="{y - 4}" r="5" fill="{colour}"/>',
                _text(x + 10, y, f"{1e3 * seconds:,.{int(seconds < 0.1)}f}", colour),
            ]
    axis = [_text(16, 24, "Milliseconds for one run (logarithmic; left is faster)", extra=bold)]
    for decade in range(low, high + 1):
        x = position(10**decade)
        axis.append(f'<path d="M{x:.0f} 56V{y + 10}" stroke="{GRID}"/>')
        axis.append(_text(x, 48, f"{10**decade:,g}", MUTED, 'text-anchor="middle"'))
    size = f'width="{WIDTH}" height="{y + 24}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *axis, *marks, "</svg>", ""])
