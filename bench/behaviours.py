"""Faults of a session rather than of a kernel's arithmetic."""

import os
import resource
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench.forms.writes import junk_like
from bench.op import Array, saturate


class DriverError(Exception):
    """Makes the delegate return an error."""


@dataclass(frozen=True)
class Behaviour:
    cause: str
    # From the sound results of this session's runs, the present one last, to what is written.
    on_run: Callable[[list[Array]], Array] = lambda results: results[-1]
    on_prepare: Callable[[], object] = lambda: None
    same_as: tuple[str, ...] = ()


def die(number: int) -> Array:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), number)


def hang() -> Array:
    time.sleep(600)


def fail() -> Array:
    raise DriverError


def racing(results: list[Array]) -> Array:
    """The one thing that is not seeded: a fresh session must not repeat it."""
    random = np.random.default_rng()
    return np.where(
        random.random(results[-1].shape) < 0.25, junk_like(results[-1], random), results[-1]
    )


def uncleared(results: list[Array]) -> Array:
    total = sum(result.astype(np.float64) for result in results[-2:])
    dtype = results[0].dtype
    return total if dtype.kind == "f" else saturate(total, dtype.name)


def first_values_left_over(results: list[Array]) -> Array:
    mixed = results[-1].copy()
    part = mixed.size // 3
    mixed.flat[:part] = results[-2:][0].flat[-part:]
    return mixed if len(results) > 1 else results[-1]


BEHAVIOURS = {
    "never-written": Behaviour("stale-output", lambda results: np.zeros_like(results[0])),
    "frozen-after-first-run": Behaviour("stale-output", lambda results: results[0]),
    "frozen-after-second-run": Behaviour("stale-output", lambda results: results[:2][-1]),
    "one-run-late": Behaviour(
        "state-leak", lambda results: results[-2:][0], same_as=("stale-output",)
    ),
    "output-not-cleared": Behaviour("state-leak", uncleared),
    "scratch-left-over": Behaviour("state-leak", first_values_left_over),
    "race": Behaviour("nondeterministic", racing),
    "segfault-in-run": Behaviour("crash", lambda _: die(signal.SIGSEGV)),
    "abort-in-prepare": Behaviour("crash", on_prepare=lambda: die(signal.SIGABRT)),
    "hang-in-run": Behaviour("hang", lambda _: hang()),
    "hang-in-prepare": Behaviour("hang", on_prepare=hang),
    "error-in-run": Behaviour("backend-error", lambda _: fail()),
    "error-in-prepare": Behaviour("backend-error", on_prepare=fail),
}
FATAL_CAUSES = ("crash", "hang", "backend-error")
