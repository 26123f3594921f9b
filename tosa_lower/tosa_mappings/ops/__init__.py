"""The built-in mappings. Each is in the file named as the one that defines its descriptor."""
