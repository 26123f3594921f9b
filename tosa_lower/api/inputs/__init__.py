"""The files that `run` and `verify` take as inputs: arrays, raw bytes and images."""
