"""The delegate's sound kernels, in NumPy. They share nothing with the oracle."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench.op import Array, Op, plain_sum
from bench.rounding import rescale, to_integer

NONE, RELU, RELU_N1_TO_1, RELU6 = range(4)
CLAMPS = {NONE: (-np.inf, np.inf), RELU: (0, np.inf), RELU_N1_TO_1: (-1, 1), RELU6: (0, 6)}
SAME_PADDING = 0

CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
WEIGHTED = (*CONVOLUTIONS, "FULLY_CONNECTED", "TRANSPOSE_CONV", "BATCH_MATMUL")
NORMS = ("LAYER_NORM", "INSTANCE_NORM", "BATCH_NORM")
POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D")
AVERAGES = ("AVERAGE_POOL_2D", "MEAN")
BINARY = ("ADD", "SUB", "MUL")
RESIZES = ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
PADS = ("PAD", "PADV2")
CURVES: dict[str, Callable[[Array, dict[str, Any]], Array]] = {
    "LOGISTIC": lambda x, _: 1 / (1 + np.exp(-x)),
    "TANH": lambda x, _: np.tanh(x),
    "RELU": lambda x, _: np.maximum(x, 0),
    "RELU6": lambda x, _: np.clip(x, 0, 6),
    "HARD_SWISH": lambda x, _: x * np.clip(x + 3, 0, 6) / 6,
    "LEAKY_RELU": lambda x, options: np.where(x < 0, x * np.float32(options["alpha"]), x),
}


def activation_of(op: Op) -> int:
    return int(op.options.get("fusedActivationFunction", NONE))


def store_steps(op: Op, steps: Array) -> Array:
    """From whole steps, less the zero point, to the output's type."""
    low, high = to_integer("double", np.array(CLAMPS[activation_of(op)]) / op.output.scale)
    return op.habits.narrow(np.clip(steps, low, high) + op.output.zero_point, op.output.dtype)


def store_real(op: Op, real: Array) -> Array:
    real = np.asarray(real, np.float32)
    if op.is_quantized:
        return store_steps(op, to_integer(op.habits.rounding, real / np.float32(op.output.scale)))
    return np.clip(real, *CLAMPS[activation_of(op)]).astype(np.float32)


def pad(op: Op, values: Array, widths: Any, sound_fill: float) -> Array:
    """`values` and `sound_fill` are less the zero point."""
    border = op.habits.border
    if isinstance(border, str):
        return np.pad(values, widths, "edge")
    fill = sound_fill if border is None else border - op.inputs[0].zero_point
    return np.pad(values, widths, constant_values=fill)


def leading_pad(op: Op, letter: str, total: int) -> int:
    if op.options["padding"] != SAME_PADDING:
        return 0
    if op.habits.leading_pad:
        return op.habits.leading_pad(total)
    return int(op.options.get(f"pad{letter}", total // 2))


def spread_windows(op: Op, values: Array, size: tuple[int, int]) -> Array:
    """As `windows`, for a transposed convolution. Taps that meet no input read a row of zeros."""
    places = []
    for axis, letter in ((1, "H"), (2, "W")):
        stride, old, new = op.options[f"stride{letter}"], values.shape[axis], op.output.shape[axis]
        leading = leading_pad(op, letter, max((old - 1) * stride + size[axis - 1] - new, 0))
        at, rest = np.divmod(np.arange(new)[:, None] + leading - np.arange(size[axis - 1]), stride)
        places.append(np.where((rest == 0) & (at >= 0) & (at < old), at, old))
    return gather_taps(np.pad(values, [(0, 0), (0, 1), (0, 1), (0, 0)]), *places)


def gather_taps(values: Array, rows: Array, columns: Array) -> Array:
    gathered = values[:, rows[:, None, :, None], columns[None, :, None, :]]
    return gathered.reshape(*gathered.shape[:3], -1, values.shape[-1])


def windows(op: Op, values: Array, size: tuple[int, int], sound_fill: float = 0) -> Array:
    """[batch, row, column, tap, channel]."""
    widths, places = [(0, 0)], []
    for axis, letter in ((1, "H"), (2, "W")):
        stride, dilation = op.options[f"stride{letter}"], op.options.get(f"dilation{letter}Factor")
        taps = np.arange(size[axis - 1]) * (dilation or 1)
        starts = np.arange(op.output.shape[axis]) * stride
        total = max(starts[-1] + taps[-1] + 1 - values.shape[axis], 0)
        widths.append((leading_pad(op, letter, total), total))
        places.append(starts[:, None] + taps)
    return gather_taps(pad(op, values, [*widths, (0, 0)], sound_fill), *places)


def dequantized(op: Op) -> Op:
    """The float32 op with the same real operands."""
    source, kernel, *bias = op.inputs
    scales, border = np.array(kernel.scales, np.float32), op.habits.border
    if isinstance(border, int):
        op = op.with_habits(border=(border - source.zero_point) * source.scale)
    axis = [-1] + [1] * (0 if op.kind == "DEPTHWISE_CONV_2D" else len(kernel.shape) - 1)
    reals = [source.real(), kernel.centred() * scales.reshape(axis)]
    reals += [tensor.data * scales * source.scale for tensor in bias]
    for position, real in enumerate(reals):
        op = op.with_input(position, data=real.astype(np.float32), scales=[], zero_point=0)
    return op.with_output(dtype="float32", scales=[]).with_options(fusedActivationFunction=NONE)


def weighted(op: Op) -> Array:
    sums_plainly = op.habits.accumulate is plain_sum and op.habits.accumulator is np.asarray
    if op.is_quantized and op.habits.rounding == "dequantized" and sums_plainly:
        return store_real(op, weighted(dequantized(op)))
    source, kernel, *bias = op.inputs
    exact = np.float64 if op.is_quantized else np.float32
    values, weights = source.centred().astype(exact), kernel.centred().astype(exact)
    if op.kind in CONVOLUTIONS:
        values = windows(op, values, weights.shape[1:3])
    if op.kind == "TRANSPOSE_CONV":
        values = spread_windows(op, values, weights.shape[1:3])
    if op.kind == "DEPTHWISE_CONV_2D":
        taps, groups = values.shape[-2:]
        patches = values.reshape(-1, taps, groups).transpose(2, 0, 1)
        weights = weights.reshape(taps, groups, -1).transpose(1, 0, 2)
    elif op.kind == "BATCH_MATMUL":
        weights = weights.swapaxes(-1, -2) if op.options["adjY"] else weights
        patches, weights = (a.reshape(-1, *a.shape[-2:]) for a in (values, weights))
    else:
        weights = weights.reshape(len(weights), -1).T[None]
        patches = values.reshape(1, -1, weights.shape[1])
    sums = op.habits.accumulate(op, patches, weights)
    sums = (sums if op.kind == "BATCH_MATMUL" else sums.transpose(1, 0, 2)).reshape(op.output.shape)
    if "alpha" in op.options:
        return store_real(op, op.options["alpha"] * sums + op.options["beta"] * bias[0].data)
    sums = op.habits.accumulator(sums + bias[0].data if bias else sums)
    if not op.is_quantized:
        return store_real(op, sums)
    multiplier = source.scale * np.array(kernel.scales) / op.output.scale
    return store_steps(op, rescale(op.habits.rounding, sums, multiplier))


def pool_size(op: Op) -> tuple[int, int]:
    return op.options["filterHeight"], op.options["filterWidth"]


def max_pool(op: Op) -> Array:
    taps = windows(op, op.inputs[0].centred().astype(np.float64), pool_size(op), -np.inf)
    largest = taps[:, :, :, op.habits.summed(taps.shape[3])].max(axis=3)
    return store_real(op, largest * (op.inputs[0].scale if op.is_quantized else 1))


def average(op: Op, terms: Array, count: Array) -> Array:
    """Of `terms` along their last axis but one."""
    sums = op.habits.accumulator(terms[..., op.habits.summed(terms.shape[-2]), :].sum(axis=-2))
    if not op.is_quantized:
        return store_real(op, sums / count)
    source, rule = op.inputs[0], op.habits.rounding
    if rule == "dequantized":
        return store_real(op, sums.astype(np.float32) * np.float32(source.scale) / count)
    if op.kind == "MEAN":
        return store_steps(op, rescale(rule, sums, source.scale / op.output.scale / count))
    # Pools divide the stored values, and leave the zero point in them.
    stored = (sums * (source.scale / op.output.scale) + count * op.output.zero_point) / count
    rule = rule if rule in ("floor", "toward-zero") else "double"
    return store_steps(op, to_integer(rule, stored) - op.output.zero_point)


def average_pool(op: Op) -> Array:
    values = op.inputs[0].centred()
    inside = windows(
        op.with_habits(border=None),
        np.ones_like(values[..., :1]),
        pool_size(op),
        int(op.options.get("countsBorder", False)),
    )
    return average(op, windows(op, values, pool_size(op)), inside.sum(axis=3))


def mean(op: Op) -> Array:
    values = op.inputs[0].centred()
    axes = sorted(np.array(op.options["axes"]) % values.ndim)
    terms = np.moveaxis(values, axes, range(len(axes))).reshape(-1, op.output.size)
    return average(op, terms, len(terms))


def binary(op: Op) -> Array:
    left, right = op.inputs
    combine = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}[op.kind]
    rule = op.habits.rounding
    if op.numbers == "plain":
        return combine(left.data, right.data)
    if not op.is_quantized or rule in ("float", "float64", "dequantized"):
        return store_real(op, combine(left.real(), right.real()))
    if op.kind == "MUL":
        multiplier = left.scale * right.scale / op.output.scale
        return store_steps(op, rescale(rule, left.centred() * right.centred(), multiplier))
    # Both are brought to a common, much finer scale first.
    headroom = 2**15 if op.output.dtype == "int16" else 2**20
    common = 2 * max(left.scale, right.scale)
    fine = [rescale(rule, t.centred() * headroom, t.scale / common) for t in op.inputs]
    return store_steps(op, rescale(rule, combine(*fine), common / headroom / op.output.scale))


def softmax(op: Op) -> Array:
    logits, axis = op.inputs[0].real(), op.options.get("axis", -1)
    powers = np.exp((logits - logits.max(axis, keepdims=True)) * np.float32(op.options["beta"]))
    return store_real(op, powers / powers.sum(axis, keepdims=True))


def curve(op: Op) -> Array:
    return store_real(op, CURVES[op.kind](op.inputs[0].real(), op.options))


def quantize(op: Op) -> Array:
    source = op.inputs[0]
    if not source.scales or not op.is_quantized:
        return store_real(op, source.real())
    multiplier = source.scale / op.output.scale
    return store_steps(op, rescale(op.habits.rounding, source.centred(), multiplier))


def concatenation(op: Op) -> Array:
    return store_real(op, np.concatenate([t.real() for t in op.inputs], op.options["axis"]))


def constant_pad(op: Op) -> Array:
    source, *constant = op.inputs
    fill = constant[0].centred().item() if constant else 0
    padded = pad(op, source.centred(), op.options["widths"], fill)
    return store_real(op, padded * (source.scale if op.is_quantized else 1))


def mirror_pad(op: Op) -> Array:
    mode: Any = ("reflect", "symmetric")[op.options["mode"]]
    return store_real(op, np.pad(op.inputs[0].real(), op.options["widths"], mode))


def resize(op: Op) -> Array:
    values = op.inputs[0].real()
    aligned, centred = op.options["alignCorners"], op.options["halfPixelCenters"]
    for axis in (1, 2):
        old, new = values.shape[axis], op.output.shape[axis]
        step = np.float32((old - 1) / (new - 1) if aligned and new > 1 else old / new)
        places = (np.arange(new, dtype=np.float32) + np.float32(0.5 * centred)) * step
        if op.kind == "RESIZE_NEAREST_NEIGHBOR":
            places += -0.5 * centred if op.options.get("roundsDown") else 0.5 * aligned
            nearest = np.maximum(places, 0).astype(int)
            values = values.take(np.minimum(nearest, old - 1), axis)
            continue
        places = np.clip(places - np.float32(0.5 * centred), 0, old - 1)
        below = places.astype(int)
        share = (places - below).astype(np.float32).reshape(-1, *[1] * (3 - axis))
        above = values.take(np.minimum(below + 1, old - 1), axis)
        values = values.take(below, axis) * (1 - share) + above * share
    return store_real(op, values)


def squared_difference(op: Op) -> Array:
    return store_real(op, np.square(op.inputs[0].real() - op.inputs[1].real()))


def normalized_axes(op: Op) -> tuple[int, ...]:
    return (-1,) if op.kind == "LAYER_NORM" else (1, 2)


def normalized(op: Op, mean: Array, variance: Array) -> Array:
    values, gain, shift = (tensor.real() for tensor in op.inputs[:3])
    deviation = np.sqrt(variance + np.float32(op.options["epsilon"]))
    return store_real(op, (values - mean) / deviation * gain + shift)


def normalization(op: Op) -> Array:
    if op.kind == "BATCH_NORM":
        return normalized(op, op.inputs[3].data, op.inputs[4].data)
    values, axes = op.inputs[0].real().astype(np.float64), normalized_axes(op)
    return normalized(op, values.mean(axes, keepdims=True), values.var(axes, keepdims=True))


def depth_to_space(values: Array, options: dict[str, Any]) -> Array:
    batch, height, width, _ = values.shape
    block = options["blockSize"]
    if options.get("blocksLast"):
        values = np.moveaxis(values.reshape(batch, height, width, -1, block, block), 3, -1)
    return values.reshape(batch, height, width, block, block, -1).swapaxes(2, 3)


MOVERS: dict[str, Callable[[Array, dict[str, Any]], Array]] = {
    "TRANSPOSE": lambda x, options: x.transpose(options["order"]),
    "STRIDED_SLICE": lambda x, options: x[tuple(slice(*ends) for ends in options["slices"])],
    "GATHER": lambda x, options: x.take(options["indices"], options["axis"]),
    "DEPTH_TO_SPACE": depth_to_space,
}


def move(op: Op) -> Array:
    return store_real(op, MOVERS[op.kind](op.inputs[0].real(), op.options))


KERNELS: dict[str, Callable[[Op], Array]] = {
    **dict.fromkeys(MOVERS, move),
    **dict.fromkeys(NORMS, normalization),
    "SQUARED_DIFFERENCE": squared_difference,
    **dict.fromkeys(WEIGHTED, weighted),
    **dict.fromkeys(BINARY, binary),
    **dict.fromkeys(CURVES, curve),
    **dict.fromkeys(RESIZES, resize),
    **dict.fromkeys(PADS, constant_pad),
    **dict.fromkeys(("QUANTIZE", "DEQUANTIZE"), quantize),
    "AVERAGE_POOL_2D": average_pool,
    "MAX_POOL_2D": max_pool,
    "MEAN": mean,
    "SOFTMAX": softmax,
    "CONCATENATION": concatenation,
    "MIRROR_PAD": mirror_pad,
}


def supports(op: Op) -> bool:
    if op.kind not in KERNELS or op.inputs[0].dtype == "float16" != op.output.dtype:
        return False
    if op.kind in WEIGHTED and bool(op.inputs[1].scales) != op.is_quantized:
        return False
    if op.output.dtype == "int64":
        return op.kind in BINARY
    return op.is_quantized or op.output.dtype.startswith("float")


def compute(op: Op) -> Array:
    return op.output.as_in_file(KERNELS[op.kind](op.reordered()))
