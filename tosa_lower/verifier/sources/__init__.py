"""The model under test, and the oracles that run it. Each format is one folder here."""
