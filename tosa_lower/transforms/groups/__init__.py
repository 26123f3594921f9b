"""Groups of Dequantize, float layers and Quantize, and the integer layers that they stand for."""
