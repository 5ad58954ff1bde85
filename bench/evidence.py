"""Decides, without opblame, whether a fault shows."""

import numpy as np

from bench.kernels import compute
from bench.op import Array, Op, Values
from bench.rounding import SOUND_RULES

FEWEST_WRONG = 8  # values, over all samples
FEWEST_TRUNCATED = 32
FEWEST_LEVELS = 8


def fed(op: Op, run: Values) -> Op:
    return op.fed(lambda tensor: run[tensor.index])


def sound_result(op: Op) -> Array:
    with np.errstate(all="ignore"):
        return compute(op)


def count_wrong(sound: Array, result: Array) -> int:
    """Values off by 2% of the largest magnitude or, for integers, of the spread and by 3 steps."""
    expected = sound.astype(np.float64)
    if not np.isfinite(expected).all():
        return 0
    if sound.dtype.kind == "f":
        margin = 0.02 * np.abs(expected).max()
    else:
        margin = max(2, 0.02 * np.ptp(expected))
    return int(np.count_nonzero(~(np.abs(result - expected) <= margin)))


def count_truncated(op: Op, result: Array) -> int:
    """Values that no sound rounding gives."""
    misses = [sound_result(op.with_habits(rounding=rule)) != result for rule in SOUND_RULES]
    return int(np.count_nonzero(np.all(misses, axis=0)))


def shows(cause: str, calls: list[Op], results: list[Array]) -> bool:
    pairs = list(zip(calls, results, strict=True))
    if cause == "truncation":
        return sum(count_truncated(op, result) for op, result in pairs) >= FEWEST_TRUNCATED
    return sum(count_wrong(sound_result(op), result) for op, result in pairs) >= FEWEST_WRONG


def is_flat(results: list[Array]) -> bool:
    """Too few different values to tell one cause from another."""
    return len(np.unique(np.concatenate([r.ravel() for r in results]))) < FEWEST_LEVELS


def are_same(a: Array, b: Array) -> bool:
    if a.dtype.kind != "f":
        return bool(np.array_equal(a, b))
    largest = np.abs(a[np.isfinite(a)]).max(initial=0)
    return bool(np.allclose(a, b, rtol=0, atol=1e-6 * largest, equal_nan=True))
