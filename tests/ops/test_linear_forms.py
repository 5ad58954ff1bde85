"""Rarer forms of the ops with weights, and dynamic-range ops, against the real kernels."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from support import linear_cases as cases
from support.linear_cases import DYNAMIC, DYNAMIC_INT4, FLOAT, INT8, UINT8, typed
from support.op_cases import (
    LITERT,
    Case,
    Operand,
    check,
    constant,
    judge,
    output,
    output_for,
    pick,
    random_operand,
    seeded,
)
from support.program import RUNTIMES


def dense_layer(x, weights, result, runtimes=LITERT, **fields):
    inputs = [x, weights, None]
    return Case("FULLY_CONNECTED", inputs, [result], "FullyConnectedOptions", fields, runtimes)


def blockwise(rng):
    block, units = pick(rng, [32, 64]), pick(rng, [4, 9, 16])
    x = random_operand(rng, (pick(rng, [1, 3]), block * pick(rng, [1, 2, 5])), "float32")
    values = constant(rng.integers(-8, 8, (units, x.shape[1])), "int8")
    scales = rng.uniform(0.01, 0.1, (units, x.shape[1] // block))

    def weights(graph):
        details = schema.BlockwiseQuantizationT()
        details.scales, details.zeroPoints = graph.constant(scales, "float16"), -1
        details.blockSize = block
        quantization = schema.QuantizationParametersT()
        quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
        quantization.details = details
        index = cases.packed_int4(values)(graph)
        graph.table.tensors[index].quantization = quantization
        return index

    result = output((x.shape[0], units), "float32")
    return dense_layer(x, weights, result, ["litert:cpu", "litert:xnnpack"])


def mislabelled_uint8_weights(rng):
    case = cases.fully_connected(rng, DYNAMIC)
    x, weights, bias = case.inputs
    relabelled = constant(weights.values.view("uint8"), "uint8", scale=np.mean(weights.scale))
    return replace(case, inputs=[x, relabelled, bias])


def input_on_ties(rng):
    """Every value is half-way between two steps, symmetric or not."""
    is_asymmetric = rng.random() < 0.5
    values = rng.integers(-127, 127, (3, 40)) + 0.5
    values[:, :2] = (-127.5, 127.5) if is_asymmetric else (-127, 127)
    x = Operand(np.float32(values * rng.uniform(0.01, 0.1)))
    weights = cases.random_weights(rng, (9, 40), DYNAMIC, 0)
    return dense_layer(
        x, weights, output((3, 9), "float32"), asymmetricQuantizeInputs=is_asymmetric
    )


DYNAMIC_RANGE = [
    *typed(cases.conv_2d, [DYNAMIC, DYNAMIC_INT4]),
    *typed(cases.grouped_conv_2d, [DYNAMIC]),
    *typed(cases.depthwise_conv_2d, [DYNAMIC]),
    *typed(cases.transpose_conv, [DYNAMIC]),
    *typed(cases.fully_connected, [DYNAMIC, DYNAMIC_INT4]),
    *typed(cases.batch_matmul, [DYNAMIC]),
    blockwise,
    mislabelled_uint8_weights,
    input_on_ties,
]


@pytest.mark.parametrize("runtime", LITERT)
def test_dynamic_range_ops_fit_a_tight_scheme(runtime, tmp_path):
    for case, op in check(seeded(DYNAMIC_RANGE, count=12), runtime, tmp_path):
        assert op["target"]["rule"] != "dynamic-8-bit", case.describe()


@pytest.mark.parametrize("runtime", LITERT)
def test_dynamic_range_profiles_pick_their_runtimes_scheme(runtime, tmp_path):
    smooth = [maker for maker in DYNAMIC_RANGE if maker is not input_on_ties]
    chosen = [case for case in seeded(smooth, count=8) if runtime in case.runtimes]
    # The other scheme would be about 0.01 off.
    for result in judge(chosen, runtime, tmp_path)["outputs"]:
        assert result["max_abs_diff"] < 1e-4, result


def int16_output(rng):
    x = random_operand(rng, (3, 40), "uint8")
    weights = cases.random_weights(rng, (pick(rng, [5, 16]), 40), UINT8, 0)
    case = dense_layer(x, weights, output_for(rng, x.reals() @ weights.reals().T, "int16"))
    bias = constant(rng.integers(-999, 999, weights.shape[0]), scale=x.scale * weights.scale)
    return replace(case, inputs=[x, weights, bias])


def int32_output(rng):
    left, right = (
        Operand(rng.integers(-128, 128, shape, "int8")) for shape in [(2, 3, 17), (17, 5)]
    )
    result = output((2, 3, 5), "int32")
    return Case("BATCH_MATMUL", [left, right], [result], "BatchMatMulOptions", runtimes=LITERT)


def variable_weights(rng):
    case = pick(rng, [cases.conv_2d, cases.fully_connected])(rng, pick(rng, [FLOAT, INT8]))
    case.inputs[1].is_constant = False
    return case


def weights_with_zero_point(rng):
    x = random_operand(rng, (3, 20), "int8")
    weights = random_operand(rng, (9, 20), "int8", is_constant=True)
    return dense_layer(x, weights, output_for(rng, x.reals() @ weights.reals().T, "int8"), RUNTIMES)


def sparse_weights(rng):
    """Rows stored as runs of the blocks that are not zero."""
    types, block = pick(rng, [(FLOAT, 4), (INT8, 16)])
    x = random_operand(rng, (2, 4 * block), types.input)
    dense = cases.random_weights(rng, (8, 4 * block), types, 0, per_channel=False)
    kept = rng.random((8, 4)) < 0.6
    blocks = dense.values.reshape(8, 4, block)
    blocks[~kept] = 0

    def weights(graph):
        rows, columns, inner = (schema.DimensionMetadataT() for _ in range(3))
        rows.denseSize, inner.denseSize = 8, block
        columns.format = schema.DimensionType.SPARSE_CSR
        columns.arraySegmentsType = columns.arrayIndicesType = schema.SparseIndexVector.Int32Vector
        columns.arraySegments, columns.arrayIndices = schema.Int32VectorT(), schema.Int32VectorT()
        columns.arraySegments.values = [0, *np.cumsum(kept.sum(1)).tolist()]
        columns.arrayIndices.values = np.nonzero(kept)[1].tolist()
        sparsity = schema.SparsityParametersT()
        sparsity.traversalOrder, sparsity.blockMap = [0, 1, 2], [1]
        sparsity.dimMetadata = [rows, columns, inner]
        buffer = graph.model.buffer(blocks[kept].tobytes())
        return graph.tensor(
            dense.shape, types.weights, buffer=buffer, sparsity=sparsity, **dense.quant
        )

    result = output_for(rng, x.reals() @ dense.reals().T, types.input)
    case = dense_layer(x, weights, result, ["litert:ref", "litert:cpu"], version=8)
    return replace(case, inexact=dict.fromkeys(LITERT, "sparse weights have their own kernel"))


def transposed_without_shape(rng):
    size, stride = pick(rng, [(2, 2), (4, 2), (3, 2), (3, 1)])
    is_same, lengths = rng.random() < 0.5, rng.integers(1, 7, 2)
    x = random_operand(rng, (1, *lengths, 5), "float32")
    weights = cases.random_weights(rng, (3, size, size, 5), FLOAT, 0)
    result = output((1, *(lengths * stride + (0 if is_same else size - stride)), 3), "float32")
    inputs = [x, weights, constant(rng.normal(size=3), "float32")]
    fields = {"custom_options": struct.pack("<3i", 1 if is_same else 2, stride, stride)}
    return Case("Convolution2DTransposeBias", inputs, [result], None, fields, ["litert:xnnpack"])


def clamp_on_a_tie(rng):
    """RELU6 ends at 2.5 steps, or another half, where the two roundings of a clamp part."""
    op = pick(rng, ["MAX_POOL_2D", "FULLY_CONNECTED"])
    quant = {"scale": pick(rng, [4, 12, 0.8]), "zero_point": int(rng.integers(-9, 9))}
    x = Operand(rng.integers(-20, 20, (1, 4, 4, 8), "int8"), **quant)
    if op == "FULLY_CONNECTED":
        weights = cases.random_weights(rng, (8, 8), INT8, 0)
        result = output((16, 8), "int8", **quant)
        return dense_layer(x, weights, result, RUNTIMES, fusedActivationFunction=3)
    fields = dict.fromkeys(["strideH", "strideW", "filterHeight", "filterWidth"], 2)
    fields["fusedActivationFunction"] = 3
    return Case(op, [x], [output((1, 2, 2, 8), "int8", **quant)], "Pool2DOptions", fields)


RARE_FORMS = [
    int16_output,
    int32_output,
    variable_weights,
    weights_with_zero_point,
    sparse_weights,
    transposed_without_shape,
    clamp_on_a_tie,
]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_rare_forms(runtime, tmp_path):
    check(seeded(RARE_FORMS, count=10), runtime, tmp_path)
