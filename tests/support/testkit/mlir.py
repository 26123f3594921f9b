"""Our MLIR, turned back into a flatbuffer by Arm's tosa-translate."""

import subprocess
import tempfile
from pathlib import Path

from testkit.tosa_graphs import arm_program
from tosa_lower import Runner, serializer
from tosa_lower.errors import TosaLowerError


class TranslateError(Exception):
    pass


def through_tosa_translate(text):
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "g.mlir"), Path(folder, "g.tosa")
        source.write_text(text)
        command = [arm_program("tosa-translate"), "--serialize", source, "-o", result]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise TranslateError(
                done.stderr.strip().partition("\n")[0].partition("error: ")[2][:200]
            )
        return serializer.from_bytes(result.read_bytes())


def round_trip_fault(case, generic):
    """Why the `graph` of a case gives other bits for its `inputs` after the trip, or ""."""
    try:
        back = through_tosa_translate(serializer.to_mlir(case.graph, generic=generic))
        results = [Runner(graph, engine="numpy").run(case.inputs) for graph in (case.graph, back)]
    except (TranslateError, TosaLowerError) as error:
        return str(error) or "tosa-translate crashed"
    ours, theirs = ([(x.dtype, x.shape, x.tobytes()) for x in side] for side in results)
    return "" if ours == theirs else "the results differ"
