"""The evaluator as a system under test for Arm's `tosa_verif_run_tests`.

    tosa_verif_run_tests -r -t TESTS --sut-module tosa_lower.conformance.arm_sut

Add `--sut-module-args tosa_lower.conformance.arm_sut:compiled` to choose an engine. Of a test's
description it reads only the names of the graph, the inputs and the outputs.
"""

from pathlib import Path
from typing import Any

import numpy as np

from tosa_lower import serializer
from tosa_lower.api.arrays import load_npy, save_npy
from tosa_lower.api.runner import Runner
from tosa_lower.errors import InvalidGraphError, TosaLowerError, UnpredictableError, import_extra
from tosa_lower.reference_runner.engines import Engine
from tosa_lower.tosa_ir import DType, check
from tosa_lower.tosa_ir.types import Array

__all__ = ["TosaSUTRunner"]

_Base: Any = import_extra("tosa_tools.runner.tosa_test_runner", "arm").TosaTestRunner


def evaluate_test(
    folder: Path, description: dict[str, Any], engine: Engine = "numpy", level: str = "8K"
) -> list[Array]:
    """The outputs of a test in Arm's layout, in the order and the types of its `ofm_file`s."""
    graph = serializer.read(folder / description["tosa_file"])
    check(graph, f"all+level={level}").raise_if_invalid()
    # Arm's files hold fp8e5m2 as uint8, and the other types that NumPy lacks as raw elements.
    fp8e5m2 = DType.FP8E5M2.numpy
    as_bytes = {value.name for value in graph.main.inputs if value.dtype is DType.FP8E5M2}
    inputs = {}
    for name, file in zip(description["ifm_name"], description["ifm_file"], strict=True):
        array = load_npy(folder / file)
        inputs[name] = array.view(fp8e5m2) if name in as_bytes else array
    tensors = Runner(graph, engine=engine).run_tensors(inputs, description["ofm_name"])
    outputs = [tensors[name] for name in description["ofm_name"]]
    return [x.view(np.uint8) if x.dtype == fp8e5m2 else x for x in outputs]


class TosaSUTRunner(_Base):  # type: ignore[misc]
    """The class that Arm's runner looks for."""

    def runTestGraph(self) -> tuple[Any, str | None]:
        engine: Engine = self.runnerArgs[-1] if self.runnerArgs else "numpy"
        level = "none" if self.args.tosa_level.upper() == "NONE" else "8K"
        status = self.TosaGraphResult
        try:
            outputs = evaluate_test(self.testDirPath, self.testDesc, engine, level)
        except InvalidGraphError as problem:
            return status.TOSA_ERROR, str(problem)
        except UnpredictableError as problem:
            return status.TOSA_UNPREDICTABLE, str(problem)
        except TosaLowerError as problem:
            return status.OTHER_ERROR, str(problem)
        for file, output in zip(self.testDesc["ofm_file"], outputs, strict=True):
            save_npy(self.testDirPath / file, output)
        return status.TOSA_VALID, None
