"""Where the cuts go."""

import sys

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.tosa_graphs import small_network
from tosa_lower import Runner, Target, partition, provenance, serializer
from tosa_lower.errors import InputError, InvalidGraphError
from tosa_lower.tosa_ir import Builder, DType, Op

X = np.array([[-100, -3, 4, 120]], np.int8)


def start():
    b = Builder()
    return b, b.input("x", DType.INT8, (1, 4))


def layout(parts):
    """Such as "T clamp | H reverse"."""
    return " | ".join(
        " ".join(["T" if part.on_target else "H", *(x.op.name.lower() for x in computing)])
        for part in parts.parts
        for computing in [[x for x in part.graph.main.operators if x.inputs]]
    )


def crossing(parts):
    return [entry["dtype"] for entry in parts.report()["crossing"]]


def test_branches_share_their_parts():
    b, x = start()
    graph = b.graph(*(b.negate(b.reverse(b.clamp(x, -i, i), 1)) for i in (1, 2)))
    parts = partition(graph, "all-reverse")
    assert layout(parts) == "T clamp clamp | H reverse reverse | T negate negate"
    assert parts.report()["crossing_bytes"] == 16


def test_a_part_is_split_where_it_would_form_a_cycle():
    b, x = start()
    y = b.clamp(x, -9, 9)
    parts = partition(b.graph(b.concat([y, b.reverse(y, 1)], 0)), "all-reverse")
    assert layout(parts) == "T clamp | H reverse | T concat"


def test_either_side_may_start():
    b, x = start()
    free = b.reverse(x, 1)
    assert layout(partition(b.graph(free, b.reverse(b.negate(x), 1)), "all-reverse")) == (
        "T negate | H reverse reverse"
    )
    b, x = start()
    assert layout(
        partition(b.graph(b.clamp(x, 0, 1), b.negate(b.reverse(x, 1))), "all-reverse")
    ) == ("H reverse | T clamp negate")


@pytest.mark.parametrize("location", ["", "loc(unknown)", provenance.of_layer(3, "Addition", "")])
def test_only_narrow_tensors_cross(location):
    b, x = start()
    early = b.clamp(x, -9, 9)
    late, b.location = b.reverse(early, 1), location
    wide = [b.rescale(value, DType.INT32, 1 << 30, 20) for value in (early, late)]
    graph = b.graph(b.rescale(b.add(*wide), DType.INT8, 1 << 30, 41))
    assert layout(partition(graph, "all-reverse")).endswith("T rescale rescale add rescale")
    parts = partition(graph, "all-add")
    assert layout(parts) == "T clamp reverse | H rescale rescale add rescale"
    assert crossing(parts) == ["int8", "int8"]
    assert [x["reason"] for x in parts.report()["on_host"]][1:3] == [
        "it stays with its layer's ADD",
        "target all-add lacks this operator",
    ]


def test_a_convolution_is_worth_a_cut_inside_its_layer():
    parts = partition(small_network(), "all-clamp")
    assert (layout(parts), crossing(parts)) == ("T conv2d rescale | H clamp reshape", ["int8"])
    assert parts.report()["multiply_accumulates_on_target"] == 4 * 4 * 4 * 3 * 3 * 32
    assert layout(partition(small_network(), "all-conv2d")) == "H conv2d rescale clamp reshape"
    assert partition(small_network(), "all-conv2d").report()["share_on_target"] == 0


def test_a_convolution_stays_on_the_target_after_a_refused_move():
    b = Builder()
    x = b.input("x", DType.INT8, (1, 4, 4, 2))
    b.location = provenance.merged(*(provenance.of_layer(i, "Mine", "n" * 50) for i in (0, 1)))
    cropped = b.slice(b.reverse(x, 1), (0, 0, 0, 0), (1, 3, 3, 2))
    weights, bias = b.const(np.ones((1, 1, 1, 2)), DType.INT8), b.const([0], DType.INT32)
    graph = b.graph(b.rescale(b.conv2d(cropped, weights, bias), DType.INT8, 1 << 30, 31))
    parts = partition(graph, "all-slice", rewrite=False)
    assert (layout(parts), crossing(parts)) == ("H reverse slice | T conv2d rescale", ["int8"])
    assert "\n  layer 0 Mine, layer 1 Mine: SLICE: target all-slice lacks" in str(parts)


@pytest.mark.parametrize(
    ("base", "expected"), [("all", "T conv2d | H rescale"), ("ethos-u55", "H conv2d rescale")]
)
def test_int48_crosses_only_where_the_target_can_give_it(base, expected, tmp_path):
    """The oracle is Arm's reference model on the whole graph; it takes no int48 input."""
    b = Builder()
    weights, bias = b.const(np.full((1, 1, 1, 2), 127), DType.INT8), b.const([1 << 35], DType.INT48)
    sums = b.conv2d(b.input("x", DType.INT16, (1, 1, 2, 2)), weights, bias)
    graph = b.graph(b.rescale(sums, DType.INT32, 1 << 14, 20, scale32=False))
    parts = partition(graph, f"{base}-rescale")
    assert layout(parts) == expected
    parts.save(tmp_path)
    x = [np.array([[[[32767, 9], [-32768, 4]]]], np.int16)]
    (wanted,) = run_on_arm(serializer.to_bytes(graph), x)
    assert (Runner(tmp_path).run(x)[0] == wanted).all()
    assert (Runner(parts, backend=lambda part: Runner(part.graph).run).run(x)[0] == wanted).all()


def test_a_shared_constant_is_copied_and_never_crosses():
    b, x = start()
    shared = b.const(X, DType.INT8)
    parts = partition(b.graph(b.bitwise_xor(b.bitwise_and(x, shared), shared)), "all-bitwise_xor")
    assert [len(part.inputs) for part in parts.parts] == [1, 1]
    assert [part.graph.main.operators[0].op for part in parts.parts] == [Op.CONST] * 2


def test_an_output_may_be_an_input_or_a_constant_and_an_input_unused(tmp_path):
    b, x = start()
    b.input("unused", DType.BOOL, (1,))
    y = b.reverse(x, 1)
    graph = b.graph(y)
    graph.main.outputs += [x, b.const([7]), y]
    partition(graph, "all-reverse").save(tmp_path)
    results = [array.tolist() for array in Runner(tmp_path).run([X, [True]])]
    assert results == [X[:, ::-1].tolist(), X.tolist(), [7], X[:, ::-1].tolist()]


def test_reshapes_alone_are_no_part():
    b, x = start()
    graph = b.graph(b.reverse(b.reshape(b.reverse(x, 1), (2, 2)), 1))
    assert layout(partition(graph, "all-reverse")) == "H reverse reshape reverse"


def delay_line():
    b, x = start()
    variable = b.variable("v", X)
    y = b.negate(b.reverse(b.bitwise_xor(x, b.read(variable)), 1))
    b.write(variable, y)
    return b.graph(y)


@pytest.mark.parametrize(
    ("target", "expected", "carried"),
    [
        ("all", "T identity bitwise_xor reverse negate identity", []),
        ("all-variable", "T bitwise_xor reverse negate", ["v"]),
        ("all-reverse", "T bitwise_xor | H reverse | T negate", ["v"]),
        ("pro-fp-reverse", "H identity bitwise_xor reverse negate identity", []),
    ],
)
def test_a_variable_stays_in_a_part_that_can_hold_it(target, expected, carried, tmp_path):
    parts = partition(delay_line(), target)
    assert (layout(parts), [state.variable for state in parts.state]) == (expected, carried)
    parts.save(tmp_path)
    whole, joined = Runner(delay_line()), Runner(tmp_path)
    for _ in range(3):
        assert (joined.run([X // 3])[0] == whole.run([X // 3])[0]).all()
    assert (joined.state["v"] == whole.state["v"]).all()


def test_custom_operators_keep_their_order():
    b, x = start()
    first = b.custom("first", [b.negate(b.reverse(x, 1))], [(DType.INT8, (1, 4))])
    graph, calls = b.graph(*first, *b.custom("second", [x], [(DType.INT8, (1, 4))])), []
    custom = {
        name: lambda xs, _, name=name: calls.append(name) or xs for name in ("first", "second")
    }
    Runner(partition(graph, "ethos-u85"), custom=custom).run([X])
    assert calls == ["first", "second"]


def test_only_layers_that_stay_on_the_target_are_rewritten():
    b = Builder()
    x = b.input("x", DType.INT32, (3,))
    y = b.bitwise_not(x)
    b.location = provenance.of_layer(1, "Division", "")
    graph = b.graph(b.intdiv(b.bitwise_not(y), x))
    assert layout(partition(graph, "ethos-u55")) == "T sub | H bitwise_not intdiv"
    assert layout(partition(graph, "ethos-u55", rewrite=False)).startswith("H bitwise_not")


def test_a_tensor_past_the_level_stays_on_the_host():
    b = Builder()
    graph = b.graph(b.negate(b.reshape(b.input("x", DType.INT8, (2, 2)), (4,))))
    graph.main.inputs[0].shape = (1, 1, 1, 1, 1, 2, 2)
    assert layout(partition(graph, "all")) == "H reshape | T negate"


def test_unknown_dimensions_are_given_or_refused():
    b, x = start()
    graph = b.graph(y := b.negate(x))
    x.shape = y.shape = (-1, 4)
    with pytest.raises(InvalidGraphError, match="--shape"):
        partition(graph, "all")
    assert partition(graph, "all", shapes={"x": (3, 4)}).parts[0].outputs[0].shape == (3, 4)
    with pytest.raises(InputError, match="match applies only to a model"):
        partition(graph, "all", match="litert")


def calls_to_partition(length, target):
    b, x = start()
    variable, y = b.variable("v", X), x
    for _ in range(length):
        b.write(variable, b.clamp(y, 0, 1))
        y = b.bitwise_or(b.negate(b.negate(b.reverse(y, 1))), b.read(variable))
    for _ in range(length):
        y = b.bitwise_not(y)
    graph, calls = b.graph(y), []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        assert partition(graph, target).graph
    finally:
        sys.setprofile(None)
    return len(calls)


def test_the_work_is_linear_even_if_each_cut_forces_another():
    needs_user = {"operators": "bitwise_not", "quantity": "user.operator", "none_of": ["none"]}
    target = Target.define("x", base="all-reverse", constraints=[needs_user])
    assert calls_to_partition(45, target) < 3.2 * calls_to_partition(15, target)
