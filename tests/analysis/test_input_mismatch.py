"""A dump that was made from other input values than the user's."""

import numpy as np
import pytest
from support.data import echo_model, saved
from support.onnx_files import parse, save
from support.program import assert_sound, diff
from support.vendor_dumps import quantised, write_tidl

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 1, 3, 8, 6)).astype("float32")
MEANS, SCALES = np.array([124, 117, 104])[:, None, None], 1 / np.array([58, 57, 60])[:, None, None]


def report_on(folder, change, given=PIXELS, result=np.negative):
    model = save(parse("g (float[1,3,8,6] x) => (float[1,3,8,6] y) { y = Neg(x) }"), folder)
    x = np.stack([change(sample) for sample in given]).astype("float32")
    np.savez(folder / "dump.npz", x=x, y=result(x))
    return diff(model, f"dump:{folder / 'dump.npz'}", "-i", saved(folder / "x.npy", given))


def interleaved(x):
    return np.moveaxis(x, 1, -1).reshape(x.shape)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x[:, ::-1], ["BGR"]),
        (interleaved, ["NHWC for NCHW"]),
        (lambda x: np.moveaxis(x.reshape(1, 8, 6, 3), -1, 1), ["NCHW for NHWC"]),
        (lambda x: x[..., ::-1], ["left to right"]),
        (lambda x: x.astype("uint8").view("int8"), ["signedness"]),
        (lambda x: (x - 127.5) / 128, ["(value - 127.5) * 0.00781"]),
        (lambda x: (x[:, ::-1, ::-1] - MEANS) * SCALES, ["BGR", "top to bottom", "124,117,104"]),
        (
            lambda x: interleaved(x.astype("uint8").view("int8") / 100),
            ["NHWC", "signedness", "0.01"],
        ),
        (lambda x: quantised(x[:, ::-1] / 255, step=0.009, signed=True).real, ["BGR", "scale"]),
    ],
)
def test_the_change_is_reproduced(tmp_path, change, words):
    report = report_on(tmp_path, change)
    [fault] = [each for each in report["findings"] if each["severity"] == "fault"]
    assert (fault["cause"], fault["confidence"], fault["tensor"]) == (
        "input-mismatch",
        "proven",
        "x",
    )
    assert [word for word in words if word not in fault["message"]] == []
    assert fault["message"].count("another") + fault["message"].count("a flip") <= len(words)
    assert (report["verdict"], report["ops"][0]["status"]) == ("fault", "exact")


def test_other_pictures_prove_nothing_and_the_ops_are_still_judged(tmp_path):
    report = report_on(tmp_path, lambda x: np.sort(x), result=np.abs)
    assert (report["findings"][0]["cause"], report["findings"][0]["confidence"]) == (
        "input-mismatch",
        "unknown",
    )
    assert report["ops"][0]["status"] == "fault"


@pytest.mark.parametrize(
    "change",
    [
        lambda x: quantised(x, step=0.02).real,  # clips the tails
        lambda x: np.trunc(x * 4096) / 4096,
        lambda x: x.astype("float16"),
    ],
)
def test_quantising_is_no_mismatch(tmp_path, change):
    normal = np.random.default_rng(1).normal(size=PIXELS.shape).astype("float32")
    assert_sound(report_on(tmp_path, change, normal))


def test_pixels_copied_into_an_int8_input(tmp_path):
    form = {"shape": [1, 8, 6, 3], "dtype": "int8", "scale": 1 / 255, "zero_point": -128}
    model, pixels = echo_model(tmp_path, form), PIXELS[0].reshape(form["shape"])
    wrong = pixels.astype("uint8").view("int8")
    np.savez(tmp_path / "dump.npz", t0=wrong, t1=wrong)
    given = saved(tmp_path / "x.npy", (pixels - 128).astype("int8"))
    fault = diff(model, f"dump:{tmp_path / 'dump.npz'}", "-i", given)["findings"][0]
    assert "with the other signedness, which" in fault["message"]


def test_two_dumps_are_held_against_each_other(tmp_path):
    model = save(parse("g (float[1,3,8,6] x) => (float[1,3,8,6] y) { y = Identity(x) }"), tmp_path)
    x = np.random.default_rng(2).normal(size=(1, 3, 8, 6))
    runs = {"8": quantised(x), "16": quantised(x, 16), "bgr": quantised(x[:, ::-1])}
    specs = {
        name: f"dump:{write_tidl(tmp_path / name, {'x': each, 'y': each})}"
        for name, each in runs.items()
    }
    assert_sound(diff(model, specs["8"], "--ref", specs["16"]))
    assert "BGR" in diff(model, specs["bgr"], "--ref", specs["16"])["findings"][0]["message"]
