"""The functions that import operators, a file for each family. Every file here is loaded."""
