"""Makers of random convolutions, pools and matrix products, for onnx_cases."""

from dataclasses import replace

import numpy as np

from support.onnx_cases import ORT, Case, Quantized, constant
from support.op_cases import pick, random_values, seeded

OPENVINO = "openvino,precision=fp32"
BYTES = [("uint8", "uint8"), ("uint8", "int8"), ("int8", "int8")]


def cases_of(makers, count):
    """OpenVINO refuses an input that is left out, unless it is left off the list."""
    cases = seeded(makers, count)
    for case in cases:
        while case.inputs[-1] is None:
            case.inputs = case.inputs[:-1]
        if any(operand is None for operand in case.inputs):
            case.runtimes = ORT
    return cases


def floats(rng, *shape):
    return random_values(rng, shape, "float32")


def integers(rng, low, high, count):
    return rng.integers(low, high + 1, count).tolist()


def maybe(rng, value):
    return value if rng.random() < 0.6 else None


def window(rng, rank=None, dilates=True):
    """An image's lengths, and the attributes of a window whose every place holds a pixel."""
    rank = rank or pick(rng, [1, 2, 2, 3])
    sizes = integers(rng, 1, 3, rank)
    mode = pick(rng, ["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    is_same = mode.startswith("SAME")
    dilations = integers(rng, 1, 2 if dilates and not is_same else 1, rank)
    strides = [int(rng.integers(1, (size if is_same else 3) + 1)) for size in sizes]
    attributes = {"kernel_shape": sizes, "strides": strides, "auto_pad": mode}
    if dilates:
        attributes["dilations"] = dilations
    if mode == "NOTSET":
        attributes["pads"] = [int(rng.integers(size)) for size in sizes * 2]
    extras = integers(rng, 1, 5 if rank < 3 else 2, rank)
    return [
        (k - 1) * d + extra for k, d, extra in zip(sizes, dilations, extras, strict=True)
    ], attributes


def conv_shapes(rng, rank=None):
    lengths, attributes = window(rng, rank)
    groups, inputs, outputs = pick(rng, [(1, 3, 5), (1, 8, 17), (2, 3, 2), (9, 1, 1), (3, 1, 2)])
    image = (pick(rng, [1, 2]), groups * inputs, *lengths)
    weights = (groups * outputs, inputs, *attributes["kernel_shape"])
    return image, weights, {**attributes, "group": groups}


def conv(rng, rank=None):
    image, weights, attributes = conv_shapes(rng, rank)
    bias = maybe(rng, constant(floats(rng, weights[0])))
    return Case("Conv", [floats(rng, *image), constant(floats(rng, *weights)), bias], attributes)


def conv_transpose(rng):
    image, weights, attributes = conv_shapes(rng)
    groups, strides = attributes["group"], attributes["strides"]
    stored = (image[1], weights[0] // groups, *weights[2:])
    if not attributes["auto_pad"].startswith("SAME"):
        attributes["output_padding"] = [int(rng.integers(stride)) for stride in strides]
    if attributes["auto_pad"] == "NOTSET" and rng.random() < 0.3:
        del attributes["pads"], attributes["output_padding"]
        axes = zip(image[2:], strides, weights[2:], attributes["dilations"], strict=True)
        attributes["output_shape"] = [
            (n - 1) * s + (k - 1) * d + 1 - int(rng.integers(min(s, k))) for n, s, k, d in axes
        ]
    bias = maybe(rng, constant(floats(rng, weights[0])))
    inputs = [floats(rng, *image), constant(floats(rng, *stored)), bias]
    return Case("ConvTranspose", inputs, attributes)


def pool(rng, op, dilates=True):
    lengths, attributes = window(rng, dilates=dilates)
    if attributes["auto_pad"] == "NOTSET":
        attributes["ceil_mode"] = pick(rng, [0, 1])
    # OpenVINO has its own idea of a last window that overhangs.
    runtimes = ORT if attributes.get("ceil_mode") else Case.runtimes
    image = floats(rng, pick(rng, [1, 2]), 3, *lengths)
    return Case(op, [image], attributes, opset=22, runtimes=runtimes)


def max_pool(rng):
    return pool(rng, "MaxPool")


def average_pool(rng, dilates=True):
    case = pool(rng, "AveragePool", dilates)
    is_dilated = max(case.attributes.get("dilations", [1])) > 1
    is_defined = not (is_dilated and case.attributes.get("ceil_mode"))
    case.attributes["count_include_pad"] = pick(rng, [0, 1]) if is_defined else 0
    return case


def global_pool(rng):
    op = pick(rng, ["GlobalAveragePool", "GlobalMaxPool"])
    return Case(op, [floats(rng, 2, 3, *window(rng)[0])])


def gemm_shapes(rng):
    rows, depth, columns = integers(rng, 1, 6, 1)[0], *integers(rng, 2, 20, 2)
    attributes = {"transA": pick(rng, [0, 0, 1]), "transB": pick(rng, [0, 1])}
    left = (depth, rows) if attributes["transA"] else (rows, depth)
    right = (columns, depth) if attributes["transB"] else (depth, columns)
    bias = pick(rng, [(columns,), (columns,), (1, columns), (rows, 1), (rows, columns), ()])
    return left, right, bias, attributes


def gemm(rng):
    left, right, bias, attributes = gemm_shapes(rng)
    attributes |= {"alpha": maybe(rng, -0.7), "beta": maybe(rng, 2.5)}
    inputs = [floats(rng, *left), constant(floats(rng, *right)), maybe(rng, floats(rng, *bias))]
    return Case("Gemm", inputs, attributes)


def matmul_shapes(rng, vectors=True):
    rows, depth, columns = integers(rng, 2, 19, 3)
    batches = pick(rng, [((), ()), ((2,), ()), ((), (3,)), ((2, 1), (3,)), ((2, 3), (2, 3))])
    left = (depth,) if vectors and rng.random() < 0.2 else (*batches[0], rows, depth)
    right = (depth,) if vectors and rng.random() < 0.2 else (*batches[1], depth, columns)
    return left, right


def matmul(rng):
    return Case("MatMul", [floats(rng, *shape) for shape in matmul_shapes(rng)])


def zero_point(rng, dtype, shape=()):
    middle = 128 if dtype == "uint8" else 0
    return np.asarray(middle + rng.integers(-30, 31, shape), dtype)


def activations(rng, shape, dtype):
    scale = np.float32(rng.uniform(0.01, 0.1))
    return Quantized(scale, zero_point(rng, dtype), random_values(rng, shape, dtype))


def weights_of(rng, shape, dtype, axis):
    """Of 7 bits, so that no CPU saturates on them. Half have a scale for each index of `axis`."""
    parameters = (shape[axis],) if axis is not None and rng.random() < 0.5 else ()
    middle = 128 if dtype == "uint8" else 0
    values = constant(middle + rng.integers(-63, 64, shape), dtype)
    scales = np.asarray(rng.uniform(0.01, 0.03, parameters), "float32")
    return Quantized(scales, np.full(parameters, middle, dtype), values, axis)


def result_of(rng, source, depth):
    """A quantisation that sums of `depth` products seldom saturate."""
    scale = np.float32(source.scale * np.sqrt(depth) * rng.uniform(1.2, 2.4))
    return Quantized(scale, zero_point(rng, source.zero_point.dtype.name))


def bias_of(rng, shape, source, weights):
    scale = np.asarray(source.scale * weights.scale, "float32")
    values = constant(rng.integers(-4000, 4000, shape), "int32")
    return Quantized(scale, np.zeros(scale.shape, "int32"), values, axis=0)


def parameters(quantized):
    return [constant(quantized.scale, "float32"), constant(quantized.zero_point)]


def spelled(quantized):
    return [quantized.values, *parameters(quantized)]


def quantized_conv(rng, rank=None):
    image, shape, attributes = conv_shapes(rng, rank)
    types = pick(rng, BYTES)
    x, w = activations(rng, image, types[0]), weights_of(rng, shape, types[1], 0)
    inputs = [x, w, maybe(rng, bias_of(rng, shape[:1], x, w))]
    return Case("Conv", inputs, attributes, quantized=result_of(rng, x, np.prod(shape[1:])))


def qlinear_conv(rng):
    case = quantized_conv(rng)
    x, w, bias = case.inputs
    inputs = [*spelled(x), *spelled(w), *parameters(case.quantized), bias and bias.values]
    return Case(
        "QLinearConv", inputs, case.attributes, runtimes=ORT if w.scale.ndim else Case.runtimes
    )


def conv_integer(rng):
    image, shape, attributes = conv_shapes(rng)
    x, w = activations(rng, image, "uint8"), weights_of(rng, shape, "uint8", None)
    zeros = [maybe(rng, constant(zero_point(rng, "uint8"))) for _ in range(2)]
    return Case("ConvInteger", [x.values, w.values, *zeros], attributes)


def quantized_matmul(rng, vectors=False):
    left, right = matmul_shapes(rng, vectors)
    types = pick(rng, BYTES)
    x = activations(rng, left, types[0])
    w = weights_of(rng, right, types[1], 1 if len(right) == 2 else None)
    return Case("MatMul", [x, w], quantized=result_of(rng, x, left[-1]))


def qlinear_matmul(rng):
    case = quantized_matmul(rng, vectors=True)
    x, w = case.inputs
    inputs = [*spelled(x), *spelled(w), *parameters(case.quantized)]
    is_plain = min(x.values.ndim, w.values.values.ndim) > 1 and not w.scale.ndim
    return Case("QLinearMatMul", inputs, runtimes=Case.runtimes if is_plain else ORT)


def matmul_integer(rng):
    x, w = quantized_matmul(rng).inputs
    shape = w.values.values.shape
    per_column = shape[1:] if len(shape) == 2 else (*shape[:-2], 1, shape[-1])
    zeros = zero_point(rng, w.zero_point.dtype.name, pick(rng, [(), per_column]))
    inputs = [x.values, w.values, maybe(rng, constant(x.zero_point)), constant(zeros)]
    return Case("MatMulInteger", inputs, runtimes=ORT if zeros.ndim else Case.runtimes)


def quantized_gemm(rng):
    left, right, _, attributes = gemm_shapes(rng)
    types, axis = pick(rng, BYTES), 1 - attributes["transB"]
    x, w = activations(rng, left, types[0]), weights_of(rng, right, types[1], axis)
    inputs = [x, w, maybe(rng, bias_of(rng, (right[axis],), x, w))]
    return Case("Gemm", inputs, attributes, quantized=result_of(rng, x, right[1 - axis]))


def quantized_pool(rng):
    case = pick(rng, [average_pool(rng, dilates=False), max_pool(rng), global_pool(rng)])
    x = activations(rng, case.inputs[0].shape, pick(rng, ["uint8", "int8"]))
    result = replace(x, values=None)
    if "Average" in case.op and rng.random() < 0.7:
        result = Quantized(np.float32(x.scale * 0.6), zero_point(rng, x.zero_point.dtype.name))
    runtimes = ORT if case.attributes.get("count_include_pad") else case.runtimes
    inexact = {"ort": "the profile keeps the group's nodes apart"} if "Average" in case.op else {}
    return replace(case, inputs=[x], quantized=result, runtimes=runtimes, inexact=inexact)
