"""The results of `verify`, with the ways to show them."""

from tosa_lower.files import StrPath, atomic_write
from tosa_lower.verifier.report.text import to_text
from tosa_lower.verifier.results import VerifyResults


class Report(VerifyResults):
    """What `verify` found. `str` gives the text that the command prints."""

    def __str__(self) -> str:
        return to_text(self)

    def save_html(self, path: StrPath) -> None:
        """Write one page that needs no other file."""
        from tosa_lower.verifier.report.page import to_html  # XML is slow to import

        page = to_html(self).encode()
        with atomic_write(path) as file:
            file.write(page)
