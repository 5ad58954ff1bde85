"""Einstein sums, determinants, Fourier transforms and the rarer windowed ops of ONNX."""

import numpy as np
import pytest
from support import onnx_linear_cases as make
from support.onnx_cases import ORT, Case, check, constant
from support.onnx_linear_cases import OPENVINO, cases_of, floats, maybe
from support.op_cases import pick, random_values

EQUATIONS = [
    ("bij, bjk -> bik", [(2, 3, 4), (2, 4, 5)]),
    ("bhqd,bhkd->bhkq", [(2, 3, 4, 9), (2, 3, 5, 9)]),
    ("...ii->...i", [(2, 3, 4, 4)]),
    ("ij,jk,kl", [(3, 4), (4, 5), (5, 2)]),
    ("ba", [(3, 4)]),
    ("i,j", [(3,), (4,)]),
    ("abc,cd->d", [(3, 4, 5), (5, 2)]),
    ("...ij,...jk", [(2, 1, 3, 4), (1, 3, 4, 5)]),
    ("ij,Ij->", [(3, 4), (2, 4)]),
]


def einsum(rng):
    equation, shapes = pick(rng, EQUATIONS)
    dtype = pick(rng, ["float32", "float32", "int64"])
    inputs = [random_values(rng, shape, dtype) for shape in shapes]
    runtimes = Case.runtimes if dtype == "float32" else ORT
    return Case("Einsum", inputs, {"equation": equation}, runtimes=runtimes)


def determinant(rng):
    size = pick(rng, [1, 2, 5, 12])
    matrices = floats(rng, 4, size, size)
    matrices[0, -1] = matrices[0, 0] * 3
    return Case("Det", [matrices], runtimes=ORT)


def dft(rng):
    inverse, onesided = pick(rng, [(0, 0), (1, 0), (0, 1), (1, 1)])
    parts = 1 + inverse if onesided else pick(rng, [1, 2])
    signal = floats(rng, 2, pick(rng, [5, 8, 12]), pick(rng, [9, 16, 50]), parts)
    axis = pick(rng, [1, -2])
    length = 2 * signal.shape[axis] - 1 if inverse and onesided else pick(rng, [7, 16])
    inputs = [signal, maybe(rng, constant(length)), constant(axis)]
    return Case("DFT", inputs, {"inverse": inverse, "onesided": onesided}, runtimes=ORT)


def stft(rng):
    length = pick(rng, [16, 25, 400])
    inputs = [floats(rng, 2, 2 * length + 3, 1), constant(length // 3)]
    inputs += [maybe(rng, constant(floats(rng, length))), constant(length)]
    return Case("STFT", inputs, {"onesided": pick(rng, [0, 1])})


def cosine_window(rng):
    op = pick(rng, ["HannWindow", "HammingWindow", "BlackmanWindow"])
    return Case(op, [constant(pick(rng, [2, 9, 400]))], {"periodic": pick(rng, [0, 1])})


def mel_filters(rng):
    numbers = [pick(rng, [8, 40, 80]), pick(rng, [64, 400, 512]), 16000]
    numbers += [pick(rng, [0.0, 125.0]), pick(rng, [3800.0, 8000.0])]
    return Case("MelWeightMatrix", [constant(number) for number in numbers], runtimes=ORT)


def padded_window(rng, rank):
    """An image's lengths, a window's attributes, and the lengths of the result."""
    lengths, attributes = make.window(rng, rank)
    del attributes["auto_pad"]
    pads = np.reshape(attributes.setdefault("pads", [0] * 2 * rank), (2, rank)).sum(0)
    reach = (np.array(attributes["kernel_shape"]) - 1) * attributes["dilations"] + 1
    return lengths, attributes, (lengths + pads - reach) // attributes["strides"] + 1


def columns_to_image(rng):
    lengths, attributes, grid = padded_window(rng, 2)
    sizes = attributes.pop("kernel_shape")
    columns = floats(rng, 2, 3 * np.prod(sizes), np.prod(grid))
    return Case("Col2Im", [columns, constant(lengths), constant(sizes)], attributes, runtimes=ORT)


def deformable_conv(rng):
    lengths, attributes, grid = padded_window(rng, 2)
    attributes |= {"group": pick(rng, [1, 2]), "offset_group": pick(rng, [1, 2])}
    sizes = attributes["kernel_shape"]
    taps = attributes["offset_group"] * np.prod(sizes)
    inputs = [floats(rng, 2, 4, *lengths), floats(rng, 6, 4 // attributes["group"], *sizes)]
    inputs += [floats(rng, 2, 2 * taps, *grid) / 2, maybe(rng, floats(rng, 6))]
    inputs += [maybe(rng, floats(rng, 2, taps, *grid))]
    return Case("DeformConv", inputs, attributes, runtimes=ORT)


MAKERS = [einsum, determinant, dft, stft, cosine_window, mel_filters]
MAKERS += [columns_to_image, deformable_conv]


@pytest.mark.parametrize("backend", ["ort,opt=none", OPENVINO])
def test_ops_are_sound(backend, tmp_path):
    check(cases_of(MAKERS, count=10), backend, tmp_path)
