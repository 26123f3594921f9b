"""Lower neural networks to TOSA 1.0, bit for bit."""

__version__ = "0.1.0"
