"""Runs the built program as a user does."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("OPBLAME", ROOT / "build" / "opblame"))
# Without sanitizers, for the largest models.
QUICK_PROGRAM = ROOT / "build" / "opblame"
SHARED = ROOT.parent / "shared"
RUNTIMES = ["litert:ref", "litert:cpu", "litert:xnnpack", "tflm"]
SANITIZER_STATUS = 99


def missing(reason):
    """Skips the test, except in CI, where nothing may be missing."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared(relative):
    path = SHARED / relative
    if not path.exists():
        missing(f"{path} is not there")
    return path


def corpus_model(name):
    return shared(f"corpus/tflite/{name}.tflite")


def opblame(*arguments, env=None, program=PROGRAM):
    environment = {
        **os.environ,
        "OPBLAME_PYTHON": sys.executable,
        "ASAN_OPTIONS": f"exitcode={SANITIZER_STATUS}",
        "UBSAN_OPTIONS": f"exitcode={SANITIZER_STATUS}:print_stacktrace=1",
        **(env or {}),
    }
    command = [str(program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=900)
    assert done.returncode in (0, 1, 2, 3), f"{command} ended with {done.returncode}\n{done.stderr}"
    return done


def diff(model, on, *arguments, **how):
    """The JSON report of a diff that reached a verdict."""
    done = opblame("diff", model, "--on", on, "--json", "-", *arguments, **how)
    assert done.returncode != 2, done.stderr
    return json.loads(done.stdout)


def assert_sound(report):
    """No fault, and no op unchecked."""
    doubts = [f["message"] for f in report["findings"] if f["severity"] != "rounding"]
    assert report["verdict"] in ("identical", "rounding"), doubts
    assert [op for op in report["ops"] if op["status"] == "unchecked"] == [], doubts
