import numpy as np
import pytest

from testkit.cases.draw import Draw
from testkit.cases.recurrent import LstmCell, emit_lstm
from tosa_lower.errors import LimitError
from tosa_lower.importers.tflite.entry import import_model


def lstm(steps):
    d = Draw("UNIDIRECTIONAL_SEQUENCE_LSTM", "float32", np.random.default_rng(0))
    x = d.x((1, steps, 2))
    emit_lstm(d, x, LstmCell(d, x, 1, True, sizes=(2, 2)), time_major=False)
    return d.to_bytes()


def test_exactly_4000_time_steps_are_within_the_limit():
    (output,) = import_model(lstm(4000)).outputs.values()
    assert output.shape == (1, 4000, 2)
    with pytest.raises(LimitError, match="4000 unrolled time steps"):
        import_model(lstm(4001))
