"""An operator's location in a file: MLIR's `loc("...")`, which tosa-translate parses."""

import re

_SPECIAL = r'[\x00-\x1f"\\\x7f]'


def to_stored(location: str) -> str:
    escaped = re.sub(_SPECIAL, lambda match: f"\\{ord(match[0]):02X}", location)
    return f'loc("{escaped}")'


def from_stored(text: str) -> str:
    """The name in a `loc("...")`. Any other text is kept as it is."""
    if text == "loc(unknown)":
        return ""
    if not (text.startswith('loc("') and text.endswith('")')) or '"' in text[5:-2]:
        return text
    escaped = text[5:-2].encode()
    plain = re.sub(rb"\\([0-9A-F]{2}|\\)", _unescape, escaped)
    return plain.decode(errors="backslashreplace")


def _unescape(match: re.Match[bytes]) -> bytes:
    return match[1] if match[1] == b"\\" else bytes([int(match[1], 16)])
