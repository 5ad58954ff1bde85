import numpy as np
import pytest
from onnx import helper, numpy_helper
from support.model_files import drive
from support.onnx_files import (
    BRANCHING,
    SCALED,
    corpus_onnx,
    delimited,
    inspected,
    parse,
    refused,
    save,
    store_outside,
)

ADDITION = "g (float[2] x) => (float[2] y) { y = Add(x, w) }"


def addition():
    return parse(ADDITION, w=np.float32([1, 2]))


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("y = Neg(nobody)", "reads nobody, which nothing defines"),
        ("t = Neg(x)", "nothing defines output y"),
        ("y = Neg(x)  y = Abs(x)", "y is defined twice"),
        ("t = Neg(y)  y = Neg(t)", "depends on its own result"),
        ("y = If(x) <then_branch = b () => (float t) { t = Neg(y) }>", "its own result"),
        ("y = Constant()", "no value"),
        ("y = Elu <alpha: float = @a> (x)", "outside any function"),
    ],
)
def test_broken_graphs(tmp_path, nodes, words):
    model = parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }}")
    assert words in refused(save(model, tmp_path))


@pytest.mark.parametrize(
    ("dims", "words"),
    [([3], "needs 12"), ([-2], "negative"), ([1 << 40], "2^31"), ([1] * 9, "limit of 8")],
)
def test_constants_that_dont_fit_their_shape(tmp_path, dims, words):
    model = addition()
    model.graph.initializer[0].dims[:] = dims
    assert words in refused(save(model, tmp_path))


def test_sparse_constants_are_checked(tmp_path):
    def with_sparse(place, dims):
        model = addition()
        values, places = np.float64([1]), np.int64([place])
        parts = numpy_helper.from_array(values, "s"), numpy_helper.from_array(places)
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, dims))
        return save(model, tmp_path)

    assert "don't fit" in refused(with_sparse(4, [2, 2]))
    assert "limit of 1 GiB" in refused(with_sparse(0, [1 << 30]))


def test_truncated_files_and_tensors_are_named(tmp_path):
    whole = corpus_onnx("mnist_opset8").read_bytes()
    assert "truncated" in refused(save(whole[:9000], tmp_path))
    tensor = numpy_helper.from_array(np.zeros(4, "float32"))
    assert "no ONNX graph" in refused(save(tensor, tmp_path))


def nested(depth):
    """As bytes, since the protobuf library has a limit of its own."""
    graph = b""
    for _ in range(depth - 1):
        graph = delimited(1, delimited(4, b"Wrap") + delimited(5, delimited(6, graph)))
    return b"\x08\x08" + delimited(7, graph)


def test_nesting_has_a_limit(tmp_path):
    assert len(inspected(save(nested(32), tmp_path))["graphs"]) == 32
    for depth in (33, 20000):
        assert "limit of 32" in refused(save(nested(depth), tmp_path))
    sequence = b""
    for _ in range(20000):
        sequence = delimited(4, delimited(1, sequence))
    model = b"\x08\x08" + delimited(7, delimited(11, delimited(2, sequence)))
    assert "limit of 32" in refused(save(model, tmp_path))


def test_functions_cant_expand_without_end(tmp_path):
    graph = "g (float[2] x) => (float[2] y) { y = local.F0(x) }"
    recursive = parse(graph, "F0 (p) => (r) { r = local.F0(p) }")
    assert "calls itself" in refused(save(recursive, tmp_path))
    doubling = [
        f"F{i} (p) => (r) {{ t = local.F{i + 1}(p)  r = local.F{i + 1}(t) }}" for i in range(28)
    ]
    assert "limit of 250000 ops" in refused(save(parse(graph, *doubling), tmp_path))


@pytest.mark.parametrize(
    ("location", "entries", "words"),
    [
        ("../w.bin", {}, "outside the model's folder"),
        ("sub/../../w.bin", {}, "outside the model's folder"),
        ("{root}/w.bin", {}, "outside the model's folder"),
        ("link.bin", {}, "outside the model's folder"),
        ("up/w.bin", {}, "outside the model's folder"),
        ("blob.bin", {}, "outside the model's folder"),
        ("missing.bin", {}, "No such file"),
        ("sub", {}, "it is a folder"),
        ("", {}, "names no file"),
        ("own.bin", {"offset": 9}, "past the end"),
        ("own.bin", {"offset": 4, "length": 2**64 - 1}, "past the end"),
        ("own.bin", {"offset": 4}, "needs 8"),
        ("own.bin", {"offset": -1}, "no number"),
    ],
)
def test_external_data_is_confined(tmp_path, location, entries, words):
    model, folder = addition(), tmp_path / "model"
    data = store_outside(model.graph.initializer[0], location.format(root=tmp_path), **entries)
    (folder / "sub").mkdir(parents=True)
    save(data, folder, "own.bin")
    (folder / "link.bin").symlink_to(save(data, tmp_path, "w.bin"))
    (folder / "blob.bin").symlink_to(save(data, tmp_path / "blobs", "b"))
    (folder / "up").symlink_to(tmp_path)
    assert words in refused(save(model, folder))


def test_external_data_is_confined_where_we_dont_read_it(tmp_path):
    model = addition()
    unused = model.training_info.add().initialization.initializer.add(name="u", data_type=1)
    store_outside(unused, "../w.bin")
    assert "outside the model's folder" in refused(save(model, tmp_path))


def test_damage_never_crashes(tmp_path):
    calls = "g (float[n, 2] x) => (float[n, 2] y) { t = local.Scaled(x)  y = Gemm(t, w, w) }"
    for path in [
        corpus_onnx("loop11"),
        save(parse(BRANCHING, w=np.float32([3, 4])), tmp_path, "if.onnx"),
        save(parse(calls, SCALED, w=np.eye(2, dtype="float32")), tmp_path, "call.onnx"),
    ]:
        done = drive("damage", path, 2000)
        assert done.returncode == 0, done.stderr
        accepted, rewritten, _ = map(int, done.stdout.split())
        assert 0 < accepted < 2000
        assert rewritten > 0
