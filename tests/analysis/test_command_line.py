"""Messages, exit statuses, and what goes where."""

import json
import os
import pty
import re
import subprocess

import numpy as np
import pytest
from support.models import dense_chain
from support.program import PROGRAM, opblame, shared
from support.runners import script
from tflite_builder import Model


@pytest.fixture
def chain(tmp_path):
    return dense_chain(tmp_path / "chain.tflite")


def refusal(*arguments, env=None):
    done = opblame(*arguments, env=env)
    assert (done.returncode, done.stdout) == (2, "")
    assert "next:" in done.stderr
    return done.stderr


def test_truncated_model(chain):
    chain.write_bytes(chain.read_bytes()[:3000])
    assert "truncated" in refusal("diff", chain, "--on", "oracle")


def test_wrong_input_shape(chain, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((1, 7), np.float32))
    message = refusal("diff", chain, "--on", "oracle", "-i", tmp_path / "x.npy")
    assert "1x7" in message
    assert "1x24" in message


def test_unknown_backend(chain):
    assert "xnnpack" in refusal("diff", chain, "--on", "litert:xnpack")


def test_missing_runtime(chain, tmp_path):
    subprocess.run(["python3", "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    environment = {"OPBLAME_PYTHON": str(tmp_path / "bare/bin/python")}
    assert "pip install" in refusal("diff", chain, "--on", "tflm", env=environment)


def test_a_runner_that_never_starts(chain, tmp_path):
    runner = script(tmp_path / "runner", "#!/bin/sh\necho no licence >&2\nexit 7\n")
    message = refusal("diff", chain, "--on", runner)
    assert "7" in message
    assert "no licence" in message


@pytest.mark.parametrize(
    "words", [[], ["--on"], ["--on", "oracle", "--samples", "0"], ["--on", "oracle", "--nope"]]
)
def test_bad_usage(chain, words):
    refusal("diff", chain, *words)


def test_json_never_replaces_the_model(chain):
    before = chain.read_bytes()
    refusal("diff", chain, "--on", "oracle", "--json", chain)
    assert chain.read_bytes() == before


def test_json_has_the_contract_and_pipes_get_no_escapes(chain, tmp_path):
    done = opblame("diff", chain, "--on", "litert:xnnpack", "--json", tmp_path / "report.json")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("rounding ")
    assert "\x1b" not in done.stdout
    assert len(done.stdout.splitlines()) <= 24
    report = json.loads((tmp_path / "report.json").read_text(), parse_constant=pytest.fail)
    assert (report["schema"], report["command"]) == (1, "diff")
    assert {"verdict", "samples", "samples_judged", "builds"} <= report.keys()
    assert {"name", "samples_differing", "max_abs_diff", "top1_flips"} <= report["outputs"][
        0
    ].keys()
    assert [op["index"] for op in report["ops"]] == list(range(6))
    keys = {"severity", "cause", "confidence", "side", "op_index", "op", "tensor", "message"}
    assert all(keys <= finding.keys() and finding["remedy"] for finding in report["findings"])


def test_a_terminal_gets_colour_and_progress(chain):
    leader, follower = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    command = [PROGRAM, "diff", chain, "--on", "oracle", "--samples", "2"]
    subprocess.run(command, stdout=follower, stderr=follower, env=environment, check=True)
    screen = os.read(leader, 65536).decode()
    os.close(leader)
    os.close(follower)
    assert "judging" in screen
    assert re.search("\x1b\\[[0-9;]+midentical", screen)


def test_names_stay_text(tmp_path):
    model = Model()
    graph = model.main
    name = b"\x1b[2J\xff\nred"
    graph.op("NEG", [graph.input([4], name=name)], [graph.output([4], name=name + b"!")])
    path = model.save(tmp_path / "m.tflite")
    done = opblame("diff", path, "--on", "oracle", "--json", tmp_path / "report.json")
    assert "\\x1b[2J\\xff\\x0ared" in done.stdout
    assert json.loads((tmp_path / "report.json").read_text())["verdict"] == "identical"


def test_every_cause_is_explained():
    table = shared("CAUSES.md").read_text()
    rows = [line.split("|")[1] for line in table.splitlines() if line.startswith("| `")]
    codes = {code for row in rows for code in re.findall("`(.+?)`", row)}
    causes = json.loads(opblame("explain", "--json", "-").stdout)["causes"]
    assert codes - {cause["cause"] for cause in causes} == set()
    assert all(cause["what"] and cause["proof"] and cause["remedy"] for cause in causes)
    assert "another op" in opblame("explain", "Stale_Output").stdout
    refusal("explain", "gremlins")
