"""The Python package, on the program under test."""

import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from html.parser import HTMLParser

import numpy as np
import opblame
import pytest
from onnx import TensorProto, helper
from opblame import _program
from support import interface
from support.models import all_tensors, dense_chain
from support.processes import is_gone, wait_until
from support.program import PROGRAM, ROOT, corpus_model
from support.runners import script

X = np.random.default_rng(1).uniform(-1, 1, (3, 1, 24)).astype(np.float32)
EVIL = "</pre></iframe><script>alert(1)</script>\"'&"


@pytest.fixture(autouse=True)
def temporary(monkeypatch, tmp_path):
    """Every call must leave its temporary folder empty."""
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(_program, "PROGRAM", PROGRAM)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.delenv("OPBLAME_PYTHON", raising=False)
    yield folder
    assert list(folder.iterdir()) == []


@pytest.fixture
def chain(tmp_path):
    return dense_chain(tmp_path / "chain.tflite")


@pytest.fixture
def pair():
    """The bytes of a model with the inputs a and EVIL, each 1x4."""
    a, b, y = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, 4]) for n in ("a", EVIL, "y")
    )
    graph = helper.make_graph([helper.make_node("Sub", ["a", EVIL], ["y"])], "pair", [a, b], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def fed(model, inputs, folder, array="inputs/0"):
    """What reached the backend, sample by sample, according to a trace."""
    opblame.record(model, on="oracle", inputs=inputs, output=folder / "trace.npz")
    with np.load(folder / "trace.npz") as trace:
        return trace[array]


def test_every_form_of_one_input_feeds_the_same_values(chain, tmp_path):
    np.save(first := tmp_path / "first.npy", X[0])
    np.savez(archive := tmp_path / "all.npz", x=X)
    with np.load(archive) as loaded:
        forms = [
            X,
            np.asfortranarray(X.astype(">f8")),
            X.tolist(),
            list(X),
            ([sample] for sample in X),
            [first, X[1:]],
            str(archive),
            loaded,
            {"x": list(X)},
            [{"x": sample} for sample in X],
        ]
        for form in forms:
            assert np.array_equal(fed(chain, form, tmp_path), X), form
    assert np.array_equal(fed(chain.read_bytes(), X[0], tmp_path)[0], X[0])
    many = np.arange(12 * 24, dtype=np.float32).reshape(12, 1, 24)
    assert np.array_equal(fed(chain, list(many), tmp_path), many)


def test_several_inputs_go_by_name(pair, tmp_path):
    a, b = X[:, :, :4], X[:, :, 4:8]
    for form in ({EVIL: b, "a": a}, [{"a": u, EVIL: v} for u, v in zip(a, b, strict=True)]):
        assert np.array_equal(fed(pair, form, tmp_path, "outputs/0"), a - b)
    with pytest.raises(opblame.Error, match="none of the model's inputs"):
        opblame.diff(pair, on="oracle", inputs=[a[0], b[0]])


@pytest.mark.parametrize(
    ("inputs", "error"),
    [
        ([], ValueError),
        ({}, ValueError),
        ({"x": []}, ValueError),
        ([{"x": X[0]}, {"y": X[0]}], ValueError),
        ([[X[0], X[1]]], ValueError),
        (np.array(["text"]), TypeError),
        (b"raw", TypeError),
        (object(), TypeError),
        (X[:0], opblame.Error),
    ],
)
def test_inputs_that_hold_no_samples_never_become_generated_ones(chain, inputs, error):
    with pytest.raises(error):
        opblame.diff(chain, on="oracle", inputs=inputs)


def test_a_sound_diff_on_the_runtimes_of_this_python():
    model = corpus_model("hello_world_int8")
    result = opblame.diff(model, on="litert:xnnpack", ref="tflm")
    assert (result.verdict, result.exit_status, bool(result)) == ("rounding", 0, True)
    assert (result.findings[0].cause, result.findings[0].op_index) == ("requant-rounding", 0)
    assert [op.index for op in result.ops] == [0, 1, 2]
    assert str(result).startswith("rounding ")
    result.assert_passed()
    with pytest.raises(AssertionError, match="exact"):
        opblame.diff(model, on="oracle:xnnpack", ref="oracle:tflm", exact=True).assert_passed()


def test_the_assertion_shows_a_fault(chain, tmp_path):
    tensors = all_tensors(chain, [X[0]])
    tensors["act2"] = tensors["act2"] + 0.5
    np.savez(tmp_path / "dump.npz", **tensors)
    result = opblame.diff(chain, on=f"dump:{tmp_path}/dump.npz")
    assert (result.verdict, result.findings[0].op_index, result.ops[5].status) == (
        "fault",
        5,
        "fault",
    )
    assert not result
    with pytest.raises(AssertionError) as raised:
        result.assert_passed()
    assert " ".join(result.findings[0].message.split()) in " ".join(str(raised.value).split())
    assert opblame.reduce(chain, on=f"dump:{tmp_path}/dump.npz", output=tmp_path / "case")


def test_nothing_checked_never_passes():
    doubt = opblame.quant(corpus_model("hello_world_f32"), corpus_model("hello_world_int8"))
    fallback = opblame.place(corpus_model("hello_world_int8"), rules="nnapi:27")
    # A survey exits with 0 as soon as one backend is right.
    survey = opblame.survey(corpus_model("hello_world_int8"), on=["oracle", "ort"], runs=1)
    assert (doubt.verdict, fallback.verdict, survey.exit_status) == ("inconclusive", "fallback", 0)
    for result in (doubt, fallback, survey):
        with pytest.raises(AssertionError, match="did not pass"):
            result.assert_passed()


def test_errors_carry_the_message_and_the_hint(chain, tmp_path):
    with pytest.raises(opblame.Error) as raised:
        opblame.diff(chain, on="litert:xnpack")
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.message == "litert: unknown variant 'xnpack'"
    assert error.hint.startswith("did you mean litert:xnnpack?")
    with pytest.raises(opblame.Error) as raised:
        opblame.diff(chain, on=script(tmp_path / "runner", "#!/bin/sh\necho no licence >&2\n"))
    assert raised.value.log == "no licence"
    with pytest.raises(TypeError, match="did you mean 'inputs'"):
        opblame.diff(chain, on="oracle", input=X)
    with pytest.raises(opblame.Error, match="overwrite"):
        opblame.diff(chain, on="oracle", html=chain)
    with pytest.raises(opblame.Error, match="can't read --help"):
        opblame.inspect("--help")


def test_opblame_python_wins(monkeypatch):
    monkeypatch.setenv("OPBLAME_PYTHON", "/absent/python")
    assert opblame.backends().json["python"] == "/absent/python"


class Outline(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = {}, ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] = dict(attributes)

    def handle_data(self, data):
        self.text += data


def test_every_result_displays_and_names_stay_text(pair, chain, tmp_path):
    pages = [
        opblame.diff(pair, on="oracle", html=tmp_path / "page.html"),
        opblame.quant(*quantised_pair(), samples=4),
        opblame.place(chain, rules="gpu"),
        opblame.survey([chain.read_bytes(), pair], on="oracle", runs=1, samples=1),
    ]
    texts = [
        opblame.inspect(pair),
        opblame.diff(pair, on="oracle", html=False),
        opblame.fix(pair, on="oracle", output=tmp_path / "fixed.onnx"),
        opblame.reduce(pair, on="oracle", output=tmp_path / "case"),
        opblame.record(pair, on="oracle", output=tmp_path / "trace.npz"),
        opblame.explain("signedness"),
    ]
    for result in pages + texts:
        shown = Outline(result._repr_html_())
        assert result.text in shown.text
        assert result.json["command"] in repr(result)
        assert all(str(finding) and finding.message for finding in result.findings)
        if result in texts:
            assert shown.tags.keys() == {"pre"}
            continue
        assert shown.tags.keys() == {"iframe", "details", "summary", "pre"}
        assert shown.tags["iframe"]["sandbox"] == "allow-scripts"
        assert shown.tags["iframe"]["srcdoc"] == result.html
    assert EVIL in texts[0].text
    assert pages[0].html == (tmp_path / "page.html").read_text()
    assert texts[2].verdict == "not-needed"
    with pytest.raises(AssertionError, match="no case was written"):
        texts[3].assert_passed()


def quantised_pair():
    return corpus_model("mlperf_ic_f32"), corpus_model("mlperf_ic_int8")


def test_labels_as_lists():
    names = [f"kind {letter}" for letter in "abcdefghij"]
    pictures = np.random.default_rng(0).uniform(0, 255, (2, 32, 32, 3))
    result = opblame.quant(
        *quantised_pair(), inputs=pictures, labels=[3, 7], class_names=names, html=False
    )
    assert result.json["accuracy"]["labelled"] == 2


def test_every_option_is_a_keyword():
    for command in set(interface.commands()) - {"help", "completion"}:
        options = {
            name.replace("-", "_")
            for name in re.findall(r"--([\w-]+)", " ".join(interface.options(command)))
        }
        assert "verbose" in options
        assert options - interface.keywords(getattr(opblame, command)) <= {"json", "input"}, command


def test_the_versions_agree():
    done = subprocess.run([PROGRAM, "--version"], capture_output=True, text=True)
    assert done.stdout == f"opblame {opblame.__version__}\n"


def test_the_program_picks_where_its_temporary_files_go(chain, tmp_path, monkeypatch):
    """Python's choice, /tmp, is often memory, and large tensors are kept out of that."""
    monkeypatch.delenv("TMPDIR")
    runner = script(tmp_path / "runner", '#!/bin/sh\necho "${TMPDIR-unset}" >&2\n')
    with pytest.raises(opblame.Error) as raised:
        opblame.diff(chain, on=runner)
    assert raised.value.log == "unset"


def test_an_interrupt_leaves_no_child_and_no_file(chain, tmp_path):
    pids = tmp_path / "pids"
    hanging = f"#!/bin/sh\necho $$ $PPID >{pids}.new; mv {pids}.new {pids}; exec sleep 600\n"
    code = (
        "import sys, opblame; opblame._program.PROGRAM = sys.argv[1]\n"
        "try: opblame.diff(open(sys.argv[2], 'rb').read(), on=sys.argv[3], inputs=[0.0] * 24)\n"
        "except KeyboardInterrupt: sys.exit(42)"
    )
    command = [sys.executable, "-c", code, PROGRAM, chain, script(tmp_path / "runner", hanging)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    with subprocess.Popen(command, env=environment) as python:
        wait_until(lambda: pids.exists() or python.poll() is not None)
        python.send_signal(signal.SIGINT)
        assert python.wait(60) == 42
    wait_until(lambda: all(map(is_gone, pids.read_text().split())))
