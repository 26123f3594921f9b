"""A channels-first network needs a TRANSPOSE only at its ends. The oracle is ONNX Runtime."""

import pytest

from testkit.onnx_cases import PASSED, compare
from testkit.onnx_cases.networks import BLOCKS, channel_shuffle, classifier, image_network
from testkit.onnx_cases.sketch import Sketch
from tosa_lower import convert
from tosa_lower.tosa_ir import Op


def transposes(converted):
    return sum(operator.op is Op.TRANSPOSE for operator in converted.graph.main.operators)


@pytest.mark.parametrize("rank", [3, 4, 5])
@pytest.mark.parametrize("block", [*BLOCKS, channel_shuffle])
def test_each_block_works_with_the_channels_last(block, rank):
    sketch = Sketch("ImageNetwork", rank)
    image_network(sketch, [block], rank)
    assert compare(sketch) == (PASSED, "")
    assert transposes(convert(sketch.to_bytes())) == 2 + (block is channel_shuffle)


def test_a_classifier_reads_its_features_with_the_channels_last():
    sketch = Sketch("ImageNetwork", 0)
    classifier(sketch, *image_network(sketch, [], 4))
    assert compare(sketch) == (PASSED, "")
    assert transposes(convert(sketch.to_bytes())) == 1
