import numpy as np
import pytest

from testkit.evaluation import graph_of, i32
from tosa_lower import serializer
from tosa_lower.verifier.arm_model import run_on_arm
from tosa_lower.verifier.child import OracleError


def test_refusals_are_errors_and_the_model_goes_on(capfd):
    data = serializer.to_bytes(graph_of(lambda b, x: b.add(x, x), i32(0)))
    with pytest.raises(OracleError, match="TOSA_UNPREDICTABLE"):
        run_on_arm(data, [i32(2**30)])
    with pytest.raises(OracleError):
        run_on_arm(data[:40], [i32(1)])
    assert run_on_arm(data, [np.int64([21])])[0].tolist() == [42]
    assert capfd.readouterr() == ("", "")
