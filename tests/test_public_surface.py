"""What is public must keep working, so every change to it shows in tests/public_surface.txt."""

from importlib.resources import files

from testkit import surface

REFRESH = "run: python tools/public_surface.py"


def test_the_surface_is_as_pinned():
    pinned, found = (set(text.splitlines()) for text in (surface.PIN.read_text(), surface.pin()))
    assert not pinned - found, f"this may break users; if it cannot, {REFRESH}"
    assert not found - pinned, f"this becomes a promise; if that is meant, {REFRESH}"


def test_the_reference_is_current():
    assert surface.PAGE.read_text(encoding="utf-8") == surface.page(), REFRESH


def test_the_package_says_that_it_is_typed():
    assert (files("tosa_lower") / "py.typed").is_file()
