"""Every command, stopped from outside: a clear error, and no process or file left behind."""

import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.models import dense_chain
from support.processes import is_gone, wait_until
from support.program import PROGRAM, corpus_model, shared
from support.runners import script

HELLO = r"printf 'opblame-hello\nprotocol 1\n1\n\n'"
RUNNING = {
    "diff": "diff MODEL --on BACKEND --json out --junit out.xml",
    "record": "record MODEL --on BACKEND -o out",
    "reduce": "reduce MODEL --on BACKEND -o out",
    "fix": "fix MODEL --on BACKEND -o out",
    "place": "place MODEL --on BACKEND --json out",
    "survey": "survey MODEL --on BACKEND --json out",
    "backends": "backends --json out",
}


class Stage:
    """Runs commands in an empty folder, which is also their TMPDIR."""

    def __init__(self, folder):
        self.folder, self.work, self.pids = folder, folder / "work", folder / "pids"
        self.work.mkdir()
        self.pids.touch()
        self.words = {"MODEL": dense_chain(folder / "m.tflite", 1), "BACKEND": "oracle:ref"}
        self.words["FLOAT"] = corpus_model("hello_world_f32")
        self.words["INT8"] = corpus_model("hello_world_int8")
        self.words["FAULTY"] = shared("faults/ref-lrn-window/model.tflite")
        self.env = {**os.environ, "TMPDIR": str(self.work), "OPBLAME_PYTHON": sys.executable}

    def use_runner(self, conduct):
        """In place of Python, so that it is given a scratch folder. It leaves a child behind."""
        path = self.folder / "runner"
        path.write_text(
            f"""#!/bin/sh
            case "$*" in *opblame_runner*) ;; *) exec {sys.executable} "$@" ;; esac
            sleep 600 & echo $$ $! >> {self.pids}
            {conduct}"""
        )
        path.chmod(0o755)
        self.env["OPBLAME_PYTHON"] = str(path)
        self.words["BACKEND"] = "litert:ref,via=python"

    def start(self, line, **how):
        command = [PROGRAM, *(self.words.get(word, word) for word in line.split())]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **how}
        return subprocess.Popen(command, cwd=self.work, env=self.env, text=True, **streams)

    def finish(self, process):
        said = "".join(filter(None, process.communicate(timeout=300)))
        wait_until(lambda: all(map(is_gone, self.pids.read_text().split())))
        return process.returncode, said

    def left(self):
        return sorted(path.name for path in self.work.iterdir())


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("command", RUNNING)
def test_an_interrupt_while_a_runner_works(stage, command, number):
    ready = stage.folder / "ready"
    greeting = "" if command == "backends" else f"{HELLO}; read request;"
    stage.use_runner(f"{greeting} touch {ready}; wait")
    process = stage.start(
        RUNNING[command], preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    wait_until(ready.exists)
    process.send_signal(number)
    status, said = stage.finish(process)
    assert "interrupted" in said
    assert status == -number or (command in ("reduce", "fix") and status in (1, 2))
    assert set(stage.left()) <= {"out.xml"}


def test_an_interrupt_while_a_twin_runs_on_lent_inputs(stage):
    ready = stage.folder / "ready"
    stall = f"ls {stage.work}/*/*.npz >&2 && touch {ready} && wait"
    stage.use_runner(f'{stall}; exec {sys.executable} "$@"')
    process = stage.start("diff MODEL --on oracle --ref BACKEND --ref-model MODEL --timeout 999")
    wait_until(ready.exists)
    process.terminate()
    assert stage.finish(process) == (-signal.SIGTERM, "error: interrupted by SIGTERM\n")
    assert stage.left() == []


def catches(pid, number):
    fields = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return fields["Name"].strip() == "opblame" and int(fields["SigCgt"], 16) >> number - 1 & 1


@pytest.mark.parametrize(
    "line", ["quant FLOAT INT8 --samples 9000000 --json out", "place --log - --json out"]
)
def test_an_interrupt_without_a_runner(stage, line):
    process = stage.start(line, stdin=subprocess.PIPE)
    wait_until(lambda: catches(process.pid, signal.SIGINT))
    process.send_signal(signal.SIGINT)
    assert stage.finish(process) == (-signal.SIGINT, "error: interrupted by SIGINT\n")
    assert stage.left() == []


@pytest.mark.parametrize(
    ("conduct", "words"),
    [
        ("yes", "no hello"),
        (f"{HELLO}; yes", "broke the protocol"),
        (f"{HELLO}; echo loaded; yes 'note 4'", "broke the protocol"),
        (rf"{HELLO}; printf '\377\0\1'; wait", "broke the protocol"),
        (f"{HELLO}; wait", "no answer in 0.2 s"),
        (f"{HELLO}; yes >&2", "no answer in 0.2 s"),
    ],
)
@pytest.mark.parametrize("command", [name for name in RUNNING if name != "backends"])
def test_a_runner_that_misbehaves(stage, command, conduct, words):
    stage.use_runner(conduct)
    status, said = stage.finish(stage.start(RUNNING[command] + " --timeout 0.2"))
    assert status in (1, 2, 3) or command in ("record", "reduce"), (
        said
    )  # these keep a backend's failure
    assert words in " ".join(said.split()) or re.search("hang|backend-error", said)
    assert len(said) < 20000
    assert set(stage.left()) <= {"out", "out.xml"}


@pytest.mark.parametrize(
    ("command", "words"), [("reduce", "broke the protocol"), ("fix", "the backend then fails")]
)
def test_a_runner_that_goes_bad_after_the_first_diff(stage, command, words):
    launcher = stage.folder / "launcher"
    script(
        launcher,
        f"""#!/bin/sh
        echo $$ >> {stage.pids}
        [ $(wc -l < {stage.pids}) -le 2 ] && exec "$@"
        {HELLO}; yes""",
    )
    line = f"{command} FAULTY --on litert:ref --samples 2 --launcher {launcher} -o out"
    status, said = stage.finish(stage.start(line))
    assert (status, stage.left()) == (1, [])
    assert words in " ".join(said.split()) and "helped" not in said


@pytest.mark.parametrize(
    "line",
    [
        "diff MODEL --on oracle:ref --json out",
        "diff MODEL --on oracle:ref --junit out",
        "diff MODEL --on oracle:ref --html out",
        "record MODEL --on oracle:ref -o out",
        "quant FLOAT INT8 --json out",
        "place MODEL --rules gpu --json out",
        "inspect MODEL --json out",
        "explain --json out",
        "survey MODEL --on oracle:ref --runs 1 --csv out",
        "fix FAULTY --on litert:ref -o out",
        "reduce FAULTY --on litert:ref -o case",
    ],
)
def test_a_full_disk_keeps_the_old_file(stage, line):
    (stage.work / "out").write_text("old")
    process = stage.start(
        line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))
    )
    status, said = stage.finish(process)
    assert status == 2
    assert "can't write" in said
    assert "next:" in said
    assert stage.left() == ["out"]
    assert (stage.work / "out").read_text() == "old"


@pytest.mark.parametrize("way", ["pipe", "full", "closed"])
@pytest.mark.parametrize(
    "line",
    [
        "record MODEL --on oracle -o out",
        "inspect MODEL --json out",
        "place MODEL --rules gpu --json -",
        "survey MODEL --on oracle --samples 1 --runs 1 --csv out",
        "quant FLOAT INT8 --samples 1",
        "reduce MODEL --on oracle --samples 1 -o case",
        "fix MODEL --on oracle --samples 1 -o new",
        "explain",
        "--help",
    ],
)
def test_stdout_that_takes_nothing(stage, line, way):
    reading, writing = os.pipe()
    os.close(reading)
    with open("/dev/full" if way == "full" else writing, "w") as stdout:
        process = stage.start(
            line, stdout=stdout, preexec_fn=lambda: way == "closed" and os.close(1)
        )
    status, said = stage.finish(process)
    assert (status, said.splitlines()[0]) == (2, "error: can't write to stdout")
    assert stage.left() == ["out"] * line.endswith("out")


def test_a_report_is_added_to_a_stream_that_is_a_file(stage):
    with (stage.folder / "log").open("a") as log:
        print("before", file=log, flush=True)
        process = stage.start(
            f"inspect MODEL --json /dev/fd/{log.fileno()}", pass_fds=[log.fileno()]
        )
    assert stage.finish(process)[0] == 0
    assert (stage.folder / "log").read_text().startswith("before\n{")
