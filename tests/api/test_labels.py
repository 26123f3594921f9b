"""Labels as people save them, and how scores are ranked."""

import numpy as np
import pytest

from tosa_lower.api.boundary import Port
from tosa_lower.api.inputs.samples import Samples
from tosa_lower.api.labels.accuracy import Accuracy
from tosa_lower.api.labels.classes import Classes
from tosa_lower.api.labels.sources import labels_from_file, labels_from_subfolders
from tosa_lower.errors import InputError
from tosa_lower.tosa_ir import DType, Value

NAMES = ["ant", "bee", "big cat", "dog"]


def port(dtype, shape):
    return Port(Value("x", dtype, shape), None, dtype.numpy)


@pytest.fixture
def samples(tmp_path):
    def make(names):
        """Files of these names, or a stack of three for None."""
        path = tmp_path / ("in" if names else "stack.npy")
        for file in [path / f"{name}.npy" for name in names] if names else [path]:
            file.parent.mkdir(parents=True, exist_ok=True)
            np.save(file, np.zeros(2 if names else (3, 2), np.int8))
        return Samples([port(DType.INT8, (2,))], [str(path)], warn=print)

    return make


@pytest.fixture
def read(samples, tmp_path):
    def call(content, names=("a", "b", "c d"), classes=()):
        path = tmp_path / ("labels.npy" if isinstance(content, np.ndarray) else "labels.txt")
        if isinstance(content, np.ndarray):
            np.save(path, content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return labels_from_file(path, samples(names), Classes(4, classes), print)

    return call


@pytest.mark.parametrize(
    "content",
    [
        "3\n0\n2",
        "\ufefflabel\r\n3\r\n\r\n0\r\n2\r\n\r\n",
        "3\r0\r2\r",
        "# made by savetxt\n3.000e+00\n0.000e+00\n2.0\n",
        "3, 0, 2\n",
        "3 0 2\n",
        ",label\n0,3\n1,0\n2,2\n",
        "1;3\n2;0\n3;2\n",
        "b.npy,0\nc d.npy,2\na.npy,3\nabsent.npy,1\n",
        'My labels;\n;\n"file";"digit"\n"b";"0"\n"c d";"2"\n"a";"3"\n',
        "sep=;\nb.npy;0\nc d.npy;2\na.npy;3\n",
        "data/in/b.npy 0\ndata\\in\\c d.npy 2\n./a.npy   3\n",
        "0\tb.npy\n2\tc d.npy\n3\ta.npy\n",
        "file|width|class_id\nb|1|0\nc d|1|2\na|2|3\n",
        np.uint8([3, 0, 2]),
        np.float64([[3], [0], [2]]),
        np.eye(4)[[3, 0, 2]],
    ],
)
def test_forms_of_the_same_labels(read, content):
    assert read(content) == [3, 0, 2]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("2,2\n0,3\n1,0\n", None),
        ("file,label\nx.png,3\ny.png,0\nz.png,2\n", None),
        ("3 0\n0 1\n2 2\n", ("0", "1", "2")),
        ("label,id\n2,10\n3,1\n0,2\n", ("001", "002", "010")),
        ("y/1.npy 0\nx/1.npy 3\ny/2.npy 2\n", ("x/1", "y/1", "y/2")),
        ("e\u0301.npy,2\na.npy,3\nb.npy,0\n", ("a", "b", "é")),
    ],
)
def test_ways_to_name_a_sample(read, content, names):
    assert read(content, names) == [3, 0, 2]


@pytest.mark.parametrize(
    "content",
    [
        "dog\nant\nbig cat\n",
        "file,label\nb,ant\na,dog\nc d,big cat",
        np.array(["dog", "ant", "big cat"]),
    ],
)
def test_names_of_classes(read, content):
    assert read(content, classes=NAMES) == [3, 0, 2]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "it has no label"),
        ("3\n0\n", "2 labels, for 3 samples"),
        ("0\n3\n0\n2\n", "4 labels, for 3 samples"),
        ("3\n4\n2\n", "line 2: there is no class 4: they are numbered from 0 to 3"),
        ("3\n-1\n2\n", "line 2: there is no class -1"),
        ("3\n0.5\n2\n", 'line 2: "0.5" is no class number'),
        ("dog\nant\nbee\n", "list them with --classes"),
        ("a,NaN\nb,0\nc d,2\n", 'line 1: "NaN" is no class number'),
        ("N/A\n0\n2\n", 'line 1, "N/A", counts as a header'),
        ("id,label\n7,3\n5,0\n9,2\n", 'files such as "7"'),
        ("a,3\nb,\nc d,2\n", "line 2: the label is missing"),
        ("a,3\nc d,2\nz,1\n", "no row for b.npy"),
        ("a,3\nb,0\nc d,2\na,1\n", "line 4: a.npy has another label above"),
        ("x.png,3\ny.png,0\nz.png,2\n", 'files such as "x.png"'),
        ("a,3,1\nb,0,1\nc d,2,0\n", "columns 2 and 3 could both hold the labels"),
        ("3\n0\n2".encode("utf-16"), "not UTF-8"),
        (np.ones((3, 4)), "a single 1"),
        (np.ones((3, 2)), r"the shape \[3, 2\]"),
    ],
)
def test_what_is_doubtful_gets_a_message(read, content, complaint):
    with pytest.raises(InputError, match=rf"labels\.(txt|npy): .*{complaint}"):
        read(content)


def test_subfolders_need_not_cover_numbered_classes_but_must_cover_named_ones(samples):
    (folder,) = samples(["10/a", "2/a"]).folders
    assert labels_from_subfolders(folder, Classes(11)) == ([2, 10], "")
    (folder,) = samples(["cat/a"]).folders
    with pytest.raises(InputError, match="3 subfolders, but the graph scores 11"):
        labels_from_subfolders(folder, Classes(11))


def test_ties_go_to_the_first_class_and_a_nan_is_never_right():
    scores = np.float32([np.nan, 1, 1, 1, 1, 1, 1, 0])
    for label, expected in enumerate([(0, 0), (1, 1), *[(0, 1)] * 4, (0, 0), (0, 0)]):
        accuracy = Accuracy(port(DType.FP32, (1, 8)))
        accuracy.add(scores, label)
        assert (accuracy.to_json()["top1"], accuracy.to_json()["top5"]) == expected


def test_an_output_may_be_the_class_itself_but_not_a_map():
    accuracy = Accuracy(port(DType.INT32, (1,)))
    for label in (7, 3):
        accuracy.add(np.int32([7]), label)
    assert str(accuracy) == "top-1 accuracy: 50.00% (1 of 2)"
    with pytest.raises(InputError, match="a score for each class"):
        Accuracy(port(DType.FP32, (1, 4, 4)))
