"""Makers of ONNX cases that move, index and reduce tensors."""

import math

import numpy as np
from onnx import numpy_helper

from support.onnx_cases import ORT, Case, Quantized, constant
from support.op_cases import pick, random_quant, random_shape, random_values

TYPES = ["float32", "float32", "float16", "int32", "int64", "uint8", "int8"]
WIDE = ["float32", "float32", "int32", "int64"]


def data(rng, min_rank=1, max_rank=4, types=TYPES, min_dim=1):
    shape = [max(dim, min_dim) for dim in random_shape(rng, min_rank, max_rank)]
    return random_values(rng, shape, pick(rng, types))


def number(rng, low, high):
    return int(rng.integers(low, high + 1))


def flag(rng):
    return number(rng, 0, 1)


def any_axis(rng, rank):
    return number(rng, -rank, rank - 1)


def some_axes(rng, rank, least=1):
    axes = rng.permutation(rank)[: number(rng, least, rank)]
    return [int(axis) - rank * flag(rng) for axis in axes]


def integers(values):
    return constant(values, "int64")


def reshape(rng):
    x = data(rng, 2)
    shape = pick(rng, [[0, -1], [-1, 0] if x.ndim == 2 else [0, 0, -1], [x.size, 1], [-1]])
    return Case("Reshape", [x, integers(shape)])


def flatten(rng):
    x = data(rng)
    return Case("Flatten", [x], {"axis": number(rng, -x.ndim, x.ndim)})


def unsqueeze(rng):
    x = data(rng, 1, 3)
    axes = some_axes(rng, x.ndim + 2, 2)[:2]
    if flag(rng):
        return Case("Unsqueeze", [x], {"axes": axes}, opset=11)
    return Case("Unsqueeze", [x, integers(axes)])


def squeeze(rng):
    x = data(rng, 1, 3, min_dim=2)[None, ..., None]
    axes = pick(rng, [None, [0], [-1], [-1, 0]])
    if flag(rng):
        return Case("Squeeze", [x], {"axes": axes}, opset=11)
    return Case("Squeeze", [x, integers(axes)] if axes else [x])


def shape_of(rng):
    bounds = {"start": number(rng, -6, 1), "end": pick(rng, [None, -1, 3, 9])}
    return pick(rng, [Case("Shape", [data(rng, 3)], bounds), Case("Size", [data(rng)])])


def copies(rng):
    x = data(rng, types=["float32"])
    return pick(rng, [Case("Identity", [x]), Case("Dropout", [x, constant(0.3)], outputs=2)])


def filled(rng):
    value = numpy_helper.from_array(random_values(rng, [1], pick(rng, WIDE)))
    return Case(
        "ConstantOfShape", [integers(random_shape(rng))], {"value": pick(rng, [value, None])}
    )


def transpose(rng):
    x = data(rng, 2, 5)
    return Case("Transpose", [x], {"perm": pick(rng, [None, rng.permutation(x.ndim).tolist()])})


def expand(rng):
    x = data(rng, 1, 2)[:, None]
    shape = [pick(rng, [1, dim]) if dim > 1 else 3 for dim in x.shape]
    return Case("Expand", [x, integers(pick(rng, [shape, [2, *shape], shape[1:]]))])


def tile(rng):
    x = data(rng)
    return Case("Tile", [x, integers(rng.integers(1, 4, x.ndim))])


def concat(rng):
    x = data(rng)
    axis = any_axis(rng, x.ndim)
    return Case("Concat", [x, np.repeat(x[::-1], 2, axis), constant(x // 2)], {"axis": axis})


def split(rng):
    x = random_values(rng, (2, 7, 6), pick(rng, WIDE))
    forms = [
        Case("Split", [x, integers([2, 1, 4])], {"axis": -2}, 3),
        Case("Split", [x], {"axis": 1, "num_outputs": 3}, 3, runtimes=ORT),
        Case("Split", [x], {"axis": 2, "split": [1, 5]}, 2, opset=11),
        Case("Split", [x], {"axis": -1}, 3, opset=11),
    ]
    return pick(rng, forms)


def sliced(rng):
    x = data(rng, min_dim=4)
    axes = some_axes(rng, x.ndim)
    ranges = [(1, 2**63 - 1, 1), (-3, -1, 2), (-1, -(2**63), -1), (99, 0, -2), (-99, 3, 3)]
    starts, ends, steps = zip(*(pick(rng, ranges) for _ in axes), strict=True)
    if flag(rng):
        return Case("Slice", [x, *map(integers, (starts, ends, axes, steps))])
    if flag(rng):
        return Case("Slice", [x, integers([1]), integers([-1])])
    return Case("Slice", [x], {"starts": [-3], "ends": [99], "axes": [x.ndim - 1]}, opset=9)


def pad(rng):
    x = data(rng, types=WIDE, min_dim=4)
    mode = pick(rng, ["constant", "reflect", "edge", "wrap"])
    axes = pick(rng, [None, some_axes(rng, x.ndim)])
    pads = rng.integers(-1 if mode == "constant" else 0, 4, 2 * len(axes or x.shape))
    value = constant(7, x.dtype) if flag(rng) else None
    inputs = [x, integers(pads), value, *([integers(axes)] if axes else [])]
    return Case(
        "Pad", inputs, {"mode": mode}, **({"runtimes": ORT} if axes or mode == "wrap" else {})
    )


def pad_and_crop(rng):
    x = data(rng, 2, 2, ["float32"], min_dim=5)
    mode = pick(rng, ["reflect", "edge"])
    return Case("Pad", [x, integers([-1, 2, 1, -2])], {"mode": mode}, runtimes=ORT)


def pad_by_attributes(rng):
    attributes = {"pads": rng.integers(0, 3, 4).tolist(), "value": 1.5}
    return Case("Pad", [data(rng, 2, 2, ["float32"])], attributes, opset=9)


def gather(rng):
    x = data(rng)
    axis = any_axis(rng, x.ndim)
    picks = rng.integers(-x.shape[axis], x.shape[axis], random_shape(rng, 0, 2))
    return Case("Gather", [x, constant(picks, pick(rng, ["int32", "int64"]))], {"axis": axis})


def gather_elements(rng):
    x = data(rng)
    axis = any_axis(rng, x.ndim)
    picks = rng.integers(-x.shape[axis], x.shape[axis], np.repeat(x, 2, axis).shape)
    return Case("GatherElements", [x, integers(picks)], {"axis": axis})


def gather_nd(rng):
    x, batch = data(rng, 3), flag(rng)
    sizes = np.array(x.shape[batch : batch + number(rng, 1, 2)])
    picks = rng.integers(-sizes, sizes, (*x.shape[:batch], 3, len(sizes)))
    return Case("GatherND", [x, integers(picks)], {"batch_dims": batch})


def scatter_elements(rng):
    x = data(rng, types=WIDE, min_dim=3)
    axis, reduction = any_axis(rng, x.ndim), pick(rng, ["none", "add", "mul", "max", "min"])
    picks = np.argsort(rng.random(x.shape), axis).take([0, 1], axis)
    picks = (picks if reduction == "none" else picks // 2) - x.shape[axis] * flag(rng)
    updates = (random_values(rng, picks.shape, x.dtype) / 8).astype(x.dtype)
    return Case(
        "ScatterElements", [x, integers(picks), updates], {"axis": axis, "reduction": reduction}
    )


def scatter_nd(rng):
    x = data(rng, 2, types=WIDE, min_dim=3)
    reduction = pick(rng, ["none", "add", "mul", "max", "min"])
    picks = [[0, 1], [-1, 0], [1, -1] if reduction == "none" else [0, 1]]
    updates = (random_values(rng, (3, *x.shape[2:]), x.dtype) / 8).astype(x.dtype)
    return Case("ScatterND", [x, integers(picks), updates], {"reduction": reduction})


def cache_update(rng):
    cache, update = (random_values(rng, (2, 2, n, 3), "float32") for n in (5, 2))
    mode = pick(rng, ["linear", "circular"])
    starts = integers([3, 1] if mode == "linear" else [4, 7])
    return Case("TensorScatter", [cache, update, starts], {"mode": mode}, opset=24, runtimes=ORT)


def compress(rng):
    x = data(rng, min_dim=3)
    axis = pick(rng, [None, any_axis(rng, x.ndim)])
    return Case("Compress", [x, constant([True, False, True])], {"axis": axis}, runtimes=ORT)


def non_zero(rng):
    return Case("NonZero", [np.abs(data(rng, types=["float32"], min_dim=4)).round()])


def one_hot(rng):
    picks = rng.integers(-6, 6, random_shape(rng, 1, 3))
    inputs = [picks, integers(4), constant([-1.0, 2.0])]
    return Case("OneHot", inputs, {"axis": any_axis(rng, picks.ndim + 1)}, runtimes=ORT)


def ranged(rng):
    dtype, step = pick(rng, WIDE), pick(rng, [-3, 2, 1.3])
    return Case("Range", [constant(value, dtype) for value in (1, 1 + step * 7.5, step)])


def eye_like(rng):
    attributes = {"k": number(rng, -2, 2), "dtype": pick(rng, [None, 1, 7])}
    return Case("EyeLike", [data(rng, 2, 2, WIDE, min_dim=3)], attributes)


def trilu(rng):
    inputs = [data(rng, 2, types=WIDE, min_dim=3), integers(number(rng, -2, 2))]
    return Case("Trilu", inputs[: 1 + flag(rng)], {"upper": flag(rng)})


def reverse_sequence(rng):
    x, time = data(rng, 2, types=WIDE, min_dim=3), flag(rng)
    lengths = integers(rng.integers(1, x.shape[time] + 1, x.shape[1 - time]))
    return Case("ReverseSequence", [x, lengths], {"time_axis": time, "batch_axis": 1 - time})


def blocks(rng):
    size = number(rng, 2, 3)
    x = random_values(rng, (2, 2 * size * size, size, 2 * size), "float32")
    mode = pick(rng, ["DCR", "CRD", None])
    return Case("DepthToSpace" if mode else "SpaceToDepth", [x], {"blocksize": size, "mode": mode})


def reduction_of(op, types):
    def maker(rng):
        x = data(rng, types=types, max_rank=3)
        if op == "ReduceLogSum":
            x = np.abs(x)
        if op == "ReduceProd" and x.dtype.kind == "i":
            x = np.where(rng.random(x.shape) < 0.1, 2, np.sign(x)).astype(x.dtype)
        if op == "ReduceSumSquare" and x.dtype.kind == "i":
            x //= 8
        axes, keep = pick(rng, [None, *[some_axes(rng, x.ndim)] * 3]), flag(rng)
        if flag(rng):
            return Case(op, [x], {"axes": axes, "keepdims": keep}, opset=11)
        if axes:
            return Case(op, [x, integers(axes)], {"keepdims": keep})
        return Case(op, [x], {"noop_with_empty_axes": flag(rng)}, runtimes=ORT)

    maker.__name__ = op
    return maker


REDUCTIONS = [
    *(reduction_of("Reduce" + op, WIDE) for op in ["Sum", "Prod", "Max", "Min", "L1", "SumSquare"]),
    *(
        reduction_of("Reduce" + op, ["float32", "float16"])
        for op in ["Mean", "L2", "LogSum", "LogSumExp"]
    ),
]


def integer_reduction(rng):
    x = data(rng, 2, types=["int32", "int64"])
    return Case(pick(rng, ["ReduceMean", "ReduceL2"]), [x, integers([-1])], runtimes=ORT)


def running(rng):
    x = data(rng, types=WIDE)
    inputs = [x, integers(any_axis(rng, x.ndim))]
    attributes = {"exclusive": flag(rng), "reverse": flag(rng)}
    if x.dtype.kind == "f" and flag(rng):
        return Case("CumProd", inputs, attributes, opset=26, runtimes=ORT)
    return Case("CumSum", inputs, attributes)


def arg_extreme(rng):
    x = data(rng, types=["float32"], min_dim=3).round()
    attributes = {
        "axis": any_axis(rng, x.ndim),
        "keepdims": flag(rng),
        "select_last_index": flag(rng),
    }
    return Case(pick(rng, ["ArgMax", "ArgMin"]), [x], attributes)


def top_k(rng):
    x = data(rng, types=WIDE, min_dim=4).round()
    attributes = {"axis": any_axis(rng, x.ndim), "largest": flag(rng), "sorted": flag(rng)}
    inexact = {} if attributes["sorted"] else {"ort": "any order is right"}
    return Case("TopK", [x, integers([number(rng, 1, 4)])], attributes, 2, inexact=inexact)


def unique(rng):
    x = rng.integers(0, 2, (6, 2, 1)).astype(pick(rng, ["float32", "int64"]))
    attributes = {"axis": pick(rng, [None, 0, -2]), "sorted": flag(rng)}
    return Case("Unique", [x], attributes, 4, runtimes=ORT)


def parameters(rng, dtype):
    scale, zero_point = random_quant(rng, dtype)
    return np.float32(scale), np.asarray(zero_point, dtype)


def quantized(rng, shape, dtype):
    return Quantized(*parameters(rng, dtype), random_values(rng, shape, dtype))


def result_near(rng, x, dtype=None):
    """Parameters that cover an operand's range: its own, or wider ones."""
    if dtype is None and flag(rng):
        return Quantized(x.scale, x.zero_point)
    dtype = np.dtype(dtype or x.zero_point.dtype)
    return Quantized(x.scale * rng.uniform(1, 2.5), np.asarray(np.iinfo(dtype).min + 128, dtype))


def quantized_group(rng):
    dtype, shape = pick(rng, ["uint8", "int8"]), (2, 3, 4, 5)
    x = quantized(rng, shape, dtype)
    op, inputs, attributes = pick(
        rng,
        [
            ("Transpose", [x], {}),
            ("Reshape", [x, integers([0, -1])], {}),
            ("Gather", [x, integers([-1, 0])], {"axis": 2}),
            ("Pad", [x, integers([0, 0, 1, 2] * 2), constant(float(x.scale * 9.2))], {}),
            ("Concat", [x, quantized(rng, shape, dtype)], {"axis": 1}),
            ("ReduceMax", [x, integers([2])], {}),
            ("ReduceMean", [x, integers([2, 3])], {}),
            ("ReduceL2", [x, integers([1])], {}),
        ],
    )
    result = result_near(rng, x, pick(rng, [None, None, "uint8", "int8"]))
    inexact = {"ort": "it sums in float32"} if op in ("ReduceMean", "ReduceL2") else {}
    return Case(op, inputs, attributes, quantized=result, inexact=inexact, runtimes=ORT)


def qlinear_concat(rng):
    dtype = pick(rng, ["uint8", "int8"])
    parts = [quantized(rng, (2, n, 9), dtype) for n in (1, 3)]
    result = result_near(rng, parts[0])
    inputs = [constant(result.scale, "float32"), constant(result.zero_point)]
    for part in parts:
        inputs += [part.values, constant(part.scale), constant(part.zero_point)]
    return Case(
        "com.microsoft:QLinearConcat", inputs, {"axis": 1}, runtimes=ORT, output_types=[dtype]
    )


def gather_blocks(rng):
    bits, rows, blocks = pick(rng, [2, 4, 8]), 5, 3
    table = random_values(rng, (rows, blocks * 16 * bits // 8), "uint8")
    scales = constant(rng.uniform(0.1, 2, (rows, blocks)), "float32")
    zero_points = constant(random_values(rng, (rows, math.ceil(blocks * bits / 8)), "uint8"))
    inputs = [constant(table), rng.integers(-rows, rows, (2, 3)), scales, zero_points]
    attributes = {"bits": bits, "block_size": 16, "quantize_axis": 1}
    return Case(
        "com.microsoft:GatherBlockQuantized",
        inputs[: 3 + flag(rng)],
        attributes,
        runtimes=ORT,
        output_types=["float32"],
    )


MOVERS = [reshape, flatten, unsqueeze, squeeze, shape_of, copies, filled, transpose, expand, tile]
MOVERS += [concat, split, sliced, pad, pad_and_crop, pad_by_attributes, reverse_sequence, blocks]
MOVERS += [gather, gather_elements, gather_nd, scatter_elements, scatter_nd, cache_update]
MOVERS += [compress, non_zero, one_hot, ranged, eye_like, trilu]
FOLDS = [*REDUCTIONS, integer_reduction, running, arg_extreme, top_k, unique]
QUANTIZED = [quantized_group, qlinear_concat, gather_blocks]
