"""`opblame backends`, and what `diff` says when a backend is not there."""

import json
import sys
import venv

import pytest
from support.program import opblame
from tflite_builder import Model


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return str(folder / "bin" / "python")


def listing(env=None):
    done = opblame("backends", "--json", "-", env=env)
    assert done.returncode == 0
    report = json.loads(done.stdout)
    statuses = {backend["name"]: backend["status"] for backend in report["backends"]}
    return report, statuses, {runtime["binding"]: runtime for runtime in report["runtimes"]}


def test_installed_runtimes_are_listed_with_versions():
    from ai_edge_litert import __version__

    report, statuses, runtimes = listing()
    assert report["python"] == sys.executable
    assert {statuses[name] for name in ("oracle", "litert:ref", "tflm", "exec")} == {"ready"}
    assert (statuses["litert:gpu"], statuses["ort"]) == ("untried", "ready")
    for binding in ("CompiledModel from C", "Interpreter from Python"):
        assert (runtimes[binding]["version"], runtimes[binding]["install"]) == (__version__, None)


def test_missing_runtimes_come_with_their_install_command(bare_python):
    env = {"OPBLAME_PYTHON": bare_python}
    _, statuses, runtimes = listing(env)
    assert (statuses["tflm"], statuses["oracle"]) == ("missing", "ready")
    command = f"{bare_python} -m pip install tflite-micro"
    assert runtimes["MicroInterpreter from Python"]["install"] == command
    assert command in opblame("backends", env=env).stdout


@pytest.mark.parametrize(
    ("backend", "words"),
    [
        ("tflm,python={bare}", "{bare} -m pip install tflite-micro"),
        ("litert,python={bare}", "{bare} -m pip install ai-edge-litert"),
        ("litert,via=c,python={bare}", "{bare} -m pip install ai-edge-litert"),
        ("tflm,python=/no/python", "there is no Python at /no/python"),
        ("litert,lib=/no/library.so", "/no/library.so"),
        ("litert:xnpack", "did you mean litert:xnnpack?"),
    ],
)
def test_diff_names_the_next_step(tmp_path, bare_python, backend, words):
    model = Model()
    model.main.op("NEG", [model.main.input([2])], [model.main.output([2])])
    path = model.save(tmp_path / "negate.tflite")
    done = opblame("diff", path, "--on", backend.format(bare=bare_python))
    assert done.returncode == 2
    assert words.format(bare=bare_python) in done.stderr
