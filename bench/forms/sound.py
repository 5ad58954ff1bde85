"""Kernels that are right, each in its own way. No alarm may come of them."""

import numpy as np

from bench.form import Random, form, need
from bench.forms.arithmetic import half, in_half, summed_in_steps
from bench.kernels import WEIGHTED, leading_pad, store_real, windows
from bench.op import Array, Op


@form("sound")
def plain(op: Op, _: Random) -> Op:
    return op


@form("sound", WEIGHTED, "integer")
def short_multiplier(op: Op, _: Random) -> Op:
    return op.with_habits(rounding="short")


@form("sound", numbers="integer")
def computed_in_float(op: Op, _: Random) -> Op:
    return op.with_habits(rounding="dequantized")


@form("sound", WEIGHTED, "float")
def backward_sums(op: Op, _: Random) -> Op:
    return summed_in_steps(op, "float32", 1)


def finite(result: Array) -> Array:
    need(np.isfinite(result).all())
    return result


@form("sound", numbers="float")
def fp16_storage(op: Op, _: Random) -> Array:
    need(not op.inputs[0].scales)
    return finite(in_half(op))


@form("sound", WEIGHTED, "float")
def fp16_sums(op: Op, _: Random) -> Array:
    return finite(half(in_half(summed_in_steps(op, "float16", 4))))


def winograd(op: Op, points: list[float]) -> Array:
    """F(m x m, 3 x 3) in float32, from interpolation at `points` and infinity."""
    source, kernel, *bias = op.inputs
    steps = [op.options[k] for k in ("strideH", "strideW", "dilationHFactor", "dilationWFactor")]
    need(kernel.shape[1:3] == [3, 3] and steps == [1] * 4)
    span = len(points) + 1
    tile = span - 2

    def powers(count: int) -> Array:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    to_output, to_kernel, to_input = (
        matrix.astype(np.float32)
        for matrix in (powers(tile).T, powers(3), np.linalg.inv(powers(span)).T)
    )
    batch, height, width, depth = op.output.shape
    rows, columns = -(-height // tile), -(-width // tile)
    leading = leading_pad(op, "H", height + 2 - source.shape[1])
    tiling = op.with_output(shape=[batch, rows, columns, depth]).with_options(
        strideH=tile, strideW=tile, padding=0
    )
    tiles = windows(tiling.with_habits(leading_pad=lambda _: leading), source.data, (span, span))
    tiles = np.kron(to_input, to_input) @ tiles.reshape(-1, span * span, source.shape[3])
    filters = np.kron(to_kernel, to_kernel) @ kernel.data.reshape(depth, 9, -1)
    products = tiles.transpose(1, 0, 2) @ filters.transpose(1, 2, 0)
    sums = np.kron(to_output, to_output) @ products.transpose(1, 0, 2)
    sums = sums.reshape(batch, rows, columns, tile, tile, depth).swapaxes(2, 3)
    sums = sums.reshape(batch, rows * tile, columns * tile, depth)[:, :height, :width]
    return store_real(op, sums + bias[0].data if bias else sums)


@form("sound", ("CONV_2D",), "float")
def winograd_2x2(op: Op, _: Random) -> Array:
    return winograd(op, [0, 1, -1])


@form("sound", ("CONV_2D",), "float")
def winograd_4x4(op: Op, _: Random) -> Array:
    return winograd(op, [0, 1, -1, 2, -2])
