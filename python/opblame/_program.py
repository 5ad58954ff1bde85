"""Starts the program that the package carries, and turns its failures into an exception."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

PROGRAM = Path(__file__).parent / "bin" / "opblame"
ERROR_STATUS = 2
VERDICT_STATUSES = (0, 1, 3)
SECONDS_TO_STOP = 10


class Error(Exception):
    """No result: bad usage, an unreadable file, a runtime that is not installed, a lost device."""

    message: str
    hint: str | None
    """The next step, in the command line's words."""
    log: str
    """A runtime's last words, or empty."""

    def __init__(self, message: str, hint: str | None = None, log: str = "") -> None:
        super().__init__(message, hint, log)
        self.message, self.hint, self.log = message, hint, log

    def __str__(self) -> str:
        hint = [f"  next: {self.hint}"] if self.hint else []
        return "\n".join([self.message, *hint, *(f"  | {line}" for line in self.log.splitlines())])


def environment() -> dict[str, str]:
    """In which the program finds the runtimes of this Python."""
    return {**os.environ, "OPBLAME_PYTHON": os.environ.get("OPBLAME_PYTHON") or sys.executable}


def not_started(problem: OSError) -> Error:
    return Error(f"can't start {PROGRAM}: {problem.strerror}", "install opblame again with pip")


def failure(status: int, stderr: str) -> Error:
    before, marker, after = ("\n" + stderr).rpartition("\nerror: ")
    if status != ERROR_STATUS or not marker:
        ending = f"signal {-status}" if status < 0 else f"status {status}"
        return Error(f"opblame ended with {ending}, and no result", log=stderr)
    message, *lines = after.split("\n")
    hints = [line.removeprefix("  next: ") for line in lines if line.startswith("  next: ")]
    log = [line.removeprefix("  | ") for line in lines if line.startswith("  | ")]
    return Error(message, hints[0] if hints else None, "\n".join(log) or before.strip())


def run(words: list[str], folder: Path) -> int:
    """Gives the exit status. `folder` gets the files stdout and stderr."""
    with open(folder / "stdout", "wb") as stdout, open(folder / "stderr", "wb") as stderr:
        try:
            child = subprocess.Popen(
                [PROGRAM, *words],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=environment(),
            )
        except OSError as problem:
            raise not_started(problem) from problem
        try:
            return child.wait()
        finally:
            _stop(child)


def _stop(child: subprocess.Popen[bytes]) -> None:
    """Lets the program clean up here and on devices, unless it takes too long or Ctrl-C repeats."""
    try:
        child.terminate()
        child.wait(SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        pass
    finally:
        child.kill()
        child.wait()
