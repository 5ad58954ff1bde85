"""Models that are made from another share its large constants."""

import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.model_files import rewrite, run, unpack
from support.onnx_files import indices, parse, run_ort, save
from support.program import QUICK_PROGRAM
from tflite_builder import Model

from bench.speed.workplace import Workplace

SIZE = 5000  # floats, which is enough to be shared
A, B, C = np.random.default_rng(0).random((3, SIZE), np.float32)


def as_float_data(values, name):
    """The field is packed, so its bytes are appended: a list of this length would be slow."""
    tensor = onnx.TensorProto(name=name, dims=values.shape, data_type=onnx.TensorProto.FLOAT)
    packed = onnx.TensorProto(raw_data=values.tobytes()).SerializeToString()
    tensor.MergeFromString(bytes([onnx.TensorProto.FLOAT_DATA_FIELD_NUMBER << 3 | 2]) + packed[1:])
    return tensor


def test_onnx_weights_of_every_kind_outlast_two_rewrites(tmp_path):
    model = parse(
        f"""g (float[{SIZE}] x) => (float[{SIZE}] y) {{
            b = Constant <value_float = 0.0> ()
            p = Add(x, a)
            q = Mul(p, b)
            y = Sub(q, c)
        }}""",
        a=A,
    )
    model.graph.node[0].attribute[0].CopyFrom(
        helper.make_attribute("value", numpy_helper.from_array(B))
    )
    model.graph.initializer.append(as_float_data(C, "c"))
    model.doc_string = "long, but no weight " * SIZE
    path = save(model, tmp_path)
    index = indices(path)
    then = {"exposed": [index["q"]]}
    new_path = rewrite(path, tmp_path / "new.onnx", exposed=[index["p"]], then=then)
    x = np.ones(SIZE, np.float32)
    np.testing.assert_array_equal(run_ort(new_path, [x]), [(x + A) * B - C, x + A, (x + A) * B])
    assert onnx.load(new_path).doc_string == model.doc_string


def test_tflite_buffers_outlast_two_rewrites_even_if_tensors_share_them(tmp_path):
    model = Model()
    graph = model.main
    x, a, b = graph.input([SIZE]), graph.constant(A), graph.constant(B)
    again = graph.tensor([SIZE], buffer=graph.table.tensors[a].buffer)
    p, q = graph.tensor([SIZE]), graph.tensor([SIZE])
    graph.op("ADD", [x, a], [p], "AddOptions")
    graph.op("MUL", [p, b], [q], "MulOptions")
    graph.op("SUB", [q, again], [graph.output([SIZE])], "SubOptions")
    model.buffer(C.tobytes())
    path = model.save(tmp_path / "model.tflite")
    new_path = rewrite(path, tmp_path / "new.tflite", exposed=[p], then={"exposed": [q]})
    ones = np.ones(SIZE, np.float32)
    expected = [(ones + A) * B - A, ones + A, (ones + A) * B]
    np.testing.assert_array_equal(run(new_path, "litert:ref", [ones]), expected)
    assert unpack(new_path).buffers[3].data.tobytes() == C.tobytes()
    assert new_path.read_bytes().endswith(path.read_bytes())


TABLES, ROWS, WIDTH = 8, 8192, 256


def table():
    return np.random.default_rng(0).random((ROWS, WIDTH), np.float32)


def onnx_tables(folder, make_tensor, **storage):
    steps = "".join(f"r{n} = Gather(t{n}, i) s{n + 1} = Add(s{n}, r{n}) " for n in range(TABLES))
    model = parse(
        f"g (int64[1] i, float[1,{WIDTH}] s0) => (float[1,{WIDTH}] s{TABLES}) {{ {steps} }}"
    )
    model.graph.initializer.extend(make_tensor(table(), f"t{n}") for n in range(TABLES))
    onnx.save(model, folder / "model.onnx", **storage)
    return folder / "model.onnx", "ort"


def tflite_tables(folder):
    model = Model()
    graph = model.main
    row, total = graph.input([1], "int32"), graph.input([1, WIDTH])
    for _ in range(TABLES):
        found, earlier, total = graph.tensor([1, WIDTH]), total, graph.tensor([1, WIDTH])
        graph.op("GATHER", [graph.constant(table()), row], [found], "GatherOptions")
        graph.op("ADD", [earlier, found], [total], "AddOptions")
    graph.table.outputs.append(total)
    return model.save(folder / "model.tflite"), "litert:cpu"


LARGE = {
    "raw": lambda folder: onnx_tables(folder, numpy_helper.from_array),
    "float_data": lambda folder: onnx_tables(folder, as_float_data),
    "external": lambda folder: onnx_tables(
        folder, numpy_helper.from_array, save_as_external_data=True
    ),
    "tflite": tflite_tables,
}


@pytest.mark.parametrize("storage", LARGE)
def test_diff_holds_the_weights_once(tmp_path, monkeypatch, storage):
    monkeypatch.setenv("OPBLAME_PYTHON", sys.executable)
    path, backend = LARGE[storage](tmp_path)
    cost = Workplace(QUICK_PROGRAM, tmp_path, 1).diff(path, backend, 2)
    assert 0 < cost.own_memory < 1.7 * TABLES * table().nbytes
