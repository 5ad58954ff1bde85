"""NumPy's results pass, slightly wrong ones do not, and malformed operands are named."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support import linear_cases as cases
from support.linear_cases import DYNAMIC, FLOAT, INT8, INT16, INT16_BIAS32, UINT8, typed
from support.op_cases import (
    Case,
    Operand,
    constant,
    judge,
    judge_values,
    output,
    pack,
    random_operand,
    seeded,
)
from support.program import assert_sound, diff, opblame
from support.runners import classic_library
from tflite_builder import Model
from tflite_micro.python.tflite_micro import runtime

WITH_WEIGHTS = [cases.conv_2d, cases.depthwise_conv_2d, cases.transpose_conv, cases.fully_connected]
MAKERS = [
    *(m for op in WITH_WEIGHTS for m in typed(op, [FLOAT, INT8, UINT8, INT16, DYNAMIC])),
    *typed(cases.batch_matmul, [FLOAT, INT8]),
    *typed(cases.conv_3d, [FLOAT]),
    *typed(cases.conv_3d_transpose, [FLOAT]),
    *typed(cases.average_pool_2d, [FLOAT, INT8, INT16]),
    *typed(cases.max_pool_2d, [FLOAT, UINT8]),
    *typed(cases.l2_pool_2d, [FLOAT]),
]


def judge_dump(some_cases, spoil, folder):
    model, tensors = Model(), {}
    for case in some_cases:
        case.add_to(model.main, tensors)
        tensors[f"t{model.main.table.outputs[-1]}"] = spoil(case.outputs[0].values)
    np.savez(folder / "dump.npz", **tensors)
    return diff(model.save(folder / "cases.tflite"), f"dump:{folder / 'dump.npz'}")


def test_numpys_results_are_sound(tmp_path):
    assert_sound(judge_dump(seeded(MAKERS, count=6), lambda values: values, tmp_path))


def nudge_one(values):
    """By three steps, or by a thousandth of a float tensor's size."""
    spoiled = values.copy()
    if values.dtype.kind == "f":
        spoiled.flat[-1] += 1e-3 * max(np.abs(values).max(), 2)
    else:
        last = int(values.flat[-1])
        spoiled.flat[-1] = last - 3 if last > 64 else last + 3
    return spoiled


def test_one_slightly_wrong_value_is_a_fault(tmp_path):
    tight = seeded([maker for maker in MAKERS if str(DYNAMIC) not in maker.__name__], count=4)
    report = judge_dump(tight, nudge_one, tmp_path)
    missed = [c.name for c, op in zip(tight, report["ops"], strict=True) if op["status"] != "fault"]
    assert missed == []


def test_a_wrong_dynamic_range_result_is_a_fault(tmp_path):
    dynamic = seeded([m for op in WITH_WEIGHTS for m in typed(op, [DYNAMIC])], count=4)
    report = judge_dump(dynamic, lambda values: values + np.float32(1), tmp_path)
    assert {op["status"] for op in report["ops"]} == {"fault"}


@pytest.mark.parametrize("op", [cases.depthwise_conv_2d, cases.transpose_conv])
def test_tflm_reads_an_int32_bias_as_int64(op, tmp_path):
    case = next(
        case
        for case in seeded(typed(op, [INT16_BIAS32]), count=20)
        if case.inputs[-1] and case.inputs[-1].values.size == 8
    )
    model, inputs = pack([case], tmp_path)
    interpreter = runtime.Interpreter.from_file(str(model), arena_size=1 << 22)
    interpreter.set_input(np.load(inputs)["input0"], 0)
    interpreter.invoke()
    assert np.abs(interpreter.get_output(0).astype(int) - case.outputs[0].values).max() > 1000
    assert judge([case], "tflm", tmp_path)["verdict"] == "fault"


@pytest.mark.parametrize(("dtype", "side"), [("int16", 1), ("int8", 1), ("int8", 0)])
def test_litert_gives_zeros_for_a_product_with_a_per_channel_operand(dtype, side, tmp_path):
    x = Operand(np.array([[100, -90], [40, 7]], dtype), 1.0)
    weights = constant([[100, -50], [20, 127]], "int8", scale=[0.002, 0.004], axis=side)
    left, right = (x, weights) if side else (weights, x)
    result = Operand(np.round(left.reals() @ right.reals()).astype(dtype), 1.0)
    case = Case("BATCH_MATMUL", [left, right], [result], "BatchMatMulOptions")
    assert result.values.all() and judge_values([case], tmp_path)["verdict"] == "identical"
    model, _ = pack([case], tmp_path)
    interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    interpreter.set_tensor(1 - side, x.values)
    interpreter.invoke()
    assert not interpreter.get_tensor(2).any()
    assert judge([case], "litert:ref", tmp_path)["verdict"] == "fault"


def test_litert_mixes_up_the_row_scales_of_two_batch_axes(tmp_path):
    rng = np.random.default_rng(0)
    x, weights = (
        random_operand(rng, (2, 2, 3, 8), "float32"),
        cases.random_weights(rng, (8, 4), DYNAMIC, 1),
    )
    x.values[1] *= 10
    case = Case(
        "BATCH_MATMUL", [x, weights], [output((2, 2, 3, 4), "float32")], "BatchMatMulOptions"
    )
    model, _ = pack([case], tmp_path)
    interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x.values)
    interpreter.invoke()
    errors = np.abs(interpreter.get_tensor(2) - x.values @ weights.reals())
    assert errors[0].max() < 0.1
    assert errors[1].max() > 5
    assert judge([case], "litert:ref", tmp_path)["verdict"] == "fault"


@pytest.mark.parametrize(
    ("op", "types", "seed", "runtime"),
    [
        (cases.conv_3d, FLOAT, 103, "litert:cpu"),  # dilated and strided
        (cases.fully_connected, INT16, 106, "litert:cpu"),  # per channel, with keep_num_dims
        (cases.depthwise_conv_2d, FLOAT, 101, "litert:xnnpack"),  # SAME, with input left over
    ],
)
def test_defects_of_the_classic_library(op, types, seed, runtime, tmp_path):
    case = seeded(typed(op, [types]), 1, seed)
    assert_sound(judge_dump(case, lambda values: values, tmp_path))
    assert_sound(judge(case, runtime, tmp_path))
    assert judge(case, f"{runtime},lib={classic_library()}", tmp_path)["verdict"] == "fault"


def malformed_cases():
    rng = np.random.default_rng(0)

    def floats(*shape):
        return random_operand(rng, shape, "float32")

    image, result = floats(1, 4, 4, 3), [output((1, 4, 4, 2), "float32")]
    steps = {"strideH": 1, "strideW": 1}
    conv = Case("CONV_2D", [image, floats(2, 1, 1, 3), floats(2)], result, "Conv2DOptions", steps)
    huge = constant([1, 1 << 30, 1 << 30, 2])
    return {
        "stride is 0": replace(conv, fields={}),
        "do not fit an input with 3 channels": replace(conv, inputs=[image, floats(2, 1, 1, 2)]),
        "the bias has 5 values": replace(conv, inputs=[*conv.inputs[:2], floats(5)]),
        "ranks 4 and 2": replace(conv, inputs=[image, floats(2, 3)]),
        "past the limit": Case(
            "TRANSPOSE_CONV", [huge, conv.inputs[1], image], result, "TransposeConvOptions", steps
        ),
        "1x4x4x3 can't be multiplied by 2x5": Case(
            "FULLY_CONNECTED", [image, floats(2, 5)], result
        ),
        "1x4x4x3 can't be multiplied by 3x3x2": Case(
            "BATCH_MATMUL", [image, floats(3, 3, 2)], result
        ),
        "window size is 0": Case("MAX_POOL_2D", [image], result, "Pool2DOptions", steps),
    }


@pytest.mark.parametrize("message", malformed_cases())
def test_malformed_operands_are_named(message, tmp_path):
    model, inputs = pack([malformed_cases()[message]], tmp_path)
    done = opblame("diff", model, "--on", "oracle:ref", "-i", inputs)
    assert done.returncode != 0
    assert message in " ".join((done.stdout + done.stderr).split())
