"""Build .onnx models for tests, and run them on ONNX Runtime and through TOSA.

model = text_model("(float[2,3] x) => (float[2,3] y) { y = Relu(x) }")
assert_matches_onnxruntime(model, np.float32([[-1, 0, 1], [2, -2, 3]]))
"""

import numpy as np
import onnx
import onnxruntime

from testkit.differential import difference
from tosa_lower import Runner, convert


def text_model(graph, opset=21, weights=None, functions=""):
    """The bytes of a model whose graph is written in ONNX's text syntax, less its name."""
    domains = f'"" : {opset}, "com.microsoft" : 1, "local" : 1'
    model = onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: [{domains}]> main {graph} {functions}"
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(array), name)
        for name, array in (weights or {}).items()
    )
    return model.SerializeToString()


def run_on_onnxruntime(model, inputs):
    """With optimisation off, so that every operator is computed as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [value.name for value in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def in_source_type(output, dtype):
    """TOSA gives int64 as int32, and an unsigned type as the signed one with the same bits."""
    if dtype == np.int64 and output.dtype == np.int32:
        return output.astype(dtype)
    return output.view(dtype) if dtype.kind == "u" and output.dtype.kind == "i" else output


def assert_matches_onnxruntime(model, *inputs, exact=False, **options):
    """Integers must be equal, and floats within the differential tests' tolerance."""
    got = Runner(convert(model, **options)).run(inputs)
    assert not difference([got], [run_on_onnxruntime(model, inputs)], exact)
