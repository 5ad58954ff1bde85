"""Parts of the TFLite format that the corpus lacks."""

import contextlib
import itertools
import struct
from unittest import mock

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from tflite_builder import Graph, Model


def table(kind, **fields):
    made = getattr(schema, kind + "T")()
    vars(made).update(fields)
    return made


def chain(shape=(2, 3), **fields):
    """Tensors 0, 1 and 2: x, -x and |-x|."""
    model = Model()
    graph = model.main
    tensors = [make(shape, **fields) for make in (graph.input, graph.tensor, graph.output)]
    graph.op("NEG", tensors[:1], tensors[1:2])
    graph.op("ABS", tensors[1:2], tensors[2:])
    return model


def add_signature(model, key, graph, inputs, outputs):
    def ports(named):
        return [table("TensorMap", name=name, tensorIndex=index) for name, index in named.items()]

    signature = table("SignatureDef", signatureKey=key, subgraphIndex=graph.index)
    signature.inputs, signature.outputs = ports(inputs), ports(outputs)
    model.table.signatureDefs = [*(model.table.signatureDefs or []), signature]


def add_metadata(model, name, data):
    entry = table("Metadata", name=name, buffer=model.buffer(data))
    model.table.metadata = [*(model.table.metadata or []), entry]


def packed_constant(graph, values, type_name, **fields):
    """An INT4, UINT4 or INT2 constant."""
    bits = int(type_name[-1])
    number = sum(int(value) % 2**bits << bits * i for i, value in enumerate(values.flat))
    data = number.to_bytes(-(-values.size * bits // 8), "little")
    return graph.tensor(values.shape, type_name, buffer=graph.model.buffer(data), **fields)


def blockwise_constant(graph, values, scales, **fields):
    details = table(
        "BlockwiseQuantization", scales=graph.constant(scales, "float16"), zeroPoints=-1
    )
    details.blockSize = values.size // scales.size
    vars(details).update(fields)
    quantization = table("QuantizationParameters", detailsType=2, details=details)
    return packed_constant(graph, values, "INT4", quantization=quantization)


def sparse_constant(graph, dense, order, block=None, index_type="Int32Vector"):
    """A matrix whose second level is compressed, in blocks or not."""
    tree = dense
    if block:
        tree = dense.reshape(-1, block[0], dense.shape[1] // block[1], block[1]).swapaxes(1, 2)
    tree = tree.transpose(order)
    kept = [[i for i, branch in enumerate(row) if branch.any()] for row in tree]
    levels = [table("DimensionMetadata", denseSize=size) for size in tree.shape]
    code = getattr(schema.SparseIndexVector, index_type)
    levels[1] = table("DimensionMetadata", format=1, arraySegmentsType=code, arrayIndicesType=code)
    levels[1].arraySegments = table(index_type, values=[0, *itertools.accumulate(map(len, kept))])
    levels[1].arrayIndices = table(index_type, values=list(itertools.chain(*kept)))
    sparsity = table("SparsityParameters", traversalOrder=order, dimMetadata=levels)
    sparsity.blockMap = [0, 1] if block else None
    data = b"".join(row[indices].tobytes() for row, indices in zip(tree, kept, strict=True))
    buffer = graph.model.buffer(data)
    return graph.tensor(dense.shape, dense.dtype, buffer=buffer, sparsity=sparsity)


def bytes_with_outside_data(model, misalign=0):
    """The file as converters write it past 2 GB: buffers and custom options follow the tables."""
    moved = []
    for buffer in model.table.buffers[1:]:
        moved.append((buffer, "offset", buffer.data.tobytes()))
        buffer.size, buffer.data, buffer.offset = len(buffer.data), None, 1
    for op in (op for op in model.main.table.operators if op.customOptions):
        moved.append((op, "largeCustomOptionsOffset", bytes(op.customOptions)))
        op.largeCustomOptionsSize, op.largeCustomOptionsOffset = len(op.customOptions), 1
        op.customOptions = None
    start, tail = len(model.to_bytes()), b""
    for owner, field, data in moved:
        tail += bytes(-(start + len(tail)) % 16 + misalign)
        setattr(owner, field, start + len(tail))
        tail += data
    return model.to_bytes() + tail


FUTURE_SLOT = 20


@contextlib.contextmanager
def future_fields(kinds, number, text=None):
    """While it lasts, tables of those kinds get fields that no schema has yet."""
    with contextlib.ExitStack() as stack:
        for kind in kinds:

            def start(builder):
                string = builder.CreateString(text) if text else 0
                builder.StartObject(FUTURE_SLOT + 2)
                builder.PrependUint32Slot(FUTURE_SLOT, number, 0)
                builder.PrependUOffsetTRelativeSlot(FUTURE_SLOT + 1, string, 0)

            stack.enter_context(mock.patch.object(schema, kind + "Start", start))
        yield


def read_future_fields(accessor):
    stored = accessor._tab
    number, text = (stored.Offset(4 + 2 * slot) for slot in (FUTURE_SLOT, FUTURE_SLOT + 1))
    (value,) = struct.unpack_from("<I", stored.Bytes, stored.Pos + number)
    return value, stored.String(stored.Pos + text).decode() if text else None


def everything():
    """Not runnable, but with something for each part of the reader."""
    model = chain(shapeSignature=[-1, 3])
    graph, body = model.main, Graph(model)
    body.op("NEG", [body.input([2, 3])], [body.output([2, 3])])
    values = np.arange(-8, 8).reshape(4, 4)
    weights = [
        sparse_constant(graph, np.float32(np.triu(values)), [0, 1, 2, 3], (2, 2), "Uint8Vector"),
        blockwise_constant(graph, values, np.ones((4, 2))),
        graph.constant(values, "int8", scale=[1, 2, 3, 4], axis=1),
        graph.tensor([2], isVariable=True),
    ]
    options = flexbuffers.Dumps({"a": 1, "b": 2.5, "c": "text", "d": True})
    graph.op("CIRCULAR_BUFFER", weights, [graph.output([1])], custom_options=options)
    graph.op(
        "WHILE",
        [2],
        [graph.output([2, 3])],
        "WhileOptions",
        condSubgraphIndex=1,
        bodySubgraphIndex=1,
    )
    graph.op("CONV_2D", [2, *weights[:2]], [graph.output([1])], "Conv2DOptions", strideH=2)
    add_signature(model, "main", graph, {"x": 0}, {"y": 2})
    add_metadata(model, "note", b"kept")
    return model
