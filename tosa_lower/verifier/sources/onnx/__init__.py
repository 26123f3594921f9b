"""ONNX models, with ONNX Runtime as their oracle."""
