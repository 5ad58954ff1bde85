"""Kernels that misread types, zero points and scales."""

import numpy as np

from bench.form import Random, form, need
from bench.kernels import AVERAGES, BINARY, CONVOLUTIONS, CURVES, POOLS, RESIZES, WEIGHTED, compute
from bench.op import Array, Op

OTHER_SIGN = {"int8": "uint8", "uint8": "int8", "int16": "uint16"}
RESCALING = (*WEIGHTED, *BINARY, *CURVES, "MEAN", "QUANTIZE")


def reinterpreted(op: Op, position: int) -> Op:
    tensor = op.inputs[position]
    need(tensor.scales and tensor.dtype in OTHER_SIGN)
    return op.with_input(position, data=tensor.data.view(OTHER_SIGN[tensor.dtype]))


@form("signedness", (*RESCALING, "DEQUANTIZE", "SOFTMAX"))
def input_reinterpreted(op: Op, _: Random) -> Op:
    return reinterpreted(op, 0)


@form("signedness", WEIGHTED, "integer")
def weights_reinterpreted(op: Op, _: Random) -> Op:
    return reinterpreted(op, 1)


@form("signedness", (*POOLS, "RESIZE_BILINEAR"), "integer")
def kernel_of_other_type(op: Op, _: Random) -> Op:
    return reinterpreted(op, 0).with_output(dtype=OTHER_SIGN[op.output.dtype])


@form("signedness", RESCALING, "integer")
def clamped_to_other_range(op: Op, _: Random) -> Op:
    return op.with_output(dtype=OTHER_SIGN[op.output.dtype])


@form("signedness", (*RESCALING, "SOFTMAX"), "integer")
def output_in_other_type(op: Op, _: Random) -> Op:
    """The right real values, quantised for the other type."""
    need(op.output.dtype != "int16")
    shift = 128 if op.output.dtype == "int8" else -128
    other = OTHER_SIGN[op.output.dtype]
    return op.with_output(dtype=other, zero_point=op.output.zero_point + shift)


@form("signedness", (*RESCALING, "DEQUANTIZE"))
def input_in_other_type(op: Op, random: Random) -> Op:
    """The model's zero point was converted to the other type, and the data were not."""
    position = int(random.integers(2)) if op.kind in BINARY else 0
    source = op.inputs[position]
    need(source.dtype != "int16")
    shift = 128 if source.dtype == "int8" else -128
    return reinterpreted(op, position).with_input(position, zero_point=source.zero_point + shift)


@form("zero-point", (*RESCALING, "DEQUANTIZE"))
def input_offset_dropped(op: Op, random: Random) -> Op:
    position = int(random.integers(2)) if op.kind in BINARY else 0
    need(op.inputs[position].zero_point)
    return op.with_input(position, zero_point=0)


@form("zero-point", (*RESCALING, "DEQUANTIZE"))
def input_offset_negated(op: Op, _: Random) -> Op:
    need(op.inputs[0].zero_point)
    return op.with_input(0, zero_point=-op.inputs[0].zero_point)


@form("zero-point", WEIGHTED, "integer")
def weights_offset_assumed(op: Op, _: Random) -> Op:
    need(op.inputs[1].dtype == "uint8")
    return op.with_input(1, zero_point=128)


@form("zero-point", (*RESCALING, "SOFTMAX"), "integer")
def output_offset_dropped(op: Op, _: Random) -> Op:
    return op.with_output(zero_point=0)


@form("zero-point", RESCALING, "integer")
def output_offset_from_input(op: Op, _: Random) -> Op:
    return op.with_output(zero_point=op.inputs[0].zero_point)


@form("zero-point", CONVOLUTIONS, "integer")
def correction_term_dropped(op: Op, _: Random) -> Op:
    """The border still holds the zero point, but nothing takes it off the sum."""
    need(op.inputs[0].zero_point)
    return op.with_habits(border=op.inputs[0].zero_point).with_input(0, zero_point=0)


@form("zero-point", RESCALING, "integer")
def a_few_steps_off(op: Op, random: Random) -> Op:
    error = int(random.choice([-1, 1]) * random.integers(1, 20))
    if random.random() < 0.4:
        return op.with_output(zero_point=op.output.zero_point + error)
    position = int(random.integers(2)) if op.kind in (*WEIGHTED, *BINARY) else 0
    return op.with_input(position, zero_point=op.inputs[position].zero_point + error)


def with_gain(op: Op, gain: float) -> Array | Op:
    if op.kind in WEIGHTED and op.is_quantized:
        return op.with_input(0, scales=[op.inputs[0].scale * gain])
    if op.is_quantized:
        return op.with_output(scales=[op.output.scale / gain])
    return compute(op) * np.float32(gain)


@form("scale", RESCALING, "integer")
def shift_off_by_one(op: Op, random: Random) -> Array | Op:
    return with_gain(op, random.choice([0.5, 2]))


@form("scale", (*WEIGHTED, *BINARY, *AVERAGES, "QUANTIZE", "DEQUANTIZE"))
def wrong_gain(op: Op, random: Random) -> Array | Op:
    return with_gain(op, random.uniform(0.6, 0.9) ** random.choice([-1, 1]))


@form("scale", ("ADD", "SUB"), "integer")
def operand_parameters_swapped(op: Op, _: Random) -> Op:
    for position, other in enumerate(reversed(op.inputs)):
        op = op.with_input(position, scales=other.scales, zero_point=other.zero_point)
    return op


@form("scale", ("ADD", "CONCATENATION", "MEAN"), "integer")
def rescale_skipped(op: Op, _: Random) -> Op:
    for position in range(1 if op.kind == "MEAN" else len(op.inputs)):
        op = op.with_input(position, scales=op.output.scales, zero_point=op.output.zero_point)
    return op


@form("scale", ("ADD", "SUB", *CURVES), "integer")
def one_input_misscaled(op: Op, random: Random) -> Op:
    position = int(random.integers(len(op.inputs)))
    return op.with_input(position, scales=[op.inputs[position].scale * random.uniform(1.2, 2)])


@form("scale", ("SOFTMAX",), "integer", same_as=["attribute"])
def logits_misscaled(op: Op, random: Random) -> Array | Op:
    """Only the product of the input's scale and beta matters."""
    return one_input_misscaled(op, random)


@form("scale", ("CONCATENATION",), "integer")
def concatenation_copies_bytes(op: Op, _: Random) -> Array:
    return np.concatenate([tensor.data for tensor in op.inputs], op.options["axis"])


def channel_scales(op: Op) -> list[float]:
    need(len(op.inputs[1].scales) > 1)
    return op.inputs[1].scales


@form("per-channel-scale", WEIGHTED, "integer")
def first_for_all(op: Op, _: Random) -> Op:
    return op.with_input(1, scales=channel_scales(op)[:1])


@form("per-channel-scale", WEIGHTED, "integer")
def last_or_largest_for_all(op: Op, random: Random) -> Op:
    scales = channel_scales(op)
    return op.with_input(1, scales=[random.choice([scales[-1], max(scales)])])


@form("per-channel-scale", WEIGHTED, "integer")
def first_block_repeated(op: Op, random: Random) -> Op:
    scales = channel_scales(op)
    return op.with_input(1, scales=list(np.resize(scales[: random.choice([4, 8])], len(scales))))


@form("per-channel-scale", ("CONV_2D",), "integer")
def along_input_channels(op: Op, _: Random) -> Op:
    scales, weights = np.array(channel_scales(op)), op.inputs[1].data
    need(weights.shape[0] == weights.shape[3])
    ratios = (scales / scales[:, None])[:, None, None, :]
    weights = (weights * ratios).reshape(len(scales), -1).T
    return op.with_habits(accumulate=lambda _, patches, __: patches @ weights, rounding="float")


@form("truncation", (*WEIGHTED, *BINARY, *AVERAGES, "QUANTIZE", RESIZES[0]), "integer")
def shift_without_rounding(op: Op, _: Random) -> Op:
    return op.with_habits(rounding="floor")


@form("truncation", (*WEIGHTED, *BINARY, *AVERAGES, *CURVES, "QUANTIZE"), "integer")
def cast_without_rounding(op: Op, _: Random) -> Op:
    return op.with_habits(rounding="toward-zero")
