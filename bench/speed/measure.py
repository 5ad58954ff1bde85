"""Runs a command, and tells its time and memory apart from its children's. Linux only."""

import os
import select
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

SECONDS_BETWEEN_LOOKS = 0.01
MEGABYTE = 1e6


class Invalid(Exception):
    """A timed run did not do its job, so its time means nothing."""


@dataclass
class Cost:
    status: int
    output: str
    errors: str
    wall: float  # seconds
    cpu: float  # with its children's
    own_cpu: float
    own_memory: float  # the peak of resident bytes, mapped files included
    child_memory: float  # the largest sum of the peaks of children that lived at one time

    @property
    def memory(self) -> float:
        return self.own_memory + self.child_memory

    def __str__(self) -> str:
        text = f"{self.wall:.2f} s, {self.cpu:.2f} CPU-s, {self.own_memory / MEGABYTE:.0f} MB"
        if not self.child_memory:
            return text
        return (
            f"{text}; runners: {self.cpu - self.own_cpu:.2f} of those CPU-s, "
            f"{self.child_memory / MEGABYTE:.0f} MB more"
        )


def read_entry(path: Path) -> str:
    try:
        return path.read_text()
    except (FileNotFoundError, ProcessLookupError):  # the process or thread has just ended
        return ""


def descendants(pid: str) -> Iterator[str]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except (FileNotFoundError, ProcessLookupError):
        return
    for thread in threads:
        for child in read_entry(Path(f"/proc/{pid}/task/{thread}/children")).split():
            yield child
            yield from descendants(child)


def name_and_peak(pid: str) -> tuple[str, int]:
    lines = read_entry(Path(f"/proc/{pid}/status")).splitlines()
    fields = dict(line.split(":", 1) for line in lines)
    return fields.get("Name", ""), 1024 * int(fields.get("VmHWM", "0").split()[0])


def watch_memory(pid: int) -> tuple[int, int]:
    """Until the process ends. The kernel keeps each peak, so none falls between two looks."""
    own_peak = child_peak = 0
    handle = os.pidfd_open(pid)
    while not select.select([handle], [], [], SECONDS_BETWEEN_LOOKS)[0]:
        own_name, peak = name_and_peak(str(pid))
        children = [name_and_peak(child) for child in descendants(str(pid))]
        # A child of the same name is a fork, or has not started its program yet.
        own_peak = max([own_peak, peak, *(size for name, size in children if name == own_name)])
        child_peak = max(child_peak, sum(size for name, size in children if name != own_name))
    os.close(handle)
    return own_peak, child_peak


def measure(command: Sequence[object]) -> Cost:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        with subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors) as process:
            memory = watch_memory(process.pid)
            wall = time.perf_counter() - start
            # utime, stime, cutime and cstime, which last until the process is waited for.
            ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        seconds = [int(count) / os.sysconf("SC_CLK_TCK") for count in ticks]
        output.seek(0)
        errors.seek(0)
        texts = output.read(), errors.read()
    return Cost(process.returncode, *texts, wall, sum(seconds), sum(seconds[:2]), *memory)


def measure_success(command: Sequence[object]) -> Cost:
    cost = measure(command)
    if cost.status:
        words = " ".join(map(str, command))
        raise Invalid(f"{words} ended with {cost.status}:\n{(cost.output + cost.errors)[-2000:]}")
    return cost
