"""Help, suggestions, the guard on outputs, and completion in real shells."""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from support.models import dense_chain
from support.onnx_files import parse
from support.program import PROGRAM, corpus_model, missing, opblame


def tool(name):
    return shutil.which(name) or missing(f"{name} is not installed")


def test_help_and_the_man_page_have_every_option_and_examples_that_parse():
    commands = re.findall(r"(?m)^  (\w+) ", opblame("--help").stdout)
    assert {"diff", "explain", "completion"} < set(commands)
    groff = [tool("groff"), "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n"]
    man = subprocess.run(
        groff, input=opblame("help", "--man").stdout, capture_output=True, text=True
    )
    assert man.stderr == ""
    for command in commands:
        text = opblame("help", command).stdout
        assert text == opblame(command, "--help").stdout
        examples = re.findall(r"(?m)^  (opblame .*)", text)
        assert examples
        for shown in examples + re.findall(r"(?m)^ .{4} (--\S+)", text):
            assert shown in man.stdout
        for example in examples:
            # Options are read in order, so --help is reached only if all before it are known.
            words = shlex.split(re.split(" [|>]", example)[0])[1:]
            assert opblame(*words, "--help").stdout == text


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("dif", "diff"),
        ("help fxi", "fix"),
        ("--verison", "--version"),
        ("diff MODEL --htlm=x", "--html"),
        ("diff MODEL --on oracle --lab x", "--labels"),
        ("diff --ex MODEL --on oracle", "--exact"),
        ("survey --log=x", "--logs"),
        ("diff MODEL -html x", "--html"),
        ("diff MODEL --on litret", "litert:xnnpack"),
        ("diff MODEL --on litert:xnpack", "litert:xnnpack"),
        ("diff MODEL --on litert:gpu,precison=fp32", "precision"),
        ("diff MODEL --on oracle -i dense_inptu=x.npy", "dense_input"),
        ("explain signednes", "signedness"),
        ("explain overflow", "integer-overflow or fp16-overflow"),
        ("completion bsh", "bash"),
    ],
)
def test_near_misses(words, meant):
    model = corpus_model("hello_world_int8")
    done = opblame(*(model if word == "MODEL" else word for word in words.split()))
    assert (done.returncode, done.stdout) == (2, "")
    assert f"did you mean {meant}?" in done.stderr


def test_first_tries_get_a_way_on():
    model = corpus_model("hello_world_int8")
    assert "--ref-model" in opblame("diff", model, model).stderr
    assert "a verdict" in opblame("explain", "Inconclusive").stderr


def test_no_suggestion_is_far_fetched():
    for words in (["banana"], ["diff", "--banana"], ["explain", "banana"]):
        assert "did you mean" not in opblame(*words).stderr


def test_an_output_does_not_replace_external_weights(tmp_path):
    graph = parse("g (float[4] x) => (float[4] y) { y = Add(x, w) }", w=np.ones(4, np.float32))
    model, weights = tmp_path / "m.onnx", tmp_path / "weights"
    onnx.save(graph, model, save_as_external_data=True, location="weights", size_threshold=0)
    done = opblame("inspect", model, "--json", weights)
    assert done.returncode == 2
    assert "would overwrite" in done.stderr
    assert weights.read_bytes() == np.ones(4, np.float32).tobytes()


def test_every_output_is_guarded_before_the_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = dense_chain(tmp_path / "chain.tflite")
    for folder in ("inputs", "oracle"):
        os.mkdir(folder)
    np.save("inputs/a.npy", np.zeros((1, 24), np.float32))
    start = ["diff", model, "-i", "inputs", "--on"]
    for words, complaint in [
        (["--html", model], "overwrite"),
        (["--junit", "inputs/a.npy"], "overwrite"),
        (["--node-data", "absent/n.json"], "can't write"),
        (["--html", "oracle"], "folder"),
        (["--html", "r", "--junit", "./r"], "both"),
        (["--json", "-", "--junit", "-"], "both"),
        (["--html-no-tensors"], "goes with --html"),
    ]:
        done = opblame(*start, "exec:/absent", *words)
        assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr
    for _ in range(2):  # a folder that is called like the backend is no input
        assert opblame(*start, "oracle", "--json", "oracle/r.json").returncode == 0


def on_a_terminal(command, environment, typed=b"", until=None):
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(command, env=environment, start_new_session=True, **streams) as child:
        os.close(theirs)
        os.write(ours, typed)
        seen = b""
        try:
            while not (until and until in seen) and select.select([ours], [], [], 60)[0]:
                seen += os.read(ours, 65536)
        except OSError:  # the other end is closed
            pass
        child.kill()
    os.close(ours)
    return seen.decode()


def test_colour_is_for_terminals_that_want_it():
    for variables, has_colour in [
        ({}, True),
        ({"NO_COLOR": "1"}, False),
        ({"TERM": "dumb"}, False),
    ]:
        shown = on_a_terminal([PROGRAM, "dif"], {"TERM": "xterm", **variables})
        assert "did you mean" in shown
        assert ("\x1b" in shown) == has_colour


COMPLETED = {
    "sur": "survey",
    "diff --max-fl": "diff --max-flips",
    "diff mo": "diff model.tflite",
    "diff m --on litert:xn": "diff m --on litert:xnnpack",
    "diff m --ref=tf": "diff m --ref=tflm",
    "diff m --exact -i mo": "diff m --exact -i model.tflite",
    "diff m --channels b": "diff m --channels bgr",
    "diff m --samples mo": "diff m --samples mo",
    "explain signedn": "explain signedness",
    "help qu": "help quant",
}


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion(shell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.tflite").touch()
    (tmp_path / "script").write_text(opblame("completion", shell).stdout)
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TERM": "dumb"}
    if shell == "fish":
        asked = "".join(f"; echo (complete -C 'opblame {typed}')[1]" for typed in COMPLETED)
        command = [
            tool("fish"),
            "--no-config",
            "-c",
            "function opblame; end; source script" + asked,
        ]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        lines = [line.split("\t")[0] for line in done.stdout.splitlines()]
        words = [(typed.split()[-1], full.split()[-1]) for typed, full in COMPLETED.items()]
        assert (lines, done.stderr) == (
            [full if full != typed else "" for typed, full in words],
            "",
        )
        return
    expected = {**COMPLETED, "diff m --on dump:mo": "diff m --on dump:model.tflite"}
    keys = "autoload compinit; compinit -uD\n" if shell == "zsh" else ""
    keys += '. ./script; opblame() { echo "$*" >>lines; }\n'
    keys += "".join(f"opblame {typed}\t\n" for typed in expected) + "echo THE''END\n"
    command = [tool(shell), "--norc" if shell == "bash" else "-f", "-i"]
    shown = on_a_terminal(command, environment, keys.encode(), b"THEEND")
    assert (tmp_path / "lines").read_text().splitlines() == list(expected.values()), shown
