import numpy as np
import pytest

from testkit.tflite_builder import Model
from tosa_lower.errors import InputError
from tosa_lower.verifier.oracles import Oracle, OracleError


def quarter():
    m = Model()
    x = m.input("int8", (6, 1), scale=1.0)
    weights = m.constant([[1]], "int8", scale=0.25)
    y = m.op("FULLY_CONNECTED", [x, weights, None], m.tensor("int8", (6, 1), scale=1.0))
    return m.output(y).to_bytes()


def running_sum():
    m = Model()
    start = m.subgraph()
    start.op("ASSIGN_VARIABLE", [start.handle("sum"), start.constant([10.0])], [])
    m.op("CALL_ONCE", [], [], init_subgraph_index=start)
    x, handle = m.input("float32", (1,)), m.handle("sum")
    old = m.op("READ_VARIABLE", [handle], m.like(x))
    new = m.op("ADD", [old, x], m.like(x), fused_activation_function="NONE")
    m.op("ASSIGN_VARIABLE", [handle, new], [])
    return m.output(new).to_bytes()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("micro", [1, 2, 0, -1, -2, 1]),
        ("litert", [0, 1, 0, -1, -2, 1]),
        ("litert-optimized", [1, 2, 0, 0, -1, 1]),
        ("xnnpack", [0, 1, 0, 0, -2, 0]),
    ],
)
def test_each_oracle_rounds_in_its_own_way_and_quietly(name, expected, capfd):
    (y,) = Oracle(name, quarter()).run([np.int8([1, 5, -1, -2, -6, 2]).reshape(6, 1)])
    assert y.ravel().tolist() == expected
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["micro", "litert"])
def test_state_lasts_until_reset_and_is_not_shared(name):
    oracle, other, one = Oracle(name, running_sum()), Oracle(name, running_sum()), [np.float32([1])]
    assert [oracle.run(one)[0].item() for _ in range(3)] == [11, 12, 13]
    assert other.run(one)[0].item() == 11
    oracle.reset()
    assert oracle.run(one)[0].item() == 11


@pytest.mark.parametrize(("name", "reason"), [("micro", "CUSTOM"), ("litert", "NoSuchOperator")])
def test_a_refusal_gives_the_reason(name, reason):
    m = Model()
    x = m.input("float32", (1,))
    m.output(m.custom("NoSuchOperator", [x], m.like(x)))
    with pytest.raises(OracleError, match=reason):
        Oracle(name, m.to_bytes()).run([np.float32([1])])


def test_an_abort_is_an_error_and_the_oracle_works_afterwards():
    m = Model()
    x = m.input("int8", (1,), scale=1.0)
    m.output(m.op("ADD", [x, x], m.tensor("int8", (1,), scale=1e-9), pot_scale_int16=False))
    with pytest.raises(OracleError, match="crashed"):
        Oracle("litert", m.to_bytes())
    assert Oracle("litert", running_sum()).run([np.float32([2])])[0].item() == 12


def test_wrong_calls():
    with pytest.raises(InputError, match="choose from micro, litert"):
        Oracle("tensorflow", quarter())
    with pytest.raises(InputError, match="takes 1 inputs, but got 0"):
        Oracle("litert", quarter()).run([])
