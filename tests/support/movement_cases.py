"""Makers of one-op cases that move data. NumPy gives each output's values, and so its shape."""

from dataclasses import replace

import numpy as np

from support.op_cases import (
    LITERT,
    Case,
    Operand,
    constant,
    pick,
    random_operand,
    random_shape,
    random_values,
)
from support.program import RUNTIMES

TYPES = ["float32", "int8", "int8", "uint8", "int16", "int32", "int64"]
MICRO = ["float32", "int8"]
MICRO_16 = [*MICRO, "int16"]
MICRO_32 = [*MICRO_16, "int32"]


def tensor(rng, shape=None, types=TYPES):
    return random_operand(rng, random_shape(rng) if shape is None else shape, pick(rng, types))


def holding(operand, values):
    return replace(operand, values=np.asarray(values, operand.values.dtype))


def sibling(rng, operand, shape):
    return holding(operand, random_values(rng, shape, operand.values.dtype))


def runtimes_for(operand, micro_types):
    return RUNTIMES if operand.values.dtype.name in micro_types else LITERT


def mover(op, inputs, source, results, micro_types, options=None, **fields):
    outputs = [
        holding(source, values) for values in (results if type(results) is list else [results])
    ]
    return Case(op, inputs, outputs, options, fields, runtimes_for(source, micro_types))


def any_axis(rng, rank):
    return int(rng.integers(-rank, rank))


def indices(rng, size, shape, dtype="int32"):
    return Operand(np.asarray(rng.integers(0, size, shape), dtype))


def reshape(rng):
    x = tensor(rng)
    y = x.values.reshape(rng.permutation([*x.shape, 1]))
    shape = list(y.shape)
    shape[rng.integers(len(shape))] = -1
    if rng.integers(2):
        return mover("RESHAPE", [x, constant(shape)], x, y, TYPES)
    return mover("RESHAPE", [x], x, y, TYPES, "ReshapeOptions", newShape=shape)


def squeeze(rng):
    x = tensor(rng, (*random_shape(rng, 1, 3, 2), 3))
    axes = [axis - len(x.shape) for axis, dim in enumerate(x.shape) if dim == 1 and rng.integers(2)]
    y = np.squeeze(x.values, tuple(axes) or None)
    return mover("SQUEEZE", [x], x, y, TYPES, "SqueezeOptions", squeezeDims=axes)


def expand_dims(rng):
    x = tensor(rng)
    axis = any_axis(rng, len(x.shape) + 1)
    return mover("EXPAND_DIMS", [x, constant(axis)], x, np.expand_dims(x.values, axis), MICRO_16)


def shape_of(rng):
    x = tensor(rng)
    return Case("SHAPE", [x], [Operand(np.int32(x.shape))], "ShapeOptions", {"outType": 2})


def rank_of(rng):
    x = tensor(rng)
    return Case("RANK", [x], [Operand(np.asarray(len(x.shape), "int32"))], runtimes=LITERT)


def bitcast(rng):
    x = Operand(random_values(rng, (*random_shape(rng, 1, 2), 2), "int16"))
    dtype = pick(rng, ["uint8", "uint16", "int32"])
    shape = {"uint8": (*x.shape, 2), "uint16": x.shape, "int32": x.shape[:-1]}[dtype]
    return Case("BITCAST", [x], [Operand(x.values.view(dtype).reshape(shape))], runtimes=LITERT)


def broadcast_args(rng):
    shape = random_shape(rng, 2)
    first, second = (np.where(rng.integers(0, 2, len(shape)), shape, 1) for _ in range(2))
    inputs = [constant(first[1:]), constant(second)]
    result = np.int32(np.broadcast_shapes(tuple(first[1:]), tuple(second)))
    return Case("BROADCAST_ARGS", inputs[:: pick(rng, [1, -1])], [Operand(result)])


def fill(rng):
    value, shape = tensor(rng, (), [*MICRO_32, "int64"]), random_shape(rng)
    return mover(
        "FILL", [constant(shape), value], value, np.full(shape, value.values), [*MICRO, "int32"]
    )


def zeros_like(rng):
    x = tensor(rng, types=["float32", "int32", "int64"])
    return mover("ZEROS_LIKE", [x], x, np.zeros(x.shape), TYPES)


def range_of(rng):
    dtype, step = pick(rng, [("int32", 3), ("int64", -2), ("float32", 0.1), ("float32", -1.7)])
    start = int(rng.integers(-9, 9))
    bounds = [start, start + step * (rng.integers(1, 200) + 0.5), step]
    inputs = [constant(bound, dtype) for bound in bounds]
    values = np.arange(*(operand.values.item() for operand in inputs)).astype(dtype)
    return Case("RANGE", inputs, [Operand(values)], runtimes=LITERT)


def one_hot(rng):
    hot, on = indices(rng, 7, random_shape(rng, 1, 3)), tensor(rng, (), ["float32", "int32"])
    hot.values -= 1
    off, axis = sibling(rng, on, ()), int(rng.integers(-1, len(hot.shape) + 1))
    y = np.moveaxis(
        np.where(hot.values[..., None] == np.arange(5), on.values, off.values), -1, axis
    )
    return mover("ONE_HOT", [hot, constant(5), on, off], on, y, [], "OneHotOptions", axis=axis)


def where(rng):
    x = tensor(rng, types=["bool"])
    x.values.flat[-1] = True
    return Case("WHERE", [x], [Operand(np.argwhere(x.values))], runtimes=LITERT)


def matrix_diag(rng):
    x = tensor(rng, random_shape(rng, 1, 3))
    return mover("MATRIX_DIAG", [x], x, x.values[..., None] * np.eye(x.shape[-1], dtype=bool), [])


def matrix_set_diag(rng):
    x = tensor(rng, random_shape(rng, 2))
    length, y = min(x.shape[-2:]), x.values.copy()
    diagonal = sibling(rng, x, (*x.shape[:-2], length))
    y[..., range(length), range(length)] = diagonal.values
    return mover("MATRIX_SET_DIAG", [x, diagonal], x, y, [])


def transpose(rng):
    x = tensor(rng, random_shape(rng, 1, 5))
    order = rng.permutation(len(x.shape))
    return mover("TRANSPOSE", [x, constant(order)], x, x.values.transpose(order), MICRO_16)


def broadcast_to(rng):
    shape = random_shape(rng, 2, 5)
    x = tensor(rng, np.where(rng.integers(0, 2, len(shape)), shape, 1)[rng.integers(2) :])
    return mover(
        "BROADCAST_TO", [x, constant(shape)], x, np.broadcast_to(x.values, shape), TYPES, version=2
    )


def tile(rng):
    x = tensor(rng, types=["float32", "int8", "uint8", "int32", "int64", "bool"])
    multiples = rng.integers(1, 4, len(x.shape))
    return mover("TILE", [x, constant(multiples)], x, np.tile(x.values, multiples), [])


def reverse(rng):
    x = tensor(rng)
    first = rng.integers(len(x.shape))
    axes = tuple(range(first, rng.integers(first, len(x.shape)) + 1))
    return mover("REVERSE_V2", [x, constant(axes)], x, np.flip(x.values, axes), MICRO_16)


def reverse_sequence(rng):
    x = tensor(rng, random_shape(rng, 2), ["float32", "uint8", "int16", "int32"])
    batch, time = rng.permutation(len(x.shape))[:2].tolist()
    lengths, y = indices(rng, x.shape[time], x.shape[batch]), x.values.copy()
    lengths.values += 1
    for steps, length in zip(np.moveaxis(y, (batch, time), (0, 1)), lengths.values, strict=True):
        steps[:length] = steps[:length][::-1].copy()
    options = "ReverseSequenceOptions"
    return mover("REVERSE_SEQUENCE", [x, lengths], x, y, [], options, seqDim=time, batchDim=batch)


def pad(rng):
    x = tensor(rng)
    pads = rng.integers(0, 3, (len(x.shape), 2))
    y = np.pad(x.values, pads, constant_values=x.zero_point)
    return mover("PAD", [x, constant(pads)], x, y, MICRO_32)


def pad_with_value(rng):
    x = tensor(rng)
    pads, value = rng.integers(0, 3, (len(x.shape), 2)), sibling(rng, x, (1,))
    y = np.pad(x.values, pads, constant_values=value.values)
    return mover("PADV2", [x, constant(pads), value], x, y, MICRO_32)


def mirror_pad(rng):
    x, mode = tensor(rng), int(rng.integers(2))
    pads = [rng.integers(0, dim + mode, 2) for dim in x.shape]
    y = np.pad(x.values, pads, ["reflect", "symmetric"][mode])
    return mover("MIRROR_PAD", [x, constant(pads)], x, y, MICRO, "MirrorPadOptions", mode=mode)


def blocked_pair(rng):
    """An image, the same with its blocks in the channels, and the block size."""
    batch, rows, columns, depth, block = random_shape(rng, 5, 5, 3)
    x = tensor(rng, (batch, rows * block, columns * block, depth), [*MICRO, "uint8", "int32"])
    blocks = x.values.reshape(batch, rows, block, columns, block, depth).swapaxes(2, 3)
    return x, holding(x, blocks.reshape(batch, rows, columns, -1)), block


def space_to_depth(rng):
    x, y, block = blocked_pair(rng)
    return mover("SPACE_TO_DEPTH", [x], x, y.values, MICRO, "SpaceToDepthOptions", blockSize=block)


def depth_to_space(rng):
    y, x, block = blocked_pair(rng)
    return mover("DEPTH_TO_SPACE", [x], x, y.values, MICRO, "DepthToSpaceOptions", blockSize=block)


def batched_pair(rng):
    """An image, the same padded with its blocks in the batch, the block shape and the padding."""
    blocks = np.array(random_shape(rng, 1, 2, 3))
    pads = rng.integers(0, 2, (len(blocks), 2))
    sides = blocks * rng.integers(3, 5, len(blocks)) - pads.sum(axis=1)
    x = tensor(rng, (rng.integers(1, 3), *sides, 2), [*MICRO_32, "uint8"])
    padded = np.pad(x.values, [(0, 0), *pads, (0, 0)], constant_values=x.zero_point)
    phases = [
        padded[(slice(None), *map(slice, phase, [None] * 2, blocks))]
        for phase in np.ndindex(*blocks)
    ]
    return x, holding(x, np.concatenate(phases)), constant(blocks), constant(pads)


def space_to_batch(rng):
    x, y, blocks, pads = batched_pair(rng)
    return mover("SPACE_TO_BATCH_ND", [x, blocks, pads], x, y.values, ["float32"])


def batch_to_space(rng):
    y, x, blocks, crops = batched_pair(rng)
    return mover("BATCH_TO_SPACE_ND", [x, blocks, crops], x, y.values, MICRO)


def slice_of(rng):
    x = tensor(rng)
    begins = rng.integers(0, x.shape)
    ends = rng.integers(begins, x.shape) + 1
    sizes = np.where((ends == x.shape) & (rng.random(len(ends)) < 0.3), -1, ends - begins)
    y = x.values[tuple(map(slice, begins, ends))]
    return mover("SLICE", [x, constant(begins), constant(sizes)], x, y, MICRO_32)


def random_range(rng, dim):
    """A slice that selects something, with bounds that may be negative, missing or far out."""
    while True:
        begin, end = (pick(rng, [None, *range(-dim - 2, dim + 3)]) for _ in range(2))
        entry = slice(begin, end, pick(rng, [1, 1, 1, 2, 3, -1, -2]))
        if range(dim)[entry]:
            return entry


def subscripted(x, subscript, micro_types):
    def mask(test):
        return sum(1 << at for at, entry in enumerate(subscript) if test(entry))

    ranges = [
        slice(entry, entry + 1, 1)
        if type(entry) is int
        else entry
        if type(entry) is slice
        else slice(0, 0, 1)
        for entry in subscript
    ]
    lists = [
        constant([getattr(r, part) or 0 for r in ranges]) for part in ("start", "stop", "step")
    ]
    masks = {
        "beginMask": mask(lambda entry: type(entry) is slice and entry.start is None),
        "endMask": mask(lambda entry: type(entry) is slice and entry.stop is None),
        "shrinkAxisMask": mask(lambda entry: type(entry) is int),
        "newAxisMask": mask(lambda entry: entry is None),
        "ellipsisMask": mask(lambda entry: entry is ...),
    }
    y = x.values[tuple(subscript)]
    return mover("STRIDED_SLICE", [x, *lists], x, y, micro_types, "StridedSliceOptions", **masks)


def random_subscript(rng, shape):
    return [any_axis(rng, dim) if rng.random() < 0.2 else random_range(rng, dim) for dim in shape]


def strided_slice(rng):
    x = tensor(rng)
    return subscripted(x, random_subscript(rng, x.shape), MICRO_32)


def strided_slice_with_new_axes(rng):
    x = tensor(rng, random_shape(rng, 2, 4))
    subscript = random_subscript(rng, x.shape)
    first = rng.integers(len(subscript))
    subscript[first : first + rng.integers(1, 3)] = [...]
    subscript.insert(rng.integers(len(subscript) + 1), None)
    return subscripted(x, subscript, [])


def strided_slice_by_length(rng):
    x = tensor(rng)
    begins = rng.integers(0, x.shape)
    lengths = rng.integers(0, x.shape - begins) + 1
    lists = [constant(begins), constant(lengths), constant(np.ones_like(begins))]
    y = x.values[tuple(map(slice, begins, begins + lengths))]
    return mover("STRIDED_SLICE", [x, *lists], x, y, [], "StridedSliceOptions", offset=True)


def pieces(rng, sizes):
    """Tensors of the given sizes along one axis, the same joined, and that axis."""
    shape = list(random_shape(rng))
    axis = any_axis(rng, len(shape))
    shape[axis] = sum(sizes)
    whole = tensor(rng, shape)
    return np.split(whole.values, np.cumsum(sizes)[:-1], axis), whole, axis


def split(rng):
    parts, x, axis = pieces(rng, [rng.integers(1, 4)] * rng.integers(1, 5))
    return mover(
        "SPLIT", [constant(axis), x], x, parts, MICRO_32, "SplitOptions", numSplits=len(parts)
    )


def split_v(rng):
    sizes = list(random_shape(rng, 2))
    parts, x, axis = pieces(rng, sizes)
    if rng.integers(2):
        sizes[rng.integers(len(sizes))] = -1
    inputs = [x, constant(sizes), constant(axis)]
    return mover("SPLIT_V", inputs, x, parts, MICRO_32, "SplitVOptions", numSplits=len(parts))


def concatenation(rng):
    parts, y, axis = pieces(rng, random_shape(rng, 1, 6))
    inputs = [holding(y, part) for part in parts]
    return mover("CONCATENATION", inputs, y, y.values, MICRO_32, "ConcatenationOptions", axis=axis)


def unpack(rng):
    x = tensor(rng, types=[*MICRO_32, "uint8"])
    axis = any_axis(rng, len(x.shape))
    parts = list(np.moveaxis(x.values, axis, 0))
    return mover("UNPACK", [x], x, parts, MICRO_32, "UnpackOptions", num=len(parts), axis=axis)


def pack(rng):
    y = tensor(rng)
    axis = any_axis(rng, len(y.shape))
    parts = [holding(y, part) for part in np.moveaxis(y.values, axis, 0)]
    return mover(
        "PACK", parts, y, y.values, MICRO_32, "PackOptions", valuesCount=len(parts), axis=axis
    )


def dynamic_update_slice(rng):
    x = tensor(rng, types=MICRO_32)
    update = sibling(rng, x, rng.integers(0, x.shape) + 1)
    starts, y = np.int32(rng.integers(-2, 6, len(x.shape))), x.values.copy()
    begins = np.clip(starts, 0, np.subtract(x.shape, update.shape))
    y[tuple(map(slice, begins, begins + update.shape))] = update.values
    return mover("DYNAMIC_UPDATE_SLICE", [x, update, Operand(starts)], x, y, MICRO_32)


def gather(rng):
    x = tensor(rng)
    axis = int(rng.integers(len(x.shape)))
    batch = x.shape[: rng.integers(axis + 1)]
    picks = indices(rng, x.shape[axis], (*batch, *random_shape(rng, 0, 2, 3)))
    taken = [np.take(x.values[at], picks.values[at], axis - len(batch)) for at in np.ndindex(batch)]
    y = np.reshape(taken, (*batch, *taken[0].shape))
    fields = {"axis": axis - pick(rng, [0, len(x.shape)]), "batchDims": len(batch)}
    return mover("GATHER", [x, picks], x, y, MICRO, "GatherOptions", **fields)


def coordinates(rng, shape):
    depth = rng.integers(len(shape)) + 1
    places = indices(rng, shape[:depth], (*random_shape(rng, 1, 2, 3), depth))
    return places, tuple(np.moveaxis(places.values, -1, 0))


def gather_nd(rng):
    x = tensor(rng)
    places, subscript = coordinates(rng, x.shape)
    return mover("GATHER_ND", [x, places], x, x.values[subscript], MICRO)


def scatter_nd(rng):
    y = np.zeros(random_shape(rng), pick(rng, ["float32", "int32", "int64"]))
    places, subscript = coordinates(rng, y.shape)
    updates = random_operand(rng, y[subscript].shape, y.dtype)
    np.add.at(y, subscript, updates.values)
    return mover("SCATTER_ND", [places, updates, constant(y.shape)], updates, y, [])


def sparse_to_dense(rng):
    background, shape = tensor(rng, (), ["float32", "int32", "int64"]), random_shape(rng)
    places = np.unique(rng.integers(0, shape, (4, len(shape))), axis=0)
    values = sibling(rng, background, pick(rng, [(), (len(places),)]))
    y = np.full(shape, background.values)
    y[tuple(places.T)] = values.values
    inputs = [Operand(np.int32(places)), constant(shape), values, background]
    return mover("SPARSE_TO_DENSE", inputs, background, y, [], "SparseToDenseOptions")


def embedding_lookup(rng):
    table = replace(tensor(rng, random_shape(rng, 2, 3), MICRO), is_constant=True, zero_point=0)
    rows = indices(rng, table.shape[0], rng.integers(1, 6))
    y = replace(holding(table, table.values[rows.values]), is_constant=False)
    return Case("EMBEDDING_LOOKUP", [rows, table], [y])


def hybrid_embedding_lookup(rng):
    shape, is_per_row = random_shape(rng, 2, 3), rng.integers(2)
    scale = np.float32(rng.uniform(0.01, 0.1, shape[0] if is_per_row else ()))
    table = constant(random_values(rng, shape, "int8"), "int8", scale=scale)
    rows = indices(rng, shape[0], rng.integers(1, 6))
    y = Operand(np.float32(table.reals()[rows.values]))
    return Case("EMBEDDING_LOOKUP", [rows, table], [y], runtimes=LITERT if is_per_row else RUNTIMES)


def unique(rng):
    x = tensor(rng, (6,))
    x = holding(x, rng.choice(x.values, 12))
    distinct = list(dict.fromkeys(x.values.tolist()))
    places = Operand(np.int32([distinct.index(value) for value in x.values.tolist()]))
    return Case(
        "UNIQUE", [x], [holding(x, distinct), places], "UniqueOptions", {"idxOutType": 2}, LITERT
    )


STATIC_MOVERS = [
    reshape, squeeze, expand_dims, shape_of, rank_of, bitcast, broadcast_args, fill, zeros_like,
    range_of, one_hot, matrix_diag, matrix_set_diag, transpose, broadcast_to, tile, reverse,
    reverse_sequence, pad, pad_with_value, mirror_pad, space_to_depth, depth_to_space,
    space_to_batch, batch_to_space, slice_of, strided_slice, strided_slice_with_new_axes,
    strided_slice_by_length, split, split_v, concatenation, unpack, pack, dynamic_update_slice,
    gather, gather_nd, scatter_nd, sparse_to_dense, embedding_lookup, hybrid_embedding_lookup,
]  # fmt: skip
# Their shapes depend on the data, and XNNPACK leaves such a model alone.
DYNAMIC_MOVERS = [where, unique]
