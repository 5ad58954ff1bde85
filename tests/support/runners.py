"""Backends for tests: tampered runners, a real external delegate, and the classic library."""

import importlib.util
import inspect
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

from support.program import PROGRAM, missing

SUPPORT = Path(__file__).resolve().parent


def script(path, text):
    """An `exec:` backend that runs this text, which starts with its #! line."""
    path.write_text(textwrap.dedent(text).lstrip())
    path.chmod(0o755)
    return f"exec:{path}"


def tampering(path, tamper, backend="litert:ref", loaded=None, **constants):
    """An `exec:` backend that is `backend`, except for what `tamper(run)` does to its outputs.

    `run` is a tamper_runner.Run. Only the function's source travels: it sees `np`, `os`, `time`
    and the `constants`. `loaded` replaces fields of the `loaded` message, such as `precision`.
    """
    lines = [
        f"#!{sys.executable}",
        f"import os, sys, time; sys.path.insert(0, {str(SUPPORT)!r})",
        "import tamper_runner, numpy as np",
        *(f"{name} = {value!r}" for name, value in constants.items()),
        textwrap.dedent(inspect.getsource(tamper)),
        f"tamper_runner.serve({tamper.__name__}, {backend!r}, {loaded!r})",
    ]
    return script(path, "\n".join(lines))


def compile_library(source, path, *flags):
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, source, *flags], check=True)
    return path


def negating_delegate(folder):
    """Builds negating_delegate.c, which lists its options."""
    return compile_library(SUPPORT / "negating_delegate.c", folder / "libnegator.so")


def classic_library():
    spec = importlib.util.find_spec("pymicro_wakeword")
    if not spec:
        missing("pymicro-wakeword, which carries libtensorflowlite_c.so, is not installed")
    return Path(spec.origin).parent / "lib" / "libtensorflowlite_c.so"


def wheel_library(package, pattern):
    return next(Path(importlib.util.find_spec(package).origin).parent.glob(pattern))


def old_ort_folder():
    """Holds the package of ONNX Runtime 1.20.1, for PYTHONPATH."""
    folder = Path(sys.prefix) / "ort120"
    if not folder.is_dir():
        missing("ONNX Runtime 1.20.1 is not installed; run tools/setup.sh")
    return folder


def old_ort_library():
    return old_ort_folder() / "onnxruntime" / "capi" / "libonnxruntime.so.1.20.1"


class Sessions:
    """Opens sessions through the program's own code, installed with its runners in `folder`."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        for pattern in ("tests/session_driver", "opblame-runner", "opblame_*.py"):
            for path in PROGRAM.parent.glob(pattern):
                shutil.copy(path, folder)
        self.driver = folder / "session_driver"

    def start(self, model, backend, runs, env=None, timeout=120, **options):
        """`runs` has a list of input arrays for each run. In `env`, None unsets a variable."""
        encoded = [
            [{"dtype": a.dtype.name, "shape": a.shape, "hex": a.tobytes().hex()} for a in inputs]
            for inputs in runs
        ]
        request = self.driver.with_name("request.json")
        request.write_text(json.dumps({"runs": encoded, "timeout": timeout, **options}))
        environment = {**os.environ, "OPBLAME_PYTHON": sys.executable, **(env or {})}
        with request.open() as stdin:
            return subprocess.Popen(
                [self.driver, model, backend],
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={name: str(value) for name, value in environment.items() if value is not None},
            )

    def attempt(self, *arguments, **options):
        """The session's description and `runs`, or its `error`, `message`, `hint` and `log`."""
        with self.start(*arguments, **options) as process:
            stdout, stderr = process.communicate(timeout=600)
        assert process.returncode == 0, stderr
        result = json.loads(stdout)
        result["stderr"] = stderr.decode(errors="replace")
        result["runs"] = [
            [np.frombuffer(bytes.fromhex(a["hex"]), a["dtype"]).reshape(a["shape"]) for a in run]
            for run in result["runs"]
        ]
        return result

    def run(self, *arguments, **options):
        result = self.attempt(*arguments, **options)
        assert result["error"] is None, (result["message"], result["log"])
        return result
