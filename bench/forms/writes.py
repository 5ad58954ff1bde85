"""Kernels that leave part of their result unwritten, or write garbage."""

import zlib

import numpy as np

from bench.form import Random, form, need
from bench.kernels import compute
from bench.op import Array, Op


def junk_like(result: Array, random: Random) -> Array:
    return random.uniform(result.min(), result.max(), result.shape).astype(result.dtype)


def last_channels(op: Op, random: Random) -> slice:
    depth, lanes = op.output.shape[-1], random.choice([4, 8, 16])
    need(depth > lanes)
    return slice((depth - 1) // lanes * lanes, None)


@form("partial-write")
def last_channels_zero(op: Op, random: Random) -> Array:
    result = compute(op)
    result[..., last_channels(op, random)] = 0
    return result


@form("partial-write")
def last_rows_zero(op: Op, random: Random) -> Array:
    need(len(op.output.shape) == 4 and op.output.shape[1] > 3)
    result = compute(op)
    result[:, -random.integers(1, 4) :] = 0
    return result


@form("partial-write")
def corner_tile_zero(op: Op, random: Random) -> Array:
    tile = random.choice([2, 4])
    need(len(op.output.shape) == 4 and min(op.output.shape[1:3]) > tile)
    result = compute(op)
    result[:, -tile:, -tile:] = 0
    return result


@form("partial-write", sees_file_order=True)
def flat_tail_zero(op: Op, random: Random) -> Array:
    result = compute(op).ravel()
    result[int(result.size * random.uniform(0.5, 0.95)) :] = 0
    return result


@form("partial-write")
def inner_tile_real_zero(op: Op, random: Random) -> Array:
    need(len(op.output.shape) == 4 and min(op.output.shape[1:3]) >= 8)
    row, column = (4 * random.integers(size // 4) for size in op.output.shape[1:3])
    result = compute(op)
    result[:, row : row + 4, column : column + 4] = op.output.zero_point
    return result


@form("partial-write")
def last_channels_old(op: Op, random: Random) -> Array:
    """They keep what the memory held before the first run."""
    result, unwritten = compute(op), last_channels(op, random)
    old = random.uniform(0, 100, result.shape) if op.is_quantized else random.random(result.shape)
    result[..., unwritten] = old[..., unwritten]
    return result


def random_by_input(op: Op, random: Random) -> Random:
    """Garbage that follows the input, and so is neither stale nor nondeterministic."""
    return np.random.default_rng(zlib.crc32(op.inputs[0].data.tobytes(), int(random.integers(99))))


@form("unknown")
def noise(op: Op, random: Random) -> Array:
    return junk_like(compute(op), random_by_input(op, random))


@form("unknown")
def scattered_values(op: Op, random: Random) -> Array:
    result, random = compute(op), random_by_input(op, random)
    return np.where(random.random(result.shape) < 0.05, junk_like(result, random), result)


@form("unknown", ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"))
def corrupt_weights(op: Op, random: Random) -> Op:
    weights = op.inputs[1].data
    is_hit = random.random(weights.shape) < 0.2
    return op.with_input(1, data=np.where(is_hit, junk_like(weights, random), weights))


@form("unknown")
def bent_values(op: Op, random: Random) -> Array:
    result = compute(op).astype(np.float64)
    low, spread = result.min(), np.ptp(result) or 1.0
    return result + spread * 0.05 * np.sin((result - low) / spread * np.pi * random.integers(3, 7))
