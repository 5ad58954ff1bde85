"""--ref-model OTHER."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from support.program import QUICK_PROGRAM, corpus_model, diff, opblame, shared
from support.twins import Export, assert_one_network, faults, partings


def save(path, nodes, inputs, outputs, constants=()):
    """Each node is (op, inputs, output, attributes), and is named after its output."""
    graph = helper.make_graph(
        [helper.make_node(op, ins.split(), [out], out, **more) for op, ins, out, more in nodes],
        "twin",
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, shape) for n, shape in inputs.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [
            numpy_helper.from_array(np.float32(value), name)
            for name, value in dict(constants).items()
        ],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path


def network(path, seed=0):
    random = np.random.default_rng(seed)
    constants = {f"w{i}": random.normal(0, 0.2, (4, 4, 3, 3)) for i in range(1, 5)}
    constants |= {"dense": random.normal(0, 0.5, (4, 5)), "mean": 0.45}
    same = {"pads": [1, 1, 1, 1]}
    nodes = [
        ("Sub", "image mean", "centred", {}),
        ("Conv", "centred w1", "conv1", same),
        ("Relu", "conv1", "relu1", {}),
        ("Conv", "relu1 w2", "conv2", same),
        ("Relu", "conv2", "relu2", {}),
        ("Conv", "relu2 w3", "conv3", same),
        ("Conv", "relu1 w4", "shortcut", same),
        ("Add", "conv3 shortcut", "sum", {}),
        ("ReduceMean", "sum", "pooled", {"axes": [2, 3], "keepdims": 0}),
        ("MatMul", "pooled dense", "logits", {}),
        ("Softmax", "logits", "scores", {}),
    ]
    return save(path, nodes, {"image": [1, 4, 8, 8]}, ["scores"], constants)


@pytest.fixture
def original(tmp_path):
    return network(tmp_path / "original.onnx")


def compare(model, other, *options, on="oracle", samples=2):
    return diff(model, on, "--ref-model", other, "--samples", samples, *options)


def test_a_file_is_its_own_twin(original):
    report = compare(original, original)
    assert report["verdict"] == "identical"
    assert {op["status"] for op in report["twin"]["ops"]} == {"aligned"}


@pytest.mark.parametrize("name", ["centred", "relu2", "scores"])
def test_a_missing_step_is_named_from_either_side(original, tmp_path, name):
    export = Export(original)
    index = export.index(name)
    export.remove(name)
    shorter = export.save(tmp_path / "shorter.onnx")
    assert partings(compare(shorter, original)) == [(max(index - 1, 0), name, "op-skipped")]
    report = compare(original, shorter)
    assert [parting[0] for parting in partings(report)] == [index]
    assert "has no such step" in faults(report)[0]["message"]


def test_neighbouring_and_parallel_differences_are_told_apart(original, tmp_path):
    export = Export(original)
    random = np.random.default_rng(1)
    export.change_operand("conv1", 1, lambda w: w[..., ::-1, ::-1])
    export.change_operand("conv2", 1, lambda w: random.normal(0, 0.2, w.shape))
    for name in ("conv3", "shortcut"):
        export.change_operand(name, 1, lambda w: w * random.normal(1, 0.01, (4, 1, 1, 1)))
    found = partings(compare(export.save(tmp_path / "wrong.onnx"), original))
    assert [layer for _, layer, _ in found] == ["conv1", "conv2", "conv3", "shortcut"]
    assert [cause for _, _, cause in found] == ["layout", "unknown", "scale", "scale"]


def test_another_stride_is_named_although_every_later_shape_changes(original, tmp_path):
    export = Export(original)
    export.set("conv1", strides=[2, 2])
    report = compare(export.save(tmp_path / "wrong.onnx"), original)
    assert partings(report) == [(1, "conv1", "shape")]
    assert "strides=2x2" in faults(report)[0]["message"]


def test_a_scale_that_moves_between_layers_is_no_difference(original, tmp_path):
    for factor in (3, 1.0003):  # the second leaves tensors that nearly match
        export = Export(original)
        export.change_operand("conv2", 1, lambda w, factor=factor: w * factor)
        export.change_operand("conv3", 1, lambda w, factor=factor: w / factor)
        assert_one_network(compare(export.save(tmp_path / "equalised.onnx"), original))


def test_a_small_gain_shows_under_the_wide_bound_of_a_long_sum(tmp_path):
    random = np.random.default_rng(0)
    weights, variances = (
        random.normal(0, 0.02, (4, 512, 3, 3)),
        random.uniform(0.5, 2, (4, 1, 1, 1)),
    )
    nodes = [("Conv", "x w", "y", {})]
    right, wrong = (
        save(
            tmp_path / f"{epsilon}.onnx",
            nodes,
            {"x": [1, 512, 8, 8]},
            ["y"],
            {"w": weights / np.sqrt(variances + epsilon)},
        )
        for epsilon in (1e-5, 1e-3)
    )
    assert partings(compare(wrong, right)) == [(0, "y", "scale")]


def test_a_dump_can_be_the_target(original, tmp_path):
    image = np.random.default_rng(0).random((1, 4, 8, 8), np.float32)
    (scores,) = ReferenceEvaluator(str(original)).run(None, {"image": image})
    np.savez(tmp_path / "dump.npz", image=image, scores=scores)
    assert_one_network(compare(original, original, on=f"dump:{tmp_path / 'dump.npz'}"))


def test_inputs_and_outputs_are_matched_across_names_order_and_layout(tmp_path):
    nodes = [("Sub", "a b", "gap", {}), ("Softmax", "gap", "p", {"axis": 1}), ("Exp", "a", "q", {})]
    first = save(tmp_path / "a.onnx", nodes, {"a": [1, 4, 4, 4], "b": [1, 4, 4, 4]}, ["p", "q"])
    nodes = [("Sub", "y x", "d", {}), ("Softmax", "d", "u", {"axis": 3}), ("Exp", "y", "v", {})]
    second = save(tmp_path / "b.onnx", nodes, {"x": [1, 4, 4, 4], "y": [1, 4, 4, 4]}, ["v", "u"])
    report = compare(first, second, "--ref", "ort")
    assert_one_network(report)
    ports = report["twin"]["inputs"] + report["twin"]["outputs"]
    assert [(port["twin"], port["reordered"]) for port in ports] == [(n, True) for n in "yxuv"]
    assert max(output["max_abs_diff"] for output in report["outputs"]) < 1e-3


def test_files_that_share_nothing_never_pass(original, tmp_path):
    nodes = [("ReduceMax", "x", "y", {"axes": [1, 2, 3]})]
    unrelated = save(tmp_path / "unrelated.onnx", nodes, {"x": [1, 4, 8, 8]}, ["y"])
    assert compare(original, unrelated)["verdict"] == "inconclusive"
    retrained = compare(original, network(tmp_path / "retrained.onnx", seed=1))
    assert partings(retrained)[0][:2] == (1, "conv1")
    done = opblame("diff", original, "--on", "oracle", "--ref-model", corpus_model("dtln1_f32"))
    assert done.returncode == 2
    assert "in any order or layout" in done.stderr


def test_a_kernel_defect_is_not_a_conversion_error(tmp_path):
    case = shared("faults/xnnpack-transpose-matmul")
    model, options = case / "model.tflite", ("-i", case / "inputs.npz")
    for on, ref, side in [
        ("litert:xnnpack", "oracle", "target"),
        ("oracle", "litert:xnnpack", "ref"),
    ]:
        report = compare(model, model, "--ref", ref, *options, on=on, samples=1)
        assert report["verdict"] == "fault"
        assert {(f["side"], f.get("twin_layer")) for f in faults(report)} == {(side, None)}
        assert "agree in every aligned layer" in report["summary"]


def test_fp16_weights_are_rounding_and_hide_no_error(original, tmp_path):
    export = Export(original)
    graph = export.model.graph
    for tensor in graph.initializer:
        name, half = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
        tensor.CopyFrom(numpy_helper.from_array(half, f"{name}_fp16"))
        graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT))
    report = compare(export.save(tmp_path / "half.onnx"), original)
    assert_one_network(report)
    assert any("fp16" in finding["message"] for finding in report["findings"])
    export.set("conv2", pads=[0, 0, 2, 2])
    report = compare(export.save(tmp_path / "half.onnx"), original)
    assert partings(report) == [(export.index("conv2"), "conv2", "window-geometry")]


def test_a_quantised_twin_is_sent_to_quant():
    files = [corpus_model("mlperf_ic_f32"), corpus_model("mlperf_ic_int8")]
    for model, other in (files, files[::-1]):
        report = compare(model, other, samples=1)
        assert report["verdict"] == "inconclusive"
        assert any("opblame quant" in finding["remedy"] for finding in report["findings"])


@pytest.mark.parametrize(
    ("onnx_name", "tflite_name"),
    [
        ("dtln1_lstm", "dtln1_f32"),
        ("dtln1_lstm", "dtln1_while_f32"),
        ("basic_pitch", "basic_pitch_f32"),
    ],
)
def test_the_corpus_twins_agree(onnx_name, tflite_name):
    model, other = shared(f"corpus/onnx/{onnx_name}.onnx"), corpus_model(tflite_name)
    options = ("--ref-model", other, "--ref", "litert:xnnpack", "--samples", 1)
    report = diff(model, "ort", *options, program=QUICK_PROGRAM)
    assert_one_network(report)
    heavy = [op for op in report["twin"]["ops"] if op["op"] in ("Conv", "LSTM")]
    assert sum(op["status"] == "aligned" for op in heavy) > len(heavy) * 0.75
