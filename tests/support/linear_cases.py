"""Seeded one-op cases for the ops with weights, with NumPy's results in their outputs."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.op_cases import (
    LITERT,
    Case,
    constant,
    output_for,
    pick,
    random_operand,
    random_shape,
)
from support.program import RUNTIMES

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
CLAMPS = {0: (-np.inf, np.inf), 1: (0, np.inf), 2: (-1, 1), 3: (0, 6)}


@dataclass(frozen=True)
class Types:
    input: str
    weights: str
    bias: str
    runtimes: tuple = tuple(RUNTIMES)

    def __str__(self):
        return f"{self.input}-{self.weights}-{self.bias}"


FLOAT = Types("float32", "float32", "float32")
INT8 = Types("int8", "int8", "int32")
UINT8 = Types("uint8", "uint8", "int32", LITERT)
INT16 = Types("int16", "int8", "int64")
INT16_BIAS32 = Types("int16", "int8", "int32")
DYNAMIC = Types("float32", "int8", "float32", LITERT)
INT16_WEIGHTS = Types("int16", "int16", "int64")
INT4 = Types("int8", "int4", "int32")
DYNAMIC_INT4 = Types("float32", "int4", "float32", LITERT)


def random_weights(rng, shape, types, axis, per_channel=None):
    """Scaled so that the op's results are a few units large."""
    typical = (shape[axis] / np.prod(shape)) ** 0.5
    if types.weights == "float32":
        return constant(rng.normal(0, typical, shape), "float32")
    if types.weights == "uint8":
        zero_point = int(rng.integers(100, 156))
        return constant(
            rng.integers(0, 256, shape), "uint8", scale=typical / 64, zero_point=zero_point
        )
    if per_channel is None:
        per_channel = rng.random() < 0.6
    limit = {"int4": 7, "int8": 127, "int16": 2000}[types.weights]
    scale = 2 * typical / limit * rng.uniform(0.5, 1.5, shape[axis] if per_channel else None)
    values = rng.integers(-limit, limit + 1, shape)
    dtype = "int16" if types.weights == "int16" else "int8"
    return constant(values, dtype, scale=np.float32(scale), axis=axis if per_channel else 0)


def packed_int4(weights):
    nibbles = weights.values.astype(np.uint8).ravel() & 15
    nibbles = np.pad(nibbles, (0, nibbles.size % 2))

    def add(graph):
        buffer = graph.model.buffer((nibbles[::2] | nibbles[1::2] << 4).tobytes())
        return graph.tensor(weights.shape, "int4", buffer=buffer, **weights.quant)

    return add


def holding(result, reals):
    """The output, with the nearest stored values to `reals`."""
    dtype = result.values.dtype
    if result.scale is not None:
        limits = np.iinfo(dtype)
        reals = np.clip(np.round(reals / result.scale) + result.zero_point, limits.min, limits.max)
    return replace(result, values=reals.astype(dtype))


def weighted_case(rng, op, options, types, x, weights, sums, needs_bias=True, **fields):
    """Adds a bias and an activation to `sums`, and fits the output to the result."""
    bias = None
    if needs_bias or rng.random() < 0.7:
        reals = rng.normal(0, sums.std() / 2 + 1e-3, sums.shape[-1])
        bias = constant(reals, "float32")
        if types.bias != "float32":
            scale = np.float32(x.scale) * np.float32(weights.scale)
            bias = constant(np.round(reals / scale), types.bias, scale=scale)
        sums = sums + bias.reals()
    activation = pick(rng, [0, 0, 0, 1, 2, 3])
    # An output somewhat wider than the clamp, so that the clamp's own rounding shows.
    low, high = CLAMPS[activation]
    result = output_for(rng, np.clip(sums, 1.2 * low - 0.1, 1.2 * high), types.input)
    result = holding(result, np.clip(sums, low, high))
    names_bias_type = types.input == "int16" and (types.bias == "int32" or rng.random() < 0.5)
    if names_bias_type and op != "DEPTHWISE_CONV_2D":
        fields["quantizedBiasType"] = getattr(schema.TensorType, types.bias.upper())
    stored = packed_int4(weights) if types.weights == "int4" else weights
    fields["fusedActivationFunction"] = activation
    return Case(op, [x, stored, bias], [result], options, fields, types.runtimes)


@dataclass
class Window:
    lengths: list  # of the longer side: the input, or a transposed convolution's output
    sizes: list
    strides: list
    dilations: list
    padding: int

    @staticmethod
    def random(rng, axes=2, max_dilation=3):
        sizes, strides = (rng.integers(1, limit, axes) for limit in (5, 4))
        dilations = rng.integers(1, max_dilation + 1, axes) ** rng.integers(2)
        padding = pick(rng, [SAME, VALID])
        shortest = (sizes - 1) * dilations + 1 if padding == VALID else 1
        lengths = shortest + rng.integers(0, 18 // axes, axes)
        return Window(*(v.tolist() for v in (lengths, sizes, strides, dilations)), padding)

    def axis(self, index):
        """For each position and tap, the element that it touches, which may be outside."""
        length, stride = self.lengths[index], self.strides[index]
        taps = np.arange(self.sizes[index]) * self.dilations[index]
        starts = np.arange(0, length if self.padding == SAME else length - taps[-1], stride)
        return starts[:, None] + taps - max(starts[-1] + taps[-1] + 1 - length, 0) // 2

    @property
    def positions(self):
        return [len(self.axis(index)) for index in range(len(self.sizes))]

    def taps(self):
        """Per tap: its index, the positions at which it is inside, and the elements it touches."""
        for tap in product(*map(range, self.sizes)):
            touched = [self.axis(index)[:, k] for index, k in enumerate(tap)]
            inside = [(t >= 0) & (t < n) for t, n in zip(touched, self.lengths, strict=True)]
            elements = [t[mask] for t, mask in zip(touched, inside, strict=True)]
            yield tap, (slice(None), *np.ix_(*inside)), (slice(None), *np.ix_(*elements))

    def fields(self, dilated=True):
        letters = "DHW"[-len(self.sizes) :]
        fields = {"padding": self.padding}
        for letter, stride, dilation in zip(letters, self.strides, self.dilations, strict=True):
            fields[f"stride{letter}"] = stride
            if dilated:
                fields[f"dilation{letter}Factor"] = dilation
        return fields


def convolve(x, weights, window):
    """`weights` are [taps..., inputs of a group, outputs]."""
    groups = x.shape[-1] // weights.shape[-2]
    sums = np.zeros((len(x), *window.positions, weights.shape[-1]))
    for tap, positions, elements in window.taps():
        parts = zip(
            np.split(x[elements], groups, -1), np.split(weights[tap], groups, -1), strict=True
        )
        sums[positions] += np.concatenate([values @ matrix for values, matrix in parts], -1)
    return sums


def convolve_transposed(x, weights, window):
    sums = np.zeros((len(x), *window.lengths, weights.shape[-1]))
    for tap, positions, elements in window.taps():
        sums[elements] += x[positions] @ weights[tap]
    return sums


def random_image(rng, lengths, channels, types):
    return random_operand(rng, (pick(rng, [1, 1, 2]), *lengths, channels), types.input)


def random_channels(rng):
    return pick(rng, [1, 2, 3, 5, 8, 11, 16, 19])


def conv_2d(rng, types, groups=1):
    window, inputs = Window.random(rng), random_channels(rng)
    x = random_image(rng, window.lengths, groups * inputs, types)
    shape = (groups * random_channels(rng), *window.sizes, inputs)
    weights = random_weights(rng, shape, types, 0, per_channel=groups > 1 or None)
    sums = convolve(x.reals(), weights.reals().transpose(1, 2, 3, 0), window)
    return weighted_case(
        rng, "CONV_2D", "Conv2DOptions", types, x, weights, sums, **window.fields()
    )


def grouped_conv_2d(rng, types):
    return conv_2d(rng, types, groups=pick(rng, [2, 3]))


def depthwise_conv_2d(rng, types):
    window, inputs, multiplier = Window.random(rng), random_channels(rng), pick(rng, [1, 1, 2, 3])
    x = random_image(rng, window.lengths, inputs, types)
    shape = (1, *window.sizes, inputs * multiplier)
    weights = random_weights(rng, shape, types, 3, per_channel=types == DYNAMIC or None)
    sums = convolve(x.reals(), weights.reals().transpose(1, 2, 0, 3), window)
    fields = {**window.fields(), "depthMultiplier": multiplier}
    return weighted_case(
        rng, "DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions", types, x, weights, sums, **fields
    )


def _with_output_shape(case):
    x, weights, bias = case.inputs
    return replace(
        case, inputs=[constant(case.outputs[0].shape), weights, x, bias][: 3 + bool(bias)]
    )


def transpose_conv(rng, types):
    window, inputs = Window.random(rng, max_dilation=1), random_channels(rng)
    x = random_image(rng, window.positions, inputs, types)
    weights = random_weights(rng, (random_channels(rng), *window.sizes, inputs), types, 0)
    sums = convolve_transposed(x.reals(), weights.reals().transpose(1, 2, 3, 0), window)
    operands = (types, x, weights, sums, False)
    case = weighted_case(
        rng, "TRANSPOSE_CONV", "TransposeConvOptions", *operands, **window.fields(dilated=False)
    )
    return _with_output_shape(case)


def conv_3d(rng, types):
    window, inputs = Window.random(rng, axes=3, max_dilation=2), random_channels(rng)
    x = random_image(rng, window.lengths, inputs, types)
    weights = random_weights(rng, (*window.sizes, inputs, random_channels(rng)), types, 4)
    sums = convolve(x.reals(), weights.reals(), window)
    case = weighted_case(
        rng, "CONV_3D", "Conv3DOptions", types, x, weights, sums, **window.fields()
    )
    return replace(case, runtimes=LITERT)


def conv_3d_transpose(rng, types):
    window, inputs = Window.random(rng, axes=3, max_dilation=2), random_channels(rng)
    x = random_image(rng, window.positions, inputs, types)
    weights = random_weights(rng, (*window.sizes, random_channels(rng), inputs), types, 3)
    sums = convolve_transposed(x.reals(), weights.reals().swapaxes(3, 4), window)
    case = weighted_case(
        rng, "CONV_3D_TRANSPOSE", "Conv3DOptions", types, x, weights, sums, **window.fields()
    )
    return replace(_with_output_shape(case), runtimes=LITERT)


def fully_connected(rng, types):
    depth, units = pick(rng, [1, 6, 7, 32, 50, 301]), pick(rng, [1, 3, 8, 21, 260])
    rows, keeps_dims = random_shape(rng, 1, 3, 4), rng.random() < 0.4
    flattens = not keeps_dims and depth % 2 == 0 and rng.random() < 0.5
    x = random_operand(rng, (*rows, 2, depth // 2) if flattens else (*rows, depth), types.input)
    weights = random_weights(rng, (units, depth), types, 0)
    sums = x.reals().reshape((*rows, depth) if keeps_dims else (-1, depth)) @ weights.reals().T
    fields = {"keepNumDims": keeps_dims, "asymmetricQuantizeInputs": rng.random() < 0.5}
    case = weighted_case(
        rng, "FULLY_CONNECTED", "FullyConnectedOptions", types, x, weights, sums, False, **fields
    )
    tflm_refuses = types == INT16_WEIGHTS or (types == INT4 and np.ndim(weights.scale) > 0)
    return replace(case, runtimes=LITERT) if tflm_refuses else case


def batch_matmul(rng, types):
    rows, depth, columns = (pick(rng, [1, 2, 5, 9, 35]) for _ in range(3))
    batch, adjoints = random_shape(rng, 0, 3, 3), (rng.random(2) < 0.4).tolist()

    def shape(matrix, is_adjoint):
        leading = [pick(rng, [1, n, n]) for n in batch[pick(rng, [0, 0, 1, 3]) :]]
        return (*leading, *(matrix[::-1] if is_adjoint else matrix))

    left = random_operand(rng, shape((rows, depth), adjoints[0]), types.input)
    right_shape = shape((depth, columns), adjoints[1])
    axis = len(right_shape) - 1 - adjoints[1]
    if types == DYNAMIC:
        right = random_weights(rng, right_shape, types, axis)
    else:
        right = random_operand(rng, right_shape, types.weights, is_constant=rng.random() < 0.5)
        if types.input == "int16" or rng.random() < 0.5:
            right.zero_point = 0
    a, b = (
        operand.reals().swapaxes(-1, -2) if is_adjoint else operand.reals()
        for operand, is_adjoint in zip((left, right), adjoints, strict=True)
    )
    fields = {"adjX": adjoints[0], "adjY": adjoints[1]}
    fields["asymmetricQuantizeInputs"] = rng.random() < 0.5
    runtimes = types.runtimes if types.input == types.weights else LITERT
    if types == DYNAMIC and sum(n > 1 for n in (a @ b).shape[:-2]) > 1:
        runtimes = ["litert:xnnpack"]  # the others have a defect here, which has its own test
    result = holding(output_for(rng, a @ b, types.input), a @ b)
    return Case("BATCH_MATMUL", [left, right], [result], "BatchMatMulOptions", fields, runtimes)


def pool(rng, op, types, statistic):
    window = Window.random(rng, max_dilation=1)
    x = random_image(rng, window.lengths, random_channels(rng), types)
    cells = np.full((np.prod(window.sizes), len(x.values), *window.positions, x.shape[-1]), np.nan)
    for cell, (_, positions, elements) in zip(cells, window.taps(), strict=True):
        cell[positions] = x.reals()[elements]
    activation = pick(rng, [0, 0, 0, 1, 2, 3])
    fields = {
        **window.fields(dilated=False),
        "filterHeight": window.sizes[0],
        "filterWidth": window.sizes[1],
        "fusedActivationFunction": activation,
    }
    result = holding(x, np.clip(statistic(cells, axis=0), *CLAMPS[activation]))
    return Case(op, [x], [result], "Pool2DOptions", fields, types.runtimes)


def average_pool_2d(rng, types):
    return pool(rng, "AVERAGE_POOL_2D", types, np.nanmean)


def max_pool_2d(rng, types):
    return pool(rng, "MAX_POOL_2D", types, np.nanmax)


def l2_pool_2d(rng, types):
    return pool(rng, "L2_POOL_2D", types, lambda cells, axis: np.nanmean(cells**2, axis) ** 0.5)


def typed(maker, all_types):
    """One maker of a single argument for each of the types."""

    def bind(types):
        def bound(rng):
            return maker(rng, types)

        bound.__name__ = f"{maker.__name__} {types}"
        return bound

    return [bind(types) for types in all_types]
