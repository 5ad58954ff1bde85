"""Inputs from pictures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support.data import echo_model, read, refusal, saved
from support.program import corpus_model, shared
from tflite_builder import Model

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 6, 3), "uint8")
NHWC = [1, 5, 6, 3]


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "picture.PNG")
    return tmp_path / "picture.PNG"


def fed(model, *arguments):
    return read(model, "-i", *arguments).samples[0][0]


@pytest.mark.parametrize(
    ("form", "gain", "offset"),
    [
        ({"dtype": "uint8"}, 1, 0),
        ({"dtype": "uint8", "scale": 1 / 128, "zero_point": 128}, 1, 0),
        ({"dtype": "int8", "scale": 1 / 255, "zero_point": -128}, 1, -128),
        ({"dtype": "int8", "scale": 0.0187, "zero_point": -14}, 1, -128),
        ({"dtype": "int16", "scale": 1 / 32767}, 257, -32768),
        ({"dtype": "int16", "scale": 255 / 32767}, 32767 / 255, 0),
        ({"dtype": "int32"}, 1, 0),
        ({"dtype": "float32"}, 1 / 127.5, -1),
    ],
)
def test_defaults(tmp_path, picture, form, gain, offset):
    values = fed(echo_model(tmp_path, {"shape": NHWC, **form}), picture)
    slack = 1e-6 if values.dtype == "float32" else 0.5
    assert_allclose(values[0], PIXELS.astype(float) * gain + offset, atol=slack, rtol=0)


def test_a_model_that_scales_pixels_itself_gets_them_raw(tmp_path, picture):
    model = Model()
    operands = [model.main.input(NHWC), model.main.constant(1 / 255, "float32")]
    model.main.op("MUL", operands, [model.main.output(NHWC)], "MulOptions")
    assert_array_equal(fed(model.save(tmp_path / "m.tflite"), picture)[0], PIXELS)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ([5, 6, 3], PIXELS),
        ([2, 5, 6, 3], np.stack([PIXELS] * 2)),
        ([-1, -1, -1, 3], PIXELS[None]),
        ([1, 3, 5, 6], PIXELS.transpose(2, 0, 1)[None]),
        ([3, 5, 6], PIXELS.transpose(2, 0, 1)),
        ([1, 5, 6, 4], np.dstack([PIXELS, np.full((5, 6), 255, "uint8")])[None]),
    ],
)
def test_colour_layouts(tmp_path, picture, shape, expected):
    model = echo_model(tmp_path, {"shape": shape, "dtype": "uint8"})
    assert_array_equal(fed(model, picture), expected, strict=True)


@pytest.mark.parametrize("shape", [[1, 5, 6, 1], [1, 1, 5, 6], [1, 5, 6], [5, 6]])
def test_grey_layouts(tmp_path, picture, shape):
    grey = (PIXELS @ [0.299, 0.587, 0.114]).reshape(shape)
    assert_allclose(fed(echo_model(tmp_path, {"shape": shape}), picture) * 255, grey, atol=1.5)


@pytest.mark.parametrize("mean", ["10,20,30", "10, 20, 30", "[10 20 30]"])
def test_mean_scale_and_order(tmp_path, picture, mean):
    model = echo_model(tmp_path, {"shape": NHWC, "dtype": "int8", "scale": 1 / 64, "zero_point": 3})
    found = read(model, "-i", picture, "--mean", mean, "--scale", "1/64", "--channels", "BGR")
    steps = PIXELS[..., ::-1] - np.array([10, 20, 30]) + 3
    assert_array_equal(found.samples[0][0][0], np.minimum(steps, 127))
    assert "5x6 BGR in NHWC, mean 10,20,30 and scale 0.015625, quantised" in found.told[0]
    assert f"up to {np.sum(steps > 127)} of a sample's 90 values were clipped" in found.told[0]


@pytest.mark.parametrize(
    "option",
    [
        *(("--mean", text) for text in ["1,2", "", "a", "1,,2", "1,2,3,4,5", "nan"]),
        ("--scale", "1/0"),
        ("--channels", "yuv"),
    ],
)
def test_bad_options(tmp_path, picture, option):
    assert option[0] in refusal(echo_model(tmp_path, {"shape": NHWC}), "-i", picture, *option)


def test_misplaced_and_damaged_images(tmp_path, picture):
    assert "is an image, but" in refusal(echo_model(tmp_path, {"shape": [1, 90]}), "-i", picture)
    model = echo_model(tmp_path, {"shape": NHWC})
    array = saved(tmp_path / "in.npy", PIXELS)
    assert "--mean is for images" in refusal(model, "-i", array, "--mean", 1)
    for name in ["cut.png", "cut.jpg", "cut.bmp", "cut.ppm"]:
        Image.fromarray(np.tile(PIXELS, (9, 9, 1))).save(tmp_path / name)
        whole = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(whole[: len(whole) * 3 // 4])
        assert "can't decode the image" in refusal(model, "-i", tmp_path / name)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "I;16", "1"])
def test_png_modes(tmp_path, mode):
    white = PIXELS[..., 0] > 127
    full = Image.fromarray(white.astype("uint16") * 65535)
    (full if mode == "I;16" else Image.fromarray(white).convert(mode)).save(tmp_path / "in.png")
    values = fed(echo_model(tmp_path, {"shape": NHWC, "dtype": "uint8"}), tmp_path / "in.png")
    assert_array_equal(values[0], np.dstack([white * 255] * 3))


def test_photographs_resize_as_pillow_does():
    folder = shared("corpus/inputs/images")
    found = read(corpus_model("mobilenet_v1_025_uint8"), "-i", folder)
    assert sorted(found.labels) == sorted(path.name for path in folder.iterdir())
    for label, sample in zip(found.labels, found.samples, strict=True):
        expected = Image.open(folder / label).convert("RGB").resize((224, 224), Image.BILINEAR)
        assert np.abs(sample[0][0] - np.asarray(expected, float)).mean() < 2.5, label
