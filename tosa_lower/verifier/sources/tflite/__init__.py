"""TFLite as the verifier sees it, read with LiteRT's own schema."""
