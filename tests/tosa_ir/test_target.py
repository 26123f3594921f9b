import pytest

from tosa_lower.errors import InputError
from tosa_lower.tosa_ir import Builder, DType, Op, Target, check
from tosa_lower.tosa_ir.constraint import Constraint


def test_the_default_is_everything():
    assert Target.parse("all") == Target()
    assert len(Target().extensions) == 11
    assert all(Target().allows(op) for op in Op)


def test_a_spelled_out_target():
    target = Target.parse("PRO-INT+EXT-INT16 -gather,-reduce_max:int32+level=none")
    assert (target.profiles, target.extensions) == ({"PRO-INT"}, {"EXT-INT16"})
    assert target.bounds.rank == 32
    assert target.has("int16")
    assert not target.has("doubleround")
    assert target.allows(Op.REDUCE_MAX, DType.INT8)
    assert target.allows(Op.REDUCE_MAX)
    for op, dtype in [
        (Op.GATHER, None),
        (Op.REDUCE_MAX, DType.INT32),
        (Op.EXP, None),
        (Op.COND_IF, None),
    ]:
        assert not target.allows(op, dtype)


def test_an_extension_comes_and_goes_with_its_profile():
    assert Target.parse("pro-int+bf16").has("pro-fp")
    assert not Target.parse("all-pro-fp").has("bf16")


def test_presets_can_be_adjusted():
    assert not Target.parse("ethos-u55").allows(Op.GATHER)
    assert Target.parse("ethos-u85").allows(Op.GATHER)
    assert Target.parse("ethos-u55-table").constraints == Target.parse("ethos-u55").constraints
    assert not Target.parse("ethos-u85-doubleround").has("doubleround")


def test_the_constructor_takes_any_spelling():
    target = Target("mine", {"pro-int"}, ["int4"], avoid=[Op.TABLE])
    assert target.has("EXT-INT4")
    assert not target.allows(Op.TABLE, DType.INT8)


@pytest.mark.parametrize(
    "text", ["", "u55", "pro-int+int5", "all-conv", "all-add:int7", "all+level=4k"]
)
def test_an_unknown_word_is_refused(text):
    with pytest.raises(InputError, match=r"unknown|no profile"):
        Target.parse(text)


def pooled(kernel, pad=0):
    b = Builder()
    x = b.input("x", DType.INT8, (1, 9, 9, 2))
    return b.graph(b.clamp(b.max_pool2d(x, kernel=kernel, pad=[pad] * 4), -5, 5))


@pytest.mark.parametrize(
    ("data", "broken", "kept"),
    [
        ({"quantity": "kernel", "most": 3}, pooled((2, 4)), pooled((3, 3))),
        ({"quantity": "kernel", "one_of": [[2, 2]]}, pooled((2, 3)), pooled((2, 2))),
        ({"quantity": "kernel_area", "none_of": [6]}, pooled((2, 3)), pooled((2, 2))),
        (
            {"quantity": "kernel_height", "most": 2, "when": {"padded": True}},
            pooled((3, 3), pad=1),
            pooled((3, 3)),
        ),
        (
            {"quantity": "user.max_val", "most": 4, "when": {"kernel_width": 2}},
            pooled((2, 2)),
            pooled((2, 3)),
        ),
    ],
)
def test_a_constraint_is_plain_data(data, broken, kept):
    target = Target("mine", constraints=[Constraint(["max_pool2d"], **data)])
    (violation,) = check(broken, target).violations
    assert (violation.kind, violation.op, violation.operator) == ("target", Op.MAX_POOL2D, 0)
    assert list(violation.values) == [data["quantity"]]
    assert not check(kept, target).violations
    advice = Target("mine", constraints=[Constraint(["max_pool2d"], **data, advisory=True)])
    assert not check(broken, advice).violations


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["pool"], "kernel", 3), '"pool" is no operator'),
        ((["add"], "kernal", 3), '"kernal" is no quantity'),
        ((["add"], "parent.rank", 3), "is no quantity"),
        ((["add"], "rank"), "just one of"),
        ((["add"], "rank", 3, [1]), "just one of"),
    ],
)
def test_a_wrong_constraint_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Constraint(*arguments)


def test_an_invalid_graph_is_not_measured():
    graph = pooled((2, 2))
    del graph.main.operators[0].attributes["kernel"]
    assert {v.kind for v in check(graph, "ethos-u55").violations} == {"invalid"}
