"""Makers of ONNX cases that resize images or sample them."""

import numpy as np

from support.onnx_cases import ORT, Case, constant
from support.onnx_movement_cases import flag, integers, number, quantized, result_near
from support.op_cases import pick, random_values

COORDINATES = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
RULE = "coordinate_transformation_mode"


def image(rng, dtype="float32"):
    return random_values(rng, (1, 2, number(rng, 4, 13), number(rng, 4, 13)), dtype)


def geometry(rng):
    """The operands after the image: scales or sizes for its last two axes."""
    if flag(rng):
        return [None, None, integers([1, 2, number(rng, 1, 30), number(rng, 2, 30)])]
    return [
        None,
        constant([1, 1, *(pick(rng, [0.5, 0.6, 1.5, 1.7, 2, 3.0]) for _ in "yx")], "float32"),
    ]


def nearest(rng):
    attributes = {RULE: pick(rng, COORDINATES), "nearest_mode": pick(rng, ROUNDINGS)}
    return Case("Resize", [image(rng, pick(rng, ["float32", "uint8"])), *geometry(rng)], attributes)


def linear(rng):
    x = image(rng, pick(rng, ["float32", "float32", "float16"]))
    return Case("Resize", [x, *geometry(rng)], {"mode": "linear", RULE: pick(rng, COORDINATES)})


def linear_wide(rng):
    x = random_values(rng, (1, 1, 2, number(rng, 300, 700)), "float32")
    inputs = [x, None, None, integers([1, 1, 3, number(rng, 200, 1500)])]
    return Case(
        "Resize", inputs, {"mode": pick(rng, ["linear", "cubic"]), RULE: pick(rng, COORDINATES)}
    )


def linear_integers(rng):
    x, sizes = image(rng, pick(rng, ["uint8", "int8"])), [number(rng, 3, 30) for _ in "yx"]
    x, sizes = (x, [1, 2, *sizes]) if flag(rng) else (x.transpose(0, 2, 3, 1), [1, *sizes, 2])
    return Case("Resize", [x, None, None, integers(sizes)], {"mode": "linear"}, runtimes=ORT)


def cubic(rng):
    attributes = {
        "mode": "cubic",
        RULE: pick(rng, COORDINATES),
        "cubic_coeff_a": pick(rng, [-0.5, None]),
    }
    if flag(rng):
        return Case("Resize", [image(rng), *geometry(rng)], attributes)
    return Case(
        "Resize", [image(rng), *geometry(rng)], {**attributes, "exclude_outside": 1}, runtimes=ORT
    )


def antialiased(rng):
    attributes = {
        "mode": pick(rng, ["linear", "cubic"]),
        "antialias": 1,
        "exclude_outside": flag(rng),
    }
    return Case("Resize", [image(rng), *geometry(rng)], attributes, runtimes=ORT)


def by_axes(rng):
    attributes = {"mode": pick(rng, ["nearest", "linear"]), "axes": pick(rng, [[2, 3], [3, 2]])}
    if flag(rng):
        attributes[RULE] = "half_pixel_symmetric"
        return Case("Resize", [image(rng), None, constant([1.7, 0.6])], attributes, runtimes=ORT)
    attributes["keep_aspect_ratio_policy"] = pick(rng, ["stretch", "not_larger", "not_smaller"])
    return Case("Resize", [image(rng), None, None, integers([7, 19])], attributes, runtimes=ORT)


def cropped(rng):
    region = constant(
        [0, 0, *rng.uniform(-0.2, 0.4, 2), 1, 1, *rng.uniform(0.6, 1.2, 2)], "float32"
    )
    attributes = {
        "mode": pick(rng, ["nearest", "linear", "cubic"]),
        RULE: "tf_crop_and_resize",
        "extrapolation_value": 9.0,
    }
    return Case(
        "Resize", [image(rng), region, None, integers([1, 2, 14, 3])], attributes, runtimes=ORT
    )


def volume(rng):
    x = random_values(rng, (1, 2, 3, 4, 5), "float32")
    inputs = [x, None, None, integers([1, 2, *rng.integers(2, 9, 3)])]
    return Case("Resize", inputs, {"mode": pick(rng, ["nearest", "linear"])})


def early_opsets(rng):
    mode, scales = pick(rng, ["nearest", "linear"]), [1.0, 1.0, 2.0, pick(rng, [1.5, 3.0])]
    forms = [
        Case("Upsample", [image(rng)], {"mode": mode, "scales": scales}, opset=7),
        Case("Upsample", [image(rng), constant(scales)], {"mode": mode}, opset=9),
        Case("Resize", [image(rng), constant([*scales[:2], 0.6, 0.5])], {"mode": mode}, opset=10),
    ]
    return pick(rng, forms)


def quantized_resize(rng):
    x, mode = (
        quantized(rng, (1, 2, 6, 7), pick(rng, ["uint8", "int8"])),
        pick(rng, ["nearest", "linear"]),
    )
    inexact = {"ort": "it interpolates, or finds positions, in float32"}
    return Case(
        "Resize",
        [x, *geometry(rng)],
        {"mode": mode},
        quantized=result_near(rng, x),
        inexact=inexact,
        runtimes=ORT,
    )


def grid_sample(rng):
    mode = pick(rng, ["nearest", "linear", "cubic"])
    rank = 2 if mode == "cubic" else pick(rng, [2, 2, 3])
    x = random_values(rng, (2, 2, 4, 5, 3)[: 2 + rank], "float32")
    grid = rng.uniform(-1.8, 1.8, (2, *[5] * rank, rank)).astype("float32")
    attributes = {
        "mode": mode,
        "align_corners": flag(rng),
        "padding_mode": pick(rng, ["zeros", "border", "reflection"]),
    }
    if rank == 3:
        return Case("GridSample", [x, grid], attributes, runtimes=ORT)
    attributes["mode"] = mode if mode == "nearest" else "bi" + mode
    return Case("GridSample", [x, grid], attributes, opset=16)


def affine_grid(rng):
    rank = number(rng, 2, 3)
    inputs = [
        random_values(rng, (2, rank, rank + 1), "float32"),
        integers([2, 3, *rng.integers(2, 9, rank)]),
    ]
    return Case("AffineGrid", inputs, {"align_corners": flag(rng)}, runtimes=ORT)


def roi_align(rng):
    mode = pick(rng, ["avg", "max"])
    starts = rng.uniform(0, 8, (3, 2))
    regions = np.hstack([starts, starts + rng.uniform(0.5, 12, (3, 2))]).astype("float32")
    attributes = {
        "mode": mode,
        "output_height": 2,
        "output_width": 3,
        "sampling_ratio": pick(rng, [0, 2]),
        "spatial_scale": pick(rng, [1.0, 0.7]),
    }
    inputs = [random_values(rng, (2, 2, 9, 11), "float32"), constant(regions), integers([1, 0, 1])]
    runtimes = ORT if mode == "max" else Case.runtimes
    return Case("RoiAlign", inputs, attributes, opset=pick(rng, [10, 16]), runtimes=runtimes)


RESIZES = [nearest, linear, linear_wide, linear_integers, cubic, antialiased, by_axes, cropped]
RESIZES += [volume, early_opsets, quantized_resize]
SAMPLERS = [grid_sample, affine_grid, roi_align]
