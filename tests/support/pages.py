"""Reads the manual's Markdown, and runs the commands that a page shows."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass

from support.program import PROGRAM, ROOT, SANITIZER_STATUS

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return [text for kind, text in FENCE.findall(page.read_text()) if kind == language]


def prose(page):
    return FENCE.sub("", page.read_text())


def code_words(*pages):
    spans = re.findall(r"`([^`\n]+)`", "\n".join(map(prose, pages)))
    return set(re.findall(r"\w+", " ".join(spans)))


@dataclass
class Step:
    command: str
    output: str  # in which "..." stands for any text


def steps(page):
    """The commands of a page's `console` blocks, each with the output that is shown under it."""
    text = "".join(blocks(page, "console")).replace("\\\n", "")
    return [Step(*part.split("\n", 1)) for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]


def is_shown(shown, printed):
    """Whether `shown` is all that was printed, but for its ellipses and where lines break."""
    parts = (re.escape(" ".join(part.split())) for part in shown.split("..."))
    return re.fullmatch(".*".join(parts), " ".join(printed.split())) is not None


def follow(page, folder, stand_ins=None, env=None):
    """Runs a page's commands in a shell, in order. One whose output is not shown must succeed.

    `stand_ins` replaces texts in the commands, for what this machine does not have.
    """
    stand_ins, script = stand_ins or {}, steps(page)
    assert script, f"{page.name} shows no command"
    for text in stand_ins:
        assert any(text in step.command for step in script), f"{page.name} does not have {text}"
    environment = {**os.environ, "OPBLAME_PYTHON": sys.executable, **(env or {})}
    environment |= dict.fromkeys(["ASAN_OPTIONS", "UBSAN_OPTIONS"], f"exitcode={SANITIZER_STATUS}")
    environment["PATH"] = (
        f"{PROGRAM.parent}:{os.path.dirname(sys.executable)}:{environment['PATH']}"
    )
    assignments, complaints = "", []
    for step in script:
        command = step.command
        for text, stand_in in stand_ins.items():
            command = command.replace(text, stand_in)
        if re.fullmatch(r"\w+=\S+", command):
            assignments += command + "\n"
            continue
        shell = ["bash", "-o", "pipefail", "-c", f"exec 2>&1\n{assignments}{command}"]
        done = subprocess.run(shell, cwd=folder, env=environment, text=True, stdout=subprocess.PIPE)
        if step.output.strip():
            is_right = done.returncode in (0, 1, 3) and is_shown(step.output, done.stdout)
        else:
            is_right = done.returncode == 0
        if not is_right:
            complaints.append(f"$ {command}\nended with {done.returncode}, after:\n{done.stdout}")
    assert not complaints, f"{page.name} shows something else than this:\n" + "\n".join(complaints)
