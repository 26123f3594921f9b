"""Graphs whose layers are fused, reordered, shared or gone. The oracle is LiteRT's reference."""

import random
from functools import partial

import numpy as np
import pytest

from testkit import rewrites
from testkit.verifying import change_constant, statuses
from tosa_lower import Runner, provenance, serializer
from tosa_lower.api.arrays import write_dump
from tosa_lower.tosa_ir import Op
from tosa_lower.verifier import verify
from tosa_lower.verifier.report.text import to_text

EXACT, UNSEEN = "exact", "not compared"
#: Each rewrite, and the statuses of the sound graph.
REWRITES = {
    "padding folded": (rewrites.padding_folded, [EXACT] * 3),
    "island": (rewrites.island_tabulated, [EXACT] * 4),
    "sunk": (rewrites.transpose_sunk, [EXACT] * 5),
    "sunk uint8": (partial(rewrites.transpose_sunk, "uint8"), [EXACT] * 5),
    "cancelled": (rewrites.transposes_cancelled, [EXACT] * 4),
    "cancelled around a layer": (
        partial(rewrites.transposes_cancelled, between=True),
        [EXACT] * 5,
    ),
    "shared": (rewrites.result_shared, [EXACT] * 4),
    "shared silently": (partial(rewrites.result_shared, False), [EXACT, UNSEEN, EXACT, EXACT]),
    "folded": (rewrites.constant_folded, [EXACT] * 3),
    "dense": (rewrites.transpose_after_dense, [EXACT] * 2),
}


def check(made, graph, **options):
    return verify(made.model, serializer.to_bytes(graph), oracle="litert", samples=2, **options)


def numbers(operator):
    return [origin.number for origin in provenance.parse(operator.location)]


def plant_fault(graph, layer):
    """Change the first table, weights or multiplier of a source operator."""
    own = [op for op in graph.main.operators if layer in numbers(op)]
    operator = next(op for op in own if op.op in (Op.TABLE, Op.CONV2D, Op.RESCALE))
    change_constant(graph, operator, 1, lambda data: data // 2)
    return graph


@pytest.mark.parametrize("name", REWRITES)
def test_a_sound_graph_passes_and_is_compared_wherever_it_can_be(name):
    build, expected = REWRITES[name]
    made = build()
    report = check(made, made.graph(), exhaustive=True)
    assert (report.verdict, statuses(report), report.warnings) == ("exact", expected, [])
    assert all(layer.remark for layer in report.layers if layer.status == UNSEEN)


@pytest.mark.parametrize("name", REWRITES)
def test_a_fault_in_any_layer_is_found_in_its_unit_and_reproduced(name, tmp_path):
    made = REWRITES[name][0]()
    arithmetic = (Op.TABLE, Op.CONV2D, Op.RESCALE)
    operators = [op for op in made.graph().main.operators if op.op in arithmetic]
    layers = sorted({numbers(op)[-1] for op in operators} - {None})
    assert len(layers) >= 2
    for layer in layers:
        folder = tmp_path / str(layer)
        report = check(made, plant_fault(made.graph(), layer), reproducer=folder)
        found = report.first_divergence
        assert report.layers[layer].status == "differs"
        assert layer in found.covers or name == "shared"  # which reports the first of the two
        inputs = [np.load(path) for path in sorted(folder.glob("input*.npy"))]
        files = folder / "layer.tflite", folder / "layer.tosa"
        again = verify(*files, oracle="litert", data=[inputs])
        assert again.first_divergence.element.index == found.element.index
        assert again.first_divergence.element.actual == found.element.actual
        assert not any("another model" in warning for warning in again.warnings)


def test_a_layout_outlives_the_reshape_that_had_its_name():
    made = rewrites.transpose_after_dense()
    assert statuses(check(made, made.graph(optimize=True))) == [EXACT, EXACT]


# Only a name can say that a layer itself transposes its result, as "dense" does.
@pytest.mark.parametrize("name", [name for name in REWRITES if name != "dense"])
def test_no_loss_of_names_fails_a_sound_graph(name):
    made, rng = REWRITES[name][0](), random.Random(0)
    for share in (1, 0.5, 0.5, 0.5):
        graph = made.graph(optimize=True)
        for value in (value for op in graph.main.operators for value in op.outputs):
            if value not in graph.main.outputs and rng.random() < share:
                value.name = ""
        assert check(made, graph).verdict == "exact"


def test_the_report_names_every_member_of_a_fused_unit():
    made = rewrites.padding_folded()
    report = check(made, plant_fault(made.graph(), 1))
    assert statuses(report) == ["differs", "differs", "inherits"]
    assert [layer["unit"] for layer in report.to_json()["layers"]] == [[0, 1], [0, 1], []]
    assert report.first_divergence.covers == [0, 1]
    assert report.layers[0].tosa == report.layers[1].tosa != []
    assert "operators 0 PAD, 1 CONV_2D are compared as one, and any may be the cause" in str(report)
    assert "operators 0, 1 are compared as one" in to_text(report, every_layer=True)


def test_cancelled_layers_are_named_with_the_one_that_checks_them():
    made = rewrites.transposes_cancelled()
    text = str(check(made, made.graph()))
    assert "4 layers: 4 exact" in text
    assert "operators 1 TRANSPOSE, 2 TRANSPOSE, 3 CONV_2D: compared as one" in text


def test_a_fused_table_and_a_layer_held_transposed_are_proved():
    made = rewrites.island_tabulated()
    report = check(made, made.graph(), exhaustive=True)
    assert report.proved
    made = rewrites.transpose_sunk()
    assert check(made, made.graph(), exhaustive=True).proved


def test_a_transposed_element_is_traced_and_placed_as_the_source_has_it():
    made = rewrites.transpose_sunk()
    report = check(made, plant_fault(made.graph(), 2))
    assert statuses(report) == [EXACT, "differs", "differs", "inherits", "inherits"]
    element = report.first_divergence.element
    assert element.steps[-1].endswith(f"-> {element.actual}")


def test_a_wrong_order_in_a_sunk_transpose_is_found():
    made = rewrites.transpose_sunk()
    graph = made.graph()
    (transpose,) = (op for op in graph.main.operators if op.op is Op.TRANSPOSE)
    transpose.attributes["perms"] = rewrites.INVERSE
    assert check(made, graph).first_divergence.name == "relu"


def test_a_name_with_a_step_that_does_not_fit_is_no_tap():
    made = rewrites.transpose_sunk()
    graph = made.graph()
    (value,) = (v for op in graph.main.operators for v in op.outputs if v.name.startswith("leaky"))
    value.name = provenance.transposed("leaky", (0, 0, 9))
    report = check(made, graph)
    assert (report.ok, report.layers[2].status) == (True, UNSEEN)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_dump_of_transposed_tensors_is_judged(dtype, tmp_path):
    made = rewrites.transpose_sunk(dtype)
    x = np.random.default_rng(0).integers(0, 256, rewrites.CUBE).astype(dtype)
    for name, graph in (("sound", made.graph()), ("faulty", plant_fault(made.graph(), 2))):
        runner = Runner(serializer.to_bytes(graph), engine="numpy")
        write_dump(tmp_path / name, runner.run_tensors([x]))
    judge = partial(verify, made.model, serializer.to_bytes(made.graph()), oracle="litert")
    assert statuses(judge(against=tmp_path / "sound")) == REWRITES["sunk"][1]
    assert judge(against=tmp_path / "faulty").first_divergence.operator == 2


def test_arms_model_is_compared_at_transposed_tensors():
    made = rewrites.transpose_sunk()
    report = check(made, made.graph(), arm=True)
    assert (report.arm.inputs, report.arm.problem) == (2, "")
