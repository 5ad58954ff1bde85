"""Kernels whose sums, clamps, options or formulas are wrong."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bench import kernels
from bench.form import Random, form, need
from bench.kernels import AVERAGES, BINARY, CURVES, NORMS, WEIGHTED, activation_of, compute
from bench.op import Array, Op

CLAMPED = (*WEIGHTED, *BINARY)
DENSE = ("CONV_2D", "FULLY_CONNECTED")


def with_bias_times(op: Op, factor: int) -> Op:
    need(len(op.inputs) >= 3)
    return op.with_input(2, data=op.inputs[2].data * factor)


@form("bias", (*WEIGHTED, *NORMS))
def dropped(op: Op, _: Random) -> Op:
    return with_bias_times(op, 0)


@form("bias", WEIGHTED)
def added_twice(op: Op, _: Random) -> Op:
    return with_bias_times(op, 2)


@form("activation", CLAMPED, only="tflite")
def lost(op: Op, _: Random) -> Op:
    need(activation_of(op) != kernels.NONE)
    return op.with_options(fusedActivationFunction=kernels.NONE)


@form("activation", CLAMPED)
def replaced(op: Op, random: Random) -> Op:
    others = [code for code in kernels.CLAMPS if code not in (kernels.NONE, activation_of(op))]
    return op.with_options(fusedActivationFunction=random.choice(others))


@form("activation", ("RELU6",), same_as=["attribute"], only="onnx")
def upper_limit_lost(op: Op, _: Random) -> Op:
    return replace(op, kind="RELU")


@form("attribute", ("FULLY_CONNECTED",), "float", same_as=["bias"], only="onnx")
def gemm_factor_ignored(op: Op, random: Random) -> Op:
    need("alpha" in op.options)
    return op.with_options(**{random.choice(["alpha", "beta"]): 1.0})


@form("attribute", NORMS, only="onnx")
def usual_epsilon(op: Op, random: Random) -> Op:
    return op.with_options(epsilon=random.choice([1e-5, 1e-3, 0]))


@form("attribute", ("BATCH_MATMUL",), same_as=["layout"], only="tflite")
def adjoint_ignored(op: Op, _: Random) -> Op:
    return op.with_options(adjY=False)


@form("attribute", ("SOFTMAX",), only="tflite")
def beta_ignored(op: Op, _: Random) -> Op:
    return op.with_options(beta=1.0)


@form("attribute", ("LEAKY_RELU",))
def usual_alpha(op: Op, random: Random) -> Op:
    return op.with_options(alpha=random.choice([0.2, 0.01]))


@form("attribute", ("MIRROR_PAD",), same_as=["padding-value"])
def other_mirror_mode(op: Op, _: Random) -> Op:
    return op.with_options(mode=1 - op.options["mode"])


@form("attribute", ("PADV2",), same_as=["padding-value"])
def pad_constant_ignored(op: Op, _: Random) -> Op:
    return replace(op, inputs=op.inputs[:1])


def summing_only(op: Op, kept: Callable[[int], Array]) -> Op:
    def accumulate(_: Op, patches: Array, weights: Array) -> Array:
        terms = kept(patches.shape[2])
        need(terms.any())
        return patches[:, :, terms] @ weights[:, terms]

    return op.with_habits(accumulate=accumulate, summed=kept)


@form("partial-sum", (*WEIGHTED, *AVERAGES))
def vector_tail_dropped(op: Op, random: Random) -> Op:
    lanes = random.choice([4, 8, 16, 32])
    return summing_only(op, lambda count: np.arange(count) < count // lanes * lanes)


@form("partial-sum", (*DENSE, *AVERAGES))
def first_tile_only(op: Op, random: Random) -> Op:
    tile = random.choice([16, 32, 64, 128, 256])
    return summing_only(op, lambda count: np.arange(count) < tile)


@form("partial-sum", ("CONV_2D",))
def last_input_channels_dropped(op: Op, random: Random) -> Op:
    depth = op.inputs[0].shape[-1]
    kept = depth - random.choice([1, 4])
    return summing_only(op, lambda count: np.arange(count) % depth < kept)


@form("partial-sum", ("CONV_2D",), only="onnx")
def tile_of_unfolded_planes(op: Op, random: Random) -> Op:
    """A channels-first kernel takes its terms channel by channel."""
    depth, lanes = op.inputs[0].shape[-1], random.choice([8, 16, 32])

    def kept(count: int) -> Array:
        ranks = np.arange(count).reshape(depth, -1).T.ravel()
        return ranks < (count - 1) // lanes * lanes

    return summing_only(op, kept)


@form("partial-sum", kernels.CONVOLUTIONS)
def last_kernel_row_dropped(op: Op, _: Random) -> Op:
    rows = op.inputs[1].shape[1]
    return summing_only(op, lambda count: np.arange(count) < count - count // rows)


@form("partial-sum", ("CONV_2D", *AVERAGES))
def first_pixel_only(op: Op, _: Random) -> Op:
    depth = op.inputs[0].shape[-1] if op.kind == "CONV_2D" else 1
    return summing_only(op, lambda count: np.arange(count) < depth)


@form("partial-sum", (*WEIGHTED, *AVERAGES))
def loop_ends_early(op: Op, random: Random) -> Op:
    share = random.uniform(0.3, 1.2)
    return summing_only(op, lambda count: np.arange(count) < min(int(count * share), count - 1))


@form("partial-sum", ("SOFTMAX",))
def denominator_of_first_lanes(op: Op, random: Random) -> Array:
    logits = op.inputs[0].real()
    powers = np.exp((logits - logits.max(-1, keepdims=True)) * np.float32(op.options["beta"]))
    total = powers[..., : random.choice([4, 8, 16])].sum(-1, keepdims=True)
    need(total.min() > 1e-6)
    return kernels.store_real(op, powers / total)


@form("op-skipped", (*WEIGHTED, *BINARY, *CURVES, *kernels.POOLS, "SOFTMAX"))
def input_copied(op: Op, random: Random) -> Array:
    source = op.inputs[random.integers(2) if op.kind in BINARY else 0]
    need(source.shape == op.output.shape)
    return source.data


@form("op-skipped", (*BINARY, *CURVES))
def in_place_kernel_never_ran(op: Op, _: Random) -> Array:
    need(op.inputs[0].shape == op.output.shape)
    return op.inputs[0].data


@form("saturation", DENSE, "integer")
def pairs_in_int16(op: Op, _: Random) -> Op:
    """As x86's pmaddubsw: unsigned inputs by signed weights, neighbours added with saturation."""
    source, kernel = op.inputs[:2]
    need(source.dtype != "int16" and kernel.dtype == "int8" and not kernel.zero_point)
    need(op.output.size * kernel.size < 3e9)
    offset = source.zero_point + 128 * (source.dtype == "int8")

    def accumulate(_: Op, patches: Array, weights: Array) -> Array:
        unsigned = patches + offset
        sums = -offset * weights.sum(axis=1, keepdims=True)
        for first in range(0, weights.shape[1], 2):
            pair = slice(first, first + 2)
            sums = sums + np.clip(unsigned[:, :, pair] @ weights[:, pair], -(2**15), 2**15 - 1)
        return sums

    return op.with_habits(accumulate=accumulate)


@form("saturation", (*WEIGHTED, "MEAN"), "integer")
def sum_clipped_to_int16(op: Op, _: Random) -> Op:
    return op.with_habits(accumulator=lambda sums: np.clip(sums, -(2**15), 2**15 - 1))


@form("integer-overflow", (*WEIGHTED, *AVERAGES), "integer")
def accumulator_wraps(op: Op, _: Random) -> Op:
    narrow = np.int32 if op.output.dtype == "int16" and op.kind in WEIGHTED else np.int16
    return op.with_habits(accumulator=lambda sums: sums.astype(np.int64).astype(narrow) * 1.0)


@form("integer-overflow", (*CLAMPED, "QUANTIZE"), "integer")
def output_wraps(op: Op, _: Random) -> Op:
    return op.with_habits(narrow=lambda values, dtype: values.astype(dtype))


@form("integer-overflow", BINARY, "plain")
def int64_in_int32(op: Op, _: Random) -> Op:
    return op.fed(lambda tensor: tensor.data.astype(np.int32))


def summed_in_steps(op: Op, dtype: str, terms_per_step: int) -> Op:
    """From the last term to the first, with the running sum kept in `dtype`."""

    def accumulate(_: Op, patches: Array, weights: Array) -> Array:
        sums = np.zeros((), dtype)
        for first in reversed(range(0, weights.shape[1], terms_per_step)):
            step = slice(first, first + terms_per_step)
            sums = (sums + patches[:, :, step] @ weights[:, step]).astype(dtype)
        return sums.astype(np.float32)

    return op.with_habits(accumulate=accumulate)


def half(values: Array) -> Array:
    return values.astype(np.float16).astype(np.float32)


def in_half(op: Op) -> Array:
    """Operands and result in fp16, sums in float32."""
    return half(compute(op.fed(lambda t: half(t.data) if t.dtype == "float32" else t.data)))


@form("fp16-overflow", CLAMPED, "float")
def values_in_fp16(op: Op, _: Random) -> Array:
    return in_half(op)


@form("fp16-overflow", AVERAGES, "float")
def sum_in_fp16(op: Op, _: Random) -> Array:
    return in_half(op.with_habits(accumulator=half))


@form("fp16-overflow", WEIGHTED, "float")
def running_sum_in_fp16(op: Op, _: Random) -> Array:
    return in_half(summed_in_steps(op, "float16", 4))


@form("cancellation", ("SOFTMAX",), "float")
def softmax_without_maximum(op: Op, _: Random) -> Array:
    powers = np.exp(op.inputs[0].data * np.float32(op.options["beta"]))
    return powers / powers.sum(axis=-1, keepdims=True)


@form("cancellation", NORMS[:2], "float", only="onnx")
def variance_from_squares(op: Op, _: Random) -> Array:
    values, axes = op.inputs[0].data, kernels.normalized_axes(op)
    mean = values.mean(axes, keepdims=True)
    return kernels.normalized(op, mean, (values * values).mean(axes, keepdims=True) - mean * mean)


@form("cancellation", ("SQUARED_DIFFERENCE",), "float", only="tflite")
def square_expanded(op: Op, _: Random) -> Array:
    a, b = (tensor.data for tensor in op.inputs)
    return a * a - 2 * a * b + b * b


@form("non-finite", ("LOGISTIC", "TANH"), "float", same_as=["cancellation"])
def quotient_of_exponentials(op: Op, _: Random) -> Array:
    if op.kind == "LOGISTIC":
        return np.exp(op.inputs[0].data) / (1 + np.exp(op.inputs[0].data))
    return (np.exp(2 * op.inputs[0].data) - 1) / (np.exp(2 * op.inputs[0].data) + 1)


@form("non-finite", numbers="float")
def poisoned_lanes(op: Op, random: Random) -> Array:
    result = compute(op).ravel()
    result[random.integers(8) :: random.integers(9, 40)] = random.choice([np.nan, np.inf])
    return result
