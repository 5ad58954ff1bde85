"""Ops joined by a tensor that is never captured: complex spectra, and a pool's positions."""

import struct

import numpy as np
import pytest
from support.op_cases import LITERT
from support.program import assert_sound, diff
from tflite_builder import Model

VALID = 2  # padding, in MediaPipe's options
PARTS = {"COMPLEX_ABS": np.abs, "REAL": np.real, "IMAG": np.imag}


def judge_dump(model, folder, **tensors):
    np.savez(folder / "dump.npz", **{name: np.float32(v) for name, v in tensors.items()})
    return diff(model, f"dump:{folder / 'dump.npz'}")


def add_spectrum(graph, shape, lengths, part, names=(None, None)):
    bins = (*shape[:-2], lengths[0], lengths[1] // 2 + 1)
    flat = [int(np.prod(bins))]
    signal = graph.input(shape, name=names[0])
    spectrum, row = graph.tensor(bins, "complex64"), graph.tensor(flat, "complex64")
    graph.op("RFFT2D", [signal, graph.constant(lengths, "int32")], [spectrum])
    graph.op("RESHAPE", [spectrum, graph.constant(flat, "int32")], [row])
    graph.op(part, [row], [graph.output(flat, name=names[1])])


@pytest.mark.parametrize("runtime", LITERT)
def test_spectra_of_cropped_and_padded_planes(runtime, tmp_path):
    model = Model()
    for shape, lengths in [((3, 1, 400), (1, 512)), ((2, 5, 9), (4, 8)), ((3, 2), (8, 2))]:
        for part in PARTS:
            add_spectrum(model.main, shape, lengths, part)
    assert_sound(diff(model.save(tmp_path / "m.tflite"), runtime, "--samples", 8))


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("gain", [1, 1.001])
def test_a_spectrum_is_held_to_numpy(part, gain, tmp_path):
    model = Model()
    add_spectrum(model.main, (2, 3, 50), (4, 64), part, ("x", "y"))
    x = np.random.default_rng(0).normal(size=(2, 3, 50)).astype("float32")
    y = gain * PARTS[part](np.fft.rfft2(x, (4, 64))).ravel()
    report = judge_dump(model.save(tmp_path / "m.tflite"), tmp_path, x=x, y=y)
    assert report["verdict"] in (("identical", "rounding") if gain == 1 else ("fault",))


def pool_and_unpool(folder, shape, window):
    batch, height, width, channels = shape
    coarse = (batch, height // window[0], width // window[1], channels)
    options = struct.pack("10i", VALID, *window[::-1], *window[::-1], 0, 0, 0, 0, 0)
    model = Model()
    graph = model.main
    x, pooled = graph.input(shape, name="x"), graph.tensor(coarse, name="pooled")
    places, negated = graph.tensor(coarse), graph.tensor(coarse, name="negated")
    graph.op("MaxPoolingWithArgmax2D", [x], [pooled, places], custom_options=options)
    graph.op("NEG", [pooled], [negated])
    y = graph.output(shape, name="y")
    graph.op("MaxUnpooling2D", [negated, places], [y], custom_options=options)
    return model.save(folder / "m.tflite")


@pytest.mark.parametrize("shape, window", [((1, 8, 12, 5), (2, 2)), ((2, 6, 8, 3), (3, 2))])
def test_unpooling_on_xnnpack_with_ties(shape, window, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).integers(1, 4, shape).astype("float32"))
    model = pool_and_unpool(tmp_path, shape, window)
    assert_sound(diff(model, "litert:xnnpack", "-i", tmp_path / "x.npy"))


@pytest.mark.parametrize(
    "y, verdict",
    [
        ([0, -7, 0, 0], "identical"),
        ([0, 0, -7, 0], "rounding"),
        ([-7, 0, 0, 0], "fault"),
        ([0, -7, -7, 0], "fault"),
        ([0, 0, 0, 0], "fault"),
    ],
)
def test_only_one_winner_may_get_the_value(y, verdict, tmp_path):
    model = pool_and_unpool(tmp_path, (1, 2, 2, 1), (2, 2))
    report = judge_dump(model, tmp_path, x=[1, 7, 7, 2], pooled=[7], negated=[-7], y=y)
    assert report["verdict"] == verdict
