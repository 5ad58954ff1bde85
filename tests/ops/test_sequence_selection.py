"""Suppression and normalisations against real kernels."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from support.op_cases import (
    LITERT,
    Case,
    Operand,
    check,
    constant,
    judge,
    like,
    output,
    pick,
    random_operand,
    random_shape,
    seeded,
)
from support.program import RUNTIMES


def tied_scores(rng, shape):
    """Few distinct values, or many."""
    levels = pick(rng, [4, 16, 2**20])
    return (rng.integers(0, levels, shape) / levels).astype("float32")


def as_uint8(reals, scale, zero_point=0):
    values = np.clip(np.round(reals / scale) + zero_point, 0, 255).astype("uint8")
    return Operand(values, scale, zero_point)


def detection_case(inputs, options, runtimes=LITERT):
    slots = options["max_detections"] * options["max_classes_per_detection"]
    outputs = [output(shape, "float32") for shape in [(1, slots, 4), (1, slots), (1, slots), (1,)]]
    fields = {"custom_options": bytes(flexbuffers.Dumps(options))}
    return Case("TFLite_Detection_PostProcess", inputs, outputs, None, fields, runtimes)


def detection(rng):
    boxes, classes = int(rng.integers(1, 60)), int(rng.integers(1, 12))
    is_regular = bool(rng.integers(2))
    per_box = 1 if is_regular else pick(rng, [1, 1, 3])
    options = {
        "max_detections": int(rng.integers(1, 12)),
        "max_classes_per_detection": per_box,
        "detections_per_class": int(rng.integers(1, 5)),
        "use_regular_nms": is_regular,
        "nms_score_threshold": pick(rng, [0.0, 0.5, 0.9]),
        "nms_iou_threshold": rng.uniform(0.1, 0.7),
        "num_classes": classes,
        **{"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0},
    }
    codes = rng.normal(0, 1, (1, boxes, pick(rng, [4, 4, 6])))
    scores = tied_scores(rng, (1, boxes, classes + int(rng.integers(2))))
    anchors = rng.uniform([0.3, 0.3, 0.2, 0.2], [0.7, 0.7, 0.5, 0.5], (boxes, 4))
    is_float = bool(rng.integers(2))
    if is_float:
        inputs = [Operand(reals.astype("float32")) for reals in (codes, scores, anchors)]
    else:
        scores = as_uint8(scores, pick(rng, [1 / 256, 0.0045]), pick(rng, [0, 11]))
        inputs = [as_uint8(codes, 0.03, 120), scores, as_uint8(anchors, 0.004)]
    inputs[2].is_constant = True
    # With several classes a box TFLM writes past its outputs. Its scratch arrays also assume
    # that there are more boxes than detections.
    on_tflm = is_float and per_box == 1 and boxes > 12
    return detection_case(inputs, options, RUNTIMES if on_tflm else LITERT)


def suppression(rng):
    count, limit = int(rng.integers(1, 50)), int(rng.integers(1, 20))
    # Whole coordinates make overlaps of exactly 1/2 and 1/4. The corners come in any order.
    first = rng.integers(0, 5, (count, 2)) + pick(rng, [0, 1]) * rng.random((count, 2))
    second = first + rng.integers(1, 5, (count, 2)) * rng.choice([-1, 1], (count, 2))
    inputs = [
        Operand(np.hstack([first, second]).astype("float32")),
        Operand(tied_scores(rng, count)),
        constant(limit),
        constant(pick(rng, [0.25, 0.5, 0.37]), "float32"),
        constant(pick(rng, [0, 0.25]), "float32"),
    ]
    outputs = [output((limit,), "int32"), output((), "int32")]
    version = pick(rng, [4, 5])
    if version == 5:
        inputs.append(constant(pick(rng, [0, 0.1, 0.5]), "float32"))
        outputs.insert(1, output((limit,), "float32"))
    inexact = dict.fromkeys(LITERT, "its heap orders equal scores as the C++ library does")
    return Case(f"NON_MAX_SUPPRESSION_V{version}", inputs, outputs, None, {}, LITERT, inexact)


def l2_normalization(rng):
    dtype = pick(rng, ["float32", "int8", "uint8"])
    shape = (*random_shape(rng, 0, 3), pick(rng, [1, 2, 3, 17, 300]))
    x = random_operand(rng, shape, dtype)
    if dtype == "float32":
        x.values *= pick(rng, [1, 1e-7, 1e6])
    else:  # from a few steps to the whole range
        centred = (x.values.astype(int) - x.zero_point) // pick(rng, [1, 1, 40])
        x.values[...] = centred + x.zero_point
    x.values[(0,) * (len(shape) - 1)] *= len(shape) < 2 or pick(rng, [0, 1])
    y = like(x) if dtype == "float32" else output(shape, dtype, 1 / 128, 128 * (dtype == "uint8"))
    runtimes = LITERT if dtype == "uint8" else RUNTIMES
    return Case("L2_NORMALIZATION", [x], [y], "L2NormOptions", runtimes=runtimes)


def local_response(rng):
    x = random_operand(rng, (*random_shape(rng, 3, 3), int(rng.integers(2, 40))), "float32")
    x.values[..., 0] *= pick(rng, [1, 30])
    fields = {
        "radius": pick(rng, [0, 1, 2, 5, 50]),
        "bias": rng.uniform(0.5, 2),
        "alpha": pick(rng, [1e-4, 0.1, 1]),
        "beta": pick(rng, [0.5, 0.75, 1]),
    }
    options = "LocalResponseNormalizationOptions"
    runtimes = ["litert:cpu", "litert:xnnpack"]
    return Case("LOCAL_RESPONSE_NORMALIZATION", [x], [like(x)], options, fields, runtimes)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_detection(runtime, tmp_path):
    check(seeded([detection], count=60), runtime, tmp_path)


@pytest.mark.parametrize("runtime", LITERT)
def test_suppression(runtime, tmp_path):
    judged = check(seeded([suppression], count=60), runtime, tmp_path)
    assert {op["status"] for _, op in judged} == {"exact", "rounding"}


def test_soft_suppression_of_negative_scores_is_no_fault(tmp_path):
    rng = np.random.default_rng(0)
    corners, scores = 3 * rng.random((20, 2), "float32"), rng.normal(0, 1, 20).astype("float32")
    outputs = [output((20,), "int32"), output((20,), "float32"), output((), "int32")]
    inputs = [Operand(np.hstack([corners, corners + 2])), Operand(scores), constant(20)]
    cases = [
        Case(
            "NON_MAX_SUPPRESSION_V5", [*inputs, *(constant(x, "float32") for x in limits)], outputs
        )
        for limits in [(1, -9, 0.5), (1, 0, 0.5)]
    ]
    statuses = [op["status"] for op in judge(cases, "litert:cpu", tmp_path)["ops"]]
    assert statuses == ["unchecked", "rounding"]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_normalizations(runtime, tmp_path):
    check(seeded([l2_normalization, local_response], count=40), runtime, tmp_path)


def test_the_reference_kernels_short_window_is_a_fault(tmp_path):
    case = seeded([local_response], count=1)[0]
    case.fields.update(radius=2, alpha=0.1)
    assert judge([case], "litert:ref", tmp_path)["ops"][0]["status"] == "fault"
