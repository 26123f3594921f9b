import io
import json
import random
from contextlib import suppress

import numpy as np
import pytest

from tosa_lower.api.arrays import load_npy, load_npz, read_dump, safe_file_names, write_dump
from tosa_lower.errors import InputError, LimitError
from tosa_lower.tosa_ir import DType


def saved(save, array):
    save(file := io.BytesIO(), array)
    return file.getvalue()


GOOD = saved(np.save, np.arange(100))


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "the file is empty"),
        (b"1, 2, 3\n", "not in NumPy's format"),
        (GOOD[:-1], "too short"),
        (GOOD.replace(b"(100,), }         ", b"(100000000000,), }"), "too short"),
        (saved(np.save, np.array([{}])), "pickled"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(data, complaint, tmp_path):
    (tmp_path / "x.npy").write_bytes(data)
    with pytest.raises(InputError, match=rf"x\.npy: .*{complaint}"):
        load_npy(tmp_path / "x.npy")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("save", "load"), [(np.save, load_npy), (np.savez_compressed, load_npz)])
def test_damage_raises_nothing_but_our_errors(save, load, tmp_path):
    rng, good, loaded = random.Random(0), saved(save, np.arange(4)), 0
    for _ in range(1000):
        data = bytearray(good)
        data[rng.randrange(len(data))] = rng.randrange(256)
        (tmp_path / "x").write_bytes(data)
        with suppress(InputError, LimitError):
            load(tmp_path / "x")
            loaded += 1
    assert 0 < loaded < 1000


def test_file_names_are_plain_and_distinct():
    names = ["../../x", "a/b", "a:b", "A_B", "a_b_2", "", ".", "nul", "-rf", "é" * 300, "y" * 300]
    files = safe_file_names(names)
    assert files[:5] == ["_.._x.npy", "a_b.npy", "a_b_2.npy", "A_B_3.npy", "a_b_2_2.npy"]
    assert len({file.lower() for file in files}) == len(names)
    assert all(file[0] not in ".-" and len(file) < 120 for file in files) and "nul.npy" not in files


def test_a_dump_keeps_every_type(tmp_path):
    tensors = {f"../{dtype}": np.array([0, 1]).astype(dtype.numpy) for dtype in DType}
    write_dump(tmp_path / "dump", tensors)
    assert [path.name for path in tmp_path.iterdir()] == ["dump"]
    loaded = read_dump(tmp_path / "dump")
    assert {k: (x.dtype, x.tobytes()) for k, x in loaded.items()} == {
        k: (x.dtype, x.tobytes()) for k, x in tensors.items()
    }


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"version": 2}, "its version is 2"),
        ({"tensors": []}, "it needs"),
        ({"tensors": {"x": {"file": "../x.npy"}}}, "in the same folder"),
    ],
)
def test_a_wrong_manifest(change, complaint, tmp_path):
    manifest = {"format": "tosa-lower dump", "version": 1, "tensors": {}, **change}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=complaint):
        read_dump(tmp_path)
