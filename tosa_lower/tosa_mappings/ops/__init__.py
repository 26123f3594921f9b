"""The built-in mappings. A descriptor in `layers/NAME.py` is mapped in `NAME.py` here.

Their docstrings name files under LiteRT's `tflite/kernels`. `reference/` is short for
`internal/reference/`, and `micro/` is TFLite Micro's folder of kernels.

In a formula on quantized tensors, `x` is a code less its zero point, `sx` is its scale, and `so` is
the output's scale. M(v, s) is v * s with the two roundings of MultiplyByQuantizedMultiplier. The
output's zero point is then added, and the result saturates.
"""
