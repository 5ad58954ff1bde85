"""Kernels that read or write the wrong places."""

from dataclasses import replace

import numpy as np

from bench import kernels
from bench.form import Random, form, need
from bench.kernels import BINARY, CONVOLUTIONS, PADS, POOLS, RESIZES, compute, pool_size, store_real
from bench.op import Array, Op

WINDOWED = (*CONVOLUTIONS, *POOLS)


@form("padding-value", (*CONVOLUTIONS, *PADS), "integer")
def raw_zero(op: Op, _: Random) -> Op:
    return op.with_habits(border=0)


@form("padding-value", (*CONVOLUTIONS, *PADS), "integer")
def type_minimum(op: Op, _: Random) -> Op:
    return op.with_habits(border=np.iinfo(op.inputs[0].dtype).min)


@form("padding-value", ("MAX_POOL_2D", "PADV2"))
def real_zero(op: Op, _: Random) -> Op:
    return op.with_habits(border=op.inputs[0].zero_point)


@form("padding-value", (*CONVOLUTIONS, *PADS))
def clamp_to_edge(op: Op, _: Random) -> Op:
    return op.with_habits(border="edge")


@form("padding-value", (*CONVOLUTIONS, *PADS))
def stray_constant(op: Op, random: Random) -> Op:
    values = op.inputs[0].data
    stray = random.integers(1, 100) if op.is_quantized else random.choice([-1.0, 1.0])
    return op.with_habits(border=values.dtype.type(stray).item())


@form("window-geometry", (*WINDOWED, "TRANSPOSE_CONV"))
def odd_padding_in_front(op: Op, _: Random) -> Op:
    return op.with_habits(leading_pad=lambda total: total - total // 2)


@form("window-geometry", CONVOLUTIONS)
def last_row_of_taps_lost(op: Op, _: Random) -> Op:
    """And the last column, if there are several."""
    kernel = op.inputs[1]
    height, width = kernel.shape[1:3]
    need(height > 1)
    is_kept = np.outer(np.arange(height) < height - 1, np.arange(width) < max(width - 1, 1))
    return op.with_input(1, data=np.where(is_kept[..., None], kernel.data, kernel.zero_point))


@form("window-geometry", ("STRIDED_SLICE",))
def slice_stride_ignored(op: Op, _: Random) -> Op:
    need(len(op.inputs[0].shape) == len(op.output.shape))
    pairs = zip(op.options["slices"], op.output.shape, strict=True)
    slices = [[first, first + count, 1] for (first, *_), count in pairs]
    need(np.min(op.options["slices"]) >= 0)
    return op.with_options(slices=slices)


@form("window-geometry", WINDOWED)
def all_padding_behind(op: Op, _: Random) -> Op:
    return op.with_habits(leading_pad=lambda total: 0)


@form("window-geometry", WINDOWED)
def stride_ignored(op: Op, _: Random) -> Op:
    """The padding is still the one that the real stride needs."""
    need(op.options["strideH"] == op.options["strideW"] > 1)
    size = op.inputs[1].shape[1:3] if op.kind in CONVOLUTIONS else pool_size(op)
    shapes = zip("HW", op.inputs[0].shape[1:3], op.output.shape[1:3], size, strict=True)
    widths = [
        (kernels.leading_pad(op, letter, max((new - 1) * op.options["strideH"] + taps - old, 0)), 0)
        for letter, old, new, taps in shapes
    ]
    need(op.kind in CONVOLUTIONS or widths == [(0, 0), (0, 0)])
    source = op.inputs[0]
    padded = np.pad(source.data, [(0, 0), *widths, (0, 0)], constant_values=source.zero_point)
    return op.with_input(0, data=padded).with_options(strideH=1, strideW=1, padding=1)


@form("window-geometry", WINDOWED)
def one_stride_lost(op: Op, random: Random) -> Op:
    stride = random.choice(["strideH", "strideW"])
    need(op.options[stride] > 1)
    return op.with_options(**{stride: 1})


@form("window-geometry", ("AVERAGE_POOL_2D",))
def average_one_short(op: Op, _: Random) -> Op:
    height, width = pool_size(op)
    return op.with_options(filterHeight=height - 1, filterWidth=max(width - 1, 1))


@form("window-geometry", CONVOLUTIONS)
def dilation_ignored(op: Op, _: Random) -> Op:
    need(op.options["dilationHFactor"] > 1)
    return op.with_options(dilationHFactor=1, dilationWFactor=1)


@form("window-geometry", ("MAX_POOL_2D",), same_as=["partial-sum"])
def window_one_short(op: Op, _: Random) -> Op:
    height, width = pool_size(op)
    inside = np.outer(np.arange(height) < height - 1, np.arange(width) < width - 1).ravel()
    return op.with_habits(summed=lambda count: inside)


@form("window-geometry", ("AVERAGE_POOL_2D",), same_as=["padding-value"])
def other_divisor(op: Op, _: Random) -> Op:
    return op.with_options(countsBorder=not op.options.get("countsBorder"))


def with_other_convention(op: Op, random: Random) -> Op:
    own = (op.options["alignCorners"], op.options["halfPixelCenters"])
    others = [pair for pair in ((False, False), (True, False), (False, True)) if pair != own]
    aligned, centred = others[random.integers(2)]
    return op.with_options(alignCorners=aligned, halfPixelCenters=centred)


@form("resize-convention", RESIZES[:1])
def bilinear(op: Op, random: Random) -> Op:
    return with_other_convention(op, random)


@form("resize-convention", RESIZES[1:])
def nearest(op: Op, random: Random) -> Op:
    return with_other_convention(op, random)


@form("resize-convention", RESIZES[1:], only="onnx")
def nearest_rounded_down(op: Op, _: Random) -> Op:
    return op.with_options(roundsDown=True)


@form("layout", sees_file_order=True)
def output_channels_first(op: Op, _: Random) -> Array:
    need(len(op.output.shape) == 4)
    return compute(op).transpose(0, 3, 1, 2)


@form("layout", (*WINDOWED, *RESIZES, "MEAN"), sees_file_order=True)
def input_channels_first(op: Op, _: Random) -> Op:
    need(len(op.inputs[0].shape) == 4)
    batch, height, width, depth = op.inputs[0].shape
    misread = op.inputs[0].data.reshape(batch, depth, height, width).transpose(0, 2, 3, 1)
    return op.with_input(0, data=misread)


@form("layout", (*CONVOLUTIONS, "FULLY_CONNECTED"), sees_file_order=True)
def weights_transposed(op: Op, _: Random) -> Op:
    weights = op.inputs[1].data
    if op.kind == "FULLY_CONNECTED":
        return op.with_input(1, data=weights.reshape(weights.shape[::-1]).T)
    return op.with_input(1, data=weights.swapaxes(1, 2).reshape(weights.shape))


@form("layout", (*CONVOLUTIONS, "TRANSPOSE_CONV"))
def kernel_flipped(op: Op, _: Random) -> Op:
    return op.with_input(1, data=op.inputs[1].data[:, ::-1, ::-1])


@form("layout", sees_file_order=True)
def output_rotated(op: Op, random: Random) -> Array:
    axes = [axis for axis, size in enumerate(op.output.shape) if size > 3]
    need(axes)
    return np.roll(compute(op), random.choice([-1, 1, 2]), random.choice(axes))


@form("layout", sees_file_order=True)
def rows_for_columns(op: Op, random: Random) -> Array | Op:
    source = op.inputs[0]
    need(len(source.shape) == len(op.output.shape) == 4)
    if random.random() < 0.5:
        return compute(op).swapaxes(1, 2)
    return op.with_input(0, data=source.data.swapaxes(1, 2).reshape(source.shape))


@form("layout", CONVOLUTIONS, sees_file_order=True)
def weights_in_other_format(op: Op, random: Random) -> Op:
    """OHWI memory read as OIHW or as HWIO, and the like."""
    weights, order = op.inputs[1].data, random.choice([(0, 3, 1, 2), (1, 2, 3, 0)])
    misread = weights.reshape(np.take(weights.shape, order)).transpose(np.argsort(order))
    return op.with_input(1, data=misread)


@form("layout", sees_file_order=True)
def output_shifted_in(op: Op, random: Random) -> Array:
    """One row or column late; the first stays empty."""
    axis = int(random.integers(1, 3))
    need(len(op.output.shape) == 4 and op.output.shape[axis] > 3)
    result = np.roll(compute(op), 1, axis)
    result.swapaxes(0, axis)[0] = op.output.zero_point
    return result


@form("layout", ("CONCATENATION",))
def operands_end_to_end(op: Op, _: Random) -> Array:
    return store_real(op, np.concatenate([tensor.real().ravel() for tensor in op.inputs]))


@form("layout", ("SUB", "CONCATENATION"))
def operands_reversed(op: Op, _: Random) -> Op:
    return replace(op, inputs=op.inputs[::-1])


@form("layout", ("SOFTMAX",))
def other_axis(op: Op, _: Random) -> Op:
    need(len(op.output.shape) > 1 and op.output.shape[-2] > 1)
    return op.with_options(axis=-2)


@form("layout", ("TRANSPOSE",))
def inverse_permutation(op: Op, _: Random) -> Array:
    return store_real(op, op.inputs[0].real().transpose(np.argsort(op.options["order"])))


@form("layout", ("DEPTH_TO_SPACE",), same_as=["attribute"])
def other_block_order(op: Op, _: Random) -> Op:
    return op.with_options(blocksLast=not op.options.get("blocksLast"))


@form("layout", ("GATHER",))
def indices_from_one(op: Op, _: Random) -> Op:
    return op.with_options(indices=np.array(op.options["indices"]) - 1)


@form("op-skipped", ("TRANSPOSE", "DEPTH_TO_SPACE"), sees_file_order=True)
def taken_for_a_reshape(op: Op, _: Random) -> Array:
    return op.inputs[0].data


@form("broadcast", ("BATCH_MATMUL",))
def first_matrix_for_all(op: Op, _: Random) -> Op:
    matrices = op.inputs[1].data
    return op.with_input(
        1, data=np.broadcast_to(matrices[(0,) * (matrices.ndim - 2)], matrices.shape)
    )


def smaller_operand(op: Op) -> tuple[int, Array]:
    position = int(op.inputs[1].size < op.inputs[0].size)
    need(1 < op.inputs[position].size < op.output.size)
    return position, op.inputs[position].data


@form("broadcast", BINARY)
def first_element_only(op: Op, _: Random) -> Op:
    position, values = smaller_operand(op)
    return op.with_input(position, data=np.full_like(values, values.flat[0]))


@form("broadcast", BINARY)
def flat_repetition(op: Op, _: Random) -> Op:
    position, values = smaller_operand(op)
    return op.with_input(position, data=np.resize(values, op.output.shape))


@form("broadcast", BINARY)
def wrong_axis(op: Op, random: Random) -> Op:
    position, values = smaller_operand(op)
    axes = [axis for axis, size in enumerate(op.output.shape) if size == values.size]
    need(len(axes) > 1)
    shape = np.ones(len(op.output.shape), int)
    shape[random.choice(axes)] = values.size
    return op.with_input(position, data=values.reshape(shape))
