import pytest

from tosa_lower.errors import InputError
from tosa_lower.tosa_ir import DType, Op, Target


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
    assert not Target.parse("ethos-u55").allows(Op.RESIZE)
    assert Target.parse("ethos-u85").allows(Op.RESIZE)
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
