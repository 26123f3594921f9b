"""The editor of networks. The oracle is NumPy's result for the edited network."""

import numpy as np
import pytest

from tosa_lower import Runner, convert, provenance
from tosa_lower.armnn_graph import DataType, Network, TensorInfo, layers
from tosa_lower.armnn_graph.edit import NetworkEditor, trimmed_copy
from tosa_lower.errors import InvalidNetworkError

INFO = TensorInfo((3,), DataType.SIGNED32)
X = np.int32([-2, 1, 5])
NEG, ABS = layers.ElementwiseUnary("Neg"), layers.ElementwiseUnary("Abs")


@pytest.fixture
def diamond():
    """y = -x * abs(-x), and its tensors."""
    net = Network()
    x = net.input("x", INFO)
    negated = net.add(NEG, x, name="negated")
    size = net.add(ABS, negated, name="size")
    y = net.add(layers.Multiplication(), negated, size)
    net.output("y", y)
    return net, x, negated, size, y


def results(net, *inputs):
    return [y.tolist() for y in Runner(convert(net, optimize=False), engine="numpy").run(inputs)]


def test_it_knows_producers_and_users(diamond):
    net, x, negated, size, y = diamond
    editor = NetworkEditor(net)
    assert editor.producer(x) is None
    assert editor.users(negated) == [size.producer, y.producer]
    assert [editor.only_user(t) for t in (negated, size, y)] == [None, y.producer, None]
    assert editor.upstream([y], cuts={negated}) == [size.producer, y.producer]
    assert not editor.changed


def test_a_layer_can_be_put_between_a_tensor_and_its_users(diamond):
    net, _, negated, size, _ = diamond
    with NetworkEditor(net) as editor:
        one = editor.constant(np.int32([1]), INFO, before=size.producer)
        raised = editor.add(layers.Addition(), negated, one, before=size.producer)
        editor.replace(negated, raised)
        assert editor.users(negated) == [raised.producer]
    assert raised.producer.origin == size.producer.origin
    assert results(net, X) == [((1 - X) * abs(1 - X)).tolist()]


def test_a_rewrite_erases_what_it_absorbs_and_keeps_its_origin(diamond):
    net, x, _, size, y = diamond
    origins = size.producer.origin, y.producer.origin
    with NetworkEditor(net) as editor:
        editor.rewrite(y.producer, layers.Addition(), x, x, absorbing=[size.producer])
    assert net.layers == [y.producer]
    assert provenance.parse(y.producer.origin) == tuple(provenance.parse(o)[0] for o in origins)
    assert results(net, X) == [(X + X).tolist()]


def test_a_rewrite_to_another_shape_is_refused(diamond):
    net, x, *_, y = diamond
    with pytest.raises(InvalidNetworkError):
        NetworkEditor(net).rewrite(y.producer, layers.Reshape((1, 3)), x)


def test_a_layer_in_use_cannot_be_erased(diamond):
    net, _, negated, _, y = diamond
    for tensor in (negated, y):
        with pytest.raises(ValueError, match="still used"):
            NetworkEditor(net).erase(tensor.producer)


def test_forwarding_reaches_outputs_and_states_and_passes_the_name_on():
    net = Network()
    state = net.state("total", INFO)
    total = net.add(layers.Addition(), state, net.input("x", INFO))
    same = net.add(layers.Reshape((3,)), total, name="sum")
    net.update(state, same)
    net.output("y", same)
    total.name = ""
    with NetworkEditor(net) as editor:
        editor.forward(same.producer, total)
    assert net.outputs["y"] is net.states["total"].next is total
    assert (total.name, net.layers) == ("sum", [total.producer])


def test_a_part_is_extracted_as_a_copy(diamond):
    net, _, negated, _, y = diamond
    part = NetworkEditor(net).extract({"a": negated}, {"b": y})
    assert (list(part.inputs), list(part.outputs)) == (["a"], ["b"])
    assert set(part.layers).isdisjoint(net.layers)
    assert results(part, X) == [(X * abs(X)).tolist()]
    assert results(net, X) == [(-X * abs(X)).tolist()]


def test_a_copy_keeps_the_states_that_feed_one_another_and_no_other():
    net = Network()
    x = net.input("x", INFO)
    first, second, unused = (net.state(name, INFO) for name in ("first", "second", "unused"))
    net.update(first, net.add(NEG, x))
    net.update(second, first)
    net.update(unused, net.add(ABS, x))
    net.output("y", second)
    copy = trimmed_copy(net)
    assert (list(copy.states), len(copy.layers)) == (["first", "second"], 1)
    runner = Runner(convert(copy), engine="numpy")
    assert [runner.run([X])[0].tolist() for _ in range(3)] == [[0] * 3, [0] * 3, (-X).tolist()]
