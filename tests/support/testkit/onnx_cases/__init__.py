"""Random ONNX models over attributes, types and opsets. The oracle is ONNX Runtime."""

import importlib
import pkgutil
import traceback

import numpy as np

from testkit.arm import run_on_arm
from testkit.differential import at_boundary, difference
from testkit.onnx_builder import run_on_onnxruntime
from testkit.onnx_cases.sketch import CASES, Sketch
from tosa_lower import Runner, convert
from tosa_lower.errors import TosaLowerError

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

#: A model proves nothing if ONNX Runtime refuses it, or if TOSA cannot hold its empty result.
PASSED, FAILED, UNDECIDED = "passed", "FAILED", "undecided"


def drawn(operator, seed):
    sketch = Sketch(operator, seed)
    CASES[operator](sketch)
    return sketch


def compare(sketch, on_arm=False):
    """PASSED, FAILED or UNDECIDED, and why."""
    model, inputs = sketch.to_bytes(), list(sketch.inputs.values())
    try:
        wanted = run_on_onnxruntime(model, inputs)
    except Exception as refusal:  # its errors have no common base
        return UNDECIDED, str(refusal)
    if not all(np.size(x) for x in wanted):
        return UNDECIDED, "a result is empty"
    try:
        graph = convert(model).to_bytes()
        got = (
            run_on_arm(graph, list(map(at_boundary, inputs)))
            if on_arm
            else Runner(graph).run(inputs)
        )
    except TosaLowerError as error:
        return FAILED, f"{type(error).__name__}: {error}"
    except Exception:
        return FAILED, traceback.format_exc()[-300:]
    problem = difference([got], [wanted])
    return FAILED if problem else PASSED, problem
