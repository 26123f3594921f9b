"""Resizing for Ethos-U, against LiteRT, TFLite Micro, Arm's reference model and Vela."""

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.differential import at_boundary
from testkit.tflite_builder import Model
from testkit.vela import NPUS, compiled
from tosa_lower import Runner, convert
from tosa_lower.verifier.oracles import Oracle

U55, U85 = NPUS
BILINEAR, NEAREST = "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"
CENTRES, CORNERS = {"half_pixel_centers": True}, {"align_corners": True}


def model(operator, dtype, shape, size, options):
    m = Model()
    x = m.input(dtype, shape, 0.1, {"int8": -3, "uint8": 128, "int16": 0}[dtype])
    y = m.like(x, (shape[0], *size, shape[3]))
    m.output(m.op(operator, [x, m.constant(np.array(size, np.int32))], y, **options))
    return m.to_bytes()


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("operator", [BILINEAR, NEAREST])
@pytest.mark.parametrize(
    ("shape", "size", "options"),
    [
        ((1, 5, 6, 16), (10, 12), CENTRES),
        ((2, 5, 6, 8), (10, 12), {}),
        ((1, 5, 6, 8), (17, 21), CORNERS),
        ((1, 3, 4, 8), (24, 32), CENTRES),
        ((1, 8, 4, 8), (4, 8), CENTRES),
        ((1, 1, 6, 8), (2, 12), CENTRES),
    ],
    ids=str,
)
def test_the_oracles_bits(operator, dtype, shape, size, options):
    data, limits = model(operator, dtype, shape, size, options), np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max + 1, shape).astype(dtype)
    x[..., 0], x[:, ::2, :, 1] = limits.min, limits.max
    in_micro = dtype == "int8" or (operator, dtype) == (NEAREST, "int16")
    for match in ("litert", "micro") if in_micro else ("litert",):
        (wanted,) = Oracle(match, data).run([x])
        for npu in NPUS:
            graph = convert(data, match=match, target=npu).to_bytes()
            (found,) = Runner(graph, engine="numpy").run([x])
            np.testing.assert_array_equal(found.view(dtype), wanted, f"{match} {npu}")
            if match == "litert":
                np.testing.assert_array_equal(
                    run_on_arm(graph, [at_boundary(x)])[0], at_boundary(wanted)
                )
                assert not compiled(graph, npu).problem


@pytest.mark.parametrize(("size", "bits"), [((8, 8), 4), ((16, 16), 6)])
def test_the_u85_rounds_a_bilinear_resize_as_it_makes_it(size, bits):
    graph = convert(model(BILINEAR, "int8", (1, 4, 4, 8), size, CENTRES), target=U85)
    (resize,) = compiled(graph.to_bytes(), U85, registers=True).operations
    assert (resize["OP"], resize["OFM_SCALE.shift"]) == ("RESIZE", str(31 + bits))
    assert resize["OFM_SCALE.round_mode"].endswith("DOUBLE_SYMMETRIC")


@pytest.mark.parametrize("npu", NPUS)
@pytest.mark.parametrize("operator", [BILINEAR, NEAREST])
def test_doubling_costs_what_velas_own_does(operator, npu):
    data = model(operator, "int8", (1, 32, 32, 16), (64, 64), CENTRES)
    ours, own = compiled(convert(data, target=npu).to_bytes(), npu), compiled(data, npu, ".tflite")
    assert 0 < ours.cycles <= 1.1 * own.cycles
