"""One-op cases whose outputs are computed wrongly on purpose, in NumPy.

Each maker takes a generator and a type, and returns a Case that holds the wrong values.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from support.op_cases import (
    Case,
    Operand,
    constant,
    like,
    output_for,
    pick,
    random_operand,
    random_values,
)

FLOAT, BYTES = ["float32"], ["int8", "uint8"]
QUANTISED = [*BYTES, "int16"]
ANY = FLOAT + QUANTISED
CLAMPS = {0: (-np.inf, np.inf), 1: (0, np.inf), 2: (-1, 1), 3: (0, 6)}
FAULTS = defaultdict(list)  # cause: [(maker, type)]


def fault(cause, dtypes=ANY):
    def register(maker):
        FAULTS[cause] += [(maker, dtype) for dtype in dtypes]
        return maker

    return register


def stored(out, reals, rounding=np.rint):
    dtype = out.values.dtype
    if out.scale is None:
        return replace(out, values=np.asarray(reals).astype(dtype))
    steps = rounding(np.asarray(reals) / out.scale) + out.zero_point
    return replace(out, values=steps.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype))


def with_values(case, values):
    return replace(case, outputs=[replace(case.outputs[0], values=np.ascontiguousarray(values))])


def off_centre(rng, shape, dtype):
    """An operand whose zero point, if it may have one, is far from 0 and from the ends."""
    operand = random_operand(rng, shape, dtype)
    if dtype not in BYTES:
        return operand
    return replace(operand, zero_point=int(rng.integers(20, 90)) * (-1 if dtype == "int8" else 1))


def windows(x, size, stride=1, dilation=1, before=None, outputs=None, **fill):
    """[batch, row, column, tap, channel], for SAME padding unless `before` says otherwise."""
    outputs = outputs or -(-x.shape[1] // stride)
    if before is None:
        before = max((outputs - 1) * stride + (size - 1) * dilation + 1 - x.shape[1], 0) // 2
    padded = np.pad(x, [(0, 0), (before, 8), (before, 8), (0, 0)], **fill)
    starts = np.arange(outputs) * stride
    taps = [(row * dilation, column * dilation) for row in range(size) for column in range(size)]
    return np.stack([padded[:, starts + row][:, :, starts + column] for row, column in taps], 3)


class Layer:
    """A convolution, a depthwise one or a dense layer, whose parts a maker can replace."""

    def __init__(self, rng, dtype, kind=None, stride=1, dilation=1, activation=None):
        self.kind = kind or pick(rng, ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"])
        self.stride, self.dilation = stride, dilation
        self.activation = pick(rng, [0, 1]) if activation is None else activation
        shape = {
            "CONV_2D": (6, 3, 3, 4),
            "DEPTHWISE_CONV_2D": (1, 3, 3, 4),
            "FULLY_CONNECTED": (12, 37),
        }[self.kind]
        axis = 3 * (self.kind == "DEPTHWISE_CONV_2D")
        self.input = off_centre(rng, (4, 37) if len(shape) == 2 else (1, 8, 8, 4), dtype)
        values = random_values(rng, shape, "int8" if dtype == "int16" else dtype)
        scales = rng.uniform(0.002, 0.01, shape[axis]).astype("float32")
        if dtype == "float32":
            self.weights = constant(values, dtype)
        else:
            scale, zero = (float(scales[0]), 119) if dtype == "uint8" else (scales, 0)
            self.weights = Operand(values, scale, zero, axis, is_constant=True)
        self.take_input(self.input, rng)

    def take_input(self, operand, rng):
        """Also draws a bias, and an output range, that suit it."""
        self.input, dtype = operand, operand.values.dtype.name
        sums = self.terms().sum(-1)
        bias = rng.normal(0, sums.std() / 2, sums.shape[-1]) - sums.mean() / 2
        if dtype == "float32":
            self.bias = constant(bias, dtype)
        else:
            unit = operand.scale * np.float64(self.weights.scale)
            wide = "int64" if dtype == "int16" else "int32"
            self.bias = constant(np.rint(bias / unit), wide, scale=unit)
        self.output = output_for(rng, self.reals(), dtype)

    def terms(self, x=None, w=None, **geometry):
        """The products behind each output, along the last axis."""
        x = self.input.reals() if x is None else x
        w = self.weights.reals() if w is None else w
        if self.kind == "FULLY_CONNECTED":
            return x[:, None] * w
        cells = windows(x, 3, **{"stride": self.stride, "dilation": self.dilation, **geometry})
        if self.kind == "DEPTHWISE_CONV_2D":
            return (cells * w.reshape(9, -1)).swapaxes(3, 4)
        return cells.reshape(*cells.shape[:3], 1, -1) * w.reshape(len(w), -1)

    def reals(self, sums=None, bias=1.0, gain=1.0, activation=None, **changes):
        sums = self.terms(**changes).sum(-1) if sums is None else sums
        clamp = CLAMPS[self.activation if activation is None else activation]
        return np.clip((sums + bias * self.bias.reals()) * gain, *clamp)

    def case(self, reals=None, rounding=np.rint, **changes):
        reals = self.reals(**changes) if reals is None else reals
        fields = {"fusedActivationFunction": self.activation}
        if self.kind != "FULLY_CONNECTED":
            fields |= {"strideH": self.stride, "strideW": self.stride}
            fields |= {"dilationHFactor": self.dilation, "dilationWFactor": self.dilation}
        options = self.kind.title().replace("_", "") + "Options"
        inputs = [self.input, self.weights, self.bias]
        return Case(self.kind, inputs, [stored(self.output, reals, rounding)], options, fields)


def convolution(rng, dtype, **options):
    return Layer(rng, dtype, pick(rng, ["CONV_2D", "DEPTHWISE_CONV_2D"]), **options)


def layer_with_large_terms(rng, dtype):
    """Its sums could pass 65504 on their way, in some order."""
    layer = Layer(rng, dtype, "CONV_2D", activation=1)
    layer.take_input(replace(layer.input, values=layer.input.values * 5000), rng)
    return layer


def pool(op, x, reals, stride=2):
    fields = {"filterHeight": 3, "filterWidth": 3, "strideH": stride, "strideW": stride}
    return Case(op, [x], [stored(like(x), reals)], "Pool2DOptions", fields)


def binary(rng, dtype, op, shape, wrong):
    """`wrong` gets the function and the two operands."""
    function = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}[op]
    a, b = off_centre(rng, (1, 6, 6, 6), dtype), off_centre(rng, shape, dtype)
    if a.scale:
        b = replace(b, scale=float(np.float32(a.scale * 0.6)))
    out = output_for(rng, function(a.reals(), b.reals()), dtype)
    return Case(op, [a, b], [stored(out, wrong(function, a, b))], op.title() + "Options")


def softmax(logits, axis=-1):
    powers = np.exp(logits - logits.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def softmax_case(rng, dtype, beta, wrong):
    x = random_operand(rng, (6, 10), dtype)
    x = replace(x, scale=x.scale and 1 / 64)
    out = like(x) if dtype == "float32" else Operand(x.values, 1 / 256, -128 * (dtype == "int8"))
    return Case("SOFTMAX", [x], [stored(out, wrong(x.reals()))], "SoftmaxOptions", {"beta": beta})


def mean_case(rng, x, reals):
    out = output_for(rng, np.append(x.reals().mean((1, 2)), reals), x.values.dtype)
    return Case("MEAN", [x, constant([1, 2])], [stored(out, reals)], "ReducerOptions")


def other_sign(operand):
    name = operand.values.dtype.name
    return replace(operand, values=operand.values.view(name[1:] if name[0] == "u" else "u" + name))


@fault("signedness", QUANTISED)
def maximum_of_other_sign(rng, dtype):
    x = off_centre(rng, (1, 8, 8, 4), dtype)
    flipped = other_sign(x).values
    largest = windows(flipped, 3, 2, constant_values=np.iinfo(flipped.dtype).min).max(3)
    return with_values(pool("MAX_POOL_2D", x, 0), largest.view(dtype))


@fault("signedness", QUANTISED)
def weights_of_other_sign(rng, dtype):
    layer = Layer(rng, dtype, activation=0)
    layer.output = output_for(rng, layer.reals(w=other_sign(layer.weights).reals()), dtype)
    return layer.case(w=other_sign(layer.weights).reals())


@fault("signedness", QUANTISED)
def input_of_other_sign(rng, dtype):
    return binary(rng, dtype, "ADD", (6,), lambda add, a, b: add(other_sign(a).reals(), b.reals()))


@fault("zero-point", BYTES)
def input_zero_point_ignored(rng, dtype):
    layer = Layer(rng, dtype)
    return layer.case(x=replace(layer.input, zero_point=0).reals())


@fault("zero-point", QUANTISED)
def weight_zero_point_off(rng, dtype):
    layer = Layer(rng, dtype)
    return layer.case(w=replace(layer.weights, zero_point=layer.weights.zero_point + 7).reals())


@fault("zero-point", ["uint8"])
def zero_point_off_until_nearly_all_saturate(rng, dtype):
    """Only the last few results tell the wrong zero point from its neighbours."""
    values = np.append(rng.integers(200, 256, 40000), np.arange(100, 200, 3)).astype(dtype)
    x = Operand(values, 1.0, 251)
    out = Operand(values, 0.1, 0)
    return Case("QUANTIZE", [x], [stored(out, replace(x, zero_point=97).reals())])


@fault("zero-point", QUANTISED)
def output_zero_point_off(rng, dtype):
    layer = Layer(rng, dtype)
    steps = pick(rng, [-9, 1, 23]) * (40 if dtype == "int16" else 1)
    return layer.case(layer.reals() + steps * layer.output.scale)


@fault("zero-point", QUANTISED)
def maximum_one_step_low(rng, dtype):
    """A maximum has no fraction to cut off, so this is no truncation."""
    x = off_centre(rng, (1, 8, 8, 4), dtype)
    return pool(
        "MAX_POOL_2D", x, windows(x.reals(), 3, 2, constant_values=-np.inf).max(3) - x.scale
    )


@fault("scale")
def result_with_gain(rng, dtype):
    return Layer(rng, dtype).case(gain=pick(rng, [rng.uniform(0.3, 0.9), rng.uniform(1.1, 2)]))


@fault("scale")
def operand_with_gain(rng, dtype):
    gain = rng.uniform(1.2, 1.9)
    return binary(rng, dtype, "ADD", (1, 6, 6, 6), lambda f, a, b: f(a.reals(), gain * b.reals()))


@fault("scale", BYTES)
def concatenation_not_rescaled(rng, dtype):
    a, b = (random_operand(rng, (4, 9), dtype) for _ in range(2))
    out = replace(a, values=np.concatenate([a.values, b.values]))
    return Case("CONCATENATION", [a, b], [out], "ConcatenationOptions")


@fault("per-channel-scale", ["int8", "int16"])
def one_scale_for_all(rng, dtype):
    layer = Layer(rng, dtype)
    scales = layer.weights.scale
    return layer.case(gain=pick(rng, scales) / scales.astype("float64"))


@fault("per-channel-scale", ["int8"])
def scales_along_input_channels(rng, dtype):
    layer = Layer(rng, dtype, "CONV_2D")
    return layer.case(w=layer.weights.values * layer.weights.scale[:4].astype("float64"))


@fault("bias")
def bias_lost_or_doubled(rng, dtype):
    return Layer(rng, dtype).case(bias=pick(rng, [0, 2]))


@fault("activation")
def activation_replaced(rng, dtype):
    layer = Layer(rng, dtype, activation=pick(rng, [1, 2, 3]))
    layer.output = output_for(rng, layer.reals(activation=0), dtype)
    return layer.case(activation=2 if layer.activation == 1 else 0)


@fault("padding-value", BYTES)
def padded_with_stored_zero(rng, dtype):
    layer = convolution(rng, dtype)
    return layer.case(constant_values=-layer.input.zero_point * layer.input.scale)


@fault("padding-value")
def padded_with_edge(rng, dtype):
    return convolution(rng, dtype, stride=pick(rng, [1, 2])).case(mode="edge")


@fault("padding-value")
def pad_with_other_value(rng, dtype):
    x, pads = off_centre(rng, (1, 5, 5, 3), dtype), [[0, 0], [0, 2], [1, 1], [0, 0]]
    out = replace(x, values=np.pad(x.values, pads, constant_values=pick(rng, [3, 11])))
    return Case("PAD", [x, constant(pads)], [out])


@fault("padding-value", BYTES)
def blocks_padded_with_stored_zero(rng, dtype):
    x, pads = off_centre(rng, (1, 6, 6, 3), dtype), [[2, 2], [0, 2]]
    padded = np.pad(x.values, [[0, 0], *pads, [0, 0]])
    blocks = np.concatenate([padded[:, row::2, column::2] for row in (0, 1) for column in (0, 1)])
    operands = [x, constant([2, 2]), constant(pads)]
    return Case("SPACE_TO_BATCH_ND", operands, [replace(x, values=blocks)])


@fault("window-geometry")
def padded_on_other_side(rng, dtype):
    return convolution(rng, dtype, stride=2).case(before=1)


@fault("window-geometry")
def stride_ignored(rng, dtype):
    return convolution(rng, dtype, stride=2).case(stride=1, outputs=4, before=pick(rng, [0, 1]))


@fault("window-geometry")
def dilation_ignored(rng, dtype):
    return convolution(rng, dtype, dilation=2).case(dilation=1, before=pick(rng, [1, 2]))


@fault("window-geometry")
def padding_in_divisor(rng, dtype):
    x = off_centre(rng, (1, 8, 8, 4), dtype)
    return pool("AVERAGE_POOL_2D", x, windows(x.reals(), 3, 2).mean(3))


@fault("window-geometry")
def window_one_short(rng, dtype):
    x = off_centre(rng, (1, 8, 8, 4), dtype)
    cells = windows(x.reals(), 2, before=1, constant_values=np.nan)
    op, statistic = pick(rng, [("MAX_POOL_2D", np.nanmax), ("AVERAGE_POOL_2D", np.nanmean)])
    return pool(op, x, statistic(cells, 3), stride=1)


@fault("window-geometry")
def transposed_cropped_on_other_side(rng, dtype):
    layer = Layer(rng, dtype, "CONV_2D", activation=0)
    whole = np.zeros((1, 17, 17, 6))
    for row, column in np.ndindex(3, 3):
        part = layer.input.reals() @ layer.weights.reals()[:, row, column].T
        whole[:, row : row + 16 : 2, column : column + 16 : 2] += part
    out = stored(layer.output, layer.reals(whole[:, 1:, 1:]))
    inputs = [constant(out.shape), layer.weights, layer.input, layer.bias]
    strides = {"strideH": 2, "strideW": 2}
    return Case("TRANSPOSE_CONV", inputs, [out], "TransposeConvOptions", strides)


@fault("resize-convention")
def bilinear_without_half_pixels(rng, dtype):
    x = random_operand(rng, (1, 4, 4, 2), dtype)
    weights = np.stack([np.interp(np.arange(9) * 4 / 9, range(4), row) for row in np.eye(4)])
    out = stored(like(x), np.einsum("nhwc,hy,wx->nyxc", x.reals(), weights, weights))
    fields = {"halfPixelCenters": True}
    return Case("RESIZE_BILINEAR", [x, constant([9, 9])], [out], "ResizeBilinearOptions", fields)


@fault("resize-convention")
def nearest_rounded_up(rng, dtype):
    x = random_operand(rng, (1, 4, 4, 2), dtype)
    picks = np.ceil(np.arange(9) * 4 / 9).clip(0, 3).astype(int)
    out = replace(x, values=x.values[:, picks][:, :, picks])
    return Case("RESIZE_NEAREST_NEIGHBOR", [x, constant([9, 9])], [out])


@fault("layout")
def result_channels_first(rng, dtype):
    layer = convolution(rng, dtype)
    return layer.case(layer.reals().transpose(0, 3, 1, 2).reshape(layer.reals().shape))


@fault("layout")
def result_rolled(rng, dtype):
    layer = Layer(rng, dtype)
    return layer.case(np.roll(layer.reals(), pick(rng, [1, 3]), -1))


@fault("layout")
def kernel_flipped(rng, dtype):
    layer = convolution(rng, dtype)
    return layer.case(w=layer.weights.reals()[:, ::-1, ::-1])


@fault("layout")
def operands_swapped(rng, dtype):
    return binary(rng, dtype, "SUB", (6,), lambda f, a, b: f(b.reals(), a.reals()))


@fault("layout", FLOAT + BYTES)
def softmax_along_other_axis(rng, dtype):
    return softmax_case(rng, dtype, 1.0, lambda logits: softmax(logits, 0))


@fault("broadcast")
def first_element_only(rng, dtype):
    return binary(rng, dtype, "MUL", (6,), lambda f, a, b: f(a.reals(), b.reals()[0]))


@fault("broadcast")
def along_wrong_axis(rng, dtype):
    return binary(rng, dtype, "ADD", (6,), lambda f, a, b: f(a.reals(), b.reals()[:, None]))


@fault("broadcast")
def repeated_flat(rng, dtype):
    def wrong(function, a, b):
        return function(a.reals(), np.resize(b.reals(), a.shape))

    return binary(rng, dtype, "MUL", (1, 6, 6, 1), wrong)


@fault("broadcast", FLOAT)
def comparison_that_is_mostly_true(rng, dtype):
    a, b = Operand(rng.normal(0, 1, (40, 12)).astype(dtype)), np.linspace(-0.5, 2, 12, dtype=dtype)
    return Case("GREATER", [a, Operand(b)], [Operand(a.values > b[0])])


@fault("attribute", FLOAT + BYTES)
def other_beta(rng, dtype):
    beta, used = pick(rng, [(1.7, 1.0), (1.0, rng.uniform(1.3, 2))])
    return softmax_case(rng, dtype, beta, lambda logits: softmax(used * logits))


@fault("attribute")
def other_mirror(rng, dtype):
    x, pads = random_operand(rng, (5, 6), dtype), [[1, 1], [1, 1]]
    out = replace(x, values=np.pad(x.values, pads, "symmetric"))
    return Case("MIRROR_PAD", [x, constant(pads)], [out], "MirrorPadOptions")


@fault("attribute", FLOAT)
def adjoint_ignored(rng, dtype):
    a, b = (random_operand(rng, (2, 5, 5), dtype) for _ in range(2))
    out = stored(a, a.reals() @ b.reals())
    return Case("BATCH_MATMUL", [a, b], [out], "BatchMatMulOptions", {"adjY": True})


@fault("partial-sum")
def prefix_of_terms(rng, dtype):
    layer = Layer(rng, dtype)
    terms = layer.terms()
    return layer.case(sums=terms[..., : rng.integers(2, terms.shape[-1])].sum(-1))


@fault("partial-sum", FLOAT)
def prefix_whose_next_term_is_nearly_always_zero(rng, dtype):
    layer = Layer(rng, dtype, "FULLY_CONNECTED", activation=0)
    x = random_values(rng, (2000, 37), dtype)
    x[1:, 23] = 0
    layer.take_input(Operand(x), rng)
    return layer.case(sums=layer.terms()[..., :23].sum(-1))


@fault("partial-sum")
def one_pixel_a_row(rng, dtype):
    layer = Layer(rng, dtype, "FULLY_CONNECTED")
    layer.weights = replace(layer.weights, values=layer.weights.values[:, :36].copy())
    layer.take_input(replace(layer.input, values=layer.input.values[:, :36].copy()), rng)
    case = layer.case(x=np.pad(layer.input.reals().reshape(12, 12)[:4], [(0, 0), (0, 24)]))
    image = replace(layer.input, values=layer.input.values.reshape(4, 1, 3, 12))
    return replace(case, inputs=[image, *case.inputs[1:]])


@fault("partial-sum")
def last_channel_dropped(rng, dtype):
    layer = Layer(rng, dtype, "CONV_2D")
    return layer.case(w=layer.weights.reals() * [1, 1, 1, 0])


@fault("partial-sum")
def mean_of_a_prefix(rng, dtype):
    x = random_operand(rng, (1, 5, 5, 24), dtype)
    kept = rng.integers(3, 22)
    return mean_case(rng, x, x.reals().reshape(1, 25, 24)[:, :kept].sum(1) / pick(rng, [25, kept]))


@fault("op-skipped")
def copy_of_an_operand(rng, dtype):
    case = binary(rng, dtype, "ADD", (6,), lambda _, a, b: a.reals())
    return pick(rng, [case, with_values(case, case.inputs[0].values)])


@fault("truncation", BYTES)
def cut_off(rng, dtype):
    return convolution(rng, dtype).case(rounding=pick(rng, [np.floor, np.trunc]))


@fault("truncation", QUANTISED)
def quantised_downward(rng, dtype):
    x = random_operand(rng, (8, 16), "float32")
    return Case("QUANTIZE", [x], [stored(output_for(rng, x.values, dtype), x.reals(), np.floor)])


@fault("saturation", ["int8"])
def pairs_clip(rng, dtype):
    layer = Layer(rng, dtype, "CONV_2D")
    unsigned = layer.input.values + 128.0
    terms = layer.terms(
        unsigned, layer.weights.values, constant_values=layer.input.zero_point + 128
    )
    pairs = terms[..., ::2] + terms[..., 1::2]
    lost = (pairs - pairs.clip(-32768, 32767)).sum(-1) * layer.bias.scale
    return layer.case(sums=layer.terms().sum(-1) - lost)


@fault("integer-overflow", BYTES)
def accumulator_of_16_bits(rng, dtype):
    layer = Layer(rng, dtype, "CONV_2D", activation=0)
    sums = np.rint(layer.reals() / layer.bias.scale).astype("int64")
    return layer.case(sums.astype("int16") * layer.bias.scale)


@fault("integer-overflow", QUANTISED)
def result_wraps(rng, dtype):
    layer = Layer(rng, dtype, activation=0)
    layer.output = replace(layer.output, scale=layer.output.scale / 4)
    steps = np.rint(layer.reals() / layer.output.scale).astype("int64") + layer.output.zero_point
    return with_values(layer.case(), steps.astype(dtype))


@fault("integer-overflow", ["int64"])
def product_in_32_bits(rng, dtype):
    a, b = (Operand(rng.integers(1, 200000, 20)) for _ in range(2))
    return Case("MUL", [a, b], [Operand((a.values * b.values).astype("int32").astype(dtype))])


@fault("fp16-overflow", FLOAT)
def product_passes_fp16(rng, dtype):
    a, b = (Operand(rng.normal(0, 250, 60).astype(dtype)) for _ in range(2))
    with np.errstate(over="ignore"):
        return Case("MUL", [a, b], [stored(a, (a.values * b.values).astype("float16"))])


@fault("fp16-overflow", FLOAT)
def sum_of_a_mean_passes_fp16(rng, dtype):
    x = Operand((rng.uniform(0, 1, (1, 6, 6, 16)) * np.linspace(500, 6000, 16)).astype(dtype))
    with np.errstate(over="ignore"):
        sums = x.values.astype("float16").reshape(1, 36, 16).cumsum(1)[:, -1]
    return mean_case(rng, x, sums / np.float16(36))


@fault("cancellation", FLOAT)
def softmax_without_maximum(rng, dtype):
    x = Operand((rng.normal(0, 2, (6, 10)) + np.linspace(0, 120, 6)[:, None]).astype(dtype))
    with np.errstate(all="ignore"):
        out = stored(x, np.exp(x.values) / np.exp(x.values).sum(1, keepdims=True))
    return Case("SOFTMAX", [x], [out], "SoftmaxOptions", {"beta": 1.0})


@fault("non-finite", FLOAT)
def scattered_nan(rng, dtype):
    layer = Layer(rng, dtype)
    reals = layer.reals()
    reals.flat[rng.choice(reals.size, 3)] = pick(rng, [np.nan, np.inf])
    return layer.case(reals)


@fault("non-finite", FLOAT)
def nan_among_large_sums_in_float32(rng, dtype):
    layer = layer_with_large_terms(rng, dtype)
    reals = layer.reals()
    reals.flat[rng.choice(reals.size, 9)] = np.nan
    return layer.case(reals)


@fault("partial-write", FLOAT)
def zeros_among_large_sums_in_float32(rng, dtype):
    layer = layer_with_large_terms(rng, dtype)
    return layer.case(layer.reals() * (np.arange(6) < 4))


@fault("partial-write")
def margins_unwritten(rng, dtype):
    case = convolution(rng, dtype, activation=0).case()
    values = case.outputs[0].values.copy()
    values[:, 6:] = values[:, :, 6:] = case.outputs[0].zero_point
    return with_values(case, values)


@fault("partial-write")
def tail_unwritten(rng, dtype):
    case = convolution(rng, dtype, activation=0).case()
    values = case.outputs[0].values.copy()
    pick(
        rng, [values[..., -1:], values[:, -3:], values.reshape(-1)[-37:], values[:, 2:5, 4:]]
    ).fill(0)
    return with_values(case, values)
