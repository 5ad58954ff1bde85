"""Inputs from .npy, .npz, raw files and folders."""

import os
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.data import drive, echo_model, read, refusal, saved
from support.program import corpus_model, diff, shared

FLOAT = {"shape": [1, 2, 3, 4]}
INT8 = {"shape": [1, 4], "dtype": "int8", "scale": 0.5, "zero_point": -10}
LEFT = {"shape": [1, 2], "name": "serving_default_left:0"}
RIGHT = {"shape": [1, 3], "name": "serving_default_right:0"}


def ramp(*shape, dtype="float32"):
    return (np.arange(np.prod(shape, dtype=int)) % 101).reshape(shape).astype(dtype)


@pytest.fixture
def pair(tmp_path):
    return echo_model(tmp_path, LEFT, RIGHT, signature=["left", "right"])


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("count", [(), (5,)])
def test_versions_and_orders(tmp_path, version, order, count):
    values = ramp(*count, 1, 2, 3, 4)
    with (tmp_path / "in.npy").open("wb") as file:
        np.lib.format.write_array(file, np.asarray(values, ">f4", order=order), version)
    found = read(echo_model(tmp_path, FLOAT), "-i", tmp_path / "in.npy")
    assert_array_equal(found.stack(), values.reshape(-1, 1, 2, 3, 4))


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", ">i2", "u2", "i4", ">u4", "i8", "u8", "f2", ">f2", "f8", ">f8"]
)
def test_any_numeric_type_feeds_a_float_input(tmp_path, dtype):
    values = ramp(1, 2, 3, 4, dtype=dtype)
    found = read(echo_model(tmp_path, FLOAT), "-i", saved(tmp_path / "in.npy", values))
    assert_array_equal(found.samples[0][0], values.astype("float32"), strict=True)
    assert "cast to float32" in found.told[0]


def test_own_type_keeps_every_bit(tmp_path):
    bits = np.array([[0x7FA00001, 0x80000000, 1, 0xFF800000]], "uint32")
    path = saved(tmp_path / "in.npy", bits.view("float32"))
    found = read(echo_model(tmp_path, {"shape": [1, 4]}), "-i", path)
    assert_array_equal(found.samples[0][0].view("uint32"), bits)
    assert "fed unchanged" in found.told[0]


def test_reals_are_quantised_and_clipping_is_told(tmp_path):
    path = saved(tmp_path / "in.npy", [[0, 0.25, -0.25, 3.1], [1e30, -np.inf, 68.5, 69]])
    found = read(echo_model(tmp_path, INT8), "-i", path)
    assert found.stack()[:, 0].tolist() == [[-10, -9, -11, -4], [127, -128, 127, 127]]
    assert "scale 0.5 and zero point -10; up to 3 of a sample's 4 values were" in found.told[0]


def test_wider_integers_are_stored_values(tmp_path):
    found = read(echo_model(tmp_path, INT8), "-i", saved(tmp_path / "in.npy", [-128, 0, 1, 127]))
    assert found.samples[0][0].tolist() == [[-128, 0, 1, 127]]


@pytest.mark.parametrize(
    ("form", "values", "words"),
    [
        (INT8, [0, 0, 128, 0], "128 at element 2 does not fit int8"),
        (INT8, np.ones(4, "uint8"), "holds uint8"),
        (INT8, [0, np.nan, 0, 0], "element 1 is NaN"),
        ({"shape": [1], "dtype": "uint8"}, [0.5], "not quantised"),
        ({"shape": [1], "dtype": "int64"}, np.array([2**64 - 1], "uint64"), "does not fit"),
        (INT8, np.array([{}] * 4), "Python objects"),
        (INT8, np.ones(4, "complex64"), "complex"),
        (INT8, np.array(["a"] * 4), "text"),
        (INT8, np.zeros(4, "i1,f4"), "records"),
        (INT8, np.zeros((0, 1, 4)), "is empty"),
        (FLOAT, ramp(1, 2, 3, 5), "shape 1x2x3x5, but input x takes float32 1x2x3x4"),
        (FLOAT, ramp(1, 4, 2, 3), "moveaxis"),
        (FLOAT, ramp(1, 6, 4), "Nx1x2x3x4"),
    ],
)
def test_unfit_arrays(tmp_path, form, values, words):
    assert words in refusal(echo_model(tmp_path, form), "-i", saved(tmp_path / "in.npy", values))


@pytest.mark.parametrize(
    ("wanted", "given", "count", "shape"),
    [
        ([1, 2, 3], (7, 1, 2, 3), 7, (1, 2, 3)),
        ([1, 2, 3], (7, 2, 3), 7, (1, 2, 3)),
        ([1, 2, 3], (2, 3), 1, (1, 2, 3)),
        ([1, 2, 3], (7, 6), 7, (1, 2, 3)),
        ([1, 5, 5, 1], (5, 5, 5), 5, (1, 5, 5, 1)),
        ([2, 3], (2, 2, 3), 2, (2, 3)),
        ([1, 1], (9,), 9, (1, 1)),
        ([], (9,), 9, ()),
        ([], (), 1, ()),
        ([-1, 3], (7, 3), 1, (7, 3)),
        ([-1, 3], (7, 2, 3), 7, (2, 3)),
        ([-1, 1], (7,), 1, (7, 1)),
        ([1, -1, -1, 3], (4, 5, 6, 3), 4, (1, 5, 6, 3)),
        ([-1, -1, -1, 3], (5, 6, 3), 1, (1, 5, 6, 3)),
    ],
)
def test_stacks_and_dynamic_sizes(tmp_path, wanted, given, count, shape):
    path = saved(tmp_path / "in.npy", ramp(*given))
    found = read(echo_model(tmp_path, {"shape": wanted}), "-i", path)
    assert_array_equal(found.stack(), ramp(count, *shape), strict=True)


def test_a_backend_that_cant_resize_takes_a_batch_as_samples(tmp_path):
    path = saved(tmp_path / "x.npy", np.zeros((3, 32, 32, 3), "int8"))
    assert diff(corpus_model("mlperf_ic_int8"), "tflm", "-i", path)["samples"] == 3


def test_shape_splits_a_dynamic_batch(tmp_path):
    model, path = echo_model(tmp_path, {"shape": [-1, 3]}), saved(tmp_path / "in.npy", ramp(7, 3))
    assert "--shape 1x3 makes each a sample" in read(model, "-i", path).told[0]
    assert read(model, "-i", path, "--shape", "1x3").stack().shape == (7, 1, 3)
    assert "as set by" in refusal(model, "-i", path, "-i", saved(tmp_path / "b.npy", ramp(2, 3)))


@pytest.mark.parametrize(
    "text", ["2x5x3", "x=2X5X3", "2,5,3", "x = 2, 5, 3", "x=[2, 5, 3]", "(2,5,3,)", "t0=2 x 5 x 3"]
)
def test_shape_spellings(tmp_path, text):
    found = read(echo_model(tmp_path, {"shape": [-1, -1, 3]}), "--shape", text, "--samples", 1)
    assert found.samples[0][0].shape == (2, 5, 3)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("2x5x4", "2x5x4 does not fit input x, whose shape is ?x?x3"),
        ("y=2x5x3", "its inputs are x (?x?x3)"),
        ("99999x99999x3", "limit"),
        ("99999999999999999999x1x3", "limit"),
        *((text, "not a shape") for text in ["", "2x5x", "2x-1x3", "0x5x3", "2.5x3", "1x" * 9]),
    ],
)
def test_bad_shapes(tmp_path, text, words):
    assert words in refusal(echo_model(tmp_path, {"shape": [-1, -1, 3]}), "--shape", text)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("key", [RIGHT["name"], "right", "t2", "serving_default_right_0"])
def test_archive_keys(tmp_path, pair, save, key):
    save(tmp_path / "in.npz", **{key: ramp(6, 1, 3), "left": -ramp(6, 2), "labels": ramp(6)})
    found = read(pair, "-i", tmp_path / "in.npz", "--read", "5,0,3,3,2")
    assert_array_equal(found.stack(0), -ramp(6, 1, 2)[[5, 0, 3, 3, 2]])
    assert_array_equal(found.stack(1), ramp(6, 1, 3)[[5, 0, 3, 3, 2]])
    assert found.labels[0] == "in.npz[5]"
    assert "ignored labels" in found.told[0]


def test_archive_without_names(tmp_path):
    model = echo_model(tmp_path, FLOAT)
    np.savez(tmp_path / "one.npz", ramp(2, 3, 4))
    np.savez(tmp_path / "two.npz", ramp(2, 3, 4), ramp(2, 3, 4))
    assert_array_equal(read(model, "-i", tmp_path / "one.npz").stack(), ramp(1, 1, 2, 3, 4))
    assert "(arr_0, arr_1) names the input" in refusal(model, "-i", tmp_path / "two.npz")


def test_a_misspelt_key_is_not_replaced_by_generated_values(tmp_path, pair):
    np.savez(tmp_path / "in.npz", left=ramp(1, 2), rihgt=ramp(1, 3))
    assert "in.npz[rihgt] is named after none" in refusal(pair, "-i", tmp_path / "in.npz")


def test_several_inputs(tmp_path, pair):
    two, three = saved(tmp_path / "a=b.npy", ramp(2, 2)), saved(tmp_path / "b.npy", ramp(3, 3))
    one = saved(tmp_path / "right.npy", ramp(3))
    found = read(pair, "-i", f"left={two}", "-i", one, "-i", f"left={two}")
    assert found.stack(0).ravel().tolist() == [0, 1, 2, 3] * 2
    assert found.stack(1).ravel().tolist() == [0, 1, 2] * 4
    assert "has 3 samples" in refusal(pair, "-i", f"left={two}", "-i", f"right={three}")
    assert "-i NAME=PATH" in refusal(pair, "-i", two)
    assert "no input named up" in refusal(pair, "-i", f"up={three}")

    found = read(pair, "-i", f"right={three}", "--samples", 2)
    assert found.stack(0).shape == (2, 1, 2)
    assert "not given, so generated" in found.told[0]
    assert "only the first 2 used" in found.told[1]


def test_a_generated_input_shares_the_sizes_of_a_given_one(tmp_path):
    model = echo_model(tmp_path, {"shape": [-1, -1]}, {"shape": [-1, -1], "name": "y"})
    assert read(model, "-i", saved(tmp_path / "x.npy", ramp(2, 9))).samples[0][1].shape == (2, 9)


def test_raw_files(tmp_path):
    model, path = echo_model(tmp_path, {**INT8, "shape": [1, 40]}), tmp_path / "in"
    random = np.random.default_rng(1)
    # The second is made of bytes that are plausible floats at any alignment.
    for low, high in [(-128, 128), (60, 66), (0, 1)]:
        stored = random.integers(low, high, (8, 1, 40), "int8")
        stored.tofile(path)
        assert_array_equal(read(model, "-i", path).stack(), stored)
    for reals in [random.normal(0, 9, (2, 1, 40)), ramp(2, 1, 40) / 2]:
        reals.astype("float32").tofile(path)
        found = read(model, "-i", path)
        assert_array_equal(found.stack(), np.round(reals * 2) - 10)
        assert "raw float32" in found.told[0]
    path.write_bytes(bytes(41))
    assert "41 bytes, but input x takes int8 1x40, which is 40" in refusal(model, "-i", path)
    assert len(read(model, "-i", saved(tmp_path / "npy.bin", stored)).samples) == 8
    assert "--shape" in refusal(echo_model(tmp_path, {"shape": [1, -1]}), "-i", path)


def test_real_raw_features_give_both_models_the_same_samples():
    path = shared("corpus/inputs/features/mlperf_ad_normal_f32.bin")
    reals = read(corpus_model("mlperf_ad_f32"), "-i", path).stack()
    stored = read(corpus_model("mlperf_ad_int8"), "-i", path).stack()
    assert reals.shape == stored.shape == (40, 1, 640)
    assert np.abs((stored - 89.0) * 0.391015 - reals).max() < 0.2


def test_folder_order_and_strays(tmp_path):
    names = ["s1.npy", "S2.NPY", "s03.Bin", "s9.npz", "s10.npy", "z/x.npy"]
    folder = tmp_path / "in"
    for value, name in enumerate(names):
        saved(folder / name, np.float32([value]))
    np.float32([2]).tofile(folder / "s03.Bin")
    np.savez(folder / "s9.npz", x=[3], y=[-1])
    saved(folder / "z/label.npy", [-1])
    for stray in [".DS_Store", "._s1.npy", "labels.txt"]:
        (folder / stray).write_text("stray")
    (folder / "z/up").symlink_to(folder)
    found = read(echo_model(tmp_path, {"shape": [1]}), "-i", f"{folder}/")
    assert found.stack().ravel().tolist() == list(range(6))
    assert found.labels == names
    assert "ignored ._s1.npy, .DS_Store, labels.txt, y and 2 more" in found.told[0]


@pytest.mark.parametrize("layout", ["{sample}/{name}.npy", "{name}/{sample}.npy"])
def test_subfolders(tmp_path, pair, layout):
    for sample in (10, 9):
        for name, size in [("left", 2), ("right", 3)]:
            saved(tmp_path / "in" / layout.format(sample=sample, name=name), [sample] * size)
    found = read(pair, "-i", tmp_path / "in")
    assert found.stack(0)[:, 0, 0].tolist() == found.stack(1)[:, 0, 0].tolist() == [9, 10]


def test_a_sample_that_lacks_an_input(tmp_path, pair):
    for name, size in [("a/left", 2), ("a/right", 3), ("b/left", 2)]:
        saved(tmp_path / f"in/{name}.npy", ramp(size))
    assert "in/b does not" in refusal(pair, "-i", tmp_path / "in")
    np.savez(tmp_path / "in.npz", **{"a/left": ramp(2), "a/right": ramp(3), "b/left": ramp(2)})
    assert "in.npz[b] does not" in refusal(pair, "-i", tmp_path / "in.npz")


def test_paths_that_hold_no_samples(tmp_path):
    model = echo_model(tmp_path, {"shape": [1], "dtype": "int8"})
    (tmp_path / "in.csv").write_text("1,2")
    os.mkfifo(tmp_path / "pipe")
    assert "not a kind of file" in refusal(model, "-i", tmp_path / "in.csv")
    assert "not a regular file" in refusal(model, "-i", tmp_path / "pipe")
    assert "No such file" in refusal(model, "-i", tmp_path / "gone.npy")
    assert "holds no samples, only echo.tflite" in refusal(model, "-i", tmp_path)


@pytest.mark.parametrize("name", ["in.npy", "in.npz", "packed.npz"])
def test_damage_is_refused_or_harmless(tmp_path, name):
    model, path, values = echo_model(tmp_path, FLOAT), tmp_path / name, ramp(3, 1, 2, 3, 4)
    {"in.npy": np.save, "in.npz": np.savez, "packed.npz": np.savez_compressed}[name](path, values)
    whole = path.read_bytes()
    for size in range(0, len(whole), 37):
        path.write_bytes(whole[:size])
        assert name in refusal(model, "-i", path)
    for at in range(0, 128 if name == "in.npy" else len(whole), 11):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x14]) + whole[at + 1 :])
        if not drive(tmp_path / "out", model, "-i", path)["error"]:
            assert (tmp_path / "out").read_bytes() == values.tobytes()


@pytest.mark.parametrize("shape", [(33, 700, 800), (20000, 29, 31)])
def test_a_fortran_stack_that_is_larger_than_its_window(tmp_path, shape):
    stack = np.random.default_rng(0).integers(0, 256, shape[::-1], "uint8").T
    model = echo_model(tmp_path, {"shape": shape[1:], "dtype": "uint8"})
    wanted = [1, len(stack) - 2]
    path = saved(tmp_path / "in.npy", stack)
    assert_array_equal(read(model, "-i", path, "--read", f"1,{wanted[1]}").stack(), stack[wanted])


@pytest.mark.parametrize("order", "CF")
def test_a_large_compressed_stack_streams(tmp_path, order):
    model = echo_model(tmp_path, {"shape": [1, 256, 256], "dtype": "uint8"})
    peaks = []
    for count in (300, 1500):
        stack = np.empty((count, 256, 256), "uint8", order)
        stack[:] = (np.arange(count) % 251)[:, None, None]
        with (
            zipfile.ZipFile(tmp_path / "in.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as npz,
            npz.open("x.npy", "w") as member,
        ):
            np.save(member, stack)
        wanted = ("-i", tmp_path / "in.npz", "--read", f"1,{count - 1}")
        peaks.append(drive(tmp_path / "out", model, *wanted)["peak_memory"])
        assert (tmp_path / "out").read_bytes() == stack[[1, -1]].tobytes()
    assert peaks[1] - peaks[0] < 16 << 20  # the stack grew by 75 MiB
