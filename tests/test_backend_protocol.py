"""`exec:` runners: good ones, and ones that die, hang or send garbage."""

import os
import re
import signal
import sys

import numpy as np
import pytest
from support import runners
from support.processes import is_gone, wait_until
from support.program import ROOT
from tflite_builder import Model

X = np.float32([1, -2])
HELLO = "opblame-hello\nprotocol 1\n1\n\n"
LOADED = HELLO + "loaded\n\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """y = -x, in a file that is larger than any pipe."""
    model = Model()
    model.main.op("NEG", [model.main.input([2])], [model.main.output([2], name="y")])
    model.buffer(bytes(1 << 18))
    return model.save(tmp_path_factory.mktemp("model") / "negate.tflite")


def message(kind, *fields):
    return f"{kind}\n" + "".join(f"{name} {len(text)}\n{text}\n" for name, text in fields) + "\n"


def canned(folder, answers, then="cat >/dev/null"):
    (folder / "answers").write_text(answers)
    return runners.script(folder / "runner", f'#!/bin/sh\ncat "{folder}/answers"\n{then}\n')


def test_the_documented_example_works(sessions, model, tmp_path):
    page = (ROOT / "docs" / "runner-protocol.md").read_text()
    source = re.search(r"```python\n#!.*?\n(.*?)```", page, re.DOTALL)[1]
    backend = runners.script(tmp_path / "example, v2@home", f"#!{sys.executable}\n{source}")
    result = sessions.run(model, backend, [[X], [X + 1]])
    assert [outputs[0].tolist() for outputs in result["runs"]] == [[-1, 2], [-2, 1]]
    assert result["placement"] == [-1, -1, -1]


def test_a_program_can_have_arguments(sessions, model):
    backend = f"exec:{sys.executable} {ROOT}/runner/opblame_runner.py tflm"
    result = sessions.run(model, backend, [[X]])
    assert result["runtime"] == "TensorFlow Lite Micro" and (result["runs"][0][0] == -X).all()


def test_options_reach_the_runner(sessions, model, tmp_path):
    backend = canned(tmp_path, LOADED + message("error"), f'cat >"{tmp_path}/requests"')
    sessions.attempt(model, backend + ",device=/dev/a,b,via=usb", [[X]], threads=3)
    requests = (tmp_path / "requests").read_bytes()
    assert b"option 15\ndevice=/dev/a,b\noption 7\nvia=usb\nthreads 1\n3\n" in requests


def test_a_tampered_runner_changes_what_it_is_told_to(sessions, model, tmp_path):
    def tamper(run):
        for array in run.showing("y"):
            array[0] += run.number

    backend = runners.tampering(tmp_path / "runner", tamper, loaded={"precision": "fp16"})
    result = sessions.run(model, backend, [[X], [X]])
    assert [outputs[0].tolist() for outputs in result["runs"]] == [[-1, 2], [0, 2]]
    assert result["precision"] == "fp16"


@pytest.mark.parametrize(
    ("answers", "then", "error", "words"),
    [
        ("", "exit 3", "missing", "exited with status 3 before its hello"),
        ("", "kill -s ILL $$", "missing", "SIGILL"),
        ("", "yes", "missing", "no hello"),
        (HELLO.replace("\n1\n", "\n7\n"), "", "missing", "speaks protocol '7', not 1"),
        (HELLO, "exit 0", "crash", "exited with status 0 while loading the model"),
        (HELLO, "sleep 600 & kill -s ABRT $$", "crash", "SIGABRT"),
        (HELLO, "kill -s XFSZ $$", "io", "killed from outside by SIGXFSZ"),
        (HELLO, "exec sleep 600 >&-", "crash", "closed its output"),
        (LOADED, "head -c 262400 >/dev/null; kill -s SEGV $$", "crash", "SIGSEGV"),
        (LOADED + "outputs\noutput 9\nfloat32 2\ndata 8\nabc", "", "crash", "while running"),
        (HELLO, "yes", "backend", "it sent 'y' where 'loaded' was due"),
        (HELLO, "cat", "backend", "it sent 'load' where 'loaded' was due"),
        (HELLO, "cat /dev/zero", "backend", "not text"),
    ],
)
def test_a_lost_runner_is_explained(sessions, model, tmp_path, answers, then, error, words):
    backend = canned(tmp_path, answers, f"echo last words >&2; {then}")
    result = sessions.attempt(model, backend, [[X]])
    assert result["error"] == error and words in result["message"]
    assert result["hint"]
    assert then == "yes" or "protocol" in words or "last words" in result["log"]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ("x" * 100, "too long"),
        ("outputs\noutput\n", "name and size"),
        ("outputs\noutput -1\n", "name and size"),
        ("outputs\nnote 99999999999999999999999\n", "name and size"),
        ("outputs\nnote 999999999999\n", "longer than 64 KiB"),
        ("outputs\nnote 1\nab\n", "line end"),
        (message("outputs", *[("note", "")] * 100), "too many fields"),
        (message("outputs"), "fewer outputs"),
        (message("outputs", *[("output", "float32 1"), ("data", "abcd")] * 2), "more outputs"),
        (message("outputs", ("output", "float32 2")), "no data"),
        (message("outputs", ("output", "float32 2"), ("data", "abcd")), "size does not fit"),
        (message("outputs", ("output", "int32 1"), ("data", "abcd")), "int32, not float32"),
        (message("outputs", ("output", "string 1")), "no valid type"),
        (message("outputs", ("output", "float32 -1")), "no valid type"),
        (message("outputs", ("output", "float32" + " 1" * 9)), "no valid type"),
        (message("outputs", ("output", "float32 4294967296 4294967296")), "no valid type"),
    ],
    ids=lambda value: value[:20].replace("\n", " "),
)
def test_garbage_is_refused(sessions, model, tmp_path, answer, words):
    result = sessions.attempt(model, canned(tmp_path, LOADED + answer), [[X]])
    assert result["error"] == "backend" and words in result["message"]


def test_a_huge_size_costs_nothing_until_its_bytes_come(sessions, model, tmp_path):
    answer = "outputs\noutput 18\nfloat64 2147483647\ndata 17179869176\n"
    assert sessions.attempt(model, canned(tmp_path, LOADED + answer, ""), [[X]])["error"] == "crash"


@pytest.mark.parametrize(
    ("answers", "then", "error", "words"),
    [
        ("", "sleep 600", "missing", "before its hello"),
        (HELLO, "sleep 600", "hang", "while loading"),
        (LOADED, "cat >/dev/null", "hang", "while running"),
        (HELLO, "yes chatter >&2", "hang", "while loading"),
    ],
)
def test_a_hang_ends_at_the_timeout(sessions, model, tmp_path, answers, then, error, words):
    result = sessions.attempt(model, canned(tmp_path, answers, then), [[X]], timeout=2)
    assert result["error"] == error and f"no answer in 2 s {words}" in result["message"]
    assert len(result["log"] or "") <= 4096


@pytest.mark.parametrize("verbose", [False, True])
def test_chatter_blocks_nothing_and_shows_only_on_request(sessions, model, tmp_path, verbose):
    answers = "a login banner" + LOADED
    answers += message("outputs", ("novelty", "?"), ("output", "float32 2"), ("data", "\0" * 8))
    then = r"printf '\033[31m' >&2; yes chatter | head -c 500000 >&2; cat >/dev/null"
    result = sessions.run(model, canned(tmp_path, answers, then), [[X]], verbose=verbose)
    assert result["runs"][0][0].tolist() == [0, 0]
    assert ("chatter" in result["stderr"]) == ("banner" in result["stderr"]) == verbose
    assert "\033" not in result["stderr"]


def test_a_runners_own_error_is_passed_on(sessions, model, tmp_path):
    refusal = message("error", ("kind", "unsupported"), ("message", "no NEG"), ("hint", "use SUB"))
    result = sessions.attempt(model, canned(tmp_path, HELLO + refusal, ""), [[X]])
    assert (result["error"], result["hint"]) == ("unsupported", "use SUB")
    assert result["message"].endswith(": no NEG")


@pytest.mark.parametrize(
    ("raised", "error"),
    [("RuntimeError", "backend"), ("AttributeError", "unsupported"), ("MemoryError", "io")],
)
def test_the_python_runners_own_trouble_is_no_fault(sessions, model, tmp_path, raised, error):
    source = f"""
        #!{sys.executable}
        import sys; sys.path.insert(0, "{ROOT}/runner")
        import opblame_runner as runner
        class Driver:
            runtime = version = "mine"
            def load(self, request): return []
            def run(self, inputs, stopwatch): raise {raised}()
        runner.serve(runner.claim_stdout(), Driver)
    """
    backend = runners.script(tmp_path / "runner", source)
    assert (
        sessions.attempt(model, backend, [[X]], env={"PYTHONDONTWRITEBYTECODE": 1})["error"]
        == error
    )


def test_the_c_runners_own_lack_of_memory_is_no_crash(sessions, model, tmp_path):
    runners.script(tmp_path / "greedy", f'#!/bin/sh\nprintf "load\\nmodel {1 << 62}\\n" | "$@"\n')
    result = sessions.attempt(model, f"litert,via=c,launcher={tmp_path}/greedy", [[X]])
    assert result["error"] == "io" and "memory ran out" in result["hint"]


@pytest.mark.parametrize("via", ["c", "python"])
def test_a_launcher_may_hide_the_folder_for_temporary_files(sessions, model, tmp_path, via):
    """As a container does. Here it is gone before the runner reads its name."""
    hiding = f'{{ head -c 262144; rmdir "{tmp_path}"/opblame-*; cat; }} | env -u TMPDIR "$@"'
    runners.script(tmp_path / "hiding", f"#!/bin/sh\n{hiding}\n")
    backend = f"litert:cpu,via={via},launcher={tmp_path}/hiding"
    assert (sessions.run(model, backend, [[X]], env={"TMPDIR": tmp_path})["runs"][0][0] == -X).all()


def test_a_program_that_is_not_there_is_missing(sessions, model, tmp_path):
    result = sessions.attempt(model, f"exec:{tmp_path}/absent", [[X]])
    assert result["error"] == "missing" and "No such file" in result["message"]


@pytest.mark.parametrize("ending", ["timeout", signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_program(sessions, model, tmp_path, ending):
    pids = tmp_path / "pids"
    then = f'trap "" INT TERM HUP; cd "{tmp_path}"; sleep 600 & echo $$ $! >new; mv new pids; wait'
    backend = canned(tmp_path, HELLO, then)
    with sessions.start(model, backend, [[X]], timeout=2 if ending == "timeout" else 0) as program:
        wait_until(pids.exists)
        if ending != "timeout":
            os.kill(program.pid, ending)
        program.communicate(timeout=60)
    wait_until(lambda: all(map(is_gone, pids.read_text().split())))


def outputs_with(*kernels):
    return message(
        "outputs",
        ("output", "float32 2"),
        ("data", "abcdefgh"),
        *(("kernel", text) for text in kernels),
    )


def test_nodes_kernels_and_the_log_are_kept(sessions, model, tmp_path):
    loaded = message(
        "loaded",
        ("nodes", "1"),
        ("delegated", "0"),
        ("node", "0 0 -1\tCPU\t\t"),
        ("node", "0 99 -1\t\tOdd\ta\tb"),
    )
    colourful = "\033[0;93mwarm\033[m"
    result = sessions.run(
        model, canned(tmp_path, colourful + HELLO + loaded + outputs_with()), [[X]]
    )
    assert result["placed"] == [[0, "", "NEG", "CPU", -1], [-1, "a\tb", "Odd", "", -1]]
    assert result["chatter"] == "warm"

    # A loop's kernel comes twice, and the kernels show a share that `loaded` left out.
    kernels = [
        "-1 -1 0\tNPU\tConv\ta",
        "-1 -1 -1\tCPU\tAdd\tb",
        "-1 -1 0\tNPU\tConv\tc",
        "-1 -1 0\tNPU\tConv\ta",
    ]
    result = sessions.run(model, canned(tmp_path, HELLO + loaded + outputs_with(*kernels)), [[X]])
    assert (result["kernels"], result["placement"]) == ({"Add": 1, "Conv": 2}, [3, 2, -1])

    for text in ("", "0 0 0\tCPU", "0 x 0\t\t\t"):
        result = sessions.attempt(model, canned(tmp_path, LOADED + outputs_with(text)), [[X]])
        assert result["error"] == "backend" and "malformed" in result["message"]


def test_openvinos_own_types_are_undone_only_if_no_value_changes(sessions, tmp_path):
    model = Model()
    model.main.op("NEG", [model.main.input([1], "int32")], [model.main.output([1], "int32")])
    path = model.save(tmp_path / "negate.tflite")

    def answering(dtype, data):
        answer = message("outputs", ("output", f"{dtype} 1"), ("data", data))
        python = canned(tmp_path, LOADED + answer).removeprefix("exec:")
        return sessions.attempt(path, f"openvino,via=python,python={python}", [[np.int32([0])]])

    output = answering("int64", "a" + 7 * "\0")["runs"][0][0]
    assert (output.dtype, output.tolist()) == (np.int32, [97])
    for dtype, data in [("int64", "abcdefgh"), ("float32", "aaa?")]:
        refusal = answering(dtype, data)
        assert refusal["error"] == "unsupported" and f"as {dtype}, not int32" in refusal["message"]
