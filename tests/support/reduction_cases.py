"""Makers of one-op cases that reduce, rank or resize."""

from dataclasses import replace

import numpy as np

from support.movement_cases import (
    MICRO,
    MICRO_16,
    any_axis,
    holding,
    indices,
    mover,
    pieces,
    runtimes_for,
    tensor,
)
from support.op_cases import (
    LITERT,
    Case,
    Operand,
    constant,
    like,
    output_for,
    pick,
    random_quant,
    random_shape,
)

QUANTIZED = ["int8", "int8", "uint8", "int16"]


def reduction(rng, op, function, x, micro_types, axes=None, keep_dims=None):
    rank = len(x.shape)
    if axes is None:
        axes = [int(axis) - pick(rng, [0, rank]) for axis in rng.permutation(rank)]
        axes = axes[: rng.integers(rank) + 1]
    keep_dims = bool(rng.integers(2)) if keep_dims is None else keep_dims
    if x.scale is None or function in (np.max, np.min):
        y = holding(x, function(x.values, tuple(axes), keepdims=keep_dims))
    else:
        y = output_for(rng, function(x.reals(), tuple(axes), keepdims=keep_dims), x.values.dtype)
    fields = {"keepDims": keep_dims}
    return Case(
        op, [x, constant(axes)], [y], "ReducerOptions", fields, runtimes_for(x, micro_types)
    )


def mean(rng):
    x = tensor(rng, random_shape(rng, 1, 5, 6), [*QUANTIZED, "float32", "int32", "int64"])
    return reduction(rng, "MEAN", np.mean, x, MICRO_16)


def image_mean(rng):
    x = tensor(rng, (rng.integers(1, 3), *rng.integers(1, 9, 2), rng.integers(1, 70)), QUANTIZED)
    axes = pick(rng, [[1, 2], [1, 2], [2, 1], [-3, -2]])
    case = reduction(rng, "MEAN", np.mean, x, MICRO_16, axes, rng.random() < 0.7)
    if rng.random() < 0.3:  # with equal parameters, ties are common
        case.outputs = [like(x, case.outputs[0].shape)]
    return case


def total(rng):
    x = tensor(rng, random_shape(rng, 1, 5, 6), [*QUANTIZED, "float32", "int32", "int64"])
    return reduction(rng, "SUM", np.sum, x, MICRO_16)


def product(rng):
    x = tensor(rng, random_shape(rng, 1, 3, 3), ["float32", "int32", "int64"])
    return reduction(rng, "REDUCE_PROD", np.prod, x, [])


def quantized_product(rng):
    x = tensor(rng, (rng.integers(2, 4), rng.integers(2, 9), rng.integers(2, 4)), ["int8", "int16"])
    return reduction(rng, "REDUCE_PROD", np.prod, x, [], [pick(rng, [0, 2])])


def extreme(rng):
    op, function = pick(rng, [("REDUCE_MAX", np.max), ("REDUCE_MIN", np.min)])
    return reduction(rng, op, function, tensor(rng), MICRO)


def logical(rng):
    choices = [("REDUCE_ANY", np.any, []), ("REDUCE_ALL", np.all, ["bool"])]
    op, function, micro_types = pick(rng, choices)
    return reduction(
        rng, op, function, tensor(rng, random_shape(rng, 1, 4, 3), ["bool"]), micro_types
    )


def running_sum(rng, x):
    axis, exclusive, reverse = any_axis(rng, len(x.shape)), *map(bool, rng.integers(0, 2, 2))
    flip = (lambda values: np.flip(values, axis)) if reverse else np.asarray
    sums = flip(np.cumsum(flip(x.reals()), axis)) - exclusive * x.reals()
    y = holding(x, sums) if x.scale is None else output_for(rng, sums, x.values.dtype)
    return Case(
        "CUMSUM",
        [x, constant(axis)],
        [y],
        "CumsumOptions",
        {"exclusive": exclusive, "reverse": reverse},
    )


def cumsum(rng):
    x = tensor(rng, types=["float32", "int32", "int64"])
    return replace(running_sum(rng, x), runtimes=runtimes_for(x, MICRO))


def quantized_cumsum(rng):
    x = replace(tensor(rng, types=["int8"]), zero_point=0)  # TFLM is wrong for any other
    return replace(running_sum(rng, x), runtimes=["tflm"])


def segment_sum(rng):
    x = tensor(rng, types=["float32", "int32"])
    ids = np.cumsum([0, *rng.integers(0, 2, x.shape[0] - 1)])
    y = np.zeros((ids[-1] + 1, *x.shape[1:]), x.values.dtype)
    np.add.at(y, ids, x.values)
    return mover("SEGMENT_SUM", [x, constant(ids)], x, y, [])


def unsorted_segments(rng):
    x = tensor(rng, random_shape(rng, 1, 3, 4), ["float32", "int32"])
    limits = (np.finfo if x.values.dtype.kind == "f" else np.iinfo)(x.values.dtype)
    choices = [
        ("SUM", np.add, 0),
        ("PROD", np.multiply, 1),
        ("MAX", np.maximum, limits.min),
        ("MIN", np.minimum, limits.max),
    ]
    name, function, identity = pick(rng, choices)
    ids = indices(rng, 4, x.shape[: rng.integers(len(x.shape)) + 1])
    ids.values.flat[1:] -= 1
    y = np.full((4, *x.shape[len(ids.shape) :]), identity, x.values.dtype)
    function.at(y, ids.values[ids.values >= 0], x.values[ids.values >= 0])
    return mover(f"UNSORTED_SEGMENT_{name}", [x, ids, constant(4)], x, y, [])


def with_ties(rng, x):
    return holding(x, rng.choice(x.values.ravel()[:4], x.shape))


def arg_extreme(rng):
    x = tensor(rng, (*random_shape(rng, 0, 2), rng.integers(1, 40)), [*MICRO, "uint8", "int32"])
    x = with_ties(rng, x) if rng.integers(2) else x
    name, function = pick(rng, [("Max", np.argmax), ("Min", np.argmin)])
    axis, (dtype, code) = any_axis(rng, len(x.shape)), pick(rng, [("int32", 2), ("int64", 4)])
    y = Operand(np.asarray(function(x.values, axis), dtype))
    runtimes = runtimes_for(x, MICRO if dtype == "int32" else [])
    return Case(
        f"ARG_{name.upper()}",
        [x, constant([axis])],
        [y],
        f"Arg{name}Options",
        {"outputType": code},
        runtimes,
    )


def top_k(rng):
    x = tensor(rng, (*random_shape(rng, 0, 2), rng.integers(1, 20)))
    x = with_ties(rng, x) if rng.integers(2) else x
    k = rng.integers(x.shape[-1]) + 1
    order = np.argsort(-x.reals(), kind="stable")[..., :k]
    outputs = [holding(x, np.take_along_axis(x.values, order, -1)), Operand(np.int32(order))]
    return Case("TOPK_V2", [x, constant(k)], outputs, runtimes=LITERT)


def resizing(op, x, size, convention, micro_types):
    fields = {"alignCorners": convention == "corners", "halfPixelCenters": convention == "centres"}
    options = op.title().replace("_", "") + "Options"
    y = like(x, (x.shape[0], *size, x.shape[3]))
    return Case(op, [x, constant(size)], [y], options, fields, runtimes_for(x, micro_types))


def random_resizing(rng, op, micro_types):
    sides = rng.integers(1, 14, 2)
    x = tensor(rng, (rng.integers(1, 3), *sides, pick(rng, [1, 3, 8])), [*QUANTIZED, "float32"])
    size = pick(
        rng, [sides * 2, rng.integers(1, 30, 2), (rng.integers(1, 4), rng.integers(30, 200))]
    )
    return resizing(op, x, size, pick(rng, ["plain", "corners", "centres"]), micro_types)


def bilinear(rng):
    """Never a size at which a step rounded to 1024ths leaves the image: a known defect."""
    while True:
        case = random_resizing(rng, "RESIZE_BILINEAR", MICRO)
        sides, size = np.array(case.inputs[0].shape[1:3]), case.inputs[1].values
        if np.all((size - 1) * ((1024 * sides + size // 2) // size) < 1024 * sides):
            return case


def bilinear_by_eight(rng):
    """LiteRT has a separate kernel for this."""
    x = tensor(rng, (1, *rng.integers(1, 4, 2), 8), ["uint8"])
    return resizing("RESIZE_BILINEAR", x, np.multiply(x.shape[1:3], 8), "centres", [])


def nearest(rng):
    return random_resizing(rng, "RESIZE_NEAREST_NEIGHBOR", MICRO_16)


def rescaling_concatenation(rng, dtype="uint8"):
    parts, _, axis = pieces(rng, random_shape(rng, 2))
    inputs = [tensor(rng, part.shape, [dtype]) for part in parts]
    y = output_for(rng, np.concatenate([x.reals() for x in inputs], axis), dtype)
    return Case("CONCATENATION", inputs, [y], "ConcatenationOptions", {"axis": axis}, LITERT)


def large_mean(rng):
    x = tensor(rng, (1, *rng.integers(60, 130, 2), 17), [*QUANTIZED, "float32"])
    return reduction(rng, "MEAN", np.mean, x, MICRO_16, [1, 2])


def wide_resizing(rng):
    side, size = pick(rng, [(33, 257), (300, 224), (1080, 257), (640, 1921)])
    op = pick(rng, ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
    x = tensor(rng, (1, 2, side, 2), [*QUANTIZED, "float32"])
    return resizing(op, x, (2, size), pick(rng, ["plain", "corners", "centres"]), MICRO)


def with_non_finite_values(maker):
    def make(rng):
        while (case := maker(rng)).inputs[0].values.dtype != "float32":
            pass
        values = case.inputs[0].values
        values.flat[rng.integers(0, values.size, 3)] = rng.choice(
            [np.nan, np.inf, -np.inf, -0.0], 3
        )
        return case

    make.__name__ = f"non-finite {maker.__name__}"
    return make


def empty_concatenation(rng):
    parts, y, axis = pieces(rng, rng.permutation([0, 2, 0]))
    inputs = [replace(holding(y, part), is_constant=part.size == 0) for part in parts]
    return mover("CONCATENATION", inputs, y, y.values, MICRO, "ConcatenationOptions", axis=axis)


def with_other_parameters(rng, case):
    """The same case with its outputs quantised differently from its inputs."""
    outputs = [Operand(y.values, *random_quant(rng, y.values.dtype)) for y in case.outputs]
    return replace(case, outputs=outputs)


# NumPy gives the stored values of these makers' outputs, unless they are quantised sums.
FOLDS = [
    mean,
    total,
    product,
    extreme,
    logical,
    cumsum,
    segment_sum,
    unsorted_segments,
    arg_extreme,
    top_k,
]
ROUNDED = [
    image_mean,
    quantized_product,
    quantized_cumsum,
    bilinear,
    bilinear_by_eight,
    nearest,
    rescaling_concatenation,
]
EXTREMES = [large_mean, wide_resizing, empty_concatenation]
NON_FINITE = list(
    map(with_non_finite_values, [mean, product, extreme, cumsum, arg_extreme, top_k, bilinear])
)
