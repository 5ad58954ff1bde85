"""`quant --labels`, in the forms that users have."""

import shutil

import numpy as np
import pytest
from support.program import corpus_model, opblame, shared
from support.quant_cases import quant

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
TRUTHS = [0, 1, 7]  # the pictures show 0, 1 and 2
TWO_OF_THREE = {"labelled": 3, "float": pytest.approx(2 / 3), "quantized": pytest.approx(2 / 3)}


@pytest.fixture
def command(tmp_path):
    (tmp_path / "in").mkdir()
    for digit in range(3):
        shutil.copy(shared(f"corpus/inputs/mnist/sample{digit}.png"), tmp_path / "in")
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    return [corpus_model("mnist_lstm_f32"), corpus_model("mnist_lstm_int8"), "-i", tmp_path / "in"]


@pytest.mark.parametrize(
    "text",
    [
        "0\n1\n7\n",
        "0, 1, 7",
        "\ufeffMy labels\r\n\r\nLabel\r\n0.0\r\n1.0\r\n7.000e+00\r\n",
        "file;label\nsample2.png;7\nsample0.png;0\nsample1.png;1\nother.png;4\n",
        "val/SAMPLE1.JPEG 1\nval/SAMPLE2.JPEG 7\nval/SAMPLE0.JPEG 0\n",
        'label,file,weight\nseven,"sample2",1\nZero,sample0,1\none,sample1,1\n',
        "index,class\n2,7\n0,0\n1,1\n",
        "sample0.png,10,0\nsample1.png,10,1\nsample2.png,10,7\n",
        "".join(",".join(str(int(c == t)) for c in range(10)) + "\n" for t in TRUTHS),
    ],
)
def test_text(tmp_path, command, text):
    (tmp_path / "y.csv").write_bytes(text.encode())
    report = quant(*command, "--labels", tmp_path / "y.csv", "--labels", tmp_path / "names.txt")
    assert report["accuracy"] == TWO_OF_THREE


@pytest.mark.parametrize("array", [np.uint8(TRUTHS), np.float32([TRUTHS]).T, np.eye(10)[TRUTHS]])
def test_arrays(tmp_path, command, array):
    np.save(tmp_path / "y.npy", array)
    assert quant(*command, "--labels", tmp_path / "y.npy")["accuracy"] == TWO_OF_THREE


def test_names_alone_give_accuracy_only_for_samples_named_after_them(tmp_path, command):
    report = quant(*command, "--labels", tmp_path / "names.txt")
    assert (report["accuracy"], report["agreement"]) == (None, 1)
    for digit, truth in enumerate(TRUTHS):
        (tmp_path / f"in/sample{digit}.png").rename(tmp_path / f"in/{NAMES[truth]}.png")
    assert quant(*command, "--labels", tmp_path / "names.txt")["accuracy"] == TWO_OF_THREE


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0\n1\n", "2 labels"),
        ("0\n1\n10\n", "line 3: the model has no class 10"),
        ("0\ncat\n1\n", "'cat' is not a class"),
        ("", "neither"),
        ("file,label\nsample0.png,n/a\nsample1.png,1\n", "line 2: 'n/a' is not a class"),
        ("a.png,0\nb.png,1\nc.png,2\n", "no row names a sample"),
        ("sample0.png,0\nsample0.png,1\n", "line 2"),
    ],
)
def test_bad_labels_are_named(tmp_path, command, text, words):
    (tmp_path / "y.txt").write_text(text)
    done = opblame("quant", *command, "--labels", tmp_path / "y.txt")
    assert done.returncode == 2 and words in done.stderr
