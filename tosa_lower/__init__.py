"""Lower neural networks to TOSA 1.0, bit for bit."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tosa_lower.api.conversion import Converted, convert
    from tosa_lower.api.partitioning import partition
    from tosa_lower.api.parts import Partition
    from tosa_lower.api.plugin import Plugin
    from tosa_lower.api.runner import Runner
    from tosa_lower.api.support import Support, layer_block, supports
    from tosa_lower.api.trades import Trade
    from tosa_lower.errors import TosaLowerError
    from tosa_lower.partitioning.parts import CarriedState, GraphPart
    from tosa_lower.tosa_ir import Limits, Target

__version__ = "0.1.0"

__all__ = [
    "CarriedState",
    "Converted",
    "GraphPart",
    "Limits",
    "Partition",
    "Plugin",
    "Runner",
    "Support",
    "Target",
    "TosaLowerError",
    "Trade",
    "convert",
    "layer_block",
    "partition",
    "supports",
]

# Each name is imported when it is first used, so that a command loads only what it needs.
_HOMES = {
    "CarriedState": "partitioning.parts",
    "Converted": "api.conversion",
    "Limits": "tosa_ir",
    "GraphPart": "partitioning.parts",
    "Partition": "api.parts",
    "Plugin": "api.plugin",
    "Runner": "api.runner",
    "Support": "api.support",
    "Target": "tosa_ir",
    "TosaLowerError": "errors",
    "Trade": "api.trades",
    "convert": "api.conversion",
    "layer_block": "api.support",
    "partition": "api.partitioning",
    "supports": "api.support",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # a type checker should still flag a misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
