"""Checks of a converted graph against programs that share no code with this one."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tosa_lower.verifier.report.report import Report
    from tosa_lower.verifier.verification import verify

__all__ = ["Report", "verify"]

if not TYPE_CHECKING:  # every oracle's process imports this package, and needs neither name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.verification"), name)
