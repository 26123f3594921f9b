"""A report as one HTML page, with no script and no other file.

The page is built as a tree and then written out, so that no name from a model can be markup.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from tosa_lower.errors import abridged, printable, shortened
from tosa_lower.verifier.report.text import divergence_lines, headline, summary_lines, unit_remark
from tosa_lower.verifier.results import Difference, LayerResult, VerifyResults

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 1080, 160, 56, 10, 22
_MOST_LABELS = 24
_LEAST_BAR = 2  # so that one wrong element in a million still shows


class _Bar(NamedTuple):
    style: str
    start: float
    end: float


def _tag(name: str, text: str = "", *children: Element, **attributes: object) -> Element:
    named = {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    element = Element(name, named)
    element.text = printable(text)
    element.extend(children)
    return element


def _lines(lines: Iterable[str], **attributes: str) -> Element:
    element = _tag("pre", **attributes)
    element.text = "\n".join(map(printable, lines))
    return element


def to_html(report: VerifyResults) -> str:
    title = f"tosa-lower verify: {Path(report.model).name or 'a model'}"
    style = _tag("style")
    style.text = (files(__package__) / "page.css").read_text()
    head = [
        _tag("meta", charset="utf-8"),
        _tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("title", title),
        style,
    ]
    body = _tag("body", "", _tag("h1", title), *_sections(report))
    page = _tag("html", "", _tag("head", "", *head), body, lang="en")
    return f"<!DOCTYPE html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _sections(report: VerifyResults) -> Iterator[Element]:
    summary = [_tag("p", line.strip()) for line in summary_lines(report)]
    verdict = _tag("strong", headline(report))
    yield _tag("div", "", verdict, *summary, id="verdict", class_=report.verdict)
    yield from (
        _tag("p", f"Warning: {abridged(text)}", class_="warning") for text in report.warnings
    )
    yield from (_tag("p", f"Note: {abridged(text)}", class_="detail") for text in report.notes)
    if report.first_divergence:
        heading, *lines = divergence_lines(report.first_divergence, report, with_tosa=False)
        yield _tag("h2", heading[0].upper() + heading[1:])
        yield _lines((line.removeprefix("  ") for line in lines), id="divergence", class_="prose")
    yield from _error_chart(report)
    yield from _saturation_chart(report.layers)
    yield _tag("h2", "Layers")
    yield _tag("p", "Click a layer, or its bar above, for its TOSA operators.", class_="legend")
    yield from map(_layer, report.layers)


def _error_chart(report: VerifyResults) -> Iterator[Element]:
    """Wrong elements, if there are any; otherwise how near the floats came to the tolerance."""
    layers = report.layers
    by_count = any(_size(x.in_network, True) or _size(x.alone, True) for x in layers)
    by_count |= report.verdict == "exact"
    own = "differs" if by_count else "close"
    bars = [
        [_Bar("inherits", 0, _size(x.in_network, by_count)), _Bar(own, 0, _size(x.alone, by_count))]
        for x in layers
    ]
    top = _round_up(max((bar.end for column in bars for bar in column), default=0) or 1)
    measure = "Share of elements that differ" if by_count else "Largest gap / tensor's magnitude"
    yield _tag("h2", "Error by layer")
    yield _legend(measure, {own: "given the right inputs", "inherits": "in the whole network"})
    labels = [_percent(y) if by_count else f"{y:.2g}" for y in (0, top / 2, top)]
    yield _chart("error", layers, bars, top, labels, "No compared element differs")


def _saturation_chart(layers: Sequence[LayerResult]) -> Iterator[Element]:
    shares = [layer.saturation or (0, 0) for layer in layers]
    bars = [[_Bar("lowest", 0, low), _Bar("highest", low, low + high)] for low, high in shares]
    yield _tag("h2", "Saturation by layer")
    keys = {"lowest": "the least code (after a ReLU, usually zero)", "highest": "the greatest code"}
    yield _legend("Share of the oracle's elements at", keys)
    empty = "No 8- or 16-bit layer saturates"
    yield _chart("saturation", layers, bars, 1, ["0%", "50%", "100%"], empty)


def _size(difference: Difference | None, by_count: bool) -> float:
    if difference is None:
        return 0
    share = difference.differing / max(difference.elements, 1)
    return share if by_count else difference.relative or 0


def _round_up(number: float) -> float:
    decade = 10.0 ** math.floor(math.log10(number))
    return next(step * decade for step in (1, 2, 4, 6, 8, 10) if step * decade >= number)


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _legend(measure: str, keys: Mapping[str, str]) -> Element:
    marks = [(_tag("b", class_=style), _tag("span", text)) for style, text in keys.items()]
    parts = [part for pair in marks for part in pair]
    return _tag("p", "", _tag("span", f"{measure}:"), *parts, class_="legend")


def _chart(
    name: str,
    layers: Sequence[LayerResult],
    bars: Sequence[Sequence[_Bar]],
    top: float,
    labels: Sequence[str],
    empty: str,
) -> Element:
    svg = _tag("svg", id=name, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", aria_label=f"{name} by layer")
    floor, span = _HEIGHT - _BOTTOM, _HEIGHT - _BOTTOM - _TOP
    for position, label in enumerate(labels):
        y = floor - span * position / (len(labels) - 1)
        svg.append(_tag("line", x1=_LEFT, x2=_WIDTH, y1=y, y2=y))
        svg.append(_tag("text", label, x=_LEFT - 6, y=y + 4, text_anchor="end"))
    pitch, every = (_WIDTH - _LEFT) / max(len(layers), 1), -(-len(layers) // _MOST_LABELS)
    width = max(min(0.8 * pitch, 48), 1)
    for position, (layer, column) in enumerate(zip(layers, bars, strict=True)):
        middle = _LEFT + (position + 0.5) * pitch
        place = {"x": f"{middle - width / 2:.2f}", "width": f"{width:.2f}"}
        hint = _tag("title", f"{layer.operator} {layer.type}: {layer.status}. {_figures(layer)}")
        link = _tag("a", "", hint, href=f"#layer-{layer.operator}")
        link.append(_tag("rect", class_="column", y=_TOP, height=span, **place))
        for bar in (bar for bar in column if bar.end > bar.start):
            height = max((bar.end - bar.start) / top * span, _LEAST_BAR)
            y = floor - bar.start / top * span - height
            link.append(
                _tag("rect", class_=bar.style, y=f"{y:.1f}", height=f"{height:.1f}", **place)
            )
        svg.append(link)
        if position % every == 0:
            label, x = str(layer.operator), f"{middle:.1f}"
            svg.append(_tag("text", label, x=x, y=_HEIGHT - 5, text_anchor="middle"))
    if not any(bar.end for column in bars for bar in column):
        svg.append(_tag("text", empty, x=_WIDTH / 2, y=_TOP + span / 3, text_anchor="middle"))
    return svg


def _figures(layer: LayerResult) -> str:
    if layer.in_network is None:
        return ""
    text = f"In the whole network: {layer.in_network}. Given the right inputs: {layer.alone}."
    if layer.saturation:
        low, high = map(_percent, layer.saturation)
        text += f" {low} at the least code, {high} at the greatest."
    return f"{text} Its output never varied." if layer.varied is False else text


def _layer(layer: LayerResult) -> Element:
    cells = [
        _tag("span", str(layer.operator)),
        _tag("span", layer.type),
        _tag("b", layer.status, class_=layer.status.replace(" ", "-")),
        _tag("span", layer.evidence or "", class_="detail"),
        _tag("span", shortened(layer.name)),
    ]
    about = [f'"{layer.name}"', _figures(layer), layer.remark, unit_remark(layer)]
    content = [_tag("p", text, class_="detail") for text in about if text]
    content.append(
        _lines([*map(abridged, layer.tosa)] or ["No TOSA operator names this layer as its source."])
    )
    inside = _tag("div", "", *content, id=f"layer-{layer.operator}")
    return _tag("details", "", _tag("summary", "", *cells), inside)
