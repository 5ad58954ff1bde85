"""`quant` on pairs that ONNX Runtime's own tools made."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantType
from onnxruntime.transformers.float16 import convert_float_to_float16
from support import quant_cases as cases
from support.onnx_files import parse
from support.program import opblame
from support.quant_cases import faults, onnx_net, quant, quantize
from tflite_builder import Model

STATIC = ["QDQ", "QOperator"]


@pytest.fixture
def inputs(tmp_path):
    np.save(tmp_path / "x.npy", cases.images(8))
    return ["-i", tmp_path / "x.npy"]


@pytest.fixture
def net(tmp_path):
    return onnx_net(tmp_path / "float.onnx")


def layer_of(report, float_tensor):
    return next(layer for layer in report["layers"] if layer["float_tensor"] == float_tensor)


@pytest.mark.parametrize("form", [*STATIC, "dynamic"])
def test_figures_agree_with_onnx_runtime_whatever_the_names(tmp_path, net, inputs, form):
    # With weights of 7 bits, the runtime's sums saturate on no processor.
    small = cases.anonymise(quantize(net, tmp_path / "small.onnx", form, reduce_range=True))
    original = onnx_net(tmp_path / "norm.onnx", has_norm=True)
    report = quant(original, small, *inputs)
    assert (report["verdict"], report["findings"]) == ("rounding", [])
    layers = report["layers"]
    partners = [layer["float_tensor"] for layer in layers]
    assert {"r1", "r2", "c3", "sum", "pool", "logits", "y"} <= set(partners)
    assert "raw" not in partners

    expected = cases.ort_tensors(original, partners, cases.images(8))
    stored = cases.ort_tensors(small, [layer["tensor"] for layer in layers], cases.images(8))
    for layer in layers:
        actual = cases.ort_reals(small, layer["tensor"], stored[layer["tensor"]])
        figure = cases.sqnr(expected[layer["float_tensor"]], actual)
        assert layer["sqnr_db"] == pytest.approx(figure, abs=0.3), layer
        parts = [layer["weights_sqnr_db"], layer["activations_sqnr_db"]]
        assert min(parts) > 30, layer
        if layer["local_sqnr_db"] < 100:  # independent noises add
            total = -10 * np.log10(sum(10 ** (-part / 10) for part in parts))
            assert layer["local_sqnr_db"] == pytest.approx(total, abs=1), layer
    dense = next(layer for layer in layers if layer["float_tensor"] == "logits")
    assert max(dense["weights_sqnr_db"], dense["activations_sqnr_db"]) < 60


@pytest.mark.parametrize("form", STATIC)
@pytest.mark.parametrize(
    ("tensor", "bad", "cause"),
    [
        ("c3", (-0.8, 0.8), "clipping"),
        ("c3", (-200, 200), "range-collapse"),
        ("sum", (-2000, 2000), "range-collapse"),
    ],
)
def test_a_bad_range_is_found_and_ranked_first(tmp_path, net, inputs, form, tensor, bad, cause):
    small = quantize(net, tmp_path / "small.onnx", form, ranges={tensor: bad})
    report = quant(net, cases.anonymise(small), *inputs)
    guilty = layer_of(report, tensor)["op_index"]
    assert faults(report) == [(cause, guilty)]
    assert report["findings"][0]["confidence"] == "proven"
    assert report["ranking"][0]["op_index"] == guilty

    # The promised gain is what a sound range really gives.
    sound = quant(net, quantize(net, tmp_path / "sound.onnx", form), *inputs)
    gain = sound["scores_sqnr_db"] - report["scores_sqnr_db"]
    assert report["findings"][0]["figures"]["gain_db"] == pytest.approx(gain, abs=3)


@pytest.mark.parametrize("form", STATIC)
def test_two_losses_do_not_hide_each_other(tmp_path, net, inputs, form):
    ranges = {"c3": (-0.8, 0.8), "logits": (-400, 400)}
    report = quant(net, quantize(net, tmp_path / "small.onnx", form, ranges=ranges), *inputs)
    assert faults(report) == [
        ("clipping", layer_of(report, "c3")["op_index"]),
        ("range-collapse", layer_of(report, "logits")["op_index"]),
    ]


def test_one_scale_for_unequal_channels(tmp_path, inputs):
    net = onnx_net(tmp_path / "float.onnx", spread=100)
    wide = {"activation_type": QuantType.QUInt16}
    report = quant(net, quantize(net, tmp_path / "a.onnx", per_channel=False, **wide), *inputs)
    assert ("weight-quantization", layer_of(report, "r1")["op_index"]) in faults(report)
    assert {cause for cause, _ in faults(report)} == {"weight-quantization"}

    report = quant(net, quantize(net, tmp_path / "b.onnx", "dynamic"), *inputs)
    assert ("weight-quantization", layer_of(report, "c1")["op_index"]) in faults(report)

    net = onnx_net(tmp_path / "float.onnx", spread=1000)
    report = quant(net, quantize(net, tmp_path / "c.onnx"), *inputs)
    assert ("range-collapse", layer_of(report, "r1")["op_index"]) in faults(report)


def test_small_scores_joined_to_large_boxes_collapse(tmp_path, inputs):
    random = np.random.default_rng(0)
    nodes = [
        onnx.helper.make_node("Conv", ["x", "large"], ["boxes"]),
        onnx.helper.make_node("Conv", ["x", "small"], ["logits"]),
        onnx.helper.make_node("Sigmoid", ["logits"], ["scores"]),
        onnx.helper.make_node("Concat", ["boxes", "scores"], ["y"], axis=1),
    ]
    weights = {
        "large": random.normal(0, 40, (4, 3, 1, 1)),
        "small": random.normal(0, 1, (2, 3, 1, 1)),
    }
    net = cases.save_onnx(tmp_path / "float.onnx", nodes, weights, (1, 6, 12, 12))
    report = quant(net, quantize(net, tmp_path / "small.onnx"), *inputs)
    assert report["sqnr_db"] > 30
    assert faults(report) == [("range-collapse", layer_of(report, "y")["op_index"])]


@pytest.mark.parametrize("form", STATIC)
def test_a_float_tail_is_an_island(tmp_path, inputs, form):
    net = onnx_net(tmp_path / "float.onnx", tail="Sigmoid")
    small = quantize(net, tmp_path / "small.onnx", form, nodes_to_exclude=["logits_op", "y_op"])
    (island,) = quant(net, small, *inputs)["findings"]
    nodes = onnx.load(small).graph.node
    assert (island["cause"], island["op"]) == ("float-island", "Gemm")
    assert [nodes[i].op_type for i in island["op_indices"]][-2:] == ["Gemm", "Sigmoid"]


def test_half_precision_loses_only_rounding(tmp_path, net, inputs):
    onnx.save(convert_float_to_float16(onnx.load(net), keep_io_types=True), tmp_path / "half.onnx")
    report = quant(net, tmp_path / "half.onnx", *inputs)
    assert (report["verdict"], report["findings"]) == ("rounding", [])
    layer = layer_of(report, "c3")
    assert 65 < layer["weights_sqnr_db"] < 85 and 65 < layer["activations_sqnr_db"] < 85


def test_weights_that_training_moved_are_not_blamed_on_rounding(tmp_path, net, inputs):
    tuned = onnx_net(tmp_path / "tuned.onnx", drift=0.1)
    report = quant(net, quantize(tuned, tmp_path / "small.onnx", per_channel=False), *inputs)
    (note,) = report["findings"]
    assert report["verdict"] == "rounding" and "4 layers differ" in note["message"]


def test_wrong_pairs_are_told_apart(tmp_path, net, inputs):
    small = quantize(net, tmp_path / "small.onnx")
    for pair, words in [
        ((small, net), "swap"),
        ((net, net), "not quantised"),
        ((small, small), "too"),
    ]:
        done = opblame("quant", *pair)
        assert done.returncode == 2 and words in done.stderr
    report = quant(onnx_net(tmp_path / "other.onnx", seed=5), small, *inputs)
    assert report["verdict"] == "inconclusive" and "unrelated weights" in report["summary"]
    nodes = [onnx.helper.make_node("Conv", ["x", "w"], ["y"])]
    other = cases.save_onnx(
        tmp_path / "o.onnx", nodes, {"w": np.ones((2, 3, 1, 1))}, (1, 2, 12, 12)
    )
    done = opblame("quant", other, small)
    assert done.returncode == 2 and "is not a quantised form of" in done.stderr


def test_a_tflite_model_with_its_channels_last_and_hardly_any_weights_left(tmp_path, inputs):
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.3, (8, 3, 3, 3))
    nodes = [onnx.helper.make_node("Conv", ["x", "w"], ["y"])]
    net = cases.save_onnx(tmp_path / "float.onnx", nodes, {"w": weights}, (1, 8, 10, 10))
    for step, found in [(np.abs(weights).max() / 127, []), (1.5, [("weight-quantization", 0)])]:
        model = Model()
        graph = model.main
        operands = [
            graph.input([1, 12, 12, 3], "int8", 1 / 30),
            graph.constant(np.rint(weights.transpose(0, 2, 3, 1) / step), "int8", scale=step),
            graph.constant(np.zeros(8), "int32", scale=step / 30),
        ]
        result = graph.output([1, 10, 10, 8], "int8", 1 / 16)
        graph.op("CONV_2D", operands, [result], "Conv2DOptions", padding=1, strideW=1, strideH=1)
        report = quant(net, model.save(tmp_path / "small.tflite"), *inputs)
        assert faults(report) == found
        assert (report["layers"][0]["sqnr_db"] > 30) == (not found)


@pytest.mark.parametrize("between", [0, 300])
def test_a_merged_branch_does_not_mislead(tmp_path, inputs, between):
    def net(name, second):
        node = onnx.helper.make_node
        nodes = [
            node("Mul", ["x", "small"], ["a"]),
            *([node("Mul", ["x", "small"], ["b"])] if second == "b" else []),
            node("Tanh", ["x"], ["c"]),
            *([node("Tanh", ["x"], ["d"])] if second == "b" else []),
            node("Add", ["c", "a"], ["sum"]),
            *(node("Exp", ["x"], [f"unread{at}"]) for at in range(between * (second == "b"))),
            node("Sub", ["d" if second == "b" else "c", second], ["gap"]),
            node("Mul", ["sum", "gap"], ["y"]),
        ]
        return cases.save_onnx(tmp_path / name, nodes, {"small": 0.1}, cases.IMAGE)

    small = cases.anonymise(quantize(net("merged.onnx", "a"), tmp_path / "small.onnx"))
    report = quant(net("float.onnx", "b"), small, *inputs)
    assert layer_of(report, "gap")["op"] == "Sub" and faults(report) == []


def test_a_partner_is_found_after_a_long_stretch_without_one(tmp_path, inputs):
    node = onnx.helper.make_node
    source = cases.save_onnx(tmp_path / "float.onnx", [node("Tanh", ["x"], ["y"])], {}, cases.IMAGE)
    nodes = [
        node("Concat", ["x", "x"], ["t0"], axis=0),
        *(node("Neg", [f"t{at}"], [f"t{at + 1}"]) for at in range(400)),
        node("Split", ["t400"], ["first", "second"], axis=0, num_outputs=2),
        node("Tanh", ["first"], ["y"]),
    ]
    long = cases.save_onnx(tmp_path / "long.onnx", nodes, {}, cases.IMAGE)
    onnx.save(convert_float_to_float16(onnx.load(long), keep_io_types=True), long)
    report = quant(source, long, *inputs)
    assert report["verdict"] == "rounding" and layer_of(report, "y")["sqnr_db"] > 50


def test_packed_4_bit_weights_agree_with_numpy(tmp_path):
    rng = np.random.default_rng(3)
    weights, x = (rng.normal(size=shape).astype("float32") for shape in [(64, 24), (4, 1, 64)])
    blocks = weights.T.reshape(24, 2, 32)
    steps = abs(blocks).max(2, keepdims=True) / 7
    levels = (np.rint(blocks / steps) + 8).astype("uint8")
    head = "g (float[1,64] x) => (float[1,24] y)"
    packed = parse(
        head + "{ y = com.microsoft.MatMulNBits<K=64, N=24, bits=4, block_size=32>(x, w, s) }",
        w=levels[..., ::2] | levels[..., 1::2] << 4,
        s=steps.ravel(),
    )
    onnx.save(parse(head + "{ y = MatMul(x, w) }", w=weights), tmp_path / "float.onnx")
    onnx.save(packed, tmp_path / "packed.onnx")
    np.save(tmp_path / "x.npy", x)
    report = quant(tmp_path / "float.onnx", tmp_path / "packed.onnx", "-i", tmp_path / "x.npy")
    figure = cases.sqnr(x @ weights, x @ ((levels - 8.0) * steps).reshape(24, 64).T)
    (layer,) = report["layers"]
    assert [layer["sqnr_db"], layer["weights_sqnr_db"]] == pytest.approx([figure] * 2, abs=0.01)


@pytest.mark.parametrize(
    ("tail", "note"),
    [("y = Log(below)", "no finite value"), ("y = Unique(sum)", "another size")],
)
def test_outputs_that_were_not_compared_do_not_pass(tmp_path, tail, note):
    graph = """g (float[64] x) => (float[N] y) {{
        half = Cast <to = {}> (x)
        again = Cast <to = 1> (half)
        sum = Add(again, one)
        below = Neg(sum)
        {}
    }}"""
    for name, code in [("float", onnx.TensorProto.FLOAT), ("half", onnx.TensorProto.FLOAT16)]:
        onnx.save(parse(graph.format(code, tail), one=np.float32(1)), tmp_path / f"{name}.onnx")
    steps = np.arange(64, dtype="float32")
    np.save(tmp_path / "x.npy", np.stack([steps, 1 + steps / 4096, 2 + steps / 4096]))
    report = quant(tmp_path / "float.onnx", tmp_path / "half.onnx", "-i", tmp_path / "x.npy")
    assert report["verdict"] == "inconclusive"
    assert any(note in finding["message"] for finding in report["findings"])
