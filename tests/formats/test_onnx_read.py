import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.model_files import constant_values
from support.onnx_files import (
    BRANCHING,
    SCALED,
    corpus_onnx,
    indices,
    inspected,
    parse,
    save,
    store_outside,
    tensors,
)
from support.program import diff, opblame

NEGATION = "g (float[2] x) => (float[2] y) { y = Neg(x) }"
TYPES = [
    *["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"],
    *["float16", "float32", "float64"],
    *[ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2fnuz],
    *[ml_dtypes.float6_e2m3fn, ml_dtypes.float4_e2m1fn],
    *[ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2],
]


def values_of(path, name):
    return constant_values(path, indices(path)[name]).tolist()


@pytest.mark.parametrize("dtype", [np.dtype(each) for each in TYPES], ids=str)
def test_constants_read_alike_from_raw_and_typed_fields(tmp_path, dtype):
    is_signed = not dtype.name.startswith(("u", "bool"))
    values = np.array([1, 0, -2 if is_signed else 3, 1, -1 if is_signed else 2]).astype(dtype)
    model = parse(NEGATION, raw=values, raw2=values)  # at two alignments
    code = helper.np_dtype_to_tensor_dtype(dtype)
    model.graph.initializer.append(helper.make_tensor("typed", code, [5], values))
    assert not model.graph.initializer[-1].raw_data
    path = save(model, tmp_path)
    for index in range(3):
        assert constant_values(path, index).tolist() == values.astype(float).tolist()


def sparse(name, places):
    values = numpy_helper.from_array(np.float32([5, 7]), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(places)), [2, 2])


def test_every_form_of_a_constant(tmp_path):
    model = parse("""g () => (float a) {
        a = Constant <value_float = 1.5> ()
        b = Constant <value_floats = [2.5]> ()
        c = Constant <value_int = 3> ()
        d = Constant <value_ints = [4, 5]> ()
        e = Constant <value = int8[1, 2] {-6, 7}> ()
        f = Constant <value_strings = ["x", "y"]> ()
    }""")
    model.graph.node.append(
        helper.make_node("Constant", [], ["s"], sparse_value=sparse("", [1, 2]))
    )
    model.graph.sparse_initializer.append(sparse("w", [[0, 0], [1, 1]]))
    path = save(model, tmp_path)
    found = tensors(path)
    for name, form, values in [
        ("a", ("float32", []), [1.5]),
        ("b", ("float32", [1]), [2.5]),
        ("c", ("int64", []), [3]),
        ("d", ("int64", [2]), [4, 5]),
        ("e", ("int8", [1, 2]), [-6, 7]),
        ("s", ("float32", [2, 2]), [0, 5, 7, 0]),
        ("w", ("float32", [2, 2]), [5, 0, 0, 7]),
    ]:
        assert (found[name]["dtype"], found[name]["shape"]) == form
        assert constant_values(path, found[name]["index"]).tolist() == values
    assert (found["f"]["dtype"], found["f"]["constant"]) == ("opaque", True)


def test_inspect_shows_versions_names_and_only_real_inputs(tmp_path):
    graph = """g (float[batch, 3, ?] x, float[1] w, seq(float[2]) s) => (bool[batch, 3, n] y) {
        t = Add(x, w)
        u = local.Unknown(t)
        y = Less(u, w)
    }"""
    path = save(parse(graph, opset=17, w=np.float32([1])), tmp_path)
    text = opblame("inspect", path).stdout
    assert "IR 10, opset 17, local 1" in text
    assert "float32 ?x3x? (axis 0: batch)" in text
    assert "no oracle   1 Unknown" in text
    inputs = inspected(path)["graphs"][0]["inputs"]
    assert [(each["name"], each["dtype"]) for each in inputs] == [("x", "float32"), ("s", "opaque")]
    assert tensors(path)["t"]["shape"] is None


def test_subgraphs_take_what_they_capture_as_their_last_inputs(tmp_path):
    graphs = inspected(save(parse(BRANCHING, w=np.float32([3, 4])), tmp_path))["graphs"]
    branch = graphs[0]["ops"][2]
    names = [graphs[0]["tensors"][index]["name"] for index in branch["inputs"]]
    assert (names[0], sorted(names[1:])) == ("c", ["a", "c", "k", "w", "x"])
    assert [graphs[index]["name"] for index in branch["callees"]] == ["yes", "no"]
    for index in branch["callees"]:
        assert [each["name"] for each in graphs[index]["inputs"]] == names[1:]


def test_each_call_of_a_function_has_its_own_types_and_attributes(tmp_path):
    graph = """g (float[2] x, double[2] d) => (float[2] y, double[2] z) {
        t = local.Scaled(x)
        y = local.Outer <gain = 5.0> (t)
        z = local.Scaled <factor = 7.0> (d, x)
    }"""
    outer = "Outer <gain> (p) => (r) { r = local.Scaled <factor: float = @gain> (p) }"
    path = save(parse(graph, SCALED, outer), tmp_path)
    graphs = inspected(path)["graphs"]
    assert [op["kind"] for op in graphs[0]["ops"]] == ["call"] * 3
    assert [
        (each["ops"][0]["attributes"]["value_float"], each["outputs"][0]["dtype"])
        for each in graphs
        if each["name"] == "Scaled"
    ] == [(3, "float32"), (5, "float32"), (7, "float64")]
    np.savez(tmp_path / "run.npz", x=np.float32([1, 2]), d=[3.0, 4], y=[15.0, 30], z=[21.0, 28])
    assert diff(path, f"dump:{tmp_path}/run.npz")["verdict"] == "identical"


def test_overloads_are_told_apart(tmp_path):
    bodies = [f"F (p) => (r) {{ r = {op}(p) }}" for op in ("Neg", "Abs")]
    model = parse("g (float[2] x) => (float[2] y) { y = local.F(x) }", *bodies)
    model.functions[0].overload = model.graph.node[0].overload = "first"
    assert inspected(save(model, tmp_path))["graphs"][1]["ops"][0]["op"] == "Neg"


def test_unsorted_nodes_run_in_an_order_that_works(tmp_path):
    path = save(parse("g (float[2] x) => (float[2] y) { y = Neg(t)  t = Abs(x) }"), tmp_path)
    np.savez(tmp_path / "run.npz", x=np.float32([-1, 2]), y=np.float32([-1, -2]))
    assert diff(path, f"dump:{tmp_path}/run.npz")["verdict"] == "identical"


def test_a_model_that_does_not_import_onnx_has_its_newest_ops(tmp_path):
    model = parse("g (float[2,3,4] x) => (float[2,3,4] y) { t = Softmax(x)  y = Neg(t) }")
    del model.opset_import[0]
    report = diff(save(model, tmp_path), "ort")
    assert report["verdict"] in ("identical", "rounding")
    assert all(finding["severity"] == "rounding" for finding in report["findings"])


def test_types_behind_ops_that_the_oracle_lacks_are_those_that_onnx_finds(tmp_path):
    model = parse(
        """g (double[4,2] x, int64 i, int64[3] keys) => (double[4,2] y) {
            parts = SplitToSequence(x)
            fewer = SequenceErase(parts)
            part = SequenceAt(fewer, i)
            none = SequenceEmpty <dtype = 7> ()
            all = Loop(i, , none) <body = b (int64 n, bool c, seq(int64[3]) s)
                => (bool d, seq(int64[3]) t) { d = Identity(c)  t = SequenceInsert(s, keys) }>
            joined = ConcatFromSequence <axis = 0> (all)
            label, scores = ai.onnx.ml.LinearClassifier
                <classlabels_ints = [0, 1], coefficients = [1.0, 2.0, 3.0, 4.0]> (x)
            code = ai.onnx.ml.LabelEncoder <keys_int64s = [0], values_floats = [1.0]> (keys)
            y = Neg(x)
        }"""
    )
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
    found = tensors(save(model, tmp_path))
    inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.value_info
    codes = {value.name: value.type.tensor_type.elem_type for value in inferred}
    for name in ["part", "joined", "label", "scores", "code"]:
        assert found[name]["dtype"] == helper.tensor_dtype_to_np_dtype(codes[name]).name, name


def test_external_data(tmp_path):
    model = parse(NEGATION, a=np.float32([1, 2]), b=np.float64([3, 4]))
    first, second = model.graph.initializer
    data = b"odd" + store_outside(first, "./sub//w.bin", offset=3, length=8)
    data += store_outside(second, "sub/w.bin", offset=11)
    save(data, tmp_path / "sub", "w.bin")
    path = save(model, tmp_path)
    assert (values_of(path, "a"), values_of(path, "b")) == ([1, 2], [3, 4])
    assert inspected(path)["external_data"] == [{"name": "sub/w.bin", "bytes": 27}]


def test_a_hugging_face_snapshot(tmp_path):
    model = parse(NEGATION, w=np.float32([1, 2]))
    save(store_outside(model.graph.initializer[0], "model.onnx_data"), tmp_path / "blobs", "b2")
    save(model, tmp_path / "blobs", "b1")
    snapshot = tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/b1")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/b2")
    assert values_of(snapshot / "model.onnx", "w") == [1, 2]


def test_weights_past_two_gigabytes(tmp_path):
    model = parse(NEGATION, big=np.float32([0]), last=np.float32([6, 7]))
    big, last = model.graph.initializer
    big.dims[:] = [5 << 28]
    store_outside(big, "w.bin", length=5 << 30)
    with (tmp_path / "w.bin").open("wb") as file:  # sparse, so it takes no room
        file.seek(5 << 30)
        file.write(store_outside(last, "w.bin", offset=5 << 30))
    assert values_of(save(model, tmp_path), "last") == [6, 7]


@pytest.mark.parametrize(
    "name", ["dtln1_lstm", "magika_v3_3", "mnist_opset1", "mobilenet_v2_qdq", "ultraface_rfb320"]
)
def test_ops_and_types_are_those_that_onnx_finds(name):
    model = onnx.shape_inference.infer_shapes(onnx.load(corpus_onnx(name)))
    graph = inspected(corpus_onnx(name))["graphs"][0]
    assert [op["op"] for op in graph["ops"]] == [node.op_type for node in model.graph.node]
    types = {each["name"]: each["dtype"] for each in graph["tensors"]}
    for value in [*model.graph.value_info, *model.graph.output]:
        code = value.type.tensor_type.elem_type
        assert types[value.name] == helper.tensor_dtype_to_np_dtype(code).name, value.name
