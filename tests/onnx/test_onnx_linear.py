"""ONNX's convolutions, pools and matrix products, against ONNX Runtime and OpenVINO."""

from dataclasses import replace

import numpy as np
import pytest
from support import onnx_linear_cases as make
from support.onnx_cases import ORT, Case, Constant, Quantized, check, constant
from support.onnx_linear_cases import OPENVINO, cases_of, floats, maybe, parameters, spelled
from support.op_cases import pick, random_values

FLOAT = ["float32"]


def contrib(op, inputs, attributes, output_types):
    return Case(f"com.microsoft:{op}", inputs, attributes, runtimes=ORT, output_types=output_types)


def retyped(case, dtype):
    def convert(operand):
        if isinstance(operand, Constant):
            return constant(operand.values, dtype)
        return None if operand is None else operand.astype(dtype)

    return replace(case, inputs=[convert(operand) for operand in case.inputs], runtimes=ORT)


def half_floats(rng):
    return retyped(
        pick(rng, [make.conv, make.gemm, make.matmul, make.average_pool])(rng), "float16"
    )


def wide_matmul(rng):
    dtype = pick(rng, ["int32", "int64", "uint32", "uint64", "float64"])
    inputs = [random_values(rng, shape, dtype) for shape in make.matmul_shapes(rng)]
    return Case("MatMul", inputs, runtimes=ORT)


def max_pool_with_indices(rng):
    case = make.max_pool(rng)
    attributes = {**case.attributes, "storage_order": pick(rng, [0, 1])}
    with_ties = np.round(case.inputs[0])
    return replace(case, inputs=[with_ties], attributes=attributes, outputs=2, runtimes=ORT)


def max_pool_of_bytes(rng):
    case = make.max_pool(rng)
    values = random_values(rng, case.inputs[0].shape, pick(rng, ["int8", "uint8"]))
    return replace(case, inputs=[values])


def norm_pool(rng):
    case = make.pool(rng, "LpPool")
    if rng.random() < 0.3:
        case = Case("GlobalLpPool", case.inputs)
    return replace(case, attributes={**case.attributes, "p": pick(rng, [1, 2, 3])}, runtimes=ORT)


def max_unpool(rng):
    values = floats(rng, 2, 3, 3, 2)
    shape = pick(rng, [None, constant([2, 3, 7, 5])])
    places = rng.permutation(2 * 3 * 6 * 4)[: values.size].reshape(values.shape)
    attributes = {"kernel_shape": [2, 2], "strides": [2, 2]}
    return Case("MaxUnpool", [values, constant(places), shape], attributes, runtimes=ORT)


def fused_conv(rng):
    case = make.conv(rng, rank=2)
    name, values = pick(
        rng,
        [
            ("Relu", None),
            ("Tanh", None),
            ("Sigmoid", None),
            ("LeakyRelu", [0.1]),
            ("Clip", [-1.5, 2.0]),
            ("HardSigmoid", [0.3, 0.4]),
        ],
    )
    attributes = {**case.attributes, "activation": name, "activation_params": values}
    return contrib("FusedConv", case.inputs, attributes, FLOAT)


def fused_conv_with_residual(rng):
    inputs = [floats(rng, 2, 3, 5, 6), constant(floats(rng, 4, 3, 3, 3)), constant(floats(rng, 4))]
    return contrib("FusedConv", [*inputs, floats(rng, 2, 4, 3, 4)], {"activation": "Relu"}, FLOAT)


def fused_gemm(rng):
    case = make.gemm(rng)
    name, named = pick(
        rng,
        [(name, {}) for name in ["Relu", "Tanh", "Sigmoid", "Softplus", "Softsign"]]
        + [("LeakyRelu", {"alpha": 0.2}), ("Elu", {"alpha": 1.5})]
        + [("Selu", {"alpha": 1.5, "gamma": 1.1}), ("HardSigmoid", {"alpha": 0.3, "beta": 0.4})],
    )
    attributes = {"activation": name} | {f"activation_{key}": named[key] for key in named}
    return contrib("FusedGemm", case.inputs, case.attributes | attributes, FLOAT)


def fused_matmul(rng):
    attributes = {name: pick(rng, [0, 1]) for name in ["transA", "transB"]}
    attributes |= {name: pick(rng, [0, 1]) for name in ["transBatchA", "transBatchB"]}
    inputs = []
    for side, matrix in [("A", (4, 7)), ("B", (7, 5))]:
        rows, columns = matrix[::-1] if attributes[f"trans{side}"] else matrix
        shape = (rows, 2, 3, columns) if attributes[f"transBatch{side}"] else (2, 3, rows, columns)
        inputs.append(floats(rng, *shape))
    return contrib("FusedMatMul", inputs, {**attributes, "alpha": 0.3}, FLOAT)


def channels_last_conv(rng):
    case = make.qlinear_conv(rng)
    image = np.ascontiguousarray(np.moveaxis(case.inputs[0], 1, -1))
    attributes = {**case.attributes, "channels_last": 1}
    return contrib("QLinearConv", [image, *case.inputs[1:]], attributes, [image.dtype])


def channels_last_max_pool(rng):
    case = max_pool_of_bytes(rng)
    image = np.ascontiguousarray(np.moveaxis(case.inputs[0], 1, -1))
    return contrib("NhwcMaxPool", [image], case.attributes, [image.dtype])


def qgemm(rng):
    case = make.quantized_gemm(rng)
    x, w, bias = case.inputs
    result = pick(rng, [parameters(case.quantized)] * 2 + [[]])
    attributes = {**case.attributes, "alpha": maybe(rng, 0.7)}
    inputs = [*spelled(x), *spelled(w), bias and bias.values, *result]
    return contrib("QGemm", inputs, attributes, [x.values.dtype] if result else FLOAT)


def qlinear_average_pool(rng):
    case = pick(rng, [make.average_pool(rng, False)] * 2 + [Case("GlobalAveragePool", [])])
    shape = case.inputs[0].shape if case.inputs else (2, 5, 3, 7)
    is_last = pick(rng, [0, 1])
    shape = (shape[0], *shape[2:], shape[1]) if is_last else shape
    x = make.activations(rng, shape, pick(rng, ["uint8", "int8"]))
    result = pick(rng, [x, replace(x, scale=x.scale * 0.6)])
    attributes = {**case.attributes, "channels_last": is_last}
    inputs = [*spelled(x), *parameters(result)]
    return contrib(f"QLinear{case.op}", inputs, attributes, [x.values.dtype])


def integers_to_float(rng):
    x, w = make.quantized_matmul(rng).inputs
    (x_scale, x_zero), (w_scale, w_zero) = parameters(x), parameters(w)
    bias = maybe(rng, constant(floats(rng, w.values.values.shape[-1])))
    if rng.random() < 0.5:
        inputs = [floats(rng, *x.values.shape), w.values, w_scale, w_zero, bias]
        return contrib("DynamicQuantizeMatMul", inputs, {}, FLOAT)
    inputs = [x.values, w.values, x_scale, w_scale, x_zero, w_zero, bias]
    return contrib("MatMulIntegerToFloat", inputs, {}, FLOAT)


def packed_matmul(rng):
    bits, size = pick(rng, [2, 4, 4, 8]), pick(rng, [16, 32, 64, 128])
    depth, columns = pick(rng, [40, 128, 200]), pick(rng, [3, 8])
    blocks = -(-depth // size)
    packed = constant(random_values(rng, (columns, blocks, size * bits // 8), "uint8"))
    zeros = [None, constant(random_values(rng, (columns, -(-blocks * bits // 8)), "uint8"))]
    zeros += [constant(floats(rng, columns, blocks) + 8)] * (bits == 4)
    inputs = [floats(rng, 2, 3, depth), packed, constant(floats(rng, columns, blocks) / 20)]
    inputs += [pick(rng, zeros), None, maybe(rng, constant(floats(rng, columns)))]
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": size}
    attributes["accuracy_level"] = pick(rng, [0, 4])
    return contrib("MatMulNBits", inputs, attributes, FLOAT)


def group_with_float_bias(rng):
    case = make.quantized_conv(rng)
    x, w, _ = case.inputs
    bias = constant(floats(rng, len(w.values.values)))
    return replace(case, inputs=[x, w, bias], inexact={"ort": "it may add the bias in float"})


def group_with_float_result(rng):
    return replace(pick(rng, [make.quantized_conv, make.quantized_gemm])(rng), quantized=None)


def group_with_16_bits(rng):
    case = make.quantized_matmul(rng)
    x, w = case.inputs
    wide = Quantized(x.scale / 256, np.int16(7), random_values(rng, x.values.shape, "int16"))
    result = Quantized(case.quantized.scale / 256, np.int16(-3))
    return replace(case, inputs=[wide, w], quantized=result, inexact={"ort": "it works in float"})


def group_with_float_input(rng):
    left, right = make.matmul_shapes(rng, vectors=False)
    depth = pick(rng, [left[-1], 96])
    weights = make.weights_of(rng, (depth, right[-1]), pick(rng, ["int8", "uint8"]), 1)
    return Case("MatMul", [floats(rng, *left[:-1], depth), weights])


def transposed_group(rng):
    case = make.conv_transpose(rng)
    x = make.activations(rng, case.inputs[0].shape, "uint8")
    shape = case.inputs[1].values.shape
    inputs = [x, make.weights_of(rng, shape, "int8", 1)]
    result = make.result_of(rng, x, np.prod(shape) / shape[1])
    return replace(case, inputs=inputs, quantized=result, inexact={"ort": "it works in float"})


FLOATS = [make.conv, make.conv_transpose, make.gemm, make.matmul, half_floats, wide_matmul]
FLOATS += [fused_conv, fused_conv_with_residual, fused_gemm, fused_matmul]
POOLS = [make.max_pool, make.average_pool, make.global_pool, norm_pool, max_unpool]
POOLS += [max_pool_with_indices, max_pool_of_bytes, channels_last_max_pool, qlinear_average_pool]
INTEGERS = [make.qlinear_conv, make.conv_integer, make.qlinear_matmul, make.matmul_integer]
INTEGERS += [channels_last_conv, qgemm, integers_to_float, packed_matmul]
GROUPS = [make.quantized_conv, make.quantized_matmul, make.quantized_gemm, make.quantized_pool]
GROUPS += [group_with_float_bias, group_with_float_result, group_with_16_bits, transposed_group]
GROUPS += [group_with_float_input]


@pytest.mark.parametrize("backend", ["ort,opt=none", OPENVINO])
def test_ops_are_sound(backend, tmp_path):
    check(cases_of(FLOATS + POOLS + INTEGERS, count=8), backend, tmp_path)


@pytest.mark.parametrize("backend", ["ort", OPENVINO])
def test_quantised_groups_are_sound(backend, tmp_path):
    judged = check(cases_of(GROUPS, count=4), backend, tmp_path)
    if backend == "ort":
        rules = {op["target"]["rule"] for _, op in judged}
        assert {"float32", "average-of-float32"} <= rules


def deep_conv(rng):
    weights = constant(floats(rng, 32, 64, 3, 3) / 20)
    inputs = [np.abs(floats(rng, 1, 64, 9, 10)), weights, constant(floats(rng, 32))]
    return Case("Conv", inputs, {"pads": [1, 1, 1, 1]})


@pytest.mark.parametrize("backend", ["ort", "openvino,precision=bf16"])
def test_blocked_layouts_and_bfloat16_are_sound(backend, tmp_path):
    makers = [deep_conv, make.conv, make.conv_transpose, make.gemm, make.matmul]
    check(cases_of(makers, count=4), backend, tmp_path)


def test_int8_blocks_are_a_rule_of_packed_weights(tmp_path):
    cases = cases_of([packed_matmul], count=12)
    rules = {op["target"]["rule"] for _, op in check(cases, "ort,opt=none", tmp_path)}
    assert {"dynamic-blocks-of-32", "dynamic-blocks-of-128"} & rules
