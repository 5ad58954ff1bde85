"""Files that are no model, are damaged, or are past a limit."""

import io
import zipfile
from unittest import mock

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from support import model_files, odd_models
from support.program import corpus_model, opblame
from tflite_builder import Graph


def refusal(tmp_path, data):
    path = tmp_path / "model.tflite"
    path.write_bytes(data)
    done = opblame("inspect", path)
    assert (done.returncode, done.stdout) == (2, "")
    assert str(path) in done.stderr
    assert "\n  next: " in done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "is empty"),
        (b"\x1c\0\0\0TF", "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "web page"),
        (b"PK\3\4\x14\0\0\0\0\0", "zip archive"),
        (b"\x08\x07\x12\x07pytorch", "ONNX"),
        (b"just some words", "not a TFLite or ONNX model"),
    ],
)
def test_other_files_are_named(tmp_path, data, words):
    assert words in refusal(tmp_path, data)


@pytest.mark.parametrize("name", ["hello_world_int8", "mobilenet_v1_025_f32"])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_a_truncated_model(tmp_path, name, share):
    data = corpus_model(name).read_bytes()
    assert "truncated" in refusal(tmp_path, data[: int(len(data) * share)])


def test_a_model_truncated_in_its_outside_data(tmp_path):
    assert "truncated" in refusal(
        tmp_path, odd_models.bytes_with_outside_data(odd_models.everything())[:-1]
    )


def call(graph, callee):
    graph.op("CALL_ONCE", [], [], "CallOnceOptions", initSubgraphIndex=callee)


def nest(graph, depth):
    for _ in range(depth - 1):
        inner = Graph(graph.model)
        call(graph, inner.index)
        graph = inner


def sparse(graph, shape=(2, 2), index=1):
    tensor = graph.table.tensors[odd_models.sparse_constant(graph, np.eye(2, dtype="f"), [0, 1])]
    tensor.shape = shape
    tensor.sparsity.dimMetadata[1].arrayIndices.values[1] = index


FLAWS = {
    "tensor 9, but there are 3": lambda graph: graph.op("NEG", [9], []),
    "tensor -2, but": lambda graph: graph.op("NEG", [-2], []),
    "already has a value": lambda graph: graph.op("NEG", [0], [1]),
    "already been read": lambda graph: graph.table.operators.reverse(),
    "op code 1, but": lambda graph: graph.model.table.operatorCodes.pop(),
    "buffer 5, but": lambda graph: graph.tensor([1], buffer=5),
    "needs 3 values": lambda graph: graph.tensor([3], buffer=graph.model.buffer(bytes(8))),
    "another file": lambda graph: graph.tensor([3], externalBuffer=1),
    "negative": lambda graph: graph.tensor([-2]),
    "limit of 8": lambda graph: graph.tensor([1] * 9),
    "limit of 2^31": lambda graph: graph.tensor([1 << 20] * 4),
    "scale nan": lambda graph: graph.tensor([1], "int8", np.nan),
    "scale -1": lambda graph: graph.tensor([1], "int8", -1),
    "zero point": lambda graph: graph.tensor([1], "int8", 1, 1 << 40),
    "2 scales along axis 0": lambda graph: graph.tensor([3, 2, 2], "int8", [1, 2]),
    "graph 4, but": lambda graph: call(graph, 4),
    "calls itself": lambda graph: call(graph, 0),
    "limit of 32": lambda graph: nest(graph, 33),
    "sparse indices": lambda graph: sparse(graph, index=2),
    "sparse layout": lambda graph: sparse(graph, shape=[4]),
    "unpack past the limit": lambda graph: sparse(graph, shape=[2, 1 << 29]),
    "no graph": lambda graph: graph.model.table.subgraphs.clear(),
    "names tensor 7": lambda graph: odd_models.add_signature(graph.model, "s", graph, {"x": 7}, {}),
}


@pytest.mark.parametrize("words", FLAWS)
def test_flaws_are_named(tmp_path, words):
    model = odd_models.chain()
    FLAWS[words](model.main)
    assert words in refusal(tmp_path, model.to_bytes())


def test_the_deepest_nesting_is_read(tmp_path):
    model = odd_models.chain()
    nest(model.main, 32)
    assert opblame("inspect", model.save(tmp_path / "deep.tflite")).returncode == 0


def test_shared_tables_do_not_multiply_the_work(tmp_path):
    """400 KB that unfold to 2.5 billion tensors."""
    model = odd_models.chain()
    model.main.table.tensors *= 17_000
    model.table.subgraphs *= 50_000
    packed = {}

    def once(pack):
        def pack_once(table, builder):
            if id(table) not in packed:
                packed[id(table)] = pack(table, builder)
            return packed[id(table)]

        return pack_once

    with (
        mock.patch.object(schema.TensorT, "Pack", once(schema.TensorT.Pack)),
        mock.patch.object(schema.SubGraphT, "Pack", once(schema.SubGraphT.Pack)),
    ):
        assert "share so much" in refusal(tmp_path, model.to_bytes())


def with_archive():
    stream = io.BytesIO(odd_models.everything().to_bytes())
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr(zipfile.ZipInfo("labels.txt"), "cat")
    return stream.getvalue()


def with_future_fields():
    with odd_models.future_fields(["Model", "SubGraph", "Tensor", "SignatureDef"], 64, "new"):
        return odd_models.everything().to_bytes()


SEEDS = {
    "archive": with_archive,
    "future": with_future_fields,
    "outside": lambda: odd_models.bytes_with_outside_data(odd_models.everything()),
    "corpus": lambda: corpus_model("hello_world_int8").read_bytes(),
}


@pytest.mark.parametrize("seed", SEEDS)
def test_damage_is_refused_or_harmless(tmp_path, seed):
    path, rounds = tmp_path / "seed.tflite", 12_000
    path.write_bytes(SEEDS[seed]())
    done = model_files.drive("damage", path, rounds)
    assert done.returncode == 0, done.stderr
    accepted, rewritten, _ = map(int, done.stdout.split())
    assert rounds / 20 < accepted < rounds * 0.75
    assert rewritten > accepted
