"""Tensors that someone else captured."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.data import add_signature, read, refusal, saved
from support.program import diff
from tflite_builder import Model

NAMES = ["serving_default_x:0", "net/conv/Relu;net/conv/BiasAdd", "Call:0"]
STORED = np.random.default_rng(0).integers(-128, 128, (3, 11, 1, 2, 3), "int8")  # tensor, sample


def chain(folder, names=NAMES, dtype="int8", signature=None):
    model = Model()
    graph = model.main
    form = {"scale": 0.1, "zero_point": 5} if dtype == "int8" else {}
    for position, name in enumerate(names):
        dynamic = {"shapeSignature": signature} if position == 0 else {}
        graph.tensor([1, 2, 3], dtype, name=name, **form, **dynamic)
    graph.constant([1.0], "float32", name="weights")
    graph.table.inputs, graph.table.outputs = [0], [2]
    graph.op("RELU", [0], [1])
    graph.op("RELU", [1], [2])
    add_signature(model, {"x": 0}, {"y": 2})
    return model.save(folder / "chain.tflite")


def archive(folder, entries):
    np.savez_compressed(folder / "dump.npz", **entries)
    return folder / "dump.npz"


def tree(folder, entries):
    for key, values in entries.items():
        saved(folder / "dump" / f"{key}.npy", values)
    return folder / "dump"


def assert_whole(found, samples):
    for tensor in range(3):
        assert_array_equal(found.stack(tensor), STORED[tensor, :samples], strict=True)


@pytest.mark.parametrize("store", [archive, tree])
@pytest.mark.parametrize(
    "keys",
    [
        NAMES,
        ["t0", "t1", "t2"],
        ["x", "t1", "y"],
        ["serving_default_x_0", "net_conv_Relu_net_conv_BiasAdd", "Call_0"],
        ["serving_default_x:0", "net_conv_Relu;net_conv_BiasAdd", "Call-0"],
    ],
)
@pytest.mark.parametrize("layout", ["one", "stacks", "prefixes"])
def test_names_and_layouts(tmp_path, store, keys, layout):
    entries = {}
    for key, stack in zip(keys, STORED, strict=True):
        if layout == "prefixes":
            entries |= {f"run{sample}/{key}": values for sample, values in enumerate(stack)}
        else:
            entries[key] = stack if layout == "stacks" else stack[0]
    found = read(chain(tmp_path), "--dump", store(tmp_path, entries))
    assert_whole(found, 1 if layout == "one" else 11)
    assert found.told[0].startswith("3 tensors matched")


def test_an_archive_per_sample(tmp_path):
    (tmp_path / "dump").mkdir()
    for sample in range(11):
        np.savez(tmp_path / f"dump/{sample}.npz", **{f"t{t}": STORED[t, sample] for t in range(3)})
    assert_whole(read(chain(tmp_path), "--dump", tmp_path / "dump"), 11)


def test_flat_wide_and_dequantised_entries(tmp_path):
    reals = np.float32(0.1) * (STORED[2] - np.float32(5))
    entries = {"t0": STORED[0].reshape(11, 6), "t1": STORED[1, :, 0].astype(int), "t2": reals}
    assert_whole(read(chain(tmp_path), "--dump", archive(tmp_path, entries)), 11)


def test_what_is_left_out_is_told(tmp_path):
    values = STORED[0, 0]
    entries = {"a/t0": values, "a/t1": values, "a/weights": [1], "b/t0": values, "b/other": [0]}
    found = read(chain(tmp_path), "--dump", tree(tmp_path, entries))
    assert [list(sample) for sample in found.samples] == [[0], [0]]
    assert found.labels == ["a", "b"]
    assert f"unused: {NAMES[1]}; constants unused; no tensor matches b/other" in found.told[0]


@pytest.mark.parametrize(
    ("dtype", "entries", "words"),
    [
        ("int8", {"t1": np.full(6, 0.13)}, "not on the grid"),
        ("int8", {"t1": np.full(6, 12.3)}, "not on the grid"),
        ("int8", {"t1": np.full(6, np.nan)}, "not on the grid"),
        ("int8", {"t1": np.full(6, 200)}, "does not fit int8"),
        ("int8", {"t1": np.ones(6, "uint8")}, "holds uint8"),
        ("int8", {"t1": np.ones((1, 3, 2), "int8")}, "shape 1x3x2, but tensor"),
        ("int8", {"t1": np.ones((0, 6), "int8")}, "shape 0x6"),
        ("int8", {"t0": STORED[0], "t1": STORED[1, :4]}, "hold 11 samples"),
        ("int8", {"t0": STORED[0], "x": STORED[0]}, "are both tensor"),
        ("int8", {"unknown": [0]}, "no input or result of this model, only unknown"),
        ("float32", {"t1": np.full(6, 0.1)}, "does not fit float32"),
        ("float32", {"t1": np.ones(6, "int8")}, "holds int8"),
    ],
)
def test_refusals(tmp_path, dtype, entries, words):
    assert words in refusal(chain(tmp_path, dtype=dtype), "--dump", archive(tmp_path, entries))


@pytest.mark.parametrize(
    ("names", "key"),
    [(["a", "b", "b"], "b"), (["a", "b/c", "b:c"], "b_c"), (["a", "b/c", "b_c"], "b_c")],
)
def test_ambiguous_names(tmp_path, names, key):
    path = tree(tmp_path, {key: STORED[0, 0]})
    assert "could be tensor" in refusal(chain(tmp_path, names), "--dump", path)


def test_tensors_that_are_named_like_indices(tmp_path):
    model = chain(tmp_path, ["t1", "t2", "t9"])
    for keys in (["t0", "t1", "t2"], ["t1", "t2", "t9"]):
        path = archive(tmp_path, dict(zip(keys, STORED, strict=True)))
        assert_whole(read(model, "--dump", path), 11)
    assert "could be tensor" in refusal(model, "--dump", archive(tmp_path, {"t1": STORED[0]}))


def test_a_resized_model_has_stale_inner_shapes(tmp_path):
    values = STORED[0, :4].reshape(2, 1, 4, 3)
    path = archive(tmp_path, {"t0": values, "t1": values})
    assert_array_equal(read(chain(tmp_path, signature=[1, -1, 3]), "--dump", path).stack(1), values)


def test_diff_blames_the_op_whose_dumped_result_is_wrong(tmp_path):
    model, rectified = chain(tmp_path), np.maximum(STORED[0], 5)
    entries = {"x": STORED[0], NAMES[1]: rectified, "y": rectified}
    assert diff(model, f"dump:{archive(tmp_path, entries)}")["verdict"] == "identical"
    report = diff(model, f"dump:{archive(tmp_path, {**entries, 'y': rectified // 2})}")
    assert [op["status"] for op in report["ops"]] == ["exact", "fault"]
