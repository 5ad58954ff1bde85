"""--ref torch:FILE.py, on real PyTorch."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.hub import hub_file
from support.program import QUICK_PROGRAM, ROOT, diff, missing, opblame
from support.twins import Export, assert_one_network, faults, partings
from tflite_builder import Model, schema

PYTHON = ROOT / ".venv" / "torch" / "bin" / "python"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if not PYTHON.exists():
        missing("PyTorch is not installed: run tools/setup_torch.sh")
    folder = tmp_path_factory.mktemp("torch")
    shutil.copy(Path(__file__).with_name("torch_networks.py"), folder / "networks.py")
    weights = hub_file("timm/resnet18.a1_in1k", "model.safetensors")
    (folder / "resnet.safetensors").symlink_to(weights)
    subprocess.run([PYTHON, "-B", folder / "networks.py", folder], check=True, capture_output=True)
    return folder


def against(folder, name):
    return "--ref", f"torch:{folder / 'networks.py'}:{name},python={PYTHON}"


def test_resnet_passes_and_each_changed_attribute_is_named(folder):
    options = (*against(folder, "resnet"), "--samples", 1)
    report = diff(folder / "resnet.onnx", "ort", *options, program=QUICK_PROGRAM)
    assert_one_network(report)
    convolutions = [op for op in report["twin"]["ops"] if op["op"] == "Conv"]
    assert [op["status"] for op in convolutions] == ["aligned"] * 20
    assert [op["layer"] for op in convolutions[:2]] == ["bn1", "layer1.0.bn1"]
    assert report["ref"]["runtime"] == "PyTorch"
    assert 0 < report["outputs"][0]["max_abs_diff"] < 1e-3

    export = Export(folder / "resnet.onnx")
    export.set("/maxpool/MaxPool", kernel_shape=[4, 4])
    export.set("layer2.0/conv1/Conv", pads=[0, 0, 1, 1])
    export.set("layer3.1/conv2/Conv", dilations=[2, 2], pads=[2, 2, 2, 2])
    export.set("/fc/Gemm", alpha=0.5)
    report = diff(export.save(folder / "wrong.onnx"), "ort", *options, program=QUICK_PROGRAM)
    assert partings(report) == [
        (export.index("/maxpool/MaxPool"), "maxpool", "window-geometry"),
        (export.index("layer2.0/conv1/Conv"), "layer2.0.bn1", "window-geometry"),
        (export.index("layer3.1/conv2/Conv"), "layer3.1.bn2", "window-geometry"),
        (export.index("/fc/Gemm"), "fc", "attribute"),
    ]
    assert "layer2.0.conv1 [Conv2d(64, 128" in faults(report)[1]["message"]


def test_a_transformer_with_shared_modules_and_named_tensors(folder):
    options = (*against(folder, "transformer"), "-i", folder / "text.npz")
    report = diff(folder / "transformer.onnx", "ort", *options)
    assert_one_network(report)
    assert [output["twin"] for output in report["twin"]["outputs"]] == ["logits", "states.0"]

    export = Export(folder / "transformer.onnx")
    export.set("/block/Softmax", axis=1)
    export.set("/block/norm2_1/LayerNormalization", epsilon=1e-2)
    export.set("/encoder/self_attn/Softmax", axis=2)
    report = diff(export.save(folder / "wrong.onnx"), "ort", *options)
    first, second, third = partings(report)
    assert first[:2] == (export.index("/block/Softmax"), "block:softmax")
    assert second == (export.index("/norm2_1/LayerNormalization"), "block.norm2#2", "attribute")
    blamed = faults(report)[2].get("op_indices", [third[0]])
    assert export.index("/encoder/self_attn/Softmax") in blamed
    assert third[1].startswith("encoder.self_attn")


def converted(folder, epsilon=1e-5, half_pixel=True):
    """The convolutional network as a converter writes it: NHWC, folded, fused and padded."""
    state = json.loads((folder / "convolutional.json").read_text())
    state = {name: np.array(value) for name, value in state.items()}
    model = Model()
    graph = model.main

    def conv(x, number, y, stride=1, padding=schema.Padding.SAME, relu=False):
        weights, bias = state[f"conv{number}.weight"], state.get(f"conv{number}.bias")
        if bias is None:
            norm = f"norm{number}"
            gain = state[f"{norm}.weight"] / np.sqrt(state[f"{norm}.running_var"] + epsilon)
            weights = weights * gain[:, None, None, None]
            bias = state[f"{norm}.bias"] - state[f"{norm}.running_mean"] * gain
        operands = [graph.constant(v, "float32") for v in (weights.transpose(0, 2, 3, 1), bias)]
        options = {"strideH": stride, "strideW": stride, "fusedActivationFunction": int(relu)}
        graph.op("CONV_2D", [x, *operands], [y], "Conv2DOptions", padding=padding, **options)

    image, padded = graph.input([1, 12, 12, 3], name="input"), graph.tensor([1, 14, 14, 3])
    x, y, total = (graph.tensor([1, 6, 6, 6]) for _ in range(3))
    large = graph.tensor([1, 12, 12, 6])
    graph.op("PAD", [image, graph.constant([[0, 0], [1, 1], [1, 1], [0, 0]], "int32")], [padded])
    conv(padded, 1, x, 2, schema.Padding.VALID, relu=True)
    conv(x, 2, y)
    graph.op("ADD", [y, x], [total], "AddOptions", fusedActivationFunction=1)
    operands = [total, graph.constant([12, 12], "int32")]
    options = {"halfPixelCenters": half_pixel}
    graph.op("RESIZE_BILINEAR", operands, [large], "ResizeBilinearOptions", **options)
    conv(large, 3, graph.output([1, 12, 12, 4], name="output"))
    return model.save(folder / "converted.tflite")


def test_a_conversion_to_nhwc_with_folded_and_fused_layers(folder):
    options = (*against(folder, "convolutional"), "--samples", 3)
    report = diff(converted(folder), "litert:xnnpack", *options)
    assert_one_network(report)
    twin = report["twin"]
    layers = [None, "relu", "norm2", "relu#2", "interpolate", "conv3"]
    assert [op["layer"] for op in twin["ops"]] == layers
    assert twin["inputs"][0]["twin_shape"] == [1, 3, 12, 12]
    assert twin["outputs"][0]["reordered"]

    wrong = converted(folder, epsilon=1e-3, half_pixel=False)
    done = opblame("diff", wrong, "--on", "litert:xnnpack", *options, "--json", folder / "r.json")
    assert partings(json.loads((folder / "r.json").read_text())) == [
        (1, "relu", "scale"),
        (2, "norm2", "scale"),
        (4, "interpolate", "resize-convention"),
    ]
    text = " ".join(done.stdout.split())
    assert "in op 4 (RESIZE_BILINEAR), against interpolate" in text
    assert "no runtime is at fault" in text
    assert done.returncode == 1
    assert "building the network" in done.stderr


def test_a_module_that_runs_in_inference_mode(folder):
    report = diff(
        converted(folder), "oracle", *against(folder, "in_inference_mode"), "--samples", 1
    )
    assert_one_network(report)
    assert [op["layer"] for op in report["twin"]["ops"]][1:4] == ["relu", "norm2", "relu#2"]


def test_the_users_errors_reach_the_user(folder):
    def refusal(reference):
        done = opblame("diff", converted(folder), "--on", "oracle", "--ref", reference)
        assert done.returncode == 2
        return " ".join(done.stderr.split())

    (folder / "broken.py").write_text("def model():\n    return {}['weights']\n")
    text = refusal(f"torch:{folder / 'broken.py'},python={PYTHON}")
    assert "KeyError: 'weights'" in text
    assert 'broken.py", line 2' in text
    text = refusal(f"torch:{folder / 'networks.py'},python={PYTHON}")
    assert "transformer, convolutional, in_inference_mode, resnet" in text
    assert "python=PATH" in refusal(f"torch:{folder / 'networks.py'}")
    assert "can't read" in refusal(f"torch:{folder / 'absent.py'}")
    assert not (folder / "__pycache__").exists()
