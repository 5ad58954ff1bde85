"""A lost link or a killed runner is an error, a crash or hang a finding; none leaves litter."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import devices, runners
from support.program import PROGRAM, diff, opblame
from tflite_builder import Model

# Notes each runner's process id. From the start that $1 numbers, one that never loads stands in.
STALLING = """#!/bin/sh
folder=$(dirname "$0") stall=$1; shift
echo $$ >>"$folder/starts"
[ $(wc -l <"$folder/starts") -lt $stall ] && exec "$@"
trap '' HUP PIPE
printf 'opblame-hello\\nprotocol 1\\n1\\n\\n'
read request
(trap '' TERM; exec sleep 600 >&- 2>&-) &
echo $$ >"$folder/new"; mv "$folder/new" "$folder/stalled"
exec sleep 600
"""


board, phone = devices.board, devices.phone


@pytest.fixture
def here(tmp_path_factory):
    device = devices.Device(tmp_path_factory.mktemp("here"))
    device.place = ""
    return device


@pytest.fixture
def device(request):
    chosen = request.getfixturevalue(request.param)
    yield chosen
    chosen.reconnect()
    chosen.assert_clean()


def on(*names):
    return pytest.mark.parametrize("device", names, indirect=True)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    model = Model()
    graph = model.main
    steps = [graph.input([8]), graph.tensor([8]), graph.tensor([8]), graph.output([8], name="y")]
    for op, source, result in zip(["ABS", "NEG", "FLOOR"], steps, steps[1:], strict=False):
        graph.op(op, [source], [result])
    return model.save(tmp_path_factory.mktemp("model") / "chain.tflite")


@pytest.fixture(scope="module")
def crashing(tmp_path_factory):
    delegate = runners.negating_delegate(tmp_path_factory.mktemp("delegate"))
    return f"litert:external,lib={runners.classic_library()},delegate={delegate},take=crash"


def stalling(folder, start):
    runners.script(folder / "launcher", STALLING)
    return "--launcher", f"{folder}/launcher {start}"


@contextlib.contextmanager
def running(device, folder, *arguments):
    """Gives opblame's process; its report must not come to be."""
    (folder / "out").mkdir()
    command = [PROGRAM, *map(str, arguments), "--json", folder / "out" / "report.json"]
    env = os.environ | device.env | {"OPBLAME_PYTHON": sys.executable}
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env=env, text=True, start_new_session=True, **pipes) as program:
        try:
            yield program
        finally:
            program.kill()
    assert not list((folder / "out").iterdir())


def stalled_runner(folder):
    devices.wait_until((folder / "stalled").exists)
    return int((folder / "stalled").read_text())


def assert_error(program, words):
    stdout, stderr = program.communicate(timeout=120)
    assert program.returncode == 2 and not stdout, stdout + stderr
    assert words in stderr and "no verdict on the model" in stderr


@on("board", "phone")
def test_a_crash_on_the_device_is_a_crash(device, model, crashing):
    [finding] = diff(model, crashing + device.place, env=device.env)["findings"]
    assert (finding["cause"], finding["op"]) == ("crash", "NEG")
    assert "SIGSEGV" in finding["message"]


@on("board", "phone")
def test_a_hang_on_the_device_is_a_hang(device, model, tmp_path):
    arguments = "--on", "litert:xnnpack" + device.place, "--timeout", 0.5, *stalling(tmp_path, 1)
    done = opblame("place", model, *arguments, env=device.env)
    assert "the runner gave no answer in 0.5 s" in done.stdout + done.stderr


@on("board", "phone")
@pytest.mark.parametrize("start", [1, 3], ids=["first build", "bisection"])
def test_a_cut_link_is_no_crash(device, model, crashing, tmp_path, start):
    arguments = "--on", crashing + device.place, *stalling(tmp_path, start)
    with running(device, tmp_path, "diff", model, *arguments) as program:
        stalled_runner(tmp_path)
        device.cable.cut()
        assert_error(program, f"lost the link to {device.place[1:]}")


@on("board")
def test_a_silent_link_is_no_hang(device, model, tmp_path):
    arguments = "--on", "litert:cpu" + device.place, "--timeout", 3, *stalling(tmp_path, 2)
    with running(device, tmp_path, "diff", model, *arguments) as program:
        stalled_runner(tmp_path)
        device.cable.carries.clear()
        assert_error(program, "no more answers come over the link")
    device.cable.cut()


@on("board", "phone")
def test_killing_one_client_is_no_crash(device, model, tmp_path):
    arguments = "--on", "litert:cpu" + device.place, "--samples", 50000, *stalling(tmp_path, 9)
    with running(device, tmp_path, "diff", model, *arguments) as program:
        starts = tmp_path / "starts"
        devices.wait_until(lambda: starts.exists() and starts.read_text())
        counts = Path(f"/proc/{starts.read_text().split()[0]}/io")
        devices.wait_until(lambda: int(re.search(r"syscw: (\d+)", counts.read_text())[1]) > 50)
        for pid, command in devices.processes_with(device.mark).items():
            if b"\0exec sh '" in command and not command.startswith(b"/bin/sh"):
                os.kill(pid, signal.SIGKILL)
        assert_error(program, "lost the link")


@pytest.mark.parametrize(
    ("device", "number", "start"),
    [
        ("here", signal.SIGKILL, 1),
        ("here", signal.SIGTERM, 2),
        ("here", signal.SIGKILL, 4),
        ("board", signal.SIGKILL, 3),
        ("phone", signal.SIGTERM, 1),
    ],
    indirect=["device"],
)
def test_a_runner_killed_from_outside_is_no_crash(device, model, crashing, tmp_path, number, start):
    arguments = "--on", crashing + device.place, *stalling(tmp_path, start)
    with running(device, tmp_path, "diff", model, *arguments) as program:
        os.kill(stalled_runner(tmp_path), number)
        assert_error(program, f"killed from outside by {number.name}")


@on("board", "phone")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_program(device, model, tmp_path, number):
    arguments = "--on", "litert:cpu" + device.place, *stalling(tmp_path, 2)
    with running(device, tmp_path, "diff", model, *arguments) as program:
        stalled_runner(tmp_path)
        (os.killpg if number == signal.SIGINT else os.kill)(program.pid, number)
        assert program.wait(timeout=60) == -number
    device.assert_clean()
